"""Turns a docstring's mentions of public names and of the manual's pages into links.

The reference and the environments' pages both use it. It needs nothing but the standard library.
"""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"


def reference_entries() -> dict[str, str]:
    """The page of each name that has an entry in the reference, as a path from ``docs``."""
    return {
        name: f"reference/{page.name}"
        for page in sorted(DOCS.glob("reference/*.md"))
        for name in re.findall(r"^::: (operant[\w.]+)$", page.read_text(encoding="utf-8"), re.M)
    }


def documented_names() -> dict[str, str]:
    """The reference's full name for each way to write a name: in full, or a class's alone if no other has it.

    ``Text`` alone is usually Gymnasium's space.
    """
    full_names = list(reference_entries())
    endings = [name.rpartition(".")[2] for name in full_names]
    classes = {
        ending: name
        for ending, name in zip(endings, full_names, strict=True)
        if ending[0].isupper() and ending != "Text" and endings.count(ending) == 1
    }
    return classes | {name: name for name in full_names}


def heading_of(page: str, anchor: str) -> str:
    """The heading with this anchor, or else the page's title."""
    if not (DOCS / page).exists():  # MkDocs reports that
        return page
    headings = re.findall(r"^#+ (.+)", (DOCS / page).read_text(encoding="utf-8"), re.M)
    for heading in headings:
        if "#" + re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") == anchor:
            return heading
    return headings[0]


def with_page_links(text: str, folder: str = "reference") -> str:
    """Turn each ``docs/FOLDER/PAGE.md`` into a link from a page in ``folder``, named by the heading it leads to."""

    def link(mention: re.Match[str]) -> str:
        page, anchor = mention["page"], mention["anchor"] or ""
        return f"[{heading_of(page, anchor)}]({posixpath.relpath(page, folder)}{anchor})"

    return re.sub(r"\bdocs/(?P<page>[\w/-]+\.md)(?P<anchor>#[\w-]+)?", link, text)


def with_topics_listed(text: str) -> str:
    """Make a list of an environment's ``Actions: ...``, ``Observations: ...`` and so on."""
    return re.sub(r"(?m)^([A-Z][a-z]+): ", r"- **\1:** ", text)
