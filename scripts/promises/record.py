"""Builds each release that is not recorded yet, and keeps its flags, its output and files that it wrote.

Commit the result. The other checks read it, and so never have to build a release.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from scripts.promises import commands, stored_files
from scripts.promises.cargo import build_programs
from scripts.promises.releases import RELEASES, SCRATCH, checkout
from scripts.promises.transcripts import RECORDED, Outcome, run, write_inputs


def succeed(programs: dict[str, Path], command: str, folder: Path) -> Outcome:
    outcome = run(programs, command, folder)
    if outcome["status"] != 0:
        sys.exit("\n".join([f"`{command}` failed:", *outcome["lines"]]))
    return outcome


def record_commands(programs: dict[str, Path], folder: Path) -> dict[str, Any]:
    write_inputs(folder)
    # `tour` has no flags, and would take --help as a reason to run.
    tables = [commands.flags(programs, name) for name in sorted(programs) if name != "tour"]
    return {
        "flags": {command: flags for table in tables for command, flags in table.items()},
        "outcomes": [run(programs, command, folder) for command in commands.COMMANDS],
    }


def record_stored_files(programs: dict[str, Path], folder: Path, files: Path) -> dict[str, Any]:
    write_inputs(folder)
    inputs = [path.name for path in folder.iterdir()]
    for command in stored_files.MAKING:
        succeed(programs, command, folder)
    shutil.copytree(folder, files, ignore=shutil.ignore_patterns(*inputs))
    return {
        "tensors": stored_files.tensors(programs, folder),
        "outcomes": [succeed(programs, command, folder) for command in stored_files.USING],
    }


def record(commit: str) -> None:
    # In a shared target folder, cargo could take one checkout's build of forge for another's.
    programs = build_programs(checkout(commit), SCRATCH / f"{commit}-target")
    with tempfile.TemporaryDirectory() as name:
        first, second, draft = (Path(tempfile.mkdtemp(dir=name)) for _ in range(3))
        records = {
            "commands.json": record_commands(programs, first),
            "stored_files.json": record_stored_files(programs, second, draft / "files"),
        }
        for file, contents in records.items():
            (draft / file).write_text(json.dumps(contents, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        shutil.copytree(draft, RECORDED / commit)
    print(f"recorded {commit}")


if __name__ == "__main__":
    for release in RELEASES:
        if not (RECORDED / release).exists():
            record(release)
