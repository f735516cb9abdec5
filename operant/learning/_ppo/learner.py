"""PPO's update of one policy (Schulman and others, 2017). ``gradient.pyx`` has the loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine.internal import default_threads
from operant.learning._network.arithmetic import estimate_advantages, moments
from operant.learning._policy import Policy
from operant.learning._ppo.adam import Adam
from operant.learning._ppo.gradient import Gradient
from operant.learning._ppo.minibatches import ShuffledRows, ShuffledSequences
from operant.learning._ppo.novelty import Novelty
from operant.learning._ppo.statistics import RunningStatistics
from operant.learning._rollout import Rollout
from operant.learning._settings import Settings

BOUND_WEIGHT = 0.5
ADAM = {"beta1": 0.85, "beta2": 0.99, "max_norm": 1.0}
# In deviations of the returns. Until some reward differs from the rest, the advantages are rounding errors, and
# scaling those up would drive the policy away from the random play that is to find one.
_MIN_ADVANTAGE = 0.03
_SAMPLED_ROWS = 1024  # of each rollout, for the statistics of the observations
_SHUFFLE_STREAMS = 2**32  # those below this index give the initial weights


def _rows(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The [time, world, ...] arrays of some agents as one array [row, ...]."""
    if len(arrays) == 1:
        return arrays[0].reshape(-1, *arrays[0].shape[2:])
    return np.concatenate([_rows([array]) for array in arrays])


class Learner:
    """Trains a policy on the rollouts of the agents that share it, given in the order of its ``agents``.

    Attributes
    ----------
    state : dict of arrays
        Everything that an update changes.
    """

    def __init__(self, policy: Policy, settings: Settings, threads: int | None, takes_turns: bool = False) -> None:
        self.policy, self.settings, self._takes_turns = policy, settings, takes_turns
        policy.parameters["value.weight"] = 0  # the scale of the returns is not known yet
        self._statistics, self._optimizer = RunningStatistics(policy), Adam(policy.parameters, **ADAM)
        rows = min(settings.minibatch, settings.horizon * settings.num_envs * max(1, len(policy.agents)))
        longest = settings.horizon if policy.memory else 1
        self._gradient = Gradient(
            policy._architecture, rows + longest - 1, threads or default_threads(), threads is None, longest
        )
        self._gradient.clip = settings.clip
        self._gradient.value_weight, self._gradient.bound_weight = settings.value_weight, BOUND_WEIGHT
        self.state: dict[str, NDArray[Any]] = {
            "parameters": policy.parameters.vector,
            "statistics": policy.statistics.vector,
            "gradient_mean": self._optimizer.mean,
            "gradient_square": self._optimizer.square,
            "optimizer_steps": self._optimizer.steps,
            **self._statistics.state,
        }
        self._novelty = None
        if settings.exploration:
            self._novelty = Novelty(policy._architecture.inputs.packing, settings.exploration)
            self.state |= self._novelty.state

    def start(self, rollouts: Sequence[Rollout]) -> None:
        """Take the first statistics from untrained play."""
        rows = np.flatnonzero(_rows([each.active for each in rollouts]))
        if not len(rows):
            return
        self._statistics.add_observations(_rows([each.observations for each in rollouts]), rows)
        if self._takes_turns:  # rewards and ends also come on the others' moves
            rows = np.arange(len(rollouts) * rollouts[0].active.size)
        # The value starts at that of random play. From zero, its long drift would drown a rare reward.
        reward, _ = moments(_rows([each.rewards for each in rollouts])[rows].astype(np.float32))
        ending = np.count_nonzero(_rows([each.terminated for each in rollouts])[rows]) / len(rows)
        self.policy.statistics["value_mean"] = reward / (1 - self.settings.gamma * (1 - ending))

    def add_bonus(self, rollouts: Sequence[Rollout], remaining: float) -> Sequence[Rollout]:
        """The rollouts with the rewards that are to be learned from."""
        if self._novelty is None:
            return rollouts
        return self._novelty.add_bonus(rollouts, remaining)

    def update(self, rollouts: Sequence[Rollout], remaining: float) -> dict[str, float]:
        """Learn from one rollout of each agent, and return the mean of each term of the loss.

        ``remaining`` is the share of the run that is left, which scales the learning rate and the entropy bonus.
        """
        settings, gradient = self.settings, self._gradient
        learning_rate, gradient.entropy_weight = remaining * settings.learning_rate, remaining * settings.entropy
        active = _rows([each.active for each in rollouts])
        (rows,) = active.nonzero()  # without the steps of an agent that has left, or waits for its turn
        if not len(rows):
            return gradient.take_means()
        counted = slice(None) if len(rows) == len(active) else rows

        advantages = _rows(
            [estimate_advantages(each, settings.gamma, settings.gae_lambda, self._takes_turns) for each in rollouts]
        )
        returns = advantages + _rows([each.values for each in rollouts])
        self._statistics.add_returns(returns[counted], _rows([each.rewards for each in rollouts])[counted])
        mean, variance = moments(advantages[counted])
        least = _MIN_ADVANTAGE * float(self.policy.statistics["value_deviation"])
        advantages -= np.float32(mean)
        advantages *= np.float32(1 / (math.sqrt(variance) + least))

        observations = _rows([each.observations for each in rollouts])
        sampler = ShuffledSequences(rollouts, rows) if self.policy.memory else ShuffledRows(rows)
        self._bind(rollouts, observations, advantages, returns, sampler)
        parameters, statistics = self.state["parameters"], self.state["statistics"]
        for _ in range(settings.epochs):
            stream = _SHUFFLE_STREAMS + int(self._optimizer.steps)
            for minibatch in sampler.minibatches(settings.minibatch, settings.seed, stream):
                gradient.compute(parameters, statistics, minibatch)
                self._optimizer.step(gradient.vector, learning_rate)
        gradient.release()

        # Only now, since the rollout's log-probabilities came from the old statistics.
        self._statistics.add_observations(observations, sampler.rows[:_SAMPLED_ROWS])
        return gradient.take_means()

    def _bind(
        self,
        rollouts: Sequence[Rollout],
        observations: NDArray[Any],
        advantages: NDArray[Any],
        returns: NDArray[Any],
        sampler: ShuffledRows | ShuffledSequences,
    ) -> None:
        head, masks, agents = self.policy._architecture.head, None, None
        if any(each.action_masks is not None for each in rollouts):
            unmasked = np.broadcast_to(True, (*rollouts[0].active.shape, head.mask_size))
            masks = _rows([unmasked if each.action_masks is None else each.action_masks for each in rollouts])
        if self.policy.agents:
            agents = np.arange(len(rollouts), dtype=np.int32).repeat(rollouts[0].active.size)
        raw_actions = _rows([each.raw_actions for each in rollouts]).astype(head.dtype, copy=False)
        log_probs = _rows([each.log_probs for each in rollouts])
        memory = (sampler.origins, sampler.states) if isinstance(sampler, ShuffledSequences) else ()
        self._gradient.bind(observations, masks, agents, raw_actions, log_probs, advantages, returns, *memory)
