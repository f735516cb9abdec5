"""Results as JSON and CSV, both of which load back whole.

Each has a header and a table of the episodes. JSON keeps the table's columns as lists under ``episodes``, spells NaN
and the infinities there as strings, and adds a ``summary``, which loading ignores.
"""

from __future__ import annotations

import csv
import json
import os
from pathlib import Path

from operant._utils.agents import stored_name
from operant.evaluation._result.csv_files import read_csv_table, split_csv
from operant.evaluation._result.header import Fields, check_entry, fields_of, header_of
from operant.evaluation._result.table import forms_of, read_table, table_of
from operant.evaluation._result.tagging import spelled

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


def statistics_for_json(value: object) -> object:
    """Numbers, in dicts whose keys may be agents."""
    if isinstance(value, dict):
        return {stored_name(key): statistics_for_json(item) for key, item in value.items()}
    return spelled(value)


def to_json(fields: Fields, summary: dict[str, object]) -> str:
    header = header_of(fields, summary=statistics_for_json(summary))
    table = table_of(fields["columns"], fields["info_columns"], forms_of(header))
    return json.dumps(header | {"episodes": table}, allow_nan=False)


def result_suffix(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".csv"):
        raise ValueError(f"a result's file must end in .json or .csv, but this is {os.fspath(path)!r}")
    return suffix


def read(path: str | os.PathLike[str]) -> Fields:
    data = Path(path).read_bytes()
    try:
        # What we wrote is ASCII, so a byte of another encoding belongs to a title or a note, and is not read.
        return parse(data.decode(json.detect_encoding(data), errors="replace"))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None


def parse(text: str) -> Fields:
    text = text.lstrip("\ufeff \t\r\n")
    try:
        if text.startswith("{"):
            if "\ufffd" in text:
                raise ValueError("the result has a character that is not UTF-8. Save the file as UTF-8.")
            header = json.loads(text)
            fields = fields_of(header)
            check_entry(header, "episodes", dict)
            table = header["episodes"]
        else:
            header, lines = split_csv(text)
            fields = fields_of(header)
            table = read_csv_table(lines, header)
    except (json.JSONDecodeError, RecursionError, csv.Error) as error:
        raise ValueError(f"the result is damaged or cut short: {error}") from None
    columns, infos = read_table(table, header)
    return fields | {"columns": columns, "info_columns": infos}
