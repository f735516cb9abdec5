"""Writes files so that a reader, or a crash, never meets half of one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str], *, follow_symlinks: bool = False) -> Iterator[Path]:
    """A path to write to, with the suffix of ``path``. It replaces ``path`` if the block ends without an error."""
    target = Path(path).resolve() if follow_symlinks else Path(path)
    draft = target.with_name(f".operant-{os.urandom(8).hex()}{Path(path).suffix}")
    try:
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno is None or str(error.filename or draft) != str(draft):
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None  # the caller never heard of the draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
