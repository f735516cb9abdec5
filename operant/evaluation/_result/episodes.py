"""A run's episodes, as one array for each quantity."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from types import MappingProxyType
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant.evaluation._result.infos import InfoColumns
from operant.evaluation._result.successes import successes_by_agent


class EndReason:
    """The codes of the ``end_reason`` column, which index ``END_REASONS``."""

    TERMINATED, ENV_LIMIT, STEP_CAP, TIME_CAP, SKIPPED = range(5)


END_REASONS = "terminated", "env_limit", "step_cap", "time_cap", "skipped"
COLUMNS: dict[str, type[np.generic]] = {
    "index": np.int64,
    "seed": np.int64,
    "trial": np.int64,
    "steps": np.int64,
    "reward": np.float64,
    "terminated": np.bool_,
    "truncated": np.bool_,
    "success": np.int8,
    "end_reason": np.int8,
    "duration_s": np.float64,
    "predict_ms": np.float64,
    "step_ms": np.float64,
}
TIMINGS = "duration_s", "predict_ms", "step_ms"
_SUCCESS = False, True, None  # by code

Columns = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class EpisodeResult:
    """The record of one episode. Two records are equal if they agree in all but their timings and ``final_info``.

    Attributes
    ----------
    index : int
        The episode's place in the run, from 0.
    seed : int
        The seed that it was reset with.
    trial : int
        Its trial number, which is ``trial_index_base + index``.
    steps : int
        Its length.
    reward : float or dict
        Its undiscounted return. With several agents, a dict by agent.
    terminated : bool
        Whether it terminated.
    truncated : bool
        Whether it was truncated, by the environment or by the run.
    success : bool, dict or None
        The first of ``is_success``, ``success`` and ``task_success`` that the last step's info has, or ``None`` if it
        has none. In Operant's MiniGrid tasks, success is a positive return. If each agent reports its own, it is a
        dict by agent.
    end_reason : str
        The first of these that applies: ``"terminated"``; ``"env_limit"``, if the environment truncated it;
        ``"step_cap"``, for the run's ``max_episode_steps``; ``"time_cap"``, for ``max_episode``; and ``"skipped"``,
        for a key in the viewer.
    duration_s : float
        The wall time from its reset to its end, in seconds.
    predict_ms : float
        The mean milliseconds per step that its whole batch spent getting actions.
    step_ms : float
        The mean milliseconds per step that its whole batch spent in the environment.
    final_info : dict
        The last step's info as plain data, in which an array is a list. That of a PettingZoo environment has a dict
        for each agent.
    """

    index: int
    seed: int
    trial: int
    steps: int
    reward: Any
    terminated: bool
    truncated: bool
    success: Any
    end_reason: str
    duration_s: float = field(compare=False)
    predict_ms: float = field(compare=False)
    step_ms: float = field(compare=False)
    final_info: dict[str, Any] = field(default_factory=dict, compare=False)

    def __setstate__(self, values: list[Any]) -> None:
        """An older pickle ends before ``final_info``."""
        padded: list[Any] = [*values, {}]
        for each, value in zip(fields(self), padded, strict=False):
            object.__setattr__(self, each.name, value)


@picklable
class Episodes(Sequence[EpisodeResult]):
    """Records made on demand from columns."""

    _infos: InfoColumns = MappingProxyType({})  # an older pickle has none

    def __init__(self, columns: Columns, agents: tuple[str, ...], infos: InfoColumns) -> None:
        self._columns, self._agents, self._infos = columns, agents, infos

    def __len__(self) -> int:
        return len(self._columns["index"])

    @overload
    def __getitem__(self, row: int) -> EpisodeResult: ...
    @overload
    def __getitem__(self, row: slice) -> Episodes: ...
    def __getitem__(self, row: int | slice) -> EpisodeResult | Episodes:
        if isinstance(row, slice):
            infos = {name: column.take(row) for name, column in self._infos.items()}
            return Episodes({name: column[row] for name, column in self._columns.items()}, self._agents, infos)
        row = range(len(self))[row]
        values = {name: column[row].tolist() for name, column in self._columns.items()}
        values["success"] = _SUCCESS[values["success"]]
        values["end_reason"] = END_REASONS[values["end_reason"]]
        if self._agents:
            values["reward"] = dict(zip(self._agents, values["reward"], strict=True))
            own = successes_by_agent(self._infos, self._agents, slice(row, row + 1))
            if own is not None and values["success"] is None:
                values["success"] = dict(zip(self._agents, (_SUCCESS[code] for code in own[0]), strict=True))
        info = {name: column.item(row) for name, column in self._infos.items() if column.present[row]}
        return EpisodeResult(**values, final_info=info)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Episodes):
            return list(self) == other
        return self._agents == other._agents and all(
            np.array_equal(column, other._columns[name], equal_nan=name == "reward")
            for name, column in self._columns.items()
            if name not in TIMINGS
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} episodes>"
