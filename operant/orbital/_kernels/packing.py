"""A whole state as one vector: the flat fleets, ``t``, ``step``, ``dwell_catch`` and ``dwell_breach``."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant._utils.validation import subscript
from operant.engine import ArgumentError
from operant.orbital._physics.macro import Bounds, repeat
from operant.orbital._physics.motion import ReferenceMotion
from operant.orbital._physics.stages import Bodies
from operant.orbital._scenario.checks import Array, batch_shape, shaped, vectors
from operant.orbital._scenario.frames import DynamicsKey, ReferenceOrbitState, state_vector
from operant.orbital._scenario.records import EnvState, batch_of_state
from operant.orbital._scenario.scenario import Scenario

MAX_STEP = 10_000_000  # the reference orbit takes under a second to integrate that far


class Packing:
    """Packs and unpacks one scenario's states. Each method takes one world or a batch.

    Attributes
    ----------
    length : int
    spans : dict of slices
        Where the clock and the counters lie, by their names in ``EnvState``.
    """

    def __init__(self, config: Scenario) -> None:
        self._config, self.fleets = config, config.layout._flat
        start, bandits = self.fleets.length, config.n_bandits
        self.length = start + 2 + 2 * bandits
        self.spans = {
            "t": slice(start, start + 1),
            "step": slice(start + 1, start + 2),
            "dwell_catch": slice(start + 2, start + 2 + bandits),
            "dwell_breach": slice(start + 2 + bandits, self.length),
        }
        self._is_count = np.arange(self.length) > start
        self._high = np.where(self._is_count, 2.0**62, np.finfo(float).max)
        self._low = np.where(self._is_count, 0.0, -self._high)
        self._high[self.spans["step"]] = MAX_STEP
        self._is_reserved = np.arange(self.length) < start
        for parts in self.fleets.parts:
            for part in parts:
                self._is_reserved[part.span] = False
                if part.name == "propellant_mass":
                    self._low[part.span] = 0
        self._bounds = Bounds(self._low, self._high, start + 1)

    def pack(self, state: EnvState, name: str = "state") -> Array:
        leading = batch_shape(batch_of_state(state, name))
        fleets = self.fleets.flatten((state.guards, state.bandits), f"{name}.")
        if fleets.shape[:-1] != leading:
            raise ArgumentError(f"{name}.t has shape {leading}, but its fleets have leading axes {fleets.shape[:-1]}")
        columns = [fleets]
        for key in self.spans:
            shape = (*leading, self._config.n_bandits) if key.startswith("dwell") else leading
            columns.append(shaped(getattr(state, key), f"{name}.{key}", shape, rule=None).reshape(*leading, -1))
        return np.concatenate(columns, axis=-1, dtype=np.float64)

    def could_be_packed(self, values: Array) -> bool:
        """Whether vectors of the right length have zeros where a state does."""
        return not values[..., self._is_reserved].any()

    def checked(self, given: Any, name: str) -> Array:
        s = vectors(given, name, self.length, rule=None)
        if (outside := self._bounds.first_outside(s.flatten())) is not None:
            place, k = np.unravel_index(outside, s.shape), outside % self.length
            wanted = "a finite number" if self._low[k] else "a finite propellant mass of at least 0"
            if self._is_count[k]:
                wanted = f"a whole number of steps from 0 to {int(self._high[k]):,}"
            raise ArgumentError(f"{name}{subscript(place)} is {s[place]!s}, but must be {wanted}")
        return s

    def unpack(self, given: Any, name: str = "s") -> EnvState:
        s = self.checked(given, name)
        t, step, catch, breach = (s[..., span] for span in self.spans.values())
        reference = self.reference_at(step[..., 0])
        return EnvState(
            t[..., 0].copy()[()],
            step[..., 0].astype(np.int64)[()],
            *self.fleets.unflatten(s),
            ReferenceOrbitState(reference[..., :3].copy(), reference[..., 3:].copy()),
            np.ones(s.shape[:-1], bool)[()],
            catch.astype(np.int64),
            breach.astype(np.int64),
        )

    def reference_at(self, steps: Array) -> Array:
        """The configured reference orbit after so many steps, with the bits that stepping gives it."""
        config = self._config
        first = state_vector(config.reference_orbit)
        orbit = first.reshape(1, 6, 1).copy()
        stage = ReferenceMotion(Bodies(orbit), config.dt, config.truth_dynamics is DynamicsKey.J2_ECI, first)
        counts = steps.ravel().tolist()
        found, reached = {}, 0
        for count in sorted(set(counts)):
            repeat(stage, int(count - reached))
            found[count], reached = orbit.flatten(), count
        return np.array([found[count] for count in counts]).reshape(*steps.shape, 6)
