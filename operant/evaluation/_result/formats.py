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
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from operant.evaluation._result.result import COLUMNS, END_REASONS, RunResult
from operant.evaluation._result.telemetry import Timing

FORMAT, VERSION = "operant.run", 1

_FIELDS: dict[str, Any] = {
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
_WORDS: dict[Any, str] = {str: "a string", str | None: "a string or null", list: "a list", dict: "an object"}
_SUMMARY = "complete reproducible num_episodes total_steps mean_reward reward_std reward_stderr success_rate"
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_FLAGS = {"false": 0, "true": 1}
_CODES = {
    "terminated": _FLAGS,
    "truncated": _FLAGS,
    "success": _FLAGS | {"": -1},
    "end_reason": {reason: code for code, reason in enumerate(END_REASONS)},
}


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return _NOT_FINITE[str(value)] if isinstance(value, float) and not math.isfinite(value) else value


def _header(result: RunResult) -> dict[str, Any]:
    header = {"format": FORMAT, "version": VERSION, **{name: getattr(result, name) for name in _FIELDS}}
    header["telemetry"] = {name: timing._asdict() for name, timing in result.telemetry.items()}
    header["summary"] = _strict({name: getattr(result, name) for name in _SUMMARY.split()})
    return header | {"rows": len(result.episodes)}


def _names(agents: Any) -> dict[str, str]:
    """Each stored column's name, with the column of the result that it belongs to."""
    rewards = [f"reward:{quote(str(agent), safe='', errors='surrogatepass')}" for agent in agents] or ["reward"]
    return {stored: name for name in COLUMNS for stored in (rewards if name == "reward" else [name])}


def _lists(result: RunResult) -> dict[str, list[Any]]:
    rewards = iter(result.columns["reward"].T if result.agents else [result.columns["reward"]])
    lists = {}
    for stored, name in _names(result.agents).items():
        column = next(rewards) if name == "reward" else result.columns[name]
        if name in ("success", "end_reason"):
            column = np.array([False, True, None] if name == "success" else END_REASONS, object)[column]
        plain = column.dtype.kind != "f" or np.isfinite(column).all()
        lists[stored] = column.tolist() if plain else list(map(_strict, column.tolist()))
    return lists


def to_json(result: RunResult) -> str:
    return json.dumps(_header(result) | {"episodes": _lists(result)}, allow_nan=False)


def to_csv(result: RunResult) -> str:
    text = io.StringIO()
    for key, value in _header(result).items():
        if key != "summary":
            encoded = re.sub("[%,;]", lambda found: quote(found[0]), json.dumps(value, separators=(",", ":")))
            text.write(f"# {key}: {encoded}\n")
    lists = _lists(result)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(lists)
    writer.writerows(zip(*lists.values(), strict=True))
    return text.getvalue()


def writer_for(path: str | os.PathLike[str]) -> Callable[[RunResult], str]:
    writers = {".json": to_json, ".csv": to_csv}
    if (suffix := Path(path).suffix.lower()) not in writers:
        raise ValueError(f"a result's file must end in .json or .csv, but this is {os.fspath(path)!r}")
    return writers[suffix]


def save(result: RunResult, path: str | os.PathLike[str]) -> None:
    text, target = writer_for(path)(result), Path(path).resolve()
    draft = target.with_name(f".operant-{secrets.token_hex(8)}")
    try:
        draft.write_text(text, encoding="ascii", newline="")
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> RunResult:
    data = Path(path).read_bytes()
    try:
        return loads(data.decode(json.detect_encoding(data)))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def loads(text: str) -> RunResult:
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
        if not isinstance(value := header[name], kind) or (isinstance(value, int | float) and not _sane(value)):
            wanted = f"a non-negative {'integer' if kind is int else 'number'}" if isinstance(0, kind) else None
            raise ValueError(f"the result's {name} must be {wanted or _WORDS[kind]}, but is {value!r:.80}")
    fields = {name: header[name] for name in _FIELDS}
    for name, kinds in ("agents", (str, int)), ("advisories", (str,)):
        fields[name] = items = tuple(fields[name])
        if not all(type(item) in kinds for item in items) or len(set(map(str, items))) < len(items):
            raise ValueError(f"the result's {name} must be distinct strings, but are {header[name]!r:.80}")
    for name, timing in header["telemetry"].items():
        if not isinstance(timing, dict) or set(timing) != set(Timing._fields) or not all(map(_sane, timing.values())):
            raise ValueError(f"the result's telemetry of {name!r:.40} must have the numbers {Timing._fields}")
    fields["telemetry"] = {name: Timing(**timing) for name, timing in header["telemetry"].items()}
    return RunResult(columns=_columns(header), **fields)


def _sane(number: Any) -> bool:
    return type(number) in (int, float) and 0 <= number < 2**63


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


def _column(stored: str, name: str, values: Any, rows: int) -> np.ndarray[Any, Any]:
    if not isinstance(values, list) or len(values) != rows:
        found = f"has {len(values):,}" if isinstance(values, list) else "is missing"
        raise ValueError(f"the result should have {rows:,} rows, but its column {stored} {found}")
    parse: Any = _CODES[name].__getitem__ if name in _CODES else float if COLUMNS[name] is np.float64 else int
    with contextlib.suppress(KeyError, ValueError, OverflowError):  # else go through it slowly, to find the place
        if name in _CODES:
            codes = {value: parse(_cell(value)) for value in set(map(str, values))}
            return np.fromiter(map(codes.__getitem__, map(str, values)), COLUMNS[name], rows)
        if set(map(type, values)) <= {str, parse}:
            return np.fromiter(map(parse, values), COLUMNS[name], rows)
    column = np.empty(rows, COLUMNS[name])
    for row, value in enumerate(values):
        try:
            column[row] = parse(_cell(str(value)))
        except (KeyError, ValueError, OverflowError):
            wanted = f"one of {list(_CODES[name])}" if name in _CODES else f"a plain {column.dtype}"
            raise ValueError(f"{stored} in row {row} of the episodes is {value!r:.40}, but must be {wanted}") from None
    return column


def _columns(header: dict[str, Any]) -> dict[str, np.ndarray[Any, Any]]:
    parts: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    for stored, name in _names(header["agents"]).items():
        parts[name].append(_column(stored, name, header["episodes"].get(stored), header["rows"]))
    columns = {name: arrays[0] for name, arrays in parts.items()}
    if header["agents"]:
        columns["reward"] = np.stack(parts["reward"], axis=1)
    order = np.argsort(columns["index"], kind="stable")  # someone may have sorted the rows by reward
    index = columns["index"][order]
    if len(index) and (index[0] < 0 or int(index[-1]) >= header["requested"] or not np.diff(index).all()):
        raise ValueError(f"each index must be below {header['requested']:,}, not negative and given once")
    return {name: column[order] for name, column in columns.items()}
