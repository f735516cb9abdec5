"""The agents of a ``LatticeTask``: how they start and move, what they see and what they earn."""

from __future__ import annotations

import dataclasses
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from operant._utils.fingerprint import ADDED_LATER
from operant._utils.validation import Boolean, Instance, Integer, OrNone, Real, check_fields, must_be
from operant.engine import ConfigError, ObsEntry, ObsSpec
from operant.lattice._arguments import FIELD_KEY, FIELD_KEYS, FLOAT32_MAX, NUMBER, FieldKey, as_pairs, as_points
from operant.lattice.actions import Effect, Move, as_actions, as_effects

MAX_MOVES = 1024


@dataclass(frozen=True, kw_only=True)
class Reward:
    """An agent's reward in each step, which is the sum of these terms at the end of the step.

    The ``reward`` of any effect that the agent carries out, such as ``operant.lattice.Eat``, is added to it.

    Parameters
    ----------
    step : float
        Paid in every step.
    fields : dict of field to float
        A weight for each of some scalar fields. The agent earns that times the field's value on its cell.
    goal : float
        Paid for standing on one of its goals.
    distance : float
        Multiplied by the distance to the nearest other agent.
    meeting : float
        Paid for sharing a cell with another agent.
    """

    step: float = 0.0
    fields: Mapping[Any, float] | Sequence[tuple[FieldKey, float]] = ()
    goal: float = 0.0
    distance: float = 0.0
    meeting: float = 0.0

    def __post_init__(self) -> None:
        for name in "step", "goal", "distance", "meeting":
            vars(self)[name] = NUMBER.check(getattr(self, name), f"the {name} reward", ConfigError)
        vars(self)["fields"] = tuple(
            (
                FIELD_KEY.check(field, "each key of fields", ConfigError),
                NUMBER.check(weight, f"the weight of {field!r}", ConfigError),
            )
            for field, weight in as_pairs(self.fields, "fields", "(field, weight)")
        )
        for field, count in Counter(field for field, _ in vars(self)["fields"]).items():
            if count > 1:
                warnings.warn(f"fields gives {field!r} {count} weights, and only the last has effect", stacklevel=3)


def _cells_or_field(value: Any, name: str) -> str | tuple[tuple[int, ...], ...]:
    return str(value) if isinstance(value, str) and value else as_points(value, name)


@dataclass(frozen=True)
class Agent:
    """An agent of a ``LatticeTask``. It stands on one cell, and takes one discrete action in each step.

    Parameters
    ----------
    marker : str or int, optional
        A scalar field that shows where the agent is, for observations and propagators. Each step sets it to 1 on the
        agent's cell and to 0 on the cell that it leaves, as a command would. Agents may share a marker.
    name : str, optional
        Its key in ``make_multi`` and ``parallel_env``. By default ``agent_0``, ``agent_1`` and so on.
    reward : Reward
        What it earns. By default nothing.
    goals : list of coordinates, or str
        Reaching one of these cells terminates the episode. A field's name stands for the cells where that field is not
        zero, so the goals can change from one episode to the next.
    starts : list of coordinates, or str, optional
        The cells where it may start, all equally likely, given like ``goals``. By default any cell.
    min_distance : int
        It starts at least this far from the agents that are listed before it.
    moves : list of offsets, optional
        The change of coordinates for each action, up to 1,024. By default action 0 stays, and the next ones follow
        ``space.offsets``. Moves obey the space's edge rule, and the agent stays where it is if there is no cell to move
        to.
    slide : bool
        Stop each coordinate at the border instead, so that a diagonal move slides along it.
    observes : list of ObsEntry, optional
        Its observation, in which an ``AgentRect`` or ``AgentDisk`` is centred on this agent. By default it sees the
        whole of every field, followed by ``"carried"`` if the task has loads.
    bounds : (float, float), optional
        The low and high bounds of its observation space.
    walls : field, or list of fields
        It neither starts on nor enters a cell where one of these fields is not zero. Only the cell where a move ends
        counts, so a diagonal or long move can pass a wall. Each agent has its own list, so one can fly over what stops
        another. Observations treat a wall like any other cell.
    solid : bool
        It never shares a cell with another solid agent. Agents that are not solid pass through it.
    actions : list
        Up to 1,024 further actions, numbered after the moves. Each is an effect, which is an ``operant.lattice.Eat``,
        ``operant.lattice.Deposit``, ``PickUp`` or ``operant.lattice.Drop``, or a list of up to 64 effects. The list may
        begin with a ``operant.lattice.Move``.
    every_step : list
        Effects that it carries out after whatever action it takes, such as eating on arrival.

    Notes
    -----
    **Solid agents** start on different cells, and their moves are resolved as follows:

    - An agent that stays, or is stopped, keeps its cell. Those that wanted that cell are stopped.
    - If several want the same cell, a random one may go and the others are stopped.
    - Two that want each other's cells are both stopped.
    - An agent may enter a cell that another is leaving, so a queue, or a ring of three or more, moves together.

    **Effects** that cannot act do nothing. Agents on the same cell act one after another in random order, so food is
    paid for only once, and each is equally likely to get the last piece.

    Fields and loads are float32. Whole amounts, halves and quarters are conserved exactly, while others are rounded:
    five bites of 0.2 leave a crumb of a pile of 1, which takes a sixth bite.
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
    walls: Any = dataclasses.field(default=(), metadata=ADDED_LATER)
    solid: bool = dataclasses.field(default=False, metadata=ADDED_LATER)
    actions: Sequence[Effect | Move | Sequence[Effect | Move]] = dataclasses.field(default=(), metadata=ADDED_LATER)
    every_step: Sequence[Effect] = dataclasses.field(default=(), metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise ConfigError(must_be("an agent's name", "a non-empty string", self.name))
        constraints = {
            "marker": OrNone(FIELD_KEY),
            "reward": Instance(Reward),
            "min_distance": Integer(0, 2**30),
            "slide": Boolean(),
            "walls": FIELD_KEYS,
            "solid": Boolean(),
        }
        check_fields(self, constraints, ConfigError)
        vars(self).update(
            goals=_cells_or_field(self.goals, "goals"),
            starts=None if self.starts is None else _cells_or_field(self.starts, "starts"),
            moves=None if self.moves is None else as_points(self.moves, "moves"),
            observes=None if self.observes is None else ObsSpec(self.observes),
            actions=as_actions(self.actions),
            every_step=as_effects(self.every_step, "every_step"),
        )
        if self.starts == ():
            raise ConfigError("starts must have at least one cell, but is empty")
        if self.moves is not None and not 1 <= len(self.moves) <= MAX_MOVES:
            raise ConfigError(f"moves must have from 1 to {MAX_MOVES:,} offsets, but has {len(self.moves):,}")
        if self.bounds is not None:
            ((low, high),) = as_pairs([self.bounds], "bounds", "(low, high)")
            low = NUMBER.check(low, "the low bound", ConfigError)
            vars(self)["bounds"] = low, Real(low, FLOAT32_MAX).check(high, "the high bound", ConfigError)
