from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import Space

from operant.engine.commands import CommandQueue
from operant.engine.geometry import Geometry
from operant.engine.kernel import Kernel
from operant.lattice._descriptions.lattice import Lattice

class LatticeKernel(Kernel):
    def __init__(
        self,
        num_worlds: int,
        lattices: Sequence[Lattice],
        action_space: Space[Any] | Mapping[str, Space[Any]] | None = None,
        max_episode_steps: int | None = None,
        clears_commands: bool = False,
    ) -> None: ...
    @property
    def geometry(self) -> Geometry: ...
    @property
    def commands(self) -> CommandQueue | None: ...
    @property
    def lattices(self) -> tuple[Lattice, ...]: ...
