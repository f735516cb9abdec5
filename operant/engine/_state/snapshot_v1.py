"""Upgrades a snapshot of version 1.

It names the kernel's class in ``kernel``, has a row of ``engine/episode_totals`` for each tile, and calls departures
``engine/gone``. It lacks rules, halts, action streams, constants and Python objects.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from operant._utils.hashing import splitmix
from operant.engine._state.layout import Layout
from operant.engine._state.stored import Stored
from operant.engine._state.table import StateEntry, Writer
from operant.engine._state.totals import exact_sum
from operant.engine.errors import ArgumentError


def upgrade(stored: Stored, layout: Layout, entries: Mapping[str, StateEntry], from_pickle: bool) -> None:
    kernel = stored.scalar("kernel", str)
    if kernel not in layout.class_names and not from_pickle:
        raise ArgumentError(f"the snapshot's kernel is {kernel!r:.80}, which is not this engine's {layout.name}")

    def array(key: str, like: str) -> Any:
        return stored.array(key, entries[like].rows.dtype, entries[like].rows.shape)

    # The seeds are not known, so the action streams are made from the worlds' own.
    streams = array("engine/stream", "engine/stream").astype(np.uint64)
    added: dict[str, Any] = {
        "engine/ended": np.zeros(layout.num_worlds, np.uint8),
        "engine/action_stream": splitmix(streams[:, :1] ^ streams[:, 1:], [2, 3]),
        **_totals(stored.read("engine/episode_totals"), len(layout.agents)),
    }
    if "engine/departed" in entries:
        added["engine/departed"] = array("engine/gone", "engine/departed")
    for key, entry in entries.items():
        if entry.writer is Writer.NOBODY:
            added[key] = entry.rows
        elif entry.writer is Writer.CALLBACK:
            added[key] = np.zeros(layout.num_worlds, "S1")
    stored.add(added)


def _totals(rows: object, agents: int) -> dict[str, int | float]:
    is_table = isinstance(rows, np.ndarray) and rows.dtype.kind == "f" and rows.shape[1:] == (2 + agents,)
    if not (isinstance(rows, np.ndarray) and is_table and (np.abs(np.asarray(rows)[:, :2]) < 2**62).all()):
        raise ArgumentError(
            f"the snapshot's engine/episode_totals must have rows of two counts and {agents} returns, "
            f"but is {rows!r:.80}"
        )
    episodes, steps, *returns = np.asarray(rows, float).T.tolist()
    totals: dict[str, int | float] = {"totals/episodes": int(sum(episodes)), "totals/steps": int(sum(steps))}
    for agent, column in enumerate(returns):
        totals[f"totals/return/{agent}"], totals[f"totals/return_error/{agent}"] = exact_sum(column, [])
    return totals
