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
    """Return a copy of a batch's normalization statistics.

    Parameters
    ----------
    envs : environment, adapter or BatchedEngine
        One that was made from a description with ``operant.wrappers.Normalize`` in it.

    Returns
    -------
    dict
        A flat dict of arrays that ``np.savez`` can store. It has ``version``, which is 1, and a ``count``, ``mean``
        and ``variance`` under each of ``observation/`` and ``return/``. The agent's name and the keys of a nested
        observation come in between, as in ``observation/red/image/mean``.

    Examples
    --------
    >>> import numpy as np
    >>> import operant
    >>> from operant.wrappers import Normalize, get_statistics
    >>> envs = operant.make(Normalize("Pendulum-v1"), 256, seed=0)
    >>> obs, info = envs.reset()
    >>> np.savez("statistics.npz", **get_statistics(envs))
    >>> with np.load("statistics.npz") as stored:
    ...     for_scoring = Normalize("Pendulum-v1", statistics=stored, frozen=True)
    >>> get_statistics(operant.make(for_scoring))["observation/mean"].shape
    (3,)
    """
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        return {"version": VERSION} | {key: field.view[0].copy() for key, field in _fields(normalizer).items()}


def set_statistics(envs: object, statistics: Mapping[str, Any]) -> None:
    """Replace a batch's normalization statistics.

    Parameters
    ----------
    envs : environment, adapter or BatchedEngine
        One that was made from a description with ``operant.wrappers.Normalize`` in it.
    statistics : dict
        What ``operant.wrappers.get_statistics`` returned for a batch of any size with the same spaces.
    """
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        write_statistics(normalizer, copy_statistics(statistics, ArgumentError), ArgumentError)
        scheduler.refresh(True)


def freeze(envs: object, frozen: bool = True) -> None:
    """Stop a batch's normalization statistics from updating, or let them update again.

    A batch that is frozen before it has any statistics leaves observations and rewards as they are.

    Parameters
    ----------
    envs : environment, adapter or BatchedEngine
        One that was made from a description with ``operant.wrappers.Normalize`` in it.
    frozen : bool
        True stops the updates, and false resumes them.
    """
    scheduler, normalizer = _normalizer_of(envs)
    with scheduler:
        normalizer.frozen = Boolean().check(frozen, "frozen", ArgumentError)
