"""Looks an id up among Operant's environments, and then among Gymnasium's."""

from __future__ import annotations

import importlib
from typing import Any

import gymnasium

from operant._utils.validation import unknown
from operant.engine import ConfigError
from operant.engine.internal import ENTRIES, full_id, look_up


def resolve(env: Any) -> Any:
    """An id as what it stands for, which means the same in a process that has not registered it."""
    if not isinstance(env, str):
        return env
    module, _, env = env.rpartition(":")
    if module:  # as in Gymnasium, the module that registers the id
        importlib.import_module(module)
    if full_id(env) in ENTRIES or (env.endswith(".pyx") and env not in gymnasium.registry):  # its error says what to do
        return look_up(env)
    if env not in gymnasium.registry:
        names = dict.fromkeys(name.removeprefix("operant/") for name in (*ENTRIES, *gymnasium.registry))
        raise ConfigError(unknown("environment", env, names).partition(" The choices")[0])
    return gymnasium.registry[env]


def registered_name(env: object) -> str | None:
    """The full id of one of Operant's environments, whose kernel does not know it."""
    name = full_id(env.rpartition(":")[2]) if isinstance(env, str) else None
    return name if name in ENTRIES else None
