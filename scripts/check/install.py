"""Uses forge from outside the checkout: from the `cargo package` archive, and from a git URL.

From each, a new crate trains a model with the README's snippet, and `cargo install` must give a
`forge` that reads the result. The git URL has only what is committed.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target" / "install"
LARGEST_ARCHIVE = 10_000_000
# One unoptimised build of the dependencies serves every step.
ENVIRONMENT = os.environ | {
    "CARGO_TARGET_DIR": str(TARGET),
    "CARGO_PROFILE_DEV_OPT_LEVEL": "0",
    "CARGO_PROFILE_DEV_DEBUG": "false",
    "CARGO_INCREMENTAL": "0",
}


def run(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, check=True, text=True, stdout=subprocess.PIPE).stdout


def unpack_archive(folder: Path) -> Path:
    run(ROOT, "cargo", "package", "--quiet", "--package", "forge", "--no-verify", "--allow-dirty")
    archive = max((TARGET / "package").glob("forge-*.crate"), key=lambda path: path.stat().st_mtime)
    if archive.stat().st_size >= LARGEST_ARCHIVE:
        sys.exit(f"{archive.name} has {archive.stat().st_size} bytes, which is too many to publish")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / archive.stem


def check(folder: Path, source: list[str]) -> None:
    snippet = re.search(r"```rust\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    if snippet is None:
        sys.exit("the README has no Rust snippet")
    folder.mkdir()
    run(folder, "cargo", "init", "--quiet", "--name", "trial", "--vcs", "none")
    run(folder, "cargo", "add", "--quiet", "forge", *source)
    (folder / "src" / "main.rs").write_text(snippet[1], encoding="utf-8")
    loss = float(run(folder, "cargo", "run", "--quiet").split()[-1])
    if not loss < 0.01:
        sys.exit(f"the README's model did not learn: its loss is {loss}")

    run(folder, "cargo", "install", "--quiet", "--debug", "--root", "tools", *source, "forge")
    listing = json.loads(run(folder, folder / "tools" / "bin" / "forge", "inspect", "model.pt", "--json"))
    names = [tensor["name"] for tensor in listing["tensors"]]
    if names != ["0.weight", "0.bias", "2.weight", "2.bias"]:
        sys.exit(f"the installed command read {names} from the README's model")
    print(f"{source[0]}: the snippet reached a loss of {loss}, and the command reads its file")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="forge trial ") as name:
        scratch = Path(name)
        check(scratch / "from archive", ["--path", str(unpack_archive(scratch))])
        check(scratch / "from git", ["--git", ROOT.as_uri()])


if __name__ == "__main__":
    main()
