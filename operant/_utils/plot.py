"""Draws learning curves with Pillow, which loads in a fraction of the time of a plotting library."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from operant._utils.terminal import as_label

# Okabe and Ito's colours, which stay distinct with any common colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_INK, _GRID = "#333333", "#e4e4e4"
_WIDTH, _HEIGHT = 720, 440
_PANEL_WIDTH, _PANEL_HEIGHT = 230, 140
_TOP, _BOTTOM, _RIGHT = 44, 56, 28  # margins
_OVERSAMPLING = 2  # Pillow draws no smooth lines
_MAX_LEGEND_ROWS = 14
_BAND_OPACITY = 64  # of 255
MAX_POINTS = 300  # that are worth drawing in one line


class Line(NamedTuple):
    steps: NDArray[np.float64]
    values: NDArray[np.float64]


class Band(NamedTuple):
    steps: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


@dataclass(frozen=True)
class _Axis:
    """Maps the values from the first tick up to ``high`` to the pixels from ``start`` to ``stop``."""

    ticks: list[float]
    high: float
    start: float
    stop: float

    def pixel(self, value: float) -> float:
        return self.start + (self.stop - self.start) * (value - self.ticks[0]) / (self.high - self.ticks[0])


def round_ticks(low: float, high: float) -> list[float]:
    """Some multiples of 1, 2 or 5 times a power of ten, which span both values."""
    if high - low <= 1e-6 * max(abs(low), abs(high), 1e-30):
        margin = 0.1 * abs(low) if abs(low) > 1e-30 else 1
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= 7)
    return [k * step for k in range(math.floor(low / step), math.ceil(high / step) + 1)]


def tick_labels(ticks: list[float]) -> list[str]:
    largest = max(abs(ticks[0]), abs(ticks[-1]))
    for size, unit in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if max(size, 1e4) <= largest < 1e12:
            return [f"{tick / size:.9g}{unit}" if tick else "0" for tick in ticks]
    return [f"{tick:.9g}" for tick in ticks]


class _Sheet:
    """An oversampled picture, addressed in the pixels of the final one."""

    def __init__(self, width: int = _WIDTH, height: int = _HEIGHT, font_size: int = 14) -> None:
        self.image = Image.new("RGB", (_OVERSAMPLING * width, _OVERSAMPLING * height), "white")
        self._draw = ImageDraw.Draw(self.image)
        self._font = ImageFont.load_default(font_size * _OVERSAMPLING)

    def line(self, points: list[tuple[float, float]], colour: str, width: int = 1) -> None:
        scaled = [(_OVERSAMPLING * x, _OVERSAMPLING * y) for x, y in points]
        if len(scaled) == 1:
            (x, y), radius = scaled[0], 2 * width * _OVERSAMPLING
            self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        elif scaled:
            self._draw.line(scaled, colour, width * _OVERSAMPLING, joint="curve")

    def shade(self, outline: list[tuple[float, float]], colour: str) -> None:
        scaled = [(_OVERSAMPLING * x, _OVERSAMPLING * y) for x, y in outline]
        mask = Image.new("L", self.image.size)
        if len(scaled) == 2:  # a band of one point
            ImageDraw.Draw(mask).line(scaled, _BAND_OPACITY, 8 * _OVERSAMPLING)
        elif scaled:
            ImageDraw.Draw(mask).polygon(scaled, _BAND_OPACITY)
        self.image.paste(colour, mask=mask)

    def text(self, x: float, y: float, text: str, anchor: str) -> None:
        self._draw.text((_OVERSAMPLING * x, _OVERSAMPLING * y), text, _INK, self._font, anchor)

    def upright_text(self, x: int, y: int, text: str) -> None:
        length, height = _OVERSAMPLING * math.ceil(self.width(text)), _OVERSAMPLING * 20
        mask = Image.new("L", (length, height))
        ImageDraw.Draw(mask).text((0, height / 2), text, 255, self._font, "lm")
        corner = _OVERSAMPLING * x - height // 2, _OVERSAMPLING * y - length // 2
        self.image.paste(_INK, corner, mask.transpose(Image.Transpose.ROTATE_90))

    def width(self, text: str) -> float:
        return self._draw.textlength(text, self._font) / _OVERSAMPLING


def draw_lines(
    lines: Mapping[str, Line], steps: int, title: str, quantity: str, bands: Mapping[str, Band] | None = None
) -> Image.Image:
    """A quantity from step 0 to ``steps``. A line named ``""`` has no legend, and a band goes by its line's name."""
    bands = bands or {}
    values = _all_values(lines, bands)
    last = max(7, steps)  # so that the ticks are whole
    x_ticks = [tick for tick in round_ticks(0, last) if tick <= last]
    y_ticks = round_ticks(float(values.min()), float(values.max())) if len(values) else round_ticks(0, 1)
    legend = [as_label(name, 20) for name in lines][:_MAX_LEGEND_ROWS] if "" not in lines else []

    sheet = _Sheet()
    left = 44 + max(map(sheet.width, tick_labels(y_ticks)))
    right = _WIDTH - _RIGHT - (max(60, 36 + max(map(sheet.width, legend))) if legend else 0)
    x_axis, y_axis = _Axis(x_ticks, last, left, right), _Axis(y_ticks, y_ticks[-1], _HEIGHT - _BOTTOM, _TOP)
    _draw_axes(sheet, x_axis, y_axis, quantity)
    sheet.text(left, _TOP / 2, as_label(title, 60), "lm")
    if not len(values):
        sheet.text((left + right) / 2, _HEIGHT / 2, "No episode has ended", "mm")
    _draw_curves(sheet, x_axis, y_axis, lines, bands)
    for row, (label, colour) in enumerate(zip(legend, itertools.cycle(COLOURS))):
        level = _TOP + 10 + 22 * row
        sheet.line([(right + 16, level), (right + 36, level)], colour, 2)
        sheet.text(right + 42, level, label, "lm")
    if len(lines) > _MAX_LEGEND_ROWS:
        sheet.text(right + 16, _TOP + 10 + 22 * len(legend), f"{len(lines) - len(legend)} more", "lm")
    return sheet.image.reduce(_OVERSAMPLING)


def draw_panel(
    lines: Mapping[str, Line], bands: Mapping[str, Band], levels: Mapping[str, float], steps: int, title: str
) -> Image.Image:
    """A small ``draw_lines``, to stand among many. Each of ``levels`` is a dashed line across it."""
    values = np.append(_all_values(lines, bands), list(levels.values()))
    ticks = round_ticks(float(values.min()), float(values.max())) if len(values) else [0.0, 1.0]
    sheet = _Sheet(_PANEL_WIDTH, _PANEL_HEIGHT, 11)
    legend = [as_label(name, 19) for name in lines][:4] if "" not in lines else []
    left, right, top, bottom = 44, _PANEL_WIDTH - 8, 26, _PANEL_HEIGHT - 8 - 12 * max(1, len(legend))
    x_axis, y_axis = _Axis([0], max(1, steps), left, right), _Axis(ticks, ticks[-1], bottom, top)
    sheet.text(right, 12, as_label(title, 38), "rm")
    sheet.text(right, bottom + 10, f"{steps / 1e6:.3g}M steps", "rm")
    for tick, label in zip(ticks, tick_labels(ticks), strict=True):
        y = y_axis.pixel(tick)
        sheet.line([(left, y), (right, y)], _GRID)
        sheet.text(left - 4, y, label, "rm")
    sheet.line([(left, top), (left, bottom), (right, bottom)], _INK)
    _draw_curves(sheet, x_axis, y_axis, lines, bands)
    for k, (name, level) in enumerate(levels.items()):
        y = y_axis.pixel(level)
        for x in range(left, right - 3, 8):
            sheet.line([(x, y), (x + 3, y)], _INK)
        x, side = (left + 3, "l") if k else (right, "r")  # a curve rises from the first level to the second
        sheet.text(x, y, name, side + ("a" if y < top + 14 else "d"))
    for row, (label, colour) in enumerate(zip(legend, COLOURS, strict=False)):
        y = bottom + 10 + 12 * row
        sheet.line([(left - 16, y), (left - 6, y)], colour, 2)
        sheet.text(left - 2, y, label, "lm")
    return sheet.image.reduce(_OVERSAMPLING)


def _all_values(lines: Mapping[str, Line], bands: Mapping[str, Band]) -> NDArray[np.float64]:
    edges = [edge for band in bands.values() for edge in (band.low, band.high)]
    return np.concatenate([*(y for _, y in lines.values()), *edges])


def _draw_curves(
    sheet: _Sheet, x_axis: _Axis, y_axis: _Axis, lines: Mapping[str, Line], bands: Mapping[str, Band]
) -> None:
    def pixels(x: NDArray[np.float64], y: NDArray[np.float64]) -> list[tuple[float, float]]:
        return [(x_axis.pixel(u), y_axis.pixel(v)) for u, v in zip(x.tolist(), y.tolist(), strict=True)]

    for name, colour in zip(lines, itertools.cycle(COLOURS)):
        if band := bands.get(name):
            sheet.shade(pixels(band.steps, band.low) + pixels(band.steps, band.high)[::-1], colour)
    for line, colour in zip(lines.values(), itertools.cycle(COLOURS)):
        sheet.line(pixels(*line), colour, 2)


def _draw_axes(sheet: _Sheet, x_axis: _Axis, y_axis: _Axis, quantity: str) -> None:
    left, right, bottom, top = x_axis.start, x_axis.stop, y_axis.start, y_axis.stop
    for tick, label in zip(x_axis.ticks, tick_labels(x_axis.ticks), strict=True):
        x = x_axis.pixel(tick)
        sheet.line([(x, top), (x, bottom)], _GRID)
        sheet.line([(x, bottom), (x, bottom + 4)], _INK)
        sheet.text(x, bottom + 16, label, "mm")
    for tick, label in zip(y_axis.ticks, tick_labels(y_axis.ticks), strict=True):
        y = y_axis.pixel(tick)
        sheet.line([(left, y), (right, y)], _GRID)
        sheet.line([(left - 4, y), (left, y)], _INK)
        sheet.text(left - 8, y, label, "rm")
    sheet.line([(left, top), (left, bottom), (right, bottom)], _INK)
    sheet.text((left + right) / 2, bottom + 38, "Steps", "mm")
    sheet.upright_text(18, round((top + bottom) / 2), quantity)
