"""What the build and the guard would do on macOS, with stand-ins for its compiler and its kernel."""

import _osx_support
import json
import platform
import subprocess
import sys
import sysconfig

import pytest

from operant import _guard
from operant._build import translation
from operant._build.toolchain import accepts, baseline_flags, detect_toolchain

# Apple's compiler takes -arch, refuses a CPU's flags for any other architecture, and preprocesses for one only.
APPLES_COMPILER = """#!/bin/bash
archs=() rest=()
while (($#)); do
    if [[ $1 == -arch ]]; then archs+=("$2") && shift; else rest+=("$1"); fi
    shift
done
for arch in "${archs[@]}"; do
    if [[ $arch != "$(uname -m)" && " ${rest[*]}" =~ \\ -m(arch|cpu)= ]]; then exit 1; fi
done
if ((${#archs[@]} > 1)) && [[ " ${rest[*]} " == *" -E "* ]]; then exit 1; fi
exec cc "${rest[@]}"
"""
UNIVERSAL2 = f"-O3 -arch {platform.machine()} -arch another -Wall"


@pytest.fixture
def macos(monkeypatch, tmp_path):
    compiler = tmp_path / "clang"
    compiler.write_text(APPLES_COMPILER)
    compiler.chmod(0o755)
    for name in "CC", "CFLAGS", "ARCHFLAGS", "OPERANT_MARCH", "OPERANT_OPENMP", "OPERANT_CFLAGS":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(sysconfig.get_config_vars(), "CC", str(compiler))
    monkeypatch.setitem(sysconfig.get_config_vars(), "CFLAGS", UNIVERSAL2)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(_osx_support, "_SYSTEM_VERSION_TUPLE", (14, 0))
    return compiler


def compiles(compiler, flags, folder):
    """With Python's flags and then ours, as setuptools passes them on macOS."""
    command = _osx_support.compiler_fixup([str(compiler), *UNIVERSAL2.split()], flags)
    (folder / "empty.c").write_text("int x;")
    return subprocess.run([*command, *flags, "-c", "empty.c"], cwd=folder, capture_output=True).returncode == 0


def test_a_universal2_python_builds_for_this_cpu(macos, tmp_path):
    toolchain = detect_toolchain()
    assert {"-march=native", "-mcpu=native"} & set(toolchain.compile_flags)
    assert toolchain.link_flags == ["-arch", platform.machine()]
    assert toolchain.instruction_sets
    assert compiles(macos, toolchain.compile_flags, tmp_path)
    assert compiles(macos, baseline_flags(), tmp_path)
    assert not compiles(macos, ["-march=native"], tmp_path)


@pytest.mark.parametrize("archs", ["-arch another", f"-arch {platform.machine()} -arch another"])
def test_archflags_are_obeyed(macos, monkeypatch, tmp_path, archs):
    monkeypatch.setenv("ARCHFLAGS", archs)
    flags = detect_toolchain().compile_flags
    assert not {"-arch", "-march=native", "-mcpu=native"} & set(flags)
    assert "-fno-trapping-math" in flags
    assert compiles(macos, flags, tmp_path)


def test_no_openmp_runtime_is_linked_though_the_compiler_has_one(macos, monkeypatch):
    assert accepts(["-fopenmp"])
    assert detect_toolchain().openmp_flags == []
    monkeypatch.setenv("OPERANT_OPENMP", "1")
    with pytest.raises(ValueError, match="OPERANT_OPENMP must be 0 on macOS, but is 1"):
        detect_toolchain()


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX-512 is x86's")
@pytest.mark.parametrize("supported", [0, 1])
def test_avx512_counts_before_darwin_saves_its_registers(tmp_path, supported):
    (tmp_path / "sys").mkdir()
    (tmp_path / "operant_toolchain.h").write_text('#define OPERANT_TOOLCHAIN "{}"')
    (tmp_path / "sys/sysctl.h").write_text(
        "static int sysctlbyname(const char *name, void *value, size_t *size, void *new, size_t new_size) {\n"
        f'    *(int *)value = {supported};\n    return strcmp(name, "hw.optional.avx512f");\n}}\n'
        "#define __asm__(...) (saved = 0x07)\n"  # what xgetbv says there
    )
    (tmp_path / "darwin.c").write_text('#include <Python.h>\n#define __APPLE__\n#include "_cpu.c"\n')
    includes = [f"-I{folder}" for folder in (tmp_path, translation.PACKAGE, sysconfig.get_path("include"))]
    subprocess.run(["cc", "-shared", "-fPIC", *includes, "darwin.c", "-o", "_cpu.so"], cwd=tmp_path, check=True)
    code = "import _cpu, json; print(json.dumps(_cpu.feature_words()))"
    words = json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))
    assert _guard.missing_instruction_sets(["AVX512F"], words | {"7b": 1 << 16}) == ([] if supported else ["AVX512F"])
