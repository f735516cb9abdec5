"""Gives an environment its kernel's fields, arguments and exposed names as attributes."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import unknown
from operant.engine import Attribute, ConfigError
from operant.engine.internal import TICK, Argument, Exposed, Field, Layout, OfKernel, given_arguments
from operant.vector._accessors import (
    AbsentAccessor,
    AbsentLimitAccessor,
    Accessor,
    ArgumentAccessor,
    ComputedAccessor,
    FieldAccessor,
    JoinedAccessor,
    KernelAccessor,
    TimeLimitAccessor,
)
from operant.vector._backend import EngineBackend
from operant.vector._live_array import LiveArray

# Environments use these names themselves, so a kernel's field of the same name does not become an attribute.
_RESERVED = frozenset(
    {"engine", "num_envs", "agents", "possible_agents", "agent_selection", "metadata", "render_mode"}
    | {"rewards", "terminations", "truncations", "infos", "observation_spaces", "action_spaces"}
    | {f"{batch}{part}_space" for batch in ("", "single_") for part in ("observation", "action", "state")}
)
_WHY_READ_ONLY = {
    "derived": "is computed from the parameters, so set those",
    "output": "is computed from the state, so set that",
    "info": "is what the environment reports, and cannot be set",
    "option": "is a reset option, so give it to reset(options=...)",
}


def accessors_of(backend: EngineBackend) -> dict[str, Accessor]:
    if backend.accessors is None:
        backend.accessors = _list_accessors(backend)
    return backend.accessors


def _list_accessors(backend: EngineBackend) -> dict[str, Accessor]:
    """Later ones replace earlier ones of the same name."""
    layout = backend.layout
    accessors: list[Accessor] = [_whole_state(layout)]
    accessors += [ArgumentAccessor(name, value) for name, value in given_arguments(backend.engine).items()]
    accessors += [_time_limit(name, backend) for name in ("max_episode_steps", "_max_episode_steps")]
    if backend.batched and TICK not in layout.fields:
        accessors.append(FieldAccessor("_elapsed_steps", TICK))
    accessors += [_of_field(name, field) for name, field in layout.fields.items() if not name.startswith("_")]
    accessors += [_of_exposed(name, definition, backend) for name, definition in layout.exposed.items()]
    return {accessor.name: accessor for accessor in accessors}


def _whole_state(layout: Layout) -> Accessor:
    fields = layout.of_kind("state")
    names = tuple(field.name for field in fields)
    if fields and all(not field.shape and (field.dtype.kind == "f" or field.dtype.itemsize < 8) for field in fields):
        return JoinedAccessor("state", names)
    return AbsentAccessor("state", f"{layout.name} has no single array named state. Use its fields {list(names)}.")


def _time_limit(name: str, backend: EngineBackend) -> Accessor:
    if backend.batched or backend.by_agent or backend.engine.max_episode_steps is not None:
        return TimeLimitAccessor(name)
    remedy = "If a TimeLimit wraps it, read env.spec.max_episode_steps."
    return AbsentLimitAccessor(name, f"this {backend.name} has no {name} of its own. {remedy}")


def _of_field(name: str, field: Field) -> FieldAccessor:
    if field.kind in ("state", "parameter"):
        return FieldAccessor(name, field.name)
    return FieldAccessor(name, field.name, _WHY_READ_ONLY.get(field.kind, "belongs to a wrapper, and cannot be set"))


def _of_exposed(name: str, definition: Exposed, backend: EngineBackend) -> Accessor:
    layout, kernel = backend.layout, backend.engine.kernel
    if isinstance(definition, Attribute):
        return ComputedAccessor(name, definition)
    if isinstance(definition, Argument):
        return ArgumentAccessor(name, definition.value)
    if isinstance(definition, OfKernel):
        if inspect.getattr_static(kernel, name, kernel) is kernel:
            raise ConfigError(f"{layout.name} exposes {name!r}, but has no such attribute that Python can read")
        return KernelAccessor(name)
    if isinstance(definition, tuple):
        scalars = [field.name for field in layout.of_kind("state", "parameter") if not field.shape]
        for part in definition or (None,):
            if part not in scalars:
                raise ConfigError(f"{layout.name} exposes {name!r} with an {unknown('scalar field', part, scalars)}")
        return JoinedAccessor(name, definition)
    if definition in layout.fields:
        return _of_field(name, layout.fields[definition])
    if definition != TICK:
        raise ConfigError(f"{layout.name} exposes {name!r} as an {unknown('field', definition, layout.fields)}")
    return FieldAccessor(name, TICK)


class WorldAttributes:
    """The last base of every native environment. It gains a descriptor for each name that some environment has.

    ``__getattr__`` would do the same, but slow every ``env.step``.
    """

    def __native_env__(self) -> Any:
        """The ``EngineEnv`` that holds the worlds, or ``None`` while there is none."""
        raise NotImplementedError

    def __worlds_changed__(self) -> None:
        """Called after an assignment."""

    def _accessor(self, name: str) -> Accessor | None:
        env = self.__native_env__()
        return None if env is None else accessors_of(env._running()).get(name)

    def _read_attribute(self, accessor: Accessor) -> Any:
        env = self.__native_env__()
        backend = env._running()
        if backend.batched:
            return accessor.read_batch(env, backend.layout.num_worlds)
        return accessor.read(env, [0])[0]

    def _write_attribute(self, accessor: Accessor, value: Any) -> None:
        env = self.__native_env__()
        backend = env._running()
        if backend.batched:
            accessor.write_batch(env, value, backend.layout.num_worlds)
        else:
            accessor.write(env, value, np.ones(1, bool))
        self.__worlds_changed__()

    def __dir__(self) -> list[str]:
        def is_absent(name: str) -> bool:
            accessor = self._accessor(name)
            return name not in vars(self) and (accessor is None or isinstance(accessor, AbsentAccessor))

        members = ((name, inspect.getattr_static(self, name, None)) for name in super().__dir__())
        return [name for name, member in members if not (isinstance(member, _Descriptor) and is_absent(name))]


class _Descriptor:
    """In an environment whose worlds lack the name, it is an ordinary attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, env: WorldAttributes | None, owner: type[WorldAttributes]) -> Any:
        name = self._name
        if env is not None and name in vars(env):
            return vars(env)[name]
        accessor = None if env is None else env._accessor(name)
        if env is None or accessor is None:
            later_bases = super(WorldAttributes, owner if env is None else env)
            if hasattr(later_bases, name):
                return getattr(later_bases, name)
            raise AttributeError(f"{owner.__name__!r} object has no attribute {name!r}")
        value = env._read_attribute(accessor)
        if not isinstance(value, np.ndarray) or isinstance(accessor, KernelAccessor):
            return value
        return LiveArray.of(value, lambda: np.asarray(getattr(env, name)), lambda new: self.__set__(env, new))

    def __set__(self, env: WorldAttributes, value: object) -> None:
        accessor = None if self._name in vars(env) else env._accessor(self._name)
        if accessor is None:
            vars(env)[self._name] = value
        else:
            env._write_attribute(accessor, value)

    def __delete__(self, env: WorldAttributes) -> None:
        if self._name not in vars(env):
            raise AttributeError(f"{type(env).__name__!r} object has no attribute {self._name!r} to delete")
        del vars(env)[self._name]


def add_attributes(env: object, backend: EngineBackend) -> None:
    for name, definition in backend.layout.exposed.items():
        is_taken = hasattr(type(env), name) or name in _RESERVED or name.endswith(("_space", "_spaces", "_mode"))
        if is_taken and isinstance(definition, OfKernel):
            raise ConfigError(f"{backend.name} exposes {name!r}, but environments use that name themselves")
    for name in accessors_of(backend).keys() - vars(WorldAttributes).keys() - _RESERVED:
        if name.isidentifier() and not name.startswith("__"):
            setattr(WorldAttributes, name, _Descriptor(name))


@picklable
def new_environment(cls: type[object]) -> object:
    """Pickles of Operant 0.5 make some environments with this."""
    return cls.__new__(cls)
