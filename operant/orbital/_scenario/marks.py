"""Decorators for the family's own callables, which a kernel tells from a user's and replaces with compiled stages."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from operant._utils.signatures import signature_of
from operant._utils.validation import refuse_jax_key
from operant.engine import ArgumentError, batched

_Function = TypeVar("_Function", bound=Callable[..., Any])

_METHODS: set[object] = set()


def seeded(function: _Function) -> _Function:
    """Let a function's ``seed`` also be passed as ``key``, which is orbitalgym's name for it, and refuse a JAX key."""
    place = list(signature_of(function).parameters).index("seed")

    @functools.wraps(function)
    def with_key(*arguments: Any, **keywords: Any) -> Any:
        if "key" in keywords:
            if "seed" in keywords or len(arguments) > place:
                raise TypeError(f"{function.__qualname__}() takes seed or key, which mean the same, but got both")
            keywords["seed"] = keywords.pop("key")
        seed = arguments[place] if len(arguments) > place else keywords.get("seed")
        if type(seed) is not int:
            refuse_jax_key(seed, ArgumentError)
        return function(*arguments, **keywords)

    return cast(_Function, with_key)


def built_in(method: _Function) -> _Function:
    """Mark a ``__call__`` of ours. It takes one world or a batch, and leaves its arguments alone.

    If it has a ``seed``, it is also ``seeded``.
    """
    if "seed" in signature_of(method).parameters:
        method = seeded(method)
    _METHODS.add(method)
    return batched(method)


def is_built_in(function: object) -> bool:
    """False for a subclass that overrides ``__call__``."""
    return type(function).__call__ in _METHODS
