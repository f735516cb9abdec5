"""The kernel contract and the engine that runs it."""

from operant._utils.modules import publish
from operant.engine._batched import BatchedEngine
from operant.engine._build_seed import build_rng
from operant.engine._catalog import Description
from operant.engine._commands.set_field import SetField
from operant.engine._commands.set_fields import SetFields
from operant.engine._exposed import Attribute
from operant.engine._marks import batched, is_batched
from operant.engine._mask import ResetMask
from operant.engine.canvas import Canvas
from operant.engine.config import WorldConfig
from operant.engine.errors import (
    ArgumentError,
    BatchError,
    BusyError,
    ClosedError,
    ConfigError,
    ObserveError,
    ResetNeededError,
    StepError,
    TooLargeError,
    UnknownArgumentError,
)
from operant.engine.kernel import Kernel
from operant.engine.observation import ObsEntry, ObsLeaf, ObsSpec, Pool
from operant.engine.records import BatchResult, EpisodeStats, ObsMetadata, Reason, Receipt, Simulation, WorldMetrics

__all__ = [
    "ArgumentError",
    "Attribute",
    "BatchError",
    "BatchResult",
    "BatchedEngine",
    "BusyError",
    "Canvas",
    "ClosedError",
    "ConfigError",
    "Description",
    "EpisodeStats",
    "Kernel",
    "ObsEntry",
    "ObsLeaf",
    "ObsMetadata",
    "ObsSpec",
    "ObserveError",
    "Pool",
    "Reason",
    "Receipt",
    "ResetMask",
    "ResetNeededError",
    "SetField",
    "SetFields",
    "Simulation",
    "StepError",
    "TooLargeError",
    "UnknownArgumentError",
    "WorldConfig",
    "WorldMetrics",
    "batched",
    "build_rng",
    "is_batched",
]

publish(__name__, globals(), __all__)
