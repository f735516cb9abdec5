"""The paired difference between two results, on the seeds that they share."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from operant.evaluation._result.episodes import Columns, EndReason
from operant.evaluation._result.formats import statistics_for_json
from operant.evaluation._result.student import critical_value
from operant.evaluation._result.text import brief, by_agent, labelled, model_text


@dataclass(frozen=True)
class Difference:
    """How the return or the success rate differs between two results, A and B, on the seeds that they share.

    If success differs by the same amount on every seed, its interval is the exact binomial bound, so that it never has
    zero width.

    Attributes
    ----------
    mean_a : float
        The mean in A.
    mean_b : float
        The mean in B.
    mean : float
        The mean of A minus B, seed by seed.
    stderr : float
        The standard error of ``mean``.
    low : float
        The lower end of the confidence interval of ``mean``. It is NaN for one seed.
    high : float
        The upper end.
    """

    mean_a: float
    mean_b: float
    mean: float
    stderr: float
    low: float
    high: float

    @property
    def significant(self) -> bool:
        """Whether the confidence interval excludes zero."""
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Comparison:
    """What ``a.compare(b)`` returns for two ``RunResult`` objects. Every difference is A minus B.

    Attributes
    ----------
    env : str
        The environment's id or name, or both if they differ.
    model_a : str, dict or None
        The ``model`` of result A.
    model_b : str, dict or None
        The ``model`` of result B.
    num_seeds : int
        The number of seeds that the results share.
    confidence : float
        The level of the confidence intervals.
    reward : Difference or dict
        The difference in return. With several agents, a dict by agent.
    success : Difference, dict or None
        The difference in success rate, or a dict by agent if each has its own. It is ``None`` unless every paired
        episode reports its success.
    notes : tuple of str
        Which episodes were left out, and anything besides the models that could explain a difference.
    """

    env: str
    model_a: str | Mapping[str, str] | None
    model_b: str | Mapping[str, str] | None
    num_seeds: int
    confidence: float
    reward: Any
    success: Any
    notes: tuple[str, ...]

    def summary(self) -> str:
        """Return the text that ``print`` shows: both means, their difference, its interval and the notes."""
        rows = [("Environment", self.env), ("A", model_text(self.model_a)), ("B", model_text(self.model_b))]
        rows.append(("Shared seeds", f"{self.num_seeds:,}"))
        rows += [(label, self._line(each, ".6g")) for label, each in by_agent("Reward", self.reward)]
        rows += [(label, self._line(each, ".2%")) for label, each in by_agent("Success", self.success)]
        return labelled(rows + [("Note", note) for note in self.notes])

    def _line(self, found: Difference, style: str) -> str:
        line = f"A {found.mean_a:{style}}, B {found.mean_b:{style}}, A - B {found.mean:+{style}}"
        if math.isnan(found.low):
            return f"{line}, no interval"
        verdict = "no clear difference" if not found.significant else "A is higher" if found.low > 0 else "B is higher"
        interval = f"{100 * self.confidence:.10g}% confidence interval {found.low:{style}} to {found.high:{style}}"
        return f"{line}, {interval}: {verdict}"

    def __str__(self) -> str:
        return self.summary()

    def to_json(self) -> str:
        """Return the attributes as JSON, with NaN and the infinities as strings."""
        return json.dumps(statistics_for_json(asdict(self)), allow_nan=False)


class Scored(Protocol):
    """What a comparison reads of a ``RunResult``."""

    @property
    def env(self) -> str: ...
    @property
    def params(self) -> Mapping[str, Any] | None: ...
    @property
    def model(self) -> str | Mapping[str, str] | None: ...
    @property
    def agents(self) -> tuple[str, ...]: ...
    @property
    def columns(self) -> Columns: ...
    @property
    def max_episode_steps(self) -> int: ...
    @property
    def workflow_edition(self) -> str: ...
    @property
    def num_episodes(self) -> int: ...
    @property
    def complete(self) -> bool: ...
    def _successes(self) -> NDArray[np.int8]: ...


def task_differences(a: Scored, b: Scored) -> list[str]:
    """The ways in which the two did not play the same task."""
    found = [] if a.env == b.env else [f"the environment is {a.env} in A and {b.env} in B"]
    if a.params is not None and b.params is not None:
        for name in {**a.params, **b.params}:
            if not _same(a.params.get(name, ...), b.params.get(name, ...)):
                first, second = (brief(each[name]) if name in each else "the default" for each in (a.params, b.params))
                found.append(f"the parameter {name} is {first} in A and {second} in B")
    if a.max_episode_steps != b.max_episode_steps:
        caps = a.max_episode_steps, b.max_episode_steps
        if any((each.columns["steps"] >= min(caps)).any() for each in (a, b)):
            found.append(f"max_episode_steps is {caps[0]:,} in A and {caps[1]:,} in B")
    if a.workflow_edition != b.workflow_edition:
        found.append(f"the workflow edition is {a.workflow_edition} in A and {b.workflow_edition} in B")
    return found


def _same(a: object, b: object) -> bool:
    return a == b or repr(a) == repr(b)  # NaN is not equal to itself


class _Pairing:
    """One result's episodes on the shared seeds."""

    def __init__(self, result: Scored, label: str, shared: NDArray[np.int64]) -> None:
        self._result, self._label = result, label
        seeds = _seeds(result)
        self._rows = np.flatnonzero(np.isin(seeds, shared))
        self._pair = np.searchsorted(shared, seeds[self._rows])
        self._counts = np.bincount(self._pair)

    def by_seed(self, column: NDArray[Any]) -> NDArray[np.float64]:
        """The mean for each seed, with a row for each of the column's agents."""
        rows = np.atleast_2d(column[self._rows].T)
        return np.array([np.bincount(self._pair, row) / self._counts for row in rows])

    def successes(self) -> NDArray[np.int8] | None:
        column = self._result._successes()
        return column if (column[self._rows] >= 0).all() else None

    def notes(self) -> list[str]:
        result, label, notes = self._result, self._label, []
        if not result.complete:
            notes.append(f"{label} is incomplete, so only its first {result.num_episodes:,} episodes count")
        if left_out := result.num_episodes - len(self._rows):
            notes.append(f"{left_out:,} of {label}'s {result.num_episodes:,} episodes have no shared seed")
        if len(self._rows) > len(self._counts):
            notes.append(f"{label} repeats seeds, and each counts once, with the mean of its episodes")
        if cut := np.count_nonzero(result.columns["end_reason"][self._rows] >= EndReason.TIME_CAP):
            notes.append(f"{cut:,} of {label}'s episodes were cut short by max_episode or from the viewer")
        if not np.isfinite(result.columns["reward"][self._rows]).all():
            notes.append(f"{label} has rewards that are not finite, so there is no interval for those")
        if result.params is None:
            notes.append(f"{label} does not record its parameters, so they may differ")
        return notes


def _seeds(result: Scored) -> NDArray[np.int64]:
    return result.columns["seed"][: result.num_episodes]


def _difference(a: NDArray[np.float64], b: NDArray[np.float64], confidence: float, is_rate: bool) -> Difference:
    gaps, count = a - b, len(a)
    mean = float(gaps.mean())
    stderr = float(gaps.std(ddof=1)) / math.sqrt(count) if count > 1 else math.nan
    margin = critical_value(confidence, count - 1) * stderr if math.isfinite(stderr) else math.nan
    low, high = mean - margin, mean + margin
    if is_rate and stderr == 0:
        # No spread shows only that another outcome is rare. This share of them would have been missed as often.
        unseen = 1 - ((1 - confidence) / 2) ** (1 / count)
        low, high = mean - unseen * (1 + mean), mean + unseen * (1 - mean)
    elif is_rate and count > 1:
        low, high = max(low, -1.0), min(high, 1.0)
    return Difference(float(a.mean()), float(b.mean()), mean, stderr, low, high)


@np.errstate(all="ignore")
def compare(a: Scored, b: Scored, confidence: float, differences: list[str]) -> Comparison:
    """``differences`` are those of the tasks."""
    names = [list(map(str, each.agents)) for each in (a, b)]
    if sorted(names[0]) != sorted(names[1]):
        raise ValueError(f"the results must have the same agents, but A has {names[0]!r:.200} and B {names[1]!r:.200}")
    shared = np.intersect1d(_seeds(a), _seeds(b))
    if not len(shared):
        raise ValueError(
            f"the results share no seed among A's {a.num_episodes:,} episodes and B's {b.num_episodes:,}, "
            "so nothing can be paired. Run both with the same seeds."
        )
    first, second = _Pairing(a, "A", shared), _Pairing(b, "B", shared)
    notes = [*differences, *first.notes(), *second.notes()]
    if len(shared) == 1:
        notes.append("one shared seed gives no interval")

    def paired(ours: NDArray[Any], theirs: NDArray[Any], is_rate: bool) -> Any:
        if theirs.ndim > 1:
            theirs = theirs[:, [names[1].index(name) for name in names[0]]]
        rows = zip(first.by_seed(ours), second.by_seed(theirs), strict=True)
        found = [_difference(*pair, confidence, is_rate) for pair in rows]
        return dict(zip(a.agents, found, strict=True)) if ours.ndim > 1 else found[0]

    reward, success = paired(a.columns["reward"], b.columns["reward"], False), None
    ours, theirs = first.successes(), second.successes()
    if ours is not None and theirs is not None and ours.ndim == theirs.ndim:
        success = paired(ours, theirs, True)
    elif (a._successes() >= 0).any() or (b._successes() >= 0).any():
        notes.append("success is not compared, since some episodes do not report it")
    env = a.env if a.env == b.env else f"{a.env} (A), {b.env} (B)"
    return Comparison(env, a.model, b.model, len(shared), confidence, reward, success, tuple(notes))
