from collections.abc import Sequence

from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._runtime.lattice_kernel import LatticeWorlds
from operant.lattice.agents import Rules

class LatticeGame(LatticeWorlds):
    def __init__(
        self,
        num_worlds: int,
        lattices: Sequence[Lattice],
        rules: Sequence[Rules],
        skipped: int,
        warmup: int,
        meeting_ends: bool,
        max_episode_steps: int | None,
    ) -> None: ...
