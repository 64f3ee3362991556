"""Runs commands on small fixed inputs, and compares what they print with what a release printed."""

import gzip
import math
import re
import shlex
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from scripts.builds import ROOT

RECORDED = Path(__file__).with_name("recorded")
NUMBER = re.compile(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?(?!\w)")

# The stored files were trained on these inputs, so they may never change.
IMAGES = 48
TEXT = "".join(f"{number * number}\n" for number in range(200))
PAIRS = "".join(f"{a} {b}\t{b}{b} {a}{a}\n" for a in "12345" for b in "6789")
CONFIG = """model: {d_model: 8, heads: 2, layers: 1, d_ff: 8, dropout: 0.1, folder: translator}
training: {epochs: 2, batch_size: 6, lr: 0.01}
dataset: {path: pairs.tsv, tgt_tokenizer: bpe}
"""


class Outcome(TypedDict):
    command: str
    status: int
    lines: list[str]


def write_inputs(folder: Path) -> None:
    """Writes a text, pairs of sentences with their config, and the start of MNIST's test set."""
    for name, text in {"text.txt": TEXT, "pairs.tsv": PAIRS, "config.yaml": CONFIG}.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "digits").mkdir()
    for kind, header, size in (("images-idx3", 16, 28 * 28), ("labels-idx1", 8, 1)):
        whole = gzip.decompress((ROOT / "data" / "mnist" / f"t10k-{kind}-ubyte.gz").read_bytes())
        # These training images hold all ten digits, as digit_means needs.
        for part, first in (("train", 20), ("t10k", 100)):
            values = whole[header + first * size : header + (first + IMAGES) * size]
            start = whole[:4] + struct.pack(">I", IMAGES) + whole[8:header]
            (folder / "digits" / f"{part}-{kind}-ubyte").write_bytes(start + values)


def run(programs: dict[str, Path], command: str, folder: Path) -> Outcome:
    """Runs a command line whose first word names one of the programs."""
    name, *arguments = shlex.split(command)
    if name not in programs:
        return {"command": command, "status": 127, "lines": [f"there is no {name}"]}
    done = subprocess.run([programs[name], *arguments], cwd=folder, capture_output=True, check=False)
    return {"command": command, "status": done.returncode, "lines": (done.stdout + done.stderr).decode().splitlines()}


def wording(line: str) -> str:
    """What is left of a line without its numbers, its alignment and a translator's answer."""
    return " ".join(NUMBER.sub("#", line.partition(" -> ")[0]).split())


def figures(line: str) -> list[float]:
    """The numbers in a line, less a time at its end."""
    return [float(number.replace(",", "")) for number in NUMBER.findall(re.sub(r" -> .*|[\d.]+ s$", "", line))]


def differences(then: Outcome, now: Outcome, *, same_figures: bool) -> Iterator[str]:
    """Each line that was printed then must be printed now, in order. New ones may join them.

    Unless the figures must be the same, lines with no words, such as a drawing's, do not count.
    """
    command, printed = then["command"], "\n    ".join(now["lines"])
    if now["status"] != then["status"]:
        yield f"`{command}` exited with {then['status']}, and now with {now['status']}:\n    {printed}"
        return
    remaining = iter(now["lines"])
    for line in (line for line in then["lines"] if same_figures or re.search("[a-z]{2}", line)):
        found = next((other for other in remaining if wording(other) == wording(line)), None)
        if found is None:
            yield f"`{command}` no longer prints {line!r}:\n    {printed}"
            return
        # Kernels may round differently, which shows in the last printed digit.
        pairs = zip(figures(line), figures(found), strict=True)
        if same_figures and not all(math.isclose(old, new, abs_tol=3e-4) for old, new in pairs):
            yield f"`{command}` printed {line!r}, and now {found!r}"
