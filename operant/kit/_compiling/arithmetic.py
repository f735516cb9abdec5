"""The lines on which C's arithmetic may give another answer than Python's."""

from __future__ import annotations

from typing import NamedTuple


class Arithmetic(NamedTuple):
    """One operator on one line. ``file`` is relative to the .pyx file's folder."""

    file: str
    line: int
    source: str
    operator: str
    problem: str
    remedy: str
