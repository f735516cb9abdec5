"""Calls a policy or callback in the way that it expects, for one world or for a batch."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np

from operant.engine import ArgumentError, batched, is_batched
from operant.engine.arguments import seed_bits, world_seeds
from operant.orbital._physics.stages import DeriveSeeds
from operant.orbital._scenario.checks import Array, Batch, lead, shaped
from operant.orbital._scenario.records import Side
from operant.orbital._scenario.tree import row_of, stack, unstack

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Added to a seed for each further source of noise that draws on it.
SALT = 0x632BE59BD9B4F


class Purpose(IntEnum):
    """What a seed is for. Each side has its own for each, at every step."""

    SENSOR = 0
    POLICY = 2
    POLICY_START = 4
    BELIEF = 6
    BELIEF_START = 8

    def of(self, side: Side) -> int:
        return self + (side is Side.BANDIT)


class Seeds:
    """An argument that reaches a batched function as an array, and any other as a Python integer."""

    def __init__(self, bits: Array) -> None:
        self.bits = bits

    @classmethod
    def derived(cls, keys: Array, step: Array, purpose: int) -> Seeds:
        bits = np.empty(len(keys), np.uint64)
        DeriveSeeds(keys, step, purpose, bits)._run_all(len(keys))
        return cls(bits)

    @classmethod
    def given(cls, seed: Any, batch: Batch) -> Seeds:
        return cls(np.array([seed_bits(seed)], np.uint64) if batch is None else world_seeds(seed, batch)[0])

    def salted(self, times: int) -> Seeds:
        return Seeds(self.bits + np.uint64(times * SALT % 2**64))


def batch_of(seed: Any) -> Batch:
    """How many seeds there are, or ``None`` for one on its own."""
    if isinstance(seed, str | bytes) or not hasattr(seed, "__len__") or getattr(seed, "ndim", 1) == 0:
        return None
    if not len(seed):
        raise ArgumentError("seed must be an integer or a sequence of them, but the sequence is empty")
    return len(seed)


def native(method: _Function) -> _Function:
    """Mark a ``__call__`` of ours. It takes one world or a batch, and a kernel may run its equivalent."""
    method.native = True  # type: ignore[attr-defined]
    return batched(method)


def is_native(function: Any) -> bool:
    """False for a subclass that overrides ``__call__``."""
    return getattr(type(function).__call__, "native", False) is True


def call(
    function: Any, batch: Batch, arguments: tuple[Any, ...], tidy: Callable[[Any, Batch], Any], rows: Any = None
) -> Any:
    """``tidy(function(*arguments), batch)``, whether or not the function takes batches.

    ``tidy`` checks a result. If ``rows`` marks only some worlds, the others' results may be anything.
    """
    whole = is_batched(function)
    if batch is None and (not whole or is_native(function)):
        return tidy(function(*(int(a.bits[0]) if isinstance(a, Seeds) else a for a in arguments)), None)
    if batch is None:
        arguments = tuple(a if isinstance(a, Seeds) or _is_shared(a) else stack([a]) for a in arguments)
        return row_of(call(function, 1, arguments, tidy), 0)
    if whole:
        return tidy(function(*(a.bits.view(np.int64) if isinstance(a, Seeds) else a for a in arguments)), batch)

    columns = [a.bits.tolist() if isinstance(a, Seeds) else unstack(a, batch) for a in arguments]
    results = {}
    for i in range(batch) if rows is None or not rows.any() else np.flatnonzero(rows).tolist():
        try:
            results[i] = tidy(function(*[column[i] for column in columns]), None)
        except Exception as error:
            if batch > 1:
                error.add_note(f"This was in world {i} of {batch}.")
            raise
    filler = next(iter(results.values()))
    return stack([results.get(i, filler) for i in range(batch)])


def _is_shared(argument: Any) -> bool:
    return isinstance(argument, Side) or hasattr(argument, "build_kernel")


def checked_dv(command: Any, shape: tuple[int, int], batch: Batch, name: str) -> Array:
    """A command's velocity changes, with the batch axis. One without it holds for every world."""
    dv = shaped(getattr(command, "dv", command), name, (*lead(batch), *shape), shape, rule=None)
    if not np.isfinite(dv).all():
        place = np.argwhere(~np.isfinite(dv))[0].tolist()
        world = f" in world {place[0]}" if len(place) == 3 else ""
        raise ArgumentError(f"{name} must be finite, but vehicle {place[-2]}{world} has {dv[tuple(place[:-1])]}")
    return np.array(np.broadcast_to(dv, (*lead(batch), *shape)) if batch else dv, np.float64)
