"""An architecture's inputs and head as index arrays, which both exports turn into whole-array operations."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from operant.adapters.internal import Leaf
from operant.engine import ConfigError
from operant.learning._model.architecture import Architecture
from operant.learning._model.heads import HeadLayout
from operant.learning._model.inputs import InputLayout

GATE_LIMIT = 30  # of a memory's gates before their sigmoid, as in _network/recurrence.pxd


class LeafPlan(NamedTuple):
    """Where the cells of one flattened leaf of an observation go."""

    leaf: Leaf
    is_wide: bool  # whether its numbers are standardized in float64
    number_cells: NDArray[np.intp]
    numbers: slice  # their place among all the numbers
    category_cells: NDArray[np.intp]
    categories: slice  # their place among all the categorical cells
    seen_cells: NDArray[np.intp]


class Run(NamedTuple):
    """Neighbouring components of a categorical head that have equally many choices."""

    size: int
    choices: int
    components: slice
    outputs: slice


def leaf_plans(inputs: InputLayout) -> list[LeafPlan]:
    plans, numbers, categories = [], slice(0, 0), slice(0, 0)
    for leaf, cells in zip(inputs.packing.leaves, inputs.cells, strict=True):
        number_cells, category_cells = np.flatnonzero(cells.is_number), np.flatnonzero(cells.counts)
        numbers, categories = _after(numbers, len(number_cells)), _after(categories, len(category_cells))
        seen_cells = np.flatnonzero(cells.is_seen)
        is_wide = leaf.dtype.itemsize >= 4 and leaf.dtype != np.float32
        plans.append(LeafPlan(leaf, is_wide, number_cells, numbers, category_cells, categories, seen_cells))
    return plans


def observed_mask(architecture: Architecture) -> int | None:
    """The place among the leaves of the observations' own mask, if the head takes one."""
    inputs, size = architecture.inputs, architecture.head.mask_size
    if inputs.mask_leaf is None or not size:
        return None
    if (shape := inputs.packing.leaves[inputs.mask_leaf].shape) != (size,):
        raise ConfigError(f"observation_space['action_mask'] must have shape {(size,)}, but has {shape}")
    return inputs.mask_leaf


def first_embeddings(inputs: InputLayout) -> NDArray[np.int64]:
    """For each categorical cell, the embedding's row for its first category."""
    return np.cumsum(inputs.category_counts) - inputs.category_counts


def agent_embeddings(architecture: Architecture) -> slice:
    """The agents' rows of the embedding. The vocabulary's follow them."""
    first = architecture.inputs.num_categories
    return slice(first, first + len(architecture.agents))


def categorical_runs(head: HeadLayout) -> list[Run]:
    runs, components, outputs = [], slice(0, 0), slice(0, 0)
    for choices, group in itertools.groupby(head.counts.tolist()):
        size = len(list(group))
        components, outputs = _after(components, size), _after(outputs, size * choices)
        runs.append(Run(size, choices, components, outputs))
    return runs


def _after(previous: slice, length: int) -> slice:
    return slice(previous.stop, previous.stop + length)
