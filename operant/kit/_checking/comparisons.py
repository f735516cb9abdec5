"""The checks that play two batches which must agree, bit for bit."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.trees import tree_map
from operant.engine import ArgumentError
from operant.engine.internal import Entry, Field, default_threads, differing_rows
from operant.kit._checking.outcomes import DECLARE_IT, Fault, Outcomes, Tested, Untested
from operant.kit._checking.trial import SEEDS, Trial, first_difference


def _brief(steps: int) -> int:
    return max(1, steps // 5)


def seeds(env: Entry, steps: int) -> Outcomes:
    if found := first_difference(Trial(env, SEEDS), Trial(env, SEEDS), steps):
        yield Fault(
            f"Two batches with the same seeds and actions disagree: {found}.",
            "Take random numbers only from the world's own generator, as `self.uniform` does, and not from rand(), "
            "NumPy or a clock. Do not change module-level variables, and assign each local before it is read.",
        )
    yield Tested()


def _other_value(field: Field) -> NDArray[Any]:
    """Values within the field's bounds that are, where those allow it, not the present ones."""
    low, high = (-np.inf if field.low is None else field.low), (np.inf if field.high is None else field.high)
    up, down = (np.clip(field.view.astype(float) + shift, low, high) for shift in (1, -1))
    return np.where(up != field.view, up, down).astype(field.dtype, casting="unsafe")


def reset(env: Entry, steps: int) -> Outcomes:
    fresh, used = Trial(env, SEEDS), Trial(env, SEEDS).skip(_brief(steps))
    while not used.episodes and used.steps < steps:
        used.skip(1)
    states = used.layout.of_kind("state")

    def left_by_reset() -> list[str]:
        used.engine.reset_all(SEEDS)
        return [f.name for f in states if differing_rows(fresh.layout.fields[f.name].view, f.view).any()]

    if not used.episodes:
        yield Untested(f"the reset after a finished episode, since none ended in {steps:,} steps")
    left = left_by_reset()
    with np.errstate(all="ignore"):
        for field in states:  # play alone may never have changed a field
            field.view[...] = _other_value(field)
    left += left_by_reset()
    used.steps = 0
    if left:
        names = list(dict.fromkeys(left))
        verb = "depends" if len(names) == 1 else "depend"
        yield Fault(
            f"After `reset`, {', '.join(names)} still {verb} on the previous episode.",
            "Write every part of every state field in `reset`, before reading it. "
            "Declare a value that never changes as a `parameter` or a `table`.",
        )
    elif found := first_difference(fresh, used, _brief(steps)):
        yield Fault(f"After a reset with the same seeds, a used batch differs from a new one: {found}.", DECLARE_IT)
    yield Tested()


def snapshots(env: Entry, steps: int) -> Outcomes:
    original = Trial(env, SEEDS)
    for played in 1, _brief(steps):
        restored = Trial(env, [seed + 1000 for seed in SEEDS])
        try:
            restored.engine.set_state(original.skip(played).engine.get_state())
        except ArgumentError as error:
            yield Fault(f"Its snapshot cannot be restored: {error}.", "Keep each state field within its bounds.")
            return
        restored.seeds, restored.steps = original.seeds, original.steps
        if found := first_difference(original, restored, _brief(steps)):
            yield Fault(
                f"A batch restored from a snapshot does not continue as the original: {found}.",
                f"The kernel keeps state outside its declared fields. {DECLARE_IT} Write every `output` in `observe`.",
            )
            return
    if original.layout.actions and not original.layout.needs_each_observation:
        yield from _unobserved_steps(env, _brief(steps))
    yield Tested()


def _unobserved_steps(env: Entry, steps: int) -> Outcomes:
    stepped, simulated, actions = Trial(env, SEEDS), Trial(env, SEEDS), []
    for _ in range(steps):
        actions.append(stepped.actions())
        stepped.step()
    simulated.engine.simulate(tree_map(lambda *each: np.stack(each), *actions))
    simulated.steps = steps
    returns = [trial.layout.internals["episode_return"].view for trial in (stepped, simulated)]
    found = "the return differs" if differing_rows(*returns).any() else first_difference(stepped, simulated, 0)
    if found:
        yield Fault(
            f"`simulate`, which observes only after its last step, disagrees with single steps: {found}.",
            "`step` reads something that `observe` writes, so do not pass `step_reads_outputs=False`.",
        )


def position(env: Entry, steps: int) -> Outcomes:
    for some in SEEDS[::-1], SEEDS[20:21], SEEDS[5:22]:
        if found := first_difference(Trial(env, SEEDS), Trial(env, some), _brief(steps)):
            yield Fault(
                f"A world behaves differently at another position in a batch of {len(some)}: {found}.",
                "Use `i`, `start` and `stop` only to index that world's own fields, and do not carry a local "
                "variable from one iteration of the loop to the next.",
            )
            return
    yield Tested()


def threads(env: Entry, steps: int) -> Outcomes:
    if default_threads() == 1:
        yield Untested("only one thread can run here")
        return
    many = range(2 * Trial(env, SEEDS[:1]).layout.tile_size + len(SEEDS))  # three tiles or more
    for count in 2, 3:
        threaded = Trial(env, many, threads=count)
        if found := first_difference(Trial(env, many), threaded, _brief(steps)):
            yield Fault(
                f"The results on one thread and on {count} threads disagree: {found}.",
                "Hooks run on several threads at once. Do not share a scratch array or a module-level variable "
                "between worlds: use locals, or a field with a row for each world.",
            )
            return
        if threaded.engine.threads == 1:
            yield Untested("it ran on one thread when asked for more")
            return
    yield Tested()
