"""Reinforcement-learning environments at hundreds of millions of steps a second."""

from operant import _guard  # noqa: F401  (first: nothing compiled for another CPU may be loaded)

# isort: split
from operant import adapters, classic, engine, evaluation, lattice, orbital, vector  # noqa: F401  (each registers its environments)
from operant.adapters import *  # noqa: F403
from operant.engine import *  # noqa: F403
from operant.evaluation import *  # noqa: F403
from operant.kit import CheckError, CheckReport, CompileError, check, extension, load
from operant.vector import *  # noqa: F403

__version__ = "0.1.0"

__all__ = ["CheckError", "CheckReport", "CompileError", "check", "extension", "load"]
__all__ += adapters.__all__
__all__ += engine.__all__
__all__ += evaluation.__all__
__all__ += vector.__all__
