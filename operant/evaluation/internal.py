"""What the command line needs of this package, beyond its public API."""

from operant.evaluation._inference.bound import refuse_emulated
from operant.evaluation._options import as_view
from operant.evaluation._result.formats import result_suffix
from operant.evaluation._runner.ray_tasks import Finished, RayTasks, chosen_wait
from operant.evaluation._viewer.progress import on_terminal, terminal_size

__all__ = [
    "Finished",
    "RayTasks",
    "as_view",
    "chosen_wait",
    "on_terminal",
    "refuse_emulated",
    "result_suffix",
    "terminal_size",
]
