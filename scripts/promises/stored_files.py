"""Checks that the files which each release wrote load whole, and that its runs resume as they did."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.builds import ROOT
from scripts.promises.cargo import build_programs
from scripts.promises.releases import RELEASES, conclude
from scripts.promises.transcripts import RECORDED, differences, run, write_inputs

MLP = "mnist --data digits --hidden 3 --epochs 3 --batch-size 16 --lr 0.02 --state mlp_state.pt --log mlp.csv"
CNN = "mnist_cnn --data digits --hidden 1 --epochs 2 --limit 12 --batch-size 4 --state cnn_state.pt"
TRANSLATE = "translate --config config.yaml"

# `record` has a release make its files with these commands,
MAKING = [
    f"{MLP} --stop-after 1 --checkpoint mlp.pt",
    f"{CNN} --stop-after 1 --checkpoint cnn.pt",
    "forge export mlp.pt mlp.safetensors --dtype float16",
    "gpt --data text.txt --steps 20 --context 8 --width 8 --layers 1 --tokens 1 --checkpoint gpt.pt",
    f"{TRANSLATE} train",
    f"{TRANSLATE} --preload latest export final.safetensors",
]
# and then use them with these. Today's programs must print the same figures.
USING = [
    "reload_mnist --data digits --hidden 3 --checkpoint mlp.pt",
    "reload_mnist --data digits --hidden 3 --checkpoint mlp.safetensors",
    f"{MLP} --checkpoint mlp.pt",
    CNN,
    "gpt --load gpt.pt --prompt 12 --greedy --tokens 4",
    f"{TRANSLATE} --preload final.safetensors run '2 7'",
    f"{TRANSLATE} --preload epoch-1 train",
]


def tensors(programs: dict[str, Path], folder: Path) -> dict[str, Any]:
    """The name, dtype, shape and hash of each tensor in each of a folder's checkpoints."""
    listings = {}
    for path in sorted([*folder.rglob("*.pt"), *folder.rglob("*.safetensors")]):
        name = path.relative_to(folder).as_posix()
        outcome = run(programs, f"forge inspect --json {name}", folder)
        listed = json.loads("".join(outcome["lines"]))["tensors"] if outcome["status"] == 0 else []
        listings[name] = [f"{t['name']} {t['dtype']} {t['shape']} {t['sha256'][:16]}" for t in listed]
    return listings


def breaks(commit: str, programs: dict[str, Path]) -> Iterator[str]:
    recorded = json.loads((RECORDED / commit / "stored_files.json").read_bytes())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        shutil.copytree(RECORDED / commit / "files", folder, dirs_exist_ok=True)
        today = tensors(programs, folder)
        for file, released in recorded["tensors"].items():
            if today.get(file) != released:
                yield f"{file}, which {commit} wrote, does not load with the same tensors"
        for then in recorded["outcomes"]:
            yield from differences(then, run(programs, then["command"], folder), same_figures=True)


if __name__ == "__main__":
    built = build_programs(ROOT)
    conclude("the stored files", [line for commit in RELEASES for line in breaks(commit, built)])
