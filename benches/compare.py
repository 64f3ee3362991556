#!/usr/bin/env python3
"""Times forge and PyTorch on the same workloads, in turns, and prints the table.

Exits with status 1 if a workload misses its target. Run it while the machine is otherwise idle.
With --published it times distilgpt2, BERT and SmolLM2 against transformers, and downloads them if need be.
With --sweep it times single layers of many shapes, none of which should fall far behind.
With --memory it measures forge alone: peak memory, and how cost grows with batch and depth.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))
from scripts.builds import executable

HERE = Path(__file__).resolve().parent
# How many times faster than PyTorch each workload must be on several threads.
SPEED_UP = {
    "mlp": 1.8,
    "cnn": 1.5,
    "gpt": 1.5,
    "tiny": 5.6,
    "matmul": 0.9,
    "resnet": 1.0,
    "resnet_eval": 1.0,
    "mobile": 1.0,
    "dcgan": 1.0,
    "gpt_large": 1.3,
    "attention": 1.2,
    "lstm": 0.8,
}
# Another ordinary way to run a workload in Python. The faster of the two counts.
SET_UPS = dict.fromkeys(["resnet", "resnet_eval", "mobile", "dcgan", "conv"], "channels_last") | {"matmul": "numpy"}
SWEEP = [
    # batch, input channels, output channels, map size, kernel, stride, groups
    "conv-1-3-64-224-7-2-1",
    "conv-64-3-16-32-3-1-1",
    "conv-128-1-6-28-5-1-1",
    "conv-8-64-3-64-3-1-1",
    "conv-1-64-64-56-3-1-1",
    "conv-32-16-16-32-3-1-1",
    "conv-4-24-40-45-3-1-1",
    "conv-16-128-128-14-3-1-1",
    "conv-1-512-512-7-3-1-1",
    "conv-64-512-512-2-3-1-1",
    "conv-16-256-256-7-3-1-1",
    "conv-16-64-128-28-3-2-1",
    "conv-8-256-64-28-1-1-1",
    "conv-1-1024-2048-14-1-2-1",
    "conv-32-16-96-32-1-1-1",
    "conv-8-48-48-20-5-1-1",
    "conv-16-144-144-28-3-2-144",
    "conv-1-32-32-112-3-1-32",
    "conv-16-480-480-7-5-1-480",
    "conv-8-128-128-28-3-1-32",
    # rows, inputs, outputs
    "linear-1-2048-2048",
    "linear-8-1024-4096",
    "linear-100-300-10",
    "linear-4096-64-64",
    "linear-500-770-1030",
    # batch, heads, time, width
    "attention-64-4-16-16",
    "attention-8-12-197-64",
    "attention-1-1-4096-32",
    "attention-2-4-512-128",
]
PUBLISHED = {"generate": 1.0, "tag": 1.0, "chat": 1.8, "chat_int8": 1.5}
# These are compared with another of forge's own workloads, not with PyTorch.
OWN_BASELINES = {"chat_int8": "chat"}
MEGABYTES = {"mlp": 300, "cnn": 450, "gpt": 150, "tiny": 30}
# These would not fit if attention kept its scores.
LONG_CONTEXT_MEGABYTES = {"attention": 150, "attention_masked": 150, "gpt_long": 400}
HAVE_DEPTH = ("gpt", "tiny")
# What ten times the batch or the depth may cost.
GROWTH = 13
# The median step, in ms, of the workload with this name.
Timer = Callable[[str], float]


def measure(command: list[str]) -> tuple[float, float]:
    """The median step in ms and the peak memory in MB of a run of one workload."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        median = float(json.loads(process.stdout.read())["median_ms"])
        if sys.platform == "win32":
            return median, float("nan")
        peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return median, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def waiting(command: list[str]) -> Iterator[Timer]:
    """Times workloads in one process, which sleeps between turns, and keeps its model."""
    with subprocess.Popen([*command, "--stdin"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def median_ms(name: str) -> float:
            assert process.stdout is not None
            print(name, file=process.stdin, flush=True)
            return float(json.loads(process.stdout.readline())["median_ms"])

        yield median_ms


def baseline(forge: Timer, torch: Timer, name: str) -> float:
    if name in OWN_BASELINES:
        return forge(OWN_BASELINES[name])
    other = SET_UPS.get(name.split("-")[0])
    return min(torch(name), torch(f"{name}:{other}")) if other else torch(name)


def compare(forge: Timer, torch: Timer, targets: dict[str, float], threads: int, rounds: int) -> bool:
    print(f"| Workload, {threads} thread(s) | PyTorch, ms | forge, ms | Speed-up | Target |")
    print("|---|---|---|---|---|")
    met = True
    for name, wanted in targets.items():
        turns = [(baseline(forge, torch, name), forge(name)) for _ in range(rounds)]
        theirs, ours = (statistics.median(times) for times in zip(*turns, strict=True))
        # A shared machine changes pace, so each turn is compared with the one beside it.
        speed_up = statistics.median(torch_ms / forge_ms for torch_ms, forge_ms in turns)
        target = wanted if threads > 1 else min(wanted, 1.0)
        verdict = "" if speed_up >= target else ", MISSED"
        met &= not verdict
        print(f"| {name} | {theirs:.4g} | {ours:.4g} | {speed_up:.2f}× | {target:g}×{verdict} |", flush=True)
    return met


def growth(command: list[str], flag: str, rounds: int) -> tuple[float, float]:
    """By what factors time and memory grow with ten times `flag`: the medians over the turns."""
    turns = [(measure(command), measure([*command, flag, "10"])) for _ in range(rounds)]
    time, peak = (statistics.median(large[i] / small[i] for small, large in turns) for i in range(2))
    return time, peak


def memory(forge: list[str], names: list[str], rounds: int) -> bool:
    print("| Workload | Peak, MB | Limit, MB | 10× batch: time, memory | 10× depth: time, memory |")
    print("|---|---|---|---|---|")
    met = True
    for name in (name for name in names if name in MEGABYTES):
        _, peak = measure([*forge, name])
        met &= peak < MEGABYTES[name]
        cells = ["", ""]
        for i, flag in enumerate(["--batch-scale", "--depth-scale"][: 2 if name in HAVE_DEPTH else 1]):
            longer, larger = growth([*forge, name], flag, rounds)
            met &= longer <= GROWTH and larger <= GROWTH
            cells[i] = f"{longer:.1f}×, {larger:.1f}×"
        print(f"| {name} | {peak:.0f} | {MEGABYTES[name]} | {' | '.join(cells)} |", flush=True)
    for name, limit in LONG_CONTEXT_MEGABYTES.items() if "attention" in names else []:
        _, peak = measure([*forge, name])
        met &= peak < limit
        print(f"| {name} | {peak:.0f} | {limit} | | |", flush=True)
    if "mlp" in names:
        early, late = (measure([*forge, "mlp", "--steps", steps])[1] for steps in ("1", "10000"))
        print(f"\nmlp peaks at {early:.0f} MB in a short run, and at {late:.0f} MB in 10,000 steps.")
        met &= late < early * 1.02
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=" ".join(SPEED_UP | PUBLISHED))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of each turn")
    parser.add_argument("--rounds", type=int, default=7, help="how many turns each side has")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--published", action="store_true")
    kind.add_argument("--sweep", action="store_true")
    kind.add_argument("--memory", action="store_true")
    args = parser.parse_args()
    bench, known = ("published", PUBLISHED) if args.published else ("workloads", SPEED_UP)
    if args.sweep:
        known = dict.fromkeys(args.names or SWEEP, 0.8)
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"no workload is called {unknown[0]}")
    targets = {name: known[name] for name in args.names or known}

    os.environ["RAYON_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(args.threads)
    build = ["bench", "--bench", bench, "--no-run"]
    forge = [executable(bench, *build, "--features=hub")] if args.published else [executable(bench, *build), "--json"]
    torch = [sys.executable, str(HERE / f"torch_{bench}.py"), f"--threads={args.threads}"]
    for side in (forge, torch):
        side.append(f"--seconds={args.seconds}")
    if args.memory:
        return 0 if memory(forge, list(targets), args.rounds) else 1
    with waiting(forge) as ours, waiting(torch) as theirs:
        return 0 if compare(ours, theirs, targets, args.threads, args.rounds) else 1


if __name__ == "__main__":
    sys.exit(main())
