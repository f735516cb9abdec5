"""Turns whatever is given to train on into a batch."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, batch_of, is_env_fn, resolve
from operant.engine import ConfigError
from operant.engine.internal import Wrapping, layout_of
from operant.vector import VectorEnv

_RESERVED = ("env", "num_envs", "num_worlds", "seed", "threads", "copy", "autoreset_mode")


def is_batch(env: object) -> bool:
    """Whether this is a batch that its owner has made, and will close."""
    return isinstance(env, VectorEnv | EmulatedVectorEnv)


def is_emulated(env: object) -> bool:
    """Whether this is, or makes, Python environments."""
    env = resolve(env)
    return isinstance(env, EmulatedVectorEnv | EnvSpec) or is_env_fn(env)


def fixed_size(env: Any) -> int | None:
    """The number of worlds, where ``env`` itself says it."""
    if is_batch(env):
        return env.num_envs
    return len(env) if isinstance(env, list | tuple) and env else None


def open_batch(env: Any, num_envs: int | None, params: Mapping[str, Any], threads: int | None = None) -> Batch:
    """A batch of ``env`` with these arguments, or ``env`` if it is one. Only a new native batch takes ``threads``."""
    env = resolve(env)
    if isinstance(env, EnvSpec):
        env = functools.partial(gymnasium.make, env)
    if isinstance(env, list | tuple):
        return batch_of([_with_params(own, params) for own in env], num_envs)
    if is_env_fn(env):
        return batch_of(_with_params(env, params), num_envs)
    for name in _RESERVED:
        if name in params:
            raise ConfigError(
                f"the environment's arguments must not include {name!r}, which Operant sets for the batch"
            )
    if is_batch(env):
        return batch_of(env, num_envs, **params)
    envs = batch_of(env, num_envs, threads=threads, **params)
    wrapping_of(envs).freeze()  # or a policy would depend on statistics that are gone when this batch is
    return envs


def wrapping_of(envs: Batch) -> Wrapping:
    return Wrapping() if isinstance(envs, EmulatedVectorEnv) else layout_of(envs.engine.kernel).wrapping


def _with_params(env_fn: Any, params: Mapping[str, Any]) -> Any:
    return functools.partial(env_fn, **params) if params and callable(env_fn) else env_fn
