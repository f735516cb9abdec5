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
    """One episode. Two are equal if they agree in all but their timings and ``final_info``.

    Attributes
    ----------
    index, seed, trial, steps : int
    reward : float, or a dict by agent
        The undiscounted sum.
    terminated, truncated : bool
    success : bool or None, or a dict by agent
        From the last step's ``info``, or ``None`` if that does not say.
    end_reason : str
        The first that applies of ``terminated``, ``env_limit``, ``step_cap``, ``time_cap`` and ``skipped``.
    duration_s : float
        Wall time from the reset to the end.
    predict_ms, step_ms : float
        The mean time, for each step, that the episode's batch spent getting actions and stepping.
    final_info : dict
        The last step's ``info`` as plain data, in which an array is a list.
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
