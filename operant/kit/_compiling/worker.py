"""The child process that compiles one staged module. Cython caches files for the life of a process."""

from __future__ import annotations

import dataclasses
import gc
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import Cython
from setuptools import Distribution

from operant._build.toolchain import detect_toolchain
from operant._guard import TOOLCHAIN
from operant._variants import SHARED_MODULE
from operant.kit._compiling import dependencies, sanitizer
from operant.kit._compiling.extension import guarded_extension
from operant.kit._compiling.internals import using_cythons_internals
from operant.kit._compiling.lines import with_source_lines
from operant.kit._compiling.sources import Sources
from operant.kit._compiling.variant import Variant

_GCC_REMARKS = ["-fopt-info-vec-optimized-missed", "-Wdouble-promotion", "-fno-diagnostics-show-caret"]
_CLANG_REMARKS = [
    *(f"-Rpass{kind}=loop-vectorize" for kind in ("", "-missed", "-analysis")),
    *("-gline-tables-only", "-Wdouble-promotion", "-fno-caret-diagnostics"),
]
# At -Og and -O1, GCC refuses some calls through a pointer to a function that it must inline, as it must our maths.
_MAY_STAY_A_CALL = "-Dalways_inline=unused"


def _flags(variant: Variant, compiler: str) -> list[str]:
    if variant.sanitize:
        return ["-Og", "-g1", _MAY_STAY_A_CALL, *sanitizer.FLAGS]  # this compiles in half the time of -O1 -g
    if variant.debug:
        return ["-O0", "-g"]
    if variant.bounds_checks:
        return ["-O1", _MAY_STAY_A_CALL]
    return _CLANG_REMARKS if "clang" in compiler.lower() else _GCC_REMARKS


def compile_module(sources: Sources, variant: Variant, output: Path) -> None:
    """Write ``module.c``, ``module.so`` and ``notes.json`` to ``output``, from the files in the working folder."""
    from operant.kit._compiling.passes.pipeline import Passes  # late, since these may not fit this Cython
    from operant.kit._compiling.passes.trial import try_untested_cython

    toolchain = detect_toolchain()
    try_untested_cython(toolchain)
    if variant.bounds_checks or variant.debug:
        toolchain = dataclasses.replace(toolchain, bounds_checks=True)
    # Most of a small module is memoryview support, which we have compiled if the same Cython wrote it.
    shared = {"shared_utility_qualified_name": SHARED_MODULE} if TOOLCHAIN["cython"] == Cython.__version__ else {}
    path = re.sub(r"([*?[])", r"[\1]", sources.file_name)  # Cython takes a pattern
    settings = {"extra_compile_args": [*_flags(variant, toolchain.compiler), *dependencies.FLAGS]}
    passes = Passes(sources, ".", toolchain.bounds_checks, raising=not variant.bounds_checks)
    with passes.installed():
        module = guarded_extension(sources, [path], toolchain, output, settings, quiet=True, **shared)

    translated, *others = module.sources
    c_file = Path(shutil.move(translated, output / f"module{Path(translated).suffix}"))
    if variant.debug or variant.sanitize:
        text = with_source_lines(c_file.read_text("utf-8"), c_file.name, sources)
        (c_file := c_file.with_stem("mapped")).write_text(text, "utf-8")
    module.sources = [str(c_file), *others]
    command = Distribution({"ext_modules": [module]}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(output / "objects")
    command.ensure_finalized()
    command.run()
    Path(command.get_ext_fullpath(module.name)).rename(output / "module.so")

    read = dependencies.digests(dependencies.outside_files(module, output))
    notes = {"arithmetic": passes.arithmetic, "unchecked": passes.unchecked, "dependencies": read}
    (output / "notes.json").write_text(json.dumps(notes), "utf-8")


if __name__ == "__main__":
    gc.disable()  # Cython's trees live to the end, so searching them for garbage only takes time
    try:
        with using_cythons_internals():
            compile_module(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        sys.exit(f"stopped: {type(error).__name__}: {error}")
    gc.freeze()  # or Python would search them as it exits
