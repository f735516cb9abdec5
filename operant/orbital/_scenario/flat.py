"""Where each array of the two fleets lies in a flat vector."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from operant._utils.validation import real_array
from operant.engine import ArgumentError
from operant.orbital._scenario.checks import Array, require, shaped
from operant.orbital._scenario.fleet import FleetState

RESERVED = 3  # zeros for each vehicle, after its side's arrays, where orbitalgym keeps the last burn

_FLEETS = "guards", "bandits"
_ARRAYS = {"rt": ("rt", (4,)), "rtn": ("rtn", (6,)), "eci": ("eci", (6,)), "mass": ("propellant_mass", ())}


class Part(NamedTuple):
    """One array of a fleet."""

    name: str
    shape: tuple[int, ...]
    span: slice


class FlatLayout(NamedTuple):
    """``parts`` has the guards' and then the bandits'."""

    parts: tuple[tuple[Part, ...], ...]
    length: int

    def flatten(self, fleets: tuple[FleetState, FleetState], prefix: str = "") -> Array:
        """``prefix`` goes before the fleets' names in messages."""
        flat = None
        for label, fleet, parts in zip(_FLEETS, fleets, self.parts, strict=True):
            require(fleet, (FleetState,), prefix + label, ArgumentError)
            for part in parts:
                name = f"{prefix}{label}.{part.name}"
                if part.name not in vars(fleet):
                    raise ArgumentError(f"{name} is missing, but this scenario has it")
                values = real_array(vars(fleet)[part.name], name, ArgumentError)
                if flat is None:  # the first array decides the leading axes
                    flat = np.zeros((*values.shape[: -len(part.shape)], self.length))
                target = flat[..., part.span]
                target[...] = shaped(values, name, (*flat.shape[:-1], *part.shape), rule=None).reshape(target.shape)
        assert flat is not None
        return flat

    def unflatten(self, flat: Array) -> tuple[FleetState, FleetState]:
        guards, bandits = (
            FleetState(
                **{part.name: flat[..., part.span].reshape(*flat.shape[:-1], *part.shape).copy() for part in parts}
            )
            for parts in self.parts
        )
        return guards, bandits


@functools.lru_cache(64)
def flat_layout(counts: tuple[int, int], components: tuple[tuple[str, ...], tuple[str, ...]]) -> FlatLayout:
    sides, start = [], 0
    for count, listed in zip(counts, components, strict=True):
        implied = () if "rt" in listed else ("rtn",)
        parts = []
        for key in dict.fromkeys((*listed, *implied)):
            name, shape = _ARRAYS[key]
            parts.append(Part(name, (count, *shape), slice(start, start + count * math.prod(shape))))
            start = parts[-1].span.stop
        sides.append(tuple(parts))
        start += RESERVED * count
    return FlatLayout(tuple(sides), start)
