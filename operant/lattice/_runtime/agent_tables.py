"""Compiles a task's agents into the arrays that its kernel reads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from operant.engine import ConfigError
from operant.engine.errors import refuse_too_large
from operant.lattice._runtime.wiring import field_id
from operant.lattice.actions import Move, as_actions
from operant.lattice.agents import Agent
from operant.lattice.fields import Field
from operant.lattice.spaces import Space

MAX_AGENTS = 64  # as in task_kernel.pyx


@dataclass(frozen=True, eq=False)
class AgentTables:
    """One agent on one lattice. Cells are given by rank and fields by id."""

    marker: int  # -1 if it has none
    moves: NDArray[np.intc]  # [cell, action]: where the action leads
    starts: NDArray[np.intc]
    min_distance: int
    goals: NDArray[np.bool_] | None  # [cell]
    rewards: tuple[float, float, float, float]  # step, distance, goal and meeting
    reward_fields: NDArray[np.intc]
    reward_weights: NDArray[np.float32]


@refuse_too_large("the agents' moves on this space")
def compile_agents(agents: Sequence[Agent], space: Space, fields: Sequence[Field]) -> dict[str, AgentTables]:
    """Each agent's tables, by its name."""
    names = [agent.name or f"agent_{k}" for k, agent in enumerate(agents)]
    if len(set(names)) < len(names):
        raise ConfigError(f"each agent needs its own name, but they are {names}")
    return {name: _compile(agent, name, space, fields) for name, agent in zip(names, agents, strict=True)}


def _compile(agent: Agent, name: str, space: Space, fields: Sequence[Field]) -> AgentTables:
    marker = -1
    if agent.marker is not None:
        marker = field_id(fields, agent.marker, f"{name}'s marker", 1)
        if fields[marker].mutability == "Static":
            raise ConfigError(f"{name}'s marker is {fields[marker].name!r}, which is Static")

    columns, cells = space.columns(), np.arange(space.cell_count, dtype=np.intc)
    stay = (0,) * len(columns)
    offsets = list(agent.moves or [stay, *space.offsets])
    for action in as_actions(agent.actions):
        offsets.append(action[0].offset if action and isinstance(action[0], Move) else stay)
    targets = np.stack([space.moved(offset, columns, slide=agent.slide) for offset in offsets], axis=1)
    starts = cells
    if agent.starts and not isinstance(agent.starts, str):
        starts = np.unique(space.checked_ranks(agent.starts, f"{name}'s starts", ConfigError)).astype(np.intc)
    goals = None
    if agent.goals and not isinstance(agent.goals, str):
        goals = np.zeros(space.cell_count, bool)
        goals[space.checked_ranks(agent.goals, f"{name}'s goals", ConfigError)] = True

    reward, weights = agent.reward, dict(agent.reward.fields)
    return AgentTables(
        marker=marker,
        moves=np.where(targets < 0, cells[:, None], targets).astype(np.intc, order="C"),
        starts=starts,
        min_distance=agent.min_distance,
        goals=goals,
        rewards=(reward.step, reward.distance, reward.goal, reward.meeting),
        reward_fields=np.array([field_id(fields, key, f"{name}'s reward", 1) for key in weights], np.intc),
        reward_weights=np.array(list(weights.values()), np.float32),
    )
