"""The baseline that every score should beat."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._layout import action_bounds
from operant.evaluation._inference.context import PredictContexts
from operant.evaluation._model import Model
from operant.evaluation._trees import leaves, rebuild, space_tree
from operant.evaluation._workflow import splitmix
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
        tree = space_tree(context[0].action_space)
        streams = (splitmix(seeds, np.array([k], np.uint64)) for k in range(len(leaves(tree))))
        return rebuild(tree, list(map(_draw, leaves(tree), streams)))


def _draw(space: Any, seeds: NDArray[np.uint64]) -> NDArray[Any]:
    bits = splitmix(seeds[:, None], np.arange(math.prod(space.shape), dtype=np.uint64))
    if bounds := action_bounds(space):
        sizes = (bounds[1] - bounds[0] + 1).astype(np.uint64)
        values = bounds[0] + (bits % sizes).astype(np.int64)
    else:
        low, high = (np.ravel(getattr(space, side)).astype(float) for side in ("low", "high"))
        low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        high = np.where(np.isfinite(high), high, low + 2)
        share = (bits >> np.uint64(11)) * 2.0**-53
        values = np.clip(low * (1 - share) + high * share, low, high)
    return values.astype(space.dtype).reshape(len(seeds), *space.shape)
