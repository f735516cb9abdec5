"""Finds the engine behind whatever a caller holds."""

from __future__ import annotations

import gymnasium

from operant.engine import ArgumentError, BatchedEngine, BatchError
from operant.vector._base import VectorBase, backend_of
from operant.vector._engine_env import EngineEnv, engine_backend_of


def not_native(name: str, user: str) -> str:
    """The message for an emulated environment that was given to ``user``, a function or a class."""
    return (
        f"{user} needs the worlds of a kernel, whose state can be copied, but {name} is emulated: it runs in Python. "
        "operant.list_envs() has the environments that are kernels."
    )


def engine_of(
    envs: object, user: str, error: type[BatchError] = ArgumentError, needs_reset: bool = True
) -> BatchedEngine:
    """``envs`` is an engine, or an open environment on one. Wrappers are looked through."""
    if isinstance(envs, BatchedEngine):
        return envs
    inner = envs if isinstance(envs, EngineEnv) else getattr(envs, "unwrapped", envs)
    if not isinstance(inner, EngineEnv | VectorBase):  # an adapter that holds an environment
        inner = inner.__native_env__() if hasattr(inner, "__native_env__") else getattr(inner, "envs", inner)
    if isinstance(inner, EngineEnv):
        engine_backend_of(inner).check_open(needs_reset)
        return inner.engine
    if isinstance(inner, VectorBase):
        raise error(not_native(backend_of(inner).name, user))
    if isinstance(envs, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise error(not_native(envs.spec.id if envs.spec else type(envs.unwrapped).__name__, user))
    raise error(f"{user} needs an engine, or an environment that runs on one, but was given {envs!r:.80}")
