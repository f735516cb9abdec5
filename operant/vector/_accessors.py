"""Reads and writes one attribute of an environment's worlds. There is a class for each kind of attribute."""

from __future__ import annotations

import abc
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from operant.engine import ArgumentError, Attribute, BatchedEngine, UnknownArgumentError
from operant.engine.arguments import real_array, time_limit
from operant.engine.internal import UNKNOWN, layout_of, read_field, rebuild, same_value, write_fields
from operant.vector._backend import EngineBackend

Flags = NDArray[np.bool_]


class Worlds(Protocol):
    """An environment. Its backend is asked for anew each time, since a copy borrows one."""

    def _running(self) -> EngineBackend: ...
    def _own_backend(self) -> EngineBackend: ...
    def _follow_engine(self, arguments: Mapping[str, object]) -> None: ...


def _read_values(env: Worlds, name: str, worlds: Sequence[int]) -> list[Any]:
    """A field's rows, with Python's numbers for scalars."""
    backend = env._running()
    rows, field = read_field(backend.engine, name)[list(worlds)], backend.layout.fields.get(name)
    if field is not None and field.is_flag:
        rows = rows.astype(bool)
    if rows.ndim > 1:
        return list(rows)
    if field is not None and field.kind != "state" and rows.dtype == np.float32:
        rows = rows.astype(str).astype(float)  # 9.8 as it was given, and not 9.800000190734863
    return rows.tolist()


def _write_values(env: Worlds, values: Mapping[str, Any], chosen: Flags) -> None:
    backend = env._running()
    # Gymnasium's environments step on from any state that they are given. A batch has its own rules for an end.
    write_fields(backend.engine, values, chosen, resume=not backend.batched and not backend.by_agent)


def _stacked(name: str, values: Sequence[Any], chosen: Flags) -> NDArray[Any]:
    """A row for each world, from the values of the chosen ones."""
    given = real_array(values, name)
    rows = np.zeros((len(chosen), *given.shape[1:]), given.dtype)
    rows[chosen] = given
    return rows


def _agrees(given: Any, present: Any) -> bool:
    """Whether an assignment changes nothing, rounding aside."""
    try:
        a, b = real_array(given, "value"), real_array(present, "value")
    except ArgumentError:
        return same_value(given, present)
    if a.shape != b.shape:
        return False
    return bool(np.allclose(a, b, rtol=1e-6, atol=0) if b.dtype.kind == "f" else np.array_equal(a, b))


@dataclass(frozen=True)
class Accessor(abc.ABC):
    name: str

    @abc.abstractmethod
    def read(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        """The value in each of these worlds."""

    @abc.abstractmethod
    def write(self, env: Worlds, value: Any, chosen: Flags) -> None:
        """Give the chosen worlds one value, or theirs from an array with a row for each world."""

    @abc.abstractmethod
    def write_each(self, env: Worlds, values: Sequence[Any]) -> None:
        """Give each world its own value."""

    def read_copies(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        """As ``read``, but nothing in them leads back to a world."""
        return self.read(env, worlds)

    @abc.abstractmethod
    def read_batch(self, env: Worlds, count: int) -> Any:
        """The attribute of the batch itself."""

    def write_batch(self, env: Worlds, value: Any, count: int) -> None:
        self.write(env, value, np.ones(count, bool))


@dataclass(frozen=True)
class FieldAccessor(Accessor):
    field: str
    refusal: str = ""  # why it cannot be set

    def read(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        return _read_values(env, self.field, worlds)

    def read_batch(self, env: Worlds, count: int) -> NDArray[Any]:
        return np.array(read_field(env._running().engine, self.field))

    def write(self, env: Worlds, value: Any, chosen: Flags) -> None:
        if self.refusal:
            raise AttributeError(f"{self.name} {self.refusal}")
        _write_values(env, {self.field: value}, chosen)

    def write_each(self, env: Worlds, values: Sequence[Any]) -> None:
        chosen, shape = np.ones(len(values), bool), read_field(env._running().engine, self.field).shape
        rows = real_array(values, self.name)
        if rows.shape != shape:
            raise ArgumentError(f"each world's {self.name} must have shape {shape[1:]}, but has {rows.shape[1:]}")
        self.write(env, rows, chosen)


@dataclass(frozen=True)
class JoinedAccessor(Accessor):
    """Scalar fields as one array, or as a tuple if all are integers."""

    fields: tuple[str, ...]

    def read_batch(self, env: Worlds, count: int) -> NDArray[Any]:
        """A row for each field, as the ``state`` of Gymnasium's vector CartPole has."""
        backend = env._running()
        rows = np.array([read_field(backend.engine, name) for name in self.fields])
        return rows.astype(np.float64 if rows.dtype.kind == "f" else np.int64)

    def write_batch(self, env: Worlds, value: Any, count: int) -> None:
        given, size = real_array(value, self.name), len(self.fields)
        if given.shape not in ((size,), (size, count)):
            raise ArgumentError(
                f"a batch's {self.name} must have shape ({size},), or ({size}, {count}) with a row for each of "
                f"{', '.join(self.fields)}, but has {given.shape}. set_attr takes a row for each world."
            )
        self.write(env, given.T, np.ones(count, bool))

    def read(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        rows = self.read_batch(env, 0).T[list(worlds)]
        return list(rows) if rows.dtype.kind == "f" else list(map(tuple, rows.tolist()))

    def write(self, env: Worlds, value: Any, chosen: Flags) -> None:
        given, size = real_array(value, self.name), len(self.fields)
        if given.shape not in ((size,), (len(chosen), size)):
            raise ArgumentError(self._wrong_shape(given.shape))
        _write_values(env, dict(zip(self.fields, given.T, strict=True)), chosen)

    def write_each(self, env: Worlds, values: Sequence[Any]) -> None:
        rows = real_array(values, self.name)
        if rows.shape[1:] != (len(self.fields),):
            raise ArgumentError(f"{self._wrong_shape(rows.shape[1:])}. A list has a value for each world.")
        self.write(env, rows, np.ones(len(values), bool))

    def _wrong_shape(self, shape: tuple[int, ...]) -> str:
        return f"{self.name} must hold the {len(self.fields)} values {', '.join(self.fields)}, but has shape {shape}"


@dataclass(frozen=True)
class _World:
    """What an ``Attribute``'s functions are given."""

    env: Worlds
    index: int

    def __getitem__(self, name: str) -> Any:
        return _read_values(self.env, name, [self.index])[0]

    def __setitem__(self, name: str, value: Any) -> None:
        _write_values(self.env, {name: value}, np.arange(self.env._running().layout.num_worlds) == self.index)


@dataclass(frozen=True)
class ComputedAccessor(Accessor):
    attribute: Attribute

    def read(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        return [self.attribute.get(_World(env, world)) for world in worlds]

    def read_copies(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        return copy.deepcopy(self.read(env, worlds))

    def read_batch(self, env: Worlds, count: int) -> Any:
        values = self.read(env, range(count))
        is_numeric = all(isinstance(value, int | float | np.number | np.ndarray) for value in values)
        return np.array(values) if is_numeric and len({np.shape(value) for value in values}) == 1 else tuple(values)

    def write(self, env: Worlds, value: Any, chosen: Flags) -> None:
        worlds = np.flatnonzero(chosen).tolist()
        is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        by_world = is_sequence and env._running().batched and len(value) == len(chosen)
        if by_world and np.ndim(value[0]) == np.ndim(self.read(env, [0])[0]):
            self._write(env, {world: value[world] for world in worlds}, chosen)
        else:
            self._write(env, dict.fromkeys(worlds, value), chosen)

    def write_each(self, env: Worlds, values: Sequence[Any]) -> None:
        self._write(env, dict(enumerate(values)), np.ones(len(values), bool))

    def _write(self, env: Worlds, values: Mapping[int, Any], chosen: Flags) -> None:
        if self.attribute.set is None:
            for value, present in zip(values.values(), self.read(env, list(values)), strict=True):
                if not _agrees(value, present):
                    raise AttributeError(
                        f"{self.name} is {present!r:.80}, and cannot be set to {value!r:.80}: it is built into "
                        f"{env._running().name}, or follows from its other attributes"
                    )
            return
        changes = {world: self.attribute.set(_World(env, world), value) for world, value in values.items()}
        columns = {}
        for name in dict.fromkeys(name for change in changes.values() for name in change):
            rows = [change[name] if name in change else _World(env, world)[name] for world, change in changes.items()]
            columns[name] = _stacked(name, rows, chosen) if len(chosen) > 1 else rows[0]
        _write_values(env, columns, chosen)


@dataclass(frozen=True)
class SharedAccessor(Accessor):
    """A value that all worlds of a batch share."""

    @abc.abstractmethod
    def value(self, env: Worlds) -> Any: ...

    @abc.abstractmethod
    def assign(self, env: Worlds, value: Any) -> None: ...

    def read(self, env: Worlds, worlds: Sequence[int]) -> list[Any]:
        return [self.value(env)] * len(worlds)

    def read_batch(self, env: Worlds, count: int) -> Any:
        return self.value(env)

    def write(self, env: Worlds, value: Any, chosen: Flags) -> None:
        if not chosen.all():
            raise ArgumentError(f"all worlds share {self.name}, so it cannot be set for only some of them")
        self.assign(env, value)

    def write_each(self, env: Worlds, values: Sequence[Any]) -> None:
        for world, value in enumerate(values):
            if not same_value(value, values[0]):
                raise ArgumentError(
                    f"all worlds share {self.name}, but world {world} is given {value!r:.80} and world 0 "
                    f"{values[0]!r:.80}"
                )
        self.assign(env, values[0])


@dataclass(frozen=True)
class KernelAccessor(SharedAccessor):
    def value(self, env: Worlds) -> Any:
        return getattr(env._running().engine.kernel, self.name)

    def assign(self, env: Worlds, value: Any) -> None:
        raise AttributeError(
            f"{self.name} describes the environment, and cannot be set. Make another with other arguments."
        )


@dataclass(frozen=True)
class AbsentAccessor(SharedAccessor):
    """A name that people assign to, but which means nothing here."""

    explanation: str

    def value(self, env: Worlds) -> Any:
        raise AttributeError(self.explanation)

    def assign(self, env: Worlds, value: Any) -> None:
        raise AttributeError(self.explanation)


@dataclass(frozen=True)
class ArgumentAccessor(SharedAccessor):
    """An argument of the kernel's constructor that is no parameter."""

    given: object

    def value(self, env: Worlds) -> Any:
        if self.given is UNKNOWN:
            raise AttributeError(f"{self.name} is an argument that was not given, and its default cannot be read")
        return copy.deepcopy(self.given) if isinstance(self.given, list | dict | set | np.ndarray) else self.given

    def assign(self, env: Worlds, value: Any) -> None:
        if type(value) is not type(self.given) or not same_value(value, self.given):
            _rebuild(env, self.name, value, {self.name: value}, None)


@dataclass(frozen=True)
class TimeLimitAccessor(SharedAccessor):
    def value(self, env: Worlds) -> int | None:
        return env._running().engine.max_episode_steps

    def assign(self, env: Worlds, value: Any) -> None:
        if (limit := time_limit(value)) != self.value(env):
            _rebuild(env, self.name, value, {}, limit or -1)


@dataclass(frozen=True)
class AbsentLimitAccessor(AbsentAccessor):
    """The time limit of a ``gymnasium.Env`` whose engine has none. Reading fails, as a ``TimeLimit`` may have one."""

    def assign(self, env: Worlds, value: Any) -> None:
        TimeLimitAccessor(self.name).assign(env, value)


def _rebuild(env: Worlds, name: str, value: object, params: Mapping[str, Any], limit: int | None) -> None:
    backend = env._own_backend()
    backend.check_open()

    def check(other: BatchedEngine) -> None:
        if _interface(other) != _interface(backend.engine):
            raise ArgumentError("its agents, spaces or fields would change")

    try:
        rebuild(backend.engine, params, limit, check)
    except (ArgumentError, UnknownArgumentError) as error:
        raise AttributeError(
            f"{name} cannot become {value!r:.80} in this {backend.name}, so make another with that argument: {error}"
        ) from error
    env._follow_engine(params if limit is None else {"max_episode_steps": limit})


def _interface(engine: BatchedEngine) -> object:
    layout = layout_of(engine.kernel)
    observed = {agent: tree.space(layout.fields) for agent, tree in layout.observations.items()}
    return layout.action_spaces, observed, {name: field.shape for name, field in layout.fields.items()}
