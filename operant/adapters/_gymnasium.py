"""One world as a ``gymnasium.Env``."""

from __future__ import annotations

from typing import Any

import gymnasium

from operant._utils.callers import callers
from operant.engine import BatchedEngine
from operant.engine.arguments import Seed, time_limit
from operant.engine.internal import EnvLike, layout_of, look_up
from operant.vector.internal import (
    EngineBackend,
    Seeded,
    SingleEnv,
    Specified,
    WorldAttributes,
    engine_backend_of,
    replace_limit,
    reset_single,
)


def _limit_of_gym_make() -> int | None:
    """The limit of the ``TimeLimit`` that ``gym.make`` is about to add, if that is who called the constructor.

    It never passes ``max_episode_steps`` on, so its frame is the only place to find it.
    """
    frames = callers()
    next(frames)  # the constructor's
    frame = next(frames, None)
    if frame is None or frame.f_code is not gymnasium.make.__code__:
        return None
    given, spec = frame.f_locals.get("max_episode_steps"), frame.f_locals.get("env_spec")
    if given is not None or spec is None:
        return given
    return None if "max_episode_steps" in spec.kwargs else spec.max_episode_steps


class GymEnv(SingleEnv, Seeded, Specified, gymnasium.Env[Any, Any], WorldAttributes):
    """One world as a ``gymnasium.Env``. ``gym.make`` builds it, inside Gymnasium's usual wrappers.

    After an episode ends, each step repeats the last observation and flags with zero reward, until you reset the
    environment or assign its state. If the id is registered with a time limit, that is left to Gymnasium's
    ``TimeLimit`` wrapper, so that there is only one.

    Parameters
    ----------
    env : str, Kernel class or description
        As in ``operant.make``.
    seed : int, optional
        The seed of the first ``reset()``.
    render_mode : None or "rgb_array"
        With ``"rgb_array"``, ``render`` returns an image. ``gym.make`` also takes ``"human"``, for a window, which
        needs pygame.
    **arguments
        The environment's own arguments, and ``max_episode_steps`` and ``obs_spec`` as in ``operant.make``.

    Examples
    --------
    >>> import gymnasium as gym
    >>> env = gym.make("operant:operant/CartPole-v1")
    >>> obs, info = env.reset(seed=0)
    >>> env.unwrapped.gravity = 1.6
    >>> env.unwrapped.state = [0.0, 0.0, 0.1, 0.0]
    >>> env.unwrapped.state[0] = 0.5
    >>> obs, reward, terminated, truncated, info = env.step(1)
    >>> float(obs[0]), env.unwrapped.masspole
    (0.5, 0.1)
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # gym.make reads it from the class

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        outer = _limit_of_gym_make()
        if outer is not None and "max_episode_steps" in arguments:  # from a spec, which gym.make's argument overrides
            arguments["max_episode_steps"] = outer
            replace_limit(self, outer)
        elif look_up(env).limited_by_gymnasium:
            arguments.setdefault("max_episode_steps", -1)
        engine = BatchedEngine.from_env(env, 1, seed=seed, **arguments)
        needs_limit = engine.max_episode_steps is not None or layout_of(engine.kernel).reads_limit
        if needs_limit and outer is not None and time_limit(outer) != engine.max_episode_steps:
            arguments["max_episode_steps"] = outer
            engine = BatchedEngine.from_env(env, 1, seed=seed, **arguments)
            replace_limit(self, outer)
        backend = EngineBackend(engine, seed, copy=True, batched=False, by_agent=False)
        SingleEnv.__init__(self, backend, render_mode)
        self.observation_space, self.action_space = backend.spaces(*backend.agents)

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode, and return its first observation and info.

        Without a ``seed``, the random stream continues. An unknown key in ``options`` gives a warning.
        """
        return reset_single(self, seed, options)

    def render(self) -> Any:
        """Return an image, as uint8 of shape (height, width, 3), or ``None`` without a ``render_mode``."""
        return None if self.render_mode is None else engine_backend_of(self).render([0])[0]

    def close(self) -> None:
        """Do nothing. The environment holds only memory, and can still be used afterwards, as Gymnasium's own can."""
