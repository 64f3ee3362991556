"""Builds each release's examples, and runs its tests of the library, against today's library."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.builds import ROOT
from scripts.promises.cargo import build_programs, cargo, examples, manifest
from scripts.promises.releases import RELEASES, SCRATCH, checkout, conclude

SUPERSEDED = Path(__file__).with_name("superseded.toml")
# The weeks' suites belong to a student's workspace, which has a check of its own.
TESTS = ["tests/library/main.rs", "tests/checkpoint/main.rs", "tests/pictures.rs"]


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def profiles() -> dict[str, Any]:
    """Today's, so that the dependencies need no second build, less those of the course's packages."""
    tables: dict[str, Any] = manifest(ROOT)["profile"]
    packages = tables["dev"]["package"]
    tables["dev"]["package"] = {name: table for name, table in packages.items() if not name.startswith("forge-")}
    return tables


def make_crate(commit: str) -> Path:
    """A crate of the release's programs, with the release's dependencies but today's forge."""
    release, crate = checkout(commit), SCRATCH / f"{commit}-programs"
    for folder in ("data", "examples", "tests"):
        shutil.copytree(release / folder, crate / folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "Cargo.lock", crate)

    released = manifest(release)
    dependencies = released["dependencies"] | released["dev-dependencies"]
    for name in ("forge-harness", "criterion"):
        del dependencies[name]
    dependencies["forge"] = {"path": str(ROOT), "features": list(manifest(ROOT)["features"])}
    # The names differ from those of today's examples, which are built into the same folder.
    tables = {
        "package": {"name": "released", "edition": "2024", "autoexamples": False, "autotests": False},
        "workspace": {},
        "features": {
            feature: [item for item in items if "optional" in dependencies.get(item.removeprefix("dep:"), {})]
            for feature, items in released["features"].items()
        },
        "dependencies": dependencies,
        "example": [{"name": f"released_{name}", "path": str(path)} for name, path in examples(crate).items()],
        "test": [{"name": Path(path.removesuffix("/main.rs")).stem, "path": path} for path in TESTS],
        "profile": profiles(),
    }
    text = "".join(f"{key} = {as_toml(table)}\n" for key, table in tables.items())
    (crate / "Cargo.toml").write_text(text, encoding="utf-8")
    return crate


def breaks(commit: str, forge: Path) -> Iterator[str]:
    crate, command = make_crate(commit), str(forge)
    build = ["--quiet", "--all-features", "--examples", "--tests"]
    if cargo(crate, "build", *build, check=False, CARGO_BIN_EXE_forge=command).returncode != 0:
        yield f"the programs of {commit} do not compile"
        return

    print(f"Running the tests of {commit}. Cargo will report the superseded ones as errors.", flush=True)
    run = cargo(crate, "test", "--all-features", "--tests", "--no-fail-fast", check=False, CARGO_BIN_EXE_forge=command)
    failed = set(re.findall(r"^test (\S+)(?: - should panic)? \.\.\. FAILED$", run.stdout, re.MULTILINE))
    passed = re.findall(r"^test result: \w+\. (\d+) passed", run.stdout, re.MULTILINE)
    superseded = tomllib.loads(SUPERSEDED.read_text(encoding="utf-8")).get(commit, {}).keys()
    if failed - superseded or len(passed) != len(TESTS):
        print(run.stdout)
    if len(passed) != len(TESTS):
        yield f"a test program of {commit} crashed"
    for test in sorted(failed - superseded):
        yield f"{test}, of {commit}, fails"
    for test in sorted(superseded - failed):
        yield f"{test}, of {commit}, does not fail: take it out of {SUPERSEDED.name}"
    print(f"{commit}: its examples build, {sum(map(int, passed))} tests pass, and {len(superseded)} are superseded")


if __name__ == "__main__":
    built = build_programs(ROOT)["forge"]
    conclude("the released programs", [line for commit in RELEASES for line in breaks(commit, built)])
