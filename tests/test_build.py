"""Other builds of this source, and the guards that run on import."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

import operant
from operant import _build, _guard

from support import ROOT, python, trajectory_hash

BASELINE = {"x86_64": "x86-64", "aarch64": "armv8-a", "arm64": "armv8-a"}.get(platform.machine())


def copy_source(target):
    shutil.copytree(ROOT / "operant", target / "operant", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in "setup.py", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, target)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """A build for the oldest CPUs, without OpenMP, with bounds checks and with one more environment."""
    if BASELINE is None:
        pytest.skip("no known baseline for this CPU")
    folder = tmp_path_factory.mktemp("baseline")
    copy_source(folder)
    source = (ROOT / "operant/classic/pendulum.pyx").read_text()
    (folder / "operant/classic/extra.pyx").write_text(source.replace("Pendulum", "Extra"))
    environment = {**os.environ, "OPERANT_MARCH": BASELINE, "OPERANT_OPENMP": "0", "OPERANT_BOUNDS_CHECKS": "1"}
    environment.pop("OPERANT_BUILD_DIR", None)
    done = subprocess.run(
        [sys.executable, "setup.py", "build_ext", "--inplace"],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def test_the_baseline_instruction_set_gives_the_same_bits(baseline):
    code = """
        import operant, sys
        from support import trajectory_hash
        print(operant.__file__, *(trajectory_hash(name, threads=2) for name in sys.argv[1:]))
    """
    where, *hashes = python(code, *operant.list_envs(), cwd=baseline).stdout.rsplit(maxsplit=len(operant.list_envs()))
    assert where.startswith(str(baseline))
    assert hashes == [trajectory_hash(name, threads=2) for name in operant.list_envs()]


def test_that_build_is_serial_and_found_the_new_file(baseline):
    text = python("from operant.cli import main; main(['info']); main(['list'])", cwd=baseline).stdout
    assert f"-march={BASELINE}" in text
    assert "built without OpenMP" in text
    assert "operant/Extra-v1" in text


def test_an_unbuilt_checkout_says_so(tmp_path):
    copy_source(tmp_path)
    # Without site-packages, where an editable install would lend it the built modules of another checkout.
    done = subprocess.run([sys.executable, "-S", "-c", "import operant"], cwd=tmp_path, capture_output=True, text=True)
    assert f"ImportError: The Operant checkout in {tmp_path} is not built" in done.stderr
    assert "pip install -e ." in done.stderr


@pytest.mark.skipif(
    "AVX512F" not in _guard.TOOLCHAIN["instruction_sets"] or not shutil.which("valgrind"),
    reason="needs an AVX-512 build, and Valgrind to play a CPU without it",
)
def test_a_cpu_that_lacks_the_builds_instructions():
    command = ["valgrind", "-q", "--tool=none", sys.executable, "-c", "import operant"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "ImportError: This Operant was built for another CPU" in done.stderr
    assert "AVX512F" in done.stderr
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
