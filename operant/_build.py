"""The one place that says how Cython is compiled: directives, flags and the CPU target.

``setup.py`` imports this file before the package is built, so it uses nothing compiled.
The environment variables it reads are listed in docs/install.md.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import Cython
import numpy as np
from Cython.Build import cythonize
from setuptools import Extension

from operant import _cython_sample
from operant._drawn_resets import add_drawn_resets, without_drawn_resets
from operant._loop_hints import add_hints
from operant._utils.c_file import UnknownCythonError
from operant._utils.files import write_bytes

PACKAGE = Path(__file__).resolve().parent

SHARED_MODULE = "operant._cyutility"  # memoryview support, compiled once for all modules

SAMPLE_FILE = _cython_sample.FILE_NAME, _cython_sample.SAMPLE

# Every build has these. Fused multiply-adds round differently, so letting the compiler
# choose them would make results depend on the instruction set.
REQUIRED_FLAGS = ("-O3", "-ffp-contract=off", "-fno-fast-math")

# Each is used if the compiler accepts it.
OPTIONAL_FLAGS = (
    "-g0",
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

_USES_OPENMP = re.compile(r"^ *#pragma omp |\bomp_\w+\(", re.M)
_UNASSIGNED = re.compile(r'\{(PyErr_SetString\(PyExc_AttributeError, ?"Memoryview is not initialized"\);)')
_WITHOUT_GIL = re.compile(r'^(?! \*)(?!.*PyGILState_Ensure).*AttributeError, ?"Memoryview is not initialized"', re.M)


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


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")


def _run(arguments: Sequence[str], source: str = "", compiler: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(source)
        try:
            return subprocess.run([*(compiler or _compiler()), *arguments], cwd=folder, capture_output=True, text=True)
        except FileNotFoundError:
            raise RuntimeError(
                f"Operant needs a C compiler, and {_compiler()[0]!r} was not found. Install GCC or Clang "
                "(`apt install build-essential`, `xcode-select --install`), or name one in CC."
            ) from None


def _accepts(flags: Sequence[str], source: str = _PROBE) -> bool:
    return _run(["-Werror", *flags, "probe.c", "-o", "probe"], source).returncode == 0


def _accepted(flags: Sequence[str]) -> list[str]:
    return list(flags) if _accepts(flags) else [flag for flag in flags if _accepts([flag])]


def _switch(name: str, default: bool) -> bool:
    value = os.environ.get(name) or str(int(default))
    if value not in ("0", "1"):
        raise ValueError(f"{name} must be 0 or 1, but is {value!r}")
    return value == "1"


def _target_flags(march: str) -> list[str]:
    for flag in (f"-march={march}", f"-mcpu={march}"):
        if _accepts([flag]):
            return [flag]
    if march == "native":
        return []
    raise ValueError(
        f"OPERANT_MARCH is {march!r}, which {_compiler()[0]} does not know. Try native, x86-64, x86-64-v3 or armv8-a."
    )


def instruction_sets(flags: Sequence[str]) -> list[str]:
    """What a CPU needs for code with these flags, and with those that CC and CFLAGS bring."""
    inherited = [os.environ.get("CFLAGS") or sysconfig.get_config_var("CFLAGS") or "", os.environ.get("CPPFLAGS", "")]
    machine = [flag for flag in (*shlex.split(" ".join(inherited)), *flags) if flag.startswith("-m")]
    plain_compiler = [word for word in _compiler() if not word.startswith("-m")]
    enabled, baseline = (
        set(re.findall(r"#define __(\w+?)(?:__)? 1$", _run([*given, "-dM", "-E", "probe.c"], "", cc).stdout, re.M))
        for cc, given in ((_compiler(), machine), (plain_compiler, []))
    )
    return sorted(name for name in enabled - baseline if name.isupper())


def detect_toolchain() -> Toolchain:
    """Ask the compiler which of our flags it takes."""
    march = os.environ.get("OPERANT_MARCH") or "native"
    target = _target_flags(march)
    extra = shlex.split(os.environ.get("OPERANT_CFLAGS", ""))
    needed = instruction_sets([*target, *extra])
    optional = [*OPTIONAL_FLAGS, *(["-mprefer-vector-width=512"] if "AVX512F" in needed else [])]
    openmp = _switch("OPERANT_OPENMP", True) and _accepts(["-fopenmp"], _OPENMP_PROBE)
    return Toolchain(
        compiler=_run(["--version"]).stdout.partition("\n")[0],
        march=march,
        compile_flags=[*REQUIRED_FLAGS, *target, *_accepted(optional), *extra],
        link_flags=extra,
        openmp_flags=["-fopenmp"] if openmp else [],
        bounds_checks=_switch("OPERANT_BOUNDS_CHECKS", False),
        instruction_sets=needed,
    )


def _amend(c_file: Path, has_pxd: bool) -> None:
    """Add to Cython's C what Cython has no way to say. Every build does it afresh, so a new rule reaches old C."""
    text = c_file.read_text(encoding="utf-8")
    amended = add_drawn_resets(add_hints(without_drawn_resets(text), has_pxd))
    # Cython raises this error of a bounds-checked build without the GIL, which is a crash.
    amended = _UNASSIGNED.sub(r"{PyGILState_STATE gil = PyGILState_Ensure(); \1 PyGILState_Release(gil);", amended)
    if _WITHOUT_GIL.search(amended):
        raise UnknownCythonError("its test of an unassigned memoryview has changed")
    if amended != text:
        write_bytes(c_file, amended.encode())


def make_extension(name: str, sources: Sequence[str], toolchain: Toolchain) -> Extension:
    """An extension with the engine's flags and headers, still to be translated."""
    return Extension(
        name,
        list(sources),
        include_dirs=[str(PACKAGE / "engine"), np.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=list(toolchain.compile_flags),
        extra_link_args=list(toolchain.link_flags),
        depends=[str(header) for header in PACKAGE.rglob("*.h")],
    )


def _main_source(extension: Extension) -> Path:
    return Path(next(iter(extension.sources)))


def translate(
    extensions: Sequence[Extension],
    toolchain: Toolchain,
    folder: Path,
    include_path: Sequence[str] = (),
    **options: Any,
) -> list[Extension]:
    """Turn Cython into C, somewhere under ``folder``."""
    # Cython does not notice changed directives, so each set of them has its own folder.
    generated = folder / f"cython-{hashlib.sha256(repr(toolchain.directives).encode()).hexdigest()[:8]}"
    # Cython makes each folder only once, though a relative one moves with `chdir`.
    for parent in {Path(source).parent for extension in extensions for source in extension.sources}:
        (generated / parent.relative_to(parent.anchor)).mkdir(parents=True, exist_ok=True)
    translated: list[Extension] = cythonize(
        list(extensions),
        build_dir=str(generated),
        compiler_directives=toolchain.directives,
        include_path=[str(PACKAGE.parent), *include_path],
        **options,
    )
    with_pxd = {
        extension.name
        for extension in extensions
        if any(Path(source).with_suffix(".pxd").exists() for source in extension.sources)
    }
    for extension in translated:
        _amend(_main_source(extension), extension.name in with_pxd)
    return translated


def is_tested_cython() -> bool:
    return Cython.__version__ in _cython_sample.TESTED_VERSIONS


def sample_c(toolchain: Toolchain, folder: Path) -> str:
    """The C of ``SAMPLE_FILE``, which is written to ``folder``."""
    return _cython_sample.translate_sample(folder, toolchain.directives, [str(PACKAGE.parent)])


def try_cython(toolchain: Toolchain) -> None:
    """Refuse a Cython from whose C we would take the wrong hints."""
    with tempfile.TemporaryDirectory(prefix="operant-") as folder:
        _cython_sample.check_hints(sample_c(replace(toolchain, bounds_checks=False), Path(folder)))


def layout_digests() -> dict[str, str]:
    """A digest, blind to comments, of each .pxd file that fixes how something lies in memory."""
    digests = {}
    for path in sorted(PACKAGE.rglob("*.pxd")):
        words = re.sub(r'(?s)#[^\n]*|""".*?"""', "", path.read_text(encoding="utf-8")).split()
        if {"class", "struct", "enum"} & set(words):
            digests[path.relative_to(PACKAGE).as_posix()] = hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]
    return digests


def write_if_changed(path: Path, text: str) -> str:
    """Leave an unchanged file's date alone, so that nothing is rebuilt for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_bytes(path, text.encode())
    return str(path)


def package_extensions(package: Path, build_dir: Path) -> list[Extension]:
    """One extension for each .pyx file in the package, so that a new environment needs no wiring."""
    toolchain = detect_toolchain()
    if not is_tested_cython():
        try_cython(toolchain)
    extensions = [make_extension(SHARED_MODULE, [], toolchain)]
    for source in sorted(package.rglob("*.pyx")):
        extensions.append(make_extension(".".join(source.with_suffix("").parts), [str(source)], toolchain))
    extensions = translate(extensions, toolchain, build_dir, shared_utility_qualified_name=SHARED_MODULE)
    stamp = write_if_changed(build_dir / "toolchain.json", json.dumps(asdict(toolchain)))
    for extension in extensions:
        extension.depends.append(stamp)
        # The C shows a use of cython.parallel wherever it came from, be it an included file or a .pxd.
        if _USES_OPENMP.search(_main_source(extension).read_text(encoding="utf-8")):
            extension.extra_compile_args = [*extension.extra_compile_args, *toolchain.openmp_flags]
            extension.extra_link_args = [*extension.extra_link_args, *toolchain.openmp_flags]

    # Plain C for the baseline target: it must run on the very CPUs that the rest cannot.
    record = json.dumps(asdict(toolchain) | {"cython": Cython.__version__, "layouts": layout_digests()})
    header = write_if_changed(build_dir / "operant_toolchain.h", f"#define OPERANT_TOOLCHAIN {json.dumps(record)}\n")
    cpu = Extension(f"{package.name}._cpu", [str(package / "_cpu.c")], include_dirs=[str(build_dir)], depends=[header])
    cpu.extra_compile_args = list(_BASELINE_X86) if _accepts(_BASELINE_X86) else []
    return [*extensions, cpu]
