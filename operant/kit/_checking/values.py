"""The check of what a caller sees: observations, rewards, state, masks and turns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant._utils.spaces import Bounds
from operant._utils.validation import first, subscript
from operant.engine.internal import Entry, Layout, differing_rows
from operant.kit._checking.outcomes import Fault, Outcomes, Played, Tested, Untested
from operant.kit._checking.trial import SEEDS, Record, Trial, leaf_names, observed_trees, when_and_where


class _Rule(NamedTuple):
    name: str
    values: NDArray[Any]
    wanted: str | Bounds  # what the values must be, in words, or the bounds of their space
    broken: NDArray[np.bool_]
    remedy: str

    def fault(self, trial: Trial) -> Fault:
        row, *place = first(np.broadcast_to(self.broken, self.values.shape))
        wanted = self.wanted
        if not isinstance(wanted, str):
            wanted = "within its space, from {!s} to {!s}".format(*(bound[*place] for bound in wanted))
        label = self.name.replace("the observation", "observation") + subscript(tuple(place))
        return Fault(
            f"{label} is {self.values[row, *place]!s} {when_and_where(trial.steps, trial.seeds[row])}, "
            f"but must be {wanted}.",
            self.remedy,
        )


def values(env: Entry, steps: int) -> Outcomes:
    trial = Trial(env, SEEDS)
    found: dict[str, Fault] = {}
    start = {name: array.copy() for name, array in trial.record().items()}
    moved = not trial.layout.action_spaces
    spaces = _leaf_bounds(trial.layout)
    for record in trial.play(steps):
        for rule in *_state_rules(trial.layout), *_observation_rules(record, spaces), *_agent_rules(trial.layout):
            if rule.name not in found and np.any(rule.broken):
                found[rule.name] = rule.fault(trial)
        if "the reward" in record and not moved:
            changed = (differing_rows(array, record[name]).any() for name, array in start.items())
            moved = any([*changed, record["the reward"].any(), record["terminated"].any()])
    yield from found.values()
    if not moved:
        yield Fault(
            "Stepping changes no field, gives no reward and ends no episode.",
            "Make sure that the hook is declared as `cdef void step`, and that it writes to the fields.",
        )
    if not trial.episodes:
        yield Untested(f"an episode's last step and the reset after it, since none ended in {steps:,} steps")
    if trial.scheduler.commands is not None:
        yield Untested("commands, since random play sends none")
    yield Played(
        f"Random play: {len(SEEDS)} worlds for {steps:,} steps, in which {trial.terminations:,} episodes terminated "
        f"and {trial.episodes - trial.terminations:,} reached the time limit."
    )
    yield Tested()


def _leaf_bounds(layout: Layout) -> dict[str, Bounds]:
    return {
        leaf: bounds
        for name, tree in observed_trees(layout).items()
        for leaf, bounds in zip(leaf_names(name, tree), tree.each(lambda part: part.bounds(layout.fields)), strict=True)
    }


def _observation_rules(record: Record, spaces: dict[str, Bounds]) -> Iterator[_Rule]:
    for name in *spaces, "the reward":
        if name in record:
            remedy = "Look for a division by zero, a root or logarithm of a negative number, or unstable dynamics."
            yield _Rule(name, record[name], "finite", ~np.isfinite(record[name]), remedy)
    for name, (low, high) in spaces.items():
        remedy = "Clip it, or widen the bounds. An episode's last observation must lie within them too."
        yield _Rule(name, record[name], (low, high), (record[name] < low) | (record[name] > high), remedy)


def _state_rules(layout: Layout) -> Iterator[_Rule]:
    for field in layout.of_kind("state"):
        remedy = "Clip it, or widen the `low` and `high` of its declaration: snapshots are checked against them."
        if field is layout.turns:
            remedy = "It must hold the index of an agent, even after the game is over."
        for wanted, broken in field.bound_faults(field.view).items():
            yield _Rule(field.name, field.view, wanted, broken, remedy)


def _agent_rules(layout: Layout) -> Iterator[_Rule]:
    running, departed = layout.internals["ended"].view == 0, layout.internals.get("departed")
    for number, agent in enumerate(layout.action_spaces):
        asked = running if layout.turns is None else running & (layout.turns.view == number)
        if departed is not None:
            gone = departed.view[:, number] != 0
            if layout.turns is not None:
                remedy = "Record in a state field which agents have left, and skip them when you pass the turn."
                yield _Rule(layout.turns.name, layout.turns.view, "an agent that has not left", asked & gone, remedy)
            asked = asked & ~gone
        if (mask := layout.action_mask(agent)) is not None:
            allowed = np.count_nonzero(mask, axis=1)
            remedy = "Write the mask in `observe`, and end the episode, or allow a pass, when no move is left."
            yield _Rule("the number of allowed actions", allowed, "at least 1", asked & (allowed == 0), remedy)
