"""Fits a model's spec to an environment: observations into inputs, and outputs into actions."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.trees import leaves, paths, tree_map, unflatten
from operant._utils.validation import Instance
from operant.engine import is_batched
from operant.engine.arguments import real_array
from operant.evaluation._inference.batches import copy_row, count_rows, stack, take
from operant.evaluation._inference.model import BaseModel
from operant.evaluation._inference.slices import NamedSlices, SpaceSlice
from operant.evaluation._options import FLAG, RunOptions, checked
from operant.evaluation.spec import NO_ADAPTER, AdapterResolutionError, Concat, Custom, Image, ModelSpec, State, Text

Input = State | Concat | Image | Text | Custom
Reader = Callable[[Any], Any]  # from a batch of observations to one input


def spec_leaves(model: BaseModel) -> list[Input]:
    """The leaves of a model's input tree, if it has one."""
    if model.spec is None or model.spec is NO_ADAPTER:
        return []
    checked(model.spec, "the model's spec", Instance(ModelSpec, wanted="a ModelSpec, NO_ADAPTER or None"))
    return leaves(model.spec.inputs)


def check_inputs(models: list[BaseModel], options: RunOptions) -> None:
    """Refuse an untrusted entrypoint, or an instruction that has nowhere to go, before anything is imported."""
    for model in models:
        trusted = model.trust_entrypoints if options.trust_entrypoints is None else options.trust_entrypoints
        checked(trusted, "the model's trust_entrypoints", FLAG)
        for leaf in spec_leaves(model):
            if isinstance(leaf, Custom) and isinstance(leaf.source, str) and not trusted:
                raise AdapterResolutionError(
                    f"the model's spec would import and run {leaf.source!r}. If you trust that code, "
                    "set trust_entrypoints=True."
                )
    has_text = any(isinstance(leaf, Text) for model in models for leaf in spec_leaves(model))
    if options.instruction is not None and not has_text:
        raise ValueError("instruction was given, but the model has no spec with a Text input to receive it")


class SpecAdapter:
    """One agent's conversions. Without a spec they change nothing, except that text arrives in lists."""

    def __init__(
        self,
        model: BaseModel,
        observation_slices: NamedSlices,
        action_slices: NamedSlices,
        tagged: bool,
        instruction: str | None,
    ) -> None:
        if model.spec is None and tagged:
            raise AdapterResolutionError(
                "the environment has tags, so the model needs a spec: a ModelSpec, or NO_ADAPTER for raw observations"
            )
        self._observation_slices, self._action_slices = observation_slices, action_slices
        self._instruction = instruction
        self._spec = model.spec if isinstance(model.spec, ModelSpec) else None
        self._layout = self._action_layout()
        self.takes_one_array = self._layout is None and not isinstance(action_slices.tree, dict | tuple)  # as actions
        self._readers = [self._reader(leaf) for leaf in spec_leaves(model)]

    def inputs(self, batch: Any) -> Any:
        if self._spec is not None:
            return unflatten(self._spec.inputs, [read(batch) for read in self._readers])
        return batch if type(batch) is np.ndarray and batch.dtype.kind != "U" else _text_as_lists(batch)

    def _numeric(self, role: str) -> SpaceSlice:
        part = self._observation_slices[role]
        if not part.is_numeric:
            raise AdapterResolutionError(f"the model wants numbers for the role {role!r}, but it is {part.space}")
        return part

    def _reader(self, leaf: Input) -> Reader:
        if isinstance(leaf, State | Concat):
            parts = [self._numeric(role) for role in (leaf.roles if isinstance(leaf, Concat) else [leaf.role])]
            return lambda batch: np.concatenate(
                [part.of_batch(batch).reshape(-1, math.prod(part.shape)) for part in parts],
                axis=1,
                dtype=leaf.dtype,
                casting="unsafe",
            )
        if isinstance(leaf, Image):
            part = self._numeric(leaf.role)
            if len(part.shape) not in (2, 3):
                raise AdapterResolutionError(
                    f"the model wants an image for the role {leaf.role!r}, with 2 or 3 axes, "
                    f"but it has shape {part.shape}"
                )
            return lambda batch: _preprocess(part.of_batch(batch), leaf)
        if isinstance(leaf, Text):
            return self._text_reader(leaf)
        return _custom_reader(leaf.source)

    def _text_reader(self, leaf: Text) -> Reader:
        part = self._observation_slices.get(leaf.role) if self._instruction is None else None
        fixed = leaf.fallback if self._instruction is None else self._instruction
        if part is not None and part.is_numeric:
            raise AdapterResolutionError(f"the model wants text for the role {leaf.role!r}, but it is {part.space}")
        if part is None and fixed is None:
            raise AdapterResolutionError(
                f"the environment has no text with the role {leaf.role!r}. Give an instruction, or set its fallback."
            )

        def read(batch: Any) -> list[Any]:
            texts = [fixed] * count_rows(batch) if part is None else part.of_batch(batch).tolist()
            return [[text] for text in texts] if leaf.container == "list" else texts

        return read

    def _action_layout(self) -> list[NDArray[np.intp]] | None:
        """For each value of each action leaf, its place in the model's flat vector."""
        if self._spec is None or self._spec.actions is None:
            return None
        places = {path: np.full(space.shape or (), -1, np.intp) for path, space in paths(self._action_slices.tree)}
        start = 0
        for role, width in self._spec.actions.items():
            part = self._action_slices[role]
            cells = part.positions().ravel()
            if len(cells) != width:
                raise AdapterResolutionError(f"the model gives {width} values for {role!r}, which takes {len(cells)}")
            flat = places[part.path].reshape(-1)
            if (flat[cells] >= 0).any():
                raise AdapterResolutionError(f"the action role {role!r} overlaps an earlier one of the model's")
            flat[cells] = np.arange(start, start + width)
            start += width
        if missing := sum(int((leaf < 0).sum()) for leaf in places.values()):
            raise AdapterResolutionError(
                f"the model's actions leave {missing} of the environment's values unset. "
                f"Its roles are {list(self._action_slices)}."
            )
        return list(places.values())

    def actions(self, output: Any, name: str) -> list[Any]:
        """The model's output, with any leading axes, as one value for each leaf of the action space."""
        if self._layout is not None:
            flat, width = real_array(output, name), sum(places.size for places in self._layout)
            if flat.shape[-1:] != (width,):
                raise ValueError(f"{name} must end in an axis of {width} values, but has shape {flat.shape}")
            return [flat[..., places] for places in self._layout]
        if self.takes_one_array:
            return [output]
        found: list[Any] = []
        try:
            tree_map(lambda _, value: found.append(value), self._action_slices.tree, output)
        except (LookupError, TypeError, ValueError) as cause:
            raise ValueError(f"{name} must be nested as {self._action_slices.tree}, but is {output!r:.200}") from cause
        return found


def _text_as_lists(batch: Any) -> Any:
    return tree_map(lambda leaf: leaf.tolist() if leaf.dtype.kind == "U" else leaf, batch)


def _preprocess(images: NDArray[Any], leaf: Image) -> NDArray[Any]:
    if images.ndim == 3:
        images = images[..., None]
    if leaf.size is not None:
        for axis, size in enumerate(leaf.size, 1):
            nearest = (2 * np.arange(size) + 1) * images.shape[axis] // (2 * size)
            images = images.take(nearest, axis=axis)
    if leaf.normalize:
        images = images.astype(np.float32) / np.float32(255 if images.dtype.kind in "iu" else 1)
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2) if leaf.channels_first else images)


def _custom_reader(source: Reader | str) -> Reader:
    if not isinstance(source, str):
        function = source
    else:
        try:
            function = pkgutil.resolve_name(source)
        except (ImportError, AttributeError, ValueError) as cause:
            raise AdapterResolutionError(f"the entrypoint {source!r} cannot be loaded: {cause}") from cause
        if not callable(function):
            raise AdapterResolutionError(f"the entrypoint {source!r} must be callable, but is {function!r:.80}")
    # Copies, so that a function that works in place cannot change the other inputs.
    if is_batched(function):
        return lambda batch: function(_text_as_lists(take(batch, np.arange(count_rows(batch)))))
    return lambda batch: stack(function(copy_row(batch, row)) for row in range(count_rows(batch)))
