"""What Operant's other packages may use of the vector interface. It is not public, so the families may not."""

from operant.vector._backend import EngineBackend
from operant.vector._base import MODES, Step, VectorBase, autoreset_mode_of, backend_of
from operant.vector._engine_env import EngineEnv, SingleEnv, engine_backend_of
from operant.vector._engines import engine_of, not_native
from operant.vector._exposed import WorldAttributes
from operant.vector._multi import make_either
from operant.vector._options import options_by_world
from operant.vector._seeding import Seeded, reset_single
from operant.vector._spec import Specified, replace_limit
from operant.vector._world_calls import call_worlds, read_worlds, refuse_batch_method, write_worlds

__all__ = [
    "MODES",
    "EngineBackend",
    "EngineEnv",
    "Seeded",
    "SingleEnv",
    "Specified",
    "Step",
    "VectorBase",
    "WorldAttributes",
    "autoreset_mode_of",
    "backend_of",
    "call_worlds",
    "engine_backend_of",
    "engine_of",
    "make_either",
    "not_native",
    "options_by_world",
    "read_worlds",
    "refuse_batch_method",
    "replace_limit",
    "reset_single",
    "write_worlds",
]
