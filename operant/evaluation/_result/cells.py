"""Reads numbers and flags as spreadsheets spell them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation

# In English, German, French, Spanish, Italian, Portuguese, Dutch, Swedish, Danish, Finnish, Polish and Russian.
_TRUE = "true 1 yes wahr vrai verdadero vero verdadeiro waar sant sand tosi prawda истина"
_FALSE = "false 0 no falsch faux falso onwaar falskt falsk epätosi fałsz ложь"
FLAGS = dict.fromkeys(_FALSE.split(), 0) | dict.fromkeys(_TRUE.split(), 1)

_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[-+]?(?:\d*|\d{1,3}(?:[.,' ]\d{3})+)([.,])\d+(?:[eE][-+]?\d+)?")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}' ]\d{{3}})+(\{mark}\d+)?") for mark, other in _OTHER_MARK.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\u2019\xa0\u202f", "-'  ")
_PLAIN = re.compile(r"[-+.\w\n]*", re.ASCII)


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks in those cells that can be read in only one way."""
    marks = set()
    for cell in cells:
        found = _DECIMAL.fullmatch(cell)
        if found and cell.count(found[1]) == 1 and not _AMBIGUOUS.fullmatch(cell):
            marks.add(found[1])
    return marks


def plain_numbers(columns: Mapping[str, list[str]]) -> Mapping[str, list[str]]:
    """A file's columns of numbers, with decimal points and without separators of thousands.

    A cell such as ``1,234`` is read by the decimal mark of the rest of its column, or else of the file.
    """
    if all(_PLAIN.fullmatch("\n".join(cells)) for cells in columns.values()):
        return columns
    columns = {name: [cell.translate(_TYPOGRAPHY).strip() for cell in cells] for name, cells in columns.items()}
    marks = {name: _decimal_marks(cells) for name, cells in columns.items()}
    in_file = set().union(*marks.values())
    return {
        name: [_plain_number(cell, marks[name] or in_file, name, row) for row, cell in enumerate(cells)]
        for name, cells in columns.items()
    }


def _plain_number(cell: str, marks: set[str], name: str, row: int) -> str:
    if len(marks) == 1:
        (mark,) = marks
        if _GROUPED[mark].fullmatch(cell):
            cell = re.sub(rf"[^-+\d{mark}]", "", cell)
    elif _AMBIGUOUS.fullmatch(cell):
        raise ValueError(
            f"{name} in row {row} of the episodes is {cell!r}, and the other numbers do not show whether that has "
            "decimals or thousands. Save the file with one decimal mark and without separators of thousands."
        )
    return cell.replace(",", ".") if cell.count(",") == 1 and "." not in cell else cell


def is_rounding_of(cell: str, value: float) -> bool:
    """Whether a cell shows ``value`` to its last digit, or to the 15 digits that a spreadsheet keeps."""
    try:
        shown, exact = Decimal(cell), Decimal(value)
        if not (shown.is_finite() and exact.is_finite()):
            return str(shown) == str(exact)
        last_digit = Decimal(1).scaleb(int(shown.as_tuple().exponent))
        return abs(shown - exact) <= last_digit / 2 + abs(exact) / 10**14
    except (InvalidOperation, ArithmeticError):
        return False


def significant_digits(cell: str) -> int:
    return len(re.sub(r"[eE].*|\D", "", cell).lstrip("0"))
