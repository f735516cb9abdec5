"""Reads, writes and freezes the statistics of a batch under ``Normalize``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Boolean, must_be, real_array
from operant.engine import ArgumentError, BatchedEngine, BatchError
from operant.engine.internal import Field, Scheduler, scheduler_of
from operant.wrappers._normalizer import Normalizer

VERSION = 1


def _fields(normalizer: Normalizer) -> dict[str, Field]:
    return {
        f"{moments.name}/{part}": moments.fields[part]
        for moments in normalizer.moments
        for part in ("count", "mean", "variance")
    }


def copy_statistics(statistics: object, error: type[BatchError]) -> dict[str, NDArray[Any]]:
    """Read-only arrays, if they are statistics of a version that is known."""
    if not isinstance(statistics, Mapping) or "version" not in statistics:
        raise error(must_be("statistics", "the dict that get_statistics returns", statistics))
    arrays = {key: np.array(real_array(statistics[key], f"statistics[{key!r}]", error)) for key in statistics}
    if arrays["version"].tolist() != VERSION:
        raise error(f"the statistics' version must be {VERSION}, but is {arrays['version']!s:.80}")
    for array in arrays.values():
        array.flags.writeable = False
    return arrays


def write_statistics(normalizer: Normalizer, statistics: Mapping[str, Any], error: type[BatchError]) -> None:
    """Write copied statistics, or none of them."""
    fields = _fields(normalizer)
    if set(statistics) != {"version", *fields}:
        raise error(f"statistics must have the keys {['version', *fields]}, but has {list(statistics)!r:.400}")
    for key, field in fields.items():
        if statistics[key].shape != field.shape:
            raise error(f"statistics[{key!r}] must have shape {field.shape}, but has {statistics[key].shape}")
    checked = {key: field.checked(statistics[key], error=error) for key, field in fields.items()}
    for key, field in fields.items():
        field.view[0] = checked[key]
    for moments in normalizer.moments:
        moments.fields["deferred"].view[...] = 0


def _normalizer_of(envs: object) -> tuple[Scheduler, Normalizer]:
    inner = getattr(envs, "unwrapped", envs)
    inner = getattr(inner, "envs", inner)  # the adapters that hold a batch
    engine = getattr(inner, "engine", inner)
    if isinstance(engine, BatchedEngine):
        scheduler = scheduler_of(engine)
        if isinstance(normalizer := scheduler.layout.wrapping.batch_wrapper, Normalizer):
            return scheduler, normalizer
    raise ArgumentError(must_be("envs", "an environment or engine that was made from Normalize(...)", envs))


def get_statistics(envs: object) -> dict[str, Any]:
    """A copy of the statistics of an environment or engine under ``Normalize``. ``np.savez`` stores it.

    Besides ``version`` it has a ``count``, ``mean`` and ``variance`` under ``observation/`` and ``return/``.
    The agent and the keys of a leaf come in between, where there are any.
    """
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        return {"version": VERSION} | {key: field.view[0].copy() for key, field in _fields(normalizer).items()}


def set_statistics(envs: object, statistics: Mapping[str, Any]) -> None:
    """Replace them by what ``get_statistics`` gave for the same spaces, in a batch of any size."""
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        write_statistics(normalizer, copy_statistics(statistics, ArgumentError), ArgumentError)
        scheduler.refresh(True)


def freeze(envs: object, frozen: bool = True) -> None:
    """Stop the statistics from updating, or with ``False`` let them go on."""
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        normalizer.frozen = Boolean().check(frozen, "frozen", ArgumentError)
