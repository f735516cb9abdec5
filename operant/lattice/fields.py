"""The declaration of one field."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Choice, Integer, first, must_be, real_array, subscript
from operant.engine import ConfigError
from operant.engine.errors import refuse_too_large
from operant.lattice.spaces import Space

MUTABILITIES = ("Static", "PerTick", "Sparse")
MAX_COMPONENTS = 2**16
MAX_CATEGORIES = 2**24

_MUTABILITY = Choice(MUTABILITIES, ignore="_")


@dataclass(frozen=True)
class Field:
    """Declares a quantity that has a float32 value, or several, on every cell of a lattice.

    ``engine.field(name)`` gives its values with shape (worlds, cells), or (worlds, cells, components) if there are
    several. NaN and infinity are allowed. Propagators treat magnitudes below 1.2e-38 as zero, which keeps a decaying
    field from slowing the CPU down.

    Parameters
    ----------
    name : str
        It must not start with an underscore.
    mutability : str
        What happens to its values from one tick to the next, in any letter case:

        - ``"PerTick"``: each tick clears it to zero, unless a propagator computes its new values. Use it for a
          propagator's output, or for a marker that should last one tick.
        - ``"Sparse"``: it keeps its values until something writes them. Use it for food.
        - ``"Static"``: it keeps its values, and only a reset may write them. Use it for fixed walls.
    components : int
        How many values each cell has, up to 65,536. A gradient has two.
    initial : number or array, optional
        The values that a reset restores; by default zero. An array has the shape ``(cells,)`` or ``space.shape``,
        followed by an axis of components if there are several. For random values, see the lattice's ``on_reset``.
    categories : int, optional
        Declares that each cell holds a class number, from 0 to ``categories - 1``. Only ``initial`` is checked against
        it.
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
            raise ConfigError(must_be("a field's name", "a non-empty string that does not start with _", self.name))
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
            raise ConfigError(
                f"{self.name}'s initial{subscript(place)} is {values[place]}, "
                f"but must be a whole number from 0 to {count - 1}, since categories is {count}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.mutability, self.components, self.initial, self.categories)

    def shape_in(self, space: Space) -> tuple[int, ...]:
        """The shape of one world's values in this space: (cells,) or (cells, components)."""
        return (space.cell_count,) if self.components == 1 else (space.cell_count, self.components)

    def initial_in(self, space: Space) -> NDArray[np.float32] | None:
        """The initial values as a flat array, or ``None`` if none were given. A single number is not repeated."""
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
