"""The reference has every public name once, each with a docstring, and the docstrings' examples run."""

import doctest
import inspect
import re
import runpy
from collections import Counter
from pkgutil import resolve_name

import pytest

import api
from support import ROOT

REFERENCE = "\n".join(page.read_text() for page in sorted((ROOT / "docs/reference").glob("*.md")))
ENTRIES = {name: resolve_name(name) for name in re.findall(r"^::: (operant(?:\.\w+)+)$", REFERENCE, re.M)}


def described(name, thing):
    """The thing, and those of its methods and properties that are ours, by full name."""
    found = {name: thing}
    if inspect.isclass(thing):
        for key, member in api.members(thing).items():
            is_method = inspect.isroutine(member) or isinstance(member, (classmethod, staticmethod, property))
            is_method |= inspect.isgetsetdescriptor(member)  # a compiled property
            if is_method and not key.startswith("_"):
                found[f"{name}.{key}"] = getattr(thing, key)
    return found


def has_text(name):
    """An override may leave it to a base class of ours, and a property to its class's list of attributes."""
    owner, _, key = name.rpartition(".")
    if name in ENTRIES:
        return bool(ENTRIES[name].__doc__) and not ENTRIES[name].__doc__.startswith(f"{key}(")  # a dataclass's default
    bases = api.our_classes(ENTRIES[owner])
    listed = any(re.search(rf"^ *(\w+, )*{key}(, \w+)* :", base.__doc__ or "", re.M) for base in bases)
    # A world's field can leave a descriptor of any name on a base, which then has no value on the class.
    return listed or any(getattr(base, key).__doc__ for base in bases if key in vars(base) and hasattr(base, key))


DESCRIBED = {key: each for name, thing in ENTRIES.items() for key, each in described(name, thing).items()}


def test_every_public_name_has_one_entry():
    entries = Counter(id(resolve_name(name)) for name in re.findall(r"^::: (operant(?:\.\w+)+)$", REFERENCE, re.M))
    counts = {name: entries[id(thing)] for name, thing in api.public_things().items()}
    assert {name: count for name, count in counts.items() if count != 1} == {}


def test_every_entry_and_method_has_a_docstring():
    assert [name for name in DESCRIBED if not has_text(name)] == []


@pytest.mark.parametrize("module", api.CONTRACT)
def test_every_name_that_a_kernel_may_cimport_is_shown(module, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/manual")
    path = f"{module.replace('.', '/')}.pxd"
    assert f"\n::: {path}\n" in REFERENCE
    text = runpy.run_path(str(ROOT / "scripts/manual/pxd.py"))["reference"](path)
    code = "\n".join(re.findall(r"```cython\n(.*?)```", text, re.S))
    code = re.sub(r"\([^()]*\)", "", re.sub(r"#.*", "", code))  # without comments and arguments
    assert set(" ".join(api.CONTRACT[module].values()).split()) <= set(re.findall(r"\w+", code))
    assert re.findall(r"(?m)^#+ (.*)\n\n```cython\n[^`]*```(?:\n\n#|\Z)", text) == [], "these have no comment"
    assert "_tiles" not in text and "The engine's own" not in text


EXAMPLES = {each.__doc__: name for name, each in reversed(DESCRIBED.items()) if ">>> " in (each.__doc__ or "")}


@pytest.mark.slow
@pytest.mark.parametrize("docstring", EXAMPLES, ids=EXAMPLES.values())
def test_a_docstrings_examples_run(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    examples = doctest.DocTestParser().get_doctest(docstring, {}, EXAMPLES[docstring], None, None)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples, out=report.append).failed == 0, "".join(report)
