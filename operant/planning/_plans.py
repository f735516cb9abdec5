"""How a plan stands for a distribution over sequences of actions, for each kind of action space."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike, NDArray

from operant._utils.spaces import action_bounds, flat_bounds, sampling_bounds
from operant._utils.validation import OrNone, Real, check_elements, real_array
from operant.engine import ArgumentError, ConfigError
from operant.engine.internal import Layout
from operant.planning._samplers import BoxSampler, ChoiceSampler

Plans = NDArray[np.float64]  # [world, step, column]

MAX_CHOICES = 2**16  # of all components together
_NOISE_PER_WIDTH = 0.375  # of the Box
_CHOICE_NOISE = 0.3


class BoxPlans:
    """A plan has the mean of each step's action."""

    def __init__(self, space: Space[Any], noise: ArrayLike | None, max_norm: float | None) -> None:
        self._space, self.shape = space, space.shape or ()
        self._max_norm = OrNone(Real(positive=True)).check(max_norm, "max_norm", ConfigError)
        low, high = flat_bounds(space)
        self.blank = np.clip(0, low, high).astype(np.float64)
        if self._max_norm is not None and self.blank.any():
            raise ConfigError(f"max_norm scales actions towards 0, so 0 must be an action, but is not in {space}")
        if noise is None:
            low, high = sampling_bounds(space)
            widths = _NOISE_PER_WIDTH * high - _NOISE_PER_WIDTH * low
            self._noise = np.minimum(widths, self._max_norm or np.inf)
            return
        given = real_array(noise, "noise", ConfigError)
        if given.shape not in ((), self.shape) or given.dtype == bool:
            raise ConfigError(f"noise must be one number, or have an action's shape {self.shape}, but is {noise!r:.80}")
        Real(0, 1e30).check_array(given, "noise", ConfigError)
        self._noise = np.broadcast_to(given, self.shape).astype(np.float64).ravel()

    def sampler(self, layout: Layout, horizon: int, samples: int) -> BoxSampler:
        return BoxSampler(layout, self._space, horizon, samples, self._max_norm)

    def load(self, sampler: Any, plans: Plans) -> None:
        sampler.plans[: len(plans)], sampler.spreads[...] = plans, self._noise

    def check(self, plans: Plans) -> None:
        check_elements(np.abs(plans) <= 1e30, plans, "plans", "a finite number within ±1e30", ArgumentError)

    def first_actions(self, plans: Plans) -> NDArray[Any]:
        return plans[:, 0].reshape(-1, *self.shape).astype(self._space.dtype)


class ChoicePlans:
    """A plan has the probability of each choice at each step."""

    def __init__(self, space: Space[Any], noise: ArrayLike | None, max_norm: float | None) -> None:
        if max_norm is not None:
            raise ConfigError(f"max_norm is for continuous actions, but the actions are {space}")
        self._space = space
        self._noise = _CHOICE_NOISE if noise is None else Real(high=1, positive=True).check(noise, "noise", ConfigError)
        self._low, high = (bound.astype(np.int64) for bound in flat_bounds(space))
        counts = high - self._low + 1
        if counts.sum() > MAX_CHOICES:
            raise ConfigError(
                f"the planner takes at most {MAX_CHOICES:,} choices at a step, but {space} has {counts.sum():,}"
            )
        self.blank, self.shape = np.repeat(1 / counts, counts), (int(counts.sum()),)
        self._ends = np.cumsum(counts)[:-1]

    def sampler(self, layout: Layout, horizon: int, samples: int) -> ChoiceSampler:
        return ChoiceSampler(layout, self._space, horizon, samples, self._noise)

    def load(self, sampler: Any, plans: Plans) -> None:
        sampler.plans[: len(plans)] = plans

    def check(self, plans: Plans) -> None:
        Real(0, 1 + 1e-6).check_array(plans, "plans", ArgumentError)
        for part in np.split(plans, self._ends, axis=2):
            sums = part.sum(axis=2)
            check_elements(np.abs(sums - 1) < 1e-6, sums, "the sum of plans", "1", ArgumentError)

    def first_actions(self, plans: Plans) -> NDArray[Any]:
        choices = np.stack([part.argmax(axis=1) for part in np.split(plans[:, 0], self._ends, axis=1)], axis=1)
        return (self._low + choices).reshape(-1, *(self._space.shape or ())).astype(self._space.dtype)


def plans_for(space: Space[Any], noise: ArrayLike | None, max_norm: float | None) -> BoxPlans | ChoicePlans:
    return (BoxPlans if action_bounds(space) is None else ChoicePlans)(space, noise, max_norm)
