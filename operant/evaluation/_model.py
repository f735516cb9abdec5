"""``operant.Model``, and the baseline that every score should beat."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant._utils.spaces import allowed_actions, random_actions
from operant.evaluation._inference.context import PredictContexts, masks_of
from operant.evaluation._inference.masks import random_allowed
from operant.evaluation._inference.model import BaseModel
from operant.evaluation._options import RunOptions
from operant.evaluation._result.result import RunResult
from operant.evaluation._run import run
from operant.evaluation.spec import NO_ADAPTER


@picklable
class _Loading(abc.ABCMeta):
    """Calls ``load`` after the whole of ``__init__``, so that it sees what a subclass has set."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        model = super().__call__(*arguments, **keywords)
        model.load()
        return model


class Model(BaseModel, metaclass=_Loading):
    """A policy to evaluate. Subclass it and write any one predict method, or wrap a policy.

    A predict method may end with a parameter named ``context``: a ``PredictContext``, or one for each row
    of a batch. It may also take ``action_mask`` and ``info``, and a chunk method ``execution_horizon``.
    A run never calls a model from two threads at once.

    Parameters
    ----------
    policy : optional
        A function, which serves as ``predict_batch``, or an object with predict methods.
        Its ``reset``, if it has one, is called whenever an episode ends, and it then plays one episode at a time.
    **settings
        Any of the attributes below, which a subclass may also set.

    Attributes
    ----------
    spec : ModelSpec, NO_ADAPTER or None
        What the model takes and gives, from ``operant.evaluation.spec``. Without one it sees raw observations.
    native_chunk : int or None
        The length of every chunk, if that is fixed.
    trust_entrypoints : bool
        Whether the spec's ``module:callable`` strings may be imported.
    workflow_edition : str or None
    """

    def run(self, env: Any, options: RunOptions | None = None, **arguments: Any) -> RunResult:
        """``operant.run(self, env, options, **arguments)``."""
        return run(self, env, options, **arguments)


class RandomModel(Model):
    """Uniform actions, drawn from each row's ``predict_seed``. A ``Box`` without a bound is given a width of 2.

    Where the environment has an action mask, it is uniform over what that allows.
    """

    spec = NO_ADAPTER

    def predict_batch(self, observations: Any, context: Any = None) -> Any:
        if not context:
            raise TypeError("RandomModel learns the action space from its context, so use it through operant.run")
        if isinstance(context, PredictContexts):
            seeds, first = context.predict_seed.astype(np.uint64), context
        else:
            seeds, first = np.array([row.predict_seed for row in context], np.uint64), context[0]
        if (masks := masks_of(context)) is None:
            return random_actions(first.action_space, seeds)
        if first._feedback is not None and first._feedback.takes_turns:  # whose seeded scores depend on these draws
            return allowed_actions(first.action_space, seeds, masks)
        return random_allowed(first.action_space, seeds, masks)
