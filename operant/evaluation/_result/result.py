"""A run's outcome, and its statistics."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.files import atomic_path
from operant._utils.terminal import printable
from operant._utils.validation import must_be
from operant.evaluation._result import comparison, csv_files, formats
from operant.evaluation._result.comparison import Comparison
from operant.evaluation._result.episodes import END_REASONS, Columns, EndReason, Episodes
from operant.evaluation._result.infos import InfoColumns
from operant.evaluation._result.successes import successes_by_agent
from operant.evaluation._result.telemetry import Timing
from operant.evaluation._result.text import brief, by_agent, labelled, model_text

_COMPARED = (
    "env",
    "requested",
    "workflow_edition",
    "execution_horizon",
    "prefetch_lead",
    "max_episode_steps",
    "instruction",
    "episodes",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunResult:
    """The episodes of a run, in index order.

    Two results are equal if they have equal episodes of one ``env``, under the same options.

    If the run stopped early, ``episodes`` and ``columns`` hold every episode that finished, but the
    aggregates cover only the unbroken run of indices from 0, since early finishers tend to be short.
    With several agents, the aggregates of reward are dicts by agent.

    Attributes
    ----------
    columns : dict of read-only arrays
        One for each field of ``EpisodeResult``. ``success`` is 1, 0, or -1 for unknown; ``end_reason``
        indexes ``END_REASONS``; with several agents, ``reward`` has a column for each.
    env : str
        Its id, or else its name.
    params : dict
        As plain data, whatever sets the environment apart from its default.
    model : str, or a dict by agent
        Its class or function.
    operant_version : str
        Of the Operant that played. It, ``params`` and ``model`` are ``None`` in a result from before they were kept.
    info_columns : dict
        How the final infos are kept. Read them through ``final_info``.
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
    params: Mapping[str, Any] | None = None
    model: str | Mapping[str, str] | None = None
    operant_version: str | None = None
    info_columns: InfoColumns = field(default_factory=dict)

    END_REASONS = END_REASONS

    def __post_init__(self) -> None:
        for column in (*self.columns.values(), *(part for info in self.info_columns.values() for part in info)):
            column.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"info_columns": {}} | state)  # an older pickle has none
        self.__post_init__()

    @property
    def episodes(self) -> Episodes:
        """An ``EpisodeResult`` for each finished episode."""
        return Episodes(self.columns, self.agents, self.info_columns)

    @property
    def final_info(self) -> dict[str, np.ma.MaskedArray[Any, Any]]:
        """For each key of the last steps' infos, an array by episode that is masked where an episode had none."""
        return {name: column.masked() for name, column in self.info_columns.items()}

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
        return self.complete and not (self.columns["end_reason"] >= EndReason.TIME_CAP).any()

    def _scored(self, name: str) -> NDArray[Any]:
        return self.columns[name][: self.num_episodes]

    def _reward_statistic(self, statistic: Callable[[NDArray[np.float64]], float], min_episodes: int) -> Any:
        rewards = self._scored("reward").T if self.agents else [self._scored("reward")]
        with np.errstate(all="ignore"):
            values = [float(statistic(np.array(row))) if len(row) >= min_episodes else math.nan for row in rewards]
        return dict(zip(self.agents, values, strict=True)) if self.agents else values[0]

    @property
    def total_steps(self) -> int:
        return int(self._scored("steps").sum())

    @property
    def mean_reward(self) -> Any:
        """NaN without episodes."""
        return self._reward_statistic(np.mean, 1)

    @property
    def reward_std(self) -> Any:
        """The sample standard deviation, which is NaN for fewer than two episodes."""
        return self._reward_statistic(lambda rewards: rewards.std(ddof=1), 2)

    @property
    def reward_stderr(self) -> Any:
        """The standard error of ``mean_reward``."""
        return self._reward_statistic(lambda rewards: rewards.std(ddof=1) / math.sqrt(len(rewards)), 2)

    def _successes(self) -> NDArray[np.int8]:
        """Those of the scored episodes, with a column for each agent if the agents have their own."""
        success = self._scored("success")
        own = None if (success >= 0).any() else successes_by_agent(self.info_columns, self.agents, slice(len(success)))
        return success if own is None else own

    @property
    def success_rate(self) -> Any:
        """A float, or a dict of them if each agent has its own. ``None`` without episodes, or if any is unknown."""
        success = self._successes()
        if not len(success) or success.min() < 0:
            return None
        rates = success.mean(axis=0).tolist()
        return dict(zip(self.agents, rates, strict=True)) if success.ndim > 1 else rates

    def compare(self, other: RunResult, *, confidence: float = 0.95, any_env: bool = False) -> Comparison:
        """This result less ``other``, seed by seed, with Student's confidence interval for the mean.

        It warns if the two differ in parameters or in a step cap that mattered.

        Parameters
        ----------
        other : RunResult
        confidence : float
        any_env : bool
            Whether ``other`` may be of another environment.

        Raises
        ------
        ValueError
            If the results share no seed, or differ in their environment or agents.
        """
        if not isinstance(other, RunResult):
            raise TypeError(must_be("other", "a RunResult, such as RunResult.load(path) gives", other))
        if not isinstance(confidence, float | np.floating) or not 0 < confidence < 1:
            raise ValueError(must_be("confidence", "above 0 and below 1, such as 0.95", confidence))
        if self.env != other.env and not any_env:
            raise ValueError(
                f"the results are of different environments, {self.env!r:.200} and {other.env!r:.200}. "
                "If that is the comparison you want, pass any_env=True."
            )
        differences = comparison.task_differences(self, other)
        found = comparison.compare(self, other, float(confidence), differences)
        if differences and not any_env:
            warnings.warn(printable(f"the results are not of one task: {'; '.join(differences)}"), stacklevel=2)
        return found

    def summary(self) -> str:
        """A few lines for a person to read."""
        count, steps = self.num_episodes, self._scored("steps")
        rows = [("Environment", self.env)]
        if self.params:
            rows.append(("Parameters", ", ".join(f"{name}={brief(value)}" for name, value in self.params.items())))
        if self.model is not None:
            rows.append(("Model", model_text(self.model)))
        rows.append(("Episodes", f"{count:,}"))
        if not self.complete:
            later = len(self.episodes) - count
            left_out = f" ({later:,} more finished out of order and are not counted)" if later else ""
            rows[-1] = "Episodes", f"{count:,} of {self.requested:,}, INCOMPLETE{left_out}"
        for agent in self.agents or [None]:
            statistics = self.mean_reward, self.reward_stderr, self.reward_std
            mean, error, deviation = (value if agent is None else value[agent] for value in statistics)
            spread = f" ± {error:.3g} standard error, deviation {deviation:.4g}" if count > 1 else ""
            rows.append(("Reward" if agent is None else f"Reward of {agent}", f"{mean:.6g}{spread}"))
        rows += [(label, f"{rate:.2%}") for label, rate in by_agent("Success", self.success_rate)]
        if count:
            ends = np.bincount(self._scored("end_reason"), minlength=len(END_REASONS))
            lengths = f"mean {steps.mean():,.1f}, from {steps.min():,} to {steps.max():,}"
            rows.append(("Steps", f"{self.total_steps:,} ({lengths}) in {self.duration_s:.3g} s"))
            rows.append(("Endings", ", ".join(f"{n:,} {why}" for why, n in zip(END_REASONS, ends, strict=True) if n)))
        rules = f"edition {self.workflow_edition}, horizon {self.execution_horizon}, lead {self.prefetch_lead}"
        rows.append(("Rules", rules + ("" if self.reproducible else "; not reproducible")))
        rows += [("Note", advisory) for advisory in self.advisories]
        return labelled(rows)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        count = f"{self.num_episodes:,}" + ("" if self.complete else f" of {self.requested:,}")
        return printable(f"<RunResult: {count} episodes of {self.env}, mean reward {self.mean_reward}>")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RunResult):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in _COMPARED)

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def to_json(self) -> str:
        return formats.to_json(self._fields(), {name: getattr(self, name) for name in formats.SUMMARY})

    def to_csv(self) -> str:
        """A row for each episode, after comment lines, starting with ``#``, that hold the rest."""
        return csv_files.to_csv(self._fields())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ``.json`` or ``.csv`` file. One that is already there is replaced only by a whole new one."""
        text = self.to_json() if formats.result_suffix(path) == ".json" else self.to_csv()
        with atomic_path(path, follow_symlinks=True) as draft:
            draft.write_text(text, encoding="ascii", newline="")

    @staticmethod
    def loads(text: str) -> RunResult:
        """The result that gave this JSON or CSV."""
        return RunResult(**formats.parse(text))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> RunResult:
        """The result in a JSON or CSV file."""
        return RunResult(**formats.read(path))
