"""Compares the public API, the features and the prelude with each release's.

It needs cargo-semver-checks: cargo install --locked cargo-semver-checks
"""

import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.builds import ROOT
from scripts.promises.cargo import TARGET, cargo, manifest
from scripts.promises.releases import RELEASES, SCRATCH, checkout, conclude

# Rustdoc's JSON is unstable. Set for rustdoc alone, the switch makes cargo rebuild nothing.
RUSTDOC = '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n'
AS_JSON = ["-Zunstable-options", "--output-format=json", "--document-private-items", "--document-hidden-items"]


def describe(folder: Path, name: str) -> Path:
    """A file with rustdoc's description of the library in `folder`."""
    rustdoc = SCRATCH / "rustdoc"
    rustdoc.write_text(RUSTDOC, encoding="utf-8")
    rustdoc.chmod(0o755)
    # Each checkout writes to this one name, so cargo must not think that it is up to date.
    written = TARGET / "doc" / "forge.json"
    written.unlink(missing_ok=True)
    arguments = ["--quiet", "--lib", "--all-features", "--", *AS_JSON, "--cap-lints=allow"]
    cargo(folder, "rustdoc", *arguments, RUSTDOC=str(rustdoc))
    return Path(shutil.move(written, SCRATCH / f"{name}.json"))


def prelude(description: Path) -> set[str]:
    """The names that `use forge::prelude::*` brings in."""
    crate = json.loads(description.read_bytes())
    index: dict[str, Any] = crate["index"]

    def names_in(item: Any) -> Iterator[str]:
        inner = item["inner"]
        if "enum" in inner:
            yield from (index[str(variant)]["name"] for variant in inner["enum"]["variants"])
            return
        members = (index[str(member)] for member in inner["module"]["items"])
        for member in (member for member in members if member["visibility"] == "public"):
            use = member["inner"].get("use")
            if use is None:
                yield member["name"]
            elif not use["is_glob"]:
                yield use["name"]
            elif str(use["id"]) in index:
                yield from names_in(index[str(use["id"])])
            else:
                yield f"{use['source']}::*"

    top = (index[str(member)] for member in index[str(crate["root"])]["inner"]["module"]["items"])
    return set(names_in(next(item for item in top if item["name"] == "prelude")))


def breaks(commit: str) -> Iterator[str]:
    release = checkout(commit)
    then, now = describe(release, commit), describe(ROOT, "today")

    for name in sorted(prelude(now) - prelude(then)):
        yield f"the prelude has gained `{name}` since {commit}: export it from its module alone"
    for name in sorted(prelude(then) - prelude(now)):
        yield f"the prelude has lost `{name}` since {commit}"

    features, released = manifest(ROOT)["features"], manifest(release)["features"]
    for feature in sorted(released.keys() - features.keys()):
        yield f"the feature `{feature}` of {commit} is gone"
    for feature in sorted(set(released["default"]) - set(features["default"])):
        yield f"the feature `{feature}` was a default in {commit}"

    comparison = ["--baseline-rustdoc", str(then), "--current-rustdoc", str(now), "--release-type", "minor"]
    if subprocess.run(["cargo-semver-checks", "semver-checks", *comparison], check=False).returncode != 0:
        yield f"cargo-semver-checks, above, finds that the API of {commit} has changed"


if __name__ == "__main__":
    conclude("the public API and the prelude", [line for commit in RELEASES for line in breaks(commit)])
