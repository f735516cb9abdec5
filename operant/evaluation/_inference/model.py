"""What the runner knows of a model: its settings, its lifecycle and the four ways of asking it for actions."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from operant._utils.signatures import signature_of
from operant._utils.trees import tree_map
from operant.evaluation._hooks import overridden
from operant.evaluation._inference.batches import count_rows, row_of, stack
from operant.evaluation._inference.context import PredictContext, info_of, infos_of, masks_of
from operant.evaluation._inference.planners import PlannerMethod, is_planner
from operant.evaluation._inference.recurrent import RecurrentPredict
from operant.evaluation._inference.sb3 import Sb3Predict, is_sb3_predict
from operant.evaluation.spec import NO_ADAPTER
from operant.learning import Policy

# Each kind is in order of preference.
STEPWISE = "predict_batch", "predict"
CHUNKED = "predict_chunk_batch", "predict_chunk"

Contexts = Sequence[PredictContext] | None
EndCallback = Callable[[int], object]  # is given the index of the episode

_SETTINGS = "spec", "native_chunk", "trust_entrypoints", "workflow_edition"
# The parameters that a predict method may ask for, and how each is found in the contexts of a batch.
_FEEDBACK = {"mask": masks_of, "action_mask": masks_of, "action_masks": masks_of, "info": info_of, "infos": infos_of}


def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    try:
        return signature_of(function).parameters
    except (TypeError, ValueError):  # compiled code may have no signature
        return {}


class PredictMethod:
    """One of a model's own predict methods, called with only the arguments that it takes."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        parameters = _parameters(function)
        if name in STEPWISE and is_sb3_predict(parameters):
            name, function = "predict_batch", Sb3Predict(function, parameters)
            parameters = _parameters(function)
        self.name, self.function = name, function
        self.batched, self.chunked = name.endswith("_batch"), name in CHUNKED
        self.takes_context = "context" in parameters
        # One with a default of its own, other than None, is the model's setting.
        self.feedback = [
            each.name
            for each in list(parameters.values())[1:]
            if each.name in _FEEDBACK
            and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and (each.default is None or each.default is each.empty)
        ]
        self.takes_horizon = self.chunked and "execution_horizon" in parameters

    def __call__(self, observation: Any, context: Any, horizon: int | None) -> Any:
        extras: dict[str, object] = {"context": context} if self.takes_context else {}
        if self.takes_horizon and horizon is not None:
            extras["execution_horizon"] = horizon
        for name in self.feedback:
            if self.batched or context is None:
                extras[name] = _FEEDBACK[name](context)
            else:
                extras[name] = context.action_mask if "mask" in name else context.info
        return self.function(observation, **extras)

    def by_row(self, batch: Any, contexts: Contexts, horizon: int | None, rows: int) -> Iterator[Any]:
        for row, context in enumerate([None] * rows if contexts is None else contexts):
            yield self(row_of(batch, row), context, horizon)


def predict_methods(model: BaseModel) -> dict[str, PredictMethod]:
    """The predict methods that a subclass, or else the policy that it wraps, has written."""
    names, policy = (*STEPWISE, *CHUNKED), model.policy
    found = {name: getattr(model, name) for name in names if overridden(model, BaseModel, name)}
    if not found and isinstance(policy, BaseModel):
        return predict_methods(policy)
    if not found and is_planner(policy):
        found = {"predict_batch": PlannerMethod(policy)}
    found = found or {name: getattr(policy, name) for name in names if callable(getattr(policy, name, None))}
    if not found and callable(policy):
        found = {"predict_batch": RecurrentPredict(policy) if isinstance(policy, Policy) and policy.memory else policy}
    if not found:
        if policy is None and type(model) is not BaseModel:
            raise TypeError(
                f"a Model must wrap a policy or define one of the methods {list(names)}, "
                f"but {type(model).__name__} does neither"
            )
        is_name = isinstance(policy, str | os.PathLike)
        remedy = ". Pass operant.Policy.load(path) or operant.RandomModel()." if is_name else ""
        raise TypeError(
            f"a model must be a function of a batch of observations, or have one of the methods {list(names)}, "
            f"but {policy!r:.80} is not callable and has none of them{remedy}"
        )
    return {name: PredictMethod(name, function) for name, function in found.items()}


def best_method(model: BaseModel, chunked: bool) -> PredictMethod:
    methods = predict_methods(model)
    order = (*CHUNKED, *STEPWISE) if chunked else (*STEPWISE, *CHUNKED)
    return next(methods[name] for name in order if name in methods)


def bare_policy(model: BaseModel) -> Policy | None:
    """The ``Policy`` that a model is, unless a spec or a predict method of its own stands in between."""
    if model.spec is not None and model.spec is not NO_ADAPTER:
        return None
    function = best_method(model, chunked=True).function
    if isinstance(function, RecurrentPredict):
        return function.policy
    return function if isinstance(function, Policy) else None


def own_callback(model: object) -> Callable[..., object] | None:
    """What a model or a policy has written for the end of an episode."""
    if is_planner(model):  # its reset is called at an episode's start, for that world alone
        return None
    if not isinstance(model, BaseModel):
        callback = getattr(model, "on_episode_end", None) or getattr(model, "reset", None)
        return callback if callable(callback) else None
    return model.on_episode_end if overridden(model, BaseModel, "on_episode_end") else _inner_callback(model)


def _inner_callback(model: BaseModel) -> Callable[..., object] | None:
    reset = getattr(model, "reset", None)  # from another base class
    return reset if callable(reset) else own_callback(model.policy)


def takes_episode_id(callback: Callable[..., object]) -> bool:
    first = next(iter(_parameters(callback).values()), None)
    if first is None:
        return False
    return first.name == "episode_id" or (first.default is first.empty and first.kind < first.VAR_POSITIONAL)


def _with_episode_id(callback: Callable[..., object] | None) -> EndCallback | None:
    return callback if callback is None or takes_episode_id(callback) else lambda _: callback()


def end_callback(model: BaseModel) -> EndCallback | None:
    """What to call when an episode ends, or ``None`` if the model would not notice."""
    return _with_episode_id(own_callback(model))


class BaseModel:
    """All of ``Model`` but ``run``, which needs the runner. ``Model`` documents the attributes."""

    policy: Any = None
    spec: Any = None
    native_chunk: int | None = None
    trust_entrypoints: bool = False
    workflow_edition: str | None = None

    def __init__(self, policy: Any = None, **settings: Any) -> None:
        if unknown := sorted(set(settings) - set(_SETTINGS)):
            raise TypeError(f"a Model's settings are {list(_SETTINGS)}, but it was given {unknown[0]!r}")
        if policy is not None:
            self.policy = policy
        if isinstance(policy, BaseModel):
            settings = {name: getattr(policy, name) for name in _SETTINGS} | settings
        for name, value in settings.items():
            setattr(self, name, value)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "reset" in vars(cls):
            raise TypeError(
                f"{cls.__name__} defines reset, which no run would call. Define on_episode_end(self, episode_id), "
                "or keep an episode's memory in context.state."
            )

    def load(self) -> None:
        """Called once, after ``__init__`` has finished. Override it to load weights, for example."""

    def on_episode_end(self, episode_id: int) -> None:
        """Called once with the index of each episode that began, even if the run stops before that episode ends."""
        if callback := _with_episode_id(_inner_callback(self)):
            callback(episode_id)

    def close(self) -> None:
        """Release what the model holds. By default it closes the wrapped policy, if that has a ``close`` method.

        A run calls this only if it was given the model's class, and so built the model itself.
        """
        if callable(close := getattr(self.policy, "close", None)):
            close()

    def predict(self, observation: Any, context: Any = None) -> Any:
        """Return one action for one observation. ``context`` is a ``PredictContext``."""
        return row_of(self._derive(False, stack([observation]), None if context is None else [context], 1), 0)

    def predict_batch(self, observations: Any, context: Any = None) -> Any:
        """Return actions ``[N, ...]`` for observations ``[N, ...]``. ``context`` is a ``PredictContexts``."""
        return self._derive(False, observations, context, 1)

    def predict_chunk(self, observation: Any, execution_horizon: int | None = None, context: Any = None) -> Any:
        """Return the next K actions, ``[K, ...]``, for one observation.

        The run plays the first ``execution_horizon`` of them, as ``RunOptions`` describes. Your own method may leave
        out the parameters that it does not need.
        """
        contexts = None if context is None else [context]
        return row_of(self._derive(True, stack([observation]), contexts, execution_horizon), 0)

    def predict_chunk_batch(self, observations: Any, execution_horizon: int | None = None, context: Any = None) -> Any:
        """Return the next K actions for each of a batch of observations, ``[N, K, ...]``."""
        return self._derive(True, observations, context, execution_horizon)

    def _derive(self, chunked: bool, batch: Any, contexts: Contexts, horizon: int | None) -> Any:
        """A batch of actions or of chunks, from whichever predict method was written."""
        method = best_method(self, chunked)
        if method.batched:
            actions = method(batch, contexts, horizon)
        else:
            actions = stack(method.by_row(batch, contexts, horizon, count_rows(batch)))
        if method.chunked == chunked:
            return actions
        axis = np.s_[:, None] if chunked else np.s_[:, 0]  # a chunk of one action, or a chunk's first action
        return tree_map(lambda leaf: (stack(leaf) if isinstance(leaf, list) else leaf)[axis], actions)
