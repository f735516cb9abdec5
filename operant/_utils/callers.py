"""Looks at who has called us, where another library gives no other way to tell."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Iterator
from types import FrameType


def callers() -> Iterator[FrameType]:
    """The Python frames above that of the function which calls this, innermost first."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1).f_back))


def warn(message: str, skipped: tuple[str, ...] = ("operant", "gymnasium", "pettingzoo")) -> None:
    """Warn at the user's line: the first that is outside the ``skipped`` packages."""
    level, prefixes = 2, tuple(f"{package}." for package in skipped)
    for frame in callers():
        if not f"{frame.f_globals.get('__name__')}.".startswith(prefixes):
            break
        level += 1
    warnings.warn(message, stacklevel=level)
