"""Frames, dynamics, vehicles and the reference orbit."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant.engine import ConfigError
from operant.orbital._physics import orbits
from operant.orbital._scenario.checks import FINITE, Array, Checked, Rule, number, shaped, vectors
from operant.orbital._scenario.flat import FlatLayout, flat_layout
from operant.orbital._scenario.fleet import FleetState
from operant.orbital._scenario.tree import Record

PLANAR = [0, 1, 3, 4]  # the components of a relative state that lie in the orbital plane


class Frame(StrEnum):
    """The frames of states and commands, as a string enum.

    | Member | Frame |
    |---|---|
    | ``RTN``, ``"rtn"`` | Centred on the lady and turning with her. x is radial, y along-track and z normal. |
    | ``RT``, ``"rt"`` | The same without z, so in the orbital plane |
    | ``ECI``, ``"eci"`` | Earth-centred and inertial |
    """

    ECI = "eci"
    RTN = "rtn"
    RT = "rt"


class DynamicsKey(StrEnum):
    """The choices of ``truth_dynamics``, as a string enum.

    Whatever the dynamics, the observations, rewards and endings read the state relative to the lady.

    | Member | Motion in one step | Component needed | A fleet has |
    |---|---|---|---|
    | ``HCW_RTN``, ``"hcw_rtn"`` | The exact Hill-Clohessy-Wiltshire (HCW) solution | ``"rtn"`` | ``rtn`` |
    | ``HCW_RT``, ``"hcw_rt"`` | The same in the orbital plane | ``"rt"`` | ``rt`` |
    | ``KEPLERIAN_ECI``, ``"keplerian_eci"`` | A Runge-Kutta step round a point mass | ``"eci"`` | ``eci``, ``rtn`` |
    | ``J2_ECI``, ``"j2_eci"`` | The same round an oblate Earth | ``"eci"`` | ``eci``, ``rtn`` |
    """

    HCW_RTN = "hcw_rtn"
    HCW_RT = "hcw_rt"
    KEPLERIAN_ECI = "keplerian_eci"
    J2_ECI = "j2_eci"

    @property
    def frame(self) -> Frame:
        """The frame in which these dynamics move the vehicles."""
        return Frame(self.value.rpartition("_")[2])


class StateComponentKey(StrEnum):
    """The parts of a side's state, as a string enum.

    ``RT``, ``RTN`` and ``ECI`` are the position and velocity in that ``operant.orbital.Frame``, and ``MASS`` is the
    propellant. Their values are their names in lower case. ``"rt"`` cannot be combined with ``"rtn"`` or with inertial
    dynamics.
    """

    RT = "rt"
    RTN = "rtn"
    ECI = "eci"
    MASS = "mass"


@picklable
@dataclass(frozen=True)
class StateLayout:
    """The sizes of a scenario's arrays. ``dynamics_state_dim`` is 6, or 4 in the plane."""

    n_guards: int
    n_bandits: int
    dynamics_state_dim: int
    _components: tuple[tuple[str, ...], tuple[str, ...]] | None = field(default=None, repr=False, compare=False)

    @property
    def _flat(self) -> FlatLayout:
        if self._components is None:
            raise ConfigError("this layout does not know its scenario's components. Use the config's own layout.")
        return flat_layout((self.n_guards, self.n_bandits), self._components)

    @property
    def flat_dim(self) -> int:
        """The length of the vector that ``flatten`` gives."""
        return self._flat.length

    def flatten(self, guards: FleetState, bandits: FleetState) -> Array:
        """Both fleets as one vector, or a batch of them.

        The guards come first. A side gives each of its components for all its vehicles, in the config's order,
        then ``rtn`` if inertial dynamics imply it, then three zeros for each vehicle.
        """
        return self._flat.flatten((guards, bandits))

    def unflatten(self, vec: Any) -> tuple[FleetState, FleetState]:
        """The guards and the bandits of a vector from ``flatten``."""
        return self._flat.unflatten(vectors(vec, "vec", self.flat_dim, rule=None))


@dataclass(frozen=True)
class VehicleParamsSpec(Checked):
    """The mass and the thruster of every vehicle on one side.

    A command is shortened to ``max_thrust_n * dt / mass``. A side with the ``"mass"`` component also spends propellant
    by the rocket equation, and cannot burn more than it has. The burn that is really made is reported as
    ``applied_dv``.

    Parameters
    ----------
    dry_mass_kg : float
        The mass without propellant.
    isp_s : float
        The specific impulse, which decides how much propellant a burn takes.
    max_thrust_n : float
        The greatest thrust, in newtons.
    """

    dry_mass_kg: float = number(100.0, positive=True)
    isp_s: float = number(220.0, positive=True)
    max_thrust_n: float = number(5.0, low=0)


@dataclass(frozen=True, eq=False)
class ReferenceOrbitState(Record):
    """The lady's position and velocity in the Earth-centred inertial frame.

    The orbit must be an ellipse whose perigee is above the Earth's surface, both in a config and in a state that an
    episode starts from. The default is a low equatorial orbit.

    Parameters
    ----------
    position_eci : array, shape (3,)
        In metres from the Earth's centre.
    velocity_eci : array, shape (3,)
        In metres a second.
    """

    __slots__ = ("_is_exempt",)  # from the test of its perigee; it is not one of the record's values

    position_eci: Any = (7e6, 0.0, 0.0)
    velocity_eci: Any = (0.0, 7500.0, 0.0)

    def __post_init__(self) -> None:
        vars(self).update({name: np.asarray(value) for name, value in vars(self).items()})

    def __hash__(self) -> int:
        return hash((*self.position_eci.flat, *self.velocity_eci.flat))

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        return vars(self), _is_exempt(self)

    def __setstate__(self, state: tuple[dict[str, Any], bool] | dict[str, Any]) -> None:
        # A bare dict is from the first release, which took orbits inside the Earth. Its environments must still open.
        values, is_exempt = (state, True) if isinstance(state, dict) else state
        vars(self).update(values)
        object.__setattr__(self, "_is_exempt", is_exempt)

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
        """Return the state on the orbit with these Keplerian elements.

        Parameters
        ----------
        semi_major_axis_m : float
            In metres from the Earth's centre. It is not an altitude.
        eccentricity : float
            At least 0, and below 1.
        inclination : float
            The tilt of the orbit to the equator.
        raan : float
            The right ascension of the ascending node.
        argument_of_perigee : float
            The angle from that node to the perigee.
        mean_anomaly : float
            Where on the orbit the lady starts, measured from the perigee.
        as_degrees : bool
            Whether the four angles are in degrees. Otherwise they are in radians.
        """
        a = Rule(positive=True).check(semi_major_axis_m, "semi_major_axis_m")
        if (e := Rule(low=0).check(eccentricity, "eccentricity")) >= 1:
            raise ConfigError(f"eccentricity is {e}, but must be below 1")
        names = "inclination", "raan", "argument_of_perigee", "mean_anomaly"
        angles = map(FINITE.check, (inclination, raan, argument_of_perigee, mean_anomaly), names)
        row = orbits.state_from_elements(a, e, *(map(math.radians, angles) if as_degrees else angles))
        return cls(row[:3], row[3:])


def _is_exempt(orbit: ReferenceOrbitState) -> bool:
    return getattr(orbit, "_is_exempt", False)


def state_vector(orbit: ReferenceOrbitState) -> Array:
    return np.concatenate([orbit.position_eci, orbit.velocity_eci])


def inside_earth(name: str, state: Array) -> str:
    """The message for an orbit whose perigee is too low."""
    return (
        f"{name} must stay above the Earth's surface, but position {state[:3]} m and velocity {state[3:]} m/s "
        f"give a perigee altitude of {orbits.perigee_altitude(state):,.0f} m. "
        "Distances are in metres from the Earth's centre."
    )


def check_perigee(orbit: ReferenceOrbitState) -> None:
    if orbits.perigee_altitude(state_vector(orbit)) <= 0 and not _is_exempt(orbit):
        raise ConfigError(inside_earth("reference_orbit", state_vector(orbit)))


def checked_orbit(given: ReferenceOrbitState) -> ReferenceOrbitState:
    """A read-only copy of one elliptic orbit."""
    rows = np.array([shaped(v, f"reference_orbit.{k}", (3,), error=ConfigError) for k, v in vars(given).items()], float)
    rows.flags.writeable = False
    a, e = orbits.size_and_shape(rows.ravel())
    if not (0 < a < math.inf and e < 1 and np.cross(*rows).any()):
        raise ConfigError(
            f"reference_orbit must be an ellipse round the Earth, but position {rows[0]} m and velocity {rows[1]} m/s "
            "do not give one"
        )
    orbit = ReferenceOrbitState(*rows)
    object.__setattr__(orbit, "_is_exempt", _is_exempt(given))
    return orbit


def hcw_transition(mean_motion: float, dt: float, state_dim: int = 6) -> Array:
    """Return the matrix that carries a relative state through ``dt`` seconds of coasting.

    Parameters
    ----------
    mean_motion : float
        That of the reference orbit, in radians a second.
    dt : float
        The time, in seconds.
    state_dim : int
        6, or 4 in the orbital plane.

    Returns
    -------
    float64 array, shape (state_dim, state_dim)
        Its last ``state_dim // 2`` columns are the effect of a velocity change made at the start.
    """
    if state_dim not in (4, 6):
        raise ConfigError(f"state_dim must be 4 or 6, but is {state_dim!r:.80}")
    n = Rule(positive=True).check(mean_motion, "mean_motion")
    matrix = orbits.transition_matrix(n, FINITE.check(dt, "dt"))
    return matrix if state_dim == 6 else matrix[np.ix_(PLANAR, PLANAR)]
