"""Gives an environment an id, in Operant and in Gymnasium."""

from __future__ import annotations

import re
from typing import Any

import gymnasium

from operant.engine import ConfigError
from operant.engine.arguments import time_limit
from operant.engine.config import Blueprint
from operant.engine.internal import ENTRIES, Entry, Source, full_id, layout_of, look_up


def register(
    env_id: str,
    env: Source | str,
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
    **params: Any,
) -> None:
    """Register an environment for ``operant.make``, ``gym.make`` and ``gym.make_vec``.

    Parameters
    ----------
    env_id : str
        ``"Name-v0"``, which becomes ``"operant/Name-v0"``, or ``"yours/Name-v0"``.
        Registering an id again replaces it, with Gymnasium's warning.
    env : Kernel class, description, or the id of an environment to vary
    max_episode_steps : int, optional
        By default a kernel class's own limit, as it is with ``params``. A description keeps
        its limit to itself, so that its arguments can change it.
    reward_threshold : float, optional
        The mean return at which the task counts as solved.
    **params
        Default arguments.
    """
    if not isinstance(env_id, str) or not re.fullmatch(r"(\w[\w-]*/)?\w[\w.-]*", env_id):
        raise ConfigError(f"an id looks like 'Maze-v0' or 'yours/Maze-v0', but this is {env_id!r}")
    blueprint = Blueprint.of(env, 1, params, max_episode_steps)
    limit = blueprint.max_episode_steps
    if isinstance(look_up(env).source, type):
        own_limit = layout_of(blueprint.build()).max_episode_steps  # also refuses bad params now
        limit = limit or own_limit
    name = full_id(env_id)
    try:
        gymnasium.register(
            name,
            entry_point="operant.adapters:GymEnv",
            vector_entry_point="operant.vector:make_vec",
            max_episode_steps=time_limit(limit),
            reward_threshold=reward_threshold,
            kwargs={"env": name},
        )
    except gymnasium.error.Error as error:
        raise ConfigError(f"Gymnasium refuses the id {name!r}: {error}") from error
    ENTRIES[name] = Entry(blueprint.source, blueprint.params, blueprint.max_episode_steps, limit is not None)


def list_envs() -> list[str]:
    """Every registered id, sorted. ``operant.make`` also takes them without ``operant/``."""
    return sorted(ENTRIES)
