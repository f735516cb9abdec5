"""One world as a ``gymnasium.Env``."""

from __future__ import annotations

from typing import Any

import gymnasium

from operant._utils.callers import callers
from operant.engine import BatchedEngine
from operant.engine.arguments import Seed
from operant.engine.internal import EnvLike, look_up
from operant.vector.internal import (
    EngineBackend,
    Seeded,
    SingleEnv,
    Specified,
    WorldAttributes,
    engine_backend_of,
    mark_unlimited,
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
    return getattr(spec, "max_episode_steps", None) if given is None else given


class GymEnv(SingleEnv, Seeded, Specified, gymnasium.Env[Any, Any], WorldAttributes):
    """What ``gym.make`` builds. It takes the arguments of ``operant.make`` that apply to one world.

    Its fields and parameters are attributes, under Gymnasium's names too. A registered time limit is left to
    Gymnasium's ``TimeLimit`` wrapper, so that there is only one. After an episode ends, steps repeat its last
    observation and flags with zero reward, until it is reset or its state is assigned.

    Attributes
    ----------
    engine : BatchedEngine
        The one world underneath, for fields and snapshots.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # gym.make reads it from the class

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        if look_up(env).limited_by_gymnasium:
            arguments.setdefault("max_episode_steps", -1)
        engine, outer = BatchedEngine.from_env(env, 1, seed=seed, **arguments), _limit_of_gym_make()
        own = None if "max_episode_steps" in arguments else engine.max_episode_steps
        if own is not None and outer not in (None, own):
            engine = BatchedEngine.from_env(env, 1, seed=seed, max_episode_steps=outer, **arguments)
            if outer == -1:
                mark_unlimited(self)
        backend = EngineBackend(engine, seed, copy=True, batched=False, by_agent=False)
        SingleEnv.__init__(self, backend, render_mode)
        self.observation_space, self.action_space = backend.spaces(*backend.agents)

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Without a seed, the random stream continues."""
        return reset_single(self, seed, options)

    def render(self) -> Any:
        return None if self.render_mode is None else engine_backend_of(self).render([0])[0]

    def close(self) -> None:
        """It holds nothing but memory, so it can still be used afterwards, as Gymnasium's own can."""
