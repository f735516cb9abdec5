"""Reinforcement-learning environments at hundreds of millions of steps a second."""

from operant import _guard  # noqa: F401  (first: nothing compiled for another CPU may be loaded)

# isort: split
from operant import classic, lattice, orbital  # noqa: F401  (each registers its environments)
from operant.adapters import parallel_env
from operant.engine import (
    ArgumentError,
    BatchedEngine,
    BatchError,
    BatchResult,
    BusyError,
    Canvas,
    ClosedError,
    ConfigError,
    Description,
    EpisodeStats,
    Kernel,
    ObsEntry,
    ObserveError,
    ObsMetadata,
    ObsSpec,
    ResetMask,
    ResetNeededError,
    StepError,
    TooLargeError,
    WorldConfig,
    WorldMetrics,
    batched,
)
from operant.kit import CheckError, CheckReport, CompileError, check, extension, load
from operant.vector import MultiAgentVectorEnv, VectorEnv, list_envs, make, make_multi, register

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BatchError",
    "BatchResult",
    "BatchedEngine",
    "BusyError",
    "Canvas",
    "CheckError",
    "CheckReport",
    "ClosedError",
    "CompileError",
    "ConfigError",
    "Description",
    "EpisodeStats",
    "Kernel",
    "MultiAgentVectorEnv",
    "ObsEntry",
    "ObsMetadata",
    "ObsSpec",
    "ObserveError",
    "ResetMask",
    "ResetNeededError",
    "StepError",
    "TooLargeError",
    "VectorEnv",
    "WorldConfig",
    "WorldMetrics",
    "batched",
    "check",
    "extension",
    "list_envs",
    "load",
    "make",
    "make_multi",
    "parallel_env",
    "register",
]
