"""Scenarios and helpers that several of the orbital tests use."""

import numpy as np

from operant import orbital
from operant.orbital import Actions, BySide, ConstantMass, ICSpec, ReferenceOrbitState, RelativeEllipse, tree_map

GAMES = ["pursuit_evasion", "lady_bandit_guard", "get_off_my_lawn", "sun_blocking", "observation_blocking"]
IDS = ["PursuitEvasion-v0", "LadyBanditGuard-v0", "GetOffMyLawn-v0", "SunBlocking-v0", "ObservationBlocking-v0"]
DYNAMICS = ["hcw_rtn", "hcw_rt", "keplerian_eci", "j2_eci"]
INCLINED = ReferenceOrbitState.from_keplerian(6_978_000, 0.002, 51.6, 30, 15, 5)
SIDES = BySide(*orbital.Side)


def under(dynamics, mass=False):
    """The builder arguments that choose these dynamics."""
    components = (dynamics.rpartition("_")[2], *["mass"] * mass)
    return {"truth_dynamics": dynamics, "guard_components": components, "bandit_components": components}


def scattered(size=300.0, propellant=1.0, **arguments):
    """Starts that differ a lot from seed to seed."""
    spread = {f"sigma_{name}_m": size / 3 for name in ("radial_ellipse", "cross_track", "along_track_offset")}
    sampler = RelativeEllipse(size, **spread, mass_sampler=ConstantMass(propellant))
    return ICSpec(sampler, sampler, **arguments)


def commands(env, guard, bandit):
    return Actions(BySide(env.guard_command_cls(dv=guard), env.bandit_command_cls(dv=bandit)))


def coasting(env):
    return Actions(env.config.n_vehicles.map(env.guard_command_cls.zeros))


def random_commands(env, rng, scale=0.3, batch=()):
    width = env.guard_command_cls.width
    return commands(env, *(scale * rng.normal(size=(*batch, n, width)) for _, n in env.config.n_vehicles.items()))


def placed(env, guards, bandits):
    """A fresh state with these relative states, each padded with zeros to full width."""
    state, d = env.reset(0)[0], env.layout.dynamics_state_dim

    def moved(fleet, rows):
        return fleet.replace(**{"rtn" if d == 6 else "rt": np.array([[*row, *[0.0] * d][:d] for row in rows], float)})

    return state.replace(guards=moved(state.guards, guards), bandits=moved(state.bandits, bandits))


def row(tree, index):
    return tree_map(lambda array: array[index], tree)


def assert_identical(a, b):
    """Two trees with the same structure, dtypes and values."""
    compared = []
    tree_map(lambda x, y: compared.append(np.testing.assert_array_equal(x, y, strict=True)), a, b)
    assert compared
