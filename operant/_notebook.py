"""The ``%%operant`` cell magic. IPython is imported only by those who are already running it, the kit on first use."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import linecache
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from operant._utils.files import write_bytes
from operant._utils.validation import unknown

_OPTIONS = ("--check", "--debug")


def load_ipython_extension(shell: Any) -> None:
    """What ``%load_ext operant`` calls."""

    def operant(line: str, cell: str) -> None:
        """Compile a cell of Cython as ``operant.load`` does a file, and define its public names in the notebook.

        %%operant [--check] [--debug]

        --check  Then run operant.check on each kernel of the cell, and print the report.
        --debug  Compile with debug=True, so that a bad index raises.
        """
        _run_cell(shell, line.partition("#")[0].split(), cell)

    shell.register_magic_function(operant, "cell")


def add_magic_if_in_ipython() -> None:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if get_ipython and (shell := get_ipython()) is not None:
        load_ipython_extension(shell)


def _run_cell(shell: Any, options: list[str], cell: str) -> None:
    from IPython.core.error import UsageError

    from operant.kit import CompileError, load

    for option in options:
        if option not in _OPTIONS:
            raise UsageError(f"%%operant got an {unknown('option', option, _OPTIONS)}")
    path = _save(cell)
    with _briefly(CompileError, path), _warnings_of_the_cell(path):
        module = load(path, debug="--debug" in options)
    shell.push({name: value for name, value in vars(module).items() if not name.startswith("_")})
    if "--check" in options:
        _check(module, path)


def _check(module: ModuleType, path: Path) -> None:
    from operant.engine import BatchError
    from operant.kit import check
    from operant.kit.internal import kernels_in

    with _briefly(BatchError, path):
        for kernel in kernels_in(module):
            print(_in_terms_of_the_cell(str(check(kernel)), path))


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="operant-cells-")


def _save(cell: str) -> Path:
    """The name follows the text, so that its build is found again. A new folder makes the module run again."""
    text = f"# %%operant\n{cell}".encode()  # in the place of the magic's own line, so that the numbers agree
    path = Path(tempfile.mkdtemp(dir=_folder().name), f"cell_{hashlib.sha256(text).hexdigest()[:6]}.pyx")
    write_bytes(path, text)
    return path


def _in_terms_of_the_cell(text: str, path: Path) -> str:
    text = text.replace(str(path), path.name)
    return text.replace(f"{path.name}:", "cell line ").replace(path.name, "this cell")


@contextlib.contextmanager
def _briefly(kind: type[Exception], path: Path) -> Iterator[None]:
    """An error of this kind says where the fault is, so a traceback through Operant would only bury that."""
    try:
        yield
    except kind as error:
        lines = [f"{type(error).__name__}: {_in_terms_of_the_cell(str(error), path)}"]
        vars(error)["_render_traceback_"] = functools.partial(list, lines)  # IPython shows this in its place
        raise


@contextlib.contextmanager
def _warnings_of_the_cell(path: Path) -> Iterator[None]:
    """Show warnings without the temporary file's name. The user's filters decide, as ever, which are shown."""
    show = warnings.showwarning

    def show_briefly(message: Any, category: type[Warning], filename: str, lineno: int, *others: Any) -> None:
        if filename != str(path):
            return show(message, category, filename, lineno, *others)
        words = str(message).removeprefix(f"{path.name}:{lineno}: ")
        source = linecache.getline(filename, lineno).strip()
        print(f"{category.__name__}: cell line {lineno}: {words}\n    {source}", file=sys.stderr)

    warnings.showwarning = show_briefly  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show
