"""Compiles how a task's agents meet the fields and each other: walls, blocking, effects and loads."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from operant.engine import ConfigError
from operant.lattice._arguments import FLOAT32_MAX, FieldKey
from operant.lattice._propagators.pointwise import Scatter
from operant.lattice._propagators.spatial import ScalarDiffusion
from operant.lattice._runtime.wiring import field_id, wire
from operant.lattice.actions import Deposit, Drop, Eat, Effect, PickUp, as_actions
from operant.lattice.agents import Agent
from operant.lattice.fields import Field
from operant.lattice.propagator import Propagator

NONE = -1  # in place of a field or a load


class EffectKind(IntEnum):
    """As in ``interaction_kernel.pyx``."""

    EAT = 0
    DEPOSIT = 1
    PICK_UP = 2
    DROP = 3


class EffectRow(NamedTuple):
    """Fields are given by id, and loads by their place in ``Interactions.carried``."""

    kind: EffectKind
    field: int  # that it changes
    load: int  # that it changes
    on: int
    carrying: int
    not_carrying: int
    amount: float
    capacity: float
    reward: float


class AgentRules(NamedTuple):
    walls: list[int]
    solid: bool
    start_field: int
    goal_field: int
    actions: list[list[EffectRow]]  # those after the moves
    every_step: list[EffectRow]

    @property
    def effects(self) -> list[EffectRow]:
        """In the order of the actions, and then those of every step."""
        return [*itertools.chain.from_iterable(self.actions), *self.every_step]


class Interactions(NamedTuple):
    """Snapshots hold a digest of this, so its structure must not change."""

    agents: list[AgentRules]
    carried: list[int]  # the fields that some agent picks up, in the order of their ids
    ends_when_empty: int


def interacts(agent: Agent) -> bool:
    """Whether it does more than move between fixed cells."""
    uses_fields = agent.walls or isinstance(agent.starts, str) or isinstance(agent.goals, str)
    return bool(uses_fields or agent.solid or agent.actions or agent.every_step)


def compile_interactions(
    agents: dict[str, Agent],
    fields: Sequence[Field],
    propagators: Sequence[Propagator],
    ends_when_empty: FieldKey | None,
) -> Interactions:
    """From the agents by name. It refuses those that do not fit the lattice."""
    compiler = _Compiler(agents, fields, propagators)
    rules = [compiler.rules(agent, name) for name, agent in agents.items()]
    for k, propagator in enumerate(propagators):
        for key in _layout_fields(propagator):
            compiler.read(key, f"propagators[{k}] ({propagator.name})")
    emptied = compiler.read(ends_when_empty, "ends_when_empty")
    if emptied != NONE and fields[emptied].mutability == "Static":
        raise ConfigError(f"ends_when_empty is {fields[emptied].name!r}, which is Static and so never runs out")
    return Interactions(rules, compiler.carried, emptied)


def _layout_fields(propagator: Propagator) -> list[FieldKey]:
    """The fields that tell a propagator where to act."""
    if isinstance(propagator, Scatter):
        return [*propagator.within, *propagator.avoid]
    if isinstance(propagator, ScalarDiffusion):
        return [*propagator.walls, *(field for field, _ in propagator.emissions)]
    return []


def _effect_lists(agent: Agent) -> list[list[Effect]]:
    """Those of each action, and then those of every step."""
    return [
        [part for part in parts if isinstance(part, Effect)] for parts in (*as_actions(agent.actions), agent.every_step)
    ]


class _Compiler:
    def __init__(self, agents: dict[str, Agent], fields: Sequence[Field], propagators: Sequence[Propagator]) -> None:
        self.fields = fields
        self.markers = {self._id(agent.marker, f"{name}'s marker") for name, agent in agents.items()} - {NONE}
        # The fields that something fills in each step, and so hold values even if they are PerTick.
        self.filled = self.markers | {field for wiring in wire(fields, propagators) for field in wiring.writes}
        self.picked_up: dict[str, set[int]] = {name: set() for name in agents}
        for name, agent in agents.items():
            for effect in itertools.chain.from_iterable(_effect_lists(agent)):
                user = f"{name}'s {type(effect).__name__}"
                if isinstance(effect, PickUp):
                    self.picked_up[name].add(self._id(effect.field, user))
                elif isinstance(effect, Deposit):
                    target = self._id(effect.field, user)
                    if fields[target].initial is None:  # else a stock would vanish unnoticed
                        self.filled.add(target)
        self.carried = sorted(set().union(*self.picked_up.values()))

    def _id(self, key: FieldKey | None, user: str) -> int:
        return NONE if key is None else field_id(self.fields, key, user, 1)

    def read(self, key: FieldKey | None, user: str) -> int:
        number = self._id(key, user)
        if number != NONE and self.fields[number].mutability == "PerTick" and number not in self.filled:
            raise ConfigError(
                f"{user} uses {self.fields[number].name!r}, which each tick clears, since it is PerTick and no "
                'propagator writes it. Declare it "Sparse", or "Static" if only a reset changes it.'
            )
        return number

    def _write(self, key: FieldKey | None, user: str) -> int:
        number = self.read(key, user)
        if number != NONE and self.fields[number].mutability == "Static":
            raise ConfigError(f'{user} changes {self.fields[number].name!r}, which is Static. Declare it "Sparse".')
        if number in self.markers:
            raise ConfigError(f"{user} changes {self.fields[number].name!r}, which is an agent's marker")
        return number

    def _load(self, key: FieldKey | None, name: str, user: str) -> int:
        number = self._id(key, user)
        if number == NONE:
            return NONE
        if number not in self.picked_up[name]:
            raise ConfigError(f"{user} needs a load of {self.fields[number].name!r}, but {name} has no PickUp of it")
        return self.carried.index(number)

    def rules(self, agent: Agent, name: str) -> AgentRules:
        *actions, every_step = ([self._row(effect, name) for effect in effects] for effects in _effect_lists(agent))
        return AgentRules(
            walls=sorted({self.read(key, f"{name}'s walls") for key in agent.walls}),
            solid=agent.solid,
            start_field=self.read(agent.starts, f"{name}'s starts") if isinstance(agent.starts, str) else NONE,
            goal_field=self.read(agent.goals, f"{name}'s goals") if isinstance(agent.goals, str) else NONE,
            actions=actions,
            every_step=every_step,
        )

    def _row(self, effect: Effect, name: str) -> EffectRow:
        user = f"{name}'s {type(effect).__name__}"
        changed: FieldKey | None = effect.field
        load, capacity = NONE, 0.0
        if isinstance(effect, Drop):
            kind, amount, changed = EffectKind.DROP, effect.amount or FLOAT32_MAX, effect.into
            load = self._load(effect.field, name, user)
        elif isinstance(effect, PickUp):
            kind, amount, capacity = EffectKind.PICK_UP, effect.amount, effect.capacity or effect.amount
            load = self._load(effect.field, name, user)
        elif isinstance(effect, Eat):
            kind, amount = EffectKind.EAT, effect.amount
        elif isinstance(effect, Deposit):
            kind, amount = EffectKind.DEPOSIT, effect.amount
        carrying, not_carrying = (self._load(key, name, user) for key in (effect.carrying, effect.not_carrying))
        if carrying == not_carrying != NONE:
            raise ConfigError(f"{user} can never act, since its carrying and not_carrying are the same field")
        field, on = self._write(changed, user), self.read(effect.on, user)
        return EffectRow(kind, field, load, on, carrying, not_carrying, amount, capacity, effect.reward)
