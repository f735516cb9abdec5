"""Turns whatever an adapter is given into a native or an emulated batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium
import pettingzoo

from operant.adapters._emulation.env import EmulatedVectorEnv, emulate
from operant.adapters._emulation.pool import EnvFn
from operant.engine import ConfigError, Description, Kernel
from operant.engine.internal import Entry, EnvLike
from operant.vector import VectorEnv
from operant.vector.internal import make_either

Batch: TypeAlias = VectorEnv | EmulatedVectorEnv
AnyEnv: TypeAlias = EnvLike | EnvFn | Sequence[EnvFn] | Batch


def is_native(env: object) -> bool:
    """Whether this builds a kernel. An id is not looked up."""
    return issubclass(env, Kernel) if isinstance(env, type) else isinstance(env, Entry | Description)


def is_env_fn(env: object) -> bool:
    """Whether this is meant for ``emulate``."""
    return isinstance(env, list | tuple) or (callable(env) and not is_native(env))


def batch_of(env: Any, num_envs: int | None, **arguments: Any) -> Batch:
    if isinstance(env, VectorEnv | EmulatedVectorEnv):
        if arguments or num_envs not in (None, env.num_envs):
            given = ", ".join(arguments) or f"num_envs={num_envs!r}"
            raise ConfigError(f"{env!r} is already made, so it cannot take {given}. Give that to what made it.")
        return env
    if isinstance(env, gymnasium.Env | pettingzoo.ParallelEnv):
        raise ConfigError(f"{env!r:.200} is one environment, and a batch needs many, so pass a function that makes it")
    if "autoreset_mode" in arguments or "copy" in arguments:
        name = "autoreset_mode" if "autoreset_mode" in arguments else "copy"
        raise ConfigError(f"this adapter has its own rules for restarts and for reusing arrays, so it takes no {name}")
    if num_envs is None:
        num_envs = len(env) if isinstance(env, list | tuple) else 1
    return emulate(env, num_envs, **arguments) if is_env_fn(env) else make_either(env, num_envs, **arguments)
