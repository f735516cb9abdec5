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


def warn(message: str) -> None:
    """Warn at the user's line: the first that is outside Operant and the wrappers around its environments."""
    level = 2
    for frame in callers():
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("operant", "gymnasium", "pettingzoo"):
            break
        level += 1
    warnings.warn(message, stacklevel=level)
