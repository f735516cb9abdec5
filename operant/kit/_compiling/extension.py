"""A researcher's kernel as a setuptools extension."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from operant._build.toolchain import Toolchain, detect_toolchain, instruction_sets
from operant.engine import ConfigError
from operant.kit._compiling.cache import tools_digest
from operant.kit._compiling.internals import check_passes_ran, using_cythons_internals
from operant.kit._compiling.sources import PACKAGE, Sources

if TYPE_CHECKING:
    from setuptools import Extension

# Cython's entry point is renamed, and this one takes its place: the module's own start-up code
# already uses the layouts, so the check cannot wait for it.
_ENTRY_POINT = """#include <Python.h>
#undef PyInit_{name}
PyMODINIT_FUNC operant_unchecked_init(void);
PyMODINIT_FUNC PyInit_{name}(void) {{
    PyObject *fits, *guard = PyImport_ImportModule("operant._guard");
    if (!guard) return NULL;
    fits = PyObject_CallMethod(guard, "check_extension", "ss", {label}, {record});
    Py_DECREF(guard);
    if (!fits) return NULL;
    Py_DECREF(fits);
    return operant_unchecked_init();
}}
"""


def extension(name: str, sources: str | os.PathLike[str] | Sequence[str], **settings: Any) -> Extension:
    """Describe a kernel's module for ``setup(ext_modules=[...])``, to be compiled with Operant's own flags.

    Parameters
    ----------
    name : str
        The module's full name, such as ``"maze.kernel"``.
    sources : path, or list of paths
        One .pyx file and any C files, relative to ``setup.py``.
    **settings
        Lists to add to those of ``setuptools.Extension``, such as ``libraries`` or ``include_dirs``.

    Returns
    -------
    setuptools.Extension
        The extension, already translated to C in the folder ``build``.

    Notes
    -----
    The compiled module checks, when it is imported, that it fits this CPU and the classes in the installed Operant's
    .pxd files. If it does not, it raises an ``ImportError`` that says how to rebuild it.
    """
    with using_cythons_internals():
        from operant.kit._compiling.passes.pipeline import Passes
        from operant.kit._compiling.passes.trial import try_untested_cython

    if not isinstance(name, str) or not name.isascii() or not all(map(str.isidentifier, name.split("."))):
        raise ConfigError(f"an extension's name looks like 'maze' or 'maze.kernel', in ASCII, but this is {name!r}")
    paths = [os.fspath(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if sum(path.endswith(".pyx") for path in paths) != 1:
        raise ConfigError(f"an extension has one .pyx file, but the sources of {name} are {paths}")
    paths.sort(key=lambda path: not path.endswith(".pyx"))
    found = Sources.read(paths[0], name)
    toolchain = detect_toolchain()
    folder = Path("build", f"operant-{tools_digest()[:8]}")  # or Cython would keep C from before an upgrade
    with using_cythons_internals():
        try_untested_cython(toolchain)
        with Passes(found, os.path.dirname(paths[0]) or ".", toolchain.bounds_checks, raising=True).installed():
            built = guarded_extension(found, paths, toolchain, folder, settings)
    # Listed here, the files go into an sdist.
    built.depends += [os.path.normpath(Path(paths[0]).parent / file) for file in found.files]
    return built


def guarded_extension(
    sources: Sources, paths: Sequence[str], toolchain: Toolchain, folder: Path, settings: dict[str, Any], **options: Any
) -> Extension:
    """The module translated to C, behind an entry point that refuses another layout or CPU."""
    from operant._build import translation  # late, since it imports Cython

    module = translation.make_extension(sources.name, paths, toolchain)
    here = os.path.dirname(paths[0]) or "."
    module.include_dirs.append(here)
    for key, values in settings.items():
        if not isinstance(getattr(module, key, None), list) or not isinstance(values, list | tuple):
            raise ConfigError(f"a setting adds a list to one of setuptools.Extension's, but this is {key}={values!r}")
        getattr(module, key).extend(values)
    (module,) = translation.translate([module], toolchain, folder, [here, *sources.search_path], **options)
    check_passes_ran(Path(next(iter(module.sources))))

    used = sources.installed_files()
    layouts = {path: digest for path, digest in translation.layout_digests().items() if PACKAGE / path in used}
    record = json.dumps({"layouts": layouts, "instruction_sets": instruction_sets(module.extra_compile_args)})
    last = sources.name.rpartition(".")[2]
    entry = _ENTRY_POINT.format(name=last, label=json.dumps(sources.name), record=json.dumps(record))
    entry += f"/* {json.dumps(toolchain.compile_flags).replace('*/', '')} */\n"  # so that new flags mean a new build
    suffix = Path(next(iter(module.sources))).suffix
    module.sources = [
        *module.sources,
        translation.write_if_changed(folder / "entry" / f"{sources.name}{suffix}", entry),
    ]
    module.define_macros.append((f"PyInit_{last}", "operant_unchecked_init"))
    return module
