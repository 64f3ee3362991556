"""PyTorch's results for the weeks' suites, in tests/weekN/recorded.json.

Each week is a module here, with a function `cases`. In a case, `y` is the right answer. Beside it
may be the answers that common mistakes give, so that a failing test can name the mistake.
"""

import importlib
import json
from pathlib import Path

import numpy
import torch

from scripts.builds import ROOT
from scripts.record.weeks.cases import Case

SUITES = sorted(path.stem for path in Path(__file__).parent.glob("week*.py"))


def compute(suite: str) -> dict[str, Case]:
    """The suite's cases, in float64 and from its own seed."""
    default = torch.get_default_dtype()
    # Imported only when asked for, as some weeks need `transformers`, which is slow to load.
    module = importlib.import_module(f"{__name__}.{suite}")
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(int(suite.removeprefix("week")))
    try:
        return dict(module.cases())
    finally:
        torch.set_default_dtype(default)


def as_text(cases: dict[str, Case]) -> str:
    """JSON with one case on each line."""
    lines = []
    for name, case in cases.items():
        tensors = {
            key: {"shape": x.shape, "values": [float(f"{v:.12g}") for v in x.flatten().tolist()]}
            for key, x in case.items()
        }
        lines.append(f"{json.dumps(name)}:{json.dumps(tensors, separators=(',', ':'))}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


def outdated(fresh: str, stored: str) -> list[str]:
    """The names of the tensors that only one text has, or that differ by more than rounding."""
    new, old = (
        {f"{name}: {key}": x for name, case in json.loads(text).items() for key, x in case.items()}
        for text in (fresh, stored)
    )
    return [
        name
        for name in sorted(old.keys() | new.keys())
        if name not in old
        or name not in new
        or old[name]["shape"] != new[name]["shape"]
        or not numpy.allclose(old[name]["values"], new[name]["values"], rtol=1e-9, atol=1e-9)
    ]


def update(suite: str, check: bool) -> list[str]:
    """Records a suite's cases, or only compares them. Returns what is wrong."""
    path, cases = ROOT / "tests" / suite / "recorded.json", compute(suite)
    fresh = as_text(cases)
    changes = outdated(fresh, path.read_text(encoding="utf-8") if path.exists() else "{}")
    if changes and not check:
        path.write_text(fresh, encoding="utf-8", newline="\n")
    print(f"{suite}: {len(cases)} cases from PyTorch {torch.__version__}")
    return [f"{suite}: {change}: out of date" for change in changes] if check else []
