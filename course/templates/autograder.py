#!/usr/bin/env python3
"""Classroom 50's entry point: grades the checkout in the current folder into ./result.json."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

OPTIONS = "@OPTIONS@"
RUST = "@RUST@"


def cargo() -> list[str]:
    """The command for a cargo that is recent enough, which rustup installs if there is none."""
    if shutil.which("cargo"):
        version = subprocess.check_output(["cargo", "--version"], text=True, cwd=Path(__file__).parent).split()[1]
        if [int(part) for part in version.split(".")[:2]] >= [int(part) for part in RUST.split(".")[:2]]:
            return ["cargo"]
    if not shutil.which("rustup"):
        sys.exit(f"error: this runner needs Rust {RUST} or later, or rustup")
    return ["rustup", "run", "--install", RUST, "cargo"]


def main() -> None:
    """Exits with 0 whatever the score, and otherwise only if grading itself fails."""
    submission = Path.cwd()
    result = submission / "result.json"
    result.unlink(missing_ok=True)
    grade = ["grade", *OPTIONS.split(), "--format", "classroom50", str(submission)]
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
    result.unlink(missing_ok=True)
    result.write_bytes(graded.stdout)


if __name__ == "__main__":
    main()
