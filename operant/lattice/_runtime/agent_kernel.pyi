from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from operant.lattice._runtime.agent_tables import AgentTables
from operant.lattice._runtime.lattice_kernel import LatticeKernel
from operant.lattice._runtime.protocols import LatticeLike

class AgentKernel(LatticeKernel):
    def __init__(
        self,
        num_worlds: int,
        lattices: Sequence[LatticeLike],
        agents: Mapping[str, AgentTables],
        skipped: int,
        warmup: int,
        meeting_ends: bool,
        max_episode_steps: int | None,
    ) -> None: ...
    @property
    def agent_cells(self) -> NDArray[np.intc]: ...
