"""A ``Policy`` with memory as a predict method, for where a spec or a ``Model`` stands between it and the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from operant.evaluation._inference.context import PredictContext
from operant.learning import Policy

_STATE = "policy_state"  # its key in an episode's state


class RecurrentPredict:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def __call__(self, observations: Any, mask: Any = None, context: Sequence[PredictContext] | None = None) -> Any:
        if context is None:
            raise TypeError(
                "the policy has memory, so predicting needs each episode's context. "
                "Outside a run, call the policy itself with state=."
            )
        episodes, zeros = [each.state for each in context], np.zeros(self.policy.hidden[0], np.float32)
        actions, states = self.policy(observations, mask, state=np.stack([own.get(_STATE, zeros) for own in episodes]))
        for own, state in zip(episodes, states, strict=True):
            own[_STATE] = state.copy()  # a view would keep the whole batch's alive
        return actions
