"""Builds Operant itself, for ``setup.py``: every .pyx file, once for each instruction set, on every core.

Cython and NumPy are imported late, through ``translation``, since pip runs setup.py three times before it builds.
"""

from __future__ import annotations

import copy
import filecmp
import gc
import json
import multiprocessing
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError
from setuptools.modified import newer_group

from operant._build import cold_code
from operant._build.toolchain import Toolchain, accepted, baseline_flags, detect_variants
from operant._utils.machine import allowed_cpus
from operant._variants import CPU_MODULE, SHARED_MODULE, VARIANTS, variant_file

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUICKER = "-pipe", "-Wno-all", "-ftrack-macro-expansion=0"  # these change no code
_PRELUDE = "#define PY_SSIZE_T_CLEAN\n#include <Python.h>\n"  # how every module starts

_USES_OPENMP = re.compile(r"^ *#pragma omp |\bomp_\w+\(", re.M)
_INCLUDE = re.compile(r'^ *# *include "(?:[^"]*/)?([^"]+)"', re.M)


class Translation(NamedTuple):
    extension: Extension  # whose source is C
    uses_openmp: bool


class Job(NamedTuple):
    extension: Extension  # with all its flags
    objects: Path  # the folder for them
    binary: str


def package_extensions(package: Path) -> list[Extension]:
    """One extension for each .pyx file in the package, so that a new environment needs no wiring."""
    found = [Extension(".".join(path.with_suffix("").parts), [str(path)]) for path in sorted(package.rglob("*.pyx"))]
    return [Extension(SHARED_MODULE, []), *found, Extension(CPU_MODULE, [str(package / "_cpu.c")])]


def _included(text: str, headers: dict[str, Path]) -> set[Path]:
    """Those of ``headers`` that this C includes, directly or not."""
    found: set[Path] = set()
    texts = [text]
    for each in texts:
        for path in {headers[name] for name in _INCLUDE.findall(each) if name in headers} - found:
            found.add(path)
            texts.append(path.read_text(encoding="utf-8"))
    return found


def _translate(toolchain: Toolchain, folder: Path, module: Extension) -> Translation:
    from operant._build import translation

    source = translation.make_extension(module.name, [os.fspath(path) for path in module.sources], toolchain)
    headers = {Path(header).name: Path(header) for header in source.depends}
    source.depends = []  # or Cython would copy every header for every module
    source.extra_compile_args, source.extra_link_args = [], []  # each instruction set brings its own
    (extension,) = translation.translate(
        [source], toolchain, folder, finish=cold_code.mark_cold_code, shared_utility_qualified_name=SHARED_MODULE
    )
    text = Path(next(iter(extension.sources))).read_text(encoding="utf-8")
    extension.depends = sorted(map(str, _included(text, headers)))
    # The C shows a use of cython.parallel wherever it came from, be it an included file or a .pxd.
    return Translation(extension, bool(_USES_OPENMP.search(text)))


def _cold_macros(module: str, toolchain: Toolchain) -> dict[str, str]:
    if any(flag.startswith("-O") for flag in shlex.split(os.environ.get("OPERANT_CFLAGS", ""))):
        return cold_code.NO_MACROS  # the user's level holds everywhere
    return cold_code.macros(module, toolchain.compiler)


def _source_size(extension: Extension) -> int:
    return sum(map(os.path.getsize, extension.sources))


def _run_all(pool: Executor, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The first failure ends the build, without waiting for the rest."""
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


class BuildPackage(build_ext):
    """setuptools' ``build_ext``, which also translates, and may make several files for one extension."""

    def initialize_options(self) -> None:
        super().initialize_options()
        self.extra_isas: list[str] = []  # those beyond the first

    def build_extensions(self) -> None:
        from operant._build import translation

        toolchains = detect_variants()
        if not translation.is_tested_cython():
            translation.try_cython(toolchains[0])
        self.extra_isas = list(VARIANTS)[1 : len(toolchains)]
        translations = self._translate_all(toolchains[0])
        jobs = [self._cpu_job(toolchains)]
        for toolchain, isa in zip(toolchains, [None, *self.extra_isas], strict=True):
            jobs += self._jobs(translations, toolchain, isa)
        jobs.sort(key=lambda job: -_source_size(job.extension))  # so that no core waits long for the last
        _run_all(ThreadPoolExecutor(self._workers()), self._compile, jobs)
        for extension in self.extensions:
            self._remove_other_variants(self._built_file(extension.name))

    def _workers(self) -> int:
        return self.parallel or allowed_cpus()

    def _translate_all(self, toolchain: Toolchain) -> list[Translation]:
        from Cython.Compiler import Errors

        modules = [extension for extension in self.extensions if extension.name != CPU_MODULE]
        modules.sort(key=lambda extension: -_source_size(extension))
        translate = partial(_translate, toolchain, Path(os.environ.get("OPERANT_BUILD_DIR") or "build"))
        # Cython makes millions of objects, and at the usual threshold spends a fifth of its time collecting garbage.
        pool = ProcessPoolExecutor(self._workers(), multiprocessing.get_context("fork"), gc.set_threshold, (2_000_000,))
        try:
            return _run_all(pool, translate, modules)
        except Errors.CompileError as error:  # setuptools gives its own errors one line, and ours a long traceback
            raise CompileError(f"Cython could not translate {error}") from None

    def _cpu_job(self, toolchains: Sequence[Toolchain]) -> Job:
        import Cython

        from operant._build import translation

        variants = [asdict(toolchain) for toolchain in toolchains]
        layouts = translation.layout_digests()
        record = json.dumps({"variants": variants, "cython": Cython.__version__, "layouts": layouts})
        folder = Path(self.build_temp)
        definition = f"#define OPERANT_TOOLCHAIN {json.dumps(record)}\n"
        header = translation.write_if_changed(folder / "operant_toolchain.h", definition)
        flags = baseline_flags()
        extension = Extension(CPU_MODULE, self.ext_map[CPU_MODULE].sources, [str(folder)], depends=[header])
        extension.extra_compile_args = extension.extra_link_args = flags
        return Job(extension, folder, self._built_file(CPU_MODULE))

    def _jobs(self, translations: Sequence[Translation], toolchain: Toolchain, isa: str | None) -> Iterator[Job]:
        from operant._build import translation

        folder = Path(self.build_temp, isa or "")
        stamp = translation.write_if_changed(folder / "toolchain.json", json.dumps(asdict(toolchain)))
        flags = [*toolchain.compile_flags, *accepted(_QUICKER), *self._precompile(toolchain, folder)]
        for translated, uses_openmp in translations:
            openmp = toolchain.openmp_flags if uses_openmp else []
            extension = copy.copy(translated)
            extension.define_macros = [*translated.define_macros, *_cold_macros(translated.name, toolchain).items()]
            extension.extra_compile_args = [*flags, *openmp, *translated.extra_compile_args]
            extension.extra_link_args = [*toolchain.link_flags, *openmp, *translated.extra_link_args]
            extension.depends = [*translated.depends, stamp, cold_code.__file__]
            usual = self._built_file(extension.name)
            yield Job(extension, folder, variant_file(usual, isa) if isa else usual)

    def _precompile(self, toolchain: Toolchain, folder: Path) -> list[str]:
        """The flags for a precompiled Python.h. Where one does not fit, GCC reads the text, but Clang would stop."""
        from operant._build import translation

        if "clang" in toolchain.compiler.lower():
            return []
        header = translation.write_if_changed(folder / "operant_prelude.h", _PRELUDE)
        includes = [f"-I{path}" for path in self.compiler.include_dirs]
        self.compiler.spawn([*self.compiler.compiler_so, *includes, *toolchain.compile_flags, "-c", header])
        return ["-include", header]

    def _compile(self, job: Job) -> None:
        extension = job.extension
        if not self.force and not newer_group([*extension.sources, *extension.depends], job.binary, "newer"):
            return
        objects = self.compiler.compile(
            extension.sources,
            output_dir=str(job.objects),
            macros=extension.define_macros,
            include_dirs=extension.include_dirs,
            debug=self.debug,
            extra_postargs=extension.extra_compile_args,
        )
        Path(job.binary).unlink(missing_ok=True)  # or the linker may take it to be up to date
        self.compiler.link_shared_object(
            objects,
            job.binary,
            libraries=self.get_libraries(extension),
            extra_postargs=extension.extra_link_args,
            debug=self.debug,
        )

    def _remove_other_variants(self, usual: str) -> None:
        """An earlier build's files must not end up in this one's wheel."""
        for isa in VARIANTS.keys() - self.extra_isas:
            Path(variant_file(usual, isa)).unlink(missing_ok=True)

    def _built_file(self, name: str) -> str:
        return os.path.join(self.build_lib, self.get_ext_filename(name))

    def _extra_copies(self) -> dict[str, str]:
        """The files of the further instruction sets, and their places in the source tree of an editable install."""
        names = [extension.name for extension in self.extensions if extension.name != CPU_MODULE]
        return {
            variant_file(self._built_file(name), isa): variant_file(self.get_ext_fullpath(name), isa)
            for name in names
            for isa in self.extra_isas
        }

    def get_output_mapping(self) -> dict[str, str]:
        return super().get_output_mapping() | (self._extra_copies() if self.inplace else {})

    def copy_extensions_to_source(self) -> None:
        usual = {self._built_file(each.name): self.get_ext_fullpath(each.name) for each in self.extensions}
        # setuptools keeps a newer file, though it may be from a build with other settings, such as pip's.
        for built, in_place in (usual | self._extra_copies()).items():
            if os.path.exists(in_place) and not filecmp.cmp(built, in_place, shallow=False):
                os.unlink(in_place)
        super().copy_extensions_to_source()
        for in_place in usual.values():
            self._remove_other_variants(in_place)
        for built, in_place in self._extra_copies().items():
            self.copy_file(built, in_place)
