"""Writes the table and the pictures: to the folder, and into a page of a manual."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from operant._utils.files import check_writable, write_bytes
from operant.cli._baselines.pictures import draw_family
from operant.cli._baselines.records import DATA, Task
from operant.cli._baselines.table import by_family, picture_name, report
from operant.engine import ConfigError

TABLE, IMAGES = "table.md", "images"
_START, _END = "<!-- baselines -->", "<!-- end -->"


def around_the_table(page: Path) -> tuple[bytes, bytes]:
    """A page's contents up to the first marker, and from the second. One that could not be filled in is refused."""
    found = re.fullmatch(f"(.*?{_START}).*?({_END}.*)".encode(), page.read_bytes(), re.DOTALL)
    if found is None:
        raise ConfigError(
            f"{str(page)!r} must have a line {_START} and then a line {_END}, for the table to go between"
        )
    check_writable(page)
    return found[1], found[2]


def write_report(tasks: Sequence[Task], seeds: Sequence[int], folder: Path, page: Path | None) -> list[Path]:
    """Returns the paths of what the user now has."""
    drawn = {picture_name(family): draw_family(members) for family, members in by_family(tasks).items()}
    pictures = {name: picture for name, picture in drawn.items() if picture is not None}
    files = {folder / TABLE: report(tasks, seeds, "").encode()}
    files |= {folder / name: picture for name, picture in pictures.items()}
    if page is not None:
        before, after = around_the_table(page)
        (page.parent / IMAGES).mkdir(exist_ok=True)
        files |= {page.parent / IMAGES / name: picture for name, picture in pictures.items()}
        files[page] = before + f"\n\n{report(tasks, seeds, f'{IMAGES}/')}\n".encode() + after
    for path, contents in files.items():
        write_bytes(path, contents)
    return [folder / DATA, *files]
