"""The description of a lattice world."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from operant.engine import ConfigError, Kernel
from operant.engine.arguments import whole_number
from operant.lattice._checks import instances, number, refuse_params
from operant.lattice._runtime.lattice_kernel import LatticeWorlds
from operant.lattice._runtime.wiring import MOST_FIELDS, wire
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.spaces import Space


@dataclass(frozen=True)
class Lattice:
    """Fields on a space, and the propagators that change them. Give it to ``WorldConfig``.

    The worlds of a batch share the space and the fields. They may differ in all else, initial values included.

    Parameters
    ----------
    space : Space
    fields : list of Field
        A field's id is its place here.
    propagators : list of Propagator
        They run in this order. A field has at most one that writes it.
    dt : float
    queue_capacity : int
        The commands that a world admits in one tick.
    """

    space: Space
    fields: Sequence[Field]
    propagators: Sequence[Propagator]
    dt: float = 0.016
    queue_capacity: int = 1024

    def __post_init__(self) -> None:
        if not isinstance(self.space, Space) or type(self.space) is Space:
            raise ConfigError(f"space must be a space such as Square4(16, 16), but is {self.space!r:.80}")
        vars(self).update(
            fields=instances(self.fields, "fields", Field, MOST_FIELDS),
            propagators=instances(self.propagators, "propagators", Propagator, MOST_FIELDS),
            dt=number(self.dt, "dt", positive=True),
            queue_capacity=whole_number(self.queue_capacity, "queue_capacity", 1, 2**31, ConfigError),
        )
        ((name, count),) = Counter(field.name for field in self.fields).most_common(1)
        if count > 1:
            raise ConfigError(f"each field needs its own name, but {count} are named {name!r}")
        for field in self.fields:
            field.initial_in(self.space)
        wire(self.fields, self.propagators)
        for k, propagator in enumerate(self.propagators):
            if not self.dt <= (limit := propagator.max_dt(self.space)):
                raise ConfigError(
                    f"dt is {self.dt}, but propagators[{k}] ({propagator.name}) is stable only up to {limit} "
                    f"on {self.space}"
                )

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        return LatticeWorlds(num_worlds, [self])

    @classmethod
    def merge(cls, lattices: Sequence[Lattice]) -> Mixture:
        check_alike(lattices)
        return Mixture(tuple(lattices))


@dataclass(frozen=True)
class Mixture:
    """One lattice for each world."""

    lattices: tuple[Lattice, ...]

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        return LatticeWorlds(num_worlds, self.lattices)


def check_alike(lattices: Sequence[Lattice]) -> None:
    """Refuse lattices that cannot share a batch."""

    def shared(lattice: Lattice) -> dict[str, Any]:
        return {"space": lattice.space, "fields": [replace(field, initial=None) for field in lattice.fields]}

    first = shared(lattices[0])
    for world, lattice in enumerate(lattices):
        for name, own in shared(lattice).items():
            if own != first[name]:
                raise ConfigError(
                    f"the worlds of a batch share their {name}, but world {world} has {own!r:.300} "
                    f"and world 0 has {first[name]!r:.300}"
                )
