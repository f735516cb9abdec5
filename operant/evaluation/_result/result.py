"""A run's outcome, as one array for each quantity."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from operant.evaluation._result.telemetry import Timing

END_REASONS = "terminated", "env_limit", "step_cap", "time_cap", "skipped"
TERMINATED, ENV_LIMIT, STEP_CAP, TIME_CAP, SKIPPED = range(5)

COLUMNS: dict[str, Any] = {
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

Columns = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class EpisodeResult:
    """One episode. Two are equal if they agree in all but their timings.

    Attributes
    ----------
    index, seed, trial, steps : int
    reward : float, or a dict by agent
        The undiscounted sum.
    terminated, truncated : bool
    success : bool or None
        From the last step's ``info``, or ``None`` if that does not say.
    end_reason : str
        The first that applies of ``terminated``, ``env_limit``, ``step_cap``, ``time_cap`` and ``skipped``.
    duration_s : float
        Wall time from the reset to the end.
    predict_ms, step_ms : float
        The mean time, for each step, that the episode's batch spent getting actions and stepping.
    """

    index: int
    seed: int
    trial: int
    steps: int
    reward: Any
    terminated: bool
    truncated: bool
    success: bool | None
    end_reason: str
    duration_s: float = field(compare=False)
    predict_ms: float = field(compare=False)
    step_ms: float = field(compare=False)


class Episodes(Sequence[EpisodeResult]):
    """Records made on demand from columns."""

    def __init__(self, columns: Columns, agents: tuple[str, ...]) -> None:
        self._columns, self._agents = columns, agents

    def __len__(self) -> int:
        return len(self._columns["index"])

    @overload
    def __getitem__(self, row: int) -> EpisodeResult: ...
    @overload
    def __getitem__(self, row: slice) -> Episodes: ...
    def __getitem__(self, row: int | slice) -> EpisodeResult | Episodes:
        if isinstance(row, slice):
            return Episodes({name: column[row] for name, column in self._columns.items()}, self._agents)
        row = range(len(self))[row]
        values = {name: column[row].tolist() for name, column in self._columns.items()}
        values["success"] = (False, True, None)[values["success"]]
        values["end_reason"] = END_REASONS[values["end_reason"]]
        if self._agents:
            values["reward"] = dict(zip(self._agents, values["reward"], strict=True))
        return EpisodeResult(**values)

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


def printable(text: str) -> str:
    """Text that cannot give a terminal orders."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunResult:
    """The episodes of a run, in index order. Two results are equal if they agree in all but timings and advisories.

    If the run stopped early, ``episodes`` and ``columns`` hold every episode that finished, but the
    aggregates cover only the unbroken run of indices from 0, since early finishers tend to be short.
    With several agents, the aggregates of reward are dicts by agent.

    Attributes
    ----------
    columns : dict of read-only arrays
        One for each field of ``EpisodeResult``. ``success`` is 1, 0, or -1 for unknown; ``end_reason``
        indexes ``END_REASONS``; with several agents, ``reward`` has a column for each.
    env : str
    agents : tuple of str
        Empty unless the run had a model for each agent.
    requested : int
        How many episodes were asked for.
    workflow_edition, execution_horizon, prefetch_lead, max_episode_steps, instruction
        As they were in force.
    duration_s : float
    telemetry : dict
        For ``reset``, ``predict``, ``step`` and, with prefetch, ``wait``: the count, mean and percentiles of the calls.
    advisories : tuple of str
        The run's warnings.
    """

    columns: Columns
    env: str
    agents: tuple[str, ...]
    requested: int
    workflow_edition: str
    execution_horizon: int
    prefetch_lead: int
    max_episode_steps: int
    instruction: str | None
    duration_s: float
    telemetry: Mapping[str, Timing]
    advisories: tuple[str, ...]

    END_REASONS = END_REASONS

    def __post_init__(self) -> None:
        for column in self.columns.values():
            column.flags.writeable = False

    @property
    def episodes(self) -> Episodes:
        """An ``EpisodeResult`` for each finished episode."""
        return Episodes(self.columns, self.agents)

    @cached_property
    def num_episodes(self) -> int:
        """How many episodes the aggregates cover."""
        index = self.columns["index"]
        return int(np.count_nonzero(index == np.arange(len(index))))

    @property
    def complete(self) -> bool:
        return self.num_episodes == self.requested

    @property
    def reproducible(self) -> bool:
        """False if the run stopped early, or the clock or a viewer's key cut an episode."""
        return self.complete and not (self.columns["end_reason"] >= TIME_CAP).any()

    def _scored(self, name: str) -> NDArray[Any]:
        return self.columns[name][: self.num_episodes]

    def _of_reward(self, statistic: Callable[[NDArray[Any]], Any], least: int) -> Any:
        rewards = self._scored("reward").T if self.agents else [self._scored("reward")]
        with np.errstate(all="ignore"):
            values = [float(statistic(np.array(row))) if len(row) >= least else math.nan for row in rewards]
        return dict(zip(self.agents, values, strict=True)) if self.agents else values[0]

    @property
    def total_steps(self) -> int:
        return int(self._scored("steps").sum())

    @property
    def mean_reward(self) -> Any:
        """NaN without episodes."""
        return self._of_reward(np.mean, 1)

    @property
    def reward_std(self) -> Any:
        """The sample standard deviation, which is NaN for fewer than two episodes."""
        return self._of_reward(lambda rewards: rewards.std(ddof=1), 2)

    @property
    def reward_stderr(self) -> Any:
        """The standard error of ``mean_reward``."""
        return self._of_reward(lambda rewards: rewards.std(ddof=1) / math.sqrt(len(rewards)), 2)

    @property
    def success_rate(self) -> float | None:
        """``None`` without episodes, or if any outcome is unknown."""
        success = self._scored("success")
        return float(success.mean()) if len(success) and success.min() >= 0 else None

    def summary(self) -> str:
        """A few lines for a person to read."""
        count, steps = self.num_episodes, self._scored("steps")
        rows = [("Environment", self.env), ("Episodes", f"{count:,}")]
        if not self.complete:
            later = len(self.episodes) - count
            left_out = f" ({later:,} more finished out of order and are not counted)" if later else ""
            rows[-1] = "Episodes", f"{count:,} of {self.requested:,}, INCOMPLETE{left_out}"
        for agent in self.agents or [None]:
            statistics = self.mean_reward, self.reward_stderr, self.reward_std
            mean, error, deviation = (value if agent is None else value[agent] for value in statistics)
            spread = f" ± {error:.3g} standard error, deviation {deviation:.4g}" if count > 1 else ""
            rows.append(("Reward" if agent is None else f"Reward of {agent}", f"{mean:.6g}{spread}"))
        if self.success_rate is not None:
            rows.append(("Success", f"{self.success_rate:.2%}"))
        if count:
            ends = np.bincount(self._scored("end_reason"), minlength=len(END_REASONS))
            lengths = f"mean {steps.mean():,.1f}, from {steps.min():,} to {steps.max():,}"
            rows.append(("Steps", f"{self.total_steps:,} ({lengths}) in {self.duration_s:.3g} s"))
            rows.append(("Endings", ", ".join(f"{n:,} {why}" for why, n in zip(END_REASONS, ends, strict=True) if n)))
        rules = f"edition {self.workflow_edition}, horizon {self.execution_horizon}, lead {self.prefetch_lead}"
        rows.append(("Rules", rules + ("" if self.reproducible else "; not reproducible")))
        rows += [("Note", advisory) for advisory in self.advisories]
        width = max(len(label) for label, _ in rows)
        return "\n".join(printable(f"{label:{width}}  {text}") for label, text in rows)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        count = f"{self.num_episodes:,}" + ("" if self.complete else f" of {self.requested:,}")
        return f"<RunResult: {count} episodes of {self.env}, mean reward {self.mean_reward}>"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RunResult):
            return NotImplemented
        names = "env requested workflow_edition execution_horizon prefetch_lead max_episode_steps instruction episodes"
        return all(getattr(self, name) == getattr(other, name) for name in names.split())

    def to_json(self) -> str:
        from operant.evaluation._result.formats import to_json

        return to_json(self)

    def to_csv(self) -> str:
        """A row for each episode, after comment lines, starting with ``#``, that hold the rest."""
        from operant.evaluation._result.formats import to_csv

        return to_csv(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.json`` or ``.csv`` file. One that is already there is replaced only by a whole new one."""
        from operant.evaluation._result.formats import save

        save(self, path)

    @staticmethod
    def loads(text: str) -> RunResult:
        """The result that gave this JSON or CSV."""
        from operant.evaluation._result.formats import loads

        return loads(text)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> RunResult:
        """The result in a JSON or CSV file."""
        from operant.evaluation._result.formats import load

        return load(path)
