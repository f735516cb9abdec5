"""Turns a lattice into an environment with actions, rewards and an ending."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from operant.engine import ArgumentError, BatchedEngine, ConfigError, Kernel, WorldConfig
from operant.engine.arguments import real_array, time_limit, whole_number
from operant.lattice._checks import flag, instances, refuse_params
from operant.lattice._descriptions.lattice import Lattice, check_alike
from operant.lattice._runtime.agent_kernel import LatticeGame
from operant.lattice.agents import Agent, Rules
from operant.lattice.drawing import draw

MOST_AGENTS = 64
MOST_WARMUP = 10**6

Callback = Callable[[Mapping[str, NDArray[np.float32]], NDArray[np.int32]], ArrayLike]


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
        batch: read-only arrays by name, and the ranks with shape (worlds, agents). The first returns
        rewards to add, by world or by world and agent; the second says which worlds also terminate.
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
        if not isinstance(self.lattice, Lattice):
            raise ConfigError(f"lattice must be a Lattice, but is {self.lattice!r:.80}")
        vars(self).pop("_warm", None)
        vars(self).update(
            agents=instances(self.agents, "agents", Agent, MOST_AGENTS),
            warmup=whole_number(self.warmup, "warmup", 0, MOST_WARMUP, ConfigError),
            max_episode_steps=time_limit(self.max_episode_steps),
            meeting_ends=flag(self.meeting_ends, "meeting_ends"),
            report_mask=flag(self.report_mask, "report_mask"),
        )
        for name in "reward_fn", "terminated_fn":
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ConfigError(f"{name} must be a function, but is {getattr(self, name)!r:.80}")
        names = [rules.name for rules in self._rules()]
        if len(set(names)) < len(names):
            raise ConfigError(f"each agent needs its own name, but they are {names}")

    def _rules(self) -> list[Rules]:
        return [Rules(agent, agent.name or f"agent_{k}", self.lattice) for k, agent in enumerate(self.agents)]

    @cached_property
    def _warm(self) -> tuple[Sequence[Lattice], int]:
        return _warmed([self.lattice], self.warmup)

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        return LatticeEnv(num_worlds, self, *self._warm)

    @classmethod
    def merge(cls, tasks: Sequence[LatticeTask]) -> Variants:
        """Tasks may share a batch if they differ only as their lattices may."""
        for world, task in enumerate(tasks):
            for name in (field.name for field in fields(task) if field.name != "lattice"):
                if getattr(task, name) != getattr(tasks[0], name):
                    raise ConfigError(
                        f"the tasks of a batch share their {name}, but world {world} differs from world 0"
                    )
        check_alike([task.lattice for task in tasks])
        return Variants(tasks[0], *_warmed([task.lattice for task in tasks], tasks[0].warmup))


@dataclass(frozen=True)
class Variants:
    """One task, with a lattice for each world."""

    task: LatticeTask
    lattices: Sequence[Lattice]
    skipped: int

    def build_kernel(self, num_worlds: int, **params: Any) -> Kernel:
        refuse_params(params)
        return LatticeEnv(num_worlds, self.task, self.lattices, self.skipped)


def _warmed(lattices: Sequence[Lattice], ticks: int) -> tuple[Sequence[Lattice], int]:
    """Lattices that start where these are after some of the ticks, and how many: all, or none if episodes differ."""
    distinct = list(dict.fromkeys(lattices))
    if not ticks or any(stage.random or stage.calls_python for lattice in distinct for stage in lattice.propagators):
        return lattices, 0
    engine = BatchedEngine([WorldConfig(lattice, seed=0) for lattice in distinct], threads=1)
    for _ in range(ticks):
        engine.step_all(None)
    warm = {
        lattice: replace(lattice, fields=[replace(own, initial=engine.field(own.name)[k]) for own in lattice.fields])
        for k, lattice in enumerate(distinct)
    }
    return [warm[lattice] for lattice in lattices], ticks


class LatticeEnv(LatticeGame):
    """The parts of a task's kernel that are Python: observations, callbacks and pictures."""

    render_fps = 10

    def __init__(self, num_worlds: int, task: LatticeTask, lattices: Sequence[Lattice], skipped: int) -> None:
        rules = task._rules()
        super().__init__(num_worlds, lattices, rules, skipped, task.warmup, task.meeting_ends, task.max_episode_steps)
        self._task, self._rules = task, rules
        for agent, own in zip(task.agents, rules, strict=True):
            low, high = agent.bounds or (None, None)
            name = own.name if len(rules) > 1 else None
            self.observes(*(agent.observes or self.geometry.fields), agent=name, low=low, high=high)
        if task.report_mask:
            self.report_obs_mask()

    @property
    def after_step(self) -> Callable[[NDArray[np.bool_]], None] | None:
        return self._call_back if self._task.reward_fn or self._task.terminated_fn else None

    def _call_back(self, live: NDArray[np.bool_]) -> None:
        views = {name: self.view(name) for name in (*self.geometry.fields, "agent_cells")}
        shown = {name: np.asarray(memoryview(view).toreadonly()) for name, view in views.items()}  # type: ignore[arg-type]
        cells = shown.pop("agent_cells")
        if self._task.reward_fn:
            extra = _answer(self._task.reward_fn(shown, cells), "reward_fn", cells.shape[:1], cells.shape)
            rewards = self.view("reward")
            (rewards if rewards.ndim == 2 else rewards[:, None])[...] += extra.reshape(len(cells), -1)
        if self._task.terminated_fn:
            ends = _answer(self._task.terminated_fn(shown, cells), "terminated_fn", cells.shape[:1])
            self.view("terminated")[...] |= ends != 0

    def render(self, i: int) -> NDArray[np.uint8]:
        lattice, markers = self._task.lattice, {rules.marker for rules in self._rules}
        shown = [self.view(field.name)[i] for k, field in enumerate(lattice.fields) if k not in markers]
        goals = [rank for rules in self._rules if rules.goals is not None for rank in np.flatnonzero(rules.goals)]
        return draw(self.geometry.space, shown, agents=self.view("agent_cells")[i], goals=goals)  # type: ignore[arg-type]


def _answer(value: Any, name: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    array = real_array(value, f"what {name} returns")
    if array.shape not in shapes:
        raise ArgumentError(f"{name} must return shape {' or '.join(map(str, shapes))}, but returned {array.shape}")
    return array
