"""``simulate``: a table of actions, played by tiles that run ahead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.actions import invalid_action
from operant._utils.spaces import action_bounds, idle_action
from operant._utils.validation import Real, must_be
from operant.engine._observe.compile import field_plan
from operant.engine._observe.plan import Plan
from operant.engine._runtime.outputs import Mode, Outputs
from operant.engine._runtime.playback import ActionTable
from operant.engine._runtime.scheduler import Scheduler
from operant.engine._state.field import find_field
from operant.engine._state.layout import Layout
from operant.engine._state.rollback import Rollback
from operant.engine.arguments import real_array
from operant.engine.errors import ArgumentError
from operant.engine.records import Simulation

_GAMMA = Real(0, 1)


class Observer:
    """Every agent's observations, nested as an environment gives them. Use it with the scheduler's lock held."""

    def __init__(self, scheduler: Scheduler) -> None:
        layout = scheduler.layout
        self._scheduler, self._trees = scheduler, layout.observations
        if any(part.lacks_centre for tree in self._trees.values() for part in tree.parts(layout.fields)):
            self._trees = {}
        self._names: dict[str, list[str]] = {}
        self.plans: dict[str, Plan] = {}
        for agent, tree in self._trees.items():
            plans = {f"observation/{agent}/{k}": plan for k, plan in enumerate(tree.plans(layout.fields))}
            self._names[agent] = list(plans)
            self.plans |= plans
        self._outputs = Outputs(layout, self.plans)

    def nest(self, outputs: Outputs) -> dict[str, Any]:
        """By agent, from outputs that have ``plans``."""
        trees = self._trees.items()
        return {agent: tree.nest([outputs[name].array for name in self._names[agent]]) for agent, tree in trees}

    def observe(self) -> dict[str, Any]:
        self._scheduler.observe(self._outputs)
        return self.nest(self._outputs)


class Simulator:
    """One engine's memory for ``simulate``. Use it with the scheduler's lock held."""

    def __init__(self, scheduler: Scheduler) -> None:
        layout = scheduler.layout
        if not layout.actions:
            raise ArgumentError(f"simulate plays actions, but {layout.name} takes none. Use step_all.")
        self._scheduler, self._layout, self._threads = scheduler, layout, scheduler.max_threads
        self._table, self._observer = ActionTable(layout, self._threads), Observer(scheduler)
        self._plain_outputs: Outputs | None = None  # for the latest number of steps, with nothing recorded

    def is_outdated(self) -> bool:
        return self._threads != self._scheduler.max_threads

    def run(self, actions: object, gamma: float, record: Iterable[str], by_agent: bool) -> Simulation:
        scheduler, layout = self._scheduler, self._layout
        gamma, names = _GAMMA.check(gamma, "gamma", ArgumentError), self._checked_names(record)
        arrays = _actions_by_agent(actions, layout, by_agent)
        outputs = self._outputs(len(arrays[0]), names)
        starts = layout.internals["episode_start"].view
        lengths, clock = starts.astype(np.int64), scheduler.clock
        returns = self._play(arrays, outputs, gamma)
        lengths -= starts  # a tick is the clock less the start, and either may have moved
        if scheduler.clock != clock:
            lengths += scheduler.clock - clock

        terminated, truncated = outputs.terminated.array, outputs.truncated.array
        observations = self._observer.observe() if names else self._observer.nest(outputs)
        recorded = {name: self._recorded(name, outputs, by_agent) for name in names}
        if by_agent:
            departed = np.zeros(returns.shape, bool) if outputs.departed is None else outputs.departed.array
            rows = returns, departed | terminated, np.tile(truncated, (len(returns), 1))
            totals, ends, cuts = (dict(zip(layout.agents, each, strict=True)) for each in rows)
            result = Simulation(totals, lengths, ends, cuts, observations or None, recorded)
        else:
            result = Simulation(
                returns[0], lengths, terminated, truncated, observations.get(layout.agents[0]), recorded
            )
        scheduler.raise_failures(result)
        return result

    def _recorded(self, name: str, outputs: Outputs, by_agent: bool) -> Any:
        if name in self._layout.fields:
            return outputs[f"field/{name}"].array
        if name == "reward":
            values = dict(zip(self._layout.agents, outputs.reward.array.swapaxes(0, 1), strict=True))
        else:
            values = self._observer.nest(outputs)
        return values if by_agent else values[self._layout.agents[0]]

    def _checked_names(self, record: Iterable[str]) -> list[str]:
        if not hasattr(record, "__iter__"):
            raise ArgumentError(must_be("record", "the names of fields", record))
        names = [record] if isinstance(record, str) else list(record)
        for name in names:
            if not isinstance(name, str):
                raise ArgumentError(must_be("each of record", "the name of a field", name))
            if name != "reward" and not (name == "observations" and self._observer.plans):
                try:
                    find_field(self._layout.fields, name)
                except KeyError as error:
                    raise ArgumentError(f'{error.args[0]} record also takes "reward" and "observations".') from None
        return names

    def _outputs(self, steps: int, names: list[str]) -> Outputs:
        layout = self._layout
        if not names:
            if self._plain_outputs is None or self._plain_outputs.steps != steps:
                self._plain_outputs = Outputs(layout, self._observer.plans, by_agent=True, steps=steps)
            return self._plain_outputs
        plans = {f"field/{name}": field_plan(layout.fields[name]) for name in names if name in layout.fields}
        others = set(names) - set(layout.fields)
        if "observations" in others:
            plans |= self._observer.plans
        layout.check_memory(steps * (sum(plan.row_bytes for plan in plans.values()) + 4 * len(layout.agents)))
        return Outputs(layout, plans, by_agent=True, steps=steps, recorded=[*plans, *(others & {"reward"})])

    def _play(self, arrays: list[NDArray[Any]], outputs: Outputs, gamma: float) -> NDArray[np.float64]:
        scheduler = self._scheduler
        try:
            if not self._table.bind(arrays):
                if self._layout.turns is None:
                    self._refuse(arrays, None)
                self._check_movers(arrays)
            returns = scheduler.run_ahead(self._table, outputs, Mode.HOLD, gamma)
        finally:
            refused = self._table.release()
        if refused is not None:
            raise ArgumentError("the actions were changed by another thread while they were being played")
        return returns

    def _check_movers(self, arrays: list[NDArray[Any]]) -> None:
        """Only the mover's action must be valid. To find each step's mover, play the actions and undo that."""
        scheduler, layout = self._scheduler, self._layout
        assert layout.turns is not None
        rollback, clock = Rollback(scheduler.table, scheduler.totals), scheduler.clock
        rollback.save()
        first = layout.turns.view.copy()
        steps = len(arrays[0])
        outputs = Outputs(layout, {"to_play": field_plan(layout.turns)}, steps=steps, recorded=["to_play"])
        try:
            scheduler.run_ahead(self._table, outputs, Mode.HOLD)
        finally:
            rollback.restore()
            layout.internals["episode_start"].view[...] += scheduler.clock - clock
            layout.watched.keep(True)
            started = scheduler.started
            scheduler.note_restored()
            scheduler.started = started
        if (step := self._table.release()) is not None:
            movers = np.vstack([first, outputs["to_play"].array[:step]])
            self._refuse([array[: step + 1] for array in arrays], movers)
        self._table.bind(arrays)

    def _refuse(self, arrays: list[NDArray[Any]], movers: NDArray[Any] | None) -> None:
        """Raise for the first invalid action that counts, if there is one."""
        layout = self._layout
        for number, (agent, values) in enumerate(zip(layout.agents, arrays, strict=True)):
            space, field = layout.action_spaces[agent], layout.actions[agent]
            if movers is not None:
                counts = (movers == number).reshape(*movers.shape, *[1] * len(field.shape))
                values = np.where(counts, values, idle_action(space))
            label = f"actions[{agent!r}]" if layout.multi_agent else "actions"
            bounds = action_bounds(space)
            if message := invalid_action(values, label, field.shape, field.dtype, bounds, layout.name, list_two=True):
                raise ArgumentError(message)


def _actions_by_agent(actions: object, layout: Layout, by_agent: bool) -> list[NDArray[Any]]:
    """Each agent's actions, in the layout's order, with checked shapes."""
    agents, shapes = layout.agents, [field.shape for field in layout.actions.values()]
    if not by_agent:
        given = [real_array(actions, "actions")]
    elif isinstance(actions, Mapping):
        if set(actions) != set(agents):
            raise ArgumentError(f"actions must have the keys {list(agents)}, but has {list(actions)!r:.200}")
        given = [real_array(actions[agent], f"actions[{agent!r}]") for agent in agents]
    else:
        array = real_array(actions, "actions")
        one_mover = layout.turns is not None or len(agents) == 1
        if one_mover and array.ndim == layout.shared_action_ndim(leading_axes=2):
            given = [array] * len(agents)  # each mover's
        elif array.shape[2:3] == (len(agents),):
            given = list(np.moveaxis(array, 2, 0))
        else:
            raise ArgumentError(
                f"actions must be a dict by agent, or an array whose axes are time, world and the {len(agents)} "
                f"agents, but the shape is {array.shape}"
            )
    for agent, array, shape in zip(agents, given, shapes, strict=True):
        if array.shape[1:] != (layout.num_worlds, *shape) or not 0 < len(array) == len(given[0]):
            label = f"actions[{agent!r}]" if by_agent else "actions"
            sizes = ", ".join(map(str, (layout.num_worlds, *shape)))
            steps = "steps that all agents share" if len(agents) > 1 else "steps"
            raise ArgumentError(
                f"{label} must have shape (steps, {sizes}), with an action of {layout.action_spaces[agent]} for each "
                f"world at one or more {steps}, but has shape {array.shape}"
            )
    return given
