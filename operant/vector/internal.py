"""What Operant's other packages may use of the vector interface. It is not public, so the families may not."""

from operant.vector._backend import EngineBackend
from operant.vector._base import MODES, Backend, Step, VectorBase, autoreset_mode_of, backend_of
from operant.vector._engine_env import EngineEnv, SingleEnv, engine_backend_of
from operant.vector._exposed import add_exposed
from operant.vector._multi import make_either
from operant.vector._options import options_by_world
from operant.vector._registry import mark_as_port

__all__ = [
    "MODES",
    "Backend",
    "EngineBackend",
    "EngineEnv",
    "SingleEnv",
    "Step",
    "VectorBase",
    "add_exposed",
    "autoreset_mode_of",
    "backend_of",
    "engine_backend_of",
    "make_either",
    "mark_as_port",
    "options_by_world",
]
