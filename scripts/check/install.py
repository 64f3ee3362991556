"""Uses forge from outside the checkout: from the `cargo package` archive, and from a git URL.

From each, a new crate trains a model with the README's snippet, and `cargo install` must give a
`forge` that reads the result, and examples that train. The git URL has only what is committed.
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


def run(folder: Path, *command: str | Path, **variables: str) -> str:
    environment = ENVIRONMENT | variables
    return subprocess.run(command, cwd=folder, env=environment, check=True, text=True, stdout=subprocess.PIPE).stdout


def unpack_archive(folder: Path) -> Path:
    run(ROOT, "cargo", "package", "--quiet", "--package", "forge", "--no-verify", "--allow-dirty")
    archive = max((TARGET / "package").glob("forge-*.crate"), key=lambda path: path.stat().st_mtime)
    if archive.stat().st_size >= LARGEST_ARCHIVE:
        sys.exit(f"{archive.name} has {archive.stat().st_size} bytes, which is too many to publish")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / archive.stem


def snippet(language: str) -> str:
    found = re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    if found is None:
        sys.exit(f"the README has no {language} snippet")
    return found[1]


def check_profile(folder: Path) -> None:
    """Asks cargo how it would build forge with the README's profile, as building it takes minutes."""
    with (folder / "Cargo.toml").open("a", encoding="utf-8") as manifest:
        manifest.write("\n" + snippet("toml"))
    plan = run(folder, "cargo", "build", "-Zunstable-options", "--unit-graph", RUSTC_BOOTSTRAP="1")
    levels = {unit["target"]["name"]: unit["profile"]["opt_level"] for unit in json.loads(plan)["units"]}
    if "0" in (levels["forge"], levels["matrixmultiply"]):
        sys.exit("with the README's profile, a plain `cargo run` leaves forge unoptimised")


def check(folder: Path, source: list[str]) -> None:
    folder.mkdir()
    run(folder, "cargo", "init", "--quiet", "--name", "trial", "--vcs", "none")
    run(folder, "cargo", "add", "--quiet", "forge", *source)
    (folder / "src" / "main.rs").write_text(snippet("rust"), encoding="utf-8")
    loss = float(run(folder, "cargo", "run", "--quiet").split()[-1])
    if not loss < 0.01:
        sys.exit(f"the README's model did not learn: its loss is {loss}")

    run(folder, "cargo", "install", "--quiet", "--debug", "--bins", "--examples", "--root", "tools", *source, "forge")
    run(folder, folder / "tools" / "bin" / "week5_resume")
    listing = json.loads(run(folder, folder / "tools" / "bin" / "forge", "inspect", "model.pt", "--json"))
    names = [tensor["name"] for tensor in listing["tensors"]]
    if names != ["0.weight", "0.bias", "2.weight", "2.bias"]:
        sys.exit(f"the installed command read {names} from the README's model")
    check_profile(folder)
    print(f"{source[0]}: the snippet reached a loss of {loss}, and the command reads its file")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="forge trial ") as name:
        scratch = Path(name)
        check(scratch / "from archive", ["--path", str(unpack_archive(scratch))])
        check(scratch / "from git", ["--git", ROOT.as_uri()])


if __name__ == "__main__":
    main()
