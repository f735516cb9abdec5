from typing import final

from operant.lattice._runtime.task_kernel import TaskKernel

@final
class InteractionKernel(TaskKernel): ...
