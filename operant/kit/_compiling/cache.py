"""Compiled modules, kept by everything that went into them."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import platform
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from operant._cpu import feature_words
from operant._guard import TOOLCHAIN
from operant._utils.files import write_bytes
from operant.kit._compiling.arithmetic import Arithmetic
from operant.kit._compiling.compiler import compile_sources, compiler_command
from operant.kit._compiling.dependencies import digests
from operant.kit._compiling.remarks import Analysis, analyse
from operant.kit._compiling.sources import PACKAGE, Sources
from operant.kit._compiling.variant import Variant

_SETTINGS = ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS", "OPERANT_MARCH", "OPERANT_CFLAGS", "OPERANT_BOUNDS_CHECKS")
_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")


class Build(NamedTuple):
    binary: Path
    classes: dict[str, Analysis]
    arithmetic: list[Arithmetic]
    unchecked: list[str]  # each "file:line" that indexes a pointer, which has no bounds to check


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPERANT_CACHE_DIR") or Path(home, "operant")).absolute()


@functools.cache
def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as this process."""
    return tempfile.TemporaryDirectory(prefix="operant-")


def tools_digest() -> str:
    """Changes with the code that does the building."""
    tools = [PACKAGE / "_utils/c_file.py"]
    for folder in "_build", "kit/_compiling":
        tools += sorted((PACKAGE / folder).rglob("*.py"))
    return hashlib.sha256(repr([path.read_bytes() for path in tools]).encode()).hexdigest()


def build_key(sources: Sources, variant: Variant) -> str:
    import Cython

    compiler = os.stat(compiler_command()[0])
    inputs = (
        (sources.digest, list(sources.installed_files().values()), variant),
        sources.origin if variant.debug or variant.sanitize else None,  # these builds name their source
        (tools_digest(), TOOLCHAIN, [os.environ.get(name) for name in _SETTINGS + _SEARCH_PATHS]),
        (
            Cython.__version__,
            np.__version__,
            sysconfig.get_config_var("EXT_SUFFIX"),
            compiler.st_size,
            compiler.st_mtime,
        ),
        (platform.machine(), feature_words()),  # machines may share a home folder
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def cached_build(
    sources: Sources, bounds_checks: bool = False, *, sanitize: bool = False, debug: bool = False
) -> Build:
    """Compile the sources, unless that has been done."""
    variant = Variant(bounds_checks, sanitize, debug)
    name = f"{sources.name}-{build_key(sources, variant)}"
    for folder in _folders(name):
        if found := _stored(folder):
            return found
        if _writable(folder):
            with _lock(folder):
                return _stored(folder) or _build(folder, sources, variant)
    raise OSError(
        f"there is nowhere to put a compiled kernel: set OPERANT_CACHE_DIR, since {cache_folder()} is unusable"
    )


def _folders(name: str) -> Iterator[Path]:
    yield cache_folder() / name
    warnings.warn(
        f"Operant cannot write to {cache_folder()}, so each process compiles its kernels again. "
        "Set OPERANT_CACHE_DIR to a folder of yours.",
        stacklevel=1,
    )
    yield Path(scratch_folder().name, name)


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@contextlib.contextmanager
def _lock(folder: Path) -> Iterator[None]:
    """Saves others from compiling the same thing. Where locks do not work, whole-file renames keep it safe."""
    import fcntl

    with open(folder / "lock", "a") as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _stored(folder: Path) -> Build | None:
    """A module is named for its own digest, since importing a damaged one would crash."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / "build.json").read_bytes())
        module = folder / f"{record['digest']}.so"
        intact = hashlib.sha256(module.read_bytes()).hexdigest() == record["digest"]
        if intact and digests(record["dependencies"]) == record["dependencies"]:
            return _described(module, record)
    return None


def _described(module: Path, record: dict[str, Any]) -> Build:
    return Build(module, record["classes"], [Arithmetic(*row) for row in record["arithmetic"]], record["unchecked"])


def _build(folder: Path, sources: Sources, variant: Variant) -> Build:
    binary, c_file, remarks, record = compile_sources(sources, variant)
    record |= {"digest": hashlib.sha256(binary).hexdigest(), "classes": analyse(c_file, remarks, sources)}
    module = folder / f"{record['digest']}.so"
    write_bytes(module, binary, follow_symlinks=False)
    write_bytes(folder / "build.json", json.dumps(record).encode(), follow_symlinks=False)
    return _described(module, record)
