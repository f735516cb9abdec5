"""What a result's file holds beside its episodes.

Version 1 has ``format``, ``version``, the fields of ``RunResult`` that it knew and the number of ``rows``.
Version 2 adds ``params``, ``model``, ``operant_version`` and ``infos``, which has the type of each final info.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import UnionType
from typing import Any

from operant._utils.agents import stored_name
from operant.evaluation._result.table import info_form, info_type
from operant.evaluation._result.tagging import tagged, untagged
from operant.evaluation._result.telemetry import Timing

Fields = Mapping[str, Any]  # the arguments of ``RunResult``
Header = dict[str, Any]

FORMAT, VERSION = "operant.run", 2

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
_FIELDS_OF_2: dict[str, type | UnionType] = {
    "params": dict | None,
    "model": str | dict | None,
    "operant_version": str | None,
}
ENTRIES = {"format", "version", *_FIELDS, *_FIELDS_OF_2, "infos", "rows"}
_TYPE_NAMES: dict[type | UnionType, str] = {
    int: "a non-negative integer",
    float | int: "a non-negative number",
    str: "a string",
    str | None: "a string or null",
    list: "a list",
    dict: "an object",
    dict | None: "an object or null",
    str | dict | None: "a string, an object or null",
}


def header_of(fields: Fields, **extra: object) -> Header:
    """A result that was loaded from version 1 has nothing more to say, and stays readable by older releases."""
    header = {"format": FORMAT, "version": 1, **{name: fields[name] for name in _FIELDS}}
    header["agents"] = [stored_name(agent) for agent in fields["agents"]]
    header["telemetry"] = {name: timing._asdict() for name, timing in fields["telemetry"].items()}
    if fields["info_columns"] or any(fields[name] is not None for name in _FIELDS_OF_2):
        header |= {"version": VERSION} | {name: tagged(fields[name]) for name in _FIELDS_OF_2}
        header["infos"] = {name: info_type(column) for name, column in fields["info_columns"].items()}
    return header | extra | {"rows": len(fields["columns"]["index"])}


def _is_quantity(number: object) -> bool:
    return isinstance(number, int | float) and not isinstance(number, bool) and 0 <= number < 2**63


def check_entry(header: Header, name: str, kind: type | UnionType) -> None:
    if name not in header:
        raise ValueError(f"the result's {name} is missing")
    if kind is int and isinstance(header[name], float) and header[name].is_integer():
        header[name] = int(header[name])  # some tools write every number with a point
    value = header[name]
    if not isinstance(value, kind) or (isinstance(value, int | float) and not _is_quantity(value)):
        raise ValueError(f"the result's {name} must be {_TYPE_NAMES[kind]}, but is {value!r:.80}")


def fields_of(header: Header) -> dict[str, Any]:
    """Checks a header, and returns all of ``RunResult``'s arguments but the columns."""
    if header.get("format") != FORMAT:
        raise ValueError(
            f"a result has the format {FORMAT!r}, in a JSON key or a '# format' line, but this does not. "
            "A spreadsheet must keep the lines that start with #, and save as CSV."
        )
    version = header.get("version")
    if version not in (1, VERSION):
        raise ValueError(f"the result's version is {version!r:.40}, but this Operant reads 1 and {VERSION}")
    kinds = _FIELDS if version == 1 else _FIELDS | _FIELDS_OF_2
    for name, kind in (kinds | {"rows": int}).items():
        check_entry(header, name, kind)
    fields = {name: header[name] for name in kinds}
    for name, types in ("agents", (str, int)), ("advisories", (str,)):
        fields[name] = items = tuple(fields[name])
        if not all(type(item) in types for item in items) or len(set(map(str, items))) < len(items):
            raise ValueError(f"the result's {name} must be distinct strings, but are {header[name]!r:.80}")
    fields["telemetry"] = {name: _timing(name, timing) for name, timing in header["telemetry"].items()}
    if version == 1:
        return fields
    check_entry(header, "infos", dict)
    for name, text in header["infos"].items():
        info_form(name, text)
    fields |= {name: untagged(fields[name]) for name in _FIELDS_OF_2}
    for name, kind in _FIELDS_OF_2.items():
        check_entry(fields, name, kind)
    return fields


def _timing(name: str, stored: object) -> Timing:
    if isinstance(stored, dict) and set(stored) == set(Timing._fields) and all(map(_is_quantity, stored.values())):
        return Timing(**stored)
    raise ValueError(f"the result's telemetry of {name!r:.40} must have the numbers {Timing._fields}")
