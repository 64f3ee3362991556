"""Sends NumPy's files of every dtype and layout through `forge export`, and has NumPy read them back."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scripts.builds import forge_command

DTYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1", "c8", "c16"]


def arrays() -> dict[str, NDArray[Any]]:
    values = np.random.default_rng(0).uniform(0, 100, (2, 3, 4))
    found: dict[str, NDArray[Any]] = {}
    for code in DTYPES:
        array = (values + 1j * values[::-1] if code[0] == "c" else values > 50 if code == "b1" else values).astype(code)
        found |= {
            code: array,
            f"{code} big-endian": array.astype(f">{code}"),
            f"{code} column-major": np.asfortranarray(array),
            f"{code} scalar": np.array(array[0, 0, 0]),
            f"{code} empty": array[:, :0],
        }
    return found | {"längé/name": np.arange(700_000, dtype="f4")}


def assert_same(found: NDArray[Any], expected: NDArray[Any]) -> None:
    np.testing.assert_array_equal(found, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def main() -> None:
    forge, expected = forge_command(), arrays()

    def export(source: Path, target: Path) -> str:
        return subprocess.check_output([forge, "export", source, target, "--force"], text=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved: dict[str, Any] = expected
        for save in [np.savez, np.savez_compressed]:
            save(folder / "in.npz", **saved)
            export(folder / "in.npz", folder / "out.npz")
            with np.load(folder / "out.npz") as found:
                assert found.files == list(expected)
                for key, array in expected.items():
                    assert_same(found[key], array)

        for number, array in enumerate(expected.values()):
            with (folder / "in.npy").open("wb") as file:
                np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
            export(folder / "in.npy", folder / "out.npy")
            assert_same(np.load(folder / "out.npy", mmap_mode="r"), array)

        np.savez(folder / "in.npz", x=np.ones(3), names=np.array(["cat", "dog"]))
        assert "`names` is left out" in export(folder / "in.npz", folder / "out.npz")
    print(f"{len(expected)} arrays come back from forge as NumPy saved them, as .npy and .npz")


if __name__ == "__main__":
    main()
