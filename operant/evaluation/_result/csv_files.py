"""Results as CSV, which still loads after a spreadsheet has saved it again.

Each header entry is a comment line that holds JSON, and so is each info that is no single number. Whatever could
start a new cell there is percent-encoded, so that a spreadsheet never finds a formula in a user's text.
"""

from __future__ import annotations

import csv
import io
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from operant.evaluation._result.cells import plain_numbers, significant_digits
from operant.evaluation._result.episodes import COLUMNS, END_REASONS, TIMINGS
from operant.evaluation._result.exact import EXACT, exact_column, restore_digits
from operant.evaluation._result.header import ENTRIES, Fields, Header, check_entry, header_of
from operant.evaluation._result.table import Form, Table, arrays_of, forms_of, table_of

_DELIMITERS = ",;\t|"
_PADDING = _DELIMITERS + " "
_RESERVED = {1: re.compile("[%,;]"), 2: re.compile("[%,;|#\x7f]")}  # by version
_ENTRY_LENGTH = 8000  # on one line, since a spreadsheet cuts a cell at 32,767 characters
_ENTRY = re.compile(r"# (\w+)(?:\+(\d{1,9}))?: (.*)")
_QUOTED_COMMENT = re.compile(r'(?:""[,;\t|])*"(#(?:[^"]|"")*)"')


def _encoded(value: object, version: int) -> str:
    return _RESERVED[version].sub(lambda found: quote(found[0]), json.dumps(value, separators=(",", ":")))


def _decoded(text: str, place: str) -> Any:
    if "\ufffd" in text:
        raise ValueError(f"{place} has a character that is not UTF-8. Save the file as UTF-8.")
    try:
        return json.loads(unquote(text))
    except ValueError as error:
        raise ValueError(f"{place} is {text!r:.60}, which was edited or cut short: {error}") from None


def _entry_lines(key: str, value: object, version: int) -> list[str]:
    text = _encoded(value, version)
    if version == 1 or len(text) <= _ENTRY_LENGTH:
        return [f"# {key}: {text}\n"]
    text = text.replace(" ", "%20")  # one at a line's end would be taken for padding
    parts = [text[start : start + _ENTRY_LENGTH] for start in range(0, len(text), _ENTRY_LENGTH)]
    return [f"# {key}+{k}: {part}\n" for k, part in enumerate(parts)]


def to_csv(fields: Fields) -> str:
    header = header_of(fields)
    version, forms = header["version"], forms_of(header)
    table = table_of(fields["columns"], fields["info_columns"], forms)
    for name, form in forms.items():
        if form.is_nested:
            table[name] = [None if value is None else _encoded(value, version) for value in table[name]]
    if version > 1:
        names, cells = exact_column(arrays_of(fields["columns"], fields["info_columns"], forms), forms)
        if names:
            header[EXACT], table[EXACT] = names, cells
    text = io.StringIO()
    for key, value in header.items():
        text.writelines(_entry_lines(key, value, version))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    writer.writerows(zip(*table.values(), strict=True))
    return text.getvalue()


def split_csv(text: str) -> tuple[Header, list[str]]:
    """The header, and the lines that are no comments."""
    parts: dict[str, dict[int, str]] = {}
    lines = []
    for line in re.split(r"\r\n?|\n", text):
        comment = line.lstrip(_PADDING)
        if quoted := _QUOTED_COMMENT.match(comment):
            comment = quoted[1].replace('""', '"')
        if not comment.startswith("#"):
            lines.append(line)
        elif (found := _ENTRY.fullmatch(comment)) and (found[1] in ENTRIES or found[1] == EXACT):
            own, number = parts.setdefault(found[1], {}), int(found[2] or 0)
            if found[1] == "format" and own:
                raise ValueError("the file holds more than one result. Save each in a file of its own.")
            own[number] = found[3].rstrip(_PADDING)
    texts = {key: "".join(own[k] for k in sorted(own)) for key, own in parts.items()}
    return {key: _decoded(text, f"the result's {key}") for key, text in texts.items()}, lines


def _rows(lines: list[str]) -> list[list[str]]:
    """The names of the columns, and then each other row. A title may have quotes that are never closed."""
    for start, line in enumerate(lines):
        if len({"index", "seed", "trial", "steps", "terminated"} & set(re.findall(r"\w+", line.lower()))) >= 4:
            above = [line for line in lines[:start] if any(reason in line for reason in END_REASONS)]  # sorted there
            delimiter, table = max(_DELIMITERS, key=line.count), [line, *lines[start + 1 :]]
            limit = csv.field_size_limit(2**31 - 1)
            try:
                rows = list(csv.reader(table, delimiter=delimiter, skipinitialspace=True))
                return rows + [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in above]
            finally:
                csv.field_size_limit(limit)
    raise ValueError(f"the row that names the columns ({', '.join(list(COLUMNS)[:3])}, ...) is missing")


def _folded(name: str) -> str:
    return "_".join(name.lower().split())


def _cells(lines: list[str], wanted: list[str]) -> Table:
    """Each wanted column's cells, and those of ``exact`` if it is there.

    Other columns, and rows such as totals and notes, are the user's.
    """
    first, *rows = _rows(lines)
    spellings = {_folded(name): name for name in wanted}
    names = [name if name in wanted else spellings.get(_folded(name), _folded(name)) for name in map(str.strip, first)]
    wanted = [*wanted, EXACT] if EXACT in names else wanted
    for name in wanted:
        if (count := names.count(name)) != 1:
            raise ValueError(f"the result needs one column {name}, but has {count} among {names!r:.300}")
    places = {name: names.index(name) for name in wanted}
    index, reason, width = places["index"], places["end_reason"], max(places.values()) + 1
    episodes: list[list[str]] = []
    for row in rows:
        has_index = len(row) > index and row[index].strip()[:1].isdigit()
        has_reason = len(row) > reason and row[reason].strip().lower() in END_REASONS
        if not has_reason and not (has_index and sum(map(bool, row)) > len(COLUMNS) // 2):
            continue
        if len(row) < width or any(cell.strip() for cell in row[len(names) :]):
            cause = "It may be cut short." if len(row) < width else "Numbers with decimal commas need quotes."
            raise ValueError(
                f"row {len(episodes)} of the episodes has {len(row)} cells, but there are {len(names)} columns. {cause}"
            )
        episodes.append(row)
    return {name: [row[place] for row in episodes] for name, place in places.items()}


def _warn_if_rounded(table: Table, forms: Mapping[str, Form]) -> None:
    """For a file without the exact column. Timings have 16 or 17 digits unless something has rounded them."""
    timings = [cell for name in TIMINGS for cell in table[name][:100]]
    kept = max(map(significant_digits, timings), default=0)
    rewards = (cell for name, form in forms.items() if form.name == "reward" for cell in table[name])
    if 6 <= kept <= 15 and any(significant_digits(cell) >= kept - 1 for cell in rewards):
        warnings.warn(f"a spreadsheet has rounded this result's rewards to about {kept} digits", stacklevel=5)


def read_csv_table(lines: list[str], header: Header) -> Table:
    """The table as JSON would hold it, except that a number or a flag may be text."""
    forms = forms_of(header)
    table = _cells(lines, list(forms))
    if (count := len(table["index"])) != header["rows"]:
        cause = "Some were repeated or added." if count > header["rows"] else "Some were deleted, filtered or cut off."
        raise ValueError(f"the result should have {header['rows']:,} rows, but its column index has {count:,}. {cause}")
    table |= plain_numbers({name: table[name] for name, form in forms.items() if form.is_number})
    if EXACT in header and any(cell.strip() for cell in table.get(EXACT, ())):
        check_entry(header, EXACT, list)
        restore_digits(table, header[EXACT], forms)
    elif EXACT in header or header["version"] == 1 or EXACT in table:  # else nothing could be rounded
        _warn_if_rounded(table, forms)
    for name, form in forms.items():
        if form.is_nested:
            cells = enumerate(cell.strip() for cell in table[name])
            table[name] = [_decoded(cell, f"{name} in row {k} of the episodes") if cell else None for k, cell in cells]
        elif form.is_info:
            table[name] = [None if cell == "" else cell for cell in table[name]]
    return table
