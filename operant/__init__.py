"""Reinforcement-learning environments at hundreds of millions of steps a second."""

from operant import _guard  # noqa: F401  (first: nothing compiled for another CPU may be loaded)

# isort: split
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

# _families and classic register their environments.
from operant import _compat, _families, _notebook, classic, testing, wrappers  # noqa: F401
from operant._notebook import load_ipython_extension as load_ipython_extension
from operant._version import __version__ as __version__
from operant.adapters import AgentRows, WorkerError, aec_env, emulate, parallel_env, puffer_env, sb3_env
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
    ObsLeaf,
    ObsMetadata,
    ObsSpec,
    ResetMask,
    ResetNeededError,
    Simulation,
    StepError,
    TooLargeError,
    WorldConfig,
    WorldMetrics,
    batched,
)
from operant.evaluation import CancelToken, Model, RandomModel, RunCancelled, RunHooks, RunOptions, RunResult, View, run
from operant.kit import ArithmeticWarning, CheckError, CheckReport, CompileError, check, extension, load, load_kernel
from operant.learning import Policy, Rollout, TrainResult, collect, train
from operant.vector import MultiAgentVectorEnv, VectorEnv, list_envs, make, make_multi, register

__all__ = [
    "AgentRows",
    "ArgumentError",
    "ArithmeticWarning",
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
    "ObsLeaf",
    "ObsMetadata",
    "ObsSpec",
    "ObserveError",
    "Policy",
    "RandomModel",
    "ResetMask",
    "ResetNeededError",
    "Rollout",
    "RunCancelled",
    "RunHooks",
    "RunOptions",
    "RunResult",
    "Simulation",
    "StepError",
    "TooLargeError",
    "TrainResult",
    "VectorEnv",
    "View",
    "WorkerError",
    "WorldConfig",
    "WorldMetrics",
    "aec_env",
    "batched",
    "check",
    "collect",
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
    "train",
]

_LAZY_PACKAGES = ("board", "lattice", "minigrid", "mpe", "orbital", "planning", "toy_text")


def __getattr__(name: str) -> _ModuleType:
    if name in _LAZY_PACKAGES:
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_PACKAGES})


_notebook.add_magic_if_in_ipython()
