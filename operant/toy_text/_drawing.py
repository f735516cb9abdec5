"""Pictures of the four tasks. On a grid, a cell is one unit wide and row r lies at y = -r."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.engine import Canvas
from operant.toy_text import _rules as rules
from operant.toy_text._maps import Map

Frame: TypeAlias = NDArray[np.uint8]
Point: TypeAlias = tuple[float, float]

_MAX_PIXELS = 512  # along either side of a lake
_MAX_CELL_PIXELS = 80
_MIN_DETAILED_PIXELS = 16  # smaller cells are plain squares
_LAKE_COLOURS = {b"F": "#dceefa", b"S": "#f5e6b8", b"H": "#16324f", b"G": "#2e8b57"}
_WALKER_COLOUR = "#ff7f0e"
_STOP_COLOURS = "#d62728", "#2e9e4f", "#e0b000", "#1f6fd0"


def _grid(shape: tuple[int, ...], cell_pixels: int, background: str) -> Canvas:
    rows, columns = shape
    return Canvas(x=(-0.5, columns - 0.5), y=(0.5 - rows, 0.5), width=columns * cell_pixels, background=background)


def _centre(cell: int, columns: int) -> Point:
    row, column = divmod(cell, columns)
    return column, -row


def _labelled_tile(canvas: Canvas, centre: Point, colour: str, label: str, ink: str) -> None:
    canvas.box(centre, 0.94, 0.94, colour)
    canvas.text(centre, label, 0.55, ink)


def _walker(canvas: Canvas, centre: Point) -> None:
    canvas.disc(centre, 0.28, _WALKER_COLOUR)
    canvas.ring(centre, 0.28, 0.04, "black")


def draw_lake(desc: Map, cell: int) -> Frame:
    columns = desc.shape[1]
    cell_pixels = min(_MAX_CELL_PIXELS, 2 * (_MAX_PIXELS // max(desc.shape) // 2))  # video codecs want even sides
    if cell_pixels < _MIN_DETAILED_PIXELS:
        return _draw_large_lake(desc, cell, cell_pixels)
    canvas = _grid(desc.shape, cell_pixels, "#a9c9de")
    for place, letter in enumerate(desc.ravel().tolist()):
        centre = _centre(place, columns)
        if letter in (b"S", b"G"):
            ink = "white" if letter == b"G" else "dimgray"
            _labelled_tile(canvas, centre, _LAKE_COLOURS[letter], letter.decode(), ink)
        else:
            canvas.box(centre, 0.94, 0.94, _LAKE_COLOURS[b"F"])
        if letter == b"H":
            canvas.disc(centre, 0.42, _LAKE_COLOURS[letter])
    _walker(canvas, _centre(cell, columns))
    return canvas.frame()


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour.removeprefix("#")))


def _draw_large_lake(desc: Map, cell: int, cell_pixels: int) -> Frame:
    """Plain squares, with a line along the walker's row and column to find it by."""
    cells = np.empty((*desc.shape, 3), np.uint8)
    for letter, colour in _LAKE_COLOURS.items():
        cells[desc == letter] = _rgb(colour)
    row, column = divmod(cell, desc.shape[1])
    cells[row, column] = _rgb(_WALKER_COLOUR)
    frame = cells.repeat(cell_pixels, axis=0).repeat(cell_pixels, axis=1)
    frame[row * cell_pixels + cell_pixels // 2] = _rgb(_WALKER_COLOUR)
    frame[:, column * cell_pixels + cell_pixels // 2] = _rgb(_WALKER_COLOUR)
    return frame


def draw_cliff(cell: int) -> Frame:
    rows, columns = rules.CLIFF_SHAPE
    canvas = _grid(rules.CLIFF_SHAPE, 50, "#a9bf98")
    for place in range(rows * columns):
        canvas.box(_centre(place, columns), 0.94, 0.94, "#e2efd5")
    middle = (columns - 1) / 2, 1 - rows
    canvas.box(middle, len(rules.CLIFF_CELLS), 1, "#3b2f2f")
    canvas.text(middle, "Cliff", 0.5, "white")
    _labelled_tile(canvas, _centre(rules.CLIFF_START, columns), _LAKE_COLOURS[b"S"], "S", "dimgray")
    _labelled_tile(canvas, _centre(rules.CLIFF_GOAL, columns), _LAKE_COLOURS[b"G"], "G", "white")
    _walker(canvas, _centre(cell, columns))
    return canvas.frame()


def _person(canvas: Canvas, head: Point) -> None:
    x, y = head
    for colour, margin in ("white", 0.025), ("indigo", 0):
        canvas.disc(head, 0.07 + margin, colour)
        canvas.line([(x, y - 0.14), (x, y - 0.2)], 0.17 + 2 * margin, colour)


def draw_taxi(row: int, column: int, passenger: int, destination: int) -> Frame:
    rows, columns = rules.TAXI_SHAPE
    canvas = Canvas(x=(-0.6, columns - 0.4), y=(-rows - 0.1, 0.6), width=416)
    canvas.box(((columns - 1) / 2, (1 - rows) / 2), columns + 0.1, rows + 0.1, "#333333")
    canvas.box(((columns - 1) / 2, (1 - rows) / 2), columns, rows, "#cccccc")
    for cell in range(rows * columns):
        canvas.box(_centre(cell, columns), 0.96, 0.96, "#eeeeee")
    stops = [_centre(cell, columns) for cell in rules.TAXI_STOPS]
    for centre, colour, letter in zip(stops, _STOP_COLOURS, "RGYB", strict=True):
        _labelled_tile(canvas, centre, colour, letter, "white")
    for cell in rules.TAXI_WALLS:
        x, y = _centre(cell, columns)
        canvas.line([(x + 0.5, y - 0.5), (x + 0.5, y + 0.5)], 0.09, "#333333")
    canvas.ring(stops[destination], 0.45, 0.06, "black")

    x, y = column, -row
    canvas.box((x, y - 0.08), 0.72, 0.28, "black")
    canvas.box((x, y + 0.14), 0.44, 0.26, "black")
    canvas.box((x, y - 0.08), 0.66, 0.22, _WALKER_COLOUR)
    canvas.box((x, y + 0.14), 0.38, 0.19, "lightcyan")
    for wheel in -0.2, 0.2:
        canvas.disc((x + wheel, y - 0.23), 0.09, "black")
    if passenger == rules.ABOARD:
        _person(canvas, (x, y + 0.15))
    else:
        _person(canvas, (stops[passenger][0] - 0.33, stops[passenger][1] + 0.36))

    names = "red", "green", "yellow", "blue"
    where = "aboard" if passenger == rules.ABOARD else f"at {names[passenger]}"
    canvas.text(((columns - 1) / 2, 0.17 - rows), f"Passenger {where}, destination {names[destination]}", 0.24)
    return canvas.frame()


def draw_blackjack(total: int, usable_ace: int, has_natural: int, dealer_card: int, dealer_result: int) -> Frame:
    canvas = Canvas(x=(-2, 2), y=(-2, 2), width=400, background="#14603c")
    results = {0: "Dealer", rules.DEALER_BUST: "Dealer: bust", rules.DEALER_NATURAL: "Dealer: natural"}
    canvas.text((0, 1.65), results.get(dealer_result, f"Dealer: {dealer_result}"), 0.28, "white")
    for x in -0.5, 0.5:
        canvas.box((x, 0.75), 0.85, 1.2, "white")
    canvas.text((-0.5, 0.75), "A" if dealer_card == 1 else str(dealer_card), 0.55)
    canvas.box((0.5, 0.75), 0.73, 1.08, "firebrick")

    canvas.text((0, -0.35), "Player", 0.28, "white")
    canvas.text((0, -0.95), str(total), 0.8, "white")
    if total > 21:
        canvas.text((0, -1.6), "bust", 0.28, "salmon")
    elif has_natural:
        canvas.text((0, -1.6), "natural", 0.28, "gold")
    elif usable_ace:
        canvas.text((0, -1.6), "usable ace", 0.28, "gold")
    return canvas.frame()
