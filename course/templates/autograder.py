#!/usr/bin/env python3
"""Classroom 50's entry point: grades the checkout in the current folder into ./result.json.

The student reads their messages in ./release-body.md.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

OPTIONS = "@OPTIONS@"
RUST = "@RUST@"
# GitHub takes 125,000 characters in the body of a release.
LONGEST_BODY = 100_000


def cargo() -> list[str]:
    """The command for a cargo that is recent enough, which rustup installs if there is none."""
    if shutil.which("cargo"):
        version = subprocess.check_output(["cargo", "--version"], text=True, cwd=Path(__file__).parent).split()[1]
        if [int(part) for part in version.split(".")[:2]] >= [int(part) for part in RUST.split(".")[:2]]:
            return ["cargo"]
    if not shutil.which("rustup"):
        sys.exit(f"error: this runner needs Rust {RUST} or later, or rustup")
    return ["rustup", "run", "--install", RUST, "cargo"]


def release_body(feedback: str) -> str:
    """The total, and the rest as a block of code, in which nothing is read as Markdown."""
    *details, total = feedback.splitlines()
    block = textwrap.indent("\n".join(details), "    ")
    if len(block) > LONGEST_BODY:
        block = "    ...\n" + block[-LONGEST_BODY:].partition("\n")[2]
    return f"### {total.rpartition(': ')[2]}\n\n{block}\n"


def main() -> None:
    """Exits with 0 whatever the score, and otherwise only if grading itself fails."""
    submission = Path.cwd()
    result, body = submission / "result.json", submission / "release-body.md"
    result.unlink(missing_ok=True)
    body.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        grade = ["grade", *OPTIONS.split(), "--format", "classroom50", "--feedback", folder, str(submission)]
        graded = subprocess.run(
            [*cargo(), "run", "--quiet", "--package", "forge-course", "--", *grade],
            cwd=Path(__file__).resolve().parent / "forge",
            # Students' code has no use for the job's tokens.
            env={name: value for name, value in os.environ.items() if not name.endswith("_TOKEN")},
            stdout=subprocess.PIPE,
            check=False,
        )
        if graded.returncode != 0:
            sys.exit(graded.returncode)
        feedback = next(Path(folder).glob("*.txt")).read_text(encoding="utf-8")
    for file, contents in [(result, graded.stdout), (body, release_body(feedback).encode())]:
        file.unlink(missing_ok=True)
        file.write_bytes(contents)


if __name__ == "__main__":
    main()
