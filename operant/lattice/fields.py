"""The declaration of one field."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Choice, Integer, first, real_array, subscript
from operant.engine import ConfigError
from operant.engine.errors import refuse_too_large
from operant.lattice.spaces import Space

MUTABILITIES = ("Static", "PerTick", "Sparse")
MAX_COMPONENTS = 2**16
MAX_CATEGORIES = 2**24

_MUTABILITY = Choice(MUTABILITIES, ignore="_")


@dataclass(frozen=True)
class Field:
    """Float32 values on every cell.

    Parameters
    ----------
    name : str
    mutability : "PerTick", "Sparse" or "Static"
        In each tick it starts as zero, starts as it was, or cannot be written.
    components : int
        Values on each cell.
    initial : number or array, optional
        What a reset restores; by default zero. An array has the shape ``(cells,)`` or ``space.shape``,
        and then an axis of components if there are several.
    categories : int, optional
        Says that each cell holds a class number below this. Only ``initial`` is held to it.
    """

    name: str
    mutability: str = "PerTick"
    components: int = 1
    initial: Any = field(default=None, compare=False, repr=False)
    categories: int | None = None
    _fingerprint: tuple[Any, ...] = field(default=(), init=False, repr=False)  # stands for `initial` in comparisons

    @refuse_too_large("this field's initial values")
    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or self.name.startswith("_"):
            raise ConfigError(f"a field's name is a non-empty string with no _ in front, but this is {self.name!r:.80}")
        vars(self).update(
            mutability=_MUTABILITY.check(self.mutability, "mutability", ConfigError),
            components=Integer(1, MAX_COMPONENTS).check(self.components, f"{self.name}'s components", ConfigError),
        )
        if self.initial is not None:
            given = real_array(self.initial, f"{self.name}'s initial", ConfigError)
            with np.errstate(over="ignore"):
                data = given.astype(np.float32).tobytes()
            initial = np.frombuffer(data, np.float32).reshape(given.shape)  # a copy that cannot be written
            vars(self).update(initial=initial, _fingerprint=(given.shape, hashlib.sha256(data).digest()))
        if self.categories is not None:
            self._check_categories()

    def _check_categories(self) -> None:
        count = Integer(1, MAX_CATEGORIES).check(self.categories, f"{self.name}'s categories", ConfigError)
        vars(self).update(categories=count)
        if self.components != 1:
            raise ConfigError(f"a field with categories has one component, but {self.name} has {self.components}")
        values = np.zeros(()) if self.initial is None else self.initial
        is_class = (values >= 0) & (values < count) & (values == np.floor(values))
        if not is_class.all():
            place = first(np.asarray(~is_class))
            raise ConfigError(f"{self.name}'s initial{subscript(place)} is {values[place]}, not a class below {count}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.mutability, self.components, self.initial, self.categories)

    def shape_in(self, space: Space) -> tuple[int, ...]:
        """The shape of one world's values."""
        return (space.cell_count,) if self.components == 1 else (space.cell_count, self.components)

    def initial_in(self, space: Space) -> NDArray[np.float32] | None:
        """The initial values as one number or in storage order, or ``None`` for zeros."""
        if self.initial is None:
            return None
        own = self.shape_in(space)
        grid = (*space.shape, *own[1:])
        if self.initial.shape not in ((), own, grid, (space.cell_count, self.components)):
            shapes = " or ".join(map(str, dict.fromkeys([own, grid])))
            raise ConfigError(
                f"{self.name}'s initial must be a number or have shape {shapes}, not {self.initial.shape}"
            )
        return self.initial.reshape(-1)
