"""From a .pyx file to a module whose classes can be pickled to any process or machine."""

from __future__ import annotations

import copyreg
import importlib.util
import linecache
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from operant._utils.modules import picklable
from operant._utils.validation import unknown
from operant.engine import ConfigError, Kernel
from operant.kit._compiling import arithmetic
from operant.kit._compiling.cache import Build, cached_build, scratch_folder
from operant.kit._compiling.sources import Sources
from operant.kit._hooks import Loaded, mark_loaded

_lock = threading.RLock()
_modules: dict[tuple[str, Path], ModuleType] = {}  # by source path and binary
_latest: dict[str, ModuleType] = {}  # by source path
_opened: set[Path] = set()

SOURCES: dict[type, Sources] = {}  # of each class that a loaded file defines
_DEBUG: set[type] = set()  # those of them that are in a debug build

# Set by the process that runs ``check``: pickled classes then arrive with bounds checks, or AddressSanitizer.
bounds_checks = False
sanitize = False


def _reduce_class(cls: type) -> str | tuple[Callable[..., Any], tuple[object, ...]]:
    if cls not in SOURCES:
        return cls.__qualname__
    if cls in _DEBUG:
        return restore_class, (SOURCES[cls], cls.__name__, True)
    return restore_class, (SOURCES[cls], cls.__name__)


copyreg.pickle(Loaded, _reduce_class)


@picklable
def restore_class(sources: Sources, name: str, debug: bool = False) -> type:
    """A pickled class of a loaded file, compiled here unless this process has it."""
    same = [cls for cls, known in list(SOURCES.items()) if known == sources and cls.__name__ == name]
    same = [cls for cls in same if (cls in _DEBUG) == debug]
    return same[-1] if same else getattr(_import(sources, _build(sources, debug).binary, debug), name)


def load(path: str | os.PathLike[str], *, debug: bool = False) -> ModuleType:
    """Compile a .pyx file for this CPU, with the flags that Operant itself uses, and import it.

    The first call needs a C compiler, and later calls take the build from a cache. Loading a file that you have edited
    gives a new module with the new code, while environments that were already made keep the old code.

    Parameters
    ----------
    path : str or path
        The file, whose name must end in ``.pyx``. It may hold up to 16 MiB, as may each file that it includes.
    debug : bool
        Make a debug build, which is slow and gives exactly the same results. A bad index in it raises ``IndexError``,
        and gdb can stop at a line of the .pyx file. See docs/guides/debugging.md.

    Returns
    -------
    module
        The file's classes and functions. ``__operant_source__`` holds the text that it was compiled from.

    Raises
    ------
    CompileError
        If the file does not compile, or there is no C compiler.

    Warns
    -----
    ArithmeticWarning
        For each line on which C's arithmetic may give a different answer from Python's.

    Notes
    -----
    **The cache** is the folder ``OPERANT_CACHE_DIR``, by default ``~/.cache/operant``. A build is used again until
    there is a change in the file, in what it includes, cimports or links, or in the flags, the CPU or the versions of
    the tools. Several processes may load at once. If the folder is read-only, a temporary one is used, with a warning.

    **Pickles** of a loaded kernel, and of environments made from it, contain its source. So they can be sent to spawned
    workers and to other machines, which compile the kernel again if they have to.

    **A debug build** is cached beside the fast one, and is still a debug build after pickling. In it:

    - Every index into a memoryview or a C array of fixed size is checked, whatever ``boundscheck`` directives say.
      Pointers are not checked, and neither are slices of C arrays.
    - An integer division by zero raises ``ZeroDivisionError``.
    - These errors, and any other exception in a hook, are raised by the call that ran the hook, such as ``make``,
      ``reset``, ``step`` or ``collect``, on any number of threads. The traceback goes through your helper functions.
    - The hook stops partway, so reset the batch before you use it again.
    """
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"load takes the path of a .pyx file, but got {path!r:.200}")
    if not isinstance(debug, bool):
        raise ConfigError(f"debug must be True or False, but is {debug!r:.200}")
    sources = Sources.read(path)
    build = _build(sources, debug)
    arithmetic.warn(build.arithmetic, sources.origin)
    return _import(sources, build.binary, debug)


def _build(sources: Sources, debug: bool) -> Build:
    if bounds_checks or sanitize:
        return cached_build(sources, bounds_checks, sanitize=sanitize)
    return cached_build(sources, debug=debug)


def _import(sources: Sources, binary: Path, debug: bool) -> ModuleType:
    with _lock:
        module = _modules.get((sources.origin, binary))
        # After an edit is undone the file runs again, so that what it registers is its own.
        if module is None or module is not _latest[sources.origin]:
            module = _modules[sources.origin, binary] = _latest[sources.origin] = _execute(sources, binary, debug)
        sys.modules[sources.name] = module  # a copy of the file elsewhere has the same name, and may have taken it
        return module


def _execute(sources: Sources, binary: Path, debug: bool) -> ModuleType:
    if binary in _opened:  # a library runs once in a process, so open a copy
        with tempfile.TemporaryDirectory(prefix="operant-") as folder:
            target = tempfile.mkdtemp(dir=scratch_folder().name) if debug else folder  # a debugger reads it later
            return _execute(sources, Path(shutil.copy(binary, target)), debug)
    _opened.add(binary)
    loader = ExtensionFileLoader(sources.name, str(binary))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(sources.name, loader))  # type: ignore[arg-type]
    module.__file__ = sources.origin
    # The file may be edited later. The engine reads this to know a kernel class under another name.
    vars(module)["__operant_source__"] = sources.files[sources.file_name].decode(errors="replace")
    for name, text in sources.files.items():  # for tracebacks
        linecache.cache[name] = (len(text), None, text.decode(errors="replace").splitlines(True), name)
    sys.modules[sources.name] = module
    sys.path.append(beside := os.path.dirname(sources.origin))
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(sources.name, None)
        raise
    finally:
        ours = max(k for k, folder in enumerate(sys.path) if folder == beside)  # it may be there twice
        del sys.path[ours]
    for cls in _own_classes(module):
        mark_loaded(cls)
        SOURCES[cls] = sources
        if debug:
            _DEBUG.add(cls)
    return module


def _own_classes(module: ModuleType) -> list[type]:
    found = (value for value in vars(module).values() if isinstance(value, type))
    return [cls for cls in dict.fromkeys(found) if cls.__module__ == module.__name__]


def names_a_file(env: object) -> bool:
    """Whether this is a path, ``"file.pyx"`` or ``"file.pyx:Class"``, and so not an id."""
    return isinstance(env, os.PathLike) or (isinstance(env, str) and ".pyx" in env.lower())


def kernels_in(target: str | os.PathLike[str] | ModuleType, *, debug: bool = False) -> list[type[Kernel]]:
    """The class that ``"file.pyx:Class"`` names, or else all the kernels of a file or module."""
    if isinstance(target, ModuleType):
        module, name = target, ""
    else:
        path, colon, name = os.fspath(target).rpartition(":")
        if not colon or not path.lower().endswith(".pyx") or not name.isidentifier():
            path, name = os.fspath(target), ""
        module = load(path, debug=debug)
    kernels = {cls.__name__: cls for cls in _own_classes(module) if issubclass(cls, Kernel)}
    if name:
        if name not in kernels:
            raise ConfigError(f"{module.__file__} has an {unknown('kernel', name, kernels)}")
        return [kernels[name]]
    public = [cls for cls in kernels.values() if not cls.__name__.startswith("_")]
    if not public:
        raise ConfigError(f"{module.__file__} defines no kernel. A kernel starts with `cdef class Name(Kernel):`.")
    return public


def load_kernel(target: str | os.PathLike[str], *, debug: bool = False) -> type[Kernel]:
    """Compile a .pyx file as ``operant.load`` does, and return its kernel class.

    Parameters
    ----------
    target : str or path
        ``"file.pyx"`` if the file has one kernel, or ``"file.pyx:Class"`` to choose one. A class whose name starts with
        an underscore is found only by name.
    debug : bool
        Make a debug build, as ``operant.load`` does.

    Returns
    -------
    type
        The subclass of ``Kernel``, which you can pass to ``operant.make`` or ``operant.train``.

    Raises
    ------
    ConfigError
        If the file has no such kernel, or has several and ``target`` names none of them.
    CompileError
        If the file does not compile.
    """
    first, *others = kernels_in(target, debug=debug)
    if others:
        names = ", ".join(cls.__name__ for cls in (first, *others))
        raise ConfigError(f"{target} has the kernels {names}. Name one, as in {target}:{first.__name__}")
    return first
