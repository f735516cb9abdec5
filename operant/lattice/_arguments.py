"""Constraints on the arguments that only a lattice's parts take: fields, coordinates and lists of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from operant._utils.validation import Constraint, ErrorType, Instance, Integer, Real, is_integer, must_be
from operant.engine import ConfigError, UnknownArgumentError
from operant.engine.errors import refuse_too_large

T = TypeVar("T")
FieldKey: TypeAlias = str | int

FLOAT32_MAX = float(np.finfo(np.float32).max)
MAX_COORDINATE = 2**30
MAX_LISTED_FIELDS = 64

NUMBER = Real(-FLOAT32_MAX, FLOAT32_MAX)
NON_NEGATIVE = Real(0, FLOAT32_MAX)
POSITIVE = Real(0, FLOAT32_MAX, positive=True)
FUNCTION = Instance(Callable, wanted="a function")  # type: ignore[arg-type]


class _FieldKey(Constraint[FieldKey]):
    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> FieldKey:
        if isinstance(value, str):
            return str(value)
        if is_integer(value):
            return int(value)
        raise (type_error or error)(must_be(name, "a field's name or id", value))


class _FieldKeys(Constraint[tuple[FieldKey, ...]]):
    """One field, or a list of them."""

    def check(
        self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None
    ) -> tuple[FieldKey, ...]:
        if not isinstance(value, list | tuple | np.ndarray):
            return (FIELD_KEY.check(value, name, error),)
        keys = as_tuple(value, name, error)
        if len(keys) > MAX_LISTED_FIELDS:
            raise error(f"{name} may list {MAX_LISTED_FIELDS} fields, but lists {len(keys):,}")
        return tuple(FIELD_KEY.check(key, f"{name}[{k}]", error) for k, key in enumerate(keys))


FIELD_KEY = _FieldKey()
FIELD_KEYS = _FieldKeys()


def as_tuple(values: Any, name: str, error: ErrorType = ConfigError) -> tuple[Any, ...]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise error(must_be(name, "a list", values))
    return tuple(values)


def as_instances(values: Any, name: str, kind: type[T], max_count: int) -> tuple[T, ...]:
    """From one to ``max_count`` objects of one kind."""
    items = as_tuple(values, name)
    if not 1 <= len(items) <= max_count:
        raise ConfigError(f"{name} must have from 1 to {max_count:,} entries, but has {len(items):,}")
    return tuple(Instance(kind).check(item, f"{name}[{k}]", ConfigError) for k, item in enumerate(items))


def as_point(value: Any, name: str, error: ErrorType = ConfigError, low: int = -MAX_COORDINATE) -> tuple[int, ...]:
    """A coordinate or an offset. In one dimension it may be a bare integer."""
    parts = (value,) if is_integer(value) else as_tuple(value, name, error)
    return tuple(Integer(low, MAX_COORDINATE).check(part, f"each coordinate of {name}", error) for part in parts)


@refuse_too_large("these coordinates")
def as_points(values: Any, name: str, error: ErrorType = ConfigError) -> tuple[tuple[int, ...], ...]:
    return tuple(as_point(value, f"{name}[{k}]", error) for k, value in enumerate(as_tuple(values, name, error)))


def as_pairs(values: Any, name: str, meaning: str) -> list[tuple[Any, Any]]:
    """The items of a dict, or a list of pairs."""
    items = tuple(values.items()) if isinstance(values, Mapping) else as_tuple(values, name)
    for k, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ConfigError(must_be(f"{name}[{k}]", f"a pair {meaning}", item))
    return [(first, second) for first, second in items]


def refuse_params(params: Mapping[str, Any]) -> None:
    if params:
        remedy = "To vary a Lattice or a LatticeTask, use dataclasses.replace."
        message = f"lattice worlds take no parameters, but got {list(params)}. {remedy}"
        raise UnknownArgumentError.of(min(params), message)
