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
    """A world of float32 fields on the cells of a space, and the propagators that change them in each tick.

    Step it with a ``BatchedEngine``, or add agents with a ``LatticeTask`` to make an environment.
    docs/environments/lattice/index.md introduces both. The worlds of one batch must have the same space and fields, but
    may differ in everything else, including the initial values.

    Parameters
    ----------
    space : Space
        The cells and their neighbours, such as ``Square4(16, 16)``.
    fields : list of Field
        From 1 to 4,096, each with its own name. A field's id, which most arguments take in place of its name, is its
        index in this list.
    propagators : list of Propagator
        From 1 to 4,096, which run in this order in each tick. At most one may write each field. If nothing should
        change by itself, list an ``IdentityCopy``.
    dt : float
        The time step. It must be within every propagator's stability limit.
    queue_capacity : int
        How many commands each world accepts in one tick.
    on_reset : list of Propagator
        These run once in each reset, in order, after the initial values are restored. Each sees what those before it
        wrote, and may write any field, even a ``"Static"`` one. Random ones, such as ``operant.lattice.Scatter``, draw
        from the world's own seed and so give each episode a new layout.

    Raises
    ------
    ConfigError
        If the propagators do not fit the fields, or ``dt`` is too large for one of them.

    Notes
    -----
    **Commands.** In place of actions, a step takes a list of ``SetField`` commands for each world, one ``SetFields``
    for the whole batch, or ``None``. A tick then does the following in each world:

    1. It accepts the first ``queue_capacity`` commands, and drops any that have expired.
    2. It sorts them by ``priority_class``, ``source_id``, ``source_seq`` and then the order given. The last write to a
       cell wins.
    3. It applies the commands on fields that some propagator writes. These change the values that the tick starts from,
       and so take effect in this tick.
    4. It runs the propagators in order.
    5. It applies the other commands. These are observed at once, and propagators see them in the next tick.

    A rejected command never fails the tick. The step's ``receipts[world]`` says what became of each command, and its
    ``metrics[world]`` counts the rejections and failed ticks since the last reset. If the engine has ``profile=True``,
    the metrics also time the commands and each propagator.

    **Failure.** The built-in propagators never fail. If one of yours does, its world keeps its tick count and all its
    values, and its commands are undone. The other worlds still step, but no observations are written, and the call
    raises a ``StepError`` that names the worlds and chains the first exception. Three failures in a row disable a world
    until it is reset.

    **Size.** Threads divide the worlds among them, so a single world runs on one thread however large it is. A lattice
    that does not fit in memory raises ``TooLargeError``.

    Examples
    --------
    >>> from operant import BatchedEngine
    >>> from operant.lattice import Field, Lattice, Line1D, ScalarDiffusion, SetField
    >>> rod = Lattice(Line1D(5), [Field("heat")], [ScalarDiffusion("heat", "heat", 0.25)], dt=1.0)
    >>> engine = BatchedEngine.from_env(rod, 2)
    >>> result = engine.step_all([[SetField("heat", 2, 8.0)], []])
    >>> engine.field("heat").tolist()
    [[0.0, 2.0, 4.0, 2.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0]]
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
        """Build the kernel that steps ``num_worlds`` copies of this lattice. The engine calls this."""
        return LatticeBatch([self]).build_kernel(num_worlds, **params)

    @classmethod
    def merge(cls, lattices: Sequence[Lattice]) -> LatticeBatch:
        """Combine one lattice for each world into one batch. The engine calls this."""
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
