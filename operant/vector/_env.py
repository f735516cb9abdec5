"""A batch of worlds as a Gymnasium vector environment."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from operant.engine import BatchedEngine, EpisodeStats, ObsSpec
from operant.engine._catalog import EnvLike
from operant.engine.arguments import Seeds
from operant.vector._base import MODES, VectorBase, autoreset_mode_of
from operant.vector._face import Face
from operant.vector._stepping import BatchStepping


class VectorEnv(Face, BatchStepping, VectorBase):
    """Many worlds behind Gymnasium's vector interface. ``operant.make`` builds one.

    Attributes
    ----------
    engine : BatchedEngine
        The worlds underneath, for fields and snapshots.
    """

    def __init__(
        self,
        env: EnvLike,
        num_envs: int = 1,
        *,
        seed: Seeds = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        copy: bool = True,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        mode = autoreset_mode_of(autoreset_mode)
        self._open(BatchedEngine.from_env(env, num_envs, seed=seed, **arguments), seed, mode, copy, render_mode)

    def _open(
        self, engine: BatchedEngine, seed: Seeds, mode: AutoresetMode, copy: bool, render_mode: str | None
    ) -> None:
        self._attach(engine, seed, render_mode, copy=copy, batched=True)
        self.num_envs = engine.num_worlds
        self.single_observation_space, self.single_action_space = self._single_spaces()
        self.metadata["autoreset_mode"] = self._autoreset_mode = mode
        self._mode = MODES[mode]

    def _single_spaces(self) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
        return self._spaces(*self._agents)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._mode = MODES[self._autoreset_mode]

    def _halt(self, chosen: NDArray[np.bool_]) -> None:
        self._results.halt(chosen)

    def _render_world(self, index: int) -> Any:
        self._results.check_open(needs_reset=True)
        with self.engine._core:
            return self.engine.kernel.render(index)  # type: ignore[attr-defined]

    def episode_stats(self) -> EpisodeStats:
        """The count, mean return and mean length of the episodes that ended since the last call."""
        return self.engine.episode_stats()

    def set_params(self, mask: Any = None, **values: Any) -> None:
        """Change parameters, each to one value or one for each world, in the worlds of ``mask`` or in all."""
        self._results.check_open()
        self.engine.set_params(mask, **values)

    def render(self) -> tuple[Any, ...] | None:
        """One frame for each world, if ``render_mode`` is ``"rgb_array"``."""
        return self._frames()

    def close_extras(self, **kwargs: Any) -> None:
        if self._results is not None:
            self._results.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.engine._layout.name}, num_envs={self.num_envs})"


def make(
    env: EnvLike,
    num_envs: int = 1,
    *,
    seed: Seeds = None,
    threads: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
    copy: bool = True,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    obs_spec: ObsSpec | None = None,
    **params: Any,
) -> VectorEnv:
    """Make a vector environment.

    Parameters
    ----------
    env : str, Kernel class or description
    num_envs : int
    seed : int, or one for each world, optional
        Used by the first ``reset()``. From one integer, world 0 gets it and the others a hash.
    threads : int, optional
        By default it is chosen from measured step times. It never changes a result.
    autoreset_mode : AutoresetMode or str
        What ``step`` does with a world that ends: ``"SameStep"``, ``"NextStep"`` or ``"Disabled"``.
    copy : bool
        If false, every call returns the same arrays, overwritten.
    max_episode_steps : int, optional
        Replaces the environment's time limit; -1 removes it.
    render_mode : None or "rgb_array"
    obs_spec : ObsSpec, optional
        Fields to observe, in place of the environment's own observation.
    **params
        The environment's arguments. A parameter is one value, or an array with one for each world.
    """
    return VectorEnv(
        env,
        num_envs,
        seed=seed,
        threads=threads,
        autoreset_mode=autoreset_mode,
        copy=copy,
        max_episode_steps=max_episode_steps,
        render_mode=render_mode,
        obs_spec=obs_spec,
        **params,
    )


def make_vec(env: EnvLike, num_envs: int = 1, **arguments: Any) -> VectorEnv:
    """The entry point of ``gym.make_vec``: ``make``, with Gymnasium's default of next-step autoreset."""
    return make(env, num_envs, **{"autoreset_mode": AutoresetMode.NEXT_STEP, **arguments})
