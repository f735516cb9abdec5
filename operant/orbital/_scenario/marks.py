"""Tells the family's own callables, which a kernel can replace with compiled stages, from a user's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from operant.engine import batched

_Function = TypeVar("_Function", bound=Callable[..., Any])

_METHODS: set[object] = set()


def built_in(method: _Function) -> _Function:
    """Mark a ``__call__`` of ours. It takes one world or a batch, and leaves its arguments alone."""
    _METHODS.add(method)
    return batched(method)


def is_built_in(function: object) -> bool:
    """False for a subclass that overrides ``__call__``."""
    return type(function).__call__ in _METHODS
