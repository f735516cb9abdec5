"""The part of the vector interface that native and emulated environments share."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from operant._utils.callers import callers, warn
from operant._utils.modules import picklable
from operant._utils.validation import Choice
from operant.engine import ConfigError
from operant.engine.arguments import Seeds, is_integer, seed_bits, whole_number, world_mask
from operant.engine.internal import Mode
from operant.vector._options import reset_mask
from operant.vector._seeding import draw_seeds

Step: TypeAlias = tuple[Any, Any, Any, Any, dict[str, Any]]

MODES = {
    AutoresetMode.SAME_STEP: Mode.SAME_STEP,
    AutoresetMode.NEXT_STEP: Mode.NEXT_STEP,
    AutoresetMode.DISABLED: Mode.FORBID,
}
_AUTORESET_MODE = Choice(MODES, ignore="_-")

_WRAPPERS_ASSUME_NEXT_STEP = tuple(map(int, gymnasium.__version__.split(".")[:2])) < (1, 4)


def _warn_of_wrappers(envs: object) -> None:
    """A wrapper never tells an environment that it is there, so look for its ``reset`` among the callers."""
    affected = gymnasium.wrappers.vector.RecordEpisodeStatistics, gymnasium.wrappers.vector.NormalizeReward
    for frame in itertools.takewhile(lambda frame: frame.f_code.co_name == "reset", callers()):
        wrapper = frame.f_locals.get("self")
        if isinstance(wrapper, affected) and wrapper.unwrapped is envs:
            name = next(cls.__name__ for cls in affected if isinstance(wrapper, cls))
            warn(
                f"{name} of Gymnasium {gymnasium.__version__} miscounts episodes that restart in the same step. "
                'Upgrade to Gymnasium 1.4, or pass autoreset_mode="NextStep".'
            )


def autoreset_mode_of(mode: AutoresetMode | str) -> AutoresetMode:
    return _AUTORESET_MODE.check(mode, "autoreset_mode", ConfigError)


class Backend(Protocol):
    """The worlds behind an environment: an engine's, or emulated ones."""

    @property
    def name(self) -> str: ...
    @property
    def copy(self) -> bool: ...
    def check_open(self, needs_reset: bool = False) -> object:
        """Refuse a batch that is closed or busy."""

    def reset(self, chosen: NDArray[np.bool_] | None, seed: Seeds, options: Any) -> tuple[Any, dict[str, Any]]: ...
    def halt(self, chosen: NDArray[np.bool_]) -> None: ...
    def render(self, worlds: Iterable[int]) -> tuple[Any, ...]: ...


def backend_of(envs: VectorBase) -> Backend:
    return envs._backend


@picklable
class VectorBase(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Checks the arguments of resets, and leaves the work to a backend."""

    _backend: Backend

    def __init__(self, backend: Backend, autoreset_mode: AutoresetMode) -> None:
        self._backend, self._autoreset_mode = backend, autoreset_mode

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """What ``step`` does with a world whose episode ends. It is fixed when the batch is made."""
        return self._autoreset_mode

    # A batched Box stores its bounds for every world, so these are made only when asked for.
    @cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """The space of the whole batch's observations."""
        return batch_space(self.single_observation_space, self.num_envs)

    @cached_property
    def action_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        """The space of the whole batch's actions."""
        return batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: Seeds = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start a new episode in every world.

        Parameters
        ----------
        seed : int, or one for each world, optional
            As in ``operant.make`` or ``operant.emulate``, whichever made the batch. A world that gets no seed, or
            ``None`` in a list, continues its random stream.
        options : dict, or a list with one for each world, optional
            The environment's reset options, for this reset only. In a batch from ``operant.make``, a value may be an
            array with a row for each world, and an unknown option gives a warning. With the option ``"reset_mask"``,
            a bool array that is not all false, only those worlds are reset and seeded, as in Gymnasium.

        Returns
        -------
        observations : array, shape (num_envs, ...)
            The observations of the whole batch.
        info : dict
            As from ``step``.
        """
        masked = isinstance(options, Mapping) and "reset_mask" in options
        chosen = reset_mask(options["reset_mask"], self.num_envs) if options and masked else None
        if self._autoreset_mode is AutoresetMode.SAME_STEP and _WRAPPERS_ASSUME_NEXT_STEP:
            _warn_of_wrappers(self)
        result = self._backend.reset(chosen, self._seed_for_reset(seed) if chosen is None else seed, options)
        self._note_reset(seed)
        return result

    def _seed_for_reset(self, seed: Seeds) -> Seeds:
        """A generator that was assigned to ``np_random`` seeds the resets that have no seed."""
        if seed is None and self._np_random_seed == -1 and self._np_random is not None:
            return int(draw_seeds(self._np_random, 1)[0] >> np.uint64(2))  # with room to count upwards
        return seed

    def _note_reset(self, seed: Seeds) -> None:
        if is_integer(seed):
            super().reset(seed=seed_bits(seed))

    def reset_envs(self, mask: Any, *, seed: Seeds = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start a new episode in some worlds, and leave the others as they are.

        Parameters
        ----------
        mask : ResetMask, bool array or indices
            The worlds to reset, which may be none. ``ResetMask.from_done_flags(terminated, truncated)`` chooses
            those that have ended.
        seed : int, or one for each world of the batch, optional
            As in ``reset``. Only the chosen worlds are seeded.
        options : dict, or a list with one for each world of the batch, optional
            As in ``reset``.

        Returns
        -------
        observations : array, shape (num_envs, ...)
            The observations of the whole batch, including the worlds that were not reset.
        info : dict
            As from ``step``.
        """
        return self._backend.reset(world_mask(mask, self.num_envs), seed, options)

    def halt_envs(self, mask: Any) -> None:
        """Treat some worlds as ended, without setting an end flag or counting an episode.

        Under ``step_no_reset`` they stand still and get zero reward until they are reset.

        Parameters
        ----------
        mask : ResetMask, bool array or indices
            The worlds to halt.
        """
        self._backend.halt(world_mask(mask, self.num_envs))

    def render_world(self, index: int) -> Any:
        """Return an image of the world at ``index``, or ``None`` without a ``render_mode``."""
        index = whole_number(index, "index", 0, self.num_envs - 1)
        return None if self.render_mode is None else self._backend.render([index])[0]
