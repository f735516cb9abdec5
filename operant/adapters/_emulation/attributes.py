"""What a batch can ask of each of its environments, in whichever process that lives."""

from __future__ import annotations

import inspect
from typing import Any

import gymnasium
import pettingzoo

from operant._utils.copying import isolated_copy
from operant.engine import ArgumentError
from operant.vector.internal import refuse_batch_method

_MISSING = object()
_FIXED = ("observation_space", "action_space", "observation_spaces", "action_spaces", "possible_agents")


def _layers(env: Any) -> list[Any]:
    """``env`` and the environments that it wraps, from the outside in."""
    layers = [env]
    while layers[-1] is not env.unwrapped:
        inner = (getattr(layers[-1], name, None) for name in ("aec_env", "env"))
        kinds = gymnasium.Env, pettingzoo.ParallelEnv, pettingzoo.AECEnv
        found = (each for each in inner if isinstance(each, kinds) and not any(each is seen for seen in layers))
        layers.append(next(found, env.unwrapped))
    return layers


def get(env: Any, name: str) -> Any:
    if hasattr(env, "get_wrapper_attr"):
        return env.get_wrapper_attr(name)
    for layer in _layers(env)[:-1]:  # not every wrapper of PettingZoo's forwards attributes
        if (found := getattr(layer, name, _MISSING)) is not _MISSING:
            return found
    return getattr(env.unwrapped, name)


def has(env: Any, name: str) -> bool:
    try:
        get(env, name)
    except AttributeError:
        return False
    return True


def put(env: Any, name: str, value: object) -> None:
    """Set an attribute where it is read: on the wrapper that defines it, or else on the environment itself."""
    if name in _FIXED and has(env, name) and get(env, name) != value:
        raise ArgumentError(f"{name} cannot change once the batch is made, so change that in env_fn instead")
    # A wrapper that only forwards an attribute, or shows it through a property without a setter, does not own it.
    owners = [layer for layer in _layers(env) if inspect.getattr_static(layer, name, _MISSING) is not _MISSING]
    writable = [layer for layer in owners if getattr(inspect.getattr_static(layer, name), "fset", True)]
    if isinstance(env, gymnasium.Env):
        (writable or [env.unwrapped])[0].set_wrapper_attr(name, value)
        return
    for layer in reversed(writable or [env.unwrapped]):  # PettingZoo's wrappers keep copies of what is inside them
        setattr(layer, name, value)


def call(env: Any, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    refuse_batch_method(name)
    found = get(env, name)
    if callable(found):
        return found(*args, **kwargs)
    if args or kwargs:
        raise ArgumentError(f"{name!r} is {found!r:.80}, and not a method, so it takes no arguments. Use set_attr.")
    return found


def frame(env: Any) -> Any:
    return isolated_copy(env.render())


def state(env: Any) -> Any:
    method = get(env, "state") if has(env, "state") else None
    if not callable(method):
        raise NotImplementedError(f"{type(env.unwrapped).__name__} has no state() method")
    return isolated_copy(method())


def is_wrapped(env: Any, wrapper: type) -> bool:
    return isinstance(env, wrapper) or (isinstance(env, gymnasium.Wrapper) and is_wrapped(env.env, wrapper))
