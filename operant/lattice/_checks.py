"""Checks the arguments of a lattice's parts."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from operant.engine import BatchError, ConfigError
from operant.engine.arguments import is_integer, whole_number
from operant.engine.errors import unknown

T = TypeVar("T")
FieldKey: TypeAlias = str | int

LARGEST = float(np.finfo(np.float32).max)


def number(value: Any, name: str, low: float = -LARGEST, high: float = LARGEST, *, positive: bool = False) -> float:
    """A finite number that fits float32."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not low <= value <= high or (positive and value <= 0):
        least = " above 0" if positive else f" of at least {low:g}" if low > -LARGEST else ""
        most = f" and at most {high:g}" if high < LARGEST else ""
        raise ConfigError(f"{name} must be a finite number{least}{most}, but is {value!r:.80}")
    return float(value)


def bound(value: Any, name: str) -> float | None:
    """A number, or ``None`` where an infinity or ``None`` says that there is no bound."""
    unbounded = -math.inf if name.endswith("min") else math.inf
    return None if value is None or (isinstance(value, float) and value == unbounded) else number(value, name)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ConfigError(f"{name} must be True or False, but is {value!r:.80}")
    return bool(value)


def choice(value: Any, what: str, names: Sequence[str]) -> str:
    """One of ``names``, given in any letter case, with or without underscores."""
    for name in names:
        if isinstance(value, str) and value.lower().replace("_", "") == name.lower().replace("_", ""):
            return name
    raise ConfigError(unknown(what, value, names))


def field_key(value: Any, name: str) -> FieldKey:
    if not isinstance(value, str) and not is_integer(value):
        raise ConfigError(f"{name} must be a field's name or id, but is {value!r:.80}")
    return str(value) if isinstance(value, str) else int(value)


def listed(values: Any, name: str, error: type[BatchError] = ConfigError) -> tuple[Any, ...]:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise error(f"{name} must be a list, but is {values!r:.80}")
    return tuple(values)


def instances(values: Any, name: str, kind: type[T], most: int) -> tuple[T, ...]:
    """From one to ``most`` objects of one kind."""
    items = listed(values, name)
    if not 1 <= len(items) <= most:
        raise ConfigError(f"{name} must have from 1 to {most:,} entries, but has {len(items):,}")
    for k, item in enumerate(items):
        if not isinstance(item, kind):
            raise ConfigError(f"{name}[{k}] must be a {kind.__name__}, but is {item!r:.80}")
    return items


def point(value: Any, name: str, error: type[BatchError] = ConfigError, low: int = -(2**30)) -> tuple[int, ...]:
    """A coordinate or an offset. In one dimension it may be a bare integer."""
    parts = (value,) if is_integer(value) else listed(value, name, error)
    return tuple(whole_number(part, f"each coordinate of {name}", low, 2**30, error) for part in parts)


def points(values: Any, name: str, error: type[BatchError] = ConfigError) -> tuple[tuple[int, ...], ...]:
    return tuple(point(value, f"{name}[{k}]", error) for k, value in enumerate(listed(values, name, error)))


def pairs(values: Any, name: str, meaning: str) -> list[tuple[Any, Any]]:
    """The items of a dict, or a list of pairs."""
    items = tuple(values.items()) if isinstance(values, Mapping) else listed(values, name)
    for k, item in enumerate(items):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise ConfigError(f"{name}[{k}] must be a pair {meaning}, but is {item!r:.80}")
    return [(first, second) for first, second in items]


def refuse_params(params: Mapping[str, Any]) -> None:
    if params:
        raise ConfigError(
            f"lattice worlds take no parameters, but got {list(params)}. Vary the description with dataclasses.replace."
        )
