"""The description of a lattice world."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from operant._utils.fingerprint import ADDED_LATER
from operant._utils.modules import picklable
from operant._utils.validation import Integer, check_fields, must_be
from operant.engine import ConfigError, Kernel
from operant.engine.errors import refuse_too_large
from operant.lattice._arguments import POSITIVE, as_instances, as_tuple, refuse_params
from operant.lattice._runtime.digest import describe_field, describe_propagator, describe_space
from operant.lattice._runtime.lattice_kernel import LatticeKernel
from operant.lattice._runtime.wiring import wire, wire_reset
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator
from operant.lattice.spaces import Space

MAX_FIELDS = 4096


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
    on_reset : list of Propagator
        Each runs once after a reset has restored the initial values, and sees what those before it wrote.
        They may write any field, ``Static`` ones too. Random ones, such as ``Scatter``, make each episode differ.
    """

    space: Space
    fields: Sequence[Field]
    propagators: Sequence[Propagator]
    dt: float = 0.016
    queue_capacity: int = 1024
    _: KW_ONLY
    on_reset: Sequence[Propagator] = dataclasses.field(default=(), metadata=ADDED_LATER)

    @refuse_too_large("this lattice")
    def __post_init__(self) -> None:
        if not isinstance(self.space, Space) or type(self.space) is Space:
            raise ConfigError(must_be("space", "a space such as Square4(16, 16)", self.space))
        vars(self).update(
            fields=as_instances(self.fields, "fields", Field, MAX_FIELDS),
            propagators=as_instances(self.propagators, "propagators", Propagator, MAX_FIELDS),
        )
        on_reset = as_tuple(self.on_reset, "on_reset")
        vars(self)["on_reset"] = as_instances(on_reset, "on_reset", Propagator, MAX_FIELDS) if on_reset else ()
        check_fields(self, {"dt": POSITIVE, "queue_capacity": Integer(1, 2**31)}, ConfigError)
        ((name, count),) = Counter(field.name for field in self.fields).most_common(1)
        if count > 1:
            raise ConfigError(f"each field needs its own name, but {count} are named {name!r}")
        for field in self.fields:
            field.initial_in(self.space)
        wire(self.fields, self.propagators)
        wire_reset(self.fields, self.on_reset)
        for name in "propagators", "on_reset":
            for k, propagator in enumerate(getattr(self, name)):
                if not self.dt <= (limit := propagator.max_dt(self.space)):
                    raise ConfigError(
                        f"dt is {self.dt}, but {name}[{k}] ({propagator.name}) is stable only up to {limit} "
                        f"on {self.space}"
                    )

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        return LatticeBatch([self]).build_kernel(num_worlds, **params)

    @classmethod
    def merge(cls, lattices: Sequence[Lattice]) -> LatticeBatch:
        """Lattices may share a batch if they have the same space and fields, initial values aside."""
        check_shared([lattice._shared_parts() for lattice in lattices])
        return LatticeBatch(tuple(lattices))

    def _all_propagators(self) -> tuple[Propagator, ...]:
        return *self.propagators, *self.on_reset

    def _shared_parts(self) -> dict[str, object]:
        return {"space": self.space, "fields": [replace(field, initial=None) for field in self.fields]}

    def _describe(self, with_code: bool = True) -> dict[str, Any]:
        """Data for JSON. Stored replay logs and snapshots hold its digest, so it must not change."""
        data = {
            "space": describe_space(self.space),
            "fields": [describe_field(field, self.space) for field in self.fields],
            "propagators": [describe_propagator(stage, self.fields, with_code) for stage in self.propagators],
            "dt": self.dt,
            "queue_capacity": self.queue_capacity,
        }
        if self.on_reset:
            data["on_reset"] = [describe_propagator(stage, self.fields, with_code) for stage in self.on_reset]
        return data


@picklable
@dataclass(frozen=True)
class LatticeBatch:
    """One lattice for all worlds, or one for each."""

    lattices: Sequence[Lattice]
    clears_commands: bool = False  # see `plan_tick`

    @refuse_too_large("these lattice worlds")
    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        return LatticeKernel(num_worlds, self.lattices, clears_commands=self.clears_commands)

    def __repr__(self) -> str:
        return f"<{len(self.lattices):,} worlds of Lattice>"


def check_shared(worlds: Sequence[Mapping[str, object]]) -> None:
    """Refuse worlds that differ in any of these parts, given by name."""
    for world, parts in enumerate(worlds):
        for name, part in parts.items():
            if part != worlds[0][name]:
                raise ConfigError(
                    f"the worlds of a batch share their {name}, but world {world} has {part!r:.300} "
                    f"and world 0 has {worlds[0][name]!r:.300}"
                )
