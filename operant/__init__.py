"""Reinforcement-learning environments at hundreds of millions of steps a second."""

from operant import _guard  # noqa: F401  (first: nothing compiled for another CPU may be loaded)

# isort: split
from operant import classic, lattice, orbital  # noqa: F401  (each registers its environments)
from operant.adapters import AgentRows, WorkerError, emulate, parallel_env, puffer_env, sb3_env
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
from operant.evaluation import CancelToken, Model, RandomModel, RunCancelled, RunHooks, RunOptions, RunResult, View, run
from operant.kit import CheckError, CheckReport, CompileError, check, extension, load, load_kernel
from operant.vector import MultiAgentVectorEnv, VectorEnv, list_envs, make, make_multi, register

__version__ = "0.1.0"

__all__ = [
    "AgentRows",
    "ArgumentError",
    "BatchError",
    "BatchResult",
    "BatchedEngine",
    "BusyError",
    "CancelToken",
    "Canvas",
    "CheckError",
    "CheckReport",
    "ClosedError",
    "CompileError",
    "ConfigError",
    "Description",
    "EpisodeStats",
    "Kernel",
    "Model",
    "MultiAgentVectorEnv",
    "ObsEntry",
    "ObsMetadata",
    "ObsSpec",
    "ObserveError",
    "RandomModel",
    "ResetMask",
    "ResetNeededError",
    "RunCancelled",
    "RunHooks",
    "RunOptions",
    "RunResult",
    "StepError",
    "TooLargeError",
    "VectorEnv",
    "View",
    "WorkerError",
    "WorldConfig",
    "WorldMetrics",
    "batched",
    "check",
    "emulate",
    "extension",
    "list_envs",
    "load",
    "load_kernel",
    "make",
    "make_multi",
    "parallel_env",
    "puffer_env",
    "register",
    "run",
    "sb3_env",
]
