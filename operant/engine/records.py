"""What a batch's calls return. Records for single worlds are made only when they are read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


class PerWorld(Sequence[T]):
    """A sequence whose items are made on demand."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._rows, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._make(row) for row in self._rows[index]]
        return self._make(self._rows[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)

    def __repr__(self) -> str:
        return f"<{len(self)} records, the first {self[0]!r}>"


@dataclass(frozen=True)
class WorldMetrics:
    """What one world's step cost. ``total_us`` times the kernel's step, and needs ``profile=True``."""

    total_us: float | None
    memory_bytes: int


@dataclass(frozen=True)
class ObsMetadata:
    """About one row of observations. ``coverage`` is the share of its values that are valid."""

    tick_id: int
    age_ticks: int
    coverage: float
    world_generation_id: int
    parameter_version: int


@dataclass(frozen=True, eq=False)
class BatchResult:
    """One step of every world. The arrays are the caller's to keep.

    Attributes
    ----------
    tick_ids : int64 array, shape (num_worlds,)
        Steps since each world's reset.
    metrics : sequence of WorldMetrics
    rewards : float32 array, shape (num_worlds,), or (num_worlds, agents) with several agents
    terminated, truncated : bool arrays, shape (num_worlds,)
    """

    tick_ids: NDArray[np.int64]
    metrics: Sequence[WorldMetrics]
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class EpisodeStats(NamedTuple):
    """Episodes that have ended. The means are NaN if there are none."""

    count: int  # type: ignore[assignment]
    mean_return: Any  # a float, or a dict of them by agent
    mean_length: float
