"""Gymnasium's and PettingZoo's three kinds of environment, behind one interface."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import gymnasium
import pettingzoo

from operant._utils.spaces import SOLE_AGENT
from operant.engine import ConfigError

ByAgent: TypeAlias = dict[Any, Any]

ENV_TYPES = (gymnasium.Env, pettingzoo.ParallelEnv, pettingzoo.AECEnv)
WANTED = "a Gymnasium id, a Gymnasium or PettingZoo environment, or a function that makes one"
_RESULTS = {"reset": ("observation", "info"), "step": ("observation", "reward", "terminated", "truncated", "info")}


@dataclass
class Outcome:
    """What one world gives after a reset or a step. After a reset there are no rewards or flags."""

    observations: ByAgent
    infos: ByAgent
    rewards: ByAgent = field(default_factory=dict)
    terminated: ByAgent = field(default_factory=dict)
    truncated: ByAgent = field(default_factory=dict)
    to_play: Any = None  # the agent whose turn it is, if they take turns

    def has_finished(self, agent: Any) -> bool:
        return bool(self.terminated.get(agent) or self.truncated.get(agent))

    @property
    def ended(self) -> bool:
        return bool(self.terminated) and all(map(self.has_finished, self.terminated))


def _checked(results: Any, method: str) -> Sequence[Any]:
    """Gym's older interface has fewer results, which would be taken for the wrong ones."""
    names = _RESULTS[method]
    if not isinstance(results, tuple | list) or len(results) != len(names) or not isinstance(results[-1], Mapping):
        raise ConfigError(
            f"the reference's {method} must return ({', '.join(names)}), with a dict last, but gave {results!r:.200}"
        )
    return results


class Reference:
    """``env`` is the user's own object. ``outcome`` is from the last reset or step."""

    outcome: Outcome

    def __init__(self, env: Any) -> None:
        self.env = env

    def action_spaces(self) -> ByAgent:
        return {agent: self.env.action_space(agent) for agent in self.env.possible_agents}

    def reset(self, seed: int | None) -> None:
        raise NotImplementedError

    def step(self, actions: ByAgent) -> None:
        raise NotImplementedError

    def note_change(self, observation: Any) -> None:
        """The user has changed its state, and may have given the new observation. The old one no longer holds."""
        self.outcome = Outcome({} if observation is None else observation, {})


class GymnasiumReference(Reference):
    def action_spaces(self) -> ByAgent:
        return {SOLE_AGENT: self.env.action_space}

    def reset(self, seed: int | None) -> None:
        results = _checked(self.env.reset(seed=seed), "reset")
        self.outcome = Outcome(*({SOLE_AGENT: part} for part in results))

    def step(self, actions: ByAgent) -> None:
        results = _checked(self.env.step(actions[SOLE_AGENT]), "step")
        observation, *rest, info = ({SOLE_AGENT: part} for part in results)
        self.outcome = Outcome(observation, info, *rest)

    def note_change(self, observation: Any) -> None:
        super().note_change(None if observation is None else {SOLE_AGENT: observation})


class ParallelReference(Reference):
    def __init__(self, env: Any) -> None:
        from pettingzoo.utils.conversions import aec_to_parallel_wrapper

        super().__init__(env)
        self.parallel = aec_to_parallel_wrapper(env) if isinstance(env, pettingzoo.AECEnv) else env

    def reset(self, seed: int | None) -> None:
        observations, infos = _checked(self.parallel.reset(seed=seed), "reset")
        self.outcome = Outcome({agent: observations.get(agent) for agent in self.parallel.agents}, infos)

    def step(self, actions: ByAgent) -> None:
        playing = list(self.parallel.agents)
        *results, infos = _checked(self.parallel.step({agent: actions[agent] for agent in playing}), "step")
        # A value that is missing is None, which equals nothing of the kernel's.
        observations, *rest = ({agent: by.get(agent) for agent in playing} for by in results)
        self.outcome = Outcome(observations, {agent: infos[agent] for agent in playing if agent in infos}, *rest)

    def note_change(self, observation: Any) -> None:
        agents = self.parallel.agents
        if observation is not None and not (isinstance(observation, Mapping) and set(observation) == set(agents)):
            raise ConfigError(f"sync must return None or a dict with the keys {agents}, but gave {observation!r:.200}")
        super().note_change(observation)


class TurnsReference(Reference):
    """It gives the observations and infos that ``last`` would: the mover's, and those of agents that have finished."""

    def reset(self, seed: int | None) -> None:
        self.env.reset(seed=seed)
        self.note_change(None)

    def step(self, actions: ByAgent) -> None:
        env = self.env
        env.step(actions[env.agent_selection])
        self.outcome = Outcome({}, {}, dict(env.rewards), dict(env.terminations), dict(env.truncations))
        for agent in filter(self.outcome.has_finished, env.agents):
            self._observe(agent)
        if not self.outcome.ended:
            while self.outcome.has_finished(env.agent_selection) and env.agent_selection in env.agents:
                env.step(None)
            self._observe_mover()

    def note_change(self, observation: Any) -> None:
        self.outcome = Outcome({}, {})
        self._observe_mover()
        if observation is not None:
            self.outcome.observations[self.outcome.to_play] = observation

    def _observe_mover(self) -> None:
        self.outcome.to_play = self.env.agent_selection
        self._observe(self.outcome.to_play)

    def _observe(self, agent: Any) -> None:
        self.outcome.observations[agent] = copy.deepcopy(self.env.observe(agent))
        self.outcome.infos[agent] = dict(self.env.infos[agent])


def make_reference(reference: Any) -> Any:
    """A new environment, from an id or a function."""
    if isinstance(reference, str):
        try:
            return gymnasium.make(reference)
        except gymnasium.error.Error as error:
            raise ConfigError(f"Gymnasium cannot make the reference {reference!r:.200}: {error}") from error
    if not callable(reference):
        raise ConfigError(f"reference must be {WANTED}, but is {reference!r:.200}")
    if not isinstance(env := reference(), ENV_TYPES):
        raise ConfigError(f"reference must be {WANTED}, but it made {env!r:.200}")
    return env


def adapt(env: Any, takes_turns: bool) -> Reference:
    if takes_turns:
        if not isinstance(env, pettingzoo.AECEnv):
            raise ConfigError(f"the kernel's agents take turns, so the reference must be an AECEnv, but is {env}")
        return TurnsReference(env)
    if isinstance(env, gymnasium.Env):
        return GymnasiumReference(env)
    if isinstance(env, pettingzoo.AECEnv) and not env.metadata.get("is_parallelizable"):
        raise ConfigError(f"the agents of {env} take turns, but the kernel's act at once. Declare turns() in it.")
    return ParallelReference(env)
