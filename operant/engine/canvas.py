"""Simple drawing in a world's own units, for a kernel's ``render``."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont, ImageFont

Point = tuple[float, float]

_OVERSAMPLING = 2


@functools.lru_cache(16)
def _font(size: int) -> FreeTypeFont | ImageFont:
    from PIL.ImageFont import load_default

    return load_default(size)


class Canvas:
    """A picture to draw on in the world's own units, for a kernel's ``render``.

    x points to the right and y up. A point is an ``(x, y)`` pair, and all sizes in the drawing methods are in the
    same units. A colour is any that Pillow knows, such as ``"orange"`` or ``"#ff8800"``. A shape that is not finite,
    or lies very far outside the picture, is left out.

    Parameters
    ----------
    x, y : (float, float)
        The lowest and highest coordinates to show.
    width : int
        The picture's width in pixels. The height keeps the world's proportions, rounded to an even number.
    background : str
        The colour of the background.

    Examples
    --------
    >>> from operant import Canvas
    >>> canvas = Canvas(x=(-2, 2), y=(-1, 1), width=200)
    >>> canvas.line([(-2, 0), (2, 0)], 0.02, "gray")
    >>> canvas.disc((0.5, 0), 0.2, "orange")
    >>> canvas.frame().shape
    (100, 200, 3)
    """

    def __init__(self, x: Point, y: Point, width: int = 600, background: str = "white") -> None:
        from PIL import Image, ImageDraw

        height = 2 * round(width * (y[1] - y[0]) / (x[1] - x[0]) / 2)  # video codecs want it even
        self._left, self._top = x[0], y[1]
        self._scale = _OVERSAMPLING * width / (x[1] - x[0])
        self._image = Image.new("RGB", (_OVERSAMPLING * width, _OVERSAMPLING * height), background)
        self._draw = ImageDraw.Draw(self._image)

    def _pixels(self, points: Iterable[Point]) -> list[Point]:
        """Pixel positions, or none at all for a shape that is not finite or is absurdly far away."""
        pixels = [((float(x) - self._left) * self._scale, (self._top - float(y)) * self._scale) for x, y in points]
        return pixels if all(math.hypot(*pixel) < 1e5 for pixel in pixels) else []

    def line(self, points: Iterable[Point], width: float, colour: str) -> None:
        """Draw a line through the points, with round ends."""
        points = list(points)
        if pixels := self._pixels(points):
            self._draw.line(pixels, colour, max(1, round(width * self._scale)), joint="curve")
            self.disc(points[0], width / 2, colour)
            self.disc(points[-1], width / 2, colour)

    def polygon(self, points: Iterable[Point], colour: str) -> None:
        """Draw a filled polygon with these corners."""
        if pixels := self._pixels(points):
            self._draw.polygon(pixels, colour)

    def box(self, centre: Point, width: float, height: float, colour: str, angle: float = 0) -> None:
        """Draw a filled rectangle, turned anticlockwise about its centre by ``angle`` radians."""
        c, s = np.cos(angle), np.sin(angle)
        corners = [(u * width / 2, v * height / 2) for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
        self.polygon([(centre[0] + c * u - s * v, centre[1] + s * u + c * v) for u, v in corners], colour)

    def disc(self, centre: Point, radius: float, colour: str) -> None:
        """Draw a filled circle."""
        x, y = centre
        if pixels := self._pixels([(x - radius, y + radius), (x + radius, y - radius)]):
            self._draw.ellipse(pixels, colour)

    def ring(self, centre: Point, radius: float, width: float, colour: str) -> None:
        """Draw a circle's outline, whose ``width`` lies inside ``radius``."""
        x, y = centre
        if pixels := self._pixels([(x - radius, y + radius), (x + radius, y - radius)]):
            self._draw.ellipse(pixels, outline=colour, width=max(1, round(width * self._scale)))

    def text(self, centre: Point, text: str, height: float, colour: str = "black") -> None:
        """Draw one line of text, in a font whose size is ``height``."""
        if pixels := self._pixels([centre]):
            self._draw.text(pixels[0], text, colour, _font(max(1, round(height * self._scale))), anchor="mm")

    def frame(self) -> NDArray[np.uint8]:
        """Return the picture as a new uint8 array of shape (height, width, 3)."""
        return np.array(self._image.reduce(_OVERSAMPLING))
