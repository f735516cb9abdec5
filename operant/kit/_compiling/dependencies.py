"""The files that a build read from outside its sources, however the compiler came to find them."""

from __future__ import annotations

import hashlib
import os
import re
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from operant.kit._compiling.sources import PACKAGE

if TYPE_CHECKING:
    from setuptools import Extension

FLAGS = ("-MD",)  # leaves a list of headers beside each object file


def digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths}


def outside_files(module: Extension, output: Path) -> list[str]:
    """Headers, objects and static libraries. Those of Python, NumPy and Operant are in the build's key already."""
    known = [Path(folder).resolve() for folder in (output, PACKAGE, np.get_include(), sysconfig.get_path("include"))]
    paths = {os.path.abspath(path) for path in (*_headers(output), *_linked(module)) if os.path.isfile(path)}
    return sorted(path for path in paths if not any(map(Path(path).resolve().is_relative_to, known)))


def _headers(output: Path) -> Iterator[str]:
    for rules in output.rglob("*.d"):
        if rules.is_file():
            for word in re.findall(r"(?:\\[ #]|\S)+", os.fsdecode(rules.read_bytes())):
                yield re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")


def _linked(module: Extension) -> Iterator[str]:
    flags = [*os.environ.get("LDFLAGS", "").split(), *module.extra_link_args]
    folders = [*module.library_dirs, *(flag[2:] for flag in flags if flag.startswith("-L"))]
    names = [*module.libraries, *(flag[2:] for flag in flags if flag.startswith("-l"))]
    yield from (*module.extra_objects, *flags)
    yield from (os.path.join(folder, f"lib{name}.a") for folder in folders for name in names)
