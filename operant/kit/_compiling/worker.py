"""The child process that compiles one staged module. Cython caches files for the life of a process."""

from __future__ import annotations

import dataclasses
import pickle
import re
import shutil
import sys
from pathlib import Path

import Cython
from setuptools import Distribution

from operant import _build
from operant._guard import TOOLCHAIN
from operant.kit._compiling import sanitizer
from operant.kit._compiling.extension import guarded_extension
from operant.kit._compiling.sources import Sources
from operant.kit._compiling.variant import Variant

_GCC_REMARKS = ["-fopt-info-vec-optimized-missed", "-Wdouble-promotion", "-fno-diagnostics-show-caret"]
_CLANG_REMARKS = [
    *(f"-Rpass{kind}=loop-vectorize" for kind in ("", "-missed", "-analysis")),
    *("-gline-tables-only", "-Wdouble-promotion", "-fno-caret-diagnostics"),
]


def compile_module(sources: Sources, variant: Variant, output: Path) -> None:
    """Write ``module.c`` and ``module.so`` to ``output``, from the files staged in the working folder."""
    toolchain = _build.detect_toolchain()
    flags = _CLANG_REMARKS if "clang" in toolchain.compiler.lower() else _GCC_REMARKS
    if variant.bounds_checks:
        toolchain, flags = dataclasses.replace(toolchain, bounds_checks=True), ["-O1"]
    if variant.sanitize:
        flags = ["-O1", "-g", *sanitizer.FLAGS]
    # Most of a small module is memoryview support, which we have compiled if the same Cython wrote it.
    shared = (
        {"shared_utility_qualified_name": _build.SHARED_MODULE} if TOOLCHAIN["cython"] == Cython.__version__ else {}
    )
    path = re.sub(r"([*?[])", r"[\1]", sources.file_name)  # Cython takes a pattern
    module = guarded_extension(sources, [path], toolchain, output, {"extra_compile_args": flags}, quiet=True, **shared)

    c_file, *others = module.sources
    c_file = shutil.move(c_file, output / f"module{Path(c_file).suffix}")
    if toolchain.bounds_checks:
        _keep_lines_of_ignored_errors(Path(c_file))
    module.sources = [str(c_file), *others]
    command = Distribution({"ext_modules": [module]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(output / "objects")
    command.ensure_finalized()
    command.run()
    Path(command.get_ext_fullpath(module.name)).rename(output / "module.so")


def _keep_lines_of_ignored_errors(c_file: Path) -> None:
    """A hook cannot raise, so Cython reports a bad index as unraisable. Give that report a traceback."""
    call = r'__Pyx_WriteUnraisable(\("[^"]*", __pyx_clineno, __pyx_lineno, __pyx_filename)'
    c_file.write_text(re.sub(call, r"__Pyx_AddTraceback\1); \g<0>", c_file.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    try:
        compile_module(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        sys.exit(f"stopped: {type(error).__name__}: {error}")
