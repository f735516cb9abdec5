"""One world's frame for ``render``: the orbital plane, with along-track to the right and the Earth below."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from operant.engine import Canvas
from operant.orbital._physics import blocking, orbits
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import hcw_transition
from operant.orbital._scenario.games import Blocking, ObservationBlocking
from operant.orbital._scenario.records import BySide, EnvState
from operant.orbital._scenario.scenario import Scenario

COLOURS = BySide("#1f6fd0", "#d9442b")
LADY = "#c79100"
_PALE = BySide("#a9c8f0", "#f2b8ad")


def _ring(radial: float, along_track: float, centre: tuple[float, float] = (0, 0)) -> list[tuple[float, float]]:
    angles = np.linspace(0, 2 * math.pi, 73)
    return list(zip(centre[0] + along_track * np.cos(angles), centre[1] + radial * np.sin(angles), strict=True))


def picture(state: EnvState, config: Scenario, numbers: Mapping[str, float]) -> Array:
    """Each vehicle is drawn with the path that it would coast along. The view doubles as needed to hold them all.

    Grid lines are a power of ten metres apart: 1 km in the default scenarios.
    """
    fleets = BySide(state.guards.relative, state.bandits.relative)
    places = np.nan_to_num(np.concatenate([fleets.guard, fleets.bandit])[:, :2], nan=0, posinf=0, neginf=0)
    reach = min(max(np.abs(places[:, 0]).max() * 1.5, np.abs(places[:, 1]).max(), 1) * 1.1, 1e12)
    reach = 1250 * 2.0 ** math.ceil(math.log2(reach / 1250))
    canvas, pixel = Canvas(x=(-reach, reach), y=(-reach / 1.5, reach / 1.5)), reach / 300
    spacing = 10.0 ** math.floor(math.log10(reach / 1.2))
    for at in spacing * np.arange(-12, 13):
        for ends in [(at, -reach), (at, reach)], [(-reach, at), (reach, at)]:
            canvas.line(ends, pixel, "#e6e6e6" if at else "#bdbdbd")

    for name, colour in ("r_min_keep_m", "#5aa469"), ("r_max_keep_m", "#5aa469"), ("keep_out_radius_m", "#8a8a8a"):
        if 0 < numbers.get(name, 0) < 100 * reach:
            canvas.line(_ring(numbers[name], 2 * numbers[name]), 1.5 * pixel, colour)
    if 0 < numbers.get("escape_radius_m", 0) < 100 * reach:
        canvas.line(_ring(numbers["escape_radius_m"], numbers["escape_radius_m"]), 1.5 * pixel, "#8a8a8a")
    if isinstance(config.game, Blocking):
        x, y = fleets.guard[0, :2]
        radial, along_track, _ = _bearing(state, config, numbers)
        canvas.line([(y, x), (y + 4 * reach * along_track, x + 4 * reach * radial)], 2 * pixel, "#f0c94a")
    for x, y in fleets.guard[:, :2]:
        canvas.disc((y, x), numbers.get("catch_radius_m", numbers.get("capture_distance_m", 0)), _PALE.guard)
    canvas.disc((0, 0), numbers.get("breach_radius_m", 0), "#f5e3ad")
    canvas.box((0, 0), 9 * pixel, 9 * pixel, LADY, math.pi / 4)

    coast = hcw_transition(config.mean_motion, 0.02 / config.mean_motion, config.layout.dynamics_state_dim)
    for side, fleet in fleets.items():
        path = [fleet]
        with np.errstate(all="ignore"):
            for _ in range(40):
                path.append(path[-1] @ coast.T)
        for v, (x, y) in enumerate(fleet[:, :2]):
            canvas.line([(row[v, 1], row[v, 0]) for row in path], 1.5 * pixel, _PALE.get(side))
            canvas.disc((y, x), 5 * pixel, COLOURS.get(side))
    return canvas.frame()


def _bearing(state: EnvState, config: Scenario, numbers: Mapping[str, float]) -> Array:
    """The direction of the Sun, or of the place on the ground, in RTN."""
    grounded = isinstance(config.game, ObservationBlocking)
    site = [numbers[f"target_{name}"] for name in ("lat_deg", "lon_deg", "alt_m")] if grounded else None
    position, velocity = (np.array(row[None]) for row in vars(state.reference_orbit).values())
    line = np.array(blocking.blocked_point(config.epoch_mjd_utc, state.t, site)) - position
    return orbits.turned_to_rtn(position, velocity, line[None] / np.linalg.norm(line))[0, 0]
