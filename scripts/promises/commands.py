"""Checks that the examples and the `forge` command keep each release's flags and output lines."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from scripts.builds import ROOT
from scripts.promises.cargo import build_programs
from scripts.promises.releases import RELEASES, conclude
from scripts.promises.transcripts import RECORDED, differences, run, write_inputs

# What `record` has a release run, in order and in one folder. The examples that need a published
# model have their output checked by scripts/check/models.py.
COMMANDS = [
    "digit_means --data digits",
    "fit_curve --steps 10",
    "spiral --epochs 1",
    "mnist --data digits --hidden 8 --epochs 2 --state run.pt --stop-after 1 --log run.csv",
    "mnist --data digits --hidden 8 --epochs 2 --state run.pt --report run.html --graph model.svg",
    "mnist --data digits --hidden 8 --epochs 0",
    "reload_mnist --data digits --hidden 8",
    "mnist_cnn --data digits --hidden 2 --epochs 1 --limit 8 --batch-size 4 --lr 0.01 --seed 1 --detect-anomaly",
    "week5_resume",
    "grow --data digits --epochs 1",
    "gpt --data text.txt --steps 2 --context 8 --width 8 --layers 1 --tokens 5 --checkpoint gpt.pt --report gpt.html",
    "gpt --load gpt.pt --prompt 12 --beam 2 --tokens 3 --logits logits.pt",
    "numbers --pairs 12 --epochs 1 --log numbers.csv seven",
    "translate --config config.yaml train --report translate.html",
    "translate --config config.yaml --preload latest export final",
    "ladder --quick --size 16",
    "forge inspect mnist_mlp.pt",
    "forge export run.pt weights.safetensors",
    "forge diff mnist_mlp.pt weights.safetensors",
    "forge diff mnist_mlp.pt mnist_cnn.pt",
    "forge grow run.pt run.pt grown.pt",
]


def flags(programs: dict[str, Path], command: str) -> dict[str, list[str]]:
    """What the help of a command, and of each of its subcommands, says that it takes.

    An entry is like `--greedy`, `--lr VALUE` or `--lr is 0.003 by default`.
    """
    text = "\n".join(run(programs, f"{command} --help", ROOT)["lines"])
    found = []
    for entry in re.split(r"\n(?= {2}-\w, | {2,6}--\w| {2}[<\[][A-Z])", text)[1:]:
        names, value = re.findall(r"\s*([-\w, ]*[\w]|[<\[]\w+[>\]])( <)?", entry)[0]
        name = names.split("  ")[0]
        found += [f"{spelling} VALUE" if value and name == names else spelling for spelling in name.split(", ")]
        # A default in words, or a path into the checkout, is no value to compare.
        found += [f"{name} is {default} by default" for default in re.findall(r"\[default: ([\w.-]+)\]", entry)]

    table = {command: found}
    listing = re.search(r"^Commands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL)
    for subcommand in re.findall(r"^  (?!help)(\w+)", listing[1] if listing else "", re.MULTILINE):
        table |= flags(programs, f"{command} {subcommand}")
    return table


def breaks(commit: str, programs: dict[str, Path]) -> Iterator[str]:
    recorded = json.loads((RECORDED / commit / "commands.json").read_bytes())
    for command, released in recorded["flags"].items():
        today = flags(programs, command)[command]
        yield from (f"`{command}` has lost this, which {commit} had: {flag}" for flag in released if flag not in today)

    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        for then in recorded["outcomes"]:
            yield from differences(then, run(programs, then["command"], Path(name)), same_figures=False)


if __name__ == "__main__":
    built = build_programs(ROOT)
    conclude("the flags and output lines", [line for commit in RELEASES for line in breaks(commit, built)])
