"""Models whose ``predict`` is that of Stable-Baselines3. They are known by its signature, so nothing is imported."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from operant._utils.spaces import nest
from operant._utils.trees import leaves, paths, tree_map
from operant.adapters.internal import ActionPacking, ActionRows, ObservationPacking, ObservationRows
from operant.evaluation._inference.batches import count_rows, take
from operant.evaluation._inference.context import PredictContext, masks_of

Converter = Callable[[Any], Any]  # of a batch

_STATE = "recurrent_state"  # its key in an episode's state


def is_sb3_predict(parameters: Collection[str]) -> bool:
    return {"state", "episode_start", "deterministic"} <= set(parameters)


def _unchanged(batch: Any) -> Any:
    return batch


class Sb3Predict:
    """A function of a batch that plays deterministic actions, as ``evaluate_policy`` does, unless told not to."""

    def __init__(self, predict: Callable[..., Any], parameters: Collection[str]) -> None:
        method, chosen = (predict.func, predict.keywords) if isinstance(predict, partial) else (predict, {})
        self._predict, self.__self__ = predict, getattr(method, "__self__", method)  # as a bound method has it
        self._is_deterministic = chosen.get("deterministic", True)
        self._is_maskable, self._is_recurrent = "action_masks" in parameters, False
        self._inputs: Converter = _unchanged
        self._actions: Converter = _unchanged
        self._normalizer = None
        if hasattr(self.__self__, "get_vec_normalize_env"):
            self._normalizer = self.__self__.get_vec_normalize_env()

    def fit(self, observation_spaces: list[Space[Any]], action_spaces: list[Space[Any]], agent: int) -> None:
        """Convert to and from the spaces of ``operant.sb3_env``, if the model has learnt in those."""
        wanted, played = (getattr(self.__self__, name, None) for name in ("observation_space", "action_space"))
        if isinstance(wanted, Space) and wanted != observation_spaces[agent]:
            self._inputs = _input_converter(wanted, observation_spaces, agent)
        if isinstance(played, Space) and played != action_spaces[agent]:
            self._actions = _action_converter(played, action_spaces, agent)

    def __call__(self, observations: Any, context: Sequence[PredictContext] | None = None) -> Any:
        inputs = self._inputs(observations)
        if self._normalizer is not None:
            inputs = self._normalizer.normalize_obs(inputs)
        masks, count = masks_of(context) if self._is_maskable else None, count_rows(inputs)
        if not self._is_recurrent or context is None:
            starts = np.ones(count, bool) if context is None else _starts(context)
            actions, state = self._call(inputs, None, starts, masks)
            if state is None or context is None:
                return self._actions(actions)
            self._is_recurrent = True
        # One episode at a time, since only the model knows which axis of its state is the batch.
        each = []
        for row, own in enumerate(context):
            only, start = np.array([row]), np.array([own.predict_index == 0])
            mask = None if masks is None else masks[only]
            action, own.state[_STATE] = self._call(take(inputs, only), own.state.get(_STATE), start, mask)
            each.append(np.array(action))
        return self._actions(np.concatenate(each))

    def _call(self, inputs: Any, state: Any, starts: Any, masks: Any) -> tuple[Any, Any]:
        extras = {"action_masks": masks} if self._is_maskable else {}
        result = self._predict(
            inputs, state=state, episode_start=starts, deterministic=self._is_deterministic, **extras
        )
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError(f"a predict that takes episode_start must return (actions, state), not {result!r:.80}")
        return result


def _starts(context: Sequence[PredictContext]) -> Any:
    indices = getattr(context, "predict_index", None)
    return np.array([row.predict_index for row in context] if indices is None else indices) == 0


def _input_converter(wanted: Space[Any], own: list[Space[Any]], agent: int) -> Converter:
    def shaped(leaf: Any, space: Space[Any]) -> Any:
        return np.reshape(leaf, (-1, 1)) if np.ndim(leaf) == 1 and space.shape == (1,) else leaf

    def by_key(batch: Any) -> Any:
        found = {"/".join(map(str, path)): leaf for path, leaf in paths(batch)}
        if missing := [key for key in parts if key not in found]:
            raise ValueError(f"the model observes {missing[0]!r}, but the environment gives {own[agent]}")
        return {key: shaped(found[key], space) for key, space in parts.items()}

    def in_columns(batch: Any) -> Any:
        count = count_rows(batch)
        packed = [np.zeros((count, *packing.flat.shape), packing.flat.dtype) for packing in packings]
        packed[agent] = packings[agent].pack(leaves(tree_map(np.asarray, batch)))
        joined = np.empty((len(own), count, *rows.space.shape), rows.space.dtype)
        rows.join(packed, joined.reshape(len(own) * count, -1))
        return joined[agent]

    if isinstance(wanted, spaces.Dict):
        parts = wanted.spaces
        return by_key
    packings = [ObservationPacking(space, "observation") for space in own]
    rows = ObservationRows(packings)
    if rows.packing is None and rows.space.shape == wanted.shape:
        return in_columns
    return lambda batch: shaped(batch, wanted)


def _action_converter(played: Space[Any], own: list[Space[Any]], agent: int) -> Converter:
    packings = [ActionPacking(space, "action_space") for space in own]
    flat = [packing.flat for packing in packings]

    def convert(actions: Any) -> Any:
        rows = ActionRows(flat, len(actions)).split(np.concatenate([actions] * len(own)))[agent]
        return nest(own[agent], iter(packings[agent].split(rows)))

    shared = ActionRows(flat, 1)
    is_alike = type(played) is type(shared.space) and played.shape == shared.space.shape
    return convert if is_alike and not (shared.unchanged and flat[agent] is own[agent]) else _unchanged
