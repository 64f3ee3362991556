"""Builds forge's programs with cargo, and finds them."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def executable(name: str, *arguments: str) -> str:
    """Runs cargo with `arguments`, and returns the path of the program called `name` that it built."""
    command = ["cargo", *arguments, "--message-format=json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return next(
        str(m["executable"]) for m in map(json.loads, lines) if m.get("executable") and m["target"]["name"] == name
    )


def forge_command() -> str:
    """The `forge` that `cargo test --workspace` builds. Any other selection would compile it again."""
    return executable("forge", "test", "--quiet", "--workspace", "--test", "checkpoint", "--no-run")
