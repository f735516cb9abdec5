"""What ``setup.py`` does to each module. tests/installed builds the whole package."""

import os
import re
from pathlib import Path

import pytest
from setuptools import Distribution, Extension
from setuptools.errors import CompileError

from operant._build import cold_code, package, translation
from operant._build.cold_code import mark_cold_code
from operant._build.toolchain import detect_toolchain
from operant._utils import machine
from operant._variants import variant_file

LOOP = (
    "from cython.parallel cimport prange\n"
    "def run():\n    cdef int i\n    for i in prange(4, nogil=True):\n        pass\n"
)
MIXED = """
cimport cython
from operant.engine.maths32 cimport sin

cdef float plain_c(float x) noexcept:
    return sin(x)

cdef inline object inlined(x):
    return x + 1

def counted_loop(float[::1] x):
    for i in range(x.shape[0]):
        x[i] = plain_c(x[i])

def while_loop(int n):
    while n % 7:
        n += 3
    return n

cdef object helper(x):
    return [x]

def python_loop(x, int n):
    for i in range(n):
        x.append(i)

def calls_python(x):
    return [inlined(each) for each in x]

cdef class Simple:
    cdef object name

    def __init__(self):
        self.name = str(self)

    cdef void step(self) noexcept nogil:
        pass

cdef class Tabulating:
    def __init__(self, float[::1] x):
        for i in range(x.shape[0]):
            x[i] = i
"""


@pytest.fixture
def translate(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def translate(files):
        Path("operant").mkdir()
        for name, text in ({"__init__.py": ""} | files).items():
            Path("operant", name).write_text(text)
        modules, toolchain = package.package_extensions(Path("operant"))[1:-1], detect_toolchain()
        return {module.name: package._translate(toolchain, Path("build"), module) for module in modules}

    return translate


@pytest.mark.slow
def test_openmp_goes_to_the_modules_that_use_it_whatever_their_names(translate):
    files = {"_core.pyx": "x = 1", "direct.pyx": LOOP, "loop.pxi": LOOP, "included.pyx": 'include "loop.pxi"'}
    found = translate(files)
    assert {name for name, module in found.items() if module.uses_openmp} == {"operant.direct", "operant.included"}


@pytest.mark.parametrize("folder", ["", "../learning/"])
def test_a_module_depends_on_the_headers_that_it_includes_through_others(folder):
    headers = {path.name: path for path in translation.PACKAGE.rglob("*.h")}
    found = package._included(f'#include "Python.h"\n#include "{folder}operant_embedding.h"\n', headers)
    wanted = {"operant_embedding.h", "operant_matrix.h", "operant_maths.h", "operant_maths_body.h"}
    assert {path.name for path in found} == wanted


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Of a package with one module."""
    monkeypatch.chdir(tmp_path)
    Path("operant").mkdir()
    modules = [Extension("operant.small", ["operant/small.pyx"])]
    command = package.BuildPackage(Distribution({"ext_modules": modules, "packages": ["operant"]}))
    command.inplace = True
    command.ensure_finalized()
    return command


def test_a_build_in_place_replaces_the_newer_files_of_another_build(command):
    built, in_place = command._built_file("operant.small"), command.get_ext_fullpath("operant.small")
    Path(built).parent.mkdir(parents=True)
    Path(built).write_text("native")
    os.utime(built, (1, 1))
    Path(in_place).write_text("avx2")
    Path(variant_file(in_place, "avx512")).write_text("avx512")
    command.copy_extensions_to_source()
    assert [path.read_text() for path in Path("operant").iterdir()] == ["native"]


@pytest.mark.slow
def test_a_mistake_in_cython_ends_the_build_with_an_error_that_setuptools_prints_plainly(command):
    Path("operant/small.pyx").write_text("cdef int x = missing\n")
    with pytest.raises(CompileError, match=r"^Cython could not translate operant/small\.pyx$"):
        command._translate_all(detect_toolchain())


def test_a_build_keeps_within_a_containers_cpus_whatever_openmp_is_told(command, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text("300000 100000")
    monkeypatch.setattr(machine, "affinity", lambda: set(range(128)))
    monkeypatch.setattr(machine, "_control_groups", lambda controller: [tmp_path])
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert command._workers() == 3


@pytest.mark.slow
def test_only_start_up_code_and_glue_get_less_optimization(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("mixed.pyx").write_text(MIXED)
    toolchain = detect_toolchain()
    (module,) = translation.translate(
        [translation.make_extension("mixed", ["mixed.pyx"], toolchain)], toolchain, tmp_path
    )
    before = Path(module.sources[0]).read_text()
    after = mark_cold_code(before)

    def mark(pattern):
        (found,) = re.findall(rf"^static (OPERANT_\w+)?[^(\n]*__pyx_p?f_\w*{pattern}\(.*\{{$", after, re.M)
        return found

    assert [mark(name) for name in ("plain_c", "inlined", "counted_loop", "while_loop", "Simple_step")] == [""] * 5
    assert mark("calls_python") == mark("python_loop") == "OPERANT_GLUE"
    assert mark("mixed_helper") == "OPERANT_INNER_GLUE"
    assert mark("Tabulating___init__") == "OPERANT_START_UP_LOOP"
    assert mark("Simple___init__") == "OPERANT_START_UP"
    assert re.sub(r"OPERANT_(GLUE|INNER_GLUE|START_UP|START_UP_LOOP) ", "", after) == before
    assert mark_cold_code(after) == after


def test_whoever_calls_numpys_table_of_functions_has_imported_it():
    """Or the call would crash. Cython does this by itself only for ``cimport numpy``."""
    for path in [*translation.PACKAGE.rglob("*.pyx"), *translation.PACKAGE.rglob("*.pxd")]:
        text = path.read_text()
        called = set(re.findall(r"\bcnp\.(\w+)\(", text))
        assert called <= {"PyArray_DATA"} or ("import_array" in called and path.suffix == ".pyx"), path
        assert not re.search(r"^cimport numpy", text, re.M), path


def test_the_modules_whose_glue_matters_exist_and_get_more_effort():
    for start in *cold_code.CALLED_OFTEN, *cold_code.CALLED_AT_EVERY_STEP:
        assert list(translation.PACKAGE.glob(f"{start}*")), start
    modules = "operant.vector._backend", "operant.vector._nested", "operant.classic.cartpole"
    levels = [re.findall(r"O\d", cold_code.macros(module, "gcc")["OPERANT_INNER_GLUE"]) for module in modules]
    assert levels == [[], ["O1"], ["O0"]]
