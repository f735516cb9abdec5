"""What a batch can ask of each of its environments, in whichever process that lives."""

from __future__ import annotations

from typing import Any

import gymnasium

from operant.engine import ArgumentError


def get(env: Any, name: str) -> Any:
    return env.get_wrapper_attr(name) if hasattr(env, "get_wrapper_attr") else getattr(env, name)


def has(env: Any, name: str) -> bool:
    try:
        get(env, name)
    except AttributeError:
        return False
    return True


def put(env: Any, name: str, value: object) -> None:
    if hasattr(env, "set_wrapper_attr"):
        env.set_wrapper_attr(name, value)
    else:
        setattr(env.unwrapped, name, value)


def call(env: Any, name: str, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
    if name in ("step", "reset", "close"):
        raise ArgumentError(f"calling {name!r} would go behind the batch's back, so use its own {name}()")
    found = get(env, name)
    return found(*args, **kwargs) if callable(found) else found


def is_wrapped(env: Any, wrapper: type) -> bool:
    return isinstance(env, wrapper) or (isinstance(env, gymnasium.Wrapper) and is_wrapped(env.env, wrapper))
