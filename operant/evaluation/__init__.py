"""Scoring a policy over seeded episodes.

``operant.evaluation.spec`` describes a model's inputs, and ``operant.evaluation.cluster`` starts a local Ray.
"""

from operant._utils.modules import publish
from operant.evaluation._hooks import CancelToken, RunCancelled, RunContext, RunHooks, StepEvent
from operant.evaluation._inference.context import PredictContext, PredictContexts
from operant.evaluation._model import Model, RandomModel
from operant.evaluation._options import RunOptions, View
from operant.evaluation._result.comparison import Comparison, Difference
from operant.evaluation._result.episodes import EpisodeResult
from operant.evaluation._result.result import RunResult
from operant.evaluation._run import run

__all__ = [
    "CancelToken",
    "Comparison",
    "Difference",
    "EpisodeResult",
    "Model",
    "PredictContext",
    "PredictContexts",
    "RandomModel",
    "RunCancelled",
    "RunContext",
    "RunHooks",
    "RunOptions",
    "RunResult",
    "StepEvent",
    "View",
    "run",
]

publish(__name__, globals(), __all__)
