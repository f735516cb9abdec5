"""A run's settings.json, which is a record for people to read. The checkpoint decides how a run continues."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from operant._utils.validation import Instance, Integer, check_nesting
from operant.engine import ConfigError
from operant.learning._files.tensor_file import unreadable, write_file
from operant.learning._run.checkpoint import Experiment

VERSION = 1  # of this file, and of the folder's other plain files
_MAX_BYTES = 2**22


def _contents(experiment: Experiment) -> dict[str, Any]:
    return {"version": VERSION, **experiment.describe()}


def write_settings(path: Path, experiment: Experiment) -> None:
    write_file(path, (json.dumps(_contents(experiment), indent=2) + "\n").encode())


def check_settings(path: Path, experiment: Experiment) -> None:
    """Refuse a file that says anything else than the checkpoint, since the edit would have no effect."""
    if not path.exists():
        return
    try:
        if difference := next(_differences(_read_json(path, _MAX_BYTES), _contents(experiment), ""), None):
            raise ConfigError(f"{difference}. A run keeps its settings")
    except ConfigError as cause:
        remedy = "Undo the change, or delete the file to have it written again."
        raise unreadable(path, "run's settings", f"{cause}. {remedy}") from None


def read_versioned_json(path: Path, max_bytes: int, newest: int) -> dict[str, Any]:
    """The object in a JSON file, whose ``version`` must be from 1 to ``newest``."""
    contents = _read_json(path, max_bytes)
    version = Integer(1).check(contents.get("version"), "version", ConfigError)
    if version > newest:
        raise ConfigError(f"it has version {version}, but this Operant reads up to {newest}. Upgrade it")
    return contents


def _read_json(path: Path, max_bytes: int) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > max_bytes:
        raise ConfigError(f"it must be a regular file of at most {max_bytes:,} bytes")
    try:
        contents = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as cause:
        raise ConfigError(f"it is not valid JSON: {cause}") from None
    check_nesting(contents, "it", ConfigError)
    return Instance(dict, wanted="a JSON object").check(contents, "it", ConfigError)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r:.80} occurs twice")
        found[name] = value
    return found


def _differences(found: dict[str, Any], wanted: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, value in found.items():
        if name not in wanted:
            yield f"it has {prefix}{name:.80}, which the checkpoint lacks"
        elif isinstance(value, dict) and isinstance(wanted[name], dict):
            yield from _differences(value, wanted[name], f"{prefix}{name}.")
        elif value != wanted[name]:
            yield f"its {prefix}{name} is {value!r:.80}, but the checkpoint's is {wanted[name]!r:.80}"
    # A setting may be missing because it is newer than the file.
    if prefix != "settings.":
        yield from (f"it lacks {prefix}{name}" for name in wanted if name not in found)
