"""Short, well-known players for the registered tasks that have one. They are models for ``operant.run``."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import operant

Array = NDArray[Any]
_PLAYOUTS = 256


class Script(NamedTuple):
    name: str
    make: Callable[[str], Any]  # the model for an id


def _balance(observations: Array) -> Array:
    x, v, theta, omega = observations.T
    return (0.02 * x + 0.06 * v + theta + 0.3 * omega > 0).astype(int)


def _rock(observations: Array) -> Array:
    return np.where(observations[:, 1] >= 0, 2, 0)


def _rock_continuously(observations: Array) -> Array:
    return np.where(observations[:, 1:] > 0, 1.0, -1.0)


def _pump(observations: Array) -> Array:
    """The first link is driven by the reaction to the torque on the second."""
    return np.where(observations[:, 4] > 0, 0, 2)


def _swing_up(observations: Array) -> Array:
    cosine, sine, omega = observations.T
    lacking = 15 * (1 - cosine) - omega**2 / 2  # the energy that it takes to come to rest at the top
    hold = -12 * np.arctan2(sine, cosine) - 2.5 * omega
    return np.clip(np.where(cosine > 0.85, hold, lacking * np.where(omega < 0, -1, 1)), -2, 2)[:, None]


def _basic_strategy(observations: tuple[Array, Array, Array]) -> Array:
    """Figure 5.2 of Sutton and Barto. An ace is shown as 1."""
    total, shown, has_usable_ace = observations
    soft = np.where((shown == 1) | (shown >= 9), 19, 18)
    hard = np.select([(shown == 1) | (shown >= 7), shown <= 3], [17, 13], 12)
    return (total < np.where(has_usable_ace, soft, hard)).astype(int)


def _value_iteration(env_id: str) -> Callable[[Array], Array]:
    envs: Any = operant.make(env_id).unwrapped
    table, shape = envs.P, (len(envs.P), len(envs.P[0]))
    outcomes = [(s * shape[1] + a, *outcome) for s in table for a in table[s] for outcome in table[s][a]]
    pair, chance, successor, reward, ends = map(np.array, zip(*outcomes, strict=True))
    q = np.zeros(shape)
    for _ in range(2000):
        returns = reward + np.where(ends, 0, 0.999 * q.max(axis=1)[successor])
        q = np.bincount(pair, chance * returns).reshape(shape).astype(float)
    best = q.argmax(axis=1)
    return lambda states: best[states]


def _steer(offset: Array, velocity: Array) -> Array:
    """A particle's action, towards a place at which it would come to rest. It coasts 0.4 times its velocity."""
    x, y = (offset - 0.4 * velocity).T
    move = np.where(abs(x) > abs(y), np.where(x > 0, 2, 1), np.where(y > 0, 4, 3))
    return np.where(np.maximum(abs(x), abs(y)) < 0.1, 0, move)


def _reach(observations: Array) -> Array:
    return _steer(observations[:, 2:4], observations[:, :2])


def _cover(observations: Array) -> Array:
    """Each agent finds the same matching of agents to landmarks: that with the least sum of squared distances."""
    landmarks = observations[:, 4:10].reshape(-1, 3, 2)
    agents = np.pad(observations[:, 10:14], ((0, 0), (2, 0))).reshape(-1, 3, 2)  # this one first, at the origin
    matchings = np.array(list(itertools.permutations(range(3))))
    costs = np.square(landmarks[:, matchings] - agents[:, None]).sum(axis=(2, 3))
    own = matchings[costs.argmin(axis=1), 0]
    return _steer(landmarks[np.arange(len(own)), own], observations[:, :2])


def _walk_to_the_heat(observations: Array) -> Array:
    row, column = np.divmod(observations[:, 256:].argmax(axis=1), 16)
    source_row, source_column = np.divmod(observations[:, :256].argmax(axis=1), 16)
    return np.select([row > source_row, row < source_row, column > source_column, column < source_column], [1, 2, 3, 4])


def _search(env_id: str) -> Any:
    return operant.planning.MCTS(env_id, simulations=_PLAYOUTS, seed=0)


def _guard(game: str, env_id: str) -> Any:
    from operant.orbital import scripted_guard

    return scripted_guard(game)


def _rule(name: str, act: Callable[[Any], Array]) -> Script:
    return Script(name, lambda env_id: act)


_TABULAR = "CliffWalking-v1", "CliffWalkingSlippery-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v4"
_SCRIPTS = {
    "Acrobot-v1": _rule("pump the swing", _pump),
    "CartPole-v1": _rule("linear feedback", _balance),
    "MountainCar-v0": _rule("push with the motion", _rock),
    "MountainCarContinuous-v0": _rule("push with the motion", _rock_continuously),
    "Pendulum-v1": _rule("energy control", _swing_up),
    "Blackjack-v1": _rule("basic strategy", _basic_strategy),
    **dict.fromkeys(_TABULAR, Script("value iteration", _value_iteration)),
    "MPE-Simple-v3": _rule("steer to the landmark", _reach),
    "MPE-SimpleSpread-v4": _rule("match agents to landmarks", _cover),
    "HeatSeeker-v0": _rule("shortest path", _walk_to_the_heat),
    **dict.fromkeys(("ConnectFour-v3", "TicTacToe-v3"), Script(f"MCTS, {_PLAYOUTS} playouts", _search)),
    "GetOffMyLawn-v1": Script("intercept", partial(_guard, "get_off_my_lawn")),
    "LadyBanditGuard-v1": Script("LQR to the lady", partial(_guard, "lady_bandit_guard")),
    "ObservationBlocking-v1": Script("keep station", partial(_guard, "observation_blocking")),
    "PursuitEvasion-v1": Script("shy from the bandit", partial(_guard, "pursuit_evasion")),
    "SunBlocking-v1": Script("keep station", partial(_guard, "sun_blocking")),
}
SCRIPTS = {f"operant/{name}": script for name, script in _SCRIPTS.items()}
