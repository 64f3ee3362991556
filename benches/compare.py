#!/usr/bin/env python3
"""Times forge and PyTorch on the same workloads, in turns, and prints the table.

Exits with status 1 if a workload misses its target. Run it while the machine is otherwise idle.
With --memory it measures forge alone: peak memory, and how cost grows with batch and depth.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
# How many times faster than PyTorch each workload must be on several threads.
SPEED_UP = {"mlp": 1.5, "cnn": 1.4, "gpt": 1.25, "tiny": 10.0, "matmul": 0.9}
MEGABYTES = {"mlp": 300, "cnn": 450, "gpt": 150, "tiny": 30}
HAVE_DEPTH = ("gpt", "tiny")
# What ten times the batch or the depth may cost.
GROWTH = 13


def build() -> str:
    """Builds the benchmark as `cargo bench` does, and returns its path."""
    command = ["cargo", "bench", "--bench", "workloads", "--no-run", "--message-format=json"]
    lines = subprocess.run(command, cwd=HERE.parent, stdout=subprocess.PIPE, check=True).stdout
    built = [json.loads(line) for line in lines.splitlines()]
    return str(next(m["executable"] for m in built if m.get("target", {}).get("name") == "workloads"))


def measure(command: list[str]) -> tuple[float, float]:
    """The median step in ms and the peak memory in MB of a run of one workload."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        median = float(json.loads(process.stdout.read())["median_ms"])
        if sys.platform == "win32":
            return median, float("nan")
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return median, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(forge: list[str], names: list[str], options: list[str], threads: int, rounds: int) -> bool:
    torch = [sys.executable, str(HERE / "torch_workloads.py"), *options]
    print(f"| Workload, {threads} thread(s) | PyTorch, ms | forge, ms | Speed-up | Target |")
    print("|---|---|---|---|---|")
    met = True
    for name in names:
        turns = [[measure([*side, name])[0] for side in (torch, forge)] for _ in range(rounds)]
        theirs, ours = (statistics.median(times) for times in zip(*turns, strict=True))
        target = SPEED_UP[name] if threads > 1 else min(SPEED_UP[name], 1.0)
        verdict = "" if theirs / ours >= target else ", MISSED"
        met &= not verdict
        print(f"| {name} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.2f}× | {target:g}×{verdict} |", flush=True)
    return met


def memory(forge: list[str], names: list[str]) -> bool:
    print("| Workload | Peak, MB | Limit, MB | 10× batch: time, memory | 10× depth: time, memory |")
    print("|---|---|---|---|---|")
    met = True
    for name in (name for name in names if name in MEGABYTES):
        time, peak = measure([*forge, name])
        met &= peak < MEGABYTES[name]
        cells = ["", ""]
        for i, flag in enumerate(["--batch-scale", "--depth-scale"][: 2 if name in HAVE_DEPTH else 1]):
            longer, larger = measure([*forge, name, flag, "10"])
            met &= longer / time <= GROWTH and larger / peak <= GROWTH
            cells[i] = f"{longer / time:.1f}×, {larger / peak:.1f}×"
        print(f"| {name} | {peak:.0f} | {MEGABYTES[name]} | {' | '.join(cells)} |", flush=True)
    if "mlp" in names:
        early, late = (measure([*forge, "mlp", "--steps", steps])[1] for steps in ("1", "10000"))
        print(f"\nmlp peaks at {early:.0f} MB in a short run, and at {late:.0f} MB in 10,000 steps.")
        met &= late < early * 1.02
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(SPEED_UP))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=2.0, help="the length of each turn")
    parser.add_argument("--rounds", type=int, default=3, help="how many turns each side has")
    parser.add_argument("--memory", action="store_true")
    args = parser.parse_args()
    names = args.names or list(SPEED_UP)
    if unknown := [name for name in names if name not in SPEED_UP]:
        parser.error(f"no workload is called {unknown[0]}")
    options = ["--threads", str(args.threads), "--seconds", str(args.seconds)]
    forge = [build(), "--json", *options]
    met = memory(forge, names) if args.memory else compare(forge, names, options, args.threads, args.rounds)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
