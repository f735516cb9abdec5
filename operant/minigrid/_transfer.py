"""Lets a policy that was trained on our tasks play the real MiniGrid's."""

from __future__ import annotations

from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Discrete

from operant._utils.validation import must_be, unknown
from operant.engine import ConfigError, Description, Kernel
from operant.vector import make

Task = str | type[Kernel] | Description


class MissionIndex(gymnasium.ObservationWrapper[dict[str, Any], Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Wraps an environment of the real MiniGrid, so that a policy that was trained on Operant's task can play it.

    The real MiniGrid gives its mission as text. This replaces the text by its index in Operant's task, which makes the
    spaces equal.

    Parameters
    ----------
    env : gymnasium.Env
        One environment whose observation is a dict with text under ``mission``.
    task : id, Kernel class or description, optional
        The Operant task to take the missions from. By default it is the one with the id that ``env`` was made from.
        Name it if ``env`` has no id, as in ``MissionIndex(DoorKeyEnv(size=10), "MiniGrid-DoorKey-8x8-v0")``.

    Attributes
    ----------
    missions : tuple of str
        The text of each index.

    Raises
    ------
    ConfigError
        If Operant does not have the task. A mission that the task does not have raises it too, when it first appears.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], task: Task | None = None) -> None:
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(must_be("env", "one Gymnasium environment, as gym.make returns", env))
        space = env.observation_space
        if not isinstance(space, Dict) or "mission" not in space.spaces:
            raise ConfigError(must_be("env's observation space", "a Dict with the key 'mission'", space))
        if isinstance(space["mission"], Discrete):
            raise ConfigError("env's mission is an index already. MissionIndex is for the real MiniGrid's text.")
        gymnasium.utils.RecordConstructorArgs.__init__(self, task=task)
        gymnasium.ObservationWrapper.__init__(self, env)
        self.missions = _missions_of(_own_id(env) if task is None else task)
        self.observation_space = Dict({**space.spaces, "mission": Discrete(len(self.missions))})

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        """The observation with its mission's text replaced by the index."""
        text = observation["mission"]
        if text not in self.missions:
            raise ConfigError(unknown("mission", text, self.missions))
        return {**observation, "mission": self.missions.index(text)}


def _own_id(env: gymnasium.Env[Any, Any]) -> str:
    if env.unwrapped.spec is None:
        raise ConfigError("env has no id, so name its task, as in MissionIndex(env, 'MiniGrid-DoorKey-8x8-v0')")
    return env.unwrapped.spec.id


def _missions_of(task: Task) -> tuple[str, ...]:
    try:
        envs = make(task, 1, threads=1)
    except ConfigError as error:
        raise ConfigError(f"MissionIndex needs a task of Operant's to take the missions from: {error}") from error
    envs.close()
    if "missions" not in envs.metadata:
        raise ConfigError(must_be("task", "one of Operant's MiniGrid tasks", task))
    return tuple(envs.metadata["missions"])
