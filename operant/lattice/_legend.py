"""The text of a picture: its legend, and the number on a cell that agents share."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant._utils.terminal import as_label

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFont import FreeTypeFont, ImageFont

SWATCH = 14  # pixels across
MAX_ENTRIES = 96
_FONT_SIZE, _ROW_HEIGHT, _MARGIN, _SPACING = 12, 20, 8, 5
_MAX_NAME = 24  # characters
_WIDEST_MAXIMUM = " (max 8.88e+88)"


class Entry(NamedTuple):
    name: str
    swatch: NDArray[np.uint8]  # SWATCH pixels square
    greatest: float | None = None  # what the full colour of a field stands for


@functools.lru_cache(16)
def _font_of_size(size: int) -> FreeTypeFont | ImageFont:
    from PIL import ImageFont

    return ImageFont.load_default(size)


def write_count(image: Image, centre: tuple[float, float], count: int, size: float) -> None:
    """A number in white, about ``size`` pixels high."""
    from PIL import ImageDraw

    font = _font_of_size(max(1, round(size)))
    outline = {"stroke_width": max(1, round(size / 12)), "stroke_fill": "black"}
    ImageDraw.Draw(image).text(centre, str(count), "white", font, anchor="mm", **outline)  # type: ignore[arg-type]


def with_legend(picture: Image, entries: Sequence[Entry], max_width: int) -> Image:
    """The picture above its legend. The size follows from the names alone, so all frames of a film have the same."""
    from PIL import Image, ImageDraw

    if len(entries) > MAX_ENTRIES:
        blank = np.full((SWATCH, SWATCH, 3), 255, np.uint8)
        entries = [*entries[: MAX_ENTRIES - 1], Entry(f"and {len(entries) - MAX_ENTRIES + 1:,} more", blank)]
    font, width = _font_of_size(_FONT_SIZE), max_width - max_width % 2
    places, x, y = [], _MARGIN, picture.height
    for entry in entries:
        text = as_label(entry.name, _MAX_NAME) + ("" if entry.greatest is None else _WIDEST_MAXIMUM)
        length = SWATCH + _SPACING + round(font.getlength(text))
        if x > _MARGIN and x + length > width:
            x, y = _MARGIN, y + _ROW_HEIGHT
        places.append((x, y))
        x += length + 2 * _SPACING

    page = Image.new("RGB", (max(width, picture.width), y + _ROW_HEIGHT + 2), "white")
    page.paste(picture, ((page.width - picture.width) // 2, 0))
    pen = ImageDraw.Draw(page)
    for entry, (x, y) in zip(entries, places, strict=True):
        text = as_label(entry.name, _MAX_NAME) + ("" if entry.greatest is None else f" (max {entry.greatest:.3g})")
        page.paste(Image.fromarray(entry.swatch), (x, y + (_ROW_HEIGHT - SWATCH) // 2))
        pen.text((x + SWATCH + _SPACING, y + _ROW_HEIGHT // 2), text, "black", font, anchor="lm")
    return page
