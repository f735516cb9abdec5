"""Frames, dynamics, vehicles and the reference orbit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from operant.engine import ConfigError
from operant.orbital._physics import orbits as _orbits
from operant.orbital._scenario.checks import FINITE, Array, Checked, Rule, number, shaped
from operant.orbital._scenario.tree import Record


class Frame(StrEnum):
    """Inertial; radial, along-track and normal, centred on the lady; or the first two of those."""

    ECI = "eci"
    RTN = "rtn"
    RT = "rt"


class DynamicsKey(StrEnum):
    """Hill-Clohessy-Wiltshire in space or in the plane, a point-mass Earth, or an oblate one."""

    HCW_RTN = "hcw_rtn"
    HCW_RT = "hcw_rt"
    KEPLERIAN_ECI = "keplerian_eci"
    J2_ECI = "j2_eci"

    @property
    def frame(self) -> Frame:
        return Frame(self.value.rpartition("_")[2])


class StateComponentKey(StrEnum):
    """What a side's vehicles carry: a state in some frame, and perhaps propellant."""

    RT = "rt"
    RTN = "rtn"
    ECI = "eci"
    MASS = "mass"


@dataclass(frozen=True)
class StateLayout:
    """The sizes of a scenario's arrays. ``dynamics_state_dim`` is 6, or 4 in the plane."""

    n_guards: int
    n_bandits: int
    dynamics_state_dim: int


@dataclass(frozen=True)
class VehicleParamsSpec(Checked):
    """What all the vehicles of one side are like."""

    dry_mass_kg: float = number(100.0, positive=True)
    isp_s: float = number(220.0, positive=True)
    max_thrust_n: float = number(5.0, low=0)


@dataclass(frozen=True, eq=False)
class ReferenceOrbitState(Record):
    """The lady's inertial position (m) and velocity (m/s), each with shape (3,)."""

    position_eci: Any = (7e6, 0.0, 0.0)
    velocity_eci: Any = (0.0, 7500.0, 0.0)

    def __post_init__(self) -> None:
        vars(self).update({name: np.asarray(value) for name, value in vars(self).items()})

    def __hash__(self) -> int:
        return hash((*self.position_eci.flat, *self.velocity_eci.flat))

    @classmethod
    def from_keplerian(
        cls,
        semi_major_axis_m: float,
        eccentricity: float,
        inclination: float,
        raan: float,
        argument_of_perigee: float,
        mean_anomaly: float,
        as_degrees: bool = True,
    ) -> ReferenceOrbitState:
        """The state on an elliptic orbit with these elements."""
        a = Rule(positive=True).checked(semi_major_axis_m, "semi_major_axis_m")
        if (e := Rule(low=0).checked(eccentricity, "eccentricity")) >= 1:
            raise ConfigError(f"eccentricity is {e}, but must be below 1")
        names = "inclination", "raan", "argument_of_perigee", "mean_anomaly"
        angles = map(FINITE.checked, (inclination, raan, argument_of_perigee, mean_anomaly), names)
        row = _orbits.state_from_elements(a, e, *(map(math.radians, angles) if as_degrees else angles))
        return cls(row[:3], row[3:])


def checked_orbit(orbit: ReferenceOrbitState) -> ReferenceOrbitState:
    """A read-only copy of one elliptic orbit."""
    rows = np.array([shaped(v, f"reference_orbit.{k}", (3,), error=ConfigError) for k, v in vars(orbit).items()], float)
    rows.flags.writeable = False
    orbit = ReferenceOrbitState(*rows)
    a, e = _orbits.size_and_shape(orbit)
    if not (0 < a < math.inf and e < 1 and np.cross(*rows).any()):
        raise ConfigError(
            f"reference_orbit must be an ellipse round the Earth, but position {rows[0]} m and velocity {rows[1]} m/s "
            "give none"
        )
    return orbit


def hcw_transition(mean_motion: float, dt: float, state_dim: int = 6) -> Array:
    """The matrix that carries a relative state through ``dt`` seconds of coasting.

    Its last ``state_dim // 2`` columns are the effect of a velocity change made at the start.
    """
    if state_dim not in (4, 6):
        raise ConfigError(f"state_dim must be 4 or 6, but is {state_dim!r:.80}")
    n = Rule(positive=True).checked(mean_motion, "mean_motion")
    matrix = _orbits.transition_matrix(n, FINITE.checked(dt, "dt"))
    return matrix if state_dim == 6 else matrix[np.ix_([0, 1, 3, 4], [0, 1, 3, 4])]
