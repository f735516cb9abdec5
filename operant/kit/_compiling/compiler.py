"""Compiles sources in a child process, and words its failures in terms of the researcher's own lines."""

from __future__ import annotations

import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from operant._utils.c_file import CFile
from operant.engine import BatchError
from operant.kit._compiling.sources import PACKAGE, Sources
from operant.kit._compiling.variant import Variant

_HINTS = {
    "Signature not compatible": "Declare a hook as kernel.pxd does, down to `noexcept nogil`: "
    "`cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:`.",
    "method with a def method": "A hook starts with `cdef void`, not `def`.",
    "without gil": "A hook cannot use Python objects. Is a field missing from the class's `cdef` lines, "
    "a name misspelt, a constant not a `cdef const`, or a function taken from `math` or NumPy in place of "
    "operant.engine.maths32? A local may need its type spelt out, as in `cdef float speed`.",
    "Python.h": "Install Python's headers, as with `apt install python3-dev`.",
}
_MAX_ERRORS = 3


class CompileError(BatchError, RuntimeError):
    """A .pyx file cannot be compiled."""


def compiler_command() -> list[str]:
    name, *arguments = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    if path := shutil.which(name):
        return [path, *arguments]
    raise CompileError(
        f"compiling a kernel needs a C compiler, and {name!r} was not found. Install GCC or Clang "
        "(`apt install build-essential`, `xcode-select --install`), or name one in CC."
    )


def child_environment() -> dict[str, str]:
    """For a ``python -P`` that finds the modules which this process finds."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, [*sys.path, str(PACKAGE.parent)]))}


def compile_sources(sources: Sources, variant: Variant) -> tuple[bytes, CFile, str]:
    """The compiled module, the C that it was made from and what the compiler said about that."""
    with tempfile.TemporaryDirectory(prefix="operant-") as temporary:
        output = Path(temporary).resolve()
        done = subprocess.run(
            [sys.executable, "-P", "-m", "operant.kit._compiling.worker"],
            input=pickle.dumps((sources, variant, output)),
            cwd=sources.stage(output / "sources"),
            env=child_environment() | {"LANGUAGE": "en", "PYTHONIOENCODING": "utf-8:replace"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        log = done.stdout.decode(errors="replace").replace(str(output / "sources"), "").replace(f"{output}/", "")
        c_file = CFile("".join(path.read_text("utf-8") for path in output.glob("module.c*")))
        if done.returncode:
            raise CompileError(f"{sources.origin} does not compile.\n\n{_explain(log, sources, c_file)}")
        return (output / "module.so").read_bytes(), c_file, log


def _explain(log: str, sources: Sources, c_file: CFile) -> str:
    errors: dict[tuple[str, int], list[str]] = {}
    from_cython = "Error compiling Cython file" in log
    for file, number, message in re.findall(r"^(?!warning: |performance hint: )(.+?):(\d+):\d+: (.+)", log, re.M):
        consequence = errors and "has Python locals or temporaries" in message
        if (from_cython and not consequence) or re.match("(fatal )?error: ", message):
            place = c_file.place(int(number)) if file.startswith("module.c") else (file, int(number))
            errors.setdefault(place, []).append(message)
    parts = []
    for (file, line), messages in list(errors.items())[:_MAX_ERRORS]:
        file = sources.relative(file)
        where = f"{os.path.normpath(Path(sources.origin).parent / file)}:{line}: " if line else ""
        parts.append(f"{where}{'; '.join(list(dict.fromkeys(messages))[:2])}\n    {sources.quote(file, line)}".rstrip())
    if len(errors) > _MAX_ERRORS:
        parts.append(f"There are errors on {len(errors) - _MAX_ERRORS} more lines.")
    if not parts:  # no error names a line, so show how the log ends
        remark = re.compile(r":\d+:\d+: (missed|optimized|remark|warning)")
        parts.append("\n".join([line for line in log.splitlines() if not remark.search(line)][-20:]))
    parts += [hint for sign, hint in _HINTS.items() if sign in log]
    return "\n\n".join(parts)
