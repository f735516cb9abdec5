"""Errors and warnings as plain lines."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import threading
import traceback
import warnings
from pathlib import Path

import operant
from operant._utils.terminal import printable

DEBUG = "OPERANT_DEBUG"
_GYMNASIUMS_COLOUR = re.compile(r"\A\x1b\[3\dm(?:WARN: |ERROR: |DEPRECATE: )(.*)\x1b\[0m\Z", re.DOTALL)
_LOADED_FUNCTION = re.compile(r"\w+_[0-9a-f]{12}\.(.+)")  # in a module that `operant.load` named
_QUOTED_TRACEBACK = re.compile(r"^.*Traceback \(most recent call last\):\n(?: .*\n)*", re.MULTILINE)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def describe(error: BaseException) -> str:
    """Its message, after its type unless that is one of the usual ones for bad input."""
    message = _QUOTED_TRACEBACK.sub("", _message(error))  # as from another process
    if message and isinstance(error, operant.BatchError | OSError | TypeError | ValueError | ImportError):
        return message
    return f"{type(error).__name__}: {message}".removesuffix(": ")


def is_library(file: Path) -> bool:
    ours_or_pythons = any(file.is_relative_to(Path(module.__file__ or "").parent) for module in (operant, traceback))
    return ours_or_pythons or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _users_line(error: BaseException) -> str:
    """The last line of the user's own code that ran before the error, or before what caused it."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    frames = [frame for link in chain for frame in traceback.extract_tb(link.__traceback__)]
    for frame in reversed(frames):
        if loaded := _LOADED_FUNCTION.fullmatch(frame.name):  # whose file is named without its folder
            return f"{frame.filename}, line {frame.lineno}, in {loaded[1]}"
        if os.path.exists(frame.filename) and not is_library(Path(frame.filename).absolute()):
            function = "" if frame.name == "<module>" else f", in {frame.name}"
            return f"{frame.filename}, line {frame.lineno}{function}"
    return ""


def _debugging() -> bool:
    return os.environ.get(DEBUG, "") not in ("", "0")


def _located(error: BaseException) -> str:
    place = "" if _debugging() else _users_line(error)
    return f"{describe(error)} ({place}; {DEBUG}=1 shows more)" if place else describe(error)


def _print(kind: str, text: str, error: BaseException | None) -> None:
    if error is not None and _debugging():
        traceback.print_exception(error)
    separator = "\n" if isinstance(error, operant.CompileError) else " "  # which quotes the source
    print(f"operant: {kind}:", separator.join(map(printable, text.split("\n"))), file=sys.stderr)


def _with_notes(error: BaseException) -> str:
    text = _located(error)
    if (unknown := re.match(r"unknown environment '([^']+)'", text)) and os.path.isfile(f"{unknown[1]}.pyx"):
        text = f"{unknown[0]}. For the file, write {unknown[1]}.pyx."
    if notes := [note for note in getattr(error, "__notes__", ()) if "\n" not in note]:  # the rest are tracebacks
        text = " ".join([text.rstrip(".") + ".", *notes])
    return text


def error_text(error: BaseException) -> str:
    """What ``print_error`` would say, for another process to print. A traceback that is asked for is printed now."""
    if _debugging():
        traceback.print_exception(error)
    return _with_notes(error)


def print_error(error: BaseException | str) -> None:
    """One line, with the place in the user's code and any notes that were added to the exception."""
    if isinstance(error, str):
        _print("error", error, None)
    else:
        _print("error", _with_notes(error), error)


def print_warning(text: str, cause: BaseException | None = None) -> None:
    _print("warning", _GYMNASIUMS_COLOUR.sub(r"\1", text), cause)


def _print_uncaught(where: str, error: BaseException | None) -> None:
    try:
        if error is not None and not isinstance(error, SystemExit):
            print_warning(f"{where} failed: {_located(error)}", error)
    except Exception:  # Python is shutting down, and has taken these modules apart
        return


def make_warnings_plain(stack: contextlib.ExitStack) -> None:
    """Until the stack is closed, give one line to a warning, and to an exception that nothing can catch."""
    for module, name, hook in (
        (warnings, "showwarning", lambda message, *_, **__: print_warning(str(message))),
        (sys, "unraisablehook", lambda failure: _print_uncaught("a finalizer or a callback", failure.exc_value)),
        (threading, "excepthook", lambda failure: _print_uncaught("a thread", failure.exc_value)),
    ):
        stack.callback(setattr, module, name, getattr(module, name))
        setattr(module, name, hook)
