"""Pictures of the scenarios. Every frame has the same size."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from operant.engine import Canvas
from operant.mpe._bodies import Agent, Landmark

# The plane is drawn between -1 and 1, and messages in a strip below it.
_BOTTOM = -1.3
_WIDTH = 520
_TEXT = 0.058
_MIN_VIEW = 1.25  # the view reaches this far from the origin, or further if a body would be outside it
_MAX_NAMES = 12  # more would hide the bodies

_LANDMARK_COLOURS = {"landmark": "gray", "obstacle": "dimgray", "food": "darkorange", "forest": "#c5e5c0"}
_GOAL_COLOUR = "seagreen"


def _new_canvas() -> Canvas:
    return Canvas(x=(-1, 1), y=(_BOTTOM, 1), width=_WIDTH)


def _colour(agent: Agent) -> str:
    if agent.adversary:
        return "darkred" if agent.words else "indianred"
    return "royalblue" if agent.moves else "rebeccapurple"


def _draw_words(canvas: Canvas, y: float, height: float, label: str, values: Sequence[float], colour: str) -> None:
    """A label, then a numbered cell for each word, which is filled as far as its value."""
    canvas.text((-0.6, y), label, 0.6 * height, colour)
    for word, value in enumerate(values):
        x = -0.13 + 1.15 * height * word
        canvas.box((x, y), height, height, "gainsboro")
        if value > 0:
            canvas.box((x, y - height * (1 - value) / 2), height, height * value, colour)
        canvas.text((x, y), str(word), 0.6 * height, "white" if value > 0.6 else "black")


def draw_plane(
    agents: Sequence[Agent],
    landmarks: Sequence[Landmark],
    positions: Sequence[Sequence[float]],
    goals: Sequence[tuple[str, int]],
    messages: Sequence[Sequence[float]],
) -> NDArray[np.uint8]:
    """The bodies, with a ring and a label for each goal, and below them what is being said."""
    farthest = max((abs(value) for position in positions for value in position if math.isfinite(value)), default=0)
    scale = 1 / max(_MIN_VIEW, 1.2 * farthest)
    centres = [(scale * x, scale * y) for x, y in positions]
    placed_agents = list(zip(agents, centres, strict=False))
    placed_landmarks = list(zip(landmarks, centres[len(agents) :], strict=True))

    canvas = _new_canvas()
    corners = [(-scale, -scale), (scale, -scale), (scale, scale), (-scale, scale)]
    canvas.line([*corners, corners[0]], 0.005, "lightgray")  # where the agents start, which shows the scale
    for landmark, centre in sorted(placed_landmarks, key=lambda placed: -placed[0].radius):
        canvas.disc(centre, scale * landmark.radius, _LANDMARK_COLOURS[landmark.kind])
    for agent, centre in placed_agents:
        canvas.disc(centre, scale * agent.radius, _colour(agent))
        canvas.ring(centre, scale * agent.radius, 0.004, "white")
    for landmark, centre in placed_landmarks:
        if landmark.kind in ("landmark", "food"):  # an agent may cover these
            canvas.ring(centre, scale * landmark.radius, 0.008, _LANDMARK_COLOURS[landmark.kind])
    if goals and messages:  # the words are about these numbers
        for number, (_, centre) in enumerate(placed_landmarks):
            canvas.text(centre, str(number), _TEXT, "white")

    for number, (label, goal) in enumerate(goals):
        landmark, (x, y) = placed_landmarks[goal]
        radius = scale * landmark.radius + 0.025
        lines_below = sum(other == goal for _, other in goals[:number])
        canvas.ring((x, y), radius, 0.012, _GOAL_COLOUR)
        _label(canvas, x, y + radius + _TEXT * (0.7 + lines_below), label, _GOAL_COLOUR)
    if len(agents) <= _MAX_NAMES:
        for agent, (x, y) in placed_agents:
            _label(canvas, x, y - scale * agent.radius - 0.6 * _TEXT, agent.name, _colour(agent))

    canvas.box((0, (_BOTTOM - 1) / 2), 2, -1 - _BOTTOM, "whitesmoke")
    for row, (agent, message) in enumerate(zip(agents, messages, strict=False)):
        _draw_words(canvas, -1.09 - 0.125 * row, 0.095, f"{agent.name} says", message, _colour(agent))
    if len(messages) < 2:
        _draw_legend(canvas, -1.22 if messages else -1.15, landmarks)
    return canvas.frame()


def _label(canvas: Canvas, x: float, y: float, text: str, colour: str) -> None:
    """Text that is moved sideways, if need be, to stay in the picture."""
    limit = 1 - 0.28 * _TEXT * len(text)
    if math.isfinite(x):
        canvas.text((min(max(x, -limit), limit), y), text, _TEXT, colour)


def _draw_legend(canvas: Canvas, y: float, landmarks: Sequence[Landmark]) -> None:
    kinds = dict.fromkeys(landmark.kind for landmark in landmarks)
    for place, kind in enumerate(kinds):
        x = 0.55 * (place - (len(kinds) - 1) / 2)
        canvas.disc((x - 0.15, y), 0.03, _LANDMARK_COLOURS[kind])
        canvas.text((x + 0.03, y), kind, _TEXT)


def draw_crypto(
    agents: Sequence[Agent], messages: Sequence[Sequence[float]], secret: int, key: int
) -> NDArray[np.uint8]:
    """The secret and the key, then what Alice says and what Bob and Eve make of it."""
    canvas = _new_canvas()
    words = range(agents[0].words)
    _draw_words(canvas, 0.7, 0.18, "secret", [float(word == secret) for word in words], _GOAL_COLOUR)
    _draw_words(canvas, 0.4, 0.18, "key", [float(word == key) for word in words], "darkgoldenrod")
    canvas.line([(-0.9, 0.1), (0.9, 0.1)], 0.005, "lightgray")
    for row, (agent, message) in enumerate(zip(reversed(agents), reversed(messages), strict=True)):
        _draw_words(canvas, -0.2 - 0.38 * row, 0.18, f"{agent.name} says", message, _colour(agent))
    return canvas.frame()
