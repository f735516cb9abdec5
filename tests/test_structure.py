"""The rules of docs/architecture.md: who imports whom, what is public, and that the stubs are true."""

import inspect
import os
import re
import subprocess
import sys

import pytest

from support import ROOT, public_objects, python

PACKAGE = ROOT / "operant"
FAMILIES = ["classic", "orbital", "lattice"]
MAY_IMPORT = {
    "engine": [],
    "vector": ["engine"],
    **{family: ["engine", "vector"] for family in FAMILIES},
    "adapters": ["engine", "vector"],
    "kit": ["engine", "_build", "_cpu", "_guard"],
    "evaluation": ["engine", "vector", "adapters", "kit"],
}
MAY_IMPORT["orbital"] += ["adapters"]  # for its two thin names over the general adapters


def imports(part):
    """Each of our own modules that a part's files import or cimport, with the file."""
    for path in (PACKAGE / part).rglob("*.p[yx]*"):
        if path.suffix in (".py", ".pyx", ".pxd"):
            text = path.read_text()
            assert not re.search(r"^\s*from \.", text, re.M), f"{path} has a relative import, which would hide here"
            text = re.sub(r"from operant import (\w+)", r"import operant.\1", text)
            for module in re.findall(r"^\s*(?:from|c?import) (operant\b[\w.]*)", text, re.M):
                yield module, path.relative_to(ROOT).as_posix()


def test_every_part_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == {*MAY_IMPORT, "cli", "_utils"}


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_each_part_imports_only_what_it_may(part):
    found = list(imports(part))
    assert found
    assert [
        (name, file)
        for name, file in found
        if (*name.split("."), "")[1] not in (part, "_utils", "_version", *MAY_IMPORT[part])
    ] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_uses_only_what_a_stranger_can(family):
    others = [(name, file) for name, file in imports(family) if not name.startswith(f"operant.{family}")]
    assert [(name, file) for name, file in others if "._" in name.replace("._version", "").replace("._utils", "")] == []


def test_importing_operant_imports_nothing_heavy():
    loaded = set(python("import operant, sys; print(*sys.modules)").stdout.split())
    assert not loaded & {"Cython", "matplotlib", "pufferlib", "ray", "setuptools", "stable_baselines3", "torch"}


def signature(function):
    """Without annotations, whose spelling varies with the versions of Python and NumPy."""
    found = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    return re.sub(r" at 0x\w+", "", str(found.replace(parameters=bare, return_annotation=found.empty)))


def describe(name, thing):
    if not inspect.isclass(thing):
        yield name + (signature(thing) if inspect.isroutine(thing) else "")
        return
    ours = [cls for cls in thing.__mro__ if cls.__module__.startswith("operant")]
    members = {key: value for cls in reversed(ours) for key, value in vars(cls).items()}
    yield name + (
        signature(members["__init__"]).replace("self, ", "") if inspect.isfunction(members.get("__init__")) else ""
    )
    for key in sorted(key for key in members if not key.startswith("_")):
        member = getattr(thing, key)
        yield f"    {key}" + (signature(member) if callable(member) and not inspect.isclass(member) else "")


def test_the_public_api_is_as_listed():
    """Lines may be added to the list, with OPERANT_UPDATE=1. One that goes or changes breaks users' programs."""
    lines, seen = [], {}
    for name, thing in public_objects().items():
        first = seen.setdefault(id(thing), name) if callable(thing) else name
        lines += describe(name, thing) if first == name else [f"{name} = {first}"]
    listing = ROOT / "tests/data/public_api.txt"
    if os.environ.get("OPERANT_UPDATE"):
        listing.write_text("\n".join(lines) + "\n")
    assert lines == listing.read_text().splitlines()


def test_the_stubs_match_the_compiled_modules():
    pytest.importorskip("mypy")
    modules = [".".join(stub.relative_to(ROOT).with_suffix("").parts) for stub in PACKAGE.rglob("*.pyi")]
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
