"""A copy of the worlds from before a call, for kernels whose Python code may raise in the middle of it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state.table import StateTable, Writer
from operant.engine._state.totals import EpisodeTotals

_Copies = list[tuple[NDArray[Any], NDArray[Any]]]


def _with_copies(arrays: list[NDArray[Any]]) -> _Copies:
    return [(array, np.empty_like(array)) for array in arrays]


class Rollback:
    def __init__(self, table: StateTable, totals: EpisodeTotals) -> None:
        def rows(*writers: Writer) -> list[NDArray[Any]]:
            return [entry.rows for entry in table.written_by(*writers)]

        self._stepped = _with_copies(rows(Writer.KERNEL, Writer.CALLBACK))
        self._changing = self._stepped + _with_copies([*rows(Writer.ENGINE, Writer.BATCH), totals.rows])
        self._parameters = _with_copies(rows(Writer.USER))
        self.parameters_are_saved = False  # they seldom change, so they are copied only when they have

    def save(self) -> None:
        for array, saved in self._changing if self.parameters_are_saved else self._changing + self._parameters:
            saved[...] = array
        self.parameters_are_saved = True

    def restore(self) -> None:
        for array, saved in self._changing + self._parameters:
            array[...] = saved

    def restore_worlds(self, worlds: NDArray[np.intp], parameters_too: bool) -> None:
        """Undo what the kernel and its callbacks have done to these worlds."""
        for array, saved in self._stepped + self._parameters if parameters_too else self._stepped:
            array[worlds] = saved[worlds]

    def read_worlds(self, worlds: NDArray[np.intp]) -> list[NDArray[Any]]:
        return [array[worlds] for array, _ in self._stepped]

    def write_worlds(self, worlds: NDArray[np.intp], values: list[NDArray[Any]]) -> None:
        for (array, _), rows in zip(self._stepped, values, strict=True):
            array[worlds] = rows
