"""The snapshot format: a flat dict of arrays and scalars, which ``np.savez`` can store as it is.

Version 1 has the keys ``version``, ``kernel`` (the class's name), ``max_episode_steps`` (-1 for
none), ``tables`` (a digest), ``field/NAME`` for each state, info and parameter field, and
``engine/NAME`` for the engine's counters and random streams. Arrays have the batch axis first.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._core import Core
from operant.engine.arguments import first
from operant.engine.errors import ArgumentError

VERSION = 1

_ENGINE_FIELDS = ("terminated", "episode_return", "stream", "gone", "seed")
_KINDS = ("state", "info", "parameter")


def _entry(state: Mapping[str, Any], key: str) -> Any:
    try:
        return state[key]
    except Exception as error:  # np.load reads an entry only now, and a damaged one raises almost anything
        raise ArgumentError(f"the snapshot's {key} cannot be read: {error}") from error


class Snapshots:
    """Reads and writes the snapshots of one engine. Make one for each use, with the engine's lock held."""

    def __init__(self, core: Core, limit: int | None) -> None:
        self._core, self._layout, self._limit = core, core.layout, limit
        layout = core.layout
        self._arrays = {
            **{f"field/{field.name}": field.view for field in layout.of_kind(*_KINDS)},
            **{f"engine/{field.name}": field.view for field in layout.engine_fields(*_ENGINE_FIELDS)},
            "engine/tick": core.kernel.ticks(),  # a copy: the engine stores them in another form
            "engine/episode_totals": core.tiles.episode_totals,
        }

    def _header(self) -> dict[str, Any]:
        digest = hashlib.sha256()
        for name, table in self._layout.tables.items():
            digest.update(f"{name!r} {table.dtype.str} {table.shape}".encode())
            digest.update(table.tobytes())
        return {
            "version": VERSION,
            "kernel": self._layout.name,
            "max_episode_steps": self._limit or -1,
            "tables": digest.hexdigest()[:16],
        }

    def take(self) -> dict[str, Any]:
        return self._header() | {key: array.copy() for key, array in self._arrays.items()}

    def checked(self, state: Any) -> dict[str, NDArray[Any]]:
        """The snapshot's arrays, if they fit this engine."""
        if not isinstance(state, Mapping) or "version" not in list(state):
            raise ArgumentError(f"a snapshot is the dict that get_state() returns, but this is {state!r:.80}")
        header = self._header()
        state = {key: _entry(state, key) if key in header or key in self._arrays else None for key in state}
        for key, ours in header.items():
            theirs = state.get(key)
            theirs = theirs.tolist() if isinstance(theirs, np.ndarray | np.generic) else theirs
            if type(theirs) is not type(ours) or theirs != ours:
                advice = " A newer Operant may have written it." if key == "version" else ""
                raise ArgumentError(f"the snapshot's {key} is {theirs!r:.80}, but this engine's is {ours!r}.{advice}")
        if odd := sorted(set(state) ^ {*header, *self._arrays}, key=str):
            verb = "lacks" if odd[0] in self._arrays else "has the unknown entry"
            raise ArgumentError(f"the snapshot {verb} {odd[0]!r}")

        arrays = {key: state[key] for key in self._arrays}
        for key, ours in self._arrays.items():
            theirs = arrays[key]
            if not isinstance(theirs, np.ndarray):
                raise ArgumentError(f"the snapshot's {key} must be an array, but is {theirs!r:.80}")
            if theirs.shape != ours.shape or not np.can_cast(theirs.dtype, ours.dtype, "equiv"):
                raise ArgumentError(
                    f"the snapshot's {key} must be {ours.dtype} with shape {ours.shape}, "
                    f"but is {theirs.dtype} with shape {theirs.shape}"
                )
            arrays[key] = np.array(theirs, ours.dtype)
        for field in self._layout.of_kind(*_KINDS):
            values = arrays[f"field/{field.name}"]
            if field.kind == "parameter":
                field.checked(values)
            else:  # a run that overflowed may still be saved
                field.refuse(values, field.bound_faults(values), None, ArgumentError)
        ticks, most = arrays["engine/tick"], self._limit or 2**62
        if (outside := (ticks < 0) | (ticks > most)).any():
            (row,) = first(outside)
            raise ArgumentError(f"the snapshot's engine/tick[{row}] is {ticks[row]}, but must be 0 to {most}")
        return arrays

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for key, ours in self._arrays.items():
            ours[...] = arrays[key]
        self._core.set_ticks(arrays["engine/tick"])
        for gone in self._layout.engine_fields("gone"):
            gone.view[...] = gone.view != 0
        at_limit = arrays["engine/tick"] == (self._limit or -1)
        self._layout.private["ended"].view[...] = (arrays["engine/terminated"] != 0) | at_limit
