"""Named arrays that lie end to end in one vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from operant._utils.validation import Real, real_array, unknown
from operant.engine import ArgumentError


class NamedArrays(dict[str, NDArray[Any]]):
    """A dict of views of ``vector``. Assignment copies into a view, and the names are fixed."""

    def __init__(self, label: str, shapes: Mapping[str, tuple[int, ...]], dtype: DTypeLike) -> None:
        self.label, self._vector = label, np.zeros(sum(map(math.prod, shapes.values())), dtype)
        start = 0
        for name, shape in shapes.items():
            super().__setitem__(name, self.vector[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)

    @property
    def vector(self) -> NDArray[Any]:
        return self._vector

    @vector.setter
    def vector(self, values: Any) -> None:
        self._vector[...] = self._like(self._vector, values, f"{self.label}.vector")

    def __setitem__(self, name: str, values: Any) -> None:
        self.update({name: values})

    def update(self, *mappings: Any, **arrays: Any) -> None:
        checked = {name: self._checked(name, values) for name, values in dict(*mappings, **arrays).items()}
        for name, array in checked.items():
            self[name][...] = array

    def __ior__(self, other: Any) -> Self:  # type: ignore[override, misc]
        self.update(other)
        return self

    def _checked(self, name: str, values: Any) -> NDArray[Any]:
        if name not in self:
            raise ArgumentError(unknown(f"name among the {self.label}", name, self))
        return self._like(self[name], values, f"{self.label}[{name!r}]")

    @staticmethod
    def _like(target: NDArray[Any], values: Any, label: str) -> NDArray[Any]:
        array = real_array(values, label, ArgumentError)
        if array.shape not in ((), target.shape):
            raise ArgumentError(f"{label} must have shape {target.shape}, but has {array.shape}")
        with np.errstate(over="ignore"):
            return array.astype(target.dtype)

    def check_finite(self, error: type[Exception]) -> None:
        for name, array in self.items():
            Real().check_array(array, f"{self.label}[{name!r}]", error)

    def _refuse(self, *arguments: object) -> NoReturn:
        raise TypeError(f"a policy's {self.label} can be changed, but not added or removed")

    __delitem__ = pop = popitem = clear = setdefault = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict."""
        return dict, (dict(self),)
