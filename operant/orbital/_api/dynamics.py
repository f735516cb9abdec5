"""The four dynamics as functions, ``(state, dv, params, dt) -> state``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import must_be, real_array
from operant.engine import ArgumentError, batched
from operant.engine.errors import refuse_too_large
from operant.orbital._physics import orbits
from operant.orbital._scenario.checks import FINITE, Array, Checked, Rule, number, require
from operant.orbital._scenario.frames import (
    PLANAR,
    DynamicsKey,
    ReferenceOrbitState,
    VehicleParamsSpec,
    checked_orbit,
    hcw_transition,
    state_vector,
)


class Dynamics(Protocol):
    def __call__(self, state: Any, dv: Any, params: Any, dt: float) -> Array: ...


@picklable
@dataclass(frozen=True, kw_only=True)
class FleetParams(VehicleParamsSpec):
    """A side's vehicle and the reference orbit's mean motion, which is the ``params`` that the dynamics take."""

    mean_motion: float = number(positive=True)


def _after_burn(state: Any, dv: Any, d: int) -> Array:
    """New, contiguous states with the velocity changes added."""
    arrays = []
    for name, given, width in ("state", state, d), ("dv", dv, d // 2):
        array = real_array(given, name, ArgumentError)
        if array.shape[-1:] != (width,):
            raise ArgumentError(f"{name} must have shape (..., N, {width}), but has {array.shape}")
        FINITE.check_array(array, name, ArgumentError)
        arrays.append(array)
    state, dv = arrays
    try:
        rows = np.broadcast_shapes(state.shape[:-1], dv.shape[:-1])
    except ValueError:
        raise ArgumentError(f"dv must have a row for each state, but has shape {dv.shape} for {state.shape}") from None
    result = np.empty((*rows, d))
    result[...] = state
    result[..., d // 2 :] += dv
    return result


def mean_motion_in(params: Any, name: str, error: type[Exception]) -> float:
    if not hasattr(params, "mean_motion"):
        raise error(must_be(name, "an object with a mean_motion, such as env.guard_params", params))
    return Rule(positive=True).check(params.mean_motion, f"{name}.mean_motion")


def _drift(states: Array, params: Any, dt: float) -> Array:
    n = mean_motion_in(params, "params", ArgumentError)
    orbits.drift_rows(states.reshape(-1, 6), n, FINITE.check(dt, "dt"))
    return states


def _fall(states: Array, dt: float, oblate: bool, sub_steps: int) -> Array:
    orbits.integrate_rows(states.reshape(-1, 6), FINITE.check(dt, "dt") / sub_steps, sub_steps, oblate)
    if not np.isfinite(states).all():
        raise ArgumentError(
            "state must be inertial, in metres from the Earth's centre, but the step from it is not finite"
        )
    return states


@batched
@refuse_too_large("the next states")
def hcw_rtn_step(state: Any, dv: Any, params: Any, dt: float) -> Array:
    """Make a burn, then coast by the exact Hill-Clohessy-Wiltshire solution.

    This and the other step functions give the same bits as an environment's step, but nothing limits the burn.
    ``state`` and ``dv`` may have more leading axes, or none, as long as they broadcast.

    Parameters
    ----------
    state : array, shape (N, 6)
        Each vehicle's position (m) and velocity (m/s) in RTN.
    dv : array, shape (N, 3)
        The velocity changes (m/s), which are made before the coast.
    params : object
        Anything with a ``mean_motion`` in radians a second, such as ``env.guard_params``.
    dt : float
        The time to coast, in seconds.

    Returns
    -------
    float64 array, shape (N, 6)
        The next states, in a new array.

    Examples
    --------
    >>> from operant import orbital
    >>> env = orbital.OrbitalGymEnv(orbital.make_pursuit_evasion())
    >>> state, outputs = env.reset(0)
    >>> orbital.hcw_rtn_step(state.guards.rtn, [[0, 0.1, 0]], env.guard_params, 60.0).shape
    (1, 6)
    """
    return _drift(_after_burn(state, dv, 6), params, dt)


@batched
@refuse_too_large("the next states")
def hcw_rt_step(state: Any, dv: Any, params: Any, dt: float) -> Array:
    """Do as ``operant.orbital.hcw_rtn_step`` in the orbital plane, where ``state`` is (N, 4) and ``dv`` (N, 2)."""
    planar = _after_burn(state, dv, 4)
    spatial = np.zeros((*planar.shape[:-1], 6))
    spatial[..., PLANAR] = planar
    return _drift(spatial, params, dt).take(PLANAR, axis=-1)


@batched
@refuse_too_large("the next states")
def j2_eci_step(state: Any, dv: Any, params: Any, dt: float) -> Array:
    """Make a burn, then take one Runge-Kutta step round an oblate Earth.

    The arguments are those of ``operant.orbital.hcw_rtn_step``, except that ``state`` and ``dv`` are in the
    Earth-centred inertial frame, and ``params`` is not read.
    """
    return _fall(_after_burn(state, dv, 6), dt, True, 1)


@dataclass(frozen=True)
class KeplerianEciDynamics(Checked):
    """A step function like ``operant.orbital.j2_eci_step``, for an Earth that is a point mass.

    Call an instance as ``dynamics(state, dv, params, dt)``.

    Parameters
    ----------
    epoch_mjd_utc : float
        Only stored. It does not affect the motion.
    sub_steps : int
        The number of equal Runge-Kutta steps into which ``dt`` is divided, up to a million.
    """

    epoch_mjd_utc: float = number(51544.5)
    sub_steps: int = number(1, low=1, high=1_000_000, integer=True)

    @batched
    @refuse_too_large("the next states")
    def __call__(self, state: Any, dv: Any, params: Any, dt: float) -> Array:
        return _fall(_after_burn(state, dv, 6), dt, False, self.sub_steps)


def dynamics_of(key: DynamicsKey, epoch_mjd_utc: float) -> Dynamics:
    if key is DynamicsKey.KEPLERIAN_ECI:
        return KeplerianEciDynamics(epoch_mjd_utc)
    return {DynamicsKey.HCW_RTN: hcw_rtn_step, DynamicsKey.HCW_RT: hcw_rt_step, DynamicsKey.J2_ECI: j2_eci_step}[key]


def hcw_rtn_stm(mean_motion: float, dt: float) -> Array:
    """Return the (6, 6) state transition matrix of a coast, which is ``operant.orbital.hcw_transition`` in space."""
    return hcw_transition(mean_motion, dt)


def mean_motion(ref: ReferenceOrbitState) -> float:
    """Return the mean motion of the ``ReferenceOrbitState`` ``ref``, in radians a second."""
    require(ref, (ReferenceOrbitState,), "ref", ArgumentError)
    return orbits.mean_motion(state_vector(checked_orbit(ref)))
