"""One call of one agent's model: adapts its inputs, and checks the shape of what comes back."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.spaces import space_tree
from operant._utils.trees import leaves
from operant._utils.validation import Integer, OrNone
from operant.engine.arguments import real_array
from operant.evaluation._inference.adapter import SpecAdapter
from operant.evaluation._inference.context import PredictContexts
from operant.evaluation._inference.model import BaseModel, best_method
from operant.evaluation._options import checked
from operant.evaluation._result.telemetry import LatencyHistogram


class Chunks(NamedTuple):
    """For each leaf of the action space, an array ``[step, row, ...]``, and how many steps of each row count."""

    actions: list[NDArray[Any]]
    lengths: int | NDArray[np.intp]


class Predictor:
    def __init__(
        self,
        model: BaseModel,
        adapter: SpecAdapter,
        action_space: Space[Any],
        horizon: int,
        latency: LatencyHistogram,
        warn: Callable[[str], None],
    ) -> None:
        self.method = best_method(model, chunked=horizon > 1)
        self.spaces: list[Space[Any]] = leaves(space_tree(action_space))
        self.horizon = horizon if self.method.chunked else 1
        self._adapter, self._latency, self._warn = adapter, latency, warn
        is_function = self.method.function is model.policy  # whose author has written no method
        self._name = "the model's result" if is_function else f"the result of {self.method.name}"
        self._native_chunk = checked(model.native_chunk, "native_chunk", OrNone(Integer(1)))
        if self._native_chunk is not None and horizon > self._native_chunk:
            raise ValueError(
                f"execution_horizon is {horizon}, but the model's native_chunk is only {self._native_chunk}"
            )
        if self.horizon < horizon:
            warn(
                f"execution_horizon is {horizon}, but the model has no chunk method (predict_chunk or "
                "predict_chunk_batch), so it is called at every step"
            )

    def __call__(self, observations: Any, contexts: PredictContexts | None, rows: int) -> Chunks:
        began = time.perf_counter()
        inputs = self._adapter.inputs(observations)
        if self.method.batched:
            chunks = self._checked(self.method(inputs, contexts, self.horizon), (rows,))
        else:
            each = self.method.by_row(inputs, contexts, self.horizon, rows)
            chunks = _stacked([self._checked(output, ()) for output in each])
        self._latency.add(time.perf_counter() - began)
        return chunks

    def next_actions(self, observations: Any, contexts: PredictContexts | None, rows: int) -> list[NDArray[Any]]:
        """One step's actions for each leaf, as ``[row, ...]``. They may be the model's own memory."""
        if self.method.chunked or not self._adapter.takes_one_array:
            return [array[0] for array in self(observations, contexts, rows).actions]
        began, (space,) = time.perf_counter(), self.spaces
        inputs = self._adapter.inputs(observations)
        if not self.method.batched:
            each = self.method.by_row(inputs, contexts, 1, rows)
            actions = np.concatenate([self._checked_array(output, space, ()).copy() for output in each])
        else:
            actions = self._checked_array(self.method(inputs, contexts, 1), space, (rows,))
        self._latency.add(time.perf_counter() - began)
        return [actions]

    def _checked_array(self, value: object, space: Space[Any], rows: tuple[int, ...]) -> NDArray[Any]:
        """One leaf of the output, as ``[row, ...]``. ``rows`` is empty if the method takes one observation."""
        array = value if type(value) is np.ndarray and value.dtype.kind in "biuf" else real_array(value, self._name)
        steps = array.shape[len(rows) : len(rows) + 1] if self.method.chunked else ()
        if steps == (0,) and array.shape[: len(rows)] == rows:
            raise ValueError(f"{self._name} is an empty chunk, but must hold at least one action")
        if array.shape != rows + steps + (space.shape or ()) or (self.method.chunked and not steps):
            raise ValueError(f"{self._name} must have shape {self._describe_shape(space, rows)}, but has {array.shape}")
        return array if rows else array[None]

    def _describe_shape(self, space: Space[Any], rows: tuple[int, ...]) -> str:
        sizes, meanings = [], []
        if rows:
            sizes.append(str(rows[0]))
            meanings.append("a row for each observation")
        if self.method.chunked:
            sizes.append("K")
            meanings.append("the chunk's K steps")
        sizes += map(str, space.shape or ())
        meanings.append(str(space))
        return f"[{', '.join(sizes)}] ({', '.join(meanings)})"

    def _checked(self, output: object, rows: tuple[int, ...]) -> Chunks:
        values = zip(self._adapter.actions(output, self._name), self.spaces, strict=True)
        arrays = [self._checked_array(value, space, rows) for value, space in values]
        # Copies, since a model may write its next answer into the same memory.
        if not self.method.chunked:
            return Chunks([array[None].copy() for array in arrays], 1)
        lengths = {array.shape[1] for array in arrays}
        if len(lengths) > 1:
            raise ValueError(f"the parts of {self._name} must be equally long, but have {sorted(lengths)} steps")
        length = lengths.pop()
        if self._native_chunk not in (None, length):
            raise ValueError(f"{self._name} has {length} steps, but the model's native_chunk is {self._native_chunk}")
        if length < self.horizon:
            self._warn(
                f"a chunk was shorter than the execution_horizon of {self.horizon}, so the model was asked again sooner"
            )
        return Chunks([array.swapaxes(0, 1)[: self.horizon].copy() for array in arrays], min(length, self.horizon))


def _stacked(each: list[Chunks]) -> Chunks:
    """One batch from single rows. A short chunk is padded with its last action, which is never played."""
    lengths = [len(chunks.actions[0]) for chunks in each]
    by_leaf = [list(rows) for rows in zip(*(chunks.actions for chunks in each), strict=True)]
    if min(lengths) < (longest := max(lengths)):
        by_leaf = [[row.take(range(longest), axis=0, mode="clip") for row in rows] for rows in by_leaf]
    return Chunks([np.concatenate(rows, axis=1) for rows in by_leaf], np.array(lengths))
