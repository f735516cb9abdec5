"""Build settings, and the guards that run on import."""

import dataclasses
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import operant
from operant import _build, _guard

from support import ROOT, SANITIZED, copy_source


def test_an_unbuilt_checkout_says_so(tmp_path):
    copy_source(tmp_path)
    # Without site-packages, where an editable install would lend it the built modules of another checkout.
    done = subprocess.run([sys.executable, "-S", "-c", "import operant"], cwd=tmp_path, capture_output=True, text=True)
    assert f"ImportError: The Operant checkout in {tmp_path} is not built" in done.stderr
    assert "pip install -e ." in done.stderr


@pytest.mark.slow
@pytest.mark.skipif(
    "FMA" not in _guard.TOOLCHAIN["instruction_sets"] or not shutil.which("qemu-x86_64") or SANITIZED,
    reason="needs an x86-64 build with FMA, and QEMU to play a CPU without it, which no sanitizer allows",
)
def test_a_cpu_that_lacks_the_builds_instructions():
    command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", "import operant"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "ImportError: This Operant was built for another CPU" in done.stderr
    assert "FMA" in done.stderr
    assert "OPERANT_MARCH" in done.stderr


def test_wide_registers_need_the_operating_system_too():
    needed, words = ["AVX2", "AVX512F", "BMI2", "UNHEARD_OF"], {"7b": 1 << 5 | 1 << 16}
    assert _guard.missing_instruction_sets(needed, words | {"xcr0": 0xE7}) == ["BMI2"]
    assert _guard.missing_instruction_sets(needed, words | {"xcr0": 0x07}) == ["AVX512F", "BMI2"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("OPERANT_MARCH", "abacus", "does not know"),
        ("OPERANT_OPENMP", "no", "0 or 1"),
        ("CC", "no-such-cc", "Install GCC"),
    ],
)
def test_bad_build_settings(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises((ValueError, RuntimeError), match=message):
        _build.detect_toolchain()


def test_a_compiler_without_openmp_is_noticed(monkeypatch, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    assert _build.detect_toolchain().openmp_flags == []


@pytest.mark.slow
def test_openmp_goes_to_the_modules_that_use_it_whatever_their_names(monkeypatch, tmp_path):
    loop = (
        "from cython.parallel cimport prange\n"
        "def run():\n    cdef int i\n    for i in prange(4, nogil=True):\n        pass\n"
    )
    files = {"__init__.py": "", "_core.pyx": "x = 1", "direct.pyx": loop, "loop.pxi": loop}
    (tmp_path / "operant").mkdir()
    for name, text in (files | {"included.pyx": 'include "loop.pxi"'}).items():
        (tmp_path / "operant" / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    toolchain = dataclasses.replace(_build.detect_toolchain(), openmp_flags=["-fopenmp"])
    monkeypatch.setattr(_build, "detect_toolchain", lambda: toolchain)
    modules = _build.package_extensions(Path("operant"), Path("build"))
    for flags in "extra_compile_args", "extra_link_args":
        threaded = {module.name for module in modules if "-fopenmp" in getattr(module, flags)}
        assert threaded == {"operant.direct", "operant.included"}


# No CPU has both.
ABSENT = "avx512f" if not _guard.missing_instruction_sets(["XOP"], _guard.feature_words()) else "xop"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 instruction set")


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("name", ["OPERANT_CFLAGS", "CFLAGS", "CPPFLAGS", "CC"])
def test_every_source_of_flags_counts_towards_the_instruction_sets(monkeypatch, name):
    assert ABSENT.upper() not in _build.detect_toolchain().instruction_sets
    monkeypatch.setenv(name, f"cc -m{ABSENT}" if name == "CC" else f"-m{ABSENT}")
    assert ABSENT.upper() in _build.detect_toolchain().instruction_sets


@pytest.mark.slow
@on_x86
def test_a_module_whose_own_flags_ask_too_much_is_refused(tmp_path):
    (tmp_path / "eager.pyx").write_text(f"# distutils: extra_compile_args = -m{ABSENT}\n")
    with pytest.raises(ImportError, match=f"this one lacks .*{ABSENT.upper()}"):
        operant.load(tmp_path / "eager.pyx")
