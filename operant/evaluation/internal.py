"""What the command line needs of this package, beyond its public API."""

from operant.evaluation._options import as_view
from operant.evaluation._result.formats import result_suffix
from operant.evaluation._result.result import printable
from operant.evaluation._rollout.sources import AgentsError

__all__ = ["AgentsError", "as_view", "printable", "result_suffix"]
