"""One world's frame for ``render``: the orbital plane, with along-track to the right and the Earth below."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from operant.engine import Canvas
from operant.orbital._physics import blocking, orbits
from operant.orbital._render.captions import catch_radius, distance_limit, length_caption, outcome_caption, winner
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.frames import hcw_transition
from operant.orbital._scenario.games import Blocking, ObservationBlocking
from operant.orbital._scenario.outcomes import Outcome
from operant.orbital._scenario.records import BySide, EnvState, Side
from operant.orbital._scenario.scenario import Scenario

COLOURS = BySide("#1f6fd0", "#d9442b")
LADY = "#c79100"
_PALE = BySide("#a9c8f0", "#f2b8ad")
CATCH = "#7b2fbe"
_INK, _PANEL, _LIMIT, _SIGHT = "#222222", "#f3f3f3", "#8a8a8a", "#f0c94a"


def _ring(radial: float, along_track: float) -> list[tuple[float, float]]:
    angles = np.linspace(0, 2 * math.pi, 73)
    return list(zip(along_track * np.cos(angles), radial * np.sin(angles), strict=True))


class _Frame(Canvas):
    """600 by 400 pixels, with the lady in the middle and ``reach`` metres to either side."""

    def __init__(self, reach: float) -> None:
        super().__init__(x=(-reach, reach), y=(-reach / 1.5, reach / 1.5))
        self.reach, self.pixel = reach, reach / 300

    def at(self, right: float, up: float) -> tuple[float, float]:
        """The point that is so many pixels from the middle."""
        return right * self.pixel, up * self.pixel

    def label(self, right: float, up: float, text: str, colour: str = _INK) -> None:
        self.text(self.at(right, up), text, 13 * self.pixel, colour)


def picture(state: EnvState, config: Scenario, numbers: Mapping[str, float], outcome: Outcome | None) -> Array:
    """Each vehicle is drawn with the path that it would coast along. The view doubles as needed to hold them all.

    ``outcome`` is ``None`` until the episode has ended.
    """
    fleets = BySide(state.guards.relative, state.bandits.relative)
    half = config.layout.dynamics_state_dim // 2
    places = np.abs(np.nan_to_num(np.concatenate([fleets.guard, fleets.bandit])[:, :half], nan=0, posinf=0, neginf=0))
    sizes = np.minimum(places.max(axis=0), 1e12) * [1.8, 1.25, 1.8][:half]  # the captions take some of the room
    frame = _Frame(1250 * 2.0 ** math.ceil(math.log2(max(sizes.max(), 1) / 1250)))
    spacing = 10.0 ** math.floor(math.log10(frame.reach / 1.2))
    for at in spacing * np.arange(-12, 13):
        for ends in [(at, -frame.reach), (at, frame.reach)], [(-frame.reach, at), (frame.reach, at)]:
            frame.line(ends, frame.pixel, "#e6e6e6" if at else "#bdbdbd")
    _draw_zones(frame, config, numbers)
    if isinstance(config.game, Blocking):
        x, y = fleets.guard[0, :2]
        radial, along_track, _ = 4 * frame.reach * _bearing(state, config, numbers)
        frame.line([(y, x), (y + along_track, x + radial)], 2 * frame.pixel, _SIGHT)
    radius = catch_radius(config, numbers)
    _draw_vehicles(frame, config, fleets, radius)
    if half == 3:
        _draw_normal_axis(frame, fleets)
    _draw_legend(frame, spacing, radius)
    frame.box(frame.at(0, 188), 600 * frame.pixel, 24 * frame.pixel, _PANEL)
    frame.label(-240, 188, f"t = {state.t:,g} s")
    if outcome is not None:
        side = winner(config.game, outcome)
        frame.label(0, 188, outcome_caption(config, state, outcome), _INK if side is None else COLOURS.get(side))
    return frame.frame()


def _draw_zones(frame: _Frame, config: Scenario, numbers: Mapping[str, float]) -> None:
    """Get-off-my-lawn's bands, the distances that end an episode, and the lady."""
    rings = [(radius, 1, _LIMIT) for radius in (numbers.get("escape_radius_m", 0), distance_limit(config))]
    rings += [(numbers.get(name, 0), 2, "#5aa469") for name in ("r_min_keep_m", "r_max_keep_m")]
    for radius, stretch, colour in [*rings, (numbers.get("keep_out_radius_m", 0), 2, _LIMIT)]:
        if 0 < radius < 100 * frame.reach:
            frame.line(_ring(radius, stretch * radius), 1.5 * frame.pixel, colour)
    frame.disc((0, 0), numbers.get("breach_radius_m", 0), "#f5e3ad")
    frame.box((0, 0), 9 * frame.pixel, 9 * frame.pixel, LADY, math.pi / 4)


def _draw_vehicles(frame: _Frame, config: Scenario, fleets: BySide[Array], radius: float) -> None:
    coast = hcw_transition(config.mean_motion, 0.02 / config.mean_motion, config.layout.dynamics_state_dim)
    for side, fleet in fleets.items():
        path = [fleet]
        with np.errstate(all="ignore"):
            for _ in range(40):
                path.append(path[-1] @ coast.T)
        for v in range(len(fleet)):
            frame.line([(row[v, 1], row[v, 0]) for row in path], 1.5 * frame.pixel, _PALE.get(side))
    if radius:
        for x, y in fleets.guard[:, :2]:
            frame.ring((y, x), radius, 1.5 * frame.pixel, CATCH)
    for side, fleet in fleets.items():
        for x, y in fleet[:, :2]:
            frame.disc((y, x), 4 * frame.pixel, COLOURS.get(side))
    for x, y in fleets.guard[:, :2]:  # or a bandit at the same place would hide it
        frame.ring((y, x), 4 * frame.pixel, 1.5 * frame.pixel, COLOURS.guard)


def _draw_normal_axis(frame: _Frame, fleets: BySide[Array]) -> None:
    """A strip at the right, which has each vehicle's distance from the plane at the same scale."""
    frame.box(frame.at(276, 0), 48 * frame.pixel, 400 * frame.pixel, _PANEL)
    frame.line([frame.at(276, -176), frame.at(276, 156)], frame.pixel, "#bdbdbd")
    frame.line([frame.at(262, 0), frame.at(290, 0)], frame.pixel, "#bdbdbd")
    frame.label(276, 166, "normal")
    for side, right in (Side.GUARD, 271), (Side.BANDIT, 281):
        for z in fleets.get(side)[:, 2]:
            frame.disc((right * frame.pixel, z), 4 * frame.pixel, COLOURS.get(side))


def _draw_legend(frame: _Frame, spacing: float, radius: float) -> None:
    pixel, row = frame.pixel, -188
    frame.box(frame.at(0, row), 600 * pixel, 24 * pixel, _PANEL)
    bar = next(spacing * part for part in (2, 1, 0.5, 0.2) if spacing * part <= 100 * pixel)
    left, right = -290, -290 + bar / pixel
    corners = (left, row + 4), (left, row), (right, row), (right, row + 4)
    frame.line([frame.at(*corner) for corner in corners], pixel, _INK)
    frame.label(right + 30, row, length_caption(bar))
    for side, place in (Side.GUARD, -100), (Side.BANDIT, -30):
        frame.disc(frame.at(place, row), 4 * pixel, COLOURS.get(side))
        frame.label(place + 27, row, side.value)
    frame.box(frame.at(45, row), 7 * pixel, 7 * pixel, LADY, math.pi / 4)
    frame.label(67, row, "lady")
    if radius:
        frame.ring(frame.at(115, row), 7 * pixel, 1.5 * pixel, CATCH)
        frame.label(185, row, f"catch radius {length_caption(radius)}")


def _bearing(state: EnvState, config: Scenario, numbers: Mapping[str, float]) -> Array:
    """The direction of the Sun, or of the place on the ground, in RTN."""
    grounded = isinstance(config.game, ObservationBlocking)
    site = [numbers[f"target_{name}"] for name in ("lat_deg", "lon_deg", "alt_m")] if grounded else None
    position, velocity = (np.array(row[None]) for row in vars(state.reference_orbit).values())
    line = np.array(blocking.blocked_point(config.epoch_mjd_utc, state.t, site)) - position
    return orbits.turned_to_rtn(position, velocity, line[None] / np.linalg.norm(line))[0, 0]
