"""Reinforcement-learning environments at hundreds of millions of steps a second."""

from operant import _guard  # noqa: F401  (first: nothing compiled for another CPU may be loaded)

# isort: split
import typing as _typing
from importlib import import_module as _import_module

from operant import _compat, _families, _startup  # noqa: F401  (_families registers the ids)
from operant._version import __version__ as __version__

if _typing.TYPE_CHECKING:
    from operant import adapters as adapters
    from operant import board as board
    from operant import classic as classic
    from operant import engine as engine
    from operant import evaluation as evaluation
    from operant import kit as kit
    from operant import lattice as lattice
    from operant import learning as learning
    from operant import minigrid as minigrid
    from operant import mpe as mpe
    from operant import orbital as orbital
    from operant import planning as planning
    from operant import testing as testing
    from operant import toy_text as toy_text
    from operant import vector as vector
    from operant import wrappers as wrappers
    from operant._notebook import load_ipython_extension as load_ipython_extension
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
    from operant.evaluation import (
        CancelToken,
        Model,
        RandomModel,
        RunCancelled,
        RunHooks,
        RunOptions,
        RunResult,
        View,
        run,
    )
    from operant.kit import (
        ArithmeticWarning,
        CheckError,
        CheckReport,
        CompileError,
        check,
        extension,
        load,
        load_kernel,
    )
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

# These names and packages are imported on first use.
_NAMES = {
    "_notebook": "load_ipython_extension",
    "adapters": "AgentRows WorkerError aec_env emulate parallel_env puffer_env sb3_env",
    "engine": "ArgumentError BatchedEngine BatchError BatchResult BusyError Canvas ClosedError ConfigError Description "
    "EpisodeStats Kernel ObsEntry ObserveError ObsLeaf ObsMetadata ObsSpec ResetMask ResetNeededError Simulation "
    "StepError TooLargeError WorldConfig WorldMetrics batched",
    "evaluation": "CancelToken Model RandomModel RunCancelled RunHooks RunOptions RunResult View run",
    "kit": "ArithmeticWarning CheckError CheckReport CompileError check extension load load_kernel",
    "learning": "Policy Rollout TrainResult collect train",
    "vector": "MultiAgentVectorEnv VectorEnv list_envs make make_multi register",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_PACKAGES = (
    *("adapters", "engine", "evaluation", "kit", "learning", "planning", "testing", "vector", "wrappers"),
    *("board", "classic", "lattice", "minigrid", "mpe", "orbital", "toy_text"),
)

if not _typing.TYPE_CHECKING:  # which would take any misspelt name for one of these

    def __getattr__(name: str) -> object:
        if name not in _HOMES and name not in _PACKAGES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _startup.load_engine()  # a kernel would start from a module inside it, and might deadlock with another thread
        module = _import_module(f"{__name__}.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_PACKAGES})


_startup.start()
