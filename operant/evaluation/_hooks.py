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
    """The facts about a run that ``RunHooks.on_run_start`` receives.

    Attributes
    ----------
    env : str
        The environment's id or name, as in ``RunResult``.
    observation_space : Space
        The observation space of one world. With several agents it is a ``Dict`` space by agent.
    action_space : Space
        The action space of one world, in the same form.
    agents : tuple of str
        The agents' names, as in ``RunResult``.
    roles : tuple of str
        The names of an observation's parts. ``operant.evaluation.spec.Tags`` says where they come from.
    frame_sources : tuple of str
        The values that the ``source`` of an ``operant.View`` can take.
    num_envs : int
        The number of worlds in the batch.
    episodes : int
        The number of episodes that were asked for.
    view_url : str or None
        The address of the viewer's web page, if there is one.
    read : callable
        ``read(observation, role, agent=None)`` returns the part of one world's observation that has this role.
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
    """One step of one episode, as ``RunHooks.on_step`` receives it.

    An event owns its arrays, so it can be kept or pickled after the run.

    Attributes
    ----------
    episode : int
        The episode's index in the run.
    seed : int
        The episode's seed.
    step : int
        The number of this step in the episode, from 0.
    observation : array, or nested as its space is
        The observation from before the step. With several agents, a dict of the agents that acted.
    action : array, or nested as its space is
        The action that was played. With several agents, a dict of the agents that acted.
    reward : float or dict
        The step's reward. With several agents, a dict by agent.
    terminated : bool
        Whether the whole episode terminated on this step.
    truncated : bool
        Whether it was truncated on this step, by the environment or by the run.
    info : dict
        The step's info for this world alone.
    predict_ms : float
        The milliseconds that the whole batch spent getting this step's actions.
    step_ms : float
        The milliseconds that the whole batch spent in the environment's step.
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
        """Return the part of ``observation`` that has this ``role``. With several agents, name the ``agent`` too."""
        return self._read(self.observation, role, agent)


class RunHooks:
    """Callbacks that watch a run. Subclass it, override the methods that you need, and pass it to ``RunOptions``.

    Hooks are called on the thread that called ``operant.run``. The calls for episodes that are played side by side
    interleave, and within one step of the batch they come in the order of the episodes' indices. An exception in a hook
    stops the run.

    Examples
    --------
    >>> import operant
    >>> class Tilts(operant.RunHooks):
    ...     largest = 0.0
    ...     def on_step(self, event):
    ...         self.largest = max(self.largest, abs(float(event.read("theta"))))
    >>> tilts = Tilts()
    >>> result = operant.run(operant.RandomModel(), "CartPole-v1", operant.RunOptions(episodes=3, hooks=tilts))
    >>> 0 < tilts.largest < 0.21
    True
    """

    def on_run_start(self, context: RunContext) -> None:
        """Called before the first reset, with a ``RunContext``."""

    def on_episode_start(self, episode: int, seed: int) -> None:
        """Called after an episode's reset, with its index and its seed."""

    def on_step(self, event: StepEvent) -> None:
        """Called after each step of each episode, with a ``StepEvent``.

        Building an event costs far more than a native step, so events are built only if you override this method.
        """

    def on_episode_end(self, result: EpisodeResult) -> None:
        """Called after an episode's last step, with its ``EpisodeResult``, and before the model is told of the end.

        It is not called for an episode that a failure leaves unfinished.
        """

    def on_run_end(self, result: RunResult) -> None:
        """Called exactly once, also after a failure, with a ``RunResult`` of the episodes that finished."""


def overridden(owner: object, base: type, name: str) -> bool:
    return getattr(getattr(owner, name), "__func__", None) is not getattr(base, name)


class CancelToken:
    """A switch that stops every run whose ``RunOptions`` hold it as ``cancel``.

    A run stops before the next step of its batch, or within about 0.05 s when a ``Policy`` is played inside the engine,
    and raises ``RunCancelled``.

    Examples
    --------
    >>> import operant
    >>> token = operant.CancelToken()
    >>> class Enough(operant.RunHooks):
    ...     def on_episode_end(self, result):
    ...         if result.index == 4:
    ...             token.cancel()
    >>> options = operant.RunOptions(episodes=100, hooks=Enough(), cancel=token)
    >>> try:
    ...     operant.run(operant.RandomModel(), "CartPole-v1", options, num_envs=1)
    ... except operant.RunCancelled as stop:
    ...     print(stop.result.num_episodes, stop.result.complete)
    5 False
    """

    __slots__ = ("_cancelled",)

    def __init__(self) -> None:
        self._cancelled = False

    def cancel(self) -> None:
        """Stop the runs. Any thread or a signal handler may call this, and the token then stays cancelled."""
        self._cancelled = True

    @property
    def cancelled(self) -> bool:
        """Whether ``cancel`` has been called."""
        return self._cancelled

    def __repr__(self) -> str:
        return f"<CancelToken: {'cancelled' if self._cancelled else 'not cancelled'}>"


class RunCancelled(Exception):
    """Raised by ``operant.run`` when its ``CancelToken`` was cancelled.

    Attributes
    ----------
    result : RunResult
        The episodes that had finished.
    partial_result : RunResult
        The same result, under the name that it has on any other exception that stops a run.
    """

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = self.partial_result = result

    def __str__(self) -> str:
        return f"the run was cancelled after {len(self.result.episodes):,} of {self.result.requested:,} episodes"
