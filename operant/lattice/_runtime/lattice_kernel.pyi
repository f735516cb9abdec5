from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine.commands import CommandQueue
from operant.engine.geometry import Geometry
from operant.engine.kernel import Kernel
from operant.lattice._runtime.protocols import LatticeLike

class LatticeKernel(Kernel):
    def __init__(
        self,
        num_worlds: int,
        lattices: Sequence[LatticeLike],
        action_space: Space[Any] | Mapping[str, Space[Any]] | None = None,
        max_episode_steps: int | None = None,
        clears_commands: bool = False,
    ) -> None: ...
    @property
    def geometry(self) -> Geometry: ...
    @property
    def commands(self) -> CommandQueue | None: ...
    @property
    def lattices(self) -> tuple[LatticeLike, ...]: ...
    @property
    def arrays(self) -> dict[str, NDArray[np.float32]]: ...
