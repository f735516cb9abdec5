"""PPO's update of one policy (Schulman and others, 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import default_threads
from operant.learning._arithmetic import estimate_advantages, moments, shuffle
from operant.learning._encoder import Encoder
from operant.learning._gradient import Gradient
from operant.learning._heads import LOG_DEVIATION_RANGE
from operant.learning._optimizers import Adam, Muon, clip_norm
from operant.learning._policy import Policy
from operant.learning._rollout import Rollout
from operant.learning._settings import Settings

X = dict(
    limit=10,
    norm=1.0,
    b1=0.8,
    b2=0.99,
    mb=0.8,
    mi=3,
    mr=3.0,
    vmem=5,
    popart=1,
    mfirst=0,
    edecay=0,
    imem=1e9,
    stat_rows=2048,
)


def _rows(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The [time, world, ...] arrays of some agents as one array [row, ...]."""
    flat = [array.reshape(-1, *array.shape[2:]) for array in arrays]
    return flat[0] if len(flat) == 1 else np.concatenate(flat)


def _blend(old: tuple[Any, Any], new: tuple[Any, Any], share: float) -> tuple[Any, Any]:
    """The mean and variance of a mixture of two distributions, with this share of the new one."""
    (mean, variance), (new_mean, new_variance) = old, new
    gap = new_mean - mean
    return mean + share * gap, (1 - share) * variance + share * new_variance + share * (1 - share) * gap * gap


class Learner:
    """Trains a policy on the rollouts of the agents that share it."""

    def __init__(self, policy: Policy, settings: Settings, threads: int | None) -> None:
        self.policy, self.settings = policy, settings
        architecture, weights = policy._architecture, policy.parameters.vector
        self._encoder = Encoder(architecture.inputs)
        rows = min(settings.minibatch, settings.horizon * settings.num_envs * max(1, len(policy.agents)))
        self._gradient = Gradient(architecture, rows, threads or default_threads(), threads is None)
        self._gradient.clip, self._gradient.entropy_weight = settings.clip, settings.entropy
        self._gradient.value_weight = settings.value_weight
        self.state = {
            "parameters": weights,
            "statistics": policy.statistics.vector,
            "gradient_mean": np.zeros_like(weights),
            "gradient_square": np.zeros_like(weights),
            "input_variance": np.zeros(architecture.inputs.num_numbers),
            "value_variance": np.zeros(()),
            "updates": np.zeros((), np.int64),
            "optimizer_steps": np.zeros((), np.int64),
        }
        vectors = weights, self._gradient.vector, self.state["gradient_mean"], self.state["gradient_square"]
        self._optimizers = []
        start = done = 0
        for name, array in policy.parameters.items():
            stop = start + array.size
            if (
                settings.optimizer == "muon"
                and name.startswith("layers")
                and array.ndim == 2
                and array.size
                and (X["mfirst"] or name != "layers.0.weight")
            ):
                if done < start:
                    self._optimizers.append((Adam(*(v[done:start] for v in vectors), X["b1"], X["b2"]), 1))
                self._optimizers.append(
                    (Muon(*(v[start:stop].reshape(array.shape) for v in vectors[:3]), X["mb"], X["mi"]), X["mr"])
                )
                done = stop
            start = stop
        self._optimizers.append((Adam(*(v[done:] for v in vectors), X["b1"], X["b2"]), 1))

    def start(self, rollouts: Sequence[Rollout]) -> None:
        """Take the first statistics from untrained play."""
        policy, rows = self.policy, np.flatnonzero(_rows([each.active for each in rollouts]))
        policy.statistics["input_limit"] = X["limit"]
        if len(rows):
            self._observe_inputs(_rows([each.observations for each in rollouts]), rows, 1)
            # The value starts at that of random play. From zero, its long drift would drown a rare reward.
            reward, _ = moments(_rows([each.rewards for each in rollouts])[rows].astype(np.float32))
            ending = np.count_nonzero(_rows([each.terminated for each in rollouts])[rows]) / len(rows)
            policy.statistics["value_mean"] = reward / (1 - self.settings.gamma * (1 - ending))

    def update(self, rollouts: Sequence[Rollout], remaining: float) -> dict[str, float]:
        """Learn from one rollout of each agent. ``remaining`` is the share of the run that is still to come."""
        settings, policy, state = self.settings, self.policy, self.state
        active = _rows([each.active for each in rollouts])
        rows = np.flatnonzero(active)  # an agent that has left teaches nothing
        if not len(rows):
            return self._gradient.take_means()
        counted = slice(None) if len(rows) == len(active) else rows
        state["updates"] += 1
        updates = int(state["updates"])

        advantages = _rows([estimate_advantages(each, settings.gamma, settings.gae_lambda) for each in rollouts])
        returns = advantages + _rows([each.values for each in rollouts])
        self._observe_returns(returns[counted], 1 / min(updates, X["vmem"]))
        mean, variance = moments(advantages[counted])
        advantages -= np.float32(mean)
        advantages *= np.float32(1 / (math.sqrt(variance) + 1e-6 * float(policy.statistics["value_deviation"])))

        observations = self._bind(rollouts, advantages, returns)
        if X["edecay"]:
            self._gradient.entropy_weight = settings.entropy * remaining
        minibatches = math.ceil(len(rows) / settings.minibatch)
        for _ in range(settings.epochs):
            shuffle(rows, settings.seed, int(state["optimizer_steps"]) + 2**32)
            for k in range(minibatches):
                minibatch = rows[len(rows) * k // minibatches : len(rows) * (k + 1) // minibatches]
                self._gradient.compute(state["parameters"], state["statistics"], minibatch)
                self._step(settings.learning_rate * remaining)
        self._gradient.release()
        # Only now, since the rollout's log-probabilities came from the old statistics.
        self._observe_inputs(observations, rows[: X["stat_rows"]], 1 / min(updates + 1, X["imem"]))
        return self._gradient.take_means()

    def _bind(self, rollouts: Sequence[Rollout], advantages: NDArray[Any], returns: NDArray[Any]) -> NDArray[Any]:
        """Hand the batch to the gradient, and return its observations."""
        head, masks, agents = self.policy._architecture.head, None, None
        if any(each.action_masks is not None for each in rollouts):
            shape = (*rollouts[0].active.shape, head.mask_size)
            masks = _rows(
                [np.ones(shape, bool) if each.action_masks is None else each.action_masks for each in rollouts]
            )
        if self.policy.agents:
            agents = np.arange(len(rollouts), dtype=np.int32).repeat(rollouts[0].active.size)
        observations = _rows([each.observations for each in rollouts])
        raw_actions = _rows([each.raw_actions for each in rollouts]).astype(head.dtype, copy=False)
        log_probs = _rows([each.log_probs for each in rollouts])
        self._gradient.bind(observations, masks, agents, raw_actions, log_probs, advantages, returns)
        return observations

    def _step(self, rate: float) -> None:
        self.state["optimizer_steps"] += 1
        clip_norm(self._gradient.vector, X["norm"])
        for optimizer, factor in self._optimizers:
            optimizer.step(rate * factor, int(self.state["optimizer_steps"]))
        if (log_deviation := self.policy.parameters.get("log_deviation")) is not None:
            np.minimum(np.maximum(log_deviation, LOG_DEVIATION_RANGE[0]), LOG_DEVIATION_RANGE[1], out=log_deviation)

    def _observe_inputs(self, observations: NDArray[Any], rows: NDArray[np.intp], share: float) -> None:
        mean, variance = self.policy.statistics["input_mean"], self.state["input_variance"]
        with np.errstate(all="ignore"):
            mean[...], variance[...] = _blend((mean, variance), self._encoder.moments(observations, rows), share)
            self.policy.statistics["input_deviation"][...] = np.where(variance < 1e-60, 1, np.sqrt(variance))

    def _observe_returns(self, returns: NDArray[np.float32], share: float) -> None:
        """Follow the returns' mean and scale, and change the value head so that its values stay (PopArt)."""
        statistics, parameters = self.policy.statistics, self.policy.parameters
        old_mean, old_deviation = float(statistics["value_mean"]), float(statistics["value_deviation"])
        mean, variance = _blend((old_mean, float(self.state["value_variance"])), moments(returns), share)
        deviation = max(math.sqrt(variance), 1e-3 * abs(mean), 1e-20)
        statistics["value_mean"][...], statistics["value_deviation"][...] = mean, deviation
        self.state["value_variance"][...] = variance
        if X["popart"] and self.policy.hidden:
            parameters["value.weight"][...] *= np.float32(old_deviation / deviation)
            parameters["value.bias"][...] = (
                old_deviation * float(parameters["value.bias"][0]) + old_mean - mean
            ) / deviation
