"""Runs a task's warm-up once for all episodes, where it cannot differ between them."""

from __future__ import annotations

from collections.abc import Sequence

from operant._utils.modules import picklable
from operant.engine import BatchedEngine, WorldConfig
from operant.engine.errors import refuse_too_large
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice.fields import Field


@picklable
class WarmField(Field):
    """A field that starts with values which propagators computed, and so need not be class numbers."""

    def _check_categories(self) -> None:
        pass


@refuse_too_large("this task's warm-up")
def warm_up(lattices: Sequence[Lattice], ticks: int) -> tuple[Sequence[Lattice], int]:
    """Lattices that start where these are after some of the ticks, and how many: all, or none if episodes differ."""
    distinct = list(dict.fromkeys(lattices))
    if not ticks or any(stage.random or stage.calls_python for lattice in distinct for stage in lattice.propagators):
        return lattices, 0
    engine = BatchedEngine([WorldConfig(lattice, seed=0) for lattice in distinct], threads=1)
    for _ in range(ticks):
        engine.step_all(None)
    warm = {}
    for world, lattice in enumerate(distinct):
        fields = [
            WarmField(field.name, field.mutability, field.components, engine.field(field.name)[world], field.categories)
            for field in lattice.fields
        ]
        warm[lattice] = Lattice(lattice.space, fields, lattice.propagators, lattice.dt, lattice.queue_capacity)
    return [warm[lattice] for lattice in lattices], ticks
