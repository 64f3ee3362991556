#!/usr/bin/env python3
"""Times saving and loading a 1 GB checkpoint in forge and in PyTorch, taking turns. Needs Linux.

Each figure is the median of the rounds. Every save makes a new file, and every load finds it in
the page cache. PyTorch's peak memory includes that of importing it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))
from scripts.builds import executable


def pytorch_phase(phase: str, path: str) -> None:
    """The same work as in benches/checkpoint.rs."""
    import torch  # Only here, or its memory would count toward every child's peak.

    state = {f"{index}.weight": torch.rand(1024, 1024) for index in range(256)} if phase == "save" else {}
    start = time.perf_counter()
    if phase == "save":
        torch.save(state, path)
    else:
        state = torch.load(path, weights_only=True)
    print(json.dumps({"phase": phase, "seconds": time.perf_counter() - start}))


def measure(*command: str) -> tuple[str, float]:
    """What a command prints, and its peak memory in MiB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return output, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pytorch", nargs=2, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.pytorch:
        pytorch_phase(*flags.pytorch)
        return
    benchmark = executable("checkpoint", "build", "--release", "--bench", "checkpoint")
    sides = {"forge": [benchmark], "PyTorch": [sys.executable, __file__, "--pytorch"]}
    forge = executable("forge", "build", "--release", "--bin", "forge")
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for _ in range(flags.rounds):
        for side, command in sides.items():
            with tempfile.TemporaryDirectory() as folder:
                path = f"{folder}/large.pt"
                for phase in ["save", "load"]:
                    output, peak = measure(*command, phase, path)
                    results[f"{phase}, {side}"].append((json.loads(output)["seconds"], peak))
                start = time.perf_counter()
                _, peak = measure(forge, "inspect", path)
                results["forge inspect"].append((time.perf_counter() - start, peak))
    print("| 1024 MiB | Seconds | Peak MiB |\n|---|---|---|")
    for name, rounds in sorted(results.items(), reverse=True):
        seconds, peak = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {seconds:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
