"""One world as a ``gymnasium.Env``."""

from __future__ import annotations

from typing import Any

import gymnasium

from operant.engine import BatchedEngine
from operant.engine.arguments import Seed, seed_bits
from operant.engine.internal import EnvLike, look_up
from operant.vector.internal import EngineBackend, SingleEnv, engine_backend_of


class GymEnv(SingleEnv, gymnasium.Env[Any, Any]):
    """What ``gym.make`` builds. It takes the arguments of ``operant.make`` that apply to one world.

    A registered time limit is left to Gymnasium's ``TimeLimit`` wrapper, so that there is only one.
    After an episode ends, steps repeat its last observation and flags with zero reward.

    Attributes
    ----------
    engine : BatchedEngine
        The one world underneath, for fields and snapshots.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # gym.make reads it from the class

    def __init__(self, env: EnvLike, *, seed: Seed = None, render_mode: str | None = None, **arguments: Any) -> None:
        if look_up(env).limited_by_gymnasium:
            arguments.setdefault("max_episode_steps", -1)
        engine = BatchedEngine.from_env(env, 1, seed=seed, **arguments)
        backend = EngineBackend(engine, seed, copy=True, batched=False, by_agent=False)
        SingleEnv.__init__(self, backend, render_mode)
        self.observation_space, self.action_space = backend.spaces(*backend.agents)

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Without a seed, the random stream continues."""
        if seed is None:
            return engine_backend_of(self).reset(None, None, options)
        bits = seed_bits(seed)
        result = engine_backend_of(self).reset(None, bits, options)
        super().reset(seed=bits)
        return result

    def render(self) -> Any:
        return None if self.render_mode is None else engine_backend_of(self).render([0])[0]

    def close(self) -> None:
        engine_backend_of(self).close()
