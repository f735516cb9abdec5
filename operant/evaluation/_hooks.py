"""Ways to watch a run, and to stop one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space

from operant.evaluation._result.episodes import EpisodeResult
from operant.evaluation._result.result import RunResult


@dataclass(frozen=True)
class RunContext:
    """What ``on_run_start`` learns. With several agents, the spaces are ``Dict`` spaces by agent.

    Attributes
    ----------
    env : str
        The environment's name.
    observation_space, action_space : Space
        Of one world.
    agents : tuple of str
        Empty unless the run has a model for each agent.
    roles : tuple of str
        The named parts of an observation.
    frame_sources : tuple of str
        What ``View.source`` can be.
    num_envs, episodes : int
    view_url : str or None
        The viewer's page, if there is one.
    read : callable
        ``read(observation, role, agent=None)`` gives that part of one world's observation.
    """

    env: str
    observation_space: Space[Any]
    action_space: Space[Any]
    agents: tuple[str, ...]
    roles: tuple[str, ...]
    frame_sources: tuple[str, ...]
    num_envs: int
    episodes: int
    view_url: str | None
    read: Callable[..., Any] = field(repr=False)


@dataclass(frozen=True, slots=True, eq=False)
class StepEvent:
    """One step of one episode. It owns its arrays.

    ``step`` counts from 0, ``observation`` is from before the step, and ``info`` is this world's alone.
    The two times are those of the whole batch. With several agents, ``reward`` is a dict by agent,
    ``observation`` and ``action`` are dicts of the agents that acted, and the flags are the episode's.
    """

    episode: int
    seed: int
    step: int
    observation: Any
    action: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]
    predict_ms: float
    step_ms: float
    _read: Callable[..., Any] = field(repr=False)

    def read(self, role: str, agent: str | None = None) -> Any:
        """The part of the observation that has this role."""
        return self._read(self.observation, role, agent)


class RunHooks:
    """Observers of a run, called on the caller's thread. Override the ones you need.

    Episodes that run together interleave, and the events of one batch step come in index order.
    An exception stops the run.
    """

    def on_run_start(self, context: RunContext) -> None:
        """Before the first reset."""

    def on_episode_start(self, episode: int, seed: int) -> None:
        """After an episode's reset."""

    def on_step(self, event: StepEvent) -> None:
        """After each step. Events cost far more than steps, and are built only if this is overridden."""

    def on_episode_end(self, result: EpisodeResult) -> None:
        """After an episode's last step. An episode that a failure leaves open gets no call."""

    def on_run_end(self, result: RunResult) -> None:
        """Exactly once, also after a failure, with the episodes that finished."""


def overridden(owner: object, base: type, name: str) -> bool:
    return getattr(getattr(owner, name), "__func__", None) is not getattr(base, name)


class CancelToken:
    """Stops every run that holds it. Any thread, or a signal handler, may cancel it, and it stays cancelled."""

    __slots__ = ("_cancelled",)

    def __init__(self) -> None:
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True

    @property
    def cancelled(self) -> bool:
        return self._cancelled

    def __repr__(self) -> str:
        return f"<CancelToken: {'cancelled' if self._cancelled else 'not cancelled'}>"


class RunCancelled(Exception):
    """A run's token was cancelled. ``result`` holds the episodes that had finished."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = self.partial_result = result

    def __str__(self) -> str:
        return f"the run was cancelled after {len(self.result.episodes):,} of {self.result.requested:,} episodes"
