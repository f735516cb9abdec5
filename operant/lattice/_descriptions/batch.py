"""The description of a whole batch, into which lattices and tasks merge."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from operant._utils.modules import picklable
from operant.engine import ConfigError, Kernel
from operant.engine.errors import refuse_too_large
from operant.lattice._runtime.lattice_kernel import LatticeKernel
from operant.lattice._runtime.protocols import LatticeLike, TaskLike
from operant.lattice._runtime.task_kernel import TaskKernel


@picklable
@dataclass(frozen=True, repr=False)
class LatticeBatch:
    """One lattice for all worlds or one for each, and the task that they share, if any."""

    lattices: Sequence[LatticeLike]
    task: TaskLike | None = None
    skipped: int = 0  # the ticks of the warm-up that the lattices' initial values already include
    clears_commands: bool = False  # see `plan_tick`

    @refuse_too_large("these lattice worlds")
    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        if params:
            raise ConfigError(
                f"lattice worlds take no parameters, but got {list(params)}. "
                "Vary the description with dataclasses.replace."
            )
        if self.task is None:
            return LatticeKernel(num_worlds, self.lattices, clears_commands=self.clears_commands)
        return TaskKernel(num_worlds, self.task, self.lattices, self.skipped)

    def __repr__(self) -> str:
        return f"<{len(self.lattices):,} worlds of {'Lattice' if self.task is None else 'LatticeTask'}>"


def check_shared(worlds: Sequence[Mapping[str, object]]) -> None:
    """Refuse worlds that differ in any of these parts, given by name."""
    for world, parts in enumerate(worlds):
        for name, part in parts.items():
            if part != worlds[0][name]:
                raise ConfigError(
                    f"the worlds of a batch share their {name}, but world {world} has {part!r:.300} "
                    f"and world 0 has {worlds[0][name]!r:.300}"
                )
