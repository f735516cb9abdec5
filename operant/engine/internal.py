"""What Operant's other packages may use of the engine. It is not public, so the families may not."""

from operant._ids import CarriedId, LazyEntry, Original, full_id
from operant.engine._attributes import attribute_bytes, is_compiled
from operant.engine._batched import blueprint_of, engine_like, scheduler_of, simulate
from operant.engine._build_seed import building_with
from operant.engine._catalog import (
    ENTRIES,
    Entry,
    EnvLike,
    OneSide,
    Source,
    family_of,
    is_registered,
    look_up,
    whole_game,
)
from operant.engine._edits import TICK, UNKNOWN, given_arguments, read_field, rebuild, write_fields
from operant.engine._exposed import Argument, Exposed, OfKernel
from operant.engine._mistakes import has_callbacks
from operant.engine._observe.compile import Observation, field_plan, flag_plan
from operant.engine._observe.plan import Plan
from operant.engine._observe.tree import ObservationTree
from operant.engine._plugins import PLUGINS
from operant.engine._runtime.actions import actions_by_agent
from operant.engine._runtime.outputs import Mode, Outputs
from operant.engine._runtime.pool import ArrayPool, substitutes
from operant.engine._runtime.scheduler import Scheduler
from operant.engine._runtime.sources import ActionSource, RandomActions
from operant.engine._runtime.threads import default_threads
from operant.engine._runtime.wrappers import BatchWrapper, TileWrapper
from operant.engine._simulation import Observer
from operant.engine._source import defaults_of
from operant.engine._state.field import Field, differing_rows, find_field
from operant.engine._state.layout import Layout
from operant.engine._state.plain import decode as decode_plain
from operant.engine._state.plain import encode as encode_plain
from operant.engine._state.raw import RawState, RawWorld, is_raw
from operant.engine._state.totals import episode_stats
from operant.engine._state.wrapping import WRAPPER_OUTPUT, WRAPPER_STATE, Wrapping
from operant.engine._streams import read_streams, streams_from, write_streams
from operant.engine.config import common_source, same_value
from operant.engine.kernel import has_hook, layout_of, member_of

__all__ = [
    "ENTRIES",
    "PLUGINS",
    "TICK",
    "UNKNOWN",
    "WRAPPER_OUTPUT",
    "WRAPPER_STATE",
    "ActionSource",
    "Argument",
    "ArrayPool",
    "BatchWrapper",
    "CarriedId",
    "Entry",
    "EnvLike",
    "Exposed",
    "Field",
    "Layout",
    "LazyEntry",
    "Mode",
    "Observation",
    "ObservationTree",
    "Observer",
    "OfKernel",
    "OneSide",
    "Original",
    "Outputs",
    "Plan",
    "RandomActions",
    "RawState",
    "RawWorld",
    "Scheduler",
    "Source",
    "TileWrapper",
    "Wrapping",
    "actions_by_agent",
    "attribute_bytes",
    "blueprint_of",
    "building_with",
    "common_source",
    "decode_plain",
    "default_threads",
    "defaults_of",
    "differing_rows",
    "encode_plain",
    "engine_like",
    "episode_stats",
    "family_of",
    "field_plan",
    "find_field",
    "flag_plan",
    "full_id",
    "given_arguments",
    "has_callbacks",
    "has_hook",
    "is_compiled",
    "is_raw",
    "is_registered",
    "layout_of",
    "look_up",
    "member_of",
    "read_field",
    "read_streams",
    "rebuild",
    "same_value",
    "scheduler_of",
    "simulate",
    "streams_from",
    "substitutes",
    "whole_game",
    "write_fields",
    "write_streams",
]
