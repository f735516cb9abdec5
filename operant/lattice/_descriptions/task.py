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
    """An environment in which agents move on a ``operant.lattice.Lattice``, with compiled moves, rewards and resets.

    Use it wherever an id goes: in ``operant.make`` for one agent, ``operant.make_multi`` for several, ``operant.train``
    or ``operant.register``. To vary a task, use ``dataclasses.replace``.

    Parameters
    ----------
    lattice : Lattice
        The world that the agents are in.
    agents : list of Agent
        From 1 to 64.
    warmup : int
        How many ticks the lattice runs before each episode, so that a scent can spread, for example. At most 1,000,000.
        They are computed only once for all episodes, unless a propagator is random or calls Python.
    max_episode_steps : int, optional
        The time limit. By default there is none.
    meeting_ends : bool
        Terminate the episode when two agents share a cell.
    report_mask : bool
        Add ``info["obs_mask"]``, which is 1 for each valid value of the observation and 0 for the others, such as cells
        off the board.
    reward_fn : callable, optional
        For rewards that ``operant.lattice.Reward`` cannot express. After each step it is called as
        ``reward_fn(fields, cells)`` for the whole batch. ``fields`` is a dict of arrays by name, and ``cells`` has the
        rank of each agent's cell, with shape (worlds, agents). It returns rewards to add, with shape (worlds,) or
        (worlds, agents).
    terminated_fn : callable, optional
        Called in the same way. It returns a flag for each world, which says whether to terminate it.
    ends_when_empty : str or int, optional
        Terminate the episode when no cell of this field is above zero and no agent carries any of it.

    Notes
    -----
    **A reset** restores the lattice's initial values, runs its ``on_reset`` and the warm-up, places the agents, and
    runs one more tick, which sets their markers. It raises ``StepError`` if it cannot place every agent, so leave
    enough free cells in every layout.

    **A step** has these stages:

    1. All agents move at once, as far as walls and solid agents let them.
    2. The lattice runs one tick, which sets the markers.
    3. One after another, the agents carry out the effects of their action and then those of ``every_step``, each on its
       new cell. So a deposit is observed in full, and starts to diffuse in the next step.
    4. The rewards are paid from the new fields, and the endings are tested.

    In each step, every world shuffles its agents. That order decides who acts first, and which solid agent gets a
    contested cell.

    **Fields.** The task adds ``agent_cells``, the rank of each agent's cell. If some agent has a ``PickUp``, it also
    adds ``agent_loads``, with shape (agents, loads). There is one load for each field that any agent picks up, in the
    order of the lattice's fields. An agent observes its own loads as ``"carried"``.

    Declare food as ``"Sparse"`` and fixed walls as ``"Static"``. Each tick clears a ``"PerTick"`` field that no
    propagator writes, so a task refuses one for those uses, unless it is a marker or a signal that agents deposit.

    **Python functions.** The arrays that ``reward_fn`` and ``terminated_fn`` get are read-only copies, which they may
    keep. A field is copied only if it is read, or if the dict itself is kept. If a function raises, the step is undone.
    It is also undone, with an ``ArgumentError``, if a function returns NaN, infinity or a reward too large for float32
    for a world that has not ended. Being able to undo a step costs one more copy of the state.

    **Snapshots** can be restored only into a task with the same lattice, ``warmup``, ``meeting_ends`` and functions,
    whose agents have the same markers, moves, starts, goals, rewards, walls and effects. What the agents observe may
    differ.

    **Rendering** uses ``operant.lattice.draw``. Fields that agents eat, pick up or drop into appear as diamonds, walls
    as dark cells, and every other field but the markers as a tint.

    Examples
    --------
    >>> import operant
    >>> from operant.lattice import Agent, Field, IdentityCopy, Lattice, LatticeTask, Line1D, Reward
    >>> corridor = Lattice(Line1D(3), [Field("here")], [IdentityCopy("here")])
    >>> walker = Agent("here", starts=[1], goals=[2], reward=Reward(step=-1, goal=10))
    >>> envs = operant.make(LatticeTask(corridor, [walker]), num_envs=3)
    >>> observations, info = envs.reset()
    >>> observations, rewards, terminated, truncated, info = envs.step([0, 1, 2])  # stay, left and right
    >>> rewards.tolist(), terminated.tolist()
    ([-1.0, -1.0, 9.0], [False, False, True])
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
        """Build the kernel that steps ``num_worlds`` copies of this task. The engine calls this."""
        return TaskBatch(self, *self._warm).build_kernel(num_worlds, **params)

    @classmethod
    def merge(cls, tasks: Sequence[LatticeTask]) -> TaskBatch:
        """Combine one task for each world into one batch. Only their lattices may differ. The engine calls this."""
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
