"""Tries the stages on a sample kernel, before a Cython that we have not tested compiles anybody's own."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
from pathlib import Path

import Cython

from operant._build import translation
from operant._build.cython_sample import FILE_NAME, SAMPLE
from operant._build.toolchain import Toolchain
from operant._utils.c_file import CFile, UnknownCythonError
from operant._utils.files import write_bytes
from operant.kit._compiling.cache import cache_folder, tools_digest
from operant.kit._compiling.passes.pipeline import Passes
from operant.kit._compiling.remarks import analyse
from operant.kit._compiling.sources import Sources

# What a bounds-checked build of the sample must hold.
_GUARDS = {
    "the test of a memoryview's index": "is out of bounds for axis 0 of self.x",
    "the test of an array's index": "is out of bounds for counts",
    "the test of a divisor": ": integer division by zero",
    "the test of an unassigned memoryview": '"unassigned", "operant_sample.pyx:',
    "the report of a hook's exception": '"operant_sample.Sound.step", __pyx_lineno',
    "the record of the views that hooks need": r"\"step\": [[\"x\"",
}


def try_untested_cython(toolchain: Toolchain) -> None:
    """A Cython that passes is noted in the cache, so that only the first build waits for this."""
    if translation.is_tested_cython():
        return
    passed = cache_folder() / f"cython-{Cython.__version__}-{tools_digest()[:16]}"
    with contextlib.suppress(OSError):
        if passed.exists():
            return
    translation.try_cython(toolchain)
    try_passes(toolchain)
    with contextlib.suppress(OSError):
        passed.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(passed, b"", follow_symlinks=False)


def try_passes(toolchain: Toolchain) -> None:
    with tempfile.TemporaryDirectory(prefix="operant-") as folder:
        sources = Sources(str(Path(folder, FILE_NAME)), {FILE_NAME: SAMPLE.encode()})
        with Passes(sources, folder, checked=True, raising=True).installed():
            text = translation.sample_c(dataclasses.replace(toolchain, bounds_checks=True), Path(folder))
    for guard, sign in _GUARDS.items():
        if sign not in text:
            raise UnknownCythonError(f"a sample kernel lacks {guard}")
    if not any(hook == "derive" for hook, _ in analyse(CFile(text), "", sources)["Scratch"]["gil"]):
        raise UnknownCythonError("a sample kernel's use of the GIL cannot be found")
