"""MkDocs hooks that let the manual read the same in the repository and as a site, whose front page is the README."""

from __future__ import annotations

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

# Search favours short sections, so without these weights the families' many small entries come before the guides.
SEARCH_WEIGHTS = {
    "guides/": 2,
    "reference/vector.md": 1.5,
    "reference/formats.md": 0.5,
    "reference/lattice.md": 0.5,
    "reference/orbital.md": 0.3,
    "environments/orbital/": 0.5,
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = Path(config.docs_dir).parent.joinpath("README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    for start, weight in SEARCH_WEIGHTS.items():
        if page.file.src_uri.startswith(start):
            page.meta["search"] = {"boost": weight}

    # A link to a source file becomes its text, since the site holds no sources.
    if page.file.src_uri == "index.md":
        return re.sub(r"\[([^\]]+)\]\((?:benchmarks/|examples/|LICENSE)[^)]*\)", r"\1", markdown)
    outside = re.escape("../" * (page.file.src_uri.count("/") + 1))
    return re.sub(rf"\[([^\]]+)\]\({outside}[^)]*\)", r"\1", markdown)


def on_page_content(html: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Mend a docstring's link to a heading of its own page, to whose anchor mkdocstrings adds the entry's name."""
    return re.sub(r'href="#operant\.[\w.]+--', 'href="#', html)
