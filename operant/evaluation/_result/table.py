"""A result's episodes as named lists of JSON's values, which both formats store."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant.evaluation._result.cells import FLAGS
from operant.evaluation._result.episodes import COLUMNS, END_REASONS, Columns
from operant.evaluation._result.infos import InfoColumn, InfoColumns, objects
from operant.evaluation._result.plain import MAX_ITEMS
from operant.evaluation._result.tagging import boxed, spelled, tagged, untagged

Table = dict[str, list[Any]]

_CODES = {
    "success": FLAGS | {"": -1},
    "end_reason": {reason: code for code, reason in enumerate(END_REASONS)},
}
_CHOICES = {"success": ["true", "false", ""], "end_reason": list(END_REASONS)}
_INFO_TYPE = re.compile(r"(bool|u?int(?:8|16|32|64)|float(?:16|32|64))((?:\[\d{1,4}\]){0,32})|object", re.ASCII)


class Form(NamedTuple):
    """What a stored column holds: the result's column or the info of this ``name``."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    is_info: bool = False

    @property
    def is_nested(self) -> bool:
        return self.dtype.hasobject or bool(self.shape)

    @property
    def is_number(self) -> bool:
        return self.dtype.kind in "iuf" and not self.shape and (self.is_info or self.name not in _CODES)


def info_type(column: InfoColumn) -> str:
    """Such as ``float32``, ``int8[2][9]`` or ``object``."""
    return column.values.dtype.name + "".join(f"[{size}]" for size in column.values.shape[1:])


def info_form(name: str, text: object) -> Form:
    found = _INFO_TYPE.fullmatch(text) if isinstance(text, str) else None
    shape = tuple(map(int, re.findall(r"\d+", found[2] or ""))) if found else ()
    if found is None or not 0 < math.prod(shape) <= MAX_ITEMS:
        raise ValueError(f"the type of the info {name!r:.40} must be like 'int8[2][9]', but is {text!r:.80}")
    return Form(name, np.dtype(found[1] or object), shape, is_info=True)


def forms_of(header: Mapping[str, Any]) -> dict[str, Form]:
    """By each stored column's name, in order."""

    def named(prefix: str, name: object) -> str:
        return f"{prefix}:{quote(str(name), safe='', errors='surrogatepass')}"

    rewards = [named("reward", stored_name(agent)) for agent in header["agents"]] or ["reward"]
    forms = {
        stored: Form(name, np.dtype(dtype))
        for name, dtype in COLUMNS.items()
        for stored in (rewards if name == "reward" else [name])
    }
    infos = header["infos"] if header["version"] > 1 else {}
    return forms | {named("info", name): info_form(name, text) for name, text in infos.items()}


def arrays_of(columns: Columns, infos: InfoColumns, forms: Mapping[str, Form]) -> dict[str, NDArray[Any]]:
    """Each stored column's values."""
    rewards = iter(np.atleast_2d(columns["reward"].T))
    arrays = {}
    for stored, form in forms.items():
        if form.is_info:
            arrays[stored] = infos[form.name].values
        else:
            arrays[stored] = next(rewards) if form.name == "reward" else columns[form.name]
    return arrays


def table_of(columns: Columns, infos: InfoColumns, forms: Mapping[str, Form]) -> Table:
    """An episode that has no value for an info has ``None``."""
    table = {}
    for stored, array in arrays_of(columns, infos, forms).items():
        form = forms[stored]
        if not form.is_info and form.name in _CODES:
            meanings = np.array([False, True, None] if form.name == "success" else END_REASONS, object)
            table[stored] = meanings[array].tolist()
        elif array.dtype.hasobject:
            table[stored] = list(map(boxed, array))
        elif array.dtype.kind == "f" and not np.isfinite(array).all():
            table[stored] = list(map(tagged if form.shape else spelled, array.tolist()))
        else:
            table[stored] = array.tolist()
        if form.is_info:
            for row in np.flatnonzero(~infos[form.name].present).tolist():
                table[stored][row] = None
    return table


def _cell(text: str) -> str:
    return "" if text == "None" else text.strip().lower()


def _integer(text: str) -> int:
    """Zeros after the point do no harm, but three may be thousands."""
    return int(text if text.endswith(".000") else re.sub(r"\.0+$", "", text))


def _scalars(stored: str, form: Form, values: list[Any], rows: Sequence[int]) -> NDArray[Any]:
    codes = FLAGS if form.dtype.kind == "b" else None if form.is_info else _CODES.get(form.name)
    number = float if form.dtype.kind == "f" else int
    with contextlib.suppress(KeyError, ValueError, OverflowError):  # else go through it slowly, to find the place
        if codes:
            known = {value: codes[_cell(value)] for value in set(map(str, values))}
            return np.fromiter(map(known.__getitem__, map(str, values)), form.dtype, len(values))
        if number is float and set(map(type, values)) <= {str, float}:
            return np.fromiter(map(float, values), form.dtype, len(values))
        if number is int and set(map(type, values)) <= {str, int}:
            return np.array(list(map(int, values)), form.dtype)
    convert: Callable[[str], float] = codes.__getitem__ if codes else float if number is float else _integer
    column = np.empty(len(values), form.dtype)
    for k, value in enumerate(values):
        try:
            column[k] = convert(_cell(str(value)))
        except (KeyError, ValueError, OverflowError):
            wanted = f"one of {_CHOICES.get(stored, ['true', 'false'])}" if codes else f"a plain {form.dtype}"
            rounded = number is int and re.fullmatch(r"[-+.\d]+e\+?\d+", str(value), re.IGNORECASE)
            cause = ". Its last digits were rounded away, as a spreadsheet does." if rounded else ""
            raise ValueError(
                f"{stored} in row {rows[k]} of the episodes is {value!r:.40}, but must be {wanted}{cause}"
            ) from None
    return column


def _array(stored: str, form: Form, value: object, row: int) -> NDArray[Any]:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        given = np.array(untagged(value), object)
        array = given.astype(form.dtype)
        fits = form.dtype.kind == "f" or (array == given).all()
        if fits and array.shape == form.shape:
            return array
    wanted = f"{form.dtype} with shape {form.shape}"
    raise ValueError(f"{stored} in row {row} of the episodes is {value!r:.40}, but must be {wanted}")


def _info_column(stored: str, form: Form, values: list[Any]) -> InfoColumn:
    rows = [row for row, value in enumerate(values) if value is not None]
    column = InfoColumn.absent(form.dtype, form.shape, len(values))
    column.present[rows] = True
    if form.dtype.hasobject:
        column.values[rows] = objects(untagged(values[row]) for row in rows)
    elif form.shape:
        for row in rows:
            column.values[row] = _array(stored, form, values[row], row)
    else:
        column.values[rows] = _scalars(stored, form, [values[row] for row in rows], rows)
    return column


def _check_length(stored: str, values: object, rows: int) -> None:
    if not isinstance(values, list) or len(values) != rows:
        found = f"has {len(values):,}" if isinstance(values, list) else "is missing"
        raise ValueError(f"the result should have {rows:,} rows, but its column {stored} {found}")


@np.errstate(all="ignore")
def read_table(table: Mapping[str, Any], header: Mapping[str, Any]) -> tuple[Columns, InfoColumns]:
    """In index order."""
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in COLUMNS}
    infos = {}
    for stored, form in forms_of(header).items():
        _check_length(stored, table.get(stored), header["rows"])
        if form.is_info:
            infos[form.name] = _info_column(stored, form, table[stored])
        else:
            parts[form.name].append(_scalars(stored, form, table[stored], range(header["rows"])))
    columns = {name: arrays[0] for name, arrays in parts.items()}
    if header["agents"]:
        columns["reward"] = np.stack(parts["reward"], axis=1)
    order = np.argsort(columns["index"], kind="stable")  # someone may have sorted the rows by reward
    index = columns["index"][order]
    if len(index) and (index[0] < 0 or int(index[-1]) >= header["requested"] or not np.diff(index).all()):
        raise ValueError(f"each index must be below {header['requested']:,}, not negative and given once")
    infos = {name: infos[name].take(order) for name in sorted(infos)}
    return {name: array[order] for name, array in columns.items()}, infos
