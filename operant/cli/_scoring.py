"""Scores a policy that has just been trained, beside random play, and in a game of turns against MCTS."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

import operant
from operant._utils.terminal import printable
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch
from operant.learning import Settings
from operant.learning.internal import RandomPlay, Trainer, agents_of, is_by_agent, spaces_of, takes_turns

NATIVE_EPISODES, EMULATED_EPISODES = 1000, 32
STEP_CAP = 10_000  # for an episode without a time limit
_MAX_STEP_CAP = 100_000
_FIRST_SEED = 10**9
RANDOM_PLAY = "random play"  # as the name of an opponent
PLAYOUTS = 100  # of MCTS, for each move
_CANCELLING = 0.75  # rivals' returns vary less in their sum than this share of what independent ones would
_MIN_MCTS_GAMES, _MAX_MCTS_GAMES = 10, 200
_SEARCH_STEPS, _SEARCH_HORIZON = 2e7, 200  # the most steps of all its playouts together, and of each one


@dataclass(frozen=True)
class Scores:
    """The returns have a row for each episode and a column for each trained agent."""

    seeds: range
    agents: list[Any]
    trained: NDArray[np.float64]
    random: NDArray[np.float64]
    first_length: int
    note: str
    against: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # by the name of a fixed opponent

    def __str__(self) -> str:
        seeds = f"{len(self.seeds):,} fresh seeds ({self.seeds[0]} to {self.seeds[-1]})"
        lines = [f"Mean return ± standard error over {seeds}"]
        lines += self._table({"Trained": self.trained, "Random play": self.random})
        lines += [self.note] if self.note else []
        for name, returns in self.against.items():
            lines += ["", *self._table({f"Trained, in {len(returns):,} games against {name}": returns})]
        return "\n".join(lines)

    def _table(self, columns: Mapping[str, NDArray[np.float64]]) -> list[str]:
        names = [printable(str(agent)) for agent in self.agents] or [""]
        rows = [("", *columns)]
        rows += [(name, *(_mean(returns[:, k]) for returns in columns.values())) for k, name in enumerate(names)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _mean(returns: NDArray[np.float64]) -> str:
    mean, error = returns.mean(), returns.std(ddof=1) / math.sqrt(len(returns))
    if not 10 <= abs(mean) < 1e12:
        return f"{mean:.3g} ± {error:.2g}"
    return f"{mean:,.2f} ± {error:.2g}" if 0 < error < 0.1 else f"{mean:,.1f} ± {error:,.1f}"


def fresh_seeds(settings: Settings, count: int) -> range:
    """Seeds that training has not used.

    It seeds worlds with 64-bit hashes or with ``seed + i``, and adds the steps so far if they had to restart.
    """
    trained = range(settings.seed, settings.seed + settings.steps + settings.num_envs)
    overlaps = trained.start < _FIRST_SEED + count and trained.stop > _FIRST_SEED
    first = (trained.stop // _FIRST_SEED + 1) * _FIRST_SEED if overlaps else _FIRST_SEED
    return range(first, first + count)


def as_models(lineup: Mapping[Any, Any]) -> dict[Any, Any]:
    """What ``operant.run`` takes for each agent."""
    return {agent: operant.RandomModel() if isinstance(own, RandomPlay) else own for agent, own in lineup.items()}


def _sides(trainer: Trainer, random: NDArray[np.float64]) -> list[list[Any]]:
    """The trained agents that are scored together against fixed opponents, given their returns in random play."""
    ppo, agents = trainer.ppo, agents_of(trainer.ppo.envs)
    if ppo.roles.sides:
        return [[agents[k] for k in side] for side in ppo.roles.sides]
    are_rivals = takes_turns(ppo.envs) and random.sum(axis=1).var() < _CANCELLING * random.var(axis=0).sum()
    return [[agent] for agent in ppo.policies] if are_rivals else [list(ppo.policies)]


def score(trainer: Trainer, env: Any, threads: int | None) -> Scores:
    envs, settings = trainer.ppo.envs, trainer.experiment.settings
    learners, opponents = trainer.ppo.policies, as_models(trainer.ppo.opponents)
    limit = None if isinstance(envs, EmulatedVectorEnv) else envs.engine.max_episode_steps
    cap = min(limit or STEP_CAP, _MAX_STEP_CAP)
    emulated = trainer.experiment.emulated
    seeds = fresh_seeds(settings, EMULATED_EPISODES if emulated else NATIVE_EPISODES)

    def play(models: Mapping[Any, Any], games: int | None = None) -> operant.RunResult:
        model = (
            {agent: models[agent] for agent in agents_of(envs)} if is_by_agent(envs) else next(iter(models.values()))
        )
        options = operant.RunOptions(seeds=seeds[:games], max_episode_steps=cap)
        if emulated or env is envs:
            return operant.run(model, envs, options)
        # By its full id, since for random play a bare one may be Gymnasium's.
        return operant.run(model, trainer.experiment.id or env, options, params=trainer.params, threads=threads)

    def returns_of(results: Mapping[Any, operant.RunResult]) -> NDArray[np.float64]:
        """A column for each trained agent, from the result that is given for it."""
        return np.transpose([returns_by_agent(results[agent])[:, agents_of(envs).index(agent)] for agent in learners])

    def against(others: Mapping[Any, Any], games: int | None = None) -> NDArray[np.float64]:
        results = [play({**others, **{agent: learners[agent] for agent in side}}, games) for side in sides]
        return returns_of({agent: result for side, result in zip(sides, results, strict=True) for agent in side})

    at_random = dict.fromkeys(learners, operant.RandomModel()) | opponents
    result, untrained, notes = play(learners | opponents), play(at_random), []
    trained, random = (returns_of(dict.fromkeys(learners, each)) for each in (result, untrained))
    sides, matches = _sides(trainer, random), {}
    if len(sides) > 1 and takes_turns(envs):  # a policy that plays itself would show only who has the better side
        trained = against(at_random)
        notes.append("Each trained agent plays against random moves by the others.")
    elif len(sides) > 1:
        matches[RANDOM_PLAY] = against(at_random)
    if opponents:
        notes.append(f"As in training, fixed opponents play {', '.join(printable(str(agent)) for agent in opponents)}.")
    if games := _games_against_mcts(envs, [result, untrained], sides):
        search = operant.planning.MCTS(envs, simulations=PLAYOUTS, seed=0, threads=threads)
        matches[f"MCTS with {PLAYOUTS} playouts"] = against(dict.fromkeys(agents_of(envs), search), games)

    cut = np.count_nonzero(result.columns["end_reason"] == result.END_REASONS.index("step_cap"))
    if cut or (limit is None and not emulated):
        cause = "There is no time limit, so episodes" if limit is None else "Episodes"
        outcome = f", as {cut:,} of the policy's were." if cut else ". None of the policy's lasted that long."
        notes.append(f"{cause} are cut after {cap:,} steps{outcome}")
    agents = list(learners) if is_by_agent(envs) else []
    return Scores(seeds, agents, trained, random, int(result.columns["steps"][0]), "\n".join(notes), matches)


def _games_against_mcts(envs: Batch, played: list[operant.RunResult], sides: list[list[Any]]) -> int:
    """How many games each side can play against MCTS in about a second. It is 0 where MCTS has no part to play."""
    agents = agents_of(envs)
    if not takes_turns(envs) or len(sides[0]) == len(agents):
        return 0
    if not all(isinstance(spaces_of(envs, agent)[1], Discrete) for agent in agents):
        return 0
    length = max(result.columns["steps"].mean() for result in played)
    games = min(_MAX_MCTS_GAMES, int(_SEARCH_STEPS / (len(sides) * PLAYOUTS * length * min(length, _SEARCH_HORIZON))))
    return games if games >= _MIN_MCTS_GAMES else 0


def returns_by_agent(result: operant.RunResult) -> NDArray[np.float64]:
    """A row for each episode, and a column for each agent."""
    return result.columns["reward"].reshape(result.num_episodes, -1)
