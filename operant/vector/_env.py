"""A batch of worlds as a Gymnasium vector environment."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from operant.engine import ArgumentError, BatchedEngine, ConfigError, EpisodeStats, ObsSpec, ResetMask
from operant.engine._arguments import Seeds, is_integer, seed_bits, world_mask
from operant.engine._catalog import EnvLike
from operant.engine._tiles import Mode
from operant.engine.errors import unknown
from operant.vector._face import Face
from operant.vector._stepping import BatchStepping

_MODES = {
    AutoresetMode.SAME_STEP: Mode.SAME_STEP,
    AutoresetMode.NEXT_STEP: Mode.NEXT_STEP,
    AutoresetMode.DISABLED: Mode.FORBID,
}


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    spelling = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    for known in _MODES:
        if spelling == known.value.lower():
            return known
    raise ConfigError(unknown("autoreset_mode", mode, [known.value for known in _MODES]))


def _reset_mask(mask: Any, num_envs: int) -> Any:
    """The ``reset_mask`` option, which is as strict as Gymnasium's."""
    if not isinstance(mask, np.ndarray | ResetMask) or np.asarray(mask).dtype != bool:
        found = f"has dtype {mask.dtype}" if isinstance(mask, np.ndarray) else f"is a {type(mask).__name__}"
        raise TypeError(f"options['reset_mask'] must be a boolean array or a ResetMask, but {found}")
    chosen = world_mask(mask, num_envs)
    if not chosen.any():
        raise ArgumentError("options['reset_mask'] must choose some world, but is all false. reset_envs allows that.")
    return chosen


class VectorEnv(Face, BatchStepping, gymnasium.vector.VectorEnv[Any, Any, Any]):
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
        mode = _autoreset_mode(autoreset_mode)
        engine = BatchedEngine.from_env(env, num_envs, seed=seed, **arguments)
        self._attach(engine, seed, render_mode, copy=copy, batched=True)
        self.num_envs = engine.num_worlds
        self.single_observation_space, self.single_action_space = self._single_spaces()
        self.metadata["autoreset_mode"] = self._autoreset_mode = mode
        self._mode = _MODES[mode]

    def _single_spaces(self) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
        return self._spaces(*self._agents)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._mode = _MODES[self._autoreset_mode]

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._autoreset_mode

    # A batched Box stores its bounds for every world, so these are made only when asked for.
    @cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        return batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, and return the whole batch's observations and info.

        Parameters
        ----------
        seed : int, or one for each world, optional
            A world without one continues its random stream.
        options : dict, optional
            The environment's reset options, each one value or one for each world. With
            ``"reset_mask"``, a boolean array, only those worlds are reset and seeded.
        """
        masked = isinstance(options, Mapping) and "reset_mask" in options
        chosen = _reset_mask(options["reset_mask"], self.num_envs) if options and masked else None
        result = self._reset(chosen, seed, options)
        if is_integer(seed):
            super().reset(seed=seed_bits(seed))
        return result

    def reset_envs(
        self, mask: Any, *, seed: Seeds = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """As ``reset``, for the worlds in ``mask``: a ``ResetMask``, booleans or indices. It may be empty."""
        return self._reset(world_mask(mask, self.num_envs), seed, options)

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
