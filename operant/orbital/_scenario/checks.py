"""Turns settings and arrays into what the kernels take, or says what is wrong with them."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.modules import picklable
from operant._utils.validation import Real, check_elements, must_be, real_array
from operant.engine import ArgumentError, BatchError, ConfigError

Array = NDArray[Any]
Batch = int | None  # how many worlds there are, or None for one without a batch axis


def batch_shape(batch: Batch) -> tuple[int, ...]:
    return () if batch is None else (batch,)


@picklable
@dataclass(frozen=True)
class Rule:
    """The values that a setting, or each element of an array, may take."""

    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    finite: bool = True
    integer: bool = False
    per_vehicle: bool = False  # it may also be a sequence, which is kept as a tuple
    optional: bool = False

    def check_array(self, values: Array, name: str, error: type[BatchError]) -> None:
        Real(self.low, self.high, positive=self.positive, finite=self.finite).check_array(values, name, error)
        if self.integer:
            integral = (values == np.floor(values)) & (values <= 2**62)
            check_elements(integral, values, name, "a whole number of at most 2**62", error)

    def check(self, value: Any, name: str) -> Any:
        """The setting as Python numbers."""
        if value is None and self.optional:
            return None
        values = real_array(value, name, ConfigError)
        max_ndim = 1 if self.per_vehicle else 0
        if values.ndim > max_ndim or values.dtype == bool:
            wanted = "one number, or one for each vehicle" if self.per_vehicle else "one number"
            raise ConfigError(must_be(name, wanted, value))
        self.check_array(values, name, ConfigError)
        values = values.astype(np.int64 if self.integer else np.float64)
        return tuple(values.tolist()) if values.ndim else values.item()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A user's subclass that is pickled by value holds its rules. The first release's have another form."""
        renamed = {"integer" if name == "whole" else name: value for name, value in state.items()}
        vars(self).update({name: value for name, value in renamed.items() if value is not None})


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
            self._set(name, rule.check(getattr(self, name), self._name(name)))

    def _name(self, field: str) -> str:
        return f"{type(self).__name__}.{field}"

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


def require(value: Any, kinds: tuple[type, ...], name: str, error: type[BatchError] = ConfigError) -> None:
    if not isinstance(value, kinds):
        raise error(must_be(name, " or ".join(kind.__name__ for kind in kinds), value))


def require_function(value: Any, name: str) -> None:
    if isinstance(value, type):
        raise ConfigError(f"{name} must be a function or an instance, but is the class {value.__name__}; call it")
    if not callable(value):
        raise ConfigError(must_be(name, "callable", value))


def tuple_of(values: Any, name: str) -> tuple[Any, ...]:
    require(values, (tuple, list), name)
    return tuple(values)


def functions_in(values: Any, name: str) -> tuple[Any, ...]:
    functions = tuple_of(values, name)
    for k, function in enumerate(functions):
        require_function(function, f"{name}[{k}]")
    return functions


def shaped(
    value: Any, name: str, *shapes: tuple[int, ...], rule: Rule | None = FINITE, error: type[BatchError] = ArgumentError
) -> Array:
    """``value`` as an array with one of these shapes."""
    array = real_array(value, name, error)
    if array.shape not in shapes:
        wanted = " or ".join(map(str, dict.fromkeys(shapes)))
        raise error(f"{name} must have shape {wanted}, but has {array.shape}")
    if rule is not None:
        rule.check_array(array, name, error)
    return array


def vectors(value: Any, name: str, length: int, rule: Rule | None = FINITE) -> Array:
    """``value`` in float64, as one vector of this length or a batch of them."""
    array = real_array(value, name, ArgumentError)
    if array.ndim not in (1, 2) or array.shape[-1] != length or not array.size:
        raise ArgumentError(f"{name} must have shape ({length},), or (worlds, {length}), but has {array.shape}")
    if rule is not None:
        rule.check_array(array, name, ArgumentError)
    return array.astype(np.float64, copy=False)
