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
    """An agent's reward for a step: the sum of these terms, taken after the moves, the tick and the effects.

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
    """Something that stands on one cell and takes an action in each step.

    Parameters
    ----------
    marker : str or int, optional
        A scalar field that is set to 1 on its cell, and to 0 on the cell that it leaves.
    name : str, optional
        By default ``agent_0``, ``agent_1`` and so on.
    reward : Reward
    goals : list of cells, or a field's name
        Reaching one terminates the episode. A name stands for the cells where that field is not zero.
    starts : list of cells or a field's name, optional
        It starts on one of these, by default on any cell, with equal odds.
    min_distance : int
        It starts at least this far from the agents before it.
    moves : list of offsets, optional
        One for each action; by default staying, then ``space.offsets``. They follow the space's edge
        rule, and an agent stays put if its move leads to no cell.
    slide : bool
        Stop each coordinate at the border instead, so that a diagonal move slides along a wall.
    observes : list of ObsEntry, optional
        Agent regions are centred on this agent. By default it sees every field whole, and what it carries.
    bounds : (low, high), optional
        Of its observation space.
    walls : field, or list of fields
        It neither enters nor starts on a cell where one of them is not zero.
    solid : bool
        It never shares a cell with another solid agent, nor swaps cells with one.
    actions : list
        More actions, numbered after the moves. Each is an ``Eat``, ``Deposit``, ``PickUp`` or ``Drop``, or a list
        of them, which may begin with a ``Move``.
    every_step : list
        Such effects that follow whatever action it takes.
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
