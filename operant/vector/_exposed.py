"""Gives an environment the attributes that its kernel exposes.

They are properties of a subclass, since ``__getattr__`` would slow every ``env.step`` of every environment.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

from operant._utils.modules import picklable
from operant.engine import ConfigError, Kernel
from operant.engine.internal import layout_of

_SET_BY_ENVIRONMENTS = ("engine", "num_envs", "agents", "possible_agents")


def _read_only(name: str) -> property:
    def read(env: Any) -> object:
        return getattr(env.engine.kernel, name)

    def refuse(env: object, value: object) -> None:
        raise AttributeError(f"{name} describes the environment, and cannot be set. Make another with other arguments.")

    return property(read, refuse)


@picklable
def new_environment(cls: type[object]) -> object:
    """An environment that ``__setstate__`` is to fill. Pickle's own function insists on the object's exact class."""
    return cls.__new__(cls)


@functools.cache
def _subclass(cls: type, names: tuple[str, ...]) -> type:
    def reduce(env: Any) -> tuple[object, ...]:
        return new_environment, (cls,), env.__getstate__()

    members = {"__module__": cls.__module__, "__doc__": cls.__doc__, "__reduce__": reduce, "_plain_class": cls}
    return type(cls)(cls.__name__, (cls,), members | {name: _read_only(name) for name in names})


def add_exposed(env: Any, kernel: Kernel) -> None:
    layout, cls = layout_of(kernel), vars(type(env)).get("_plain_class", type(env))
    for name in layout.exposed:
        if inspect.getattr_static(kernel, name, kernel) is kernel:
            raise ConfigError(f"{layout.name} exposes {name!r}, but has no such attribute that Python can read")
        if hasattr(cls, name) or name in _SET_BY_ENVIRONMENTS or name.endswith(("_space", "_spaces", "_mode")):
            raise ConfigError(f"{layout.name} exposes {name!r}, but environments use that name themselves")
    env.__class__ = _subclass(cls, layout.exposed) if layout.exposed else cls
