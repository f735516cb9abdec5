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
_NOT_YET_IMPORTED = {(name, entry.source) for name, entry in BUILT_IN.items() if entry.registers_itself}


def register(
    env_id: str,
    env: Source | str,
    *,
    max_episode_steps: int | None = None,
    reward_threshold: float | None = None,
    **params: Any,
) -> None:
    """Give an environment, or a variant of one, an id that works throughout Operant and in Gymnasium.

    Parameters
    ----------
    env_id : str
        The new id. ``"Name-v0"`` becomes ``"operant/Name-v0"``, while ``"yours/Name-v0"`` keeps its namespace.
        Registering an id again replaces it, with Gymnasium's warning.
    env : Kernel class, description or str
        The environment. A string is either the id of an environment to vary, or ``"package.module:Name"``, which
        names a class or a description that is imported and checked only when it is first used.
    max_episode_steps : int, optional
        The time limit. By default the environment keeps its own. Gymnasium's registry then states the limit that a
        kernel class has with these ``params``. It states none for a description, a ``"package.module:Name"`` or a
        kernel with ``owns_time_limit``, because their arguments can change it.
    reward_threshold : float, optional
        The mean return at which the task counts as solved.
    **params
        Defaults for the environment's arguments.

    Raises
    ------
    ConfigError
        If the id is malformed, or a kernel class refuses ``params``. Nothing is registered then. A description, or
        a ``"package.module:Name"``, checks its ``params`` only when it is made.
    """
    if not isinstance(env_id, str) or not re.fullmatch(r"(\w[\w-]*/)?\w[\w.-]*", env_id):
        raise ConfigError(f"an id looks like 'Maze-v0' or 'yours/Maze-v0', but this is {env_id!r}")
    name = full_id(env_id)
    if isinstance(env, type) and (task := (name, f"{env.__module__}:{env.__name__}")) in _NOT_YET_IMPORTED:
        _NOT_YET_IMPORTED.remove(task)
        if ENTRIES.get(name) is BUILT_IN[name]:  # or else the user has replaced it since Operant's import
            ENTRIES[name] = Entry(env, params, max_episode_steps, limited_by_gymnasium=True)
        return
    entry, limit = _new_entry(env, params, max_episode_steps)
    if PLUGINS.loading is not None:
        # Entry points load on first need. If they could replace an id, its meaning would depend on when that was.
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
    """Gymnasium refuses ``Taxi`` beside ``Taxi-v4``, so our port leaves its registry if a user registers ``Taxi``."""
    for known, entry in ENTRIES.items():
        if known.rpartition("-v")[0] == name and isinstance(entry, LazyEntry) and entry.original is not None:
            gymnasium.registry.pop(known, None)


def list_envs() -> list[str]:
    """Return every registered id in sorted order, including those that installed packages add by entry points.

    ``operant.make`` also takes each without its ``operant/``. The command ``operant list`` prints them.
    """
    PLUGINS.load()
    return sorted(ENTRIES)
