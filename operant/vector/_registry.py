"""Gives an environment an id, in Operant and in Gymnasium."""

from __future__ import annotations

import re
import warnings
from typing import Any

import gymnasium

from operant._families import BUILT_IN
from operant._ids import add_to_gymnasium
from operant.engine import ConfigError
from operant.engine.arguments import time_limit
from operant.engine.config import Blueprint
from operant.engine.internal import (
    ENTRIES,
    PLUGINS,
    Entry,
    LazyEntry,
    Source,
    full_id,
    layout_of,
    look_up,
    same_value,
)
from operant.vector._spec import spec_arguments

# The classic tasks whose files have yet to run, as their ids and the names of their classes.
_AWAITED = {(name, entry.source) for name, entry in BUILT_IN.items() if entry.registers_itself}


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
    env : Kernel class, description, the id of an environment to vary, or "package.module:Name"
        The last names a class or a description, and is imported and checked on first use.
    max_episode_steps : int, optional
        By default a kernel class's own limit, as it is with ``params``. A description, a name and a kernel
        with ``owns_time_limit`` keep their limit to themselves, so that their arguments can change it.
    reward_threshold : float, optional
        The mean return at which the task counts as solved.
    **params
        Default arguments.
    """
    if not isinstance(env_id, str) or not re.fullmatch(r"(\w[\w-]*/)?\w[\w.-]*", env_id):
        raise ConfigError(f"an id looks like 'Maze-v0' or 'yours/Maze-v0', but this is {env_id!r}")
    name = full_id(env_id)
    if isinstance(env, type) and (task := (name, f"{env.__module__}:{env.__name__}")) in _AWAITED:
        _AWAITED.remove(task)
        if ENTRIES.get(name) is BUILT_IN[name]:  # or else the user has replaced it since Operant's import
            ENTRIES[name] = Entry(env, params, max_episode_steps, limited_by_gymnasium=True)
        return
    entry, limit = _new_entry(env, params, max_episode_steps)
    if PLUGINS.loading is not None:
        # Entry points run at no set time, so an id that they could replace would have no set meaning.
        if name in ENTRIES and name not in PLUGINS.added:
            if not same_value(ENTRIES[name], entry):
                warnings.warn(f"the entry point {PLUGINS.loading!r} may not replace {name}, which stays", stacklevel=2)
            return
        PLUGINS.added.add(name)
    _make_way_for(name)
    try:
        add_to_gymnasium(name, time_limit(limit), reward_threshold, spec_arguments(name, entry, env, params))
    except gymnasium.error.Error as error:
        raise ConfigError(f"Gymnasium refuses the id {name!r}: {error}") from error
    ENTRIES[name] = entry


def _new_entry(env: Source | str, params: dict[str, Any], limit: int | None) -> tuple[Entry | LazyEntry, int | None]:
    """Our entry, and the time limit for Gymnasium's."""
    if isinstance(env, str) and re.fullmatch(r"[\w.]+(?<!\.pyx):\w+", env):
        return LazyEntry(env, params, limit), limit
    blueprint = Blueprint.of(env, 1, params, limit)
    limit = blueprint.max_episode_steps
    if isinstance(look_up(env).source, type):
        layout = layout_of(blueprint.build())  # also refuses bad params now
        if limit is None and not layout.owns_time_limit:
            limit = layout.max_episode_steps
    return Entry(blueprint.source, blueprint.params, blueprint.max_episode_steps, limit is not None), limit


def _make_way_for(name: str) -> None:
    """Gymnasium takes no ``Taxi`` beside a ``Taxi-v4``, so a port leaves its registry to a user's id of that name."""
    for known, entry in ENTRIES.items():
        if known.rpartition("-v")[0] == name and isinstance(entry, LazyEntry) and entry.original is not None:
            gymnasium.registry.pop(known, None)


def list_envs() -> list[str]:
    """Every registered id, sorted, with those of entry points. ``make`` also takes them without ``operant/``."""
    PLUGINS.load()
    return sorted(ENTRIES)
