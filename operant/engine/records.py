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
    """What became of a command: the ``reason_code`` of its ``Receipt``.

    | Member | Code | Accepted | Meaning |
    |---|---|---|---|
    | ``Applied`` | 0 | Yes | The value was set. |
    | ``QueueFull`` | -6 | No | The world had already taken as many commands as it can in one step. |
    | ``Stale`` | -7 | Yes | Its ``expires_after_tick`` had passed. |
    | ``TickRollback`` | -8 | Yes | The world's step failed, and was undone. |
    | ``TickDisabled`` | -16 | No | The world is disabled, after three failures in a row. |
    | ``UnsupportedCommand`` | -21 | No | It is not a ``SetField``. |
    | ``NotApplied`` | -22 | No | The field is unknown or static, or there is no such cell or component. |
    """

    Applied = 0
    QueueFull = -6
    Stale = -7
    TickRollback = -8
    TickDisabled = -16
    UnsupportedCommand = -21
    NotApplied = -22


@dataclass(frozen=True)
class Receipt:
    """What became of one command.

    Attributes
    ----------
    accepted : bool
        Whether the command entered the world's queue. It may still have expired, or been undone.
    reason_code : Reason
        Whether it was applied, and if not, why.
    applied_tick_id : int
        The tick in which it was applied, or 0 if it was not.
    command_index : int
        Its place in the list of commands that its world was given.
    """

    accepted: bool
    reason_code: Reason
    applied_tick_id: int
    command_index: int


@dataclass(frozen=True)
class WorldMetrics:
    """What one world's step cost.

    The times are in microseconds, and are ``None`` unless the engine has ``profile=True``. Everything after
    ``memory_bytes`` is kept only for worlds that take commands, and the counts run from the world's last reset.

    Attributes
    ----------
    total_us : float or None
        The time of the kernel's step.
    memory_bytes : int
        The size of one world's fields.
    command_processing_us : float or None
        The part of the time that went to commands.
    propagator_us : tuple of (str, float), or None
        Each propagator's name, and its part of the time.
    snapshot_publish_us : float or None
        The rest of the time, which goes to work such as copying fields.
    queue_full_rejections : int
        The commands that were rejected because the queue was full.
    tick_disabled_rejections : int
        The commands that were rejected because the world was disabled.
    rollback_events : int
        The steps that failed and were undone.
    tick_disabled_transitions : int
        How many times the world became disabled.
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
    """Facts about one row of observations, which ``BatchedEngine.observe_all`` returns.

    Attributes
    ----------
    tick_id : int
        The world's tick when it was observed.
    coverage : float
        The share of the row's values that are valid, which is the mean of its mask.
    age_ticks, parameter_version : int
        Always 0. They are here for programs that were written for murk.
    world_generation_id : int
        Equal to ``tick_id``, and here for the same reason.
    """

    tick_id: int
    age_ticks: int
    coverage: float
    world_generation_id: int
    parameter_version: int


@dataclass(frozen=True, eq=False)
class BatchResult:
    """The result of one step of a ``BatchedEngine``. The arrays are yours to keep.

    Attributes
    ----------
    tick_ids : int64 array, shape (num_worlds,)
        The number of steps since each world's reset.
    rewards : float32 array, shape (num_worlds,)
        The rewards. With several agents, the shape is (num_worlds, agents).
    terminated, truncated : bool arrays, shape (num_worlds,)
        Gymnasium's flags. They stay set until the world is reset.
    metrics : sequence of WorldMetrics
        One for each world. Like the receipts, each becomes a Python object only when you read it.
    receipts : sequence of lists of Receipt
        For each world, one for each of its commands. Those that overflowed the queue come first, then those that had
        expired, and then the rest in the order in which commands are applied.
    """

    tick_ids: NDArray[np.int64]
    metrics: Sequence[WorldMetrics]
    rewards: NDArray[np.float32]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    receipts: Sequence[list[Receipt]]


@dataclass(frozen=True, eq=False)
class Simulation:
    """The result of ``simulate``. The arrays are yours to keep.

    With several agents, ``returns``, ``terminated``, ``truncated``, ``observations`` and the recorded rewards and
    observations are dicts by agent.

    Attributes
    ----------
    returns : float64 array, shape (num_worlds,)
        The discounted sum of the rewards in this call.
    lengths : int64 array, shape (num_worlds,)
        The number of steps that each world took in this call, up to the end of its episode.
    terminated, truncated : bool arrays, shape (num_worlds,)
        The flags after the last step.
    observations : array, dict or tuple of arrays, or None
        The observations after the last step. It is ``None`` if the worlds have no observation of their own, or need
        ``centres`` for it.
    recorded : dict of arrays
        Each recorded name's values after each step, with shape ``(steps, num_worlds, ...)``.
    """

    returns: Any
    lengths: NDArray[np.int64]
    terminated: Any
    truncated: Any
    observations: Any
    recorded: dict[str, Any]


class EpisodeStats(NamedTuple):
    """Statistics of the episodes that have ended, which ``episode_stats`` returns.

    Attributes
    ----------
    count : int
        The number of episodes.
    mean_return : float, or a dict of them by agent
        The mean of their undiscounted returns, or NaN if there are no episodes.
    mean_length : float
        The mean of their numbers of steps, or NaN if there are no episodes.
    """

    count: int  # type: ignore[assignment]
    mean_return: Any  # a float, or a dict of them by agent
    mean_length: float
