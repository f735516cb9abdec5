"""Turns settings and arrays into what the kernels take, or says what is wrong with them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from operant.engine import ArgumentError, BatchError, ConfigError
from operant.engine.arguments import first, real_array, subscript
from operant.engine.errors import unknown

Array = NDArray[Any]
Batch = int | None  # how many worlds there are, or None for one without a batch axis

_Member = TypeVar("_Member", bound=StrEnum)


def lead(batch: Batch) -> tuple[int, ...]:
    return () if batch is None else (batch,)


@dataclass(frozen=True)
class Rule:
    """The values that a number may take."""

    low: float | None = None
    high: float | None = None
    positive: bool = False
    finite: bool = True
    whole: bool = False
    per_vehicle: bool = False  # it may also be a sequence, which is kept as a tuple
    optional: bool = False

    def enforce(self, values: Array, name: str, error: type[BatchError]) -> None:
        demands = {"finite": np.isfinite(values)} if self.finite else {"a number": ~np.isnan(values)}
        if self.whole:
            demands["a whole number of at most 2**62"] = (values == np.floor(values)) & (values <= 2**62)
        if self.positive:
            demands["above 0"] = values > 0
        if self.low is not None:
            demands[f"at least {self.low}"] = values >= self.low
        if self.high is not None:
            demands[f"at most {self.high}"] = values <= self.high
        for wanted, met in demands.items():
            if not met.all():
                place = first(~met)
                raise error(f"{name}{subscript(place)} is {values[place]!s}, but must be {wanted}")

    def checked(self, value: Any, name: str) -> Any:
        if value is None and self.optional:
            return None
        values = real_array(value, name, ConfigError)
        if values.ndim > self.per_vehicle or values.dtype == bool:
            wanted = "one number, or one for each vehicle" if self.per_vehicle else "one number"
            raise ConfigError(f"{name} must be {wanted}, but is {value!r:.80}")
        self.enforce(values, name, ConfigError)
        values = values.astype(np.int64 if self.whole else np.float64)
        return tuple(values.tolist()) if values.ndim else values.item()


FINITE = Rule()


def number(default: Any = dataclasses.MISSING, **rule: Any) -> Any:
    """A numeric field of a ``Checked`` dataclass."""
    return dataclasses.field(default=default, metadata={"rule": Rule(**rule)})


def rules_of(settings: Any) -> dict[str, Rule]:
    return {field.name: field.metadata["rule"] for field in dataclasses.fields(settings) if "rule" in field.metadata}


class Checked:
    """A frozen dataclass whose numbers are checked as it is made."""

    def __post_init__(self) -> None:
        for name, rule in rules_of(self).items():
            self._set(name, rule.checked(getattr(self, name), self._name(name)))

    def _name(self, field: str) -> str:
        return f"{type(self).__name__}.{field}"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


def member(kind: type[_Member], value: Any, name: str) -> _Member:
    try:
        return kind(value.lower() if isinstance(value, str) else value)
    except ValueError:
        raise ConfigError(unknown(name, value, [choice.value for choice in kind])) from None


def require(value: Any, kinds: tuple[type, ...], name: str, error: type[BatchError] = ConfigError) -> None:
    if not isinstance(value, kinds):
        raise error(f"{name} must be {' or '.join(kind.__name__ for kind in kinds)}, but is {value!r:.120}")


def require_function(value: Any, name: str) -> None:
    if isinstance(value, type):
        raise ConfigError(f"{name} must be a function or an instance, but is the class {value.__name__}; call it")
    if not callable(value):
        raise ConfigError(f"{name} must be callable, but is {value!r:.120}")


def tuple_of(values: Any, name: str) -> tuple[Any, ...]:
    require(values, (tuple, list), name)
    return tuple(values)


def shaped(
    value: Any, name: str, *shapes: tuple[int, ...], rule: Rule | None = FINITE, error: type[BatchError] = ArgumentError
) -> Array:
    """``value`` as an array with one of these shapes."""
    array = real_array(value, name, error)
    if array.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise error(f"{name} must have shape {wanted}, but has {array.shape}")
    if rule is not None:
        rule.enforce(array, name, error)
    return array
