"""The check that only the agent to play acts."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import Entry, differing_rows, has_hook
from operant.kit._checking.outcomes import Fault, Outcomes, Tested, Untested
from operant.kit._checking.trial import SEEDS, Record, Trial, random_actions, when_and_where
from operant.kit._checking.writes import writable_arrays


def turns(env: Entry, steps: int) -> Outcomes:
    """The engine replaces the actions of waiting agents, so this calls the `step` hook directly."""
    trial = Trial(env, SEEDS)
    layout = trial.layout
    if layout.turns is None:
        return
    movers = set()
    for _ in range(min(steps, 100)):
        to_play, actions = layout.turns.view.copy(), trial.actions()
        movers |= set(to_play.tolist())
        usual = _stepped(trial, actions)
        others = random_actions(layout, trial.seeds + 1000, trial.steps, rough=True)
        for number, agent in enumerate(layout.agents):
            changed = actions[agent].copy()
            changed[to_play != number] = others[agent][to_play != number]
            for name, values in _stepped(trial, actions | {agent: changed}).items():
                if (rows := np.flatnonzero(differing_rows(usual[name], values))).size:
                    yield Fault(
                        f"The action of {agent} changes {name} on the turn of {layout.agents[to_play[rows[0]]]}, "
                        f"{when_and_where(trial.steps, trial.seeds[rows[0]])}.",
                        "Read only the current agent's action, `self.action[self.to_play[i], i]`, then pass the turn.",
                    )
                    return
        trial.skip(1)
    if idle := [agent for number, agent in enumerate(layout.agents) if number not in movers]:
        yield Untested(f"the turns of {', '.join(idle)}, which never came")
    if any(has_hook(trial.engine.kernel, name) for name in ("before_step", "after_step")):
        yield Untested("which actions the Python callbacks read")
    yield Tested()


def _stepped(trial: Trial, actions: dict[str, NDArray[Any]]) -> Record:
    """What `step` writes when it sees all these actions. The worlds are then put back."""
    arrays = {name: array for name, (kind, array) in writable_arrays(trial).items() if kind not in ("table", "action")}
    before = {name: array.copy() for name, array in arrays.items()}
    for agent, values in actions.items():
        trial.layout.actions[agent].view[...] = values
    for world in range(len(trial.seeds)):
        trial.scheduler.call_hook("step", world)
    trial.scheduler.take_failures()
    after = {name: array.copy() for name, array in arrays.items()}
    for name, array in arrays.items():
        array[...] = before[name]
    return after
