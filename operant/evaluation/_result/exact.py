"""The last column of a CSV, which repeats as text the numbers that a spreadsheet could round.

A cell is ``x``, and then each of those numbers as the 16 hexadecimal digits of a float64 or a 64-bit integer.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.evaluation._result.cells import is_rounding_of
from operant.evaluation._result.episodes import TIMINGS
from operant.evaluation._result.table import Form, Table
from operant.evaluation._result.tagging import spelled

EXACT = "exact"  # the column, and the header's list of the columns that it repeats
_LEAST_ROUNDED = 10**9  # a narrow column shows a larger whole number with an exponent


def _wide(form: Form) -> np.dtype[Any]:
    return np.dtype(f">{form.dtype.kind}8")


def _could_be_rounded(array: NDArray[Any]) -> bool:
    numbers = array.astype(np.float64)
    return not ((np.abs(numbers) < _LEAST_ROUNDED) & (numbers == np.floor(numbers))).all()


def exact_column(arrays: Mapping[str, NDArray[Any]], forms: Mapping[str, Form]) -> tuple[list[str], list[str]]:
    """The names of the columns that need it, and its cells."""
    names = [name for name, form in forms.items() if form.is_number and name not in TIMINGS]
    names = [name for name in names if _could_be_rounded(arrays[name])]
    bits = np.empty((len(arrays["index"]), len(names)), ">u8")
    for k, name in enumerate(names):
        bits[:, k] = arrays[name].astype(_wide(forms[name])).view(">u8")
    digits, width = bits.tobytes().hex(), 16 * len(names)
    return names, ["x" + digits[row * width : (row + 1) * width] for row in range(len(bits))]


def restore_digits(table: Table, names: Sequence[object], forms: Mapping[str, Form]) -> None:
    """Replace each of these columns' cells by the number that it was rounded from, or refuse it."""
    if not all(isinstance(name, str) and name in forms and forms[name].is_number for name in names):
        raise ValueError(f"the result's {EXACT} must name columns of numbers, but is {names!r:.80}")
    whole = re.compile(f"x[0-9a-f]{{{16 * len(names)}}}", re.IGNORECASE)
    cells = [cell.strip() for cell in table[EXACT]]
    for row, cell in enumerate(cells):
        if not whole.fullmatch(cell):
            raise ValueError(
                f"{EXACT} in row {row} of the episodes is {cell!r:.40}, but must be x and {16 * len(names)} "
                "hexadecimal digits. The file was edited or cut short."
            )
    bits = np.frombuffer(bytes.fromhex("".join(cell[1:] for cell in cells)), ">u8").reshape(len(cells), len(names))
    for k, name in enumerate(map(str, names)):
        form, values = forms[name], bits[:, k].view(_wide(forms[name])).tolist()
        for row, (cell, value) in enumerate(zip(table[name], values, strict=True)):
            if form.is_info and not cell and not value:  # the episode had none
                values[row] = ""
            elif cell != str(spelled(value)) and not is_rounding_of(cell, value):
                raise ValueError(
                    f"{name} in row {row} of the episodes is {cell!r:.40}, but was saved as {value!r}. It was edited, "
                    "sorted apart from its row, or opened with the wrong decimal mark or as a date. "
                    f"To load the numbers as they are shown, delete the column {EXACT}."
                )
        table[name] = values
