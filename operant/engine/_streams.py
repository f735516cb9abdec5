"""Saves, restores and seeds the worlds' random streams, without a reset."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import splitmix
from operant.engine._batched import BatchedEngine, scheduler_of


def _streams(engine: BatchedEngine) -> dict[str, NDArray[Any]]:
    """The kernel's stream and those of its wrappers, each with two words for each world."""
    entries = scheduler_of(engine).table.entries
    return {entry.key: entry.rows for entry in entries if entry.key.startswith(("engine/stream", "wrapper/stream"))}


def read_streams(engine: BatchedEngine) -> dict[str, list[Any]]:
    with scheduler_of(engine):
        return {key: rows.tolist() for key, rows in _streams(engine).items()}


def write_streams(engine: BatchedEngine, saved: Mapping[str, Any]) -> bool:
    """Returns whether ``saved`` fits this engine. If not, nothing changes."""
    scheduler, streams = scheduler_of(engine), _streams(engine)
    if saved.keys() != streams.keys() or any(np.shape(saved[key]) != rows.shape for key, rows in streams.items()):
        return False
    words = {key: np.array(rows, np.uint64) for key, rows in saved.items()}
    with scheduler:
        for key, rows in streams.items():
            rows[...] = words[key]
        scheduler.seeded = True  # so that a first reset goes on from them
    return True


def streams_from(seeds: NDArray[np.uint64], names: Iterable[str]) -> dict[str, list[Any]]:
    """New streams under these names, with a row for each seed."""
    return {name: splitmix(seeds[:, None], [2 * k, 2 * k + 1]).tolist() for k, name in enumerate(names)}
