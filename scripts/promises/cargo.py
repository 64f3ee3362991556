"""Cargo as these checks run it: unoptimised, and sharing the checkout's builds of the dependencies."""

import os
import subprocess
import tomllib
from pathlib import Path
from typing import Any

from scripts.builds import ROOT

TARGET = ROOT / "target"
ENVIRONMENT = os.environ | {"CARGO_PROFILE_DEV_OPT_LEVEL": "0"}


def cargo(
    folder: Path, subcommand: str, *arguments: str, check: bool = True, target: Path = TARGET, **variables: str
) -> subprocess.CompletedProcess[str]:
    """Runs cargo in `folder`, with more environment variables, and keeps its standard output."""
    command = ["cargo", subcommand, f"--target-dir={target}", *arguments]
    environment = ENVIRONMENT | variables
    return subprocess.run(command, cwd=folder, env=environment, check=check, text=True, stdout=subprocess.PIPE)


def manifest(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "Cargo.toml").read_text(encoding="utf-8"))


def build_programs(folder: Path, target: Path = TARGET) -> dict[str, Path]:
    """Builds the `forge` command and the examples of a checkout, and returns them by name."""
    cargo(folder, "build", "--quiet", "--all-features", "--bins", "--examples", target=target)
    programs = {"forge": target / "debug" / "forge"}
    # From the sources, as the target folder may still hold an example that has been removed.
    return programs | {name: target / "debug" / "examples" / name for name in examples(folder)}


def examples(folder: Path) -> dict[str, Path]:
    """The root file of each of a checkout's examples."""
    files = {path.stem: path for path in folder.glob("examples/*.rs")}
    return files | {path.parent.name: path for path in folder.glob("examples/*/main.rs")}
