"""Checks against PyTorch itself that checkpoints travel to it and back.

forge's half is tests/checkpoint/exchange.rs and the forge command, which this builds and runs.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

from scripts.builds import ROOT, forge_command
from scripts.record.checkpoint_fixtures import DEFAULT_FOLDER, describe

TOLERANCE = 1e-5
Groups = list[dict[str, Any]]
CASES: dict[str, tuple[Callable[[Groups], optim.Optimizer], Callable[[optim.Optimizer], lr_scheduler.LRScheduler]]] = {
    "adam": (
        lambda groups: optim.Adam(groups, lr=0.01, betas=(0.8, 0.99), weight_decay=0.01),
        lambda optimizer: lr_scheduler.StepLR(optimizer, 3, 0.5),
    ),
    "adamw": (
        lambda groups: optim.AdamW(groups, lr=0.02, weight_decay=0.1),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 20, 0.001),
    ),
    "sgd": (
        lambda groups: optim.SGD(groups, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.01),
        lambda optimizer: lr_scheduler.LinearLR(optimizer, 0.3, 1.0, 11),
    ),
}


class Run:
    """A model in training, with a group for each list of parameters."""

    def __init__(self, case: str, model: nn.Module, groups: list[list[nn.Parameter]]) -> None:
        make_optimizer, make_scheduler = CASES[case]
        self.model = model
        self.optimizer = make_optimizer([{"params": group} for group in groups])
        self.scheduler = make_scheduler(self.optimizer)

    @classmethod
    def in_two_groups(cls, case: str) -> "Run":
        model = network()
        parameters = list(model.parameters())
        return cls(case, model, [parameters[:2], parameters[2:]])

    def parts(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self.optimizer, "scheduler": self.scheduler}

    def save(self, path: Path) -> None:
        torch.save({name: part.state_dict() for name, part in self.parts().items()}, path)

    def load(self, path: Path) -> None:
        state = load_ours(path)
        for name, part in self.parts().items():
            part.load_state_dict(state[name])

    def step(self, data: dict[str, list[torch.Tensor]], step: int) -> None:
        self.optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(self.model(data["inputs"][step]), data["labels"][step]))
        self.optimizer.step()
        self.scheduler.step()


def network() -> nn.Sequential:
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.BatchNorm1d(8), nn.Linear(8, 3))


def forge_half(tests: str, folder: Path) -> None:
    command = [
        "cargo",
        "test",
        "--quiet",
        "--workspace",
        "--test",
        "checkpoint",
        "--",
        "--ignored",
        f"exchange::{tests}",
    ]
    environment = os.environ | {"FORGE_EXCHANGE": str(folder)}
    subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)


def load_ours(path: Path) -> Any:
    """Loads a file that forge wrote, once it has passed as a zip archive and under mmap."""
    if shutil.which("unzip"):
        subprocess.run(["unzip", "-tqq", path], check=True)
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None, path
    tree = torch.load(path, weights_only=True)
    assert list(describe(torch.load(path, weights_only=True, mmap=True))) == list(describe(tree)), path
    return tree


def check_runs_and_copies(data: dict[str, list[torch.Tensor]], folder: Path) -> None:
    for case in CASES:
        run = Run.in_two_groups(case)
        for step in range(5):
            run.step(data, step)
        run.save(folder / f"{case}-torch-5-torch.pt")
    forge_half("small", folder)

    for case in CASES:
        for origin in ["torch", "forge"]:
            run, worst = Run.in_two_groups(case), 0.0
            run.load(folder / f"{case}-{origin}-5-{origin}.pt")
            for step in range(5, 15):
                run.step(data, step)
                ours = torch.load(folder / f"{case}-{origin}-{step + 1}-forge.pt", weights_only=True)["model"]
                theirs = {key: value for key, value in run.model.state_dict().items() if value.is_floating_point()}
                torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)
                worst = max(worst, *((ours[key] - theirs[key]).abs().max().item() for key in ours))
            print(f"{case}, begun in {origin}: the next ten steps agree to {worst:.1e}")

    readable = DEFAULT_FOLDER / "readable"
    for name in ["views.pt", "dtypes.pt", "values.pt", "bare_tensor.pt", "module.pt"]:
        original = torch.load(readable / name, weights_only=False)
        original = original.state_dict() if isinstance(original, nn.Module) else original
        copy = load_ours(folder / name)
        assert list(describe(copy)) == list(describe(original)), name
        if name == "values.pt":
            assert all(copy[key] == original[key] for key in ["ints", "floats", "text", "bytes", "nothing", "flag"])
    copies = (safetensors.torch.load_file(place / "dtypes.safetensors") for place in [folder, readable])
    assert sorted(describe(next(copies))) == sorted(describe(next(copies)))
    print("PyTorch and safetensors read our copies of their files bit for bit")


def check_growing(data: dict[str, list[torch.Tensor]], folder: Path) -> None:
    small, large = network(), network()
    large.insert(1, nn.BatchNorm1d(8))
    large.insert(2, nn.Linear(8, 8))
    old = Run("adam", small, [list(small.parameters())])
    for step in range(5):
        old.step(data, step)
    old.save(folder / "old.pt")
    Run("adam", large, [list(large.parameters())]).save(folder / "new.pt")
    files = [folder / name for name in ["old.pt", "new.pt", "grown.pt"]]
    renames = ["--rename", "2=4", "--rename", "3=5"]
    subprocess.run([forge_command(), "grow", *files, *renames], check=True, stdout=subprocess.DEVNULL)

    kept, added = ([p for index in layers for p in large[index].parameters()] for layers in [[0, 4, 5], [1, 2]])
    grown = Run("adam", large, [kept, added])
    grown.load(folder / "grown.pt")
    for before, after in zip(small.parameters(), kept, strict=True):
        torch.testing.assert_close(
            [after, grown.optimizer.state[after]], [before, old.optimizer.state[before]], atol=0, rtol=0
        )
    grown.step(data, 5)
    assert [grown.optimizer.state[group[0]]["step"] for group in [kept, added]] == [6, 1]
    print("PyTorch trains on from a grown checkpoint, with each moment in its place")


def check_large(folder: Path) -> None:
    tree = {"first": torch.arange(2**29 + 2**20), "second": torch.randn(3)}
    torch.save(tree, folder / "large-torch.pt")
    forge_half("large", folder)
    subprocess.run(["unzip", "-tqq", folder / "large-forge.pt"], check=True)
    copy = torch.load(folder / "large-forge.pt", weights_only=True, mmap=True)
    assert all(torch.equal(copy[key], tensor) for key, tensor in tree.items())
    print("a file past 4 GiB goes from PyTorch to forge and back")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="instead, try a file past 4 GiB (needs 14 GB of memory)")
    large = parser.parse_args().large
    torch.manual_seed(0)
    data = {"inputs": list(torch.randn(15, 16, 4)), "labels": list(torch.randint(3, (15, 16)))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if large:
            check_large(folder)
            return
        torch.save(data, folder / "data.pt")
        check_runs_and_copies(data, folder)
        check_growing(data, folder)


if __name__ == "__main__":
    main()
