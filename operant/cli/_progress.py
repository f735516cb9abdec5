"""Training's progress bar."""

from __future__ import annotations

import math
from collections.abc import Mapping
from time import monotonic

from tqdm import tqdm

from operant._utils.terminal import printable
from operant.evaluation.internal import on_terminal, terminal_size
from operant.learning.internal import VS_RANDOM, return_columns

_PERIOD_ON_TERMINAL_S, _PERIOD_IN_LOG_S = 0.1, 10.0
_MAX_AGENTS = 3
_FORMAT = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix} [{elapsed}<{remaining}, {rate_fmt}]"


class TrainingBar:
    """Shows the steps taken, and the mean return of the episodes that ended since it was last drawn."""

    def __init__(self, steps: int, total: int) -> None:
        self._period = _PERIOD_ON_TERMINAL_S if on_terminal() else _PERIOD_IN_LOG_S
        columns, lines = terminal_size()  # tqdm would draw nothing on a terminal that reports a size of 0
        self._bar = tqdm(
            initial=min(steps, total),
            total=total,
            unit=" steps",
            unit_scale=True,
            bar_format=_FORMAT,
            ncols=columns - 1,
            nrows=lines,
            mininterval=0,
            miniters=0,
        )
        self._steps, self._due = steps, monotonic() + self._period
        self._label = "return"
        self._episodes: dict[str, float] = {}
        self._sums: dict[str, float] = {}
        self._latest: dict[str, float] = {}

    def add(self, row: Mapping[str, float]) -> None:
        """Take in an update's row of the history."""
        self._label = "vs random" if VS_RANDOM in row else "return"
        for agent, value in return_columns(row).items():
            if (episodes := row["episodes"]) and not math.isnan(value):  # few worlds meet random play
                self._latest[agent] = value
                self._episodes[agent] = self._episodes.get(agent, 0) + episodes
                self._sums[agent] = self._sums.get(agent, 0) + episodes * value
        self.reach(int(row["steps"]))

    def reach(self, steps: int) -> None:
        self._steps = steps
        if (now := monotonic()) >= self._due:
            self._due = now + self._period
            self._show({agent: total / self._episodes[agent] for agent, total in self._sums.items()})
            self._episodes, self._sums = {}, {}

    def _show(self, returns: Mapping[str, float]) -> None:
        if len(returns) > _MAX_AGENTS:
            returns = {"": sum(returns.values()) / len(returns)}
        if returns:
            values = (f"{printable(agent[:20])} {value:.4g}".lstrip() for agent, value in returns.items())
            self._bar.set_postfix_str(f"{self._label} {', '.join(values)}", refresh=False)
        self._bar.update(min(self._steps, self._bar.total) - self._bar.n)

    def close(self) -> None:
        self._show(self._latest)
        self._bar.close()
