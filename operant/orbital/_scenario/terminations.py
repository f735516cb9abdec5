"""Ways for an episode to end before its time limit, which always applies. The API makes them callable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from operant.orbital._scenario.checks import Checked, functions_in, number
from operant.orbital._scenario.games import Zones
from operant.orbital._scenario.marks import is_built_in


@dataclass(frozen=True)
class Ending(Checked):
    """A condition that a kernel can test. This base never holds."""


@dataclass(frozen=True)
class GameEnding(Ending):
    """The scenario's game ends."""


@dataclass(frozen=True)
class DistanceEnding(Ending):
    """A vehicle is too far from the lady."""

    max_distance_m: float = number(10_000.0, low=0, finite=False)


@dataclass(frozen=True)
class ZoneEnding(Zones, Ending):
    """A bandit is caught or breaches, or all are repelled."""

    breach_radius_m: float = number(low=0)
    catch_radius_m: float = number(0.0, low=0)


@dataclass(frozen=True)
class AnyEnding(Ending):
    """One of several conditions holds."""

    terminations: tuple[Any, ...]

    def __post_init__(self) -> None:
        self._set("terminations", functions_in(self.terminations, self._name("terminations")))


def conditions_of(function: Any) -> list[Any]:
    """Every condition in a ``termination_fn``, however deeply nested."""
    if isinstance(function, AnyEnding) and is_built_in(function):
        return [condition for part in function.terminations for condition in conditions_of(part)]
    return [function]


def is_compiled_ending(condition: object) -> bool:
    return isinstance(condition, Ending) and is_built_in(condition)
