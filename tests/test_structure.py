"""The rules of docs/development/architecture.md: who imports whom, and what stays private."""

import pickle
import textwrap

import pytest

from operant.lattice import ScalarDiffusion

from released.samples import SAMPLES
from structure import MAY_IMPORT, Source
from support import ROOT, named_in, public_objects, python


@pytest.fixture(scope="module")
def source():
    return Source(ROOT / "operant")


def test_every_package_has_a_rule(source):
    assert source.packages == set(MAY_IMPORT)


def test_each_package_imports_only_what_it_may(source):
    assert list(source.forbidden_imports()) == []


def test_no_package_imports_anothers_private_names(source):
    assert list(source.private_imports()) == []


@pytest.mark.slow
def test_no_package_uses_anothers_private_attributes(source):
    assert list(source.private_attributes()) == []


@pytest.mark.slow
def test_there_is_no_import_cycle(source):
    assert source.cycles() == []


def private_modules_in(data):
    """Such a module could never move again."""
    ours = (name for name in named_in(data) if name.startswith("operant.") and not name.startswith("operant._compat:"))
    return {name for name in ours if "._" in name.partition(":")[0] or ".internal:" in name}


@pytest.mark.slow
def test_no_new_pickle_names_a_private_module():
    pickles = {name: sample.dumps(sample.build()) for name, sample in SAMPLES.items()}
    found = {private: name for name, data in pickles.items() for private in private_modules_in(data)}
    # A compiled class cannot change its module, and this sample mentions the class itself.
    assert found.pop(f"{ScalarDiffusion.__module__}:ScalarDiffusion") == "cloudpickle"
    assert not found, "\n".join(f"{private}, in the sample {name!r}" for private, name in sorted(found.items()))


def test_a_python_class_or_function_pickles_by_a_public_name():
    """A compiled class cannot change its module, so it is its instances that must avoid naming it."""
    things = [thing for thing in public_objects().values() if callable(thing)]
    in_python = [thing for thing in things if not (ROOT / f"{thing.__module__.replace('.', '/')}.pyx").exists()]
    assert private_modules_in(pickle.dumps(in_python)) == set()


@pytest.mark.slow
def test_importing_operant_imports_nothing_heavy():
    loaded = set(python("import operant, sys; print(*sys.modules)").stdout.split())
    assert not loaded & {"Cython", "matplotlib", "pufferlib", "ray", "setuptools", "stable_baselines3", "torch"}


# The checks themselves, on a small package with one more file.

LAWFUL = {
    "_utils/_tools.py": "class Tool:\n    _shared = 1",
    "engine/__init__.py": "from operant.engine._batched import Engine",
    "engine/_batched.py": """
        class Engine:
            def __init__(self):
                self.size, self._layout = 1, 2

            def _halt(self): ...
    """,
    "engine/internal.py": "from operant.engine._batched import Engine\nlayout = Engine()._layout",
    "engine/kernel.pxd": "cdef class Kernel:\n    cdef long long _born, _clock  # the engine's",
    "engine/kernel.pyx": "def _rebuild(): ...",
    "vector/_env.py": '''
        """Prose may say: import operant.kit, or engine._layout."""
        from operant._utils._tools import Tool
        from operant.engine.internal import Engine

        class Env(Engine):
            _own = Tool._shared

            def step(self, other):
                return self._own, other._own, other.__class__, "not other._layout"  # nor other._halt
    ''',
}


def faults_with(folder, files):
    for name, text in ({f"{package}/__init__.py": "" for package in MAY_IMPORT} | LAWFUL | files).items():
        path = folder / "operant" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text) + "\n")
    (folder / "operant/__init__.py").write_text("from operant.engine import Engine\n")
    source = Source(folder / "operant")
    return [*source.forbidden_imports(), *source.private_imports(), *source.private_attributes(), *source.cycles()]


def test_lawful_code_passes(tmp_path):
    assert faults_with(tmp_path, {}) == []


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("_utils/a.py", "from operant.engine import Engine", "a.py:1: _utils may not import"),
        ("engine/a.py", "def f():\n    import os, operant.vector as v", "a.py:2: engine may not import"),
        ("engine/a.py", "from .. import vector", "may not import operant.vector"),
        ("engine/a.py", "importlib.import_module('operant.vector')", "may not import operant.vector"),
        ("vector/a.py", "from operant import Engine", "may not import operant.Engine"),
        ("evaluation/a.py", "from operant import orbital", "may not import operant.orbital"),
        ("classic/a.pxd", "from operant.lattice cimport Grid", "may not import operant.lattice"),
        ("orbital/a.py", "from operant.engine import internal", "a family may not import"),
        ("vector/a.pyx", "from operant.engine._batched cimport Engine", "the private operant.engine._batched"),
        ("vector/a.py", "from operant.engine import (\n    Engine,\n    _batched,\n)", "the private"),
        ("vector/a.pyi", "from operant.engine.kernel import _rebuild as rebuild", "the private"),
        ("vector/a.py", "from operant.engine import kernel as k\nk._rebuild()", "a.py:2: uses _rebuild"),
        ("vector/a.py", "import operant.engine\noperant.engine._batched", "uses _batched"),
        ("vector/a.py", '"""Two\nlines."""\nenvs[0].engine()._layout.name', "a.py:3: uses _layout"),
        ("vector/a.py", "engine._layout = None", "uses _layout"),
        ("vector/a.py", 'print(f"it is {engine._layout!r}")', "uses _layout"),
        ("vector/a.py", "getattr(find(a, b), '_layout', None)", "uses _layout"),
        ("vector/a.py", 'vars(engine)["_layout"]', "uses _layout"),
        ("kit/a.pyx", "cdef int f(k):\n    return (<Kernel?>k)._clock", "uses _clock"),
        ("_utils/a.py", "def f(engine):\n    engine._halt()", "uses _halt"),
        ("kit/a.py", "from operant.engine import Engine as E\nclass A(E):\n    def f(self): self._layout", "A uses"),
        ("kit/a.py", "from operant import engine\nclass A(engine.Engine):\n    def _halt(self): ...", "A uses _halt"),
        (
            "classic/a.pxd",
            "from operant.engine.kernel cimport Kernel\ncdef class A(Kernel):\n    pass\n"
            "cdef class B(A):\n    cdef inline int f(self):\n        return self._born",
            "B uses _born",
        ),
    ],
)
def test_a_planted_fault_is_found(tmp_path, name, text, fault):
    (found,) = faults_with(tmp_path, {name: text})
    assert fault in found


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kit/c.py", "def late():\n    from operant.kit import a"),
        ("kit/c.py", "if TYPE_CHECKING: from operant.kit.a import A"),
        ("kit/c.py", "from . import a"),
        ("kit/c.py", 'import_module("operant.kit.a")'),
        ("kit/c.pxd", "cimport operant.kit.a"),
    ],
)
def test_a_planted_cycle_is_found(tmp_path, name, text):
    files = {"kit/a.py": "from operant.kit.b import B", "kit/b.pyx": "from operant.kit.c cimport C", name: text}
    assert faults_with(tmp_path, files) == ["operant.kit.a -> operant.kit.b -> operant.kit.c -> operant.kit.a"]


def test_a_private_module_in_a_pickle_is_found():
    assert private_modules_in(b"coperant._version\n__version__\n.") == {"operant._version:__version__"}
