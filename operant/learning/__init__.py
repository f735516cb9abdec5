"""Policies that are evaluated in compiled code, rollouts of them, and PPO."""

from operant._utils.modules import publish
from operant.learning._collect import collect
from operant.learning._errors import NotFiniteError
from operant.learning._policy import Policy
from operant.learning._rollout import Rollout
from operant.learning._settings import Settings
from operant.learning._train import train
from operant.learning._train_result import TrainResult
from operant.learning._train_state import TrainState

__all__ = [
    "NotFiniteError",
    "Policy",
    "Rollout",
    "Settings",
    "TrainResult",
    "TrainState",
    "collect",
    "train",
]

publish(__name__, globals(), __all__)
