"""Turns a lattice into an environment with actions, rewards and an ending."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any

from operant._utils.validation import Boolean, Instance, Integer, OrNone, check_fields
from operant.engine import ConfigError, Kernel
from operant.engine.arguments import time_limit
from operant.lattice._arguments import FUNCTION, as_instances
from operant.lattice._descriptions.batch import LatticeBatch, check_shared
from operant.lattice._descriptions.lattice import Lattice
from operant.lattice._descriptions.warmup import warm_up
from operant.lattice._runtime.agent_tables import MAX_AGENTS, compile_agents
from operant.lattice._runtime.protocols import Callback
from operant.lattice.agents import Agent

MAX_WARMUP = 10**6

_CONSTRAINTS = {
    "lattice": Instance(Lattice),
    "warmup": Integer(0, MAX_WARMUP),
    "meeting_ends": Boolean(),
    "report_mask": Boolean(),
    "reward_fn": OrNone(FUNCTION),
    "terminated_fn": OrNone(FUNCTION),
}


@dataclass(frozen=True)
class LatticeTask:
    """A ``Lattice`` with agents. Give it to ``operant.make``, ``make_multi`` or ``register``.

    A reset restores the lattice, runs the warm-up ticks, places the agents and runs one tick that sets their
    markers. A step moves all agents at once, runs one tick that sets the markers, and pays the rewards.
    The field ``agent_cells`` holds each agent's rank.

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

    def __post_init__(self) -> None:
        check_fields(self, _CONSTRAINTS, ConfigError)
        vars(self).pop("_warm", None)
        vars(self).update(
            agents=as_instances(self.agents, "agents", Agent, MAX_AGENTS),
            max_episode_steps=time_limit(self.max_episode_steps),
        )
        compile_agents(self.agents, self.lattice)  # refuses those that do not fit it

    @cached_property
    def _warm(self) -> tuple[Sequence[Lattice], int]:
        return warm_up([self.lattice], self.warmup)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        lattices, skipped = self._warm
        return LatticeBatch(lattices, self, skipped).build_kernel(num_worlds, **params)

    @classmethod
    def merge(cls, tasks: Sequence[LatticeTask]) -> LatticeBatch:
        """Tasks may share a batch if they differ only as their lattices may."""
        check_shared([task._shared_parts() for task in tasks])
        lattices, skipped = warm_up([task.lattice for task in tasks], tasks[0].warmup)
        return LatticeBatch(lattices, tasks[0], skipped)

    def _shared_parts(self) -> dict[str, object]:
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "lattice"}
        return own | self.lattice._shared_parts()
