"""Models that read a kernel themselves, as planners and a family's scripted policies do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine import BatchedEngine, ConfigError, Kernel
from operant.evaluation._inference.batches import Rows, row_of, stack
from operant.evaluation._inference.model import BaseModel, best_method
from operant.evaluation._inference.planners import PlannerMethod
from operant.evaluation.spec import ModelSpec
from operant.vector import VectorEnv
from operant.vector.internal import backend_of, not_native

if TYPE_CHECKING:
    from operant.planning import Planner

# Gives the actions of the worlds at these indices. The flags say which of them are at an episode's first action.
Actor = Callable[[Rows, NDArray[np.bool_]], Any]

_ACTORS: WeakKeyDictionary[Any, dict[str | None, Actor]] = WeakKeyDictionary()  # by emulated environment and agent


@runtime_checkable
class KernelPolicy(Protocol):
    def bind_kernel(self, kernel: Kernel, agent: str | None) -> Actor: ...


def _refuse_spec(model: BaseModel, reader: object) -> None:
    if isinstance(model.spec, ModelSpec):
        raise ValueError(f"{type(reader).__name__} reads the environment itself, so it takes no spec")


def kernel_policy(model: BaseModel) -> KernelPolicy | None:
    """The policy of this kind that a model is, unless a predict method of its own stands in between."""
    function = best_method(model, chunked=True).function
    if not isinstance(function, KernelPolicy):
        return None
    _refuse_spec(model, function)
    return function


def planner_of(model: BaseModel) -> Planner | None:
    """The planner that a model is, unless a predict method of its own stands in between."""
    function = best_method(model, chunked=True).function
    if not isinstance(function, PlannerMethod):
        return None
    _refuse_spec(model, function.planner)
    return function.planner


def refuse_emulated(env: object, planner: str) -> None:
    """``env`` is what ``resolve`` gives. What a function makes is not known yet, so it passes."""
    if isinstance(env, EnvSpec):
        raise ConfigError(not_native(env.id, planner))
    if isinstance(env, EmulatedVectorEnv):
        raise ConfigError(not_native(backend_of(env).name, planner))
    if isinstance(env, gymnasium.Env):
        name = env.spec.id if env.spec else type(env.unwrapped).__name__
        if isinstance(getattr(env.unwrapped, "engine", None), BatchedEngine):
            raise ConfigError(
                f"{planner} needs a native batch, but a single {name} is emulated when it is scored. "
                "Pass its id, or what operant.make returns."
            )
        raise ConfigError(not_native(name, planner))


def bind(policy: KernelPolicy, envs: VectorEnv | EmulatedVectorEnv, agent: str | None) -> Actor:
    if isinstance(envs, VectorEnv):
        return policy.bind_kernel(envs.engine.kernel, agent)
    backend = emulated_backend_of(envs)
    backend.map(_bind_world, policy, agent)

    def act(rows: Rows, first: NDArray[np.bool_]) -> Any:
        starts = dict(zip(rows.tolist(), first.tolist(), strict=True))
        actions = backend.apply(_act_in_world, {world: (agent, start) for world, start in starts.items()})
        return stack(actions[world] for world in starts)

    return act


def _bind_world(env: Any, policy: KernelPolicy, agent: str | None) -> None:
    """In the environment's own process."""
    inner, name = env.unwrapped, type(policy).__name__
    if not isinstance(engine := getattr(inner, "engine", None), BatchedEngine):
        raise TypeError(f"{name} plays only Operant's own environments, but env is a {type(inner).__name__}")
    wrapped, own = (each.action_space if agent is None else each.action_space(agent) for each in (env, inner))
    if wrapped != own:
        raise TypeError(f"{name} gives actions in {own}, but the environment's wrappers take {wrapped}")
    _ACTORS.setdefault(env, {})[agent] = policy.bind_kernel(engine.kernel, agent)


def _act_in_world(env: Any, agent: str | None, first: bool) -> Any:
    return row_of(_ACTORS[env][agent](np.zeros(1, np.intp), np.array([first])), 0)
