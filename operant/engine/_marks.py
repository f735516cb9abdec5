"""The mark that tells a per-world Python function from one that takes whole batches."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def batched(function: _Function) -> _Function:
    """Mark a Python policy or callback as taking a whole batch at once, with the world as the first axis.

    Without the mark, Operant calls it once for each world, which is much slower. Use it as a decorator.

    Parameters
    ----------
    function : callable
        A function, a callable class, or such a class's ``__call__``.

    Returns
    -------
    callable
        The same object. One that cannot be marked, such as a bound method, is wrapped in a ``functools.partial``.
    """
    if not callable(function):
        raise TypeError(f"operant.batched marks a function or a callable class, but this is {function!r:.200}")
    try:
        function.__operant_batched__ = True  # type: ignore[attr-defined]
    except (AttributeError, TypeError):  # a bound method, a built-in or a frozen dataclass
        return batched(functools.partial(function))  # type: ignore[return-value]
    return function


def is_batched(function: Any) -> bool:
    """Return whether ``operant.batched`` marked ``function``, or the function inside a ``functools.partial``."""
    if any(getattr(owner, "__operant_batched__", False) is True for owner in (function, type(function).__call__)):
        return True
    return isinstance(function, functools.partial) and is_batched(function.func)
