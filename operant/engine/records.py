"""What a batch's calls return. Records for single worlds are made only when they are read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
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


class Reason(IntEnum):
    """What became of a command."""

    Applied = 0
    QueueFull = -6
    Stale = -7
    TickRollback = -8
    TickDisabled = -16
    UnsupportedCommand = -21
    NotApplied = -22


@dataclass(frozen=True)
class Receipt:
    """The answer to the command at ``command_index`` in its world's list. The tick is 0 unless it was applied."""

    accepted: bool
    reason_code: Reason
    applied_tick_id: int
    command_index: int


@dataclass(frozen=True)
class WorldMetrics:
    """What one world's step cost. The times are in microseconds, and ``None`` without ``profile=True``.

    ``total_us`` times the kernel's step. All that follows ``memory_bytes`` is kept for worlds that
    take commands: the parts of that time, and four counts since the last reset.
    """

    total_us: float | None
    memory_bytes: int
    command_processing_us: float | None = None
    propagator_us: tuple[tuple[str, float], ...] | None = None
    snapshot_publish_us: float | None = None
    queue_full_rejections: int = 0
    tick_disabled_rejections: int = 0
    rollback_events: int = 0
    tick_disabled_transitions: int = 0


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
    receipts : sequence of lists of Receipt
        For each world: the commands refused at admission, the expired ones, then the rest as applied.
    """

    tick_ids: NDArray[np.int64]
    metrics: Sequence[WorldMetrics]
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    receipts: Sequence[list[Receipt]]


@dataclass(frozen=True, eq=False)
class Simulation:
    """What ``simulate`` played. The arrays have a row for each world, and are the caller's to keep.

    Where ``step`` gives dicts by agent, so do ``returns``, ``terminated``, ``truncated`` and ``observations``.

    Attributes
    ----------
    returns : float64 array
        The discounted sum of this call's rewards.
    lengths : int64 array
        The steps that each world took in this call, before it ended.
    terminated, truncated : bool arrays
    observations
        The last ones. They are ``None`` for an engine whose worlds observe nothing by themselves.
    recorded : dict of arrays by name
        The values after each step, with time as the first axis.
    """

    returns: Any
    lengths: NDArray[np.int64]
    terminated: Any
    truncated: Any
    observations: Any
    recorded: dict[str, Any]


class EpisodeStats(NamedTuple):
    """Episodes that have ended. The means are NaN if there are none."""

    count: int  # type: ignore[assignment]
    mean_return: Any  # a float, or a dict of them by agent
    mean_length: float
