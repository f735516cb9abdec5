"""The agents of a ``LatticeTask``: how they start and move, what they see and what they earn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine import ConfigError, ObsEntry, ObsSpec
from operant.engine.arguments import whole_number
from operant.lattice._checks import FieldKey, field_key, flag, number, pairs, points
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._runtime.wiring import field_id

MOST_MOVES = 1024


@dataclass(frozen=True, kw_only=True)
class Reward:
    """An agent's reward for a step: the sum of these terms, taken after the moves and the tick.

    Parameters
    ----------
    step : float
        Paid in every step.
    fields : dict of field to weight
        Each weight times that scalar field's value on the agent's cell.
    goal : float
        For standing on one of its goals.
    distance : float
        Times the distance to the nearest other agent.
    meeting : float
        For sharing a cell with another agent.
    """

    step: float = 0.0
    fields: Mapping[Any, float] | Sequence[tuple[FieldKey, float]] = ()
    goal: float = 0.0
    distance: float = 0.0
    meeting: float = 0.0

    def __post_init__(self) -> None:
        for name in "step", "goal", "distance", "meeting":
            vars(self)[name] = number(getattr(self, name), f"the {name} reward")
        vars(self)["fields"] = tuple(
            (field_key(field, "each key of fields"), number(weight, f"the weight of {field!r}"))
            for field, weight in pairs(self.fields, "fields", "(field, weight)")
        )


@dataclass(frozen=True)
class Agent:
    """Something that stands on one cell and moves in each step.

    Parameters
    ----------
    marker : str or int, optional
        A scalar field that is set to 1 on its cell, and to 0 on the cell that it leaves.
    name : str, optional
        By default ``agent_0``, ``agent_1`` and so on.
    reward : Reward
    goals : list of cells
        Reaching one terminates the episode.
    starts : list of cells, optional
        It starts on one of these, by default on any cell, with equal odds.
    min_distance : int
        It starts at least this far from the agents before it.
    moves : list of offsets, optional
        One for each action; by default staying, then ``space.offsets``. They follow the space's edge
        rule, and an agent stays put if its move leads to no cell.
    slide : bool
        Stop each coordinate at the border instead, so that a diagonal move slides along a wall.
    observes : list of ObsEntry, optional
        Agent regions are centred on this agent. By default it sees every field whole.
    bounds : (low, high), optional
        Of its observation space.
    """

    marker: FieldKey | None = None
    _: KW_ONLY
    name: str | None = None
    reward: Reward = Reward()
    goals: Any = ()
    starts: Any = None
    min_distance: int = 0
    moves: Any = None
    slide: bool = False
    observes: ObsSpec | Sequence[ObsEntry | FieldKey] | None = None
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise ConfigError(f"an agent's name must be a non-empty string, but is {self.name!r:.80}")
        if not isinstance(self.reward, Reward):
            raise ConfigError(f"reward must be a Reward, but is {self.reward!r:.80}")
        vars(self).update(
            marker=None if self.marker is None else field_key(self.marker, "marker"),
            goals=points(self.goals, "goals"),
            starts=None if self.starts is None else points(self.starts, "starts"),
            min_distance=whole_number(self.min_distance, "min_distance", 0, 2**30, ConfigError),
            moves=None if self.moves is None else points(self.moves, "moves"),
            slide=flag(self.slide, "slide"),
            observes=None if self.observes is None else ObsSpec(self.observes),
        )
        if self.starts == ():
            raise ConfigError("starts must have at least one cell, but is empty")
        if self.moves is not None and not 1 <= len(self.moves) <= MOST_MOVES:
            raise ConfigError(f"moves must have from 1 to {MOST_MOVES:,} offsets, but has {len(self.moves):,}")
        if self.bounds is not None:
            ((low, high),) = pairs([self.bounds], "bounds", "(low, high)")
            vars(self)["bounds"] = (low := number(low, "the low bound")), number(high, "the high bound", low)


class Rules:
    """An agent on one lattice, as the arrays that the kernel reads."""

    def __init__(self, agent: Agent, name: str, lattice: Lattice) -> None:
        space, fields, reward = lattice.space, lattice.fields, agent.reward
        self.name, self.min_distance = name, agent.min_distance
        self.rewards = reward.step, reward.distance, reward.goal, reward.meeting
        self.marker = -1 if agent.marker is None else field_id(fields, agent.marker, f"{name}'s marker", 1)
        if self.marker >= 0 and fields[self.marker].mutability == "Static":
            raise ConfigError(f"{name}'s marker is {fields[self.marker].name!r}, which is Static")
        weights = dict(reward.fields)
        self.fields = np.array([field_id(fields, key, f"{name}'s reward", 1) for key in weights], np.intc)
        self.weights = np.array(list(weights.values()), np.float32)

        columns = space.columns()
        self.starts = staying = np.arange(space.cell_count, dtype=np.intc)
        moves = agent.moves or [(0,) * len(columns), *space.offsets]
        targets = np.stack([space.moved(move, columns, slide=agent.slide) for move in moves], axis=1)
        self.targets = np.where(targets < 0, staying[:, None], targets).astype(np.intc, order="C")
        if agent.starts:
            self.starts = np.unique(space.checked_ranks(agent.starts, f"{name}'s starts", ConfigError)).astype(np.intc)
        self.goals: NDArray[np.bool_] | None = None
        if agent.goals:
            self.goals = np.zeros(space.cell_count, bool)
            self.goals[space.checked_ranks(agent.goals, f"{name}'s goals", ConfigError)] = True
        for array in self.fields, self.weights, self.targets, self.starts:
            array.flags.writeable = False
