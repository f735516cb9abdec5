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
    """A base class for models that need more than a function: action chunks, an input spec, or setup and cleanup.

    Subclass it and write any one of the four predict methods, or wrap a function or an object as ``Model(policy)``. The
    other three methods are derived from the one that you write. The batched ones are far faster, since the run can call
    them once for all its worlds.

    | Method | Takes | Returns |
    |---|---|---|
    | ``predict`` | One observation | One action |
    | ``predict_batch`` | Observations, ``[N, ...]`` | Actions, ``[N, ...]`` |
    | ``predict_chunk`` | One observation | The next K actions, ``[K, ...]`` |
    | ``predict_chunk_batch`` | Observations, ``[N, ...]`` | The next K actions of each, ``[N, K, ...]`` |

    A run never calls a model from two threads at once. A subclass that defines ``reset`` raises ``TypeError``: keep an
    episode's memory in ``context.state``, or define ``on_episode_end``.

    Parameters
    ----------
    policy : function or object, optional
        What to wrap. A function serves as ``predict_batch``. An object supplies its own predict methods, and its
        ``reset``, if it has one, is called at the end of each episode.
    **settings
        Values for any of the attributes below. A subclass may set them as class attributes instead.

    Attributes
    ----------
    spec : ModelSpec, NO_ADAPTER or None
        The inputs that the model takes and the actions that it gives. Without a spec it gets raw observations.
    native_chunk : int or None
        The length of every chunk, if that is fixed. A chunk of another length, or a longer ``execution_horizon``, then
        raises ``ValueError``.
    trust_entrypoints : bool
        Whether the ``"module:callable"`` strings in the spec may be imported. It is ``False`` by default.
    workflow_edition : str or None
        The version of the scoring rules that the model asks for. See ``RunOptions``.

    Notes
    -----
    ``Model(policy)`` around a ``Policy`` is scored exactly as the policy itself is. If it has a ``ModelSpec`` or a
    predict method of its own, it is an ordinary model, and the run does not tell the policy which agent is acting.
    Behind a spec, a policy with memory still gets each episode's state. A predict method of your own must keep that
    state in ``context.state``.

    Examples
    --------
    >>> import operant
    >>> class Smoothed(operant.Model):
    ...     def predict(self, observation, context):
    ...         lean = 0.2 * context.state.get("lean", 0) + observation[2] + observation[3]
    ...         context.state["lean"] = lean
    ...         return int(lean > 0)
    >>> Smoothed().run("CartPole-v1", operant.RunOptions(episodes=2)).mean_reward > 100
    True

    This model predicts four actions at a time, and the next four are computed while the worlds step:

    >>> import numpy as np
    >>> class Pump(operant.Model):
    ...     def predict_chunk_batch(self, observations, execution_horizon):
    ...         torque = 2 * np.sign(observations[:, None, 2:])
    ...         return torque.repeat(execution_horizon, axis=1)
    >>> options = operant.RunOptions(episodes=100, execution_horizon=4, prefetch_lead=1)
    >>> Pump().run("Pendulum-v1", options).total_steps
    20000
    """

    def run(self, env: Any, options: RunOptions | None = None, **arguments: Any) -> RunResult:
        """Score this model. It is short for ``operant.run(self, env, options, **arguments)``."""
        return run(self, env, options, **arguments)


class RandomModel(Model):
    """A model that plays uniformly random actions, as a baseline for any environment.

    Where the environment has an action mask, it chooses uniformly among the allowed actions. A ``Box`` that lacks a
    bound is sampled over a width of 2. It draws from each episode's ``predict_seed``, so its score is reproducible, and
    it works only inside ``operant.run``.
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
        # Games of turns draw in another way, which their saved scores depend on.
        if first._feedback is not None and first._feedback.takes_turns:
            return allowed_actions(first.action_space, seeds, masks)
        return random_allowed(first.action_space, seeds, masks)
