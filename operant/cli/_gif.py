"""Encodes frames as an animated GIF."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from operant._utils.files import atomic_path

Frame = NDArray[np.uint8]

_TRAILER = b";"


def write_gif(path: Path, frames: Iterable[Frame], fps: float) -> None:
    """Write it atomically, a frame at a time.

    Only the rectangle that changed is quantized and stored, which is several times as fast as ``Image.save``.
    """
    duration = min(max(20, round(1000 / fps)), 60_000)  # viewers slow down anything shorter
    previous = None
    with atomic_path(path) as draft, draft.open("wb") as file:
        for frame in frames:
            _check(frame, previous)
            rows, columns = (slice(0, None), slice(0, None)) if previous is None else _changed(frame, previous)
            patch = Image.fromarray(frame[rows, columns]).quantize(64, Image.Quantize.FASTOCTREE)
            if previous is None:
                file.writelines(GifImagePlugin.getheader(patch.copy(), info={"loop": 0})[0])
            corner = columns.start, rows.start
            file.writelines(
                GifImagePlugin.getdata(patch, corner, duration=duration, disposal=1, include_color_table=True)
            )
            previous = frame.copy()  # an environment may draw into the same array again
        file.write(_TRAILER)


def _check(frame: object, previous: Frame | None) -> None:
    if not isinstance(frame, np.ndarray):
        raise ValueError(f"render must give an array, but gave {frame!r:.80}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise ValueError(f"render must give uint8 with shape (height, width, 3), but gave {frame.dtype} {frame.shape}")
    if previous is not None and frame.shape != previous.shape:
        raise ValueError(f"render must keep to the shape {previous.shape}, but gave {frame.shape}")


def _changed(frame: Frame, previous: Frame) -> tuple[slice, slice]:
    """The rows and columns of a rectangle, of at least one pixel, outside which the frames are equal."""
    differs = (frame != previous).reshape(len(frame), -1)
    rows = np.flatnonzero(differs.any(axis=1))
    if not len(rows):
        return slice(0, 1), slice(0, 1)
    columns = np.flatnonzero(differs.any(axis=0)) // 3
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
