"""The one place that sets how Cython is compiled: its directives, the compiler's flags and the CPU target.

The environment variables that it reads are listed in docs/install.md.
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from operant._variants import VARIANTS

INSTALL_A_COMPILER = (
    "Install GCC or Clang (`apt install build-essential`, `xcode-select --install`), or name one in CC."
)

# Every build has these. Fused multiply-adds round differently, so letting the compiler
# choose them would make results depend on the instruction set. So would a plain `char`, which Arm leaves unsigned.
REQUIRED_FLAGS = ("-O3", "-ffp-contract=off", "-fno-fast-math", "-fsigned-char")

# Each is used if the compiler accepts it.
OPTIONAL_FLAGS = (
    "-g0",
    "-fno-lto",  # some Pythons' own flags ask for it, which compiles everything twice
    "-falign-loops=32",  # or a short loop's speed depends on where the linker happens to put it
    "-fno-wrapv",  # Python's own flags turn wrapping on, which hides a loop's trip count
    "-fstrict-aliasing",
    "-fno-math-errno",  # lets sqrt be one instruction
    "-fno-trapping-math",  # lets `a if c else b` be a blend
    # These passes move loads and arithmetic into the arms of a select, which then cannot be a blend.
    "-fno-thread-jumps",
    "-fno-tree-sink",
    "-fno-split-paths",
    "-fno-tree-pre",
    "--param=vect-max-version-for-alias-checks=200",
    "--param=max-inline-insns-single=1000",  # a call left in a loop keeps it scalar
    "-Wno-maybe-uninitialized",
    "-Wno-unused-function",
)

# Undoes what CFLAGS may ask for. Every later vector extension goes with SSE3.
_BASELINE_X86 = ("-march=x86-64", *(f"-mno-{name}" for name in ("sse3", "bmi", "bmi2", "lzcnt", "movbe", "tbm")))

_PROBE = "int main(void) { return 0; }\n"
_OPENMP_PROBE = """#include <omp.h>
int main(void) {
    int n = 0;
    #pragma omp parallel reduction(+:n)
    n += omp_get_thread_num();
    return n;
}
"""


@dataclass(frozen=True)
class Toolchain:
    """What a build uses. It is stored in the build, for ``operant info`` and the import check."""

    compiler: str
    march: str
    compile_flags: list[str]
    link_flags: list[str]
    openmp_flags: list[str]
    bounds_checks: bool
    instruction_sets: list[str]

    @property
    def directives(self) -> dict[str, Any]:
        return {
            "language_level": 3,
            "boundscheck": self.bounds_checks,
            "initializedcheck": self.bounds_checks,
            "wraparound": False,
            "cdivision": True,
            "cpow": True,
            "infer_types": True,  # or an undeclared loop index that meets arithmetic becomes a Python object
            "auto_pickle": False,
        }


def configured_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")


def _without_archs(flags: Sequence[str]) -> list[str]:
    return [flag for before, flag in zip(["", *flags], flags, strict=False) if "-arch" not in (before, flag)]


def _inherited_flags() -> list[str]:
    """Those that setuptools puts before ours: Python's own, or the user's in their place."""
    given = os.environ.get("CFLAGS") or sysconfig.get_config_var("CFLAGS") or ""
    flags = shlex.split(f"{given} {os.environ.get('CPPFLAGS', '')}")
    if sys.platform == "darwin" and "ARCHFLAGS" in os.environ:
        return [*_without_archs(flags), *shlex.split(os.environ["ARCHFLAGS"])]
    return flags


def _arch_flags() -> list[str]:
    """A universal2 Python compiles for two architectures at once, and no CPU's flags suit both. We take this one."""
    if _inherited_flags().count("-arch") > 1 and "ARCHFLAGS" not in os.environ:
        return ["-arch", platform.machine()]
    return []


def _all_flags(flags: Sequence[str]) -> list[str]:
    """What the compiler gets in a build with these flags. setuptools drops an inherited ``-arch`` for ours."""
    arch = _arch_flags()
    return [*_without_archs(_inherited_flags()), *arch, *flags] if arch else [*_inherited_flags(), *flags]


def _compile_probe(folder: str, command: Sequence[str], source: str) -> subprocess.CompletedProcess[str]:
    """Compile ``source`` to the file ``probe`` in ``folder``. It runs here, since flags may hold relative paths."""
    Path(folder, "probe.c").write_text(source)
    files = f"{folder}/probe.c", "-o", f"{folder}/probe"
    try:
        return subprocess.run([*command, *files], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise RuntimeError(
            f"Operant needs a C compiler, and {command[0]!r} was not found. {INSTALL_A_COMPILER}"
        ) from None


def _run(arguments: Sequence[str], source: str = "") -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        return _compile_probe(folder, [*configured_compiler(), *arguments], source)


def accepts(flags: Sequence[str], source: str = _PROBE, link: bool = False) -> bool:
    """Whether a build could use these flags, with no warning beyond those that the inherited ones cause."""
    stage = [] if link else ["-c"]
    done = _run([*_all_flags(flags), *stage], source)
    if done.returncode or not done.stderr:
        return not done.returncode
    return done.stderr.count("\n") <= _run([*_all_flags([]), *stage], _PROBE).stderr.count("\n")


def accepted(flags: Sequence[str]) -> list[str]:
    return list(flags) if accepts(flags) else [flag for flag in flags if accepts([flag])]


def _macros(flags: Sequence[str], compiler: Sequence[str] = ()) -> set[str]:
    """The names that the compiler defines as 1, without their underscores."""
    with tempfile.TemporaryDirectory() as folder:
        if _compile_probe(folder, [*(compiler or configured_compiler()), *flags, "-dM", "-E"], "").returncode:
            return set()
        return set(re.findall(r"#define __(\w+?)(?:__)? 1$", Path(folder, "probe").read_text(errors="replace"), re.M))


def _switch(name: str, default: bool) -> bool:
    value = os.environ.get(name) or str(int(default))
    if value not in ("0", "1"):
        raise ValueError(f"{name} must be 0 or 1, but is {value!r}")
    return value == "1"


def _check_compiler() -> None:
    """A compiler that fails without our flags would seem to refuse every one of them."""
    done = _run([*_all_flags([]), "-c"], _PROBE)
    if done.returncode:
        raise RuntimeError(
            f"`{shlex.join([*configured_compiler(), *_all_flags([])])}` must compile an empty program, but says: "
            f"{done.stderr.strip()}\nName another compiler in CC, or other flags in CFLAGS."
        )


def _target_flags(march: str) -> list[str]:
    for flag in (f"-march={march}", f"-mcpu={march}"):
        if accepts([flag]):
            return [flag]
    _check_compiler()
    if march == "native":
        return []
    raise ValueError(
        f"OPERANT_MARCH asks for {march!r}, which {configured_compiler()[0]} does not know. "
        "Try native, portable, x86-64, x86-64-v3 or armv8-a."
    )


def _targets() -> list[str]:
    """The CPUs to build for, the oldest first."""
    march = os.environ.get("OPERANT_MARCH") or "native"
    if march != "portable":
        return [march]
    macros = _macros(_all_flags([]))
    if "x86_64" in macros:
        return list(VARIANTS.values())
    if "aarch64" in macros:
        return ["armv8-a"]
    _check_compiler()
    raise ValueError(
        f"OPERANT_MARCH is 'portable', which needs a compiler for x86-64 or for aarch64, but "
        f"`{shlex.join([*configured_compiler(), *_all_flags([])])}` is for another architecture, or for several."
    )


def _openmp_flags() -> list[str]:
    if sys.platform == "darwin":
        if _switch("OPERANT_OPENMP", False):
            raise ValueError(
                "OPERANT_OPENMP must be 0 on macOS, but is 1. PyTorch brings an OpenMP runtime of its own there, "
                "and a second one aborts the process."
            )
        return []
    wanted = _switch("OPERANT_OPENMP", True)
    return ["-fopenmp"] if wanted and accepts(["-fopenmp"], _OPENMP_PROBE, link=True) else []


def instruction_sets(flags: Sequence[str]) -> list[str]:
    """What a CPU needs for code with these flags, and with those that CC and CFLAGS bring."""
    given = _all_flags(flags)
    plain_compiler = [word for word in configured_compiler() if not word.startswith("-m")]
    plain_flags = [flag for flag in given if not flag.startswith("-m")]
    return sorted(name for name in _macros(given) - _macros(plain_flags, plain_compiler) if name.isupper())


def baseline_flags() -> list[str]:
    """For code that must run on every CPU of the architecture."""
    return [*_arch_flags(), *(_BASELINE_X86 if accepts(_BASELINE_X86) else ())]


def _toolchain(march: str) -> Toolchain:
    target = _target_flags(march)
    extra = shlex.split(os.environ.get("OPERANT_CFLAGS", ""))
    needed = instruction_sets([*target, *extra])
    optional = [*OPTIONAL_FLAGS, *(["-mprefer-vector-width=512"] if "AVX512F" in needed else [])]
    return Toolchain(
        compiler=_run(["--version"]).stdout.partition("\n")[0],
        march=march,
        compile_flags=[*REQUIRED_FLAGS, *_arch_flags(), *target, *accepted(optional), *extra],
        link_flags=[*_arch_flags(), *extra],
        openmp_flags=_openmp_flags(),
        bounds_checks=_switch("OPERANT_BOUNDS_CHECKS", False),
        instruction_sets=needed,
    )


def detect_toolchain() -> Toolchain:
    """Ask the compiler which of our flags it takes. A portable build of a kernel is for the oldest of our CPUs."""
    return _toolchain(_targets()[0])


def detect_variants() -> list[Toolchain]:
    """The same, for each instruction set that the package itself is to be built for."""
    return [_toolchain(march) for march in _targets()]
