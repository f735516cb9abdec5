"""What Operant's other packages may use of learning. It is not public."""

from operant.learning._bound_policy import BoundPolicy
from operant.learning._collect import make_player, uniform_player
from operant.learning._environments import is_batch, open_batch, wrapping_of
from operant.learning._history import return_columns
from operant.learning._player import Player, agents_of, is_by_agent, policies_for, spaces_of, takes_turns
from operant.learning._preparation import TrainRequest, prepared
from operant.learning._run_folder import ANIMATION, created, load_policies, read_run, run_files
from operant.learning._train_result import Policies
from operant.learning._trainer import Trainer

__all__ = [
    "ANIMATION",
    "BoundPolicy",
    "Player",
    "Policies",
    "TrainRequest",
    "Trainer",
    "agents_of",
    "created",
    "is_batch",
    "is_by_agent",
    "load_policies",
    "make_player",
    "open_batch",
    "policies_for",
    "prepared",
    "read_run",
    "return_columns",
    "run_files",
    "spaces_of",
    "takes_turns",
    "uniform_player",
    "wrapping_of",
]
