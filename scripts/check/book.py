"""Checks a built book: its links, anchors and pictures, and that it needs nothing from the network.

Usage: mdbook build book && python -m scripts.check.book book/book
"""

import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The anchors of one page, what it refers to, and what mdBook left unexpanded in it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.ids: set[str] = set()
        self.references: list[tuple[str, str]] = []
        self.leftovers: list[str] = []
        self.code_depth = 0
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.code_depth += tag in ("code", "script")
        for name, value in attrs:
            if value and name == "id":
                self.ids.add(value)
            elif value and name in ("href", "src") and tag != "base":
                self.references.append((tag, value))

    def handle_endtag(self, tag: str) -> None:
        self.code_depth -= tag in ("code", "script")

    def handle_data(self, data: str) -> None:
        # mdBook only logs an include that fails, and Markdown can break a formula in two.
        if data.lstrip().startswith("{{#") or ("$$" in data and not self.code_depth):
            self.leftovers.append(data.strip().splitlines()[0])


def problems(root: Path, pages: dict[Path, Page]) -> Iterator[str]:
    """One line for each thing that is wrong."""
    for path, page in pages.items():
        name = path.relative_to(root)
        for text in page.leftovers:
            yield f"{name}: not expanded: {text}"
        for tag, reference in page.references:
            url = urlsplit(reference)
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            if url.scheme or url.netloc:
                if tag != "a" and url.scheme != "data":
                    yield f"{name}: loads {reference} from the network"
            elif not target.is_relative_to(root) or not target.exists():
                yield f"{name}: {reference} is not in the book"
            elif url.fragment and target in pages and unquote(url.fragment) not in pages[target].ids:
                yield f"{name}: {reference} has no such anchor"


def main() -> None:
    """Exits with 1 if anything is wrong."""
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1]).resolve()
    # print.html repeats every page, so it would repeat every problem.
    pages = {path: Page(path) for path in sorted(root.rglob("*.html")) if path.name != "print.html"}
    if not pages:
        sys.exit(f"error: there are no pages in {root}: run `mdbook build book` first")
    found = list(problems(root, pages))
    print("\n".join([*found, f"{len(pages)} pages, {len(found)} problems"]))
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
