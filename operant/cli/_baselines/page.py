"""Writes the table and the pictures: to the folder, and into a page of a manual."""

from __future__ import annotations

import codecs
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
    """What comes before and after the table, markers included. A page that lacks them or is read-only is refused."""
    lines = page.read_bytes().splitlines(keepends=True)
    bare = [line.removeprefix(codecs.BOM_UTF8).strip() for line in lines]
    try:
        start = bare.index(_START.encode())
        end = bare.index(_END.encode(), start)
    except ValueError:
        raise ConfigError(
            f"{str(page)!r} must have a line {_START} and then a line {_END}, for the table to go between"
        ) from None
    check_writable(page)
    return b"".join(lines[: start + 1]), b"".join(lines[end:])


def write_report(tasks: Sequence[Task], seeds: Sequence[int], folder: Path, page: Path | None) -> list[Path]:
    """Returns the paths of the results, the table, the pictures and any page."""
    drawn = {picture_name(family): draw_family(members) for family, members in by_family(tasks).items()}
    pictures = {name: picture for name, picture in drawn.items() if picture is not None}
    files = {folder / TABLE: report(tasks, seeds, "").encode()}
    files |= {folder / name: picture for name, picture in pictures.items()}
    if page is not None:
        before, after = around_the_table(page)
        (page.parent / IMAGES).mkdir(exist_ok=True)
        files |= {page.parent / IMAGES / name: picture for name, picture in pictures.items()}
        text = f"\n{report(tasks, seeds, f'{IMAGES}/')}\n"
        files[page] = before + text.replace("\n", "\r\n" if before.endswith(b"\r\n") else "\n").encode() + after
    for path, contents in files.items():
        write_bytes(path, contents)
    return [folder / DATA, *files]
