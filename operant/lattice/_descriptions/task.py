"""Turns a lattice into an environment with actions, rewards and an ending."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

from operant._utils.fingerprint import ADDED_LATER
from operant._utils.modules import picklable
from operant._utils.validation import Boolean, Instance, Integer, OrNone, check_fields
from operant.engine import BatchedEngine, ConfigError, Kernel, WorldConfig
from operant.engine.arguments import time_limit
from operant.engine.errors import refuse_too_large
from operant.lattice._arguments import FIELD_KEY, FUNCTION, FieldKey, as_instances, refuse_params
from operant.lattice._descriptions.lattice import Lattice, check_shared
from operant.lattice._runtime.agent_tables import MAX_AGENTS, compile_agents
from operant.lattice._runtime.callbacks import Callback
from operant.lattice._runtime.interaction_kernel import InteractionKernel
from operant.lattice._runtime.interaction_tables import compile_interactions, interacts
from operant.lattice._runtime.task_kernel import TaskKernel
from operant.lattice._runtime.wiring import wire, wire_reset
from operant.lattice.agents import Agent
from operant.lattice.fields import Field

MAX_WARMUP = 10**6

_CONSTRAINTS = {
    "lattice": Instance(Lattice),
    "warmup": Integer(0, MAX_WARMUP),
    "meeting_ends": Boolean(),
    "report_mask": Boolean(),
    "reward_fn": OrNone(FUNCTION),
    "terminated_fn": OrNone(FUNCTION),
    "ends_when_empty": OrNone(FIELD_KEY),
}


@dataclass(frozen=True)
class LatticeTask:
    """A ``Lattice`` with agents. Give it to ``operant.make``, ``make_multi`` or ``register``.

    A reset restores the lattice, runs the warm-up ticks, places the agents and runs one tick that sets their
    markers. A step moves all agents at once, runs one tick that sets the markers, carries out the agents' effects
    and pays the rewards. The field ``agent_cells`` holds each agent's rank. If some agent picks things up,
    ``agent_loads`` holds what each carries, and ``carried`` is its own part of that, for it to observe.

    Parameters
    ----------
    lattice : Lattice
    agents : list of Agent
    warmup : int
        Unless a propagator is random or calls Python, these ticks are run once for all episodes.
    max_episode_steps : int, optional
    meeting_ends : bool
        The episode terminates when two agents share a cell.
    report_mask : bool
        Give the validity of each observed value in ``info["obs_mask"]``.
    reward_fn, terminated_fn : callable, optional
        For what ``Reward`` and goals cannot say. After each step they get ``(fields, cells)`` for the whole
        batch: read-only arrays by name, and the ranks with shape (worlds, agents), all theirs to keep. The first
        returns rewards to add, by world or by world and agent; the second says which worlds also terminate.
        A value that is not finite, for a world that has not ended, raises ``ArgumentError`` and undoes the step.
    ends_when_empty : str or int, optional
        The episode terminates when this field is above zero nowhere, and no agent carries any of it.
    """

    lattice: Lattice
    agents: Sequence[Agent]
    _: KW_ONLY
    warmup: int = 0
    max_episode_steps: int | None = None
    meeting_ends: bool = False
    report_mask: bool = False
    reward_fn: Callback | None = None
    terminated_fn: Callback | None = None
    ends_when_empty: FieldKey | None = dataclasses.field(default=None, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        check_fields(self, _CONSTRAINTS, ConfigError)
        vars(self).pop("_warm", None)
        vars(self).update(
            agents=as_instances(self.agents, "agents", Agent, MAX_AGENTS),
            max_episode_steps=time_limit(self.max_episode_steps),
        )
        # These refuse agents that do not fit the lattice.
        names = compile_agents(self.agents, self.lattice.space, self.lattice.fields)
        named = dict(zip(names, self.agents, strict=True))
        compile_interactions(named, self.lattice.fields, self.lattice.propagators, self.ends_when_empty)
        for cause in self._idle_settings():
            warnings.warn(cause, stacklevel=3)

    def _idle_settings(self) -> Iterator[str]:
        """Why each setting that can have no effect has none."""
        for k, agent in enumerate(self.agents):
            if agent.reward.goal and not agent.goals:
                yield f"the goal reward of agents[{k}] has no effect, since it has no goals"
        if len(self.agents) == 1:
            (agent,) = self.agents
            between_agents = {
                "meeting_ends": self.meeting_ends,
                "min_distance": agent.min_distance,
                "the distance reward": agent.reward.distance,
                "the meeting reward": agent.reward.meeting,
            }
            for name, value in between_agents.items():
                if value:
                    yield f"{name} has no effect, since the task has only one agent"
        solid = sum(agent.solid for agent in self.agents)
        if solid == 1:
            yield "solid has no effect, since only one agent is solid"
        elif solid == len(self.agents) and (self.meeting_ends or any(agent.reward.meeting for agent in self.agents)):
            yield "meeting_ends and the meeting reward have no effect, since solid agents never meet"
        for name in _lost_layouts(self.lattice):
            yield f'what on_reset writes to {name!r} lasts only one tick, since it is PerTick. Declare it "Sparse".'

    @cached_property
    def _warm(self) -> tuple[Sequence[Lattice], int]:
        return _warm_up([self.lattice], self.warmup)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        return TaskBatch(self, *self._warm).build_kernel(num_worlds, **params)

    @classmethod
    def merge(cls, tasks: Sequence[LatticeTask]) -> TaskBatch:
        """Tasks may share a batch if they differ only as their lattices may."""
        check_shared([task._shared_parts() for task in tasks])
        return TaskBatch(tasks[0], *_warm_up([task.lattice for task in tasks], tasks[0].warmup))

    def _shared_parts(self) -> dict[str, object]:
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "lattice"}
        return own | self.lattice._shared_parts()


def _lost_layouts(lattice: Lattice) -> list[str]:
    """The fields that ``on_reset`` writes and does not read, and that the first tick clears."""
    at_reset = wire_reset(lattice.fields, lattice.on_reset)
    written = {number for wiring in at_reset for number in wiring.writes}
    read = {number for wiring in at_reset for number in wiring.reads + wiring.reads_previous}
    kept = {number for wiring in wire(lattice.fields, lattice.propagators) for number in wiring.writes}
    unused = [lattice.fields[number] for number in sorted(written - read - kept)]
    return [field.name for field in unused if field.mutability == "PerTick"]


@picklable
@dataclass(frozen=True)
class TaskBatch:
    """A task, with one lattice for all worlds or one for each."""

    task: LatticeTask
    lattices: Sequence[Lattice]
    skipped: int  # the ticks of the warm-up that the lattices' initial values already include

    @refuse_too_large("these lattice worlds")
    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        plain = self.task.ends_when_empty is None and not any(map(interacts, self.task.agents))
        return (TaskKernel if plain else InteractionKernel)(num_worlds, self.task, self.lattices, self.skipped)

    def __repr__(self) -> str:
        return f"<{len(self.lattices):,} worlds of LatticeTask>"


@picklable
class WarmField(Field):
    """A field that starts with values which propagators computed, and so need not be class numbers."""

    def _check_categories(self) -> None:
        pass


@refuse_too_large("this task's warm-up")
def _warm_up(lattices: Sequence[Lattice], ticks: int) -> tuple[Sequence[Lattice], int]:
    """Lattices that start where these are after some of the ticks, and how many: all, or none if episodes differ."""
    distinct = list(dict.fromkeys(lattices))
    stages = [stage for lattice in distinct for stage in lattice._all_propagators()]
    if not ticks or any(stage.random or stage.calls_python for stage in stages):
        return lattices, 0
    engine = BatchedEngine([WorldConfig(lattice, seed=0) for lattice in distinct], threads=1)
    for _ in range(ticks):
        engine.step_all(None)
    warm = {}
    for world, lattice in enumerate(distinct):
        started = [
            WarmField(field.name, field.mutability, field.components, engine.field(field.name)[world], field.categories)
            for field in lattice.fields
        ]
        warm[lattice] = Lattice(lattice.space, started, lattice.propagators, lattice.dt, lattice.queue_capacity)
    return [warm[lattice] for lattice in lattices], ticks
