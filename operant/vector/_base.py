"""The part of the vector interface that native and emulated environments share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from operant.engine import ArgumentError, ConfigError, ResetMask
from operant.engine._tiles import Mode
from operant.engine.arguments import Seeds, is_integer, seed_bits, whole_number, world_mask
from operant.engine.errors import unknown

Step: TypeAlias = tuple[Any, Any, Any, Any, dict[str, Any]]

MODES = {
    AutoresetMode.SAME_STEP: Mode.SAME_STEP,
    AutoresetMode.NEXT_STEP: Mode.NEXT_STEP,
    AutoresetMode.DISABLED: Mode.FORBID,
}


def autoreset_mode_of(mode: AutoresetMode | str) -> AutoresetMode:
    spelling = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    for known in MODES:
        if spelling == known.value.lower():
            return known
    raise ConfigError(unknown("autoreset_mode", mode, [known.value for known in MODES]))


def options_by_world(options: Any, count: int) -> list[dict[str, Any] | None]:
    """Each world's reset options, from one dict for all or a list with one for each."""
    each = options if isinstance(options, list | tuple) else [options] * count
    if len(each) != count or not all(one is None or isinstance(one, Mapping) for one in each):
        raise ArgumentError(f"options must be a dict, None, or a list of {count} of those, but is {options!r:.80}")
    return [one and ({key: value for key, value in one.items() if key != "reset_mask"} or None) for one in each]


def _reset_mask(mask: Any, num_envs: int) -> Any:
    """The ``reset_mask`` option, which is as strict as Gymnasium's."""
    if not isinstance(mask, np.ndarray | ResetMask) or np.asarray(mask).dtype != bool:
        found = f"has dtype {mask.dtype}" if isinstance(mask, np.ndarray) else f"is a {type(mask).__name__}"
        raise TypeError(f"options['reset_mask'] must be a boolean array or a ResetMask, but {found}")
    chosen = world_mask(mask, num_envs)
    if not chosen.any():
        raise ArgumentError("options['reset_mask'] must choose some world, but is all false. reset_envs allows that.")
    return chosen


class VectorBase(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Checks the arguments of resets, and leaves the work to its subclasses' private methods."""

    _autoreset_mode: AutoresetMode

    def _reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]:
        raise NotImplementedError

    def _halt(self, chosen: NDArray[np.bool_]) -> None:
        raise NotImplementedError

    def _render_world(self, index: int) -> Any:
        raise NotImplementedError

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

    def reset(self, *, seed: Seeds = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes, and return the whole batch's observations and info.

        Parameters
        ----------
        seed : int, or one for each world, optional
            A world without one continues its random stream.
        options : dict, or a list with one for each world, optional
            The environment's reset options. A native one also takes an array with a value for each
            world. With ``"reset_mask"``, a boolean array, only those worlds are reset and seeded.
        """
        masked = isinstance(options, Mapping) and "reset_mask" in options
        chosen = _reset_mask(options["reset_mask"], self.num_envs) if options and masked else None
        result = self._reset(chosen, seed, options)
        if is_integer(seed):
            super().reset(seed=seed_bits(seed))
        return result

    def reset_envs(self, mask: Any, *, seed: Seeds = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """As ``reset``, for the worlds in ``mask``: a ``ResetMask``, booleans or indices. It may be empty."""
        return self._reset(world_mask(mask, self.num_envs), seed, options)

    def halt_envs(self, mask: Any) -> None:
        """Treat the worlds in ``mask`` as ended, without setting a flag or counting an episode.

        Under ``step_no_reset`` they stand still, with zero reward, until they are reset.
        """
        self._halt(world_mask(mask, self.num_envs))

    def render_world(self, index: int) -> Any:
        """One world's frame, or ``None`` if there is no ``render_mode``."""
        index = whole_number(index, "index", 0, self.num_envs - 1)
        return None if self.render_mode is None else self._render_world(index)
