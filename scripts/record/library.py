"""PyTorch's answers to the questions in tests/library.

The tests are run once to write down their questions: a piece of Python and its inputs each.
PyTorch then answers them into tests/library/answers, so that `cargo test` needs no Python.
"""

import ast
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import torch

ROOT = Path(__file__).resolve().parents[2]
ANSWERS = ROOT / "tests" / "library" / "answers"
# These mirror tests/library/pytorch/record.rs.
LONGEST = 24
TOLERANCE = {"float64": 1e-9, "float32": 2e-5}

Question = dict[str, Any]
# For each piece of code and each set of inputs, the float64 answer and perhaps a float32 one.
Sheet = dict[str, dict[str, list[str]]]


def pattern(seed: int, count: int) -> torch.Tensor:
    """The same fixed values as `pattern` in the tests."""
    steps = (torch.arange(count) + 211 * seed + 1) * 1237 % 4091
    return (steps**3 % 4091 + 0.5).double() / 1024 - 2


def parse(text: str, floats: torch.dtype) -> torch.Tensor:
    kind, values = text.split(":")
    name, *shape = kind.split()
    dtype = floats if name.startswith("float") else getattr(torch, name)
    tensor = torch.tensor([float(value) for value in values.split()], dtype=torch.float64)
    return tensor.to(dtype).reshape([int(size) for size in shape])


def record(result: Any) -> str:
    """A result as text. A long one is folded into a few sums in which every element counts."""
    if isinstance(result, str):
        return result
    if not isinstance(result, torch.Tensor):
        result = torch.tensor(result, dtype=torch.float64)
    values = result.detach().double().flatten()
    if (count := values.numel()) > LONGEST:
        weighted = values * pattern(0, count) / math.sqrt(count / LONGEST)
        values = torch.stack([weighted[i::LONGEST].sum() for i in range(LONGEST)])
    kind = " ".join([str(result.dtype).removeprefix("torch."), *map(str, result.shape)])
    return kind + ":" + " ".join(f"{value:.11g}" for value in values.tolist())


def evaluate(code: str, names: dict[str, Any]) -> Any:
    """Runs the statements of `code`, and returns the value of the last."""
    *statements, last = ast.parse(code).body
    assert isinstance(last, ast.Expr), f"{code!r} must end in an expression"
    exec(compile(ast.Module(statements, []), "<question>", "exec"), names)  # noqa: S102
    return eval(compile(ast.Expression(last.value), "<question>", "eval"), names)


def answer(question: Question, floats: torch.dtype) -> str:
    """The results, the gradients of the inputs and parameters, and then the buffers."""
    inputs = [parse(text, floats) for text in question["inputs"]]
    leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    names: dict[str, Any] = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional}
    names |= {"numpy": numpy, "inf": math.inf, **dict(zip("abcdef", inputs, strict=False))}
    buffers = []
    if module := question["module"]:
        m = names["m"] = evaluate(module["code"], names).to(floats)
        m.load_state_dict({key: parse(text, floats) for key, text in module["state"].items()})
        leaves += [m.get_parameter(name) for name in module["parameters"]]
        buffers = [m.get_buffer(name) for name in module["buffers"]]
    try:
        value = evaluate(question["code"], names)
    except (RuntimeError, IndexError, ValueError):
        return "error"
    results = list(value) if isinstance(value, (tuple, list)) else [value]
    terms = [
        (y * pattern(i + 1, y.numel()).to(y.dtype).reshape(y.shape)).sum()
        for i, y in enumerate(results)
        if isinstance(y, torch.Tensor) and y.requires_grad
    ]
    if terms:
        results += torch.autograd.grad(terms, leaves, materialize_grads=True)
    return " | ".join(map(record, results + buffers))


def agree(first: str, second: str, tolerance: float) -> bool:
    """Whether two answers have the same dtypes and shapes, and close values."""
    parts = [[part.partition(":") for part in text.split(" | ")] for text in (first, second)]
    kinds = [[kind for kind, _, _ in side] for side in parts]
    return kinds[0] == kinds[1] and all(
        numpy.allclose(
            numpy.array(x.split(), float),
            numpy.array(y.split(), float),
            rtol=(allowed := max(tolerance, TOLERANCE.get(kind.split(" ")[0], 0))),
            atol=allowed,
            equal_nan=True,
        )
        for (kind, _, x), (_, _, y) in zip(*parts, strict=True)
    )


def in_float32(answers: list[str]) -> str:
    return answers[1] if len(answers) > 1 else answers[0].replace("float64", "float32")


def answer_all(questions: list[Question]) -> Sheet:
    sheet: Sheet = {}
    for question in questions:
        wide, narrow = answer(question, torch.float64), answer(question, torch.float32)
        alike = agree(in_float32([wide]), narrow, TOLERANCE["float32"])
        cases = sheet.setdefault(question["title"], {})
        cases[question["key"]] = [wide] if alike else [wide, narrow]
    return sheet


def as_text(sheet: Sheet) -> str:
    """JSON with one answer on each line, so that changes are easy to read."""
    blocks = []
    for title, cases in sheet.items():
        lines = [f"  {json.dumps(key)}: {json.dumps(answers)}" for key, answers in cases.items()]
        blocks.append(json.dumps(title) + ": {\n" + ",\n".join(lines) + "}")
    return "{" + ",\n".join(blocks) + "}\n"


def outdated(fresh: Sheet, path: Path) -> list[str]:
    stored: Sheet = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    old, new = (
        {f"{title} on {key}": answers for title in s for key, answers in s[title].items()} for s in (stored, fresh)
    )
    return [
        f"{path.name}: {case}"
        for case in sorted(old.keys() | new.keys())
        if case not in old
        or case not in new
        or not agree(old[case][0], new[case][0], TOLERANCE["float64"])
        or not agree(in_float32(old[case]), in_float32(new[case]), 2 * TOLERANCE["float32"])
    ]


def ask(test_filter: str) -> dict[str, list[Question]]:
    with tempfile.TemporaryDirectory() as folder:
        # Each selection reuses the build that is likely to be there: of one test, or of everything.
        selection = ["--", test_filter] if test_filter else ["--workspace", "--", "pytorch"]
        command = ["cargo", "test", "--quiet", "--test", "library", *selection]
        subprocess.run(command, cwd=ROOT, env={**os.environ, "FORGE_QUESTIONS": folder}, check=True)
        files = sorted(Path(folder).iterdir())
        return {file.name: json.loads(file.read_text(encoding="utf-8")) for file in files}


def update(test_filter: str, check: bool) -> list[str]:
    """Records the answers for the tests that match, or only compares them. Returns what is wrong."""
    sheets = {name: answer_all(questions) for name, questions in ask(test_filter).items()}
    faults = [] if sheets else ["no test asked a question"]
    if not test_filter:
        unused = [path for path in ANSWERS.iterdir() if path.name not in sheets]
        faults += [f"{path.name}: no test uses it" for path in unused]
    for name, sheet in sheets.items():
        changes = outdated(sheet, ANSWERS / name)
        if check:
            faults += [f"{change}: out of date" for change in changes]
        elif changes:
            (ANSWERS / name).write_text(as_text(sheet), encoding="utf-8", newline="\n")
    count = sum(len(cases) for sheet in sheets.values() for cases in sheet.values())
    print(f"library: {count} answers from PyTorch {torch.__version__}")
    return faults
