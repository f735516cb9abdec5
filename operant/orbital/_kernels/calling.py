"""Calls a policy or callback in the way that it expects, for one world or for a batch."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np

from operant.engine import ArgumentError, is_batched
from operant.engine.arguments import seed_bits, world_seeds
from operant.orbital._kernels.copying import copy_out
from operant.orbital._kernels.telemetry import each_world
from operant.orbital._scenario.checks import Array, Batch
from operant.orbital._scenario.marks import is_built_in
from operant.orbital._scenario.records import Actions, EnvState, Side
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.tree import Record, map_children, row_of, stack, unstack

# Takes a function's result and the batch that it is for, and returns the result in its checked form.
Check = Callable[[Any, Batch], Any]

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
        return self + (1 if side is Side.BANDIT else 0)


class Seeds:
    """An argument that reaches a batched function as an array, and any other as a Python integer."""

    def __init__(self, bits: Array) -> None:
        self.bits = bits

    @classmethod
    def given(cls, seed: Any, batch: Batch) -> Seeds:
        return cls(np.array([seed_bits(seed)], np.uint64) if batch is None else world_seeds(seed, batch)[0])

    def salted(self, times: int) -> Seeds:
        return Seeds(self.bits + np.uint64(times * SALT % 2**64))

    def argument(self, batch: Batch) -> int | Array:
        return int(self.bits[0]) if batch is None else self.bits.view(np.int64).copy()


def batch_of(seed: Any) -> Batch:
    """How many seeds there are, or ``None`` for one on its own."""
    if isinstance(seed, str | bytes) or not hasattr(seed, "__len__") or getattr(seed, "ndim", 1) == 0:
        return None
    if not len(seed):
        raise ArgumentError("seed must be an integer or a sequence of them, but the sequence is empty")
    return len(seed)


_SHARED = (type(None), int, float, str, np.number, np.bool_, Seeds, Scenario)  # nobody can change these


def private_copy(value: Any) -> Any:
    """A deep copy for a user's function to keep or change. A part that cannot be copied, such as a lock, is shared."""
    try:
        return _copy_parts(value)
    except RecursionError:  # containers that hold each other
        return copy.deepcopy(value)


def _copy_parts(value: Any) -> Any:
    if isinstance(value, _SHARED) or type(value) is object:  # the last is a sentinel
        return value
    if type(value) in (EnvState, Actions):
        return copy_out(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter(map(_copy_parts, value.flat), object, value.size).reshape(value.shape)
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) not in (dict, list, tuple) and not isinstance(value, Record):
        with contextlib.suppress(Exception):  # a class refuses with any error that it likes
            return copy.deepcopy(value)
    return map_children(_copy_parts, value)


def call(function: Any, batch: Batch, arguments: tuple[Any, ...], check: Check, rows: Array | None = None) -> Any:
    """``check(function(*arguments), batch)``, whether or not the function takes batches.

    A user's function gets copies. If ``rows`` marks only some worlds, the others' results may be anything.
    """
    if batch is not None and not is_batched(function):
        results = call_each(function, batch, arguments, check, rows)
        filler = next(iter(results.values()))
        return stack([results.get(i, filler) for i in range(batch)])
    if batch is None and is_batched(function) and not is_built_in(function):
        arguments = tuple(a if isinstance(a, Seeds | Side | Scenario) else stack([a]) for a in arguments)
        return row_of(call(function, 1, arguments, check), 0)
    if not is_built_in(function):
        arguments = private_copy(arguments)
    return check(function(*(a.argument(batch) if isinstance(a, Seeds) else a for a in arguments)), batch)


def call_each(
    function: Any, batch: int, arguments: tuple[Any, ...], check: Check, rows: Array | None
) -> dict[int, Any]:
    """The checked results, by world, of a function that takes one world at a time."""
    columns = [a.bits.tolist() if isinstance(a, Seeds) else unstack(private_copy(a), batch) for a in arguments]
    worlds = np.flatnonzero(rows).tolist() if rows is not None and rows.any() else range(batch)
    results = {}
    with each_world(batch) as focus:
        for i in worlds:
            focus.world = i
            try:
                results[i] = check(function(*[column[i] for column in columns]), None)
            except Exception as error:
                if batch > 1:
                    error.add_note(f"This was in world {i} of {batch}.")
                raise
    return results
