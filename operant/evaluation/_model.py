"""``operant.Model``."""

from __future__ import annotations

import abc
from typing import Any

from operant._utils.modules import picklable
from operant.evaluation._inference.model import BaseModel
from operant.evaluation._options import RunOptions
from operant.evaluation._result.result import RunResult
from operant.evaluation._run import run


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
    of a batch. A chunk method may take ``execution_horizon``. A run never calls a model from two threads at once.

    Parameters
    ----------
    policy : optional
        A function, which serves as ``predict_batch``, or an object with predict methods.
        Its ``reset``, if it has one, is called whenever an episode ends.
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
