"""Translates Cython to C, and adds to that C what Cython has no way to say."""

from __future__ import annotations

import hashlib
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import Cython
import numpy as np
from Cython.Build import cythonize
from setuptools import Extension

from operant._build import cython_sample
from operant._build.drawn_resets import add_drawn_resets, without_drawn_resets
from operant._build.loop_hints import add_hints
from operant._build.toolchain import Toolchain
from operant._utils.c_file import UnknownCythonError
from operant._utils.files import write_bytes

PACKAGE = Path(__file__).resolve().parents[1]

_UNASSIGNED = re.compile(r'\{(PyErr_SetString\(PyExc_AttributeError, ?"Memoryview is not initialized"\);)')
_WITHOUT_GIL = re.compile(r'^(?! \*)(?!.*PyGILState_Ensure).*AttributeError, ?"Memoryview is not initialized"', re.M)


def _amend(c_file: Path, has_pxd: bool, finish: Callable[[str], str]) -> None:
    """Add the hints and the drawn resets. Every build does it afresh, so that a new rule reaches old C."""
    text = c_file.read_text(encoding="utf-8")
    amended = add_drawn_resets(add_hints(without_drawn_resets(text), has_pxd))
    # Cython raises this error of a bounds-checked build without the GIL, which is a crash.
    if "Memoryview is not initialized" in amended:
        amended = _UNASSIGNED.sub(r"{PyGILState_STATE gil = PyGILState_Ensure(); \1 PyGILState_Release(gil);", amended)
        if _WITHOUT_GIL.search(amended):
            raise UnknownCythonError("its test of an unassigned memoryview has changed")
    amended = finish(amended)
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
    finish: Callable[[str], str] = str,
    **options: Any,
) -> list[Extension]:
    """Turn Cython into C, somewhere under ``folder``. ``finish`` may change that text further."""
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
        _amend(_main_source(extension), extension.name in with_pxd, finish)
    return translated


def is_tested_cython() -> bool:
    return Cython.__version__ in cython_sample.TESTED_VERSIONS


def sample_c(toolchain: Toolchain, folder: Path) -> str:
    """The C of the sample kernel, which is written to ``folder``."""
    return cython_sample.translate_sample(folder, toolchain.directives, [str(PACKAGE.parent)])


def try_cython(toolchain: Toolchain) -> None:
    """Refuse a Cython from whose C we would take the wrong hints."""
    with tempfile.TemporaryDirectory(prefix="operant-") as folder:
        cython_sample.check_hints(sample_c(replace(toolchain, bounds_checks=False), Path(folder)))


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
