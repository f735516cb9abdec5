"""A run of PPO, one update at a time."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant._utils.spaces import space_tree
from operant._utils.trees import paths
from operant._utils.validation import Real, first
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch
from operant.engine import ConfigError
from operant.learning._collect import make_player
from operant.learning._errors import NotFiniteError
from operant.learning._learner import Learner
from operant.learning._player import Agent, agents_of, spaces_of, takes_turns
from operant.learning._policy import Policy
from operant.learning._rollout import Rollout
from operant.learning._settings import Settings
from operant.learning._stagger import stagger

_MIN_STAGGER, _MAX_STAGGER = 1000, 100_000  # steps, for an episode whose length is not known
_LARGEST_REWARD = 1e30  # its sums must fit float32


def _groups(envs: Batch) -> list[list[Agent]]:
    """The agents, with those whose spaces are equal together."""
    agents = agents_of(envs)
    names = [str(stored_name(agent)) for agent in agents]
    if len(set(names)) < len(names):
        raise ConfigError(f"the agents' names must differ as text, since files store them so, but are {names!r:.200}")
    # By their leaves, since Dicts are equal in any order.
    spaces = [[list(paths(space_tree(space))) for space in spaces_of(envs, agent)] for agent in agents]
    firsts = [spaces.index(own) for own in spaces]
    return [[agent for agent, like in zip(agents, firsts, strict=True) if like == k] for k in sorted(set(firsts))]


class PPO:
    """Between updates, ``get_state`` and a snapshot of the worlds are the whole run.

    Attributes
    ----------
    policies : dict of Policy by agent
        Agents with equal spaces share one, which tells them apart.
    steps : int
        Taken so far, by all agents together.
    """

    def __init__(self, envs: Batch, settings: Settings, threads: int | None) -> None:
        if takes_turns(envs) and settings.horizon < len(agents_of(envs)):
            raise ConfigError(
                f"horizon is {settings.horizon}, but must be at least {len(agents_of(envs))}, so that a rollout holds "
                "both a move and the other agents' replies"
            )
        self.envs, self.settings, self.steps = envs, settings, 0
        self._groups, self._learners = _groups(envs), []
        policies: dict[Agent, Policy] = {}
        for k, group in enumerate(self._groups):
            policy = Policy(
                *spaces_of(envs, group[0]),
                settings.hidden,
                settings.seed + k,
                activation=settings.activation,
                agents=[stored_name(agent) for agent in group] if len(group) > 1 else (),
                memory=settings.memory,
            )
            policies |= dict.fromkeys(group, policy)
            self._learners.append(Learner(policy, settings, threads, takes_turns(envs)))
        self.policies: dict[Agent, Policy] = {agent: policies[agent] for agent in agents_of(envs)}
        self._player = make_player(envs, self.policies)

    def restart_worlds(self) -> None:
        """Seed the worlds, and spread them over an episode."""
        envs, settings = self.envs, self.settings
        agents = len(self.policies)
        run_length = settings.steps // (envs.num_envs * agents)
        if isinstance(envs, EmulatedVectorEnv):  # whose steps are most of the cost of training
            longest = max(_MIN_STAGGER // agents, run_length // 8, 1)
        else:
            longest = envs.engine.max_episode_steps or max(_MIN_STAGGER, run_length)
        envs.episode_stats()  # forget what a caller's batch has played
        stagger(envs, self._player, settings.seed + self.steps, settings.horizon, min(longest, _MAX_STAGGER))
        envs.episode_stats()

    def start(self) -> None:
        self.restart_worlds()
        rollouts = self._collect()
        for group, learner in zip(self._groups, self._learners, strict=True):
            learner.start([rollouts[agent] for agent in group])
        self.envs.episode_stats()

    def update(self) -> dict[str, float]:
        """Collect a rollout, learn from it, and return a row of the history."""
        rollouts, losses = self._collect(), []
        remaining = max(0, 1 - self.steps / self.settings.steps)
        for group, learner in zip(self._groups, self._learners, strict=True):
            losses.append(learner.update([rollouts[agent] for agent in group], remaining))
            self._check_finite(learner.policy)
        self.steps += self.settings.horizon * self.envs.num_envs * len(self.policies)

        episodes, returns, length = self.envs.episode_stats()
        by_agent = returns if isinstance(returns, dict) else {None: returns}
        row = {"steps": self.steps, "episodes": episodes, "mean_return": sum(by_agent.values()) / len(by_agent)}
        row["mean_length"] = length
        row |= {name: sum(each[name] for each in losses) / len(losses) for name in losses[0]}
        if len(by_agent) > 1:
            row |= {f"mean_return/{stored_name(agent)}": value for agent, value in by_agent.items()}
        return row

    def _check_finite(self, policy: Policy) -> None:
        for arrays in policy.statistics, policy.parameters:
            if not np.isfinite(arrays.vector).all():
                name = next(name for name, array in arrays.items() if not np.isfinite(array).all())
                what = f"weight in {name}" if arrays is policy.parameters else f"statistic in {name}"
                raise NotFiniteError(
                    f"after {self.steps:,} steps, a {what} is no longer finite. "
                    "Lower the learning_rate, or look for huge observations."
                )

    def _collect(self) -> dict[Agent, Rollout]:
        if self._player.is_outdated():
            self._player = make_player(self.envs, self.policies)
        rollouts = self._player.collect(self.settings.horizon)
        for agent, rollout in rollouts.items():
            if not -_LARGEST_REWARD < rollout.rewards.min() <= rollout.rewards.max() < _LARGEST_REWARD:
                step, world = first(~(np.abs(rollout.rewards) < _LARGEST_REWARD))
                whose = f" of {agent!r}" if len(rollouts) > 1 else ""
                raise NotFiniteError(
                    f"the reward{whose} in world {world} is {rollout.rewards[step, world]!s}, but must be finite and "
                    f"within ±{_LARGEST_REWARD:g}. It came after {self.steps:,} steps of training."
                )
        return rollouts

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Copies of everything but the worlds."""
        return {"steps": np.array(self.steps, np.int64)} | {name: array.copy() for name, array in self._state().items()}

    def set_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        steps = np.zeros((), np.int64)
        own = {"steps": steps} | self._state()
        if set(state) != set(own):
            raise ConfigError(f"the learner's state must have the arrays {sorted(own)}, but has {sorted(state)!r:.500}")
        for name, array in own.items():
            if (state[name].shape, state[name].dtype) != (array.shape, array.dtype):
                found = f"{state[name].dtype} with shape {state[name].shape}"
                raise ConfigError(f"{name} must be {array.dtype} with shape {array.shape}, but is {found}")
            is_signed = name.endswith(("parameters", "statistics", "mean", "state"))
            limits = Real() if is_signed else Real(0, 2**62 if array.dtype.kind == "i" else np.inf)
            limits.check_array(state[name], name, ConfigError)
        for name, array in own.items():
            array[...] = state[name]
        self.steps = int(steps)
        for learner in self._learners:
            learner.policy._check()

    def _state(self) -> dict[str, NDArray[Any]]:
        learned = {f"{k}/{name}": array for k, each in enumerate(self._learners) for name, array in each.state.items()}
        return learned | self._player.memories.arrays
