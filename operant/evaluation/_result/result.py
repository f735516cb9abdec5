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
    """What ``operant.run`` returns: every episode in index order, their statistics, and what was played.

    Printing it gives a summary. Two results are equal if they have the same ``env``, options and episodes. Timings and
    final infos are not compared.

    If the run stopped early, ``episodes`` and ``columns`` hold every episode that finished. The statistics then cover
    only the episodes from index 0 up to the first that is missing, since those that finish early tend to be short.
    With several agents, the statistics of the reward are dicts by agent.

    Attributes
    ----------
    columns : dict of read-only arrays
        An array for each field of ``EpisodeResult`` except ``final_info``, with a row for each episode. ``success`` is
        1, 0, or -1 if it is unknown or each agent has its own. ``end_reason`` is an index into
        ``RunResult.END_REASONS``. With several agents, ``reward`` has a column for each. One agent's episode takes
        68 bytes.
    env : str
        The environment's id, also if the run was given a class, a config or a batch that belongs to an id. Otherwise
        it is the name of the kernel or the environment.
    params : dict or None
        Whatever sets the environment apart from its default, as plain data: its registered and given arguments, the
        present values of its parameters, ``max_episode_steps`` and ``wrappers``. A description of your own, such as a
        ``LatticeTask``, gives all its fields.
    model : str, dict or None
        The model's function, or its class with its numeric settings. A ``Policy`` shows a digest of its weights, and
        a planner its settings and seed. With several agents it is a dict by agent.
    operant_version : str or None
        The version of Operant that played. This, ``params`` and ``model`` are ``None`` in a result that was saved in
        version 1 of the file format.
    agents : tuple of str
        The agents' names. It is empty for a single-agent environment, unless the run was given a dict of models or a
        batch from ``operant.make_multi``.
    requested : int
        The number of episodes that were asked for.
    workflow_edition : str
        The version of the scoring rules that was used.
    execution_horizon : int
        The actions played from each chunk. It is 1 if the model has no chunk method.
    prefetch_lead : int
        As given in ``RunOptions``.
    max_episode_steps : int
        The run's own limit on an episode's steps, with the default filled in.
    instruction : str or None
        As given in ``RunOptions``.
    duration_s : float
        The wall time of the run, in seconds.
    telemetry : dict
        The times of the calls ``"reset"``, ``"predict"``, ``"step"`` and, with prefetching, ``"wait"``, each of which
        is for a whole batch. A value has the fields ``count``, ``mean_ms``, ``p50_ms``, ``p95_ms`` and ``p99_ms``.
    advisories : tuple of str
        The run's warnings and notes.
    info_columns : dict
        The storage behind ``final_info``. Read that instead.

    Notes
    -----
    A Python environment's ``params`` come from its spec, its Gymnasium wrappers, and the attributes that are named
    after its constructor's arguments. A change to any other attribute goes unrecorded. The text of an argument with a
    name such as ``password``, ``token`` or ``api_key`` is hidden. A kernel may supply its own settings, as a dict
    returned by a method ``task_settings()``.

    Examples
    --------
    >>> import operant
    >>> options = operant.RunOptions(episodes=200)
    >>> result = operant.run(operant.RandomModel(), "CartPole-v1", options, params={"gravity": 1.62})
    >>> result.env, result.params, result.model
    ('operant/CartPole-v1', {'gravity': 1.62}, 'RandomModel')
    >>> result.columns["reward"].shape
    (200,)
    >>> result.save("scores.csv")
    >>> operant.RunResult.load("scores.csv") == result
    True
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
        """A sequence with an ``EpisodeResult`` for each finished episode. Each is made when you ask for it."""
        return Episodes(self.columns, self.agents, self.info_columns)

    @property
    def final_info(self) -> dict[str, np.ma.MaskedArray[Any, Any]]:
        """The infos of the episodes' last steps: for each key, a masked array with a row for each episode.

        A row is masked if its episode did not report the key. Numbers keep their dtype and shape. Any other value is
        copied as plain data: ``None``, numbers, strings, lists and dicts. An object becomes its class and settings, or
        else its ``repr``. An array of over 4,096 values becomes its shape and a digest.
        """
        return {name: column.masked() for name, column in self.info_columns.items()}

    @cached_property
    def num_episodes(self) -> int:
        """The number of episodes that the statistics cover."""
        index = self.columns["index"]
        return int(np.count_nonzero(index == np.arange(len(index))))

    @property
    def complete(self) -> bool:
        """Whether all the ``requested`` episodes finished."""
        return self.num_episodes == self.requested

    @property
    def reproducible(self) -> bool:
        """Whether the run is complete, and no episode was cut short by ``max_episode`` or from the viewer."""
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
        """The steps of all the episodes that the statistics cover."""
        return int(self._scored("steps").sum())

    @property
    def mean_reward(self) -> Any:
        """The mean undiscounted return of an episode. It is NaN if there are no episodes."""
        return self._reward_statistic(np.mean, 1)

    @property
    def reward_std(self) -> Any:
        """The sample standard deviation of the returns. It is NaN for fewer than two episodes."""
        return self._reward_statistic(lambda rewards: rewards.std(ddof=1), 2)

    @property
    def reward_stderr(self) -> Any:
        """The standard error of ``mean_reward``. It is NaN for fewer than two episodes."""
        return self._reward_statistic(lambda rewards: rewards.std(ddof=1) / math.sqrt(len(rewards)), 2)

    def _successes(self) -> NDArray[np.int8]:
        """Those of the scored episodes, with a column for each agent if the agents have their own."""
        success = self._scored("success")
        own = None if (success >= 0).any() else successes_by_agent(self.info_columns, self.agents, slice(len(success)))
        return success if own is None else own

    @property
    def success_rate(self) -> Any:
        """The share of the episodes that succeeded, from 0 to 1.

        It is ``None`` if there are no episodes, or if the success of any is unknown. It is a dict by agent if each
        agent reports its own success, as in the orbital games.
        """
        success = self._successes()
        if not len(success) or success.min() < 0:
            return None
        rates = success.mean(axis=0).tolist()
        return dict(zip(self.agents, rates, strict=True)) if success.ndim > 1 else rates

    def compare(self, other: RunResult, *, confidence: float = 0.95, any_env: bool = False) -> Comparison:
        """Compare this result (A) with another (B), pairing their episodes by seed.

        It gives the mean of A minus B with Student's confidence interval, for the return and for success.

        Parameters
        ----------
        other : RunResult
            The result B.
        confidence : float
            The level of the interval, above 0 and below 1.
        any_env : bool
            Allow results of different environments, and do not warn of other differences between their tasks.

        Returns
        -------
        Comparison
            The differences. Print it for a summary.

        Raises
        ------
        ValueError
            If the results share no seed, have different agents, or have different environments without ``any_env``.

        Notes
        -----
        Each of these cases adds a line to the comparison's ``notes``:

        - If the results differ in ``params``, in ``workflow_edition``, or in a ``max_episode_steps`` that some episode
          reached, it also warns.
        - If they share only some seeds, only those are used. Of an incomplete result, only the episodes that its
          statistics cover are used.
        - A seed that is repeated counts once, with the mean of its episodes.
        - With one shared seed, or a return that is not finite, the interval is NaN. No episode is dropped.

        Examples
        --------
        >>> import operant
        >>> def balance(observations):
        ...     return observations[:, 2] + observations[:, 3] > 0
        >>> options = operant.RunOptions(episodes=200)
        >>> a = operant.run(balance, "CartPole-v1", options)
        >>> b = operant.run(operant.RandomModel(), "CartPole-v1", options)
        >>> reward = a.compare(b).reward
        >>> 0 < reward.low < reward.mean < reward.high
        True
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
            warnings.warn(printable(f"the results are of different tasks: {'; '.join(differences)}"), stacklevel=2)
        return found

    def summary(self) -> str:
        """Return the text that ``print`` shows: the mean return with its standard error, lengths, endings and notes."""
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
        names = "workflow_edition", "execution_horizon", "prefetch_lead"
        options = ", ".join(f"{name}={getattr(self, name)}" for name in names)
        rows.append(("Options", options + ("" if self.reproducible else "; not reproducible")))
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
        """Return the whole result as JSON, which ``loads`` reads back."""
        return formats.to_json(self._fields(), {name: getattr(self, name) for name in formats.SUMMARY})

    def to_csv(self) -> str:
        """Return the whole result as CSV, which ``loads`` reads back.

        There is a row for each episode. The run's attributes come first, in lines that start with ``#``, so read it
        into pandas with ``pandas.read_csv(path, comment="#")``.
        """
        return csv_files.to_csv(self._fields())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to ``path``, which must end in ``.json`` or ``.csv``.

        An existing file is replaced only once the new one is complete. Both formats are described in
        docs/reference/formats.md#run-results.
        """
        text = self.to_json() if formats.result_suffix(path) == ".json" else self.to_csv()
        with atomic_path(path, follow_symlinks=True) as draft:
            draft.write_text(text, encoding="ascii", newline="")

    @staticmethod
    def loads(text: str) -> RunResult:
        """Read a result from JSON or CSV text, as ``load`` does from a file."""
        return RunResult(**formats.parse(text))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> RunResult:
        """Read a result from a JSON or CSV file, including a CSV that a spreadsheet has saved again.

        Raises
        ------
        ValueError
            If the file is not a whole result. The message gives the place and the cause.
        """
        return RunResult(**formats.read(path))
