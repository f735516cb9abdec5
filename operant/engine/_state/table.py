"""The one list of what a world consists of. Undo, snapshots and hashes all work from it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._state.field import Field
from operant.engine._state.layout import Layout
from operant.engine._state.wrapping import WRAPPER_STATE


class Writer(Enum):
    """Who changes a part of the state."""

    KERNEL = auto()  # its compiled hooks, and its callbacks
    CALLBACK = auto()  # callbacks alone: these are Python objects
    ENGINE = auto()
    BATCH = auto()  # wrappers, in one row for all worlds
    USER = auto()  # parameters
    NOBODY = auto()


# Those of the engine's own fields that outlast a call.
_INTERNAL_WRITERS = {
    "terminated": Writer.KERNEL,
    "stream": Writer.KERNEL,
    "ended": Writer.ENGINE,
    "episode_start": Writer.ENGINE,
    "episode_return": Writer.ENGINE,
    "departed": Writer.ENGINE,
    "action_stream": Writer.ENGINE,
    "seed": Writer.ENGINE,
    "kernel_start": Writer.ENGINE,
}


@dataclass(frozen=True, eq=False)
class StateEntry:
    """One part of the state. ``rows`` is its live memory, with a row for each world or for the batch."""

    key: str
    writer: Writer
    rows: NDArray[Any]
    field: Field | None = None
    initial: Callable[[], object] | None = None  # of Python objects


class StateTable:
    """Everything that the future of a world depends on. All else is computed from it, or lasts for one call."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.entries: list[StateEntry] = []
        for field in layout.of_kind("state", "info", "parameter"):
            writer = Writer.USER if field.kind == "parameter" else Writer.KERNEL
            self.entries.append(StateEntry(f"field/{field.name}", writer, field.view, field))
        for name, writer in _INTERNAL_WRITERS.items():
            if internal := layout.internals.get(name):
                self.entries.append(StateEntry(f"engine/{name}", writer, internal.view, internal))
        for field in layout.of_kind(WRAPPER_STATE):
            self.entries.append(StateEntry(f"wrapper/{field.name.removeprefix('_')}", Writer.ENGINE, field.view, field))
        for name, field in layout.wrapping.batch_state.items():
            self.entries.append(StateEntry(f"batch/{name}", Writer.BATCH, field.view, field))
        for name, (objects, initial) in layout.objects.items():
            self.entries.append(StateEntry(f"objects/{name}", Writer.CALLBACK, objects, initial=initial))
        for name, rows in layout.constants.items():
            self.entries.append(StateEntry(f"constant/{name}", Writer.NOBODY, rows))

    def written_by(self, *writers: Writer) -> list[StateEntry]:
        return [entry for entry in self.entries if entry.writer in writers]

    def kernel_columns(self) -> NDArray[np.intp]:
        """The address and item size of each array, indexed by world, that a compiled step may change."""
        fields = [entry.field for entry in self.written_by(Writer.KERNEL) if entry.field]
        return np.array([column for field in fields for column in field.columns()], np.intp)

    def world_hash(self, world: int, equal_nan: bool) -> int:
        """A digest of one world's fields on cells or, if it has none, of its state fields. Replay logs store it."""
        geometry = self._layout.geometry
        if geometry and geometry.fields:
            hashed = [self._layout.fields[name].view for name in geometry.fields]
        else:
            hashed = [entry.rows for entry in self.entries if entry.field and entry.field.kind == "state"]
        digest = hashlib.blake2b(digest_size=8)
        for number, rows in enumerate(hashed):
            digest.update(number.to_bytes(4, "little"))
            values = rows[world]
            if equal_nan and values.dtype.kind == "f":
                # The NaN that arithmetic gives on x86, so that the logs which hold its exact bits verify on Arm too.
                values = np.where(np.isnan(values), np.copysign(np.nan, -1).astype(values.dtype), values)
            digest.update(values.tobytes())
        return int.from_bytes(digest.digest(), "little")
