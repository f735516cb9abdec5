"""Finds the environments and other objects that a command line names."""

from __future__ import annotations

import contextlib
import functools
import pkgutil
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from operant.cli._messages import describe
from operant.cli._options import environment

OBJECT = "MODULE:NAME or FILE.py:NAME"
ANY_ENV_HELP = f"the environment: an id, FILE.pyx, FILE.pyx:Class, {OBJECT}"

Files = dict[Path, dict[str, Any]]  # the globals of each file that has been run


def names_an_object(text: str) -> bool:
    return bool(re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+(\.\w+)*", text, re.DOTALL))


def names_python_code(env: str) -> bool:
    return names_an_object(env) and ".pyx:" not in env.lower()


@contextlib.contextmanager
def loading(what: str) -> Iterator[None]:
    """Whatever stops the user's file from running is bad input, even if it asks to exit."""
    try:
        yield
    except (Exception, SystemExit) as error:
        name = type(error).__name__
        raise ValueError(f"{what} cannot be loaded: {name}: {describe(error).removeprefix(f'{name}: ')}") from error


def load_object(text: str, what: str, files: Files) -> Any:
    """A file runs once, and under a name that cannot be imported, so that Ray's workers are sent its code."""
    if not names_an_object(text):
        raise ValueError(f"{what} must be {OBJECT}, but is {text!r:.200}")
    source, _, name = text.rpartition(":")
    with loading(f"{what} {text}"):
        path = Path(source).resolve() if source.endswith(".py") else None
        if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
            sys.path.insert(0, folder)
        if path is None:
            return pkgutil.resolve_name(text)
        if path not in files:
            files[path] = runpy.run_path(str(path), run_name=f"operant_run_{len(files)}")
        first, *rest = name.split(".")
        if first not in files[path]:
            raise AttributeError(f"the file defines no {first}")
        return functools.reduce(getattr, rest, files[path][first])


def load_env(text: str, files: Files) -> Any:
    """The id itself, a kernel, or whatever a module or a Python file has under this name."""
    return load_object(text, "ENV", files) if names_python_code(text) else environment(text)
