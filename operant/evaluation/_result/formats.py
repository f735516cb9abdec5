"""Results as JSON and CSV, both of which load back whole.

Version 1 has a header (``format``, ``version``, the fields of ``RunResult``, the number of ``rows`` and a
``summary``, which loading ignores) and the columns. JSON keeps the columns as lists under ``episodes``, and
spells NaN and the infinities as strings. CSV keeps each header entry in a comment line, as JSON. Whatever
could start a new cell there is percent-encoded, so that a spreadsheet never finds a formula in a user's text.
"""

from __future__ import annotations

import contextlib
import csv
import io
import json
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from operant._utils.agents import stored_name
from operant.evaluation._result.episodes import COLUMNS, END_REASONS, Columns
from operant.evaluation._result.telemetry import Timing

Fields = Mapping[str, Any]  # the arguments of ``RunResult``

FORMAT, VERSION = "operant.run", 1

_FIELDS: dict[str, type | UnionType] = {
    "env": str,
    "agents": list,
    "requested": int,
    "workflow_edition": str,
    "execution_horizon": int,
    "prefetch_lead": int,
    "max_episode_steps": int,
    "instruction": str | None,
    "duration_s": float | int,
    "telemetry": dict,
    "advisories": list,
}
_TYPE_NAMES: dict[type | UnionType, str] = {
    int: "a non-negative integer",
    float | int: "a non-negative number",
    str: "a string",
    str | None: "a string or null",
    list: "a list",
    dict: "an object",
}
SUMMARY = (
    "complete",
    "reproducible",
    "num_episodes",
    "total_steps",
    "mean_reward",
    "reward_std",
    "reward_stderr",
    "success_rate",
)
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_FLAGS = {"false": 0, "true": 1}
_CODES = {
    "terminated": _FLAGS,
    "truncated": _FLAGS,
    "success": _FLAGS | {"": -1},
    "end_reason": {reason: code for code, reason in enumerate(END_REASONS)},
}


def _spell_not_finite(value: object) -> object:
    if isinstance(value, dict):
        return {stored_name(key): _spell_not_finite(item) for key, item in value.items()}
    return _NOT_FINITE[str(value)] if isinstance(value, float) and not math.isfinite(value) else value


def _header(fields: Fields, **extra: object) -> dict[str, object]:
    header = {"format": FORMAT, "version": VERSION, **{name: fields[name] for name in _FIELDS}}
    header["agents"] = [stored_name(agent) for agent in fields["agents"]]
    header["telemetry"] = {name: timing._asdict() for name, timing in fields["telemetry"].items()}
    return header | extra | {"rows": len(fields["columns"]["index"])}


def _stored_names(agents: Sequence[object]) -> dict[str, str]:
    """Each stored column's name, with the column of the result that it belongs to."""
    names = [quote(str(stored_name(agent)), safe="", errors="surrogatepass") for agent in agents]
    rewards = [f"reward:{name}" for name in names] or ["reward"]
    return {stored: name for name in COLUMNS for stored in (rewards if name == "reward" else [name])}


def _stored_columns(fields: Fields) -> dict[str, list[object]]:
    columns, agents = fields["columns"], fields["agents"]
    rewards = iter(columns["reward"].T if agents else [columns["reward"]])
    lists = {}
    for stored, name in _stored_names(agents).items():
        column = next(rewards) if name == "reward" else columns[name]
        if name in ("success", "end_reason"):
            column = np.array([False, True, None] if name == "success" else END_REASONS, object)[column]
        finite = column.dtype.kind != "f" or np.isfinite(column).all()
        lists[stored] = column.tolist() if finite else list(map(_spell_not_finite, column.tolist()))
    return lists


def to_json(fields: Fields, summary: dict[str, object]) -> str:
    header = _header(fields, summary=_spell_not_finite(summary))
    return json.dumps(header | {"episodes": _stored_columns(fields)}, allow_nan=False)


def to_csv(fields: Fields) -> str:
    text = io.StringIO()
    for key, value in _header(fields).items():
        encoded = re.sub("[%,;]", lambda found: quote(found[0]), json.dumps(value, separators=(",", ":")))
        text.write(f"# {key}: {encoded}\n")
    columns = _stored_columns(fields)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()


def result_suffix(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".csv"):
        raise ValueError(f"a result's file must end in .json or .csv, but this is {os.fspath(path)!r}")
    return suffix


def read(path: str | os.PathLike[str]) -> Fields:
    data = Path(path).read_bytes()
    try:
        return parse(data.decode(json.detect_encoding(data)))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def parse(text: str) -> Fields:
    text = text.lstrip("\ufeff \t\r\n")
    try:
        header = json.loads(text) if text.startswith("{") else _parse_csv(text)
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise ValueError(f"this is no whole result: {error}") from None
    if header.get("format") != FORMAT:
        raise ValueError(f"a result has the format {FORMAT!r}, in its first JSON key or '#' line, but this does not")
    if header.get("version") != VERSION:
        raise ValueError(f"the result's version is {header.get('version')!r:.40}, but this Operant reads {VERSION}")
    for name, kind in (_FIELDS | {"rows": int, "episodes": dict}).items():
        if name not in header:
            raise ValueError(f"the result's {name} is missing")
        value = header[name]
        if not isinstance(value, kind) or (isinstance(value, int | float) and not _is_quantity(value)):
            raise ValueError(f"the result's {name} must be {_TYPE_NAMES[kind]}, but is {value!r:.80}")
    fields = {name: header[name] for name in _FIELDS}
    for name, kinds in ("agents", (str, int)), ("advisories", (str,)):
        fields[name] = items = tuple(fields[name])
        if not all(type(item) in kinds for item in items) or len(set(map(str, items))) < len(items):
            raise ValueError(f"the result's {name} must be distinct strings, but are {header[name]!r:.80}")
    for name, timing in header["telemetry"].items():
        if (
            not isinstance(timing, dict)
            or set(timing) != set(Timing._fields)
            or not all(map(_is_quantity, timing.values()))
        ):
            raise ValueError(f"the result's telemetry of {name!r:.40} must have the numbers {Timing._fields}")
    fields["telemetry"] = {name: Timing(**timing) for name, timing in header["telemetry"].items()}
    return fields | {"columns": _columns(header)}


def _is_quantity(number: object) -> bool:
    return isinstance(number, int | float) and not isinstance(number, bool) and 0 <= number < 2**63


def _parse_csv(text: str) -> dict[str, Any]:
    header: dict[str, Any] = {}
    table = []
    for line in text.splitlines():
        if line.startswith('"#'):  # a spreadsheet has quoted it
            line = next(csv.reader([line.rstrip(",;\t ")]))[0]
        if found := re.fullmatch(r"\s*# (\w+): (.*)", line):
            header[found[1]] = json.loads(unquote(found[2].rstrip(",;\t ")))
        elif line.strip(',;\t "') and not line.lstrip().startswith("#"):
            table.append(line)
    if header.get("format") != FORMAT or not table:
        return header
    names, *rows = csv.reader(table, delimiter=max(",;\t", key=table[0].count), skipinitialspace=True)
    for number, row in enumerate(rows):
        if len(row) != len(names):
            raise ValueError(f"row {number} of the episodes has {len(row)} cells, but there are {len(names)} columns")
    return header | {"episodes": {name.strip(): [row[k] for row in rows] for k, name in enumerate(names)}}


def _cell(text: str) -> str:
    return "" if text == "None" else text.strip().lower()


def _column(stored: str, name: str, values: object, rows: int) -> NDArray[Any]:
    if not isinstance(values, list) or len(values) != rows:
        found = f"has {len(values):,}" if isinstance(values, list) else "is missing"
        raise ValueError(f"the result should have {rows:,} rows, but its column {stored} {found}")
    number = float if COLUMNS[name] is np.float64 else int
    convert: Callable[[str], float] = _CODES[name].__getitem__ if name in _CODES else number
    with contextlib.suppress(KeyError, ValueError, OverflowError):  # else go through it slowly, to find the place
        if name in _CODES:
            codes = {value: convert(_cell(value)) for value in set(map(str, values))}
            return np.fromiter(map(codes.__getitem__, map(str, values)), COLUMNS[name], rows)
        if set(map(type, values)) <= {str, convert}:
            return np.fromiter(map(convert, values), COLUMNS[name], rows)
    column = np.empty(rows, COLUMNS[name])
    for row, value in enumerate(values):
        try:
            column[row] = convert(_cell(str(value)))
        except (KeyError, ValueError, OverflowError):
            wanted = f"one of {list(_CODES[name])}" if name in _CODES else f"a plain {column.dtype}"
            raise ValueError(f"{stored} in row {row} of the episodes is {value!r:.40}, but must be {wanted}") from None
    return column


def _columns(header: dict[str, Any]) -> Columns:
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in COLUMNS}
    for stored, name in _stored_names(header["agents"]).items():
        parts[name].append(_column(stored, name, header["episodes"].get(stored), header["rows"]))
    columns = {name: arrays[0] for name, arrays in parts.items()}
    if header["agents"]:
        columns["reward"] = np.stack(parts["reward"], axis=1)
    order = np.argsort(columns["index"], kind="stable")  # someone may have sorted the rows by reward
    index = columns["index"][order]
    if len(index) and (index[0] < 0 or int(index[-1]) >= header["requested"] or not np.diff(index).all()):
        raise ValueError(f"each index must be below {header['requested']:,}, not negative and given once")
    return {name: column[order] for name, column in columns.items()}
