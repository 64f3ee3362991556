"""The released commits, and their files. Every check of a promise goes through `RELEASES`."""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from scripts.builds import ROOT

# To release a commit, add it here and run `python -m scripts.promises.record`.
RELEASES = ["7cdf273"]

SCRATCH = ROOT / "target" / "promises"


def checkout(commit: str) -> Path:
    """A folder with that commit's files. It is kept, so that cargo need not build them twice."""
    folder = SCRATCH / commit
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=False)
        if archive.returncode != 0:
            sys.exit(f"the release {commit} is not in this clone: run `git fetch --unshallow`")
        SCRATCH.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=SCRATCH))
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(draft, filter="data")
        draft.rename(folder)
    return folder


def conclude(promise: str, breaks: list[str]) -> None:
    """Lists the ways in which a promise is broken, and exits with 1 if there are any."""
    if breaks:
        sys.exit("\n".join([*breaks, f"broken: {promise}"]))
    print(f"kept: {promise}")
