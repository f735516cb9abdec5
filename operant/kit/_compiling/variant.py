"""The ways in which one source can be built."""

from __future__ import annotations

from typing import NamedTuple


class Variant(NamedTuple):
    """The default is the fast build."""

    bounds_checks: bool = False  # for `check`: a hook's bad index goes to sys.unraisablehook
    sanitize: bool = False  # with AddressSanitizer
    debug: bool = False  # for a person: a bad index raises, and gdb sees the source
