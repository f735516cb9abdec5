"""Scores a policy that has just been trained, beside random play."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import operant
from operant.adapters import EmulatedVectorEnv
from operant.evaluation.internal import printable
from operant.learning import Settings
from operant.learning.internal import Trainer, agents_of, is_by_agent, takes_turns

NATIVE_EPISODES, EMULATED_EPISODES = 1000, 32
STEP_CAP = 10_000  # for an episode without a time limit
_MAX_STEP_CAP = 100_000
_FIRST_SEED = 10**9


@dataclass(frozen=True)
class Scores:
    """The returns have a row for each episode and a column for each agent."""

    seeds: range
    agents: list[Any]
    trained: NDArray[np.float64]
    random: NDArray[np.float64]
    first_length: int
    note: str

    def __str__(self) -> str:
        names = [printable(str(agent)) for agent in self.agents] or [""]
        rows = [("", "Trained", "Random play")]
        rows += [(name, _mean(self.trained[:, k]), _mean(self.random[:, k])) for k, name in enumerate(names)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"Mean return ± standard error over {len(self.seeds):,} fresh seeds, from {self.seeds.start}"]
        lines += ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, self.note] if self.note else lines)


def _mean(returns: NDArray[np.float64]) -> str:
    mean, error = returns.mean(), returns.std(ddof=1) / math.sqrt(len(returns))
    if not 10 <= abs(mean) < 1e12:
        return f"{mean:.3g} ± {error:.2g}"
    return f"{mean:,.2f} ± {error:.2g}" if 0 < error < 0.1 else f"{mean:,.1f} ± {error:,.1f}"


def fresh_seeds(settings: Settings, count: int) -> range:
    """Worlds are trained on 64-bit hashes, or on ``seed + i``, plus the steps so far if they had to restart."""
    trained = range(settings.seed, settings.seed + settings.steps + settings.num_envs)
    overlaps = trained.start < _FIRST_SEED + count and trained.stop > _FIRST_SEED
    first = (trained.stop // _FIRST_SEED + 1) * _FIRST_SEED if overlaps else _FIRST_SEED
    return range(first, first + count)


def score(trainer: Trainer, env: Any, threads: int | None) -> Scores:
    envs, settings = trainer.ppo.envs, trainer.experiment.settings
    agents = agents_of(envs) if is_by_agent(envs) else []
    limit = None if isinstance(envs, EmulatedVectorEnv) else envs.engine.max_episode_steps
    cap = min(limit or STEP_CAP, _MAX_STEP_CAP)
    emulated = trainer.experiment.emulated
    seeds = fresh_seeds(settings, EMULATED_EPISODES if emulated else NATIVE_EPISODES)
    options = operant.RunOptions(seeds=seeds, max_episode_steps=cap)

    def play(models: Mapping[Any, Any]) -> operant.RunResult:
        model = models if agents else next(iter(models.values()))
        if emulated or env is envs:
            return operant.run(model, envs, options)
        # By its full id, since for random play a bare one may be Gymnasium's.
        return operant.run(model, trainer.experiment.id or env, options, params=trainer.params, threads=threads)

    result = play(trainer.ppo.policies)
    trained, notes = _returns(result), []
    at_random = dict.fromkeys(agents_of(envs), operant.RandomModel())
    if takes_turns(envs):  # a policy that plays itself would show only who has the better side
        matches = [_returns(play(at_random | {agent: trainer.ppo.policies[agent]})) for agent in agents]
        trained = np.transpose([returns[:, k] for k, returns in enumerate(matches)])
        notes.append("Each trained agent plays against random moves by the others.")
    random = _returns(play(at_random))

    cut = np.count_nonzero(result.columns["end_reason"] == result.END_REASONS.index("step_cap"))
    if cut or (limit is None and not emulated):
        cause = "There is no time limit, so episodes" if limit is None else "Episodes"
        notes.append(f"{cause} are cut after {cap:,} steps, as {cut:,} of the policy's were.")
    return Scores(seeds, agents, trained, random, int(result.columns["steps"][0]), "\n".join(notes))


def _returns(result: operant.RunResult) -> NDArray[np.float64]:
    return result.columns["reward"].reshape(result.num_episodes, -1)
