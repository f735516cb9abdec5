"""The public API is listed, the list holds what the manual uses, and the stubs are true."""

import inspect
import os
import subprocess
import sys

import pytest

import api
from api import LISTING
from support import ROOT, public_objects

COMPILED = {
    thing.__name__: thing for thing in public_objects().values() if inspect.isclass(thing) and api.is_compiled(thing)
}


def test_the_public_api_is_as_listed():
    """OPERANT_UPDATE=1 rewrites the list. tests/released checks that it loses nothing."""
    lines = api.listing()
    if os.environ.get("OPERANT_UPDATE"):
        LISTING.write_text("\n".join(lines) + "\n")
    assert lines == LISTING.read_text().splitlines()


def test_every_name_in_the_manual_is_listed():
    used = api.names_in(api.manual()) - {"operant.environments"}  # the group of entry points
    assert {"operant.make", "operant.engine.kernel.Kernel", "operant.orbital.lbg_episode_metrics"} <= used
    assert used - api.listed_names(LISTING.read_text().splitlines()) == set()


def test_names_are_found_in_snippets_and_in_prose():
    page = (
        "Call `operant.a.b()`, and read [`it`](../operant/c.py).\n"
        "```python\nfrom operant.d import (\n    E,\n    f as g,\n)\nfrom operant import orbital\norbital.H.i\n```\n"
        "```cython\nfrom operant.j cimport K\n```"
    )
    names = "a.b", "d", "d.E", "d.f", "orbital", "orbital.H.i", "j", "j.K"
    assert api.names_in(page) == {f"operant.{name}" for name in names}


@pytest.mark.parametrize("cls", COMPILED.values(), ids=COMPILED)
def test_a_compiled_constructor_is_as_its_stub_says(cls):
    """Stubtest cannot see these."""
    assert api.written_constructor(cls, ".pyi") == api.written_constructor(cls, ".pyx") != ""


@pytest.mark.slow
def test_the_stubs_match_the_compiled_modules():
    pytest.importorskip("mypy")
    modules = [".".join(stub.relative_to(ROOT).with_suffix("").parts) for stub in (ROOT / "operant").rglob("*.pyi")]
    options = (
        "--mypy-config-file=pyproject.toml",
        "--allowlist=tests/data/stub_exceptions.txt",
        "--ignore-disjoint-bases",
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", *options, "--concise", *modules],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
