"""The attributes that Gymnasium's classic tasks have, in terms of our fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant.engine import ArgumentError, Attribute
from operant.engine.arguments import real_array

_constant = Attribute.constant
_SCREEN = {"screen_width": _constant(600), "screen_height": _constant(400)}


def _torques(world: Any, value: Any) -> dict[str, float]:
    torques = real_array(value, "AVAIL_TORQUE")
    if torques.shape != (3,) or torques[1] != 0 or torques[0] != -torques[2]:
        raise ArgumentError(f"AVAIL_TORQUE must be [-torque, 0, torque], but is {value!r:.80}")
    return {"torque": torques[2]}


def _car_bounds(sign: int) -> Attribute:
    end = "max_position" if sign > 0 else "min_position"
    return Attribute(lambda world: np.array([world[end], sign * world["max_speed"]], np.float32))


CARTPOLE = {
    "masscart": "cart_mass",
    "masspole": "pole_mass",
    "length": "half_length",
    "force_mag": "force",
    "tau": "dt",
    "total_mass": Attribute(
        lambda world: world["cart_mass"] + world["pole_mass"],
        lambda world, mass: {"cart_mass": real_array(mass, "total_mass") - world["pole_mass"]},
    ),
    "polemass_length": Attribute(lambda world: world["pole_mass"] * world["half_length"]),
    "kinematics_integrator": _constant("euler"),
    **_SCREEN,
}
PENDULUM = {"m": "mass", "l": "length", "screen_dim": _constant(500)}
ACROBOT = {
    "LINK_LENGTH_1": "length1",
    "LINK_LENGTH_2": _constant(1.0),
    "LINK_MASS_1": "mass1",
    "LINK_MASS_2": "mass2",
    "LINK_COM_POS_1": "centre1",
    "LINK_COM_POS_2": "centre2",
    "LINK_MOI": "inertia",
    "MAX_VEL_1": "max_speed1",
    "MAX_VEL_2": "max_speed2",
    "AVAIL_TORQUE": Attribute(lambda world: np.array([-1, 0, 1]) * world["torque"], _torques),
    "torque_noise_max": _constant(0.0),
    "book_or_nips": _constant("book"),
    "SCREEN_DIM": _constant(500),
}
MOUNTAIN_CAR = {"low": _car_bounds(-1), "high": _car_bounds(1), **_SCREEN}
MOUNTAIN_CAR_CONTINUOUS = {
    "power": "force",
    "min_action": _constant(-1.0),
    "max_action": _constant(1.0),
    "low_state": _car_bounds(-1),
    "high_state": _car_bounds(1),
    **_SCREEN,
}
