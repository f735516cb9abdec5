"""A run of PPO, one update at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant._utils.callers import warn
from operant._utils.validation import Real, first
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch
from operant.engine import ConfigError
from operant.learning._collect import make_player
from operant.learning._errors import NotFiniteError
from operant.learning._model.treatment import Categorical, Treatment
from operant.learning._playing.critic import StateError, critic_spaces, wants_critic
from operant.learning._playing.player import Agent, Player, agents_of, spaces_of, takes_turns
from operant.learning._playing.slots import CriticOf
from operant.learning._policy import Policy
from operant.learning._ppo.categories import InputFinder
from operant.learning._ppo.learner import Learner
from operant.learning._ppo.roles import Roles, Sides
from operant.learning._ppo.self_play import SelfPlay
from operant.learning._ppo.sides import Outcomes, find_sides
from operant.learning._ppo.stagger import stagger
from operant.learning._rollout import Rollout
from operant.learning._settings import Settings

_MIN_STAGGER, _MAX_STAGGER = 1000, 100_000  # steps, for an episode whose length is not known
_MAX_PROBES, _UPDATES_PER_PROBE = 16, 8  # further untrained rollouts, in which to find a game's sides
_MAX_REWARD = 1e30  # its sums must fit float32


def _new_policy(
    group: list[Agent],
    spaces: tuple[Any, Any],
    index: int,
    settings: Settings,
    categorical: Categorical | Treatment = None,
) -> Policy:
    return Policy(
        *spaces,
        settings.hidden,
        settings.seed + index,
        activation=settings.activation,
        agents=[stored_name(agent) for agent in group] if len(group) > 1 else (),
        memory=settings.memory,
        categorical=categorical,
    )


class PPO:
    """Between updates, ``get_state`` and a snapshot of the worlds are the whole run.

    Attributes
    ----------
    policies : dict of Policy by agent
        Of those that learn. One that several share tells them apart.
    opponents, lineup : dicts of Policy or RandomPlay by agent
        The fixed agents, and all of them.
    roles : Roles
    steps : int
        Taken so far, by all agents together.
    """

    def __init__(
        self,
        envs: Batch,
        settings: Settings,
        threads: int | None,
        roles: Roles,
        saved: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """``saved`` is the state of a run that is to be resumed, which decides what its policies are like."""
        if takes_turns(envs) and settings.horizon < len(agents_of(envs)):
            raise ConfigError(
                f"horizon is {settings.horizon}, but must be at least {len(agents_of(envs))}, so that a rollout holds "
                "both a move and the other agents' replies"
            )
        self.envs, self.settings, self.roles, self.steps = envs, settings, roles, 0
        self._groups, self.opponents = roles.groups(envs), roles.fixed(envs)
        finder, self._learners = InputFinder(envs, self._groups, settings, saved), []
        for k, group in enumerate(self._groups):
            policy = finder.policy(partial(_new_policy, group, spaces_of(envs, group[0]), k, settings), k)
            self._learners.append(Learner(policy, settings, threads, takes_turns(envs)))
        self.policies = self._by_agent(self._learners)
        self.lineup = {agent: (self.policies | self.opponents)[agent] for agent in agents_of(envs)}
        self._critics: list[Learner] = []  # none, or one for each group
        if roles.has_critic is not False and wants_critic(envs, roles.has_critic or settings.global_critic):
            plain = replace(settings, memory=False, exploration=0)  # it sees the state, and gets the policy's bonus
            for k, group in enumerate(self._groups):
                critic = _new_policy(group, critic_spaces(envs, group[0]), len(self._groups) + k, plain)
                self._critics.append(Learner(critic, plain, threads, takes_turns(envs)))
        self._self_play = SelfPlay(envs, self.policies, roles.sides, settings) if roles.sides else None
        self._player = self._new_player()

    def _by_agent(self, learners: list[Learner]) -> dict[Agent, Policy]:
        shared = {agent: learner.policy for k, learner in enumerate(learners) for agent in self._groups[k]}
        return {agent: shared[agent] for agent in agents_of(self.envs) if agent in shared}

    def _new_player(self) -> Player:
        player = make_player(self.envs, self.lineup, self._by_agent(self._critics))
        if self._self_play is not None:
            player.set_substitutes(self._self_play.substitutes)
        return player

    def restart_worlds(self) -> None:
        """Seed the worlds, and spread them over an episode."""
        envs, settings = self.envs, self.settings
        agents = len(self.lineup)
        run_length = settings.steps // (envs.num_envs * agents)
        if isinstance(envs, EmulatedVectorEnv):  # whose steps are most of the cost of training
            longest = max(_MIN_STAGGER // agents, run_length // 8, 1)
        else:
            longest = envs.engine.max_episode_steps or max(_MIN_STAGGER, run_length)
        envs.episode_stats()  # forget what a caller's batch has played
        stagger(envs, self._player, settings.seed + self.steps, settings.horizon, min(longest, _MAX_STAGGER))
        envs.episode_stats()
        if self._self_play is not None:
            self._self_play.forget_episodes()

    def start(self) -> None:
        """Play untrained, for the first statistics and to settle the ``roles``."""
        rollouts = self._first_rollouts()
        for group, learner in zip(self._groups, self._learners, strict=True):
            learner.start([rollouts[agent] for agent in group])
        for group, critic in zip(self._groups, self._critics, strict=False):
            critic.start([rollouts[CriticOf(agent)] for agent in group])
        if sides := self._find_sides(rollouts):
            self._self_play = SelfPlay(self.envs, self.policies, sides, self.settings)
            self._player.set_substitutes(self._self_play.substitutes)
        self.roles = replace(self.roles, sides=sides, has_critic=bool(self._critics))
        self.envs.episode_stats()

    def _find_sides(self, rollouts: Mapping[Agent, Rollout]) -> Sides:
        """Where rewards are rare, untrained play goes on for a while, until there are enough to compare."""
        settings, turns = self.settings, takes_turns(self.envs)
        if settings.self_play is False:
            return []
        places = {agent: k for k, agent in enumerate(self.lineup)}
        outcomes = Outcomes([places[agent] for agent in self.policies], turns)
        outcomes.add([rollouts[agent] for agent in self.lineup])
        updates = settings.steps // (settings.horizon * self.envs.num_envs * len(self.lineup))
        for _ in range(min(updates // _UPDATES_PER_PROBE, _MAX_PROBES)):
            if not outcomes.are_too_few():
                break
            rollouts = self._collect()
            outcomes.add([rollouts[agent] for agent in self.lineup])
        groups = [[places[agent] for agent in group] for group in self._groups]
        return find_sides(outcomes.rewards, outcomes.wins(), groups, turns, settings)

    def _first_rollouts(self) -> dict[Agent, Rollout]:
        self.restart_worlds()
        try:
            return self._collect()
        except StateError as cause:
            if self.settings.global_critic:
                raise
            warn(f"training goes on without a global critic, since {cause.reason}", skipped=("operant", "contextlib"))
        self._critics = []
        self._player = self._new_player()
        return self._first_rollouts()

    def update(self) -> dict[str, float]:
        """Collect a rollout, learn from it, and return a row of the history."""
        if self._self_play is not None:
            self._self_play.draw(self.steps)
        rollouts, progress = self._collect(), {}
        if self._self_play is not None:
            progress = self._self_play.measure(rollouts)
            self._self_play.hide_substitutes(rollouts)
        remaining = max(0, 1 - self.steps / self.settings.steps)
        losses = [self._learn(k, rollouts, remaining) for k in range(len(self._groups))]
        self.steps += self.settings.horizon * self.envs.num_envs * len(self.lineup)

        episodes, returns, length = self.envs.episode_stats()
        by_agent = returns if isinstance(returns, dict) else dict.fromkeys(self.lineup, returns)
        mean_return = sum(by_agent[agent] for agent in self.policies) / len(self.policies)
        row = {"steps": self.steps, "episodes": episodes, "mean_return": mean_return, "mean_length": length}
        row |= {name: sum(each[name] for each in losses) / len(losses) for name in losses[0]}
        if len(by_agent) > 1:
            row |= {f"mean_return/{stored_name(agent)}": value for agent, value in by_agent.items()}
        return row | progress

    def _learn(self, k: int, rollouts: Mapping[Agent, Rollout], remaining: float) -> dict[str, float]:
        """Update group ``k``. Where it has a critic, the policy learns from that one's values."""
        group, critic_loss = self._groups[k], {}
        own = self._learners[k].add_bonus([rollouts[agent] for agent in group], remaining)
        if self._critics:
            valued = [
                replace(rollouts[CriticOf(agent)], active=played.active, rewards=played.rewards)
                for agent, played in zip(group, own, strict=True)
            ]
            own = [replace(a, values=b.values, next_values=b.next_values) for a, b in zip(own, valued, strict=True)]
            critic_loss = {"value_loss": self._critics[k].update(valued, remaining)["value_loss"]}
            self._check_finite(self._critics[k].policy)
        losses = self._learners[k].update(own, remaining)
        self._check_finite(self._learners[k].policy)
        return losses | critic_loss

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
            self._player = self._new_player()
        rollouts = self._player.collect(self.settings.horizon)
        for agent in self.lineup:
            rollout = rollouts[agent]
            if not -_MAX_REWARD < rollout.rewards.min() <= rollout.rewards.max() < _MAX_REWARD:
                step, world = first(~(np.abs(rollout.rewards) < _MAX_REWARD))
                whose = f" of {agent!r}" if len(self.lineup) > 1 else ""
                raise NotFiniteError(
                    f"the reward{whose} in world {world} is {rollout.rewards[step, world]!s}, but must be finite and "
                    f"within ±{_MAX_REWARD:g}. It came after {self.steps:,} steps of training."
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
        for learner in self._learners + self._critics:
            learner.policy._check()

    def _state(self) -> dict[str, NDArray[Any]]:
        learned = {f"{k}/{name}": array for k, each in enumerate(self._learners) for name, array in each.state.items()}
        for k, critic in enumerate(self._critics):
            learned |= {f"critic/{k}/{name}": array for name, array in critic.state.items()}
        if self._self_play is not None:
            learned |= self._self_play.state
        return learned | self._player.memories.arrays
