"""Compiles sources in a child process, and words its failures in terms of the researcher's own lines."""

from __future__ import annotations

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from operant._build.toolchain import INSTALL_A_COMPILER, configured_compiler
from operant._utils.c_file import CFile, Place
from operant.engine import BatchError
from operant.kit._compiling.hints import ANY_OBJECT, hint
from operant.kit._compiling.sources import PACKAGE, Sources
from operant.kit._compiling.variant import Variant

_MAX_ERRORS = 12  # lines that are shown, each with a different cause
_FAILED_IMPORT = re.compile(r"\.pxd' not found|is not an extension type")  # after which sound lines have errors too


class CompileError(BatchError, RuntimeError):
    """A .pyx file cannot be compiled. It is also a ``RuntimeError``.

    The message quotes the first line that has each kind of mistake, up to twelve kinds, and usually says how to correct
    it. docs/guides/cython.md explains the common ones.
    """


def compiler_command() -> list[str]:
    name, *arguments = configured_compiler()
    if path := shutil.which(name):
        return [path, *arguments]
    raise CompileError(f"compiling a kernel needs a C compiler, and {name!r} was not found. {INSTALL_A_COMPILER}")


def child_environment() -> dict[str, str]:
    """For a ``python -P`` that finds the modules which this process finds."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, [*sys.path, str(PACKAGE.parent)]))}


def compile_sources(sources: Sources, variant: Variant) -> tuple[bytes, CFile, str, dict[str, Any]]:
    """The compiled module, the C that it was made from, what the compiler said about that, and the worker's notes."""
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
            if unknown_cython := re.search(r"^stopped: UnknownCythonError: (.*)", log, re.M):
                raise CompileError(unknown_cython[1])
            raise CompileError(f"{sources.origin} does not compile.\n\n{_explain(log, sources, c_file)}")
        return (output / "module.so").read_bytes(), c_file, log, json.loads((output / "notes.json").read_bytes())


def _errors(log: str, c_file: CFile) -> dict[Place, list[tuple[int, str]]]:
    """The columns and messages for each line at fault."""
    errors: dict[Place, list[tuple[int, str]]] = {}
    from_cython = "Error compiling Cython file" in log
    pattern = r"^(?!warning: |performance hint: )(.+?):(\d+):(\d+): (.+)"
    for file, number, column, message in re.findall(pattern, log, re.M):
        consequence = errors and re.search("has Python locals or temporaries|Previous declaration is here", message)
        if (from_cython and not consequence) or re.match("(fatal )?error: ", message):
            place = c_file.place(int(number)) if file.startswith("module.c") else (file, int(number))
            errors.setdefault(place, []).append((int(column), message))
    imports = {place: found for place, found in errors.items() if any(_FAILED_IMPORT.search(text) for _, text in found)}
    return imports or errors


def _follows_from_another(place: Place, errors: Iterable[Place], sources: Sources) -> bool:
    """Whether this line uses a local that an earlier line at fault assigns, and so made a Python object."""
    file = sources.relative(place[0])
    used = set(re.findall(r"(?<![\w.])\w+", sources.line(file, place[1])))
    for other in errors:
        if other[0] == place[0] and other[1] < place[1]:
            targets = re.match(r"(?:for )?(\w+(?:, *\w+)*)(?: *=(?!=)| in )", sources.quote(file, other[1]))
            if targets and used.intersection(re.findall(r"\w+", targets[1])):
                return True
    return False


def _explain(log: str, sources: Sources, c_file: CFile) -> str:
    errors = _errors(log, c_file)
    by_cause: dict[str, tuple[Place, str]] = {}  # one line for each, so that one mistake does not crowd out the others
    text = b"\n".join(sources.files.values()).decode(errors="replace")
    for place, found in errors.items():
        if len(by_cause) == _MAX_ERRORS:
            break
        file, line = sources.relative(place[0]), place[1]
        where = f"{os.path.normpath(Path(sources.origin).parent / file)}:{line}: " if line else ""
        messages = "; ".join(list(dict.fromkeys(message for _, message in found))[:2])
        part = f"{where}{messages}\n    {sources.quote(file, line)}".rstrip()
        advice = hint(found, sources.line(file, line), text)
        if advice != ANY_OBJECT or not _follows_from_another(place, errors, sources):
            by_cause.setdefault(advice or messages, (place, f"{part}\n{advice}" if advice else part))
    parts = [part for _, part in sorted(by_cause.values())]
    if len(errors) > len(parts):
        parts.append(f"Further lines with errors, which may repeat or follow from these: {len(errors) - len(parts)}.")
    if not parts:  # no error names a line, so show how the log ends
        remark = re.compile(r":\d+:\d+: (missed|optimized|remark|warning)")
        plain = re.sub(r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)*", "", log)  # as of a full disk
        parts.append("\n".join([line for line in plain.splitlines() if not remark.search(line)][-20:]))
    return "\n\n".join(parts)
