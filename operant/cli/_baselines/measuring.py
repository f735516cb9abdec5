"""The work that is done in worker processes: scoring a task's fixed players, and training and scoring one seed."""

from __future__ import annotations

import dataclasses
import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import operant
from operant.cli._baselines.records import Run, Score, Side, Task
from operant.cli._baselines.scripted import SCRIPTS
from operant.cli._iqm import values_at
from operant.cli._options import make_any
from operant.cli._scoring import NATIVE_EPISODES, fresh_seeds, returns_by_agent
from operant.cli._workers import Report
from operant.engine.internal import family_of
from operant.learning import Settings
from operant.learning.internal import TrainRequest, agents_of, is_by_agent, prepared

STEP_CAP = 1000  # for an episode without a time limit
_CURVE_POINTS = 40
_RELATED = 0.3  # a correlation of returns, which is ten times what chance gives


class Arena:
    """Plays one task, always on the same fresh episodes."""

    def __init__(self, env_id: str) -> None:
        envs = make_any(env_id, threads=1)
        self._id, self._agents = env_id, agents_of(envs) if is_by_agent(envs) else []
        self.names = [str(agent) for agent in self._agents]
        seeds, cap = fresh_seeds(Settings(), NATIVE_EPISODES), envs.engine.max_episode_steps or STEP_CAP
        self._options = operant.RunOptions(seeds=seeds, max_episode_steps=cap)
        envs.close()

    def play(self, model: Any, side: Sequence[str]) -> operant.RunResult:
        """The side plays a model, or one of a dict by agent, and any other agents play at random."""
        if self._agents:
            own = model if isinstance(model, Mapping) else dict.fromkeys(self._agents, model)
            model = {agent: own[agent] if str(agent) in side else operant.RandomModel() for agent in self._agents}
        return operant.run(model, self._id, self._options, threads=1, progress=False)

    def score(self, result: operant.RunResult, side: Sequence[str]) -> Score:
        returns = returns_by_agent(result)[:, [self.names.index(name) for name in side] or [0]].mean(axis=1)
        if not np.isfinite(returns).all():
            raise ValueError(f"the return of episode {np.isfinite(returns).argmin()} is not finite")
        success = result.success_rate if isinstance(result.success_rate, float) else None
        return Score(float(returns.mean()), float(returns.std(ddof=1)) / math.sqrt(len(returns)), success)

    def match(self, model: Any, side: Sequence[str]) -> Score:
        return self.score(self.play(model, side), side)


def _stem(agent: str) -> str:
    return re.sub(r"_?\d+$", "", agent) or agent


def find_sides(agents: Sequence[str], returns: NDArray[np.float64]) -> dict[str, list[str]]:
    """Each side's agents, by its name. Allies are those whose returns correlate in random play."""
    standard = (returns - returns.mean(axis=0)) / np.where(np.ptp(returns, axis=0) > 0, returns.std(axis=0), np.inf)

    def are_allies(a: int, b: int) -> bool:
        """Agents whose names differ only by a number are allies unless their returns are opposed."""
        least = -_RELATED if _stem(agents[a]) == _stem(agents[b]) else _RELATED
        return bool((standard[:, a] * standard[:, b]).mean() > least)

    groups: list[list[int]] = []
    for k in range(len(agents)):
        if allies := next((group for group in groups if any(are_allies(k, other) for other in group)), None):
            allies.append(k)
        else:
            groups.append([k])
    if len(groups) < 2:
        return {"": list(agents)}
    sides = [[agents[k] for k in group] for group in groups]
    names = [", ".join(dict.fromkeys(map(_stem, side))) for side in sides]
    return dict(zip(names if len(set(names)) == len(names) else map(", ".join, sides), sides, strict=True))


def _default_settings(env_id: str) -> dict[str, Any]:
    """As JSON data. Some depend on the spaces, so a run is set up to find them."""
    with prepared(TrainRequest(env_id, {}, None, 1, None, None, None, False)) as trainer:
        settings = {name: value for name, value in trainer.experiment.settings.items() if name != "seed"}
    return json.loads(json.dumps(settings, default=dict))


def survey(env_id: str, earlier: Task | None, report: Report) -> Task:
    """The task with its present settings, its fixed players' scores, and those earlier runs that still hold."""
    settings, script = _default_settings(env_id), SCRIPTS.get(env_id)
    script_name = script.name if script else None
    runs = earlier.runs if earlier and earlier.settings == settings else []
    if earlier and earlier.sides and earlier.script == script_name:
        return dataclasses.replace(earlier, settings=settings, runs=runs, failures=[])
    arena = Arena(env_id)
    random, model = arena.play(operant.RandomModel(), ()), script.make(env_id) if script else None
    sides = [
        Side(name, agents, arena.score(random, agents), arena.match(model, agents) if script else None)
        for name, agents in find_sides(arena.names, returns_by_agent(random)).items()
    ]
    return Task(env_id, family_of(env_id), settings, script_name, sides, runs, [])


def train_and_score(env_id: str, sides: Sequence[Side], seed: int, report: Report) -> Run:
    arena = Arena(env_id)  # imports the task before the timing starts
    began = time.process_time()
    result = operant.train(env_id, seed=seed, threads=1)
    seconds = time.process_time() - began
    scores = [arena.match(result.policy, side.agents) for side in sides]

    history = result.history
    points = min(_CURVE_POINTS, len(history["steps"]))
    steps = history["steps"][np.arange(1, points + 1) * len(history["steps"]) // points - 1]
    against_random = len(sides) > 1 and all(f"vs_random/{agent}" in history for agent in arena.names)

    def curve(side: Side) -> list[float | None]:
        quantity = "vs_random" if against_random else "mean_return"
        columns = [f"{quantity}/{agent}" for agent in side.agents] if len(sides) > 1 else [quantity]
        values = np.mean([values_at(steps, history, column) for column in columns], axis=0)
        return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values]

    curves = [curve(side) for side in sides]
    return Run(seed, result.steps, seconds, scores, steps.tolist(), curves, against_random, operant.__version__)
