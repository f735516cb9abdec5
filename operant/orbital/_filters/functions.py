"""The functions of one state that a filter is given, and how they are called on many states."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from operant.engine import ArgumentError, ConfigError, batched, is_batched
from operant.orbital._api.dynamics import KeplerianEciDynamics, hcw_rt_step, hcw_rtn_step, j2_eci_step, mean_motion_in
from operant.orbital._api.env import OrbitalGymEnv
from operant.orbital._filters.inputs import Channel
from operant.orbital._scenario.checks import FINITE, Array, require, require_function, shaped

_HCW_STATE_DIMS = {hcw_rt_step: 4, hcw_rtn_step: 6}


def _hcw_state_dim(step: Any) -> int | None:
    return next((d for known, d in _HCW_STATE_DIMS.items() if step is known), None)


@dataclass(frozen=True)
class FilterDynamics:
    """Turns a step function into the ``dynamics_fn(x, u, dt)`` of an extended Kalman or particle filter.

    With ``operant.orbital.hcw_rtn_step`` or ``operant.orbital.hcw_rt_step``, the filter runs in compiled code. Any
    other step function is called once for all of a filter's states, with a row for each.

    Parameters
    ----------
    step : callable
        ``step(state, dv, params, dt)`` gives the next states.
    params : object
        Passed to ``step``. For the HCW functions it needs a ``mean_motion``, as ``env.guard_params`` has.
    """

    step: Callable[..., Any]
    params: Any = None

    def __post_init__(self) -> None:
        require_function(self.step, "FilterDynamics.step")
        if _hcw_state_dim(self.step):
            self._mean_motion()

    @classmethod
    def from_env(cls, env: OrbitalGymEnv) -> Self:
        """Return the HCW dynamics about the reference orbit of an ``OrbitalGymEnv``, whatever its true ones are."""
        require(env, (OrbitalGymEnv,), "env")
        return cls(hcw_rt_step if env.layout.dynamics_state_dim == 4 else hcw_rtn_step, env.guard_params)

    def _mean_motion(self) -> float:
        return mean_motion_in(self.params, "FilterDynamics.params", ConfigError)

    @batched
    def __call__(self, x: Any, u: Any, dt: float) -> Any:
        if np.ndim(x) == 1:
            return self.step(np.asarray(x)[None], np.asarray(u)[None], self.params, dt)[0]
        return self.step(x, u, self.params, dt)


def check_dynamics(function: Any, state_dim: int, name: str) -> None:
    require_function(function, name)
    if _hcw_state_dim(function) or function is j2_eci_step or type(function) is KeplerianEciDynamics:
        raise ConfigError(
            f"{name} must take (x, u, dt), but is a step function that takes (state, dv, params, dt). "
            "Pass FilterDynamics(step, params) or FilterDynamics.from_env(env)."
        )
    if type(function) is FilterDynamics and (d := _hcw_state_dim(function.step)) not in (None, state_dim):
        raise ConfigError(f"{name} has states of {d} components, but process_noise is for {state_dim}")


def hcw_mean_motion(function: Any) -> float | None:
    """That of a ``dynamics_fn`` which is our own HCW step, or else ``None``."""
    return function._mean_motion() if type(function) is FilterDynamics and _hcw_state_dim(function.step) else None


def map_rows(function: Any, name: str, width: int, arrays: tuple[Array, ...], *constants: Any) -> Array:
    """``function(*rows, *constants)`` for each row of the arrays, as a new array. The function gets copies."""
    name, count = f"the result of {name}", len(arrays[0])
    arrays = tuple(np.array(array, order="C") for array in arrays)
    shapes = [(width,), ()] if width == 1 else [(width,)]
    if is_batched(function):
        result = shaped(function(*arrays, *constants), name, *[(count, *shape) for shape in shapes])
        return np.array(result, float, order="C").reshape(count, width)
    results = np.empty((count, width))
    for index, rows in enumerate(zip(*arrays, strict=True)):
        result = function(*rows, *constants)
        if type(result) is not np.ndarray or result.shape != shapes[0] or result.dtype != np.float64:
            result = shaped(result, name, *shapes)
        results[index] = result
    if not np.isfinite(results).all():
        FINITE.check_array(results[np.isfinite(results).all(axis=1).argmin()], name, ArgumentError)
    return results


def advance(function: Any, states: Array, burns: Array, dt: float) -> Array:
    """The ``dynamics_fn`` of ``states``, [filter, point, d], each under its filter's burn."""
    d, points = states.shape[-1], states.shape[1]
    arrays = states.reshape(-1, d), np.repeat(burns, points, axis=0)
    return map_rows(function, "dynamics_fn", d, arrays, dt).reshape(states.shape)


def expected_readings(channel: Channel, filters: Array, states: Array) -> Array:
    """The channel's ``obs_fn`` of ``states``, [filter, point, d], which belong to these filters."""
    k, worlds = channel.readings.shape[1], filters // (len(channel.visible) // len(channel.obs_fns))
    expected = np.empty((*states.shape[:2], k))
    for function, rows in groups([channel.obs_fns[world] for world in worlds]):
        points = states[rows].reshape(-1, states.shape[-1])
        expected[rows] = map_rows(function, f"{channel.name}.obs_fn", k, (points,)).reshape(len(rows), -1, k)
    return expected


def groups(functions: list[Any]) -> Iterator[tuple[Any, list[int]]]:
    """Each distinct function, with its places in the list."""
    places: dict[int, list[int]] = {}
    for place, function in enumerate(functions):
        places.setdefault(id(function), []).append(place)
    return ((functions[each[0]], each) for each in places.values())
