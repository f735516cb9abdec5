"""Pictures of a grid."""

from __future__ import annotations

import textwrap

import numpy as np
from numpy.typing import NDArray

from operant.engine import Canvas
from operant.minigrid._names import HEADINGS

_COLOURS = "#f03c3c", "#32d250", "#4678ff", "#aa5af0", "#ffe128", "#a0a0a0"
_WALL, _DOOR, _KEY, _BALL, _BOX, _GOAL, _LAVA = 2, 4, 5, 6, 7, 8, 9
_OPEN, _LOCKED = 0, 2
_WIDTH, _MIN_CELL = 400, 8  # pixels
_CAPTION_LINES, _CAPTION_LETTERS = 2, 44

Point = tuple[float, float]


def _seen_cells(image: NDArray[np.uint8], position: tuple[int, int], direction: int) -> set[tuple[int, int]]:
    size, (ahead_x, ahead_y) = len(image), HEADINGS[direction]
    offsets = ((int(i) - size // 2, size - 1 - int(j)) for i, j in np.argwhere(image[..., 0]))
    x, y = position
    return {(x + far * ahead_x - right * ahead_y, y + far * ahead_y + right * ahead_x) for right, far in offsets}


def _draw_thing(canvas: Canvas, centre: Point, code: NDArray[np.uint8], floor: str, size: float = 1) -> None:
    (x, y), (kind, colour_number, state) = centre, code.tolist()
    colour = _COLOURS[colour_number]
    if kind == _GOAL:
        canvas.box(centre, 0.94, 0.94, colour)
    elif kind == _LAVA:
        canvas.box(centre, 0.94, 0.94, "darkorange")
        for height in -0.25, 0, 0.25:
            canvas.line([(x - 0.36 + 0.18 * k, y + height + 0.05 * (-1) ** k) for k in range(5)], 0.05, "darkred")
    elif kind == _DOOR and state == _OPEN:
        canvas.box(centre, 0.94, 0.94, colour)
        canvas.box((x - 0.05, y), 0.78, 0.88, floor)
    elif kind == _DOOR and state == _LOCKED:
        canvas.box(centre, 0.94, 0.94, colour)
        canvas.disc((x, y + 0.1), 0.13, "black")
        canvas.polygon([(x, y + 0.1), (x - 0.12, y - 0.26), (x + 0.12, y - 0.26)], "black")
    elif kind == _DOOR:
        canvas.box(centre, 0.94, 0.94, colour)
        canvas.box(centre, 0.66, 0.66, "black")
        canvas.disc((x + 0.18, y), 0.08, colour)
    elif kind == _KEY:
        canvas.ring((x, y + 0.2 * size), 0.19 * size, 0.1 * size, colour)
        canvas.box((x, y - 0.18 * size), 0.1 * size, 0.44 * size, colour)
        for tooth in 0.17, 0.35:
            canvas.box((x + 0.1 * size, y - tooth * size), 0.2 * size, 0.09 * size, colour)
    elif kind == _BALL:
        canvas.disc(centre, 0.32 * size, colour)
    elif kind == _BOX:
        canvas.box(centre, 0.7 * size, 0.7 * size, colour)
        canvas.box((x, y + 0.12 * size), 0.7 * size, 0.07 * size, floor)


def draw(
    grid: NDArray[np.uint8],
    position: tuple[int, int],
    direction: int,
    carrying: NDArray[np.uint8],
    image: NDArray[np.uint8],
    mission: str,
) -> NDArray[np.uint8]:
    """The grid, lighter where the agent sees it, above the mission and what is carried. All arrays hold codes."""
    width, height = grid.shape[:2]
    span = max(width, height)
    line = span / 20  # the height of a line of text
    canvas = Canvas(
        x=((width - span - 1) / 2, (width + span - 1) / 2),
        y=(0.5 - height - (_CAPTION_LINES + 0.6) * line, 0.5),
        width=max(_WIDTH, _MIN_CELL * span),
        background="black",
    )
    seen = _seen_cells(image, position, direction)
    for x, y in np.ndindex(width, height):
        if grid[x, y, 0] == _WALL:
            canvas.box((x, -y), 1, 1, "#909090" if (x, y) in seen else "#646464")
            continue
        floor = "#464646" if (x, y) in seen else "#1e1e1e"
        canvas.box((x, -y), 0.94, 0.94, floor)
        _draw_thing(canvas, (x, -y), grid[x, y], floor)

    (x, y), (ahead_x, ahead_y) = position, HEADINGS[direction]
    corners = (0.4, 0), (-0.32, 0.32), (-0.32, -0.32)
    canvas.polygon([(x + a * ahead_x - b * ahead_y, -(y + a * ahead_y + b * ahead_x)) for a, b in corners], "white")

    top, middle = 0.5 - height - 0.3 * line, (width - 1) / 2
    for k, words in enumerate(textwrap.wrap(mission, _CAPTION_LETTERS, max_lines=_CAPTION_LINES)):
        canvas.text((middle - line, top - (k + 0.5) * line), words, 0.75 * line, "white")
    hands = middle + span / 2 - 1.3 * line, top - line
    canvas.box(hands, 2 * line, 2 * line, "#1e1e1e")
    _draw_thing(canvas, hands, carrying, "#1e1e1e", 2 * line)
    return canvas.frame()
