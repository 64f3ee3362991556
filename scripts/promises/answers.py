"""A release's right answers to the exercises, as one student's work.

Every answer to an exercise goes into its body, behind a helper that reads an environment variable,
so that one build tries them all. Round 0 is the reference. The files are as rustfmt leaves them, so
indentation shows where a function ends.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "ANSWER_ROUND"

# It must not allocate, as some tests count allocations, and it is called in inner loops.
HELPER = f"""
/// Which of my answers to use.
#[allow(unsafe_code)]
fn my_round() -> u8 {{
    unsafe extern "C" {{
        fn getenv(name: *const std::ffi::c_char) -> *const u8;
    }}
    static ROUND: std::sync::OnceLock<u8> = std::sync::OnceLock::new();
    *ROUND.get_or_init(|| unsafe {{ getenv(c"{VARIABLE}".as_ptr()).as_ref() }}.map_or(0, |digit| digit - b'0'))
}}
"""

EXERCISE = re.compile(
    r"^(?P<indent> *)// EXERCISE (?P<name>\w+)\n.*?(?P<signature>\bfn .*?)(?P<body>\{\n.*?^(?P=indent)\})$",
    re.MULTILINE | re.DOTALL,
)
SOLUTION = re.compile(
    r"^#\[solution\(\s*(?P<exercise>\w+)(?P<edit>.*?)\)\]\n.*?^fn (?P<name>\w+)\(\) (?P<body>\{\}|\{\n.*?^\})$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Solution:
    """An entry of the catalogue: its bodies by exercise."""

    name: str
    bodies: dict[str, str]


def sources(crate: Path) -> dict[Path, str]:
    return {path: path.read_text(encoding="utf-8") for path in sorted(crate.glob("src/**/*.rs"))}


def exercises(crate: Path) -> dict[str, re.Match[str]]:
    """The `signature` and the `body` of each exercise."""
    return {found["name"]: found for text in sources(crate).values() for found in EXERCISE.finditer(text)}


def solutions(release: Path, reference: dict[str, str]) -> list[Solution]:
    entries: dict[tuple[Path, str], Solution] = {}
    for path in sorted(release.glob("course/catalogue/**/*.rs")):
        text = path.read_text(encoding="utf-8")
        found = list(SOLUTION.finditer(text))
        assert len(found) == text.count("#[solution("), f"{path} has a solution that is laid out unusually"
        for entry in found:
            body = edited(reference[entry["exercise"]], entry["edit"]) if entry["edit"].strip() else entry["body"]
            entries.setdefault((path, entry["name"]), Solution(entry["name"], {})).bodies[entry["exercise"]] = body
    return list(entries.values())


def edited(body: str, edit: str) -> str:
    """Applies `replace = "...", with = "..."`, whatever white space the body has."""
    old, new = (ast.literal_eval(f'"""{text}"""') for text in re.findall(r'= "((?:[^"\\]|\\.)*)"', edit))
    result, count = re.subn(r"\s*".join(map(re.escape, "".join(old.split()))), lambda _: new, body)
    assert count == 1, f"`{old}` must occur once"
    return result


def in_rounds(entries: list[Solution]) -> list[list[Solution]]:
    """Few rounds, in each of which no two solutions change the same exercise. The first is empty."""
    rounds: list[list[Solution]] = []
    for entry in entries:
        free = (taken for taken in rounds if all(entry.bodies.keys().isdisjoint(other.bodies) for other in taken))
        if (taken := next(free, None)) is None:
            rounds.append([entry])
        else:
            taken.append(entry)
    return [[], *rounds]


def write(copy: Path, reference: dict[str, str], rounds: list[list[Solution]]) -> None:
    """Answers the exercises of a student's copy."""

    def answer(found: re.Match[str]) -> str:
        if (name := found["name"]) not in reference:
            return found[0]
        arms = [
            f"{number} => {entry.bodies[name]},"
            for number, entries in enumerate(rounds)
            for entry in entries
            if name in entry.bodies
        ]
        lines = "\n".join(["match my_round() {", *arms, f"_ => {reference[name]},", "}"]).splitlines()
        inside = "".join(f"{found['indent']}    {line}\n" for line in lines)
        return f"{found[0].removesuffix(found['body'])}{{\n{inside}{found['indent']}}}"

    for path, text in sources(copy).items():
        if (answered := EXERCISE.sub(answer, text)) != text:
            path.write_text(answered + HELPER, encoding="utf-8")
