"""Looks an id up among Operant's environments, and then among Gymnasium's."""

from __future__ import annotations

import importlib
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant._utils.validation import unknown
from operant.engine import ConfigError
from operant.engine.internal import ENTRIES, LazyEntry, Original, full_id, is_registered, look_up, same_value


def resolve(env: Any, *, prefer_gymnasium: bool = False) -> Any:
    """An id as what it stands for, which means the same in a process that has not registered it.

    With ``prefer_gymnasium``, the bare id of a toy-text task is Gymnasium's, as it was before we had those tasks.
    """
    if not isinstance(env, str):
        return env
    module, _, name = env.rpartition(":")
    if module:  # as in Gymnasium, the module that registers the id
        importlib.import_module(module)
    if _is_ours(env, prefer_gymnasium) or (name.endswith(".pyx") and name not in gymnasium.registry):
        return look_up(name)  # whose error for a file says what to do
    if name not in gymnasium.registry:
        names = dict.fromkeys(known.removeprefix("operant/") for known in (*ENTRIES, *gymnasium.registry))
        raise ConfigError(unknown("environment", name, names, list_choices=False))
    return gymnasium.registry[name]


def registered_name(env: object) -> str | None:
    """The full id of one of Operant's environments, whose kernel does not know it."""
    return full_id(env.rpartition(":")[2]) if isinstance(env, str) and _is_ours(env, False) else None


def _is_ours(env: str, prefer_gymnasium: bool) -> bool:
    module, _, name = env.rpartition(":")
    if not is_registered(name):
        return False
    entry, spec = ENTRIES[full_id(name)], gymnasium.registry.get(name)
    if "/" in name or spec is None or not isinstance(entry, LazyEntry) or entry.original is None:
        return True
    if module:
        return module.partition(".")[0] == "operant"
    if prefer_gymnasium and (entry.original.entry_point or "").startswith("gymnasium."):
        return False
    return _is_original(spec, entry.original, entry.max_episode_steps)


def _is_original(spec: EnvSpec, original: Original, limit: int | None) -> bool:
    """Whether Gymnasium's entry is the task that we ported, and not one that a user registered under its name."""
    # Older versions of MiniGrid give a class where newer ones give its name.
    given = {name: value.__name__.lower() if isinstance(value, type) else value for name, value in spec.kwargs.items()}
    return (
        (spec.entry_point, spec.max_episode_steps) == (original.entry_point, limit)
        and not spec.additional_wrappers
        and same_value(given, original.arguments)
    )
