"""The arrays of a trajectory, while a kernel fills them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from operant.orbital._kernels.copying import Recording
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.tree import tree_map

STREAMED_BYTES = 2**22  # a history of this size would not stay in cache, so it is written past it
CACHE_LINE = 64  # only whole ones can be streamed

# NumPy asks for huge pages from 4 MiB on, but what lies before an array's first whole one takes hundreds of faults.
HUGE_PAGE = 2**21
HUGE_PAGES_FROM = 2**22
PADDING_SHARE = 1 / 16  # of the trajectory. Padding is never touched, but takes address space.


class Histories:
    """Makes histories of fields, [time, ..., world], which ``recording`` fills until the end of a ``with`` block.

    They are laid out as the fields are, so that recording a step is a plain copy. Each has its own memory.
    ``total_bytes`` is about what they will take together.
    """

    def __init__(self, recording: Recording, steps: int, worlds: int, total_bytes: int) -> None:
        self._recording, self._steps, self._worlds = recording, steps, worlds
        self._spare_bytes = int(PADDING_SHARE * total_bytes)

    def __enter__(self) -> Histories:
        return self

    def __exit__(self, *error: object) -> None:
        self._recording.clear()

    def empty(self, field: Array) -> Array:
        """A history for the caller to fill."""
        return self._allocate(field.shape[:-1], field.dtype)

    def before_steps(self, fields: Any) -> Any:
        """For a tree of fields, their values before each step."""
        return tree_map(lambda field: self._track(field, is_outcome=False), fields)

    def outcomes(self, fields: Any) -> Any:
        """For a tree of float64 fields, their values after each step, with zeros for the worlds that sat it out."""
        return tree_map(lambda field: self._track(field, is_outcome=True), fields)

    def joined(self, fields: Sequence[Array]) -> Array:
        """The rows of all these fields in one history, before each step."""
        history, first = self._allocate((sum(map(len, fields)),), float), 0
        for field in fields:
            self._recording.add(field, history[:, first : first + len(field)], False, history.nbytes >= STREAMED_BYTES)
            first += len(field)
        return history

    def write(self, time: int) -> None:
        """Record the fields as they are now, after ``time`` steps."""
        self._recording.time = time
        self._recording.run_all(self._worlds)
        self._recording.time = -1

    def write_while_observing(self, time: int) -> None:
        """Have each tile record its fields when it is next observed, which will be after ``time`` steps."""
        self._recording.time = time

    def _track(self, field: Array, is_outcome: bool) -> Array:
        history = self.empty(field)
        self._recording.add(field, history, is_outcome, history.nbytes >= STREAMED_BYTES)
        return history

    def _allocate(self, rows: tuple[int, ...], dtype: DTypeLike) -> Array:
        shape = self._steps, *rows, self._worlds
        size = math.prod(shape) * np.dtype(dtype).itemsize
        alignment = HUGE_PAGE if size >= HUGE_PAGES_FROM and self._spare_bytes >= HUGE_PAGE else CACHE_LINE
        self._spare_bytes -= alignment
        memory = np.empty(size + alignment, np.uint8)
        first = -memory.ctypes.data % alignment
        return memory[first : first + size].view(dtype).reshape(shape)
