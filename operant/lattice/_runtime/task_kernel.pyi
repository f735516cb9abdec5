from collections.abc import Callable, Sequence

from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._descriptions.task import LatticeTask
from operant.lattice._runtime.lattice_kernel import LatticeKernel

class TaskKernel(LatticeKernel):
    def __init__(self, num_worlds: int, task: LatticeTask, lattices: Sequence[Lattice], skipped: int) -> None: ...
    @property
    def after_step(self) -> Callable[..., None] | None: ...  # type: ignore[override]
