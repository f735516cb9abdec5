"""Keeps a policy's statistics in line with what it sees and earns, so that the scale of neither matters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.learning._network.arithmetic import moments
from operant.learning._network.encoder import Encoder
from operant.learning._policy import Policy
from operant.learning._ppo.categories import VocabularyGrower, treatment_state

INPUT_LIMIT = 5  # deviations from the mean
MEMORY = 5  # rollouts, for what changes as the policy does
# An input's deviation is stale if it has been this many times that of each new rollout, for this many in a row.
# Forgetting more readily would lose rare spikes, and the states that a good policy seldom meets but must recover from.
_STALE_RATIO, _STALE_ROLLOUTS = 4, 10
# The least deviation of the returns, as a share of their mean. Less would magnify float32's rounding errors, and while
# all rewards are equal those errors may be all that there is.
_MIN_DEVIATION, _MIN_FOR_EQUAL_REWARDS = 1e-5, 1e-3
_MIN_VARIANCE = 1e-60  # of an input that varies


def _blend(old: tuple[Any, Any], new: tuple[Any, Any], share: float | NDArray[np.float64]) -> tuple[Any, Any]:
    """The mean and variance of a mixture of two distributions, with this share of the new one."""
    (mean, variance), (new_mean, new_variance) = old, new
    gap = new_mean - mean
    return mean + share * gap, (1 - share) * variance + share * new_variance + share * (1 - share) * gap * gap


class RunningStatistics:
    """The variances and counts behind a policy's ``statistics``. ``state`` has them as arrays."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._encoder = policy, Encoder(policy._architecture.inputs)
        policy.statistics["input_limit"] = INPUT_LIMIT
        self._grower = VocabularyGrower(policy) if policy._architecture.inputs.num_seen else None
        self.state = {
            "input_variance": np.zeros_like(policy.statistics["input_mean"]),
            "narrow_batches": np.zeros(policy.statistics["input_mean"].shape, np.int64),
            "return_variance": np.zeros(()),
            "input_batches": np.zeros((), np.int64),
            "return_batches": np.zeros((), np.int64),
        }
        self.state |= treatment_state(policy)

    def _count(self, name: str) -> int:
        self.state[name][()] = count = int(self.state[name]) + 1
        return count

    def add_observations(self, observations: NDArray[Any], rows: NDArray[np.intp]) -> None:
        """Every batch counts alike, and a number that has never varied is not scaled.

        But where early play let a number run away, as a stock can, its stale deviation would hide the differences that
        matter now. Its past is forgotten as that of the returns is.
        """
        if self._grower is not None:
            self._grower.add_observations(observations, rows)
        statistics, count = self._policy.statistics, self._count("input_batches")
        mean, deviation = statistics["input_mean"], statistics["input_deviation"]
        variance, narrow_batches = self.state["input_variance"], self.state["narrow_batches"]
        with np.errstate(all="ignore"):  # an overflow is reported with the weights
            new_mean, new_variance = self._encoder.moments(observations, rows)
            is_narrow = (new_variance > _MIN_VARIANCE) & (_STALE_RATIO**2 * new_variance < variance)
            is_narrow &= np.abs(new_mean - mean) < INPUT_LIMIT * deviation  # or else it has moved, and is clipped
            narrow_batches[...] = np.where(is_narrow, narrow_batches + 1, 0)
            is_stale = narrow_batches >= _STALE_ROLLOUTS
            (stale,) = is_stale.nonzero()
            old_mean, old_deviation = mean[stale], deviation[stale]
            share = np.where(is_stale, 1 / MEMORY, 1 / count)
            mean[...], variance[...] = _blend((mean, variance), (new_mean, new_variance), share)
            deviation[...] = np.where(variance < _MIN_VARIANCE, 1, np.sqrt(variance))
            if len(stale):
                self._keep_outputs(stale, (mean[stale] - old_mean) / old_deviation, deviation[stale] / old_deviation)

    def _keep_outputs(self, inputs: NDArray[np.intp], shift: NDArray[np.float64], scale: NDArray[np.float64]) -> None:
        """Change the first layer to suit inputs whose old values are ``shift`` plus ``scale`` times the new ones."""
        parameters = self._policy.parameters
        for layer in ["layers.0"] if self._policy.hidden else ["action", "value"]:
            weight, bias = parameters[f"{layer}.weight"], parameters[f"{layer}.bias"]
            bias += np.cumsum(weight[:, inputs] * shift, axis=1)[:, -1]  # unlike a product or a sum, in a fixed order
            weight[:, inputs] *= scale

    def add_returns(self, returns: NDArray[np.float32], rewards: NDArray[np.floating]) -> None:
        """The value head changes with them, so that its values stay the same (van Hasselt and others, 2016)."""
        statistics, parameters = self._policy.statistics, self._policy.parameters
        old_mean, old_deviation = float(statistics["value_mean"]), float(statistics["value_deviation"])
        share = 1 / min(self._count("return_batches"), MEMORY)
        mean, variance = _blend((old_mean, float(self.state["return_variance"])), moments(returns), share)
        least = _MIN_FOR_EQUAL_REWARDS if rewards.min() == rewards.max() else _MIN_DEVIATION
        deviation = max(math.sqrt(variance), least * abs(mean), 1e-20)
        statistics["value_mean"][()], statistics["value_deviation"][()] = mean, deviation
        self.state["return_variance"][()] = variance

        factor, bias = np.float32(old_deviation / deviation), parameters["value.bias"]
        with np.errstate(all="ignore"):
            bias[0] = (old_mean + old_deviation * float(bias[0]) - mean) / deviation
            parameters["value.weight"][...] *= factor
            if "embedding" in parameters and not self._policy.hidden:
                parameters["embedding"][:, -1] *= factor
