"""Build settings, and the guards that run on import."""

import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

import operant
from operant import _guard
from operant._build.toolchain import detect_toolchain, detect_variants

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
        detect_toolchain()


def test_a_compiler_without_openmp_is_noticed(monkeypatch, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    assert detect_toolchain().openmp_flags == []


# No CPU has both.
ABSENT = "avx512f" if not _guard.missing_instruction_sets(["XOP"], _guard.feature_words()) else "xop"
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 instruction set")


@pytest.mark.slow
@on_x86
@pytest.mark.parametrize("name", ["OPERANT_CFLAGS", "CFLAGS", "CPPFLAGS", "CC"])
def test_every_source_of_flags_counts_towards_the_instruction_sets(monkeypatch, name):
    assert ABSENT.upper() not in detect_toolchain().instruction_sets
    monkeypatch.setenv(name, f"cc -m{ABSENT}" if name == "CC" else f"-m{ABSENT}")
    assert ABSENT.upper() in detect_toolchain().instruction_sets


@pytest.mark.slow
@on_x86
def test_a_module_whose_own_flags_ask_too_much_is_refused(tmp_path):
    (tmp_path / "eager.pyx").write_text(f"# distutils: extra_compile_args = -m{ABSENT}\n")
    with pytest.raises(ImportError, match=f"this one lacks .*{ABSENT.upper()}"):
        operant.load(tmp_path / "eager.pyx")


@on_x86
def test_a_portable_build_has_two_variants_and_a_portable_kernel_takes_the_older(monkeypatch):
    monkeypatch.setenv("OPERANT_MARCH", "portable")
    older, newer = detect_variants()
    assert "AVX2" in older.instruction_sets and "AVX512F" not in older.instruction_sets
    assert "AVX512F" in newer.instruction_sets and "AVX512VBMI" not in newer.instruction_sets
    assert detect_toolchain() == older


def test_warnings_that_pythons_own_flags_cause_do_not_cost_us_ours(monkeypatch):
    plain = detect_toolchain()
    monkeypatch.setenv("CFLAGS", "-DTWICE=1 -DTWICE=2")
    assert detect_toolchain() == plain


def test_flags_that_the_compiler_refuses_are_named(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-fno-such-flag")
    with pytest.raises(RuntimeError, match="-fno-such-flag.* must compile an empty program, but says: .*no-such-flag"):
        detect_toolchain()


PORTABLE = [{"march": "x86-64-v3", "instruction_sets": ["AVX2"]}, {"instruction_sets": ["AVX2", "AVX512F"]}]
CPUS = {
    "old": {"7b": 0, "xcr0": 0x07},
    "avx2": {"7b": 1 << 5, "xcr0": 0x07},
    "avx512": {"7b": 1 << 5 | 1 << 16, "xcr0": 0xE7},
    "avx512, but not its system": {"7b": 1 << 5 | 1 << 16, "xcr0": 0x07},
}


@pytest.mark.parametrize(
    ("cpu", "wanted", "index"),
    [
        ("avx2", "", 0),
        ("avx512", "", 1),
        ("avx512, but not its system", "", 0),
        ("avx512", "avx2", 0),
        ("avx512", " AVX-512", 1),
    ],
)
def test_the_variant_that_is_chosen(cpu, wanted, index):
    assert _guard.choose_variant(PORTABLE, ["avx2", "avx512"], CPUS[cpu], wanted) == index


@pytest.mark.parametrize(
    ("cpu", "wanted", "message"),
    [
        ("old", "", "built for another CPU .*: this one lacks AVX2"),
        ("old", "avx2", "built for another CPU"),
        ("avx2", "avx512", "OPERANT_ISA is 'avx512', but this CPU lacks AVX512F. Unset it, or set it to avx2"),
        ("avx512", "avx3", r"\(avx2 or avx512\), but is 'avx3'"),
    ],
)
def test_a_variant_that_cannot_be_had(cpu, wanted, message):
    with pytest.raises(ImportError, match=message):
        _guard.choose_variant(PORTABLE, ["avx2", "avx512"], CPUS[cpu], wanted)


def test_a_source_build_takes_only_its_own_isa():
    def info(isa):
        command = [sys.executable, "-m", "operant", "info"]
        return subprocess.run(command, env=os.environ | {"OPERANT_ISA": isa}, capture_output=True, text=True)

    assert re.search(rf"^ISA +{_guard.ISA}, ", info(_guard.ISA).stdout, re.M)
    refused = info("mmx")
    assert refused.returncode and "OPERANT_ISA must be unset, or name code" in refused.stderr


@pytest.mark.slow
def test_the_command_refuses_an_isa_in_one_line_and_a_program_can_catch_the_refusal(tmp_path):
    for name in "operant", "program":
        (tmp_path / name).write_text("import operant.cli")
    (tmp_path / "module.py").write_text("import operant.cli")

    def run(*arguments):
        environment = os.environ | {"OPERANT_ISA": "mmx", "PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path}"}
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    for done in run(tmp_path / "operant", "info"), run("-W", "error", "-m", "operant", "run", "-e", "1"):
        assert done.returncode == 2
        assert re.fullmatch("operant: error: OPERANT_ISA must be unset, or name code .*'mmx'.*\n", done.stderr)
    for done in run(tmp_path / "program", "operant"), run("-m", "module", "operant"):
        assert "\nImportError: OPERANT_ISA must be unset" in done.stderr
