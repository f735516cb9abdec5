"""The mark that tells a per-world Python function from one that takes whole batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def batched(function: _Function) -> _Function:
    """Mark a Python policy or callback as taking whole batches, with a leading axis for the worlds.

    It goes on a function, on a callable class or on that class's ``__call__``.
    """
    if not callable(function):
        raise TypeError(f"operant.batched marks a function or a callable class, but this is {function!r:.200}")
    try:
        function.__operant_batched__ = True  # type: ignore[attr-defined]
    except (AttributeError, TypeError):  # a bound method, a built-in or a frozen dataclass
        return batched(functools.partial(function))  # type: ignore[return-value]
    return function


def is_batched(function: Any) -> bool:
    """Whether ``function``, or what it calls as a ``functools.partial``, was marked by ``batched``."""
    if any(getattr(owner, "__operant_batched__", False) is True for owner in (function, type(function).__call__)):
        return True
    return isinstance(function, functools.partial) and is_batched(function.func)
