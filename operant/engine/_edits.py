"""Changes to a running engine that go beyond one field. An environment's attributes make them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._batched import BatchedEngine
from operant.engine._runtime.scheduler import Scheduler
from operant.engine._source import arguments_of
from operant.engine._state.field import Field, differing_rows
from operant.engine.config import Blueprint
from operant.engine.errors import ArgumentError
from operant.engine.kernel import layout_of

TICK = "tick"  # stands for a world's steps since its reset, where no field has that name
UNKNOWN = object()

Flags = NDArray[np.bool_]


def read_field(engine: BatchedEngine, name: str) -> NDArray[Any]:
    if name == TICK and name not in engine._layout.fields:
        return engine._scheduler.ticks()
    return engine._field(name).view


def write_fields(engine: BatchedEngine, values: Mapping[str, Any], chosen: Flags, *, resume: bool) -> None:
    """Write state fields, parameters and ticks together, or none of them.

    With ``resume``, a world that had ended goes on from its new state, unless it stands at its time limit.
    """
    scheduler, layout = engine._scheduler, engine._layout
    fields = {engine._field(name): value for name, value in values.items() if name != TICK or name in layout.fields}
    for field in fields:
        field.check_settable()
    with scheduler:
        ticks = _checked_ticks(scheduler, values[TICK], chosen) if len(fields) < len(values) else None
        kinds = scheduler.editor.set_fields(fields, chosen)
        if ticks is not None:
            layout.internals["episode_start"].view[...] = scheduler.clock - ticks
        if resume and (ticks is not None or "state" in kinds):
            _resume(scheduler, chosen)
        scheduler.take_in(kinds)
        if ticks is not None:
            started = scheduler.started
            scheduler.note_restored()
            scheduler.started = started


def _checked_ticks(scheduler: Scheduler, ticks: Any, chosen: Flags) -> NDArray[Any]:
    layout, present = scheduler.layout, scheduler.ticks()
    if layout.wrapping.repeats > 1:
        raise ArgumentError(f"the step count of {layout.name} cannot be set while its actions are repeated")
    high = (scheduler.limit or 2**62) - 1
    field = Field("state", "the step count", np.dtype(np.int64), (), layout.num_worlds, low=0, high=high)
    field.adopt(present)
    changed = chosen & (np.asarray(ticks) != present) if np.shape(ticks) in ((), present.shape) else chosen
    return field.merged(field.checked(ticks, changed), changed) if changed.any() else present


def _resume(scheduler: Scheduler, chosen: Flags) -> None:
    layout = scheduler.layout
    layout.internals["terminated"].view[chosen] = False
    if layout.truncations is not None:
        layout.truncations.view[chosen] = False
    layout.internals["ended"].view[chosen] = scheduler.truncated()[chosen]


def given_arguments(engine: BatchedEngine) -> dict[str, object]:
    """The arguments of the kernel's constructor, with ``UNKNOWN`` for a default that cannot be read."""
    blueprint = engine._layout.wrapping.kernel_blueprint or engine._blueprint
    defaults = arguments_of(blueprint.source, UNKNOWN) if isinstance(blueprint.source, type) else {}
    return {**defaults, **blueprint.params}


def rebuild(
    engine: BatchedEngine, params: Mapping[str, Any], limit: int | None, check: Callable[[BatchedEngine], object]
) -> None:
    """Give the engine a kernel that is built with these arguments too, and let its worlds go on as they stand.

    ``limit`` replaces the time limit, unless it is None. ``check`` sees the new engine first, and may refuse it.
    """
    old = engine._blueprint
    blueprint = replace(old, params={**old.params, **params}, max_episode_steps=limit or old.max_episode_steps)
    other = BatchedEngine.__new__(BatchedEngine)
    other._start(blueprint, 0, **engine._settings)
    check(other)
    stored, fresh = engine.__getstate__(), other.__getstate__()["state"]
    state = stored["state"] | {key: fresh[key] for key in ("max_episode_steps", "tables")}
    state |= _parameters_that_follow(old, blueprint)
    _fit_ticks(state, engine.max_episode_steps, other.max_episode_steps)
    other._restore(state, from_pickle=True)
    other._scheduler.started, other._scheduler.seeded = stored["started"], stored["seeded"]
    vars(engine).update(vars(other))


def _parameters_that_follow(old: Blueprint, new: Blueprint) -> dict[str, NDArray[Any]]:
    """A constructor may compute a parameter from the argument that has changed."""
    before, after = layout_of(old.build()).fields, layout_of(new.build()).of_kind("parameter")
    return {
        f"field/{field.name}": field.view
        for field in after
        if field.name in before
        and field.view.shape == before[field.name].view.shape
        and differing_rows(field.view, before[field.name].view).any()
    }


def _fit_ticks(state: dict[str, Any], old: int | None, new: int | None) -> None:
    """A world at the old limit stays truncated, and one that is past the new limit has one step left."""
    ticks = state["engine/tick"]
    if new is not None and new != old:
        state["engine/tick"] = np.where(ticks == old, new, np.minimum(ticks, new - 1))
