"""The parts of a task's kernel that are Python: observations, callbacks and pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import check_elements
from operant.engine import ArgumentError
from operant.lattice._arguments import as_array
from operant.lattice._runtime.agent_kernel import AgentKernel
from operant.lattice._runtime.agent_tables import AgentTables, compile_agents
from operant.lattice._runtime.digest import digest
from operant.lattice._runtime.field_copies import call_with_copies, read_only_copy
from operant.lattice._runtime.protocols import LatticeLike, TaskLike
from operant.lattice.drawing import draw


class TaskKernel(AgentKernel):
    """A task's worlds, whose lattices start as they are after ``skipped`` ticks of the warm-up."""

    render_fps = 10

    def __init__(self, num_worlds: int, task: TaskLike, lattices: Sequence[LatticeLike], skipped: int) -> None:
        agents = compile_agents(task.agents, lattices[0])
        super().__init__(num_worlds, lattices, agents, skipped, task.warmup, task.meeting_ends, task.max_episode_steps)
        self._task, self._agents, self._space = task, agents, lattices[0].space
        self.declare_rules(_rules(task, list(agents.values())))
        for name, agent in zip(agents, task.agents, strict=True):
            low, high = agent.bounds or (None, None)
            entries = agent.observes or self.geometry.fields
            self.observes(*entries, agent=name if len(agents) > 1 else None, low=low, high=high)
        if task.report_mask:
            self.report_obs_mask()
        if task.reward_fn is None and task.terminated_fn is None:
            self.after_step = None  # type: ignore[assignment]  # which spares each step a copy of the state

    def after_step(self, live: NDArray[np.bool_]) -> None:
        call_with_copies(lambda fields: self._run_callbacks(fields, live), self.arrays)

    def _run_callbacks(self, fields: Mapping[str, NDArray[np.float32]], live: NDArray[np.bool_]) -> None:
        cells = read_only_copy(self.agent_cells)
        if self._task.reward_fn is not None:
            extra = _checked(self._task.reward_fn(fields, cells), "reward_fn", live, live.shape, cells.shape)
            self._add_rewards(extra.reshape(len(live), -1), live)
        if self._task.terminated_fn is not None:
            ends = _checked(self._task.terminated_fn(fields, cells), "terminated_fn", live, live.shape)
            self.view("terminated")[...] |= ends != 0

    def _add_rewards(self, extra: NDArray[Any], live: NDArray[np.bool_]) -> None:
        rewards = self.view("reward")
        if rewards.ndim == 1:
            rewards = rewards[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            total = (rewards + extra).astype(np.float32)
        # A reward that a field has already made NaN or infinite is not the function's doing.
        fits = np.isfinite(total) | ~np.isfinite(rewards) | ~live[:, None]
        wanted = "small enough for the reward to fit float32"
        check_elements(fits, np.broadcast_to(extra, fits.shape), "reward_fn(...)", wanted, ArgumentError)
        rewards[live] = total[live]

    def render(self, i: int) -> NDArray[np.uint8]:
        agents = self._agents.values()
        markers = {agent.marker for agent in agents}
        shown = [array[i] for k, array in enumerate(self.arrays.values()) if k not in markers]
        goals = [rank for agent in agents if agent.goals is not None for rank in np.flatnonzero(agent.goals)]
        return draw(self._space, shown, agents=self.agent_cells[i], goals=goals)


def _rules(task: TaskLike, agents: Sequence[AgentTables]) -> dict[str, object]:
    """All that decides a task's trajectories, besides its lattice and time limit."""
    return {
        "markers": [agent.marker for agent in agents],
        "moves": [digest(agent.moves.tobytes()) for agent in agents],
        "starts": [(digest(agent.starts.tobytes()), agent.min_distance) for agent in agents],
        "goals": [None if agent.goals is None else digest(agent.goals.tobytes()) for agent in agents],
        "rewards": [(agent.rewards, agent.reward_fields, agent.reward_weights) for agent in agents],
        "warmup": task.warmup,
        "meeting_ends": task.meeting_ends,
        "reward_fn": task.reward_fn,
        "terminated_fn": task.terminated_fn,
    }


def _checked(value: Any, name: str, live: NDArray[np.bool_], *shapes: tuple[int, ...]) -> NDArray[Any]:
    """What a callback returned, if it has one of these shapes and is finite in the live worlds."""
    array = as_array(value, f"what {name} returns")
    if array.shape not in shapes:
        raise ArgumentError(f"{name} must return shape {' or '.join(map(str, shapes))}, but returned {array.shape}")
    finite = np.isfinite(array)
    finite[~live] = True
    check_elements(finite, array, f"{name}(...)", "finite", ArgumentError)
    return array
