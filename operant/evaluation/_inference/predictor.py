"""One call of one agent's model: adapts its inputs, and checks the shape of what comes back."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant.engine.arguments import real_array
from operant.evaluation._inference.adapter import Adapter
from operant.evaluation._inference.context import PredictContexts
from operant.evaluation._model import Model, best_method
from operant.evaluation._options import whole
from operant.evaluation._result.telemetry import Stopwatch
from operant.evaluation._trees import leaves, space_tree


class Plans(NamedTuple):
    """For each leaf of the action space, an array ``[step, row, ...]``, and how many steps of each row count."""

    actions: list[NDArray[Any]]
    lengths: Any


class Predictor:
    def __init__(
        self,
        model: Model,
        adapter: Adapter,
        action_space: Space[Any],
        horizon: int,
        watch: Stopwatch,
        advise: Callable[[str], None],
    ) -> None:
        self.method = best_method(model, chunked=horizon > 1)
        self.spaces: list[Any] = leaves(space_tree(action_space))
        self.horizon = horizon if self.method.chunked else 1
        self._adapter, self._watch, self._advise = adapter, watch, advise
        self._name = f"the result of {self.method.name}"
        self._native = None if model.native_chunk is None else whole(model.native_chunk, "native_chunk", 1)
        if self._native is not None and horizon > self._native:
            raise ValueError(f"execution_horizon is {horizon}, but the model's native_chunk is only {self._native}")
        if self.horizon < horizon:
            advise(f"execution_horizon is {horizon}, but the model has no chunk method, so it plans every step")

    def __call__(self, observations: Any, contexts: PredictContexts | None, rows: int) -> Plans:
        began = time.perf_counter()
        inputs = self._adapter.inputs(observations)
        if self.method.batched:
            plans = self._checked(self.method(inputs, contexts, self.horizon), (rows,))
        else:
            each = self.method.by_row(inputs, contexts, self.horizon, rows)
            plans = _stacked([self._checked(output, ()) for output in each])
        self._watch.add(time.perf_counter() - began)
        return plans

    def _checked(self, output: Any, rows: tuple[int, ...]) -> Plans:
        chunked, arrays = self.method.chunked, []
        for space, value in zip(self.spaces, self._adapter.actions(output, self._name), strict=True):
            plain = type(value) is np.ndarray and value.dtype.kind in "biuf"
            array, shape = value if plain else real_array(value, self._name), space.shape
            if chunked and array.shape[: len(rows) + 1] == (*rows, 0):
                raise ValueError(f"{self._name} is an empty chunk, but must hold at least one action")
            steps = array.shape[len(rows) : len(rows) + 1] or ("K",) if chunked else ()
            if array.shape != (*rows, *steps, *shape):
                axes = ["a row for each observation"] * len(rows) + ["the chunk's K steps"] * chunked + [str(space)]
                wanted = ", ".join(map(str, (*rows, *["K"] * chunked, *shape)))
                raise ValueError(f"{self._name} must have shape [{wanted}] ({', '.join(axes)}), but has {array.shape}")
            arrays.append(array if rows else array[None])
        # Copies, since a model may write its next answer into the same memory.
        if not chunked:
            return Plans([array[None].copy() for array in arrays], 1)
        lengths = {array.shape[1] for array in arrays}
        if len(lengths) > 1:
            raise ValueError(f"the parts of {self._name} must be equally long, but have {sorted(lengths)} steps")
        length = lengths.pop()
        if self._native not in (None, length):
            raise ValueError(f"{self._name} has {length} steps, but the model's native_chunk is {self._native}")
        if length < self.horizon:
            self._advise(
                f"a chunk was shorter than the execution_horizon of {self.horizon}, so its next plan came early"
            )
        return Plans([array.swapaxes(0, 1)[: self.horizon].copy() for array in arrays], min(length, self.horizon))


def _stacked(each: list[Plans]) -> Plans:
    """One batch from single rows. A short chunk is padded with its last action, which is never played."""
    lengths = [plans.lengths for plans in each]
    columns: Any = zip(*(plans.actions for plans in each), strict=True)
    if min(lengths) < (longest := max(lengths)):
        columns = [[row.take(range(longest), axis=0, mode="clip") for row in column] for column in columns]
    return Plans([np.concatenate(column, axis=1) for column in columns], np.array(lengths))
