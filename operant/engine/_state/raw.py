"""One world as bytes, for moving it between engines of one blueprint within microseconds."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from operant.engine._runtime.scheduler import Scheduler
from operant.engine._state.table import Writer


class RawWorld(NamedTuple):
    data: bytes
    clock: int
    started: bool
    seeded: bool


def is_raw(scheduler: Scheduler) -> bool:
    """Whether it has one world, with no Python object, callback, command queue or wrapper."""
    layout = scheduler.layout
    keeps_more = scheduler.runs_python or scheduler.commands is not None or layout.objects or layout.wrapping.rules
    return layout.num_worlds == 1 and not keeps_more


class RawState:
    """Saves and loads the world of a scheduler that ``is_raw``. Nothing is checked, so never store the bytes."""

    def __init__(self, scheduler: Scheduler) -> None:
        entries = [entry for entry in scheduler.table.entries if entry.writer is not Writer.NOBODY]
        self._scheduler, self._start = scheduler, scheduler.layout.internals["episode_start"].view
        self._memory = [entry.field.storage.data.cast("B") for entry in entries if entry.field and entry.field.size]
        self._memory.append(scheduler.totals.rows.data.cast("B"))
        ends = list(itertools.accumulate(map(len, self._memory), initial=0))
        self._spans = [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    def save(self) -> RawWorld:
        scheduler = self._scheduler
        with scheduler:
            return RawWorld(b"".join(self._memory), scheduler.clock, scheduler.started, scheduler.seeded)

    def load(self, world: RawWorld) -> None:
        scheduler = self._scheduler
        with scheduler:
            for memory, span in zip(self._memory, self._spans, strict=True):
                memory[:] = world.data[span]
            self._start[0] += scheduler.clock - world.clock
            scheduler.layout.watched.keep(True)
            scheduler.note_restored()
            scheduler.started, scheduler.seeded = world.started, world.seeded
