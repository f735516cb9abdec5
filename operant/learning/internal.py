"""What Operant's other packages may use of learning. It is not public."""

from operant.learning._collect import make_player, uniform_player
from operant.learning._files.tensor_file import unreadable
from operant.learning._playing.bound_policy import BoundPolicy
from operant.learning._playing.player import (
    Lineup,
    Player,
    agents_of,
    is_by_agent,
    policies_for,
    spaces_of,
    takes_turns,
)
from operant.learning._playing.random_play import RandomPlay
from operant.learning._ppo.roles import RANDOM
from operant.learning._run.checkpoint import EXPERIMENT_FIELDS, Problem
from operant.learning._run.environments import is_batch, open_batch, wrapping_of
from operant.learning._run.folder import (
    ANIMATION,
    CHECKPOINT,
    CURVE,
    check_unused,
    created,
    load_lineup,
    load_policies,
    locked,
    read_run,
    run_files,
)
from operant.learning._run.history import VS_RANDOM, return_columns, write_csv
from operant.learning._run.params import StoredParam, resumed_params
from operant.learning._run.preparation import TrainRequest, prepared
from operant.learning._run.role_arguments import asked_roles
from operant.learning._run.settings_file import read_versioned_json
from operant.learning._run.trainer import Trainer
from operant.learning._settings import choose_settings

__all__ = [
    "ANIMATION",
    "CHECKPOINT",
    "CURVE",
    "EXPERIMENT_FIELDS",
    "RANDOM",
    "VS_RANDOM",
    "BoundPolicy",
    "Lineup",
    "Player",
    "Problem",
    "RandomPlay",
    "StoredParam",
    "TrainRequest",
    "Trainer",
    "agents_of",
    "asked_roles",
    "check_unused",
    "choose_settings",
    "created",
    "is_batch",
    "is_by_agent",
    "load_lineup",
    "load_policies",
    "locked",
    "make_player",
    "open_batch",
    "policies_for",
    "prepared",
    "read_run",
    "read_versioned_json",
    "resumed_params",
    "return_columns",
    "run_files",
    "spaces_of",
    "takes_turns",
    "uniform_player",
    "unreadable",
    "wrapping_of",
    "write_csv",
]
