"""Kills `forge export` at random moments of a save, and checks that the file is never torn."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

SIZE = 16 << 20


def write_source(path: Path, value: int) -> None:
    header = json.dumps({"weight": {"dtype": "U8", "shape": [SIZE], "data_offsets": [0, SIZE]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes([value]) * SIZE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forge", type=Path, help="the built forge command")
    parser.add_argument("--kills", type=int, default=200, help="how many saves to kill halfway")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out, sources = folder / "out.pt", [folder / "zeros.safetensors", folder / "ones.safetensors"]

        def export(source: Path) -> subprocess.Popen[bytes]:
            return subprocess.Popen([flags.forge, "export", source, out, "--force"], stdout=subprocess.DEVNULL)

        whole, seconds = [], 0.0
        for value, source in enumerate(sources):
            write_source(source, value)
            start = time.monotonic()
            assert export(source).wait() == 0
            seconds = time.monotonic() - start
            whole.append(out.read_bytes())

        # A kill counts only if it leaves a draft behind, which shows that the save had begun.
        kills = attempts = 0
        while kills < flags.kills:
            attempts += 1
            assert attempts <= 100 * flags.kills, "the kills keep missing the saves"
            drafts = set(folder.glob(".*"))
            process = export(sources[1 - whole.index(out.read_bytes())])
            time.sleep(random.uniform(0, 1.2 * seconds))
            process.kill()
            process.wait()
            assert out.read_bytes() in whole, f"attempt {attempts} tore the file"
            kills += bool(set(folder.glob(".*")) - drafts)

        assert export(sources[0]).wait() == 0
        assert not any(draft.stat().st_size for draft in folder.glob(".*")), "a draft was left behind"
        print(f"{kills} of {attempts} kills fell within a save, and the file was whole after each")


if __name__ == "__main__":
    main()
