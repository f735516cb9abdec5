"""Says so when Cython's private names are no longer those that our stages use."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path

from operant._utils.c_file import UnknownCythonError

PASSES_RAN = "/* Operant's stages have run. */"  # which they write into the C

_PASSES = Path(__file__).with_name("passes")


@contextlib.contextmanager
def using_cythons_internals() -> Iterator[None]:
    """Explain a name that is gone, or a call that no longer fits, if it was one of our stages that met it."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        if Path(traceback.extract_tb(error.__traceback__)[-1].filename).parent != _PASSES:
            raise
        raise UnknownCythonError(f"{type(error).__name__}: {error}") from error


def check_passes_ran(c_file: Path) -> None:
    if PASSES_RAN not in c_file.read_text(encoding="utf-8"):
        raise UnknownCythonError("it has skipped the stages that guard a kernel")
