"""Decides which values of an observation are numbers, and which are categories."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from operant._utils.spaces import flat_bounds
from operant._utils.validation import Boolean, Constraint, ErrorType, first, is_integer, must_be, unknown
from operant.adapters.internal import Leaf, ObservationPacking
from operant.engine import ConfigError

# What a value is. A declared category has an embedding for each value within its bounds, and a seen one for each
# value in the policy's vocabulary. BOTH is a number and a seen category.
NUMBER, DECLARED, SEEN, BOTH = range(4)
FEW_VALUES, MAX_VALUES = 16, 256  # limits for a cell to be categorical by default, and for any seen one
_FEW_CELLS = 32  # so few are cheap to keep as numbers too, which distinguishes values that have no embedding
_MAX_DECLARED, _MAX_SEEN = 2**16, 2**15  # values of a declared cell, and seen cells of an observation
_EXACT = 2**52  # float64 holds the midpoint of any two integers below this

Categorical = bool | dict[str, bool] | None  # as checked


class Treatment(NamedTuple):
    """``kinds`` has a byte for each value of the leaves, end to end. ``capacity`` is that of the vocabulary."""

    kinds: bytes
    capacity: int = 0


Request = bool | Sequence[str | int] | Mapping[Any, bool] | Treatment | None  # what a policy takes as categorical


class CategoricalChoice(Constraint[Categorical]):
    """A list of keys or indices becomes a dict, whose keys are text."""

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> Categorical:
        if value is None or isinstance(value, bool | np.bool_):
            return None if value is None else bool(value)
        is_vector = isinstance(value, np.ndarray) and value.ndim == 1
        is_collection = (isinstance(value, Mapping | list | tuple | range) or is_vector) and len(value) > 0
        if not is_collection or not all(isinstance(key, str) or is_integer(key) for key in value):
            wanted = "True, False, a list of an observation's keys or indices, or a dict from those to True or False"
            raise error(must_be(name, wanted, value))
        pairs = value.items() if isinstance(value, Mapping) else ((key, True) for key in value)
        return {str(key): Boolean().check(choice, f"{name}[{key!r}]", error) for key, choice in pairs}


class _Values:
    """What a space says of each of its values, as arrays over the leaves end to end."""

    def __init__(self, packing: ObservationPacking) -> None:
        self.packing, leaves = packing, packing.leaves
        self.leaf = np.arange(len(leaves)).repeat([leaf.size for leaf in leaves])
        self.is_integer = np.array([leaf.dtype.kind != "f" for leaf in leaves])[self.leaf]
        self.is_discrete = np.array([_is_discrete(leaf) for leaf in leaves])[self.leaf]
        bounds = [flat_bounds(leaf.space) for leaf in leaves]
        low, high = (np.concatenate(side, dtype=float) for side in zip(*bounds, strict=True))
        self.span = np.where(self.is_integer, high, 0) - np.where(self.is_integer, low, 0) + 1
        self.is_exact = np.abs(low) < _EXACT
        self.is_too_wide = ~self.is_discrete & ((self.span > _MAX_DECLARED) | ~self.is_exact)  # to be DECLARED
        # With two values, a number says as much.
        is_small = self.is_integer & self.is_exact & (self.span > 2) & (self.span <= FEW_VALUES)
        self.default = np.where(self.is_discrete | is_small, DECLARED, NUMBER).astype(np.uint8)

    def name(self, place: int) -> str:
        leaf = self.packing.leaves[self.leaf[place]]
        index = np.unravel_index(place - np.searchsorted(self.leaf, self.leaf[place]), leaf.shape)
        return f"observations{leaf.subscripts}" + (str(list(map(int, index))) if index else "")

    def asked(self, categorical: Categorical) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The values that must be categories, and those that must be numbers."""
        wanted, refused = np.zeros((2, len(self.leaf)), bool)
        if categorical is None:
            return wanted, refused
        choices = categorical.items() if isinstance(categorical, dict) else [(None, categorical)]
        for key, choice in sorted(choices, key=lambda pair: len(pair[0] or "")):  # a part after its whole
            places = slice(None) if key is None else self._places(key)
            if choice and not self.is_integer[places].any():
                part = "the observation" if key is None else f"its part {key!r}"
                raise ConfigError(f"categorical needs integers, but {part} has only floats")
            wanted[places], refused[places] = self.is_integer[places] & choice, not choice
        return wanted, refused

    def _places(self, key: str) -> slice | NDArray[np.bool_]:
        names = [".".join(map(str, leaf.path)) for leaf in self.packing.leaves]
        if isinstance(self.packing.space, spaces.Dict | spaces.Tuple):
            matches = np.array([name == key or name.startswith(key + ".") for name in names])
            if not matches.any():
                raise ConfigError(unknown("key in categorical", key, names))
            return matches[self.leaf]
        if not (key.isdecimal() and len(key) < 20 and int(key) < len(self.leaf)):
            wanted = f"an index into the flattened observation, from 0 to {len(self.leaf) - 1}"
            raise ConfigError(must_be("a key in categorical", wanted, key))
        return slice(int(key), int(key) + 1)


def _is_discrete(leaf: Leaf) -> bool:
    return isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)


def value_name(packing: ObservationPacking, place: int) -> str:
    """How a user would index the value at this place of the leaves, end to end."""
    return _Values(packing).name(place)


def declared_treatment(packing: ObservationPacking, categorical: Categorical = None) -> Treatment:
    """From the space alone."""
    values = _Values(packing)
    wanted, refused = values.asked(categorical)
    if (too_wide := wanted & values.is_too_wide).any():
        (place,) = first(too_wide)
        raise ConfigError(
            f"a category may have {_MAX_DECLARED:,} values, but the bounds of {values.name(place)} allow "
            f"{values.span[place]:.3g}. Narrow them, or let train find the values."
        )
    kinds = values.default
    kinds[wanted], kinds[refused] = DECLARED, NUMBER
    return Treatment(kinds.tobytes())


def check_treatment(packing: ObservationPacking, treatment: Treatment) -> None:
    """Refuse one that does not suit the space, as from a damaged file."""
    values, kinds = _Values(packing), np.frombuffer(treatment.kinds, np.uint8)
    if len(kinds) != len(values.leaf) or (kinds > BOTH).any() or kinds[~values.is_integer].any():
        raise ConfigError(f"its input_kinds do not suit {packing.space!s:.200}")
    if ((kinds == DECLARED) & values.is_too_wide).any():
        raise ConfigError(f"it has a category whose bounds in {packing.space!s:.200} are too wide")
    if (seen := np.count_nonzero(kinds >= SEEN)) > _MAX_SEEN:
        raise ConfigError(
            f"a policy may have {_MAX_SEEN:,} categorical inputs whose values are learned, but this would have {seen:,}"
        )
    if not 0 <= treatment.capacity <= MAX_VALUES * seen:
        raise ConfigError(f"its vocabulary has {treatment.capacity:,} entries, which its inputs cannot use")


def _suits(values: _Values, categorical: Categorical) -> bool:
    try:
        values.asked(categorical)
    except ConfigError:
        return False
    return True


def own_choices(
    packing: ObservationPacking, everyone: Sequence[ObservationPacking], categorical: Categorical
) -> Categorical:
    """A game's request, without what suits only other agents. What suits nobody stays, to be refused."""
    if categorical is None:
        return None
    own, others = _Values(packing), [_Values(other) for other in everyone if other is not packing]

    def is_kept(choice: Categorical) -> bool:
        return _suits(own, choice) or not any(_suits(other, choice) for other in others)

    if isinstance(categorical, dict):
        return {key: choice for key, choice in categorical.items() if is_kept({key: choice})} or None
    return categorical if is_kept(categorical) else None


def needs_sample(packing: ObservationPacking, categorical: Categorical) -> bool:
    """Whether observations could change the treatment."""
    values = _Values(packing)
    wanted, refused = values.asked(categorical)
    is_open = values.is_integer & ~values.is_discrete & ~refused
    return bool(
        is_open.sum() > _FEW_CELLS or (is_open & (values.default == NUMBER) & (wanted | (values.span > 2))).any()
    )


def seen_treatment(packing: ObservationPacking, categorical: Categorical, sample: NDArray[Any]) -> Treatment:
    """From the space and some packed rows of observations."""
    values = _Values(packing)
    wanted, refused = values.asked(categorical)
    ordered = [np.sort(part.reshape(len(sample), -1), axis=0, kind="stable") for part in packing.split(sample)]
    counts = np.concatenate([1 + (part[1:] != part[:-1]).sum(axis=0) for part in ordered])
    is_exact = np.concatenate([np.abs(part[[0, -1]].astype(float)).max(axis=0) < _EXACT for part in ordered])
    is_open = values.is_integer & ~values.is_discrete & ~refused
    if (too_many := is_open & wanted & ((counts > MAX_VALUES) | ~is_exact)).any():
        (place,) = first(too_many)
        raise ConfigError(
            f"a category may take {MAX_VALUES} values, each below 2**52 in size, but {values.name(place)} has taken "
            f"{counts[place]:,} in random play" + ("" if is_exact[place] else ", and larger ones")
        )
    # All of a picture stays numbers, even the pixels that never change.
    is_picture = np.bincount(values.leaf, counts > FEW_VALUES)[values.leaf] > _FEW_CELLS
    is_few = is_open & (wanted | (is_exact & (counts <= FEW_VALUES) & ~is_picture))

    if counts[is_few].sum() > _MAX_SEEN:  # as in a picture of few colours, whose embedding would be huge
        is_few &= wanted
    kinds = np.where(refused, NUMBER, values.default).astype(np.uint8)
    is_number = is_few & (kinds == NUMBER)
    is_in_grid = np.bincount(values.leaf, is_few)[values.leaf] > _FEW_CELLS
    may_be_count = is_number & (values.span > 2) & ~wanted & ~is_in_grid  # which only good play raises
    kinds[is_few if is_few.sum() > _FEW_CELLS else is_number & wanted] = SEEN
    if may_be_count.sum() <= _FEW_CELLS:
        kinds[may_be_count] = BOTH
    is_seen = kinds >= SEEN
    # Each cell's commonest value needs no entry. The rest of the room is for values that come later.
    limits = np.minimum(values.span, np.where(kinds == BOTH, FEW_VALUES, MAX_VALUES))[is_seen] - 1
    room = max(3 * (counts[is_seen] - 1).sum() // 2 + 2 * is_seen.sum(), FEW_VALUES * _FEW_CELLS)
    return Treatment(kinds.tobytes(), int(min(room, limits.sum())))
