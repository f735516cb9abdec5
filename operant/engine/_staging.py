"""The staged path: a kernel's Python callbacks, and undoing a call in which one raises."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._layout import Layout

Callback = Callable[[NDArray[np.bool_]], object]

_CALLBACKS = ("before_step", "after_step", "after_reset")


class Staging:
    """Holds the callbacks, and a copy of the worlds from before the present call."""

    def __init__(self, callbacks: dict[str, Callback], layout: Layout, totals: NDArray[Any]) -> None:
        self._callbacks = callbacks
        self.after_reset = callbacks.get("after_reset")
        self._ended = layout.private["ended"].view
        changing = [field.view for field in layout.changing()]
        others = [field.view for field in layout.engine_fields("born", "episode_return", "ended", "gone")]
        self._copies = [(array, np.empty_like(array)) for array in (*changing, *others, totals)]
        self._changing = self._copies[: len(changing)]

    def begin(self) -> None:
        for array, saved in self._copies:
            saved[...] = array

    def undo(self) -> None:
        for array, saved in self._copies:
            array[...] = saved

    def call_with_live(self, name: str) -> None:
        """Run a callback, and discard what it did to worlds that have ended."""
        if name in self._callbacks:
            self._callbacks[name](self._ended == 0)
            if (held := np.flatnonzero(self._ended)).size:
                for array, saved in self._changing:
                    array[held] = saved[held]


def staging_for(kernel: object, layout: Layout, totals: NDArray[Any]) -> Staging | None:
    """``None`` if the kernel has no callbacks, so that only their users pay for them."""
    callbacks = {name: callback for name in _CALLBACKS if (callback := getattr(kernel, name, None))}
    return Staging(callbacks, layout, totals) if callbacks else None
