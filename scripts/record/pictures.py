"""Runs the examples, and saves the pictures that the README and book/src/pictures.md show."""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ROOT / "book" / "src" / "images"
FROM_REPORT = {"Loss": "curves", "Confusion matrix": "confusion", "Worst mistakes": "mistakes"}


def run(example: str, *flags: str | Path) -> None:
    subprocess.run(["cargo", "run", "--example", example, "--", *flags], cwd=ROOT, check=True)


def main() -> None:
    run("fit_curve", "--graph", IMAGES / "graph.svg")
    with tempfile.TemporaryDirectory() as folder:
        report, weights = Path(folder, "mnist.html"), Path(folder, "mnist.pt")
        run("mnist", "--report", report, "--graph", IMAGES / "model.svg", "--checkpoint", weights)
        page = report.read_text(encoding="utf-8")
    pictures = dict(re.findall(r"<h2>([^<]*)</h2><p>[^<]*</p>\n(<svg.*?</svg>\n)", page, re.DOTALL))
    for heading, name in FROM_REPORT.items():
        (IMAGES / f"{name}.svg").write_text(pictures[heading], encoding="utf-8")


if __name__ == "__main__":
    main()
