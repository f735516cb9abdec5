"""One declared field: its memory, and the values it accepts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine.arguments import first, is_integer, real_array, subscript
from operant.engine.errors import ArgumentError, BatchError, unknown
from operant.engine.geometry import Geometry


@dataclass(eq=False)
class Field:
    """A named value with a row for each world. ``Kernel`` describes the kinds and the two layouts."""

    kind: str
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    num_worlds: int
    world_major: bool = False
    low: Any = None
    high: Any = None
    positive: bool = False
    finite: bool = True
    at_reset: bool = True
    by_agent: bool = False  # the first axis of the shape is the agents
    is_flag: bool = False  # stored as a C int, reported as a bool
    is_noise_key: bool = False  # a seeded copy draws it anew
    not_below: str | None = None
    default: Any = None
    formerly: Any = None  # its value in snapshots that lack it
    on_set: Callable[[NDArray[np.bool_]], object] | None = None
    geometry: Geometry | None = None  # if it lies on cells
    storage: NDArray[Any] = field(init=False, repr=False)  # as the kernel indexes it
    view: NDArray[Any] = field(init=False, repr=False)  # batch axis first

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes_per_world(self) -> int:
        return self.size * self.dtype.itemsize

    def allocate(self, stagger: int) -> None:
        """Reserve zeroed memory, aligned for the widest vectors.

        Rows that start a multiple of 4 KiB apart fight over cache sets, which batch sizes such
        as 4,096 would make the rule. So fields start at staggered offsets, and the rows of a
        shaped field are an odd multiple of 16 items long.
        """
        n = self.num_worlds
        if self.world_major:
            shape = (n, *self.shape)
        else:
            shape = (*self.shape, 16 * (-(-n // 16) | 1) if self.size > 1 and n >= 16 else n)
        size = math.prod(shape) * self.dtype.itemsize
        period = 4096 if size >= 4096 else 64
        memory = np.zeros(size + period, np.uint8)
        offset = (stagger * 320 - memory.ctypes.data) % period
        self.adopt(memory[offset : offset + size].view(self.dtype).reshape(shape))

    def adopt(self, storage: NDArray[Any]) -> None:
        self.storage, self.view = storage, self.batch_first(storage)

    def batch_first(self, storage: NDArray[Any]) -> NDArray[Any]:
        """A view, with a row for each world, of an array that is laid out as ``storage`` is."""
        if self.world_major:
            return storage
        return storage[..., : self.num_worlds].transpose(-1, *range(storage.ndim - 1))

    def row(self, agent: int) -> Field:
        """One agent's part of a field that is ``by_agent``, in the same memory."""
        low, high = (None if b is None else np.broadcast_to(b, self.shape)[agent] for b in (self.low, self.high))
        row = replace(self, shape=self.shape[1:], low=low, high=high, by_agent=False)
        row.adopt(self.storage[:, agent] if self.world_major else self.storage[agent])
        return row

    def read_only(self) -> NDArray[Any]:
        # Through a memoryview, so that the flag cannot be switched back.
        return np.asarray(memoryview(self.view).toreadonly())  # type: ignore[arg-type]

    def columns(self) -> list[tuple[int, int]]:
        """Address and item size of each array that is indexed by world alone."""
        address = self.storage.ctypes.data
        if self.world_major:
            return [(address, self.bytes_per_world)]
        pitch = self.storage.shape[-1] * self.dtype.itemsize
        return [(address + k * pitch, self.dtype.itemsize) for k in range(self.size)]

    def check_settable(self) -> None:
        if self.kind not in ("state", "parameter"):
            article = "an" if self.kind[0] in "aeio" else "a"
            raise ArgumentError(
                f"only state fields and parameters can be set, but {self.name} is {article} {self.kind} field"
            )

    def checked(
        self, values: Any, chosen: NDArray[np.bool_] | None = None, error: type[BatchError] = ArgumentError
    ) -> NDArray[Any]:
        """A copy of ``values`` in this field's dtype. Only the ``chosen`` rows must be valid."""
        given = real_array(values, self.name, error)
        if given.shape not in ((), self.shape, self.view.shape):
            one = f"an array of shape {self.shape}" if self.shape else "one number"
            raise error(
                f"{self.name} must be {one}, or one for each world with shape {self.view.shape}, "
                f"but has shape {given.shape}"
            )
        with np.errstate(all="ignore"):
            stored = given.astype(self.dtype)
        faults = self.bound_faults(stored)
        if self.dtype.kind != "f":
            faults = {f"a whole number that fits {self.dtype}": stored != given, **faults}
        elif self.finite:
            faults = {f"a finite {self.dtype}": ~np.isfinite(stored), **faults}
        elif self.kind != "state":
            faults = {"a number": np.isnan(stored), **faults}
        self.refuse(given, faults, chosen, error)
        return stored

    def bound_faults(self, stored: NDArray[Any]) -> dict[str, Any]:
        """Each declared bound in words, with where ``stored`` breaks it."""
        faults = {"above 0": ~(stored > 0)} if self.positive else {}
        if self.low is not None:
            faults[f"at least {self.low!s}"] = ~(stored >= self.low)
        if self.high is not None:
            faults[f"at most {self.high!s}"] = ~(stored <= self.high)
        return faults

    def refuse(
        self,
        given: NDArray[Any],
        faults: dict[str, Any],
        chosen: NDArray[np.bool_] | None,
        error: type[BatchError],
    ) -> None:
        for wanted, bad in faults.items():
            if chosen is not None and np.shape(bad) == self.view.shape:
                bad = bad & self._by_row(chosen)
            if np.any(bad):
                place = first(np.asarray(bad))[np.ndim(bad) - given.ndim :]
                raise error(f"{self.name}{subscript(place)} is {given[place]!s}, but must be {wanted}")

    def merged(self, values: NDArray[Any], chosen: NDArray[np.bool_] | None) -> NDArray[Any]:
        """What the field would hold with checked ``values`` in the ``chosen`` rows."""
        if chosen is None:
            return np.broadcast_to(values, self.view.shape)
        return np.where(self._by_row(chosen), values, self.view)

    def _by_row(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return chosen.reshape(-1, *[1] * len(self.shape))


def find_field(fields: Mapping[str, Field], key: Any) -> Field:
    """The field with this name or id, else a ``KeyError`` whose argument explains."""
    if is_integer(key):
        numbered = [field for field in fields.values() if field.geometry] or list(fields.values())
        if 0 <= key < len(numbered):
            return numbered[key]
    if not isinstance(key, str) or key not in fields:
        raise KeyError(unknown("field", key, [name for name in fields if not name.startswith("_")]))
    return fields[key]


def differing_rows(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows differ in their bits. 0.0 and -0.0 are equal, but need not act alike."""
    bits = f"u{a.itemsize}"
    return (a.view(bits) != b.view(bits)).reshape(len(a), -1).any(axis=1)
