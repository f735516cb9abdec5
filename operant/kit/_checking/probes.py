"""The checks that run a kernel. Each yields what is wrong and how to fix it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import first, subscript
from operant.engine import ArgumentError, StepError
from operant.engine.internal import Entry, Field, attribute_bytes, differing_rows, has_hook
from operant.kit._checking.trial import Record, Trial, first_difference

Faults = Iterator[tuple[str, str]]
Probe = Callable[[Entry, int], Faults]

SEEDS = range(100, 137)  # more than two vectors' worth, and a multiple of no vector's length

_DECLARE = "Keep whatever changes in a `self.state(...)` field, and temporaries in locals of the hook."
_WRITABLE = {
    "reset": ("state", "info", "output"),
    "step": ("state", "info", "output"),
    "observe": ("output", "info"),
    "derive": ("derived",),
}
_OBSERVE_WRITES = (
    "It may run any number of times, so it writes only `output` and `info` fields and draws nothing. "
    "Move that to `step` and `reset`."
)
_HOOKS_WRITE = (
    "Only `derive` writes derived fields, and nothing else. No hook writes a parameter, option, action or table. "
    "Use a local, or declare it with `self.state(...)`."
)


class _Columns(NamedTuple):
    """The bounds and the name of each column of the engine's observation."""

    low: NDArray[np.float32]
    high: NDArray[np.float32]
    names: list[str]


class _ValueRule(NamedTuple):
    name: str
    values: NDArray[Any]
    wanted: str  # nothing for an observation's bounds, which differ by column
    broken: NDArray[np.bool_]
    remedy: str


def _brief(steps: int) -> int:
    return max(1, steps // 5)


def memory(env: Entry, steps: int) -> Faults:
    """Reach as many indices as it can. A bounds-checked build reports the bad ones by itself."""
    for seeds, rough in (SEEDS, True), (SEEDS[:1], True), (SEEDS, False):
        trial = Trial(env, seeds, rough=rough)
        for _ in range(steps):
            with contextlib.suppress(StepError):  # no fault of memory; `values` reports it for allowed actions
                trial.step()
            trial.restart_ended()
    yield from ()


def values(env: Entry, steps: int) -> Faults:
    trial = Trial(env, SEEDS)
    found: dict[str, tuple[str, str]] = {}
    start = {name: array.copy() for name, array in trial.record().items()}
    moved = not trial.layout.action_spaces
    columns = _observation_columns(trial)
    for record in trial.play(steps):
        for name, array, wanted, bad, remedy in _value_rules(trial, record, columns):
            if name not in found and np.any(bad):
                row, *place = first(np.broadcast_to(bad, array.shape))
                label = name + subscript(tuple(place))
                if name == "the observation":
                    column = place[0]
                    label = columns.names[column]
                    wanted = wanted or f"within its space, from {columns.low[column]!s} to {columns.high[column]!s}"
                where = f"after {trial.steps} steps in the world seeded {trial.seeds[row]}"
                found[name] = f"{label} is {array[row, *place]!s} {where}, but must be {wanted}.", remedy
        if "the reward" in record and not moved:
            changed = (differing_rows(array, record[name]).any() for name, array in start.items())
            moved = any([*changed, record["the reward"].any(), record["terminated"].any()])
    yield from found.values()
    if not moved:
        yield "Stepping changes no field, pays no reward and ends nothing.", "Is the hook spelt `cdef void step`?"


def _observation_columns(trial: Trial) -> _Columns:
    lows: list[NDArray[Any]] = [np.zeros(0)]
    highs, names = lows.copy(), []
    for agent in trial.layout.agents:
        if agent in trial.layout.observations:
            space = trial.layout.observations[agent].space(trial.layout.fields)
            lows.append(space.low)
            highs.append(space.high)
            whose = f"{agent}'s " if trial.layout.multi_agent else ""
            names += [f"{whose}observation{subscript(index)}" for index in np.ndindex(space.shape)]
    with np.errstate(over="ignore"):
        low, high = (np.concatenate(bounds, axis=None).astype(np.float32) for bounds in (lows, highs))
    return _Columns(low, high, names)


def _value_rules(trial: Trial, record: Record, columns: _Columns) -> Iterator[_ValueRule]:
    for name in "the observation", "the reward":
        if name in record:
            remedy = "Look for a division by zero, a root or logarithm of a negative number, or unstable dynamics."
            yield _ValueRule(name, record[name], "finite", ~np.isfinite(record[name]), remedy)
    if (seen := record.get("the observation")) is not None:
        remedy = "Clip it, or widen the bounds. An episode's last observation must lie within them too."
        yield _ValueRule("the observation", seen, "", (seen < columns.low) | (seen > columns.high), remedy)
    for field in trial.layout.of_kind("state"):
        for wanted, bad in field.bound_faults(field.view).items():
            remedy = "Clip it, or widen the `low` and `high` of its declaration: snapshots are checked against them."
            yield _ValueRule(field.name, field.view, wanted, bad, remedy)
    for number, agent in enumerate(trial.layout.action_spaces):
        if (mask := trial.layout.action_mask(agent)) is not None:
            playing = trial.layout.internals["ended"].view == 0
            if departed := trial.layout.internals.get("departed"):
                playing &= departed.view[:, number] == 0
            allowed = np.count_nonzero(mask, axis=1)
            remedy = "Write the mask in `observe`, and end the episode, or allow a pass, when no move is left."
            yield _ValueRule("the number of allowed actions", allowed, "at least 1", playing & (allowed == 0), remedy)


def _arrays(trial: Trial) -> dict[str, tuple[str, NDArray[Any]]]:
    """The kind and the values of everything that a hook could write."""
    layout = trial.layout
    engine_fields = [field for name, field in layout.internals.items() if name in ("reward", "terminated", "leaving")]
    return {
        **{field.name: (field.kind, field.view) for field in layout.fields.values()},
        **{field.name: ("info", field.view) for field in engine_fields},
        **{f"the action of {agent}": ("action", field.view) for agent, field in layout.actions.items()},
        **{name: ("table", table[None]) for name, table in layout.tables.items() if table.size},
        "the random stream": ("state", layout.internals["stream"].view),
    }


def hooks(env: Entry, steps: int) -> Faults:
    """Call each hook for one world at a time, and see what else it wrote."""
    trial = Trial(env, SEEDS).skip(1)
    kernel, arrays = trial.engine.kernel, _arrays(trial)
    found: dict[tuple[str, str], tuple[str, str]] = {}
    for turn in range(min(steps, 40)):
        world = (7 * turn + 1) % len(SEEDS)
        for hook in "step", "observe", "reset", "derive":
            before = {name: array.copy() for name, (_, array) in arrays.items()}
            attributes = attribute_bytes(kernel)
            trial.scheduler.call_hook(hook, world)
            if attribute_bytes(kernel) != attributes:
                found[hook, ""] = f"`{hook}` writes a C attribute of the class, which all worlds share.", _DECLARE
            for name, (kind, array) in arrays.items():
                rows = np.flatnonzero(differing_rows(before[name], array))
                if rows.size and kind not in _WRITABLE[hook]:
                    problem = f"`{hook}` changes {name}" + ("." if " " in name else f", which is declared by `{kind}`.")
                    found[hook, name] = problem, (_OBSERVE_WRITES if hook == "observe" else _HOOKS_WRITE)
                elif (others := rows[rows != world]).size:
                    found[hook, name] = (
                        f"`{hook}` for world {world} writes {name} of world {others[0]}.",
                        "Index with the world's own number, in `for i in range(start, stop)`. It is the last index "
                        "of a shaped field, or the first with `world_major=True`.",
                    )
            for name, (kind, array) in arrays.items():
                if kind != "table":
                    array[...] = before[name]
            trial.scheduler.take_failures()
        trial.skip(1 + steps // 100)
    yield from found.values()


def seeds(env: Entry, steps: int) -> Faults:
    if found := first_difference(Trial(env, SEEDS), Trial(env, SEEDS), steps):
        yield (
            f"Two batches with the same seeds and actions disagree: {found}.",
            "Draw only through `self.uniform`, `self.normal` and `self.integer`, never from rand(), NumPy or a "
            "clock. Change no module-level variable, and give each local a value before it is read.",
        )


def _other_value(field: Field) -> NDArray[Any]:
    """Values within the field's bounds that are, where those allow it, not the present ones."""
    low, high = (-np.inf if field.low is None else field.low), (np.inf if field.high is None else field.high)
    up, down = (np.clip(field.view.astype(float) + shift, low, high) for shift in (1, -1))
    return np.where(up != field.view, up, down).astype(field.dtype, casting="unsafe")


def reset(env: Entry, steps: int) -> Faults:
    fresh, used = Trial(env, SEEDS), Trial(env, SEEDS).skip(_brief(steps))
    states = used.layout.of_kind("state")

    def left_by_reset() -> list[str]:
        used.engine.reset_all(SEEDS)
        return [f.name for f in states if differing_rows(fresh.layout.fields[f.name].view, f.view).any()]

    left = left_by_reset()
    with np.errstate(all="ignore"):
        for field in states:  # play alone may never have changed a field
            field.view[...] = _other_value(field)
    left += left_by_reset()
    used.steps = 0
    if left:
        yield (
            f"After `reset`, {', '.join(dict.fromkeys(left))} still depends on the episode before.",
            "Write every part of every state field in `reset`, before reading it. "
            "Something that never changes is a `parameter` or a `table`.",
        )
    elif found := first_difference(fresh, used, _brief(steps)):
        yield f"A used batch, reset to the same seeds, disagrees with a new one: {found}.", _DECLARE


def snapshots(env: Entry, steps: int) -> Faults:
    original = Trial(env, SEEDS)
    for played in 1, _brief(steps):
        restored = Trial(env, [seed + 1000 for seed in SEEDS])
        try:
            restored.engine.set_state(original.skip(played).engine.get_state())
        except ArgumentError as error:
            yield f"Its own snapshot is refused: {error}.", "Keep each state field within its declared bounds."
            return
        restored.seeds, restored.steps = original.seeds, original.steps
        if found := first_difference(original, restored, _brief(steps)):
            yield (
                f"A batch restored from a snapshot does not continue as the original: {found}.",
                f"Something outside the declared state is remembered. {_DECLARE} Write every `output` in `observe`.",
            )
            return


def position(env: Entry, steps: int) -> Faults:
    for some in SEEDS[::-1], SEEDS[20:21], SEEDS[5:22]:
        if found := first_difference(Trial(env, SEEDS), Trial(env, some), _brief(steps)):
            yield (
                f"A world behaves differently at another place in a batch of {len(some)}: {found}.",
                "Use `i`, `start` and `stop` only to index that world's own fields, and carry no local from one "
                "turn of the loop to the next.",
            )
            return


def threads(env: Entry, steps: int) -> Faults:
    many = range(2 * Trial(env, SEEDS[:1]).layout.tile_size + len(SEEDS))
    for count in 2, 3:
        if found := first_difference(Trial(env, many), Trial(env, many, threads=count), _brief(steps)):
            yield (
                f"One thread and {count} disagree: {found}.",
                "Hooks run on several threads at once. Share no scratch array or module-level variable between "
                "worlds: use locals, or a field with a row for each world.",
            )
            return


def render(env: Entry, steps: int) -> Faults:
    trial = Trial(env, SEEDS[:2])
    if not has_hook(trial.engine.kernel, "render"):
        return
    shapes = set()
    for world in 0, 1:
        frame = trial.skip(world).engine.kernel.render(world)
        is_array = isinstance(frame, np.ndarray)
        shapes.add(frame.shape if is_array else ())
        if not is_array or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or len(shapes) > 1:
            got = f"{frame.dtype} with shape {frame.shape}" if is_array else f"a {type(frame).__name__}"
            yield f"`render` returns {got}.", "Return uint8 of one shape, (height, width, 3), as `Canvas.frame` does."
            return


PROBES: dict[str, Probe] = {
    probe.__name__: probe for probe in (memory, values, hooks, seeds, reset, snapshots, position, threads, render)
}
