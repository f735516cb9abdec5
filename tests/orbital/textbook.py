"""The games' rules once more, in plain NumPy for one world, to hold the kernels against."""

from itertools import pairwise

import numpy as np
from numpy.linalg import norm
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from operant import orbital
from operant.orbital._physics.blocking import blocked_point

MU, MU_KEPLER, EARTH_RADIUS, J2, G0 = 3.986004418e14, 3.986004415e14, 6378136.3, 0.0010826358191967, 9.80665


def hcw_rates(n):
    rates = np.eye(6, k=3)
    rates[3, 0], rates[3, 4], rates[4, 3], rates[5, 2] = 3 * n * n, 2 * n, -2 * n, -n * n
    return rates


def gravity(state, oblate=False):
    p, d = state[:3], norm(state[:3])
    pull = -(MU if oblate else MU_KEPLER) * p / d**3
    if oblate:
        pull -= 1.5 * J2 * MU * EARTH_RADIUS**2 / d**5 * p * (np.array([1, 1, 3]) - 5 * p[2] ** 2 / d**2)
    return np.concatenate([state[3:], pull])


def runge_kutta(state, dt, oblate):
    k1 = gravity(state, oblate)
    k2 = gravity(state + dt / 2 * k1, oblate)
    k3 = gravity(state + dt / 2 * k2, oblate)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + gravity(state + dt * k3, oblate))


def orbit_row(orbit):
    return np.concatenate([orbit.position_eci, orbit.velocity_eci], axis=-1)


def axes(reference):
    radial, h = reference[:3] / norm(reference[:3]), np.cross(reference[:3], reference[3:])
    return np.column_stack([radial, np.cross(h / norm(h), radial), h / norm(h)])


def to_rtn(reference, state):
    turn, rate = axes(reference).T, norm(np.cross(reference[:3], reference[3:])) / norm(reference[:3]) ** 2
    p = turn @ (state[:3] - reference[:3])
    return np.concatenate([p, turn @ (state[3:] - reference[3:]) - np.cross([0, 0, rate], p)])


def spatial(fleet):
    return np.insert(fleet.rt, [2, 4], 0, axis=-1) if hasattr(fleet, "rt") else fleet.rtn


def move(config, state, side, command):
    """A side's relative states, propellant and applied velocity changes after one step."""
    fleet, vehicle = state.fleet(side), getattr(config, f"{side}_params")
    reference, oblate = orbit_row(state.reference_orbit), config.truth_dynamics == "j2_eci"
    inertial, exhaust = config.truth_dynamics.endswith("eci"), vehicle.isp_s * G0
    rows = []
    for v, u in enumerate(np.pad(command, [(0, 0), (0, 3 - command.shape[1])])):
        fuel = fleet.propellant_mass[v] if hasattr(fleet, "propellant_mass") else None
        mass = vehicle.dry_mass_kg + (fuel or 0)
        reach = np.inf if fuel is None else exhaust * np.log1p(fuel / vehicle.dry_mass_kg)
        size = min(norm(u), vehicle.max_thrust_n * config.dt / mass, reach)
        dv = u * size / max(norm(u), 1e-12)
        left = 0 if fuel is None or size == reach else fuel + mass * np.expm1(-size / exhaust)
        if (config.action_frame == "eci") != inertial:
            dv = axes(reference) @ dv if inertial else axes(reference).T @ dv
        kick = np.concatenate([np.zeros(3), dv])
        if inertial:
            after = to_rtn(
                runge_kutta(reference, config.dt, oblate), runge_kutta(fleet.eci[v] + kick, config.dt, oblate)
            )
        else:
            after = expm(hcw_rates(config.mean_motion) * config.dt) @ (spatial(fleet)[v] + kick)
        rows.append((after, left, dv))
    return map(np.array, zip(*rows, strict=True))


def inside(before, after, dt, radius, speed):
    w = (after - before) / dt
    return norm(before + np.clip(-before @ w / (w @ w + 1e-12), 0, dt) * w) < radius and norm(w) < speed


def nearest(first, second):
    return min(norm(a - b) for a in first for b in second)


def defence(config, prev, state):
    game, dt, lady = config.game, config.dt, [np.zeros(3)]
    (g0, b0), (g, b) = ((spatial(s.guards)[:, :3], spatial(s.bandits)[:, :3]) for s in (prev, state))
    catch, breach = (game.catch_radius_m, game.catch_speed_mps), (game.breach_radius_m, game.breach_speed_mps)
    in_catch = [any(inside(g0[i] - b0[j], g[i] - b[j], dt, *catch) for i in range(len(g))) for j in range(len(b))]
    dwell_catch = (prev.dwell_catch + 1) * in_catch
    dwell_breach = (prev.dwell_breach + 1) * [inside(b0[j], b[j], dt, *breach) for j in range(len(b))]
    assert (state.dwell_catch == dwell_catch).all() and (state.dwell_breach == dwell_breach).all()

    def stranded(j):
        if not game.repel_on_empty_tank or state.bandits.propellant_mass[j] > 0:
            return False
        coast, path = expm(hcw_rates(config.mean_motion) * dt), [state.bandits.rtn[j]]
        for _ in range(config.max_steps - state.step):
            path.append(coast @ path[-1])
        return not any(inside(p[:3], q[:3], dt, *breach) for p, q in pairwise(path))

    won = dwell_catch.max() >= max(1, game.catch_dwell_steps) or all(
        0 < game.escape_radius_m < norm(b[j]) or stranded(j) for j in range(len(b))
    )
    lost = dwell_breach.max() >= max(1, game.breach_dwell_steps)

    def potentials(g, b):
        return -np.array([nearest(g, b) + game.home_weight * nearest(g, lady), nearest(b, lady)]) / game.shaping_scale_m

    def fuel(side):
        vehicle, tanks = (
            getattr(config, f"{side}_params"),
            [getattr(s.fleet(side), "propellant_mass", 0) for s in (prev, state)],
        )
        return vehicle.isp_s * G0 * np.sum(np.log((vehicle.dry_mass_kg + tanks[0]) / (vehicle.dry_mass_kg + tanks[1])))

    def hinge(d, radius):
        return (1 - d / radius) ** 2 if d < radius else 0

    future = 0 if won or lost or state.step >= config.max_steps else potentials(g, b)
    shape = game.shaping_gain * (game.shaping_discount * future - potentials(g0, b0))
    crowd = sum(hinge(norm(g[i] - g[k]), game.guard_separation_m) for i in range(len(g)) for k in range(i))
    crowd += sum(hinge(norm(p), game.lady_keepout_m) for p in g)
    event = 1000 * (int(won) - int(lost))
    guard = shape[0] + event - game.dv_cost * fuel("guard") - game.separation_cost * crowd
    return guard, shape[1] - event - game.dv_cost * fuel("bandit"), won or lost


def lawn(game, g, b):
    sizes, d = norm(b * [1, 0.5, 1], axis=1), nearest(g, b)
    off = np.maximum(game.r_min_keep_m - sizes, 0) + np.maximum(sizes - game.r_max_keep_m, 0)
    caught, pushed = d < game.catch_radius_m, (sizes > game.keep_out_radius_m).all()
    bandit = game.r_loiter * (off == 0).any() - game.alpha * off.sum() - game.r_catch * caught
    return -bandit - game.alpha_chase * d + game.r_pushout * pushed, bandit, caught or pushed


def blocking(config, t, g, b):
    game, start = config.game, orbit_row(config.reference_orbit)
    reference = solve_ivp(lambda _, y: gravity(y), (0, t), start, "DOP853", rtol=1e-13, atol=1e-9).y[:, -1]
    grounded = isinstance(game, orbital.ObservationBlocking)
    site = (game.target_lat_deg, game.target_lon_deg, game.target_alt_m) if grounded else None
    point = np.array(blocked_point(config.epoch_mjd_utc, t, site))
    g, b = (reference[:3] + axes(reference) @ p for p in (g, b))
    cosine = (g - b) @ (point - b) / norm(g - b) / norm(point - b)
    bandit = -cosine * np.exp(-game.range_decay_coef * (norm(g - b) - game.target_viewing_distance_m) ** 2)
    if grounded and np.degrees(np.arcsin(point @ (g - point) / norm(point) / norm(g - point))) < game.min_elevation_deg:
        bandit = 0
    return -bandit, bandit, False


def score(config, prev, state):
    """The guards' reward, the bandits', and whether the game ends."""
    game, g, b = config.game, spatial(state.guards)[:, :3], spatial(state.bandits)[:, :3]
    if isinstance(game, orbital.LadyBanditGuard):
        return defence(config, prev, state)
    if isinstance(game, orbital.GetOffMyLawn):
        return lawn(game, g, b)
    if isinstance(game, orbital.PursuitEvasion):
        return norm(g[0] - b[0]), -norm(g[0] - b[0]), norm(g[0] - b[0]) < game.capture_distance_m
    return blocking(config, state.t, g[0], b[0])
