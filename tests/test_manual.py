"""The manual's snippets run, and its links lead somewhere. manual.py says how each kind of block is run."""

import importlib.util
import re
import runpy

import pytest

import manual
from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = ["minigrid", "mpe2", "onnxruntime", "pufferlib", "ray", "skrl", "stable_baselines3", "torch", "torchrl"]


def each_of(pages):
    names = [page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/") for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


def run_snippets(text, folder):
    (folder / "page.py").write_text(manual.program(text))
    script = "import runpy; runpy.run_path('page.py', run_name='__main__')"
    return python(script, cwd=folder, check=False, timeout=900, MPLBACKEND="Agg")


@pytest.mark.slow
@each_of([page for page in PAGES if manual.program(page.read_text())])
def test_the_snippets_run(page, tmp_path):
    text = page.read_text()
    for library in OPTIONAL:
        # It is not imported here: PufferLib would leave a link in the checkout.
        if re.search(rf"^(import|from) {library}\b", text, re.M) and not importlib.util.find_spec(library):
            pytest.skip(f"needs {library}")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    done = run_snippets(text, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nassert 1 > 2, 'wrong'\n```", "wrong"),
        ("```sh\noperant info --fast\n```", "unrecognized arguments"),
        ("```sh\noperant list  # fails\n```", "operant list"),
        ("```sh\noperant --version\n```\n```text\noperant ... beta\n```", "is not in"),
        ("```shell\noperant train CartPole-v1 --fast\n```", "unrecognized arguments"),
        ("```sh\nOPERANT_DEBUG=1 operant info --fast\n```", "unrecognized arguments"),
        ("```sh\noperant info --fast  # fails\n```", "unrecognized arguments"),
        ("```sh\noperant --version\n```\n```text\n.\noperant\n```", "is not in its place"),
    ],
)
def test_a_wrong_snippet_is_caught(text, complaint, tmp_path):
    done = run_snippets(text, tmp_path)
    assert done.returncode != 0 and complaint in done.stderr


@pytest.mark.parametrize("fence", ["```bash", "```", "```python title='a'", "  ```python", "~~~python"])
def test_a_block_that_would_not_be_tested_is_refused(fence):
    with pytest.raises(AssertionError, match="a block"):
        manual.program(f"{fence}\n1 / 0\n```\n")


@pytest.mark.slow
def test_the_environments_pages_are_current():
    pages = runpy.run_path(str(ROOT / "scripts/environment_pages.py"))["pages"]()
    assert {path: path.read_text() for path in pages} == pages, "run python scripts/environment_pages.py"
    assert {path for path in PAGES if "Written by scripts/environment_pages.py" in path.read_text()} == set(pages)


def anchors(page):
    """Those of its headings, and of its entries in the reference. MkDocs checks the members of those."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    titles = {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}
    modules = [f"cimport.{path.replace('/', '.')}" for path in re.findall(r"(?m)^::: (\S+)\.pxd$", prose)]
    return {*titles, *modules, *re.findall(r"(?m)^::: ([\w.]+)$", prose)}


@each_of(PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or any(f"{anchor}.".startswith(f"{each}.") for each in anchors(target)), link


def test_the_pages_that_the_source_mentions_exist():
    files = [path for kind in ("py", "pyx", "pxd", "h", "txt") for path in (ROOT / "operant").rglob(f"*.{kind}")]
    mentions = {each for path in files for each in re.findall(r"(docs/[\w/-]+\.md)(?:#([\w-]+))?", path.read_text())}
    assert mentions
    for path, anchor in mentions:
        assert (ROOT / path).exists(), path
        assert not anchor or anchor in anchors(ROOT / path), (path, anchor)


def test_the_examples_and_scripts_that_the_manual_names_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"\b(?:benchmarks|examples|scripts|tests)/[\w/-]+\.\w+", text))
    assert "examples/ppo.py" in named
    assert {name for name in named if not (ROOT / name).exists()} == set()


def test_the_files_that_the_architecture_names_exist():
    named = re.findall(r"`([\w/]+(?:/|\.py|\.pyx|\.pxd|\.h))`", (ROOT / "docs/development/architecture.md").read_text())
    assert "engine/_runtime/tiles.pyx" in named
    assert {name for name in named if not (ROOT / "operant" / name).exists()} == {"operant/", "internal.py"}
