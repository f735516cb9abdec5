"""The manual's snippets run, and its links lead somewhere.

A page's `python` blocks run in order as one program. Each `cython` block that starts with `# NAME.pyx` is
saved first and must pass `operant.check`. A `py` block is a fragment, and only has to parse.
"""

import ast
import importlib.util
import re
import runpy

import pytest

from operant import check
from operant._guard import TOOLCHAIN

from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = ["onnxruntime", "pufferlib", "ray", "stable_baselines3", "torch"]
VECTORS = "FMA" in TOOLCHAIN["instruction_sets"] and not TOOLCHAIN["bounds_checks"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages_with(*languages):
    pages = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.mark.slow
@pages_with("python", "py", "cython")
def test_the_snippets_run(page, tmp_path):
    program = "\n".join(blocks(page, "python"))
    for library in OPTIONAL:
        if page.stem.replace("-", "_") == library or re.search(rf"^(import|from) {library}\b", program, re.M):
            # Not imported here: PufferLib would leave a link in the checkout.
            importlib.util.find_spec(library) or pytest.skip(f"needs {library}")
    for fragment in blocks(page, "py"):
        ast.parse(fragment)
    for source in blocks(page, "cython"):
        if named := re.match(r"# (\w+\.pyx)\n", source):
            (tmp_path / named[1]).write_text(source)
            if "(Kernel)" in source:
                loops = check(tmp_path / named[1]).loops
                assert all(loop.vectorized for loop in loops) or not VECTORS or page.stem == "random"  # as it says
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(program)
    python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path, timeout=600, MPLBACKEND="Agg")


@pytest.mark.slow
def test_the_environments_pages_are_current():
    pages = runpy.run_path(str(ROOT / "scripts/environment_pages.py"))["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run python scripts/environment_pages.py"
    assert set((ROOT / "docs/environments").iterdir()) <= set(pages)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
