"""What a side knows besides its view: the clock, the lady's orbit and its own propellant.

The caller of a policy puts these in a context variable for the length of the call, and a planner reads them there.
They are not arguments, so they also reach a planner through any combinator or user's function that wraps it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from operant.orbital._scenario.checks import Array, Batch
from operant.orbital._scenario.records import EnvState, Side
from operant.orbital._scenario.scenario import Scenario


class Readings(NamedTuple):
    """Each array has the batch axis."""

    config: Scenario
    t: Array
    step: Array
    reference: Array
    propellant: Array | None


class Telemetry:
    """Within ``with Telemetry(config, side, state):``, that side's planners can read the state's clock and so on.

    Attributes
    ----------
    world : int or None
        Set while a function is called for one world of the batch.
    """

    def __init__(self, config: Scenario, side: Side, state: EnvState) -> None:
        self._config, self._side, self._state = config, side, state
        self.worlds = np.size(state.t)
        self.world: int | None = None

    def __enter__(self) -> None:
        self._token = _CURRENT.set(self)

    def __exit__(self, *error: object) -> None:
        _CURRENT.reset(self._token)

    def _rows(self, values: Array) -> Array:
        rows = values if np.ndim(self._state.t) else np.asarray(values)[None]
        return rows if self.world is None else rows[self.world : self.world + 1]

    def _readings(self) -> Readings:
        state, orbit = self._state, self._state.reference_orbit
        reference = np.concatenate([self._rows(orbit.position_eci), self._rows(orbit.velocity_eci)], axis=1)
        propellant = self._rows(state.fleet(self._side).propellant_mass) if self._config._has_mass(self._side) else None
        return Readings(self._config, self._rows(state.t), self._rows(state.step), reference, propellant)


_CURRENT: ContextVar[Telemetry | None] = ContextVar("telemetry", default=None)


@contextlib.contextmanager
def each_world(batch: int) -> Iterator[Telemetry | SimpleNamespace]:
    """For a loop over a batch, which sets ``world`` on the result. It has no effect for a batch of another size."""
    current = _CURRENT.get()
    if current is None or current.world is not None or current.worlds != batch:
        yield SimpleNamespace()
        return
    try:
        yield current
    finally:
        current.world = None


def readings_for(side: Side, batch: Batch) -> Readings | None:
    """The current readings, if they are this side's, and are of one world or of this batch."""
    current = _CURRENT.get()
    if current is None or current._side is not side:
        return None
    return current._readings() if current.world is not None or current.worlds in (1, batch) else None
