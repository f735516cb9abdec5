"""A policy with a lifecycle, and the four ways of asking it for actions."""

from __future__ import annotations

import abc
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from operant.evaluation._hooks import overridden
from operant.evaluation._trees import count_rows, row_of, stack, tree_map

if TYPE_CHECKING:
    from operant.evaluation._options import RunOptions
    from operant.evaluation._result.result import RunResult

# Each kind is in order of preference.
STEPWISE = "predict_batch", "predict"
CHUNKED = "predict_chunk_batch", "predict_chunk"

_SETTINGS = "spec", "native_chunk", "trust_entrypoints", "workflow_edition"


def _parameters(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # compiled code may have no signature
        return {}


class Method:
    """One of a model's own predict methods, called with only the arguments that it takes."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self.batched, self.chunked = name.endswith("_batch"), name in CHUNKED
        parameters = _parameters(function)
        self.takes_context = "context" in parameters
        self.takes_horizon = self.chunked and "execution_horizon" in parameters

    def __call__(self, observation: Any, context: Any, horizon: int | None) -> Any:
        extras = {"context": context} if self.takes_context else {}
        if self.takes_horizon and horizon is not None:
            extras["execution_horizon"] = horizon
        return self.function(observation, **extras)

    def by_row(self, batch: Any, contexts: Any, horizon: int | None, rows: int) -> Iterator[Any]:
        contexts = [None] * rows if contexts is None else contexts
        return (self(row_of(batch, row), context, horizon) for row, context in enumerate(contexts))


def own_methods(model: Model) -> dict[str, Method]:
    """The predict methods that a subclass, or else the policy that it wraps, has written."""
    names, policy = (*STEPWISE, *CHUNKED), model.policy
    found = {name: getattr(model, name) for name in names if overridden(model, Model, name)}
    if not found and isinstance(policy, Model):
        return own_methods(policy)
    found = found or {name: getattr(policy, name) for name in names if callable(getattr(policy, name, None))}
    if not found and callable(policy):
        found = {"predict_batch": policy}
    if not found:
        culprit = type(model).__name__ if policy is None else f"{policy!r:.80}"
        raise TypeError(f"a model is a function of a batch, or has one of {list(names)}, but {culprit} is neither")
    return {name: Method(name, function) for name, function in found.items()}


def best_method(model: Model, chunked: bool) -> Method:
    methods = own_methods(model)
    order = (*CHUNKED, *STEPWISE) if chunked else (*STEPWISE, *CHUNKED)
    return next(methods[name] for name in order if name in methods)


def end_callback(model: Model) -> Callable[[int], object] | None:
    """What to call when an episode ends, or ``None`` if the model would not notice."""
    return model.on_episode_end if overridden(model, Model, "on_episode_end") else _policy_callback(model.policy)


def _policy_callback(policy: Any) -> Callable[[int], object] | None:
    if isinstance(policy, Model):
        return end_callback(policy)
    callback = getattr(policy, "on_episode_end", None) or getattr(policy, "reset", None)
    if not callable(callback):
        return None
    first = next(iter(_parameters(callback).values()), None)
    if first and (first.name == "episode_id" or (first.default is first.empty and first.kind < first.VAR_POSITIONAL)):
        return callback
    return lambda _: callback()


class _Loading(abc.ABCMeta):
    """Calls ``load`` after the whole of ``__init__``, so that it sees what a subclass has set."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        model = super().__call__(*arguments, **keywords)
        model.load()
        return model


class Model(metaclass=_Loading):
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

    policy: Any = None
    spec: Any = None
    native_chunk: int | None = None
    trust_entrypoints: bool = False
    workflow_edition: str | None = None

    def __init__(self, policy: Any = None, **settings: Any) -> None:
        if odd := sorted(set(settings) - set(_SETTINGS)):
            raise TypeError(f"a Model's settings are {list(_SETTINGS)}, but it was given {odd[0]!r}")
        if policy is not None:
            self.policy = policy
        for name in _SETTINGS if isinstance(policy, Model) else ():
            settings.setdefault(name, getattr(policy, name))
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
        """Called once, at the end of construction."""

    def on_episode_end(self, episode_id: int) -> None:
        """Called once for each episode that began, also if the run stops before it finishes."""
        if callback := _policy_callback(self.policy):
            callback(episode_id)

    def close(self) -> None:
        """Called by whoever built the model. A run closes only a model that it built from a class."""
        if callable(close := getattr(self.policy, "close", None)):
            close()

    def predict(self, observation: Any, context: Any = None) -> Any:
        """One action for one observation."""
        return row_of(self._derive(False, stack([observation]), None if context is None else [context], 1), 0)

    def predict_batch(self, observations: Any, context: Any = None) -> Any:
        """Actions ``[N, ...]`` for observations ``[N, ...]``."""
        return self._derive(False, observations, context, 1)

    def predict_chunk(self, observation: Any, execution_horizon: int | None = None, context: Any = None) -> Any:
        """The next actions ``[K, ...]`` for one observation."""
        contexts = None if context is None else [context]
        return row_of(self._derive(True, stack([observation]), contexts, execution_horizon), 0)

    def predict_chunk_batch(self, observations: Any, execution_horizon: int | None = None, context: Any = None) -> Any:
        """The next actions ``[N, K, ...]`` for observations ``[N, ...]``."""
        return self._derive(True, observations, context, execution_horizon)

    def _derive(self, chunked: bool, batch: Any, contexts: Any, horizon: int | None) -> Any:
        method = best_method(self, chunked)
        if method.batched:
            actions = method(batch, contexts, horizon)
        else:
            actions = stack(method.by_row(batch, contexts, horizon, count_rows(batch)))
        if method.chunked == chunked:
            return actions
        axis = (slice(None), None if chunked else 0)
        return tree_map(lambda leaf: (stack(leaf) if isinstance(leaf, list) else leaf)[axis], actions)

    def run(self, env: Any, options: RunOptions | None = None, **arguments: Any) -> RunResult:
        """``operant.run(self, env, options, **arguments)``."""
        from operant.evaluation._run import run

        return run(self, env, options, **arguments)
