"""The baseline that every score should beat."""

from __future__ import annotations

from typing import Any

import numpy as np

from operant._utils.spaces import random_actions
from operant.evaluation._inference.context import PredictContexts
from operant.evaluation._model import Model
from operant.evaluation.spec import NO_ADAPTER


class RandomModel(Model):
    """Uniform actions, drawn from each row's ``predict_seed``. A ``Box`` without a bound is given a width of 2."""

    spec = NO_ADAPTER

    def predict_batch(self, observations: Any, context: Any = None) -> Any:
        if not context:
            raise TypeError("RandomModel learns the action space from its context, so use it through operant.run")
        if isinstance(context, PredictContexts):
            seeds = context.predict_seed.astype(np.uint64)
        else:
            seeds = np.array([row.predict_seed for row in context], np.uint64)
        return random_actions(context[0].action_space, seeds)
