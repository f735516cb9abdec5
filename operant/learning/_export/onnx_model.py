"""A policy as an ONNX model, which gives the most likely actions. Importing this file imports onnx."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.adapters.internal import Leaf
from operant.engine import ConfigError
from operant.learning._export.onnx_graph import Graph
from operant.learning._export.plan import (
    GATE_LIMIT,
    LeafPlan,
    agent_embeddings,
    categorical_runs,
    first_embeddings,
    leaf_plans,
    observed_mask,
)
from operant.learning._model.architecture import Architecture
from operant.learning._model.heads import HeadLayout
from operant.learning._model.vocabulary import NAMES, lookup_of

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Parts: TypeAlias = list[tuple[str, LeafPlan]]  # each leaf of the observations as [row, cell]


def onnx_model(architecture: Architecture, arrays: Arrays, takes_mask: bool) -> bytes:
    """``arrays`` holds the parameters and the statistics."""
    graph, head = Graph(), architecture.head
    if takes_mask and not head.mask_size:
        raise ConfigError(f"mask is True, but only discrete choices can be masked, not {head.packing.space}")
    plans = leaf_plans(architecture.inputs)
    given = [graph.input(_name("observations", leaf), leaf.dtype, leaf.shape) for leaf, *_ in plans]
    parts = [
        (graph.reshape(name, plan.leaf.size), plan) for name, plan in zip(given, plans, strict=True) if plan.leaf.size
    ]
    allowed = None
    if takes_mask:
        allowed = graph.input("mask", bool, (head.mask_size,))
    elif (own := observed_mask(architecture)) is not None:
        allowed = graph.cast(graph.reshape(given[own], head.mask_size), bool)

    outputs, state = _outputs(graph, architecture, arrays, parts)
    if head.kind == "categorical":
        actions = _choices(graph, head, outputs, allowed)
    elif head.kind == "bernoulli":
        actions = graph.apply("Greater", outputs, np.zeros((), np.float32))
    else:
        actions = _means(graph, head, arrays, outputs)
    for leaf in head.packing.leaves:
        if not leaf.size:
            raise ConfigError(f"action_space{leaf.subscripts} is empty, so an ONNX model cannot give it")
        part = graph.columns(actions, slice(leaf.start, leaf.start + leaf.size))
        if head.kind == "gaussian" and leaf.dtype.kind != "f":
            part = graph.apply("Round", part)
        graph.output(_name("actions", leaf), part, leaf.dtype, leaf.shape)
    if state is not None:
        graph.output("next_state", state, np.float32, (architecture.state_size,))
    return graph.serialize()


def _name(root: str, leaf: Leaf) -> str:
    return ".".join(map(str, (root, *leaf.path)))


def _select(graph: Graph, part: str, plan: LeafPlan, cells: NDArray[np.intp], dtype: type) -> str:
    part = graph.cast(part, dtype)
    return part if len(cells) == plan.leaf.size else graph.apply("Gather", part, cells.astype(np.int64), axis=1)


def _standardized(graph: Graph, arrays: Arrays, parts: Parts) -> str:
    columns = []
    for part, plan in parts:
        if len(plan.number_cells):
            precision = np.float64 if plan.is_wide else np.float32
            mean = arrays["input_mean"][plan.numbers].astype(precision)
            factor = np.minimum(1 / arrays["input_deviation"][plan.numbers], np.finfo(precision).max).astype(precision)
            centred = graph.apply("Sub", _select(graph, part, plan, plan.number_cells, precision), mean)
            columns.append(graph.cast(graph.apply("Mul", centred, factor), np.float32))
    limit = np.minimum(arrays["input_limit"], np.finfo(np.float32).max).astype(np.float32)
    return graph.apply("Clip", graph.join(columns), -limit, limit)


def _categories(graph: Graph, architecture: Architecture, embedding: NDArray[Any], parts: Parts) -> str:
    """The sum of the categories' embeddings. A value that is not a category adds nothing."""
    inputs = architecture.inputs
    chosen = [(part, plan) for part, plan in parts if len(plan.category_cells)]
    cells = graph.join([_select(graph, part, plan, plan.category_cells, np.int64) for part, plan in chosen])
    offsets = graph.apply("Sub", cells, inputs.category_low)
    above = graph.apply("Greater", offsets, np.array(-1, np.int64))
    known = graph.apply("And", above, graph.apply("Less", offsets, inputs.category_counts))
    rows = graph.apply("Add", offsets, first_embeddings(inputs))
    rows = graph.apply("Where", known, rows, np.array(inputs.num_categories, np.int64))
    return _sum_of_rows(graph, embedding[: inputs.num_categories], rows)


def _seen_categories(graph: Graph, arrays: Arrays, table: NDArray[Any], parts: Parts) -> str:
    """The sum of the embeddings of the nearest known values. ``table`` has a row for each entry of the vocabulary."""
    lookup = lookup_of(*(arrays[name] for name in NAMES))
    count, width = lookup.limits.shape
    chosen = [(part, plan) for part, plan in parts if len(plan.seen_cells)]
    cells = graph.join([_select(graph, part, plan, plan.seen_cells, np.float64) for part, plan in chosen])
    passed = graph.cast(graph.apply("Greater", graph.reshape(cells, count, 1), lookup.limits), np.int64)
    slots = graph.apply("ReduceSum", passed, np.array([2], np.int64), keepdims=0)
    places = graph.apply("Add", slots, width * np.arange(count, dtype=np.int64))
    rows = np.where(lookup.entries < 0, len(table), lookup.entries).astype(np.int64).ravel()
    return _sum_of_rows(graph, table, graph.apply("Gather", rows, places))


def _sum_of_rows(graph: Graph, table: NDArray[Any], rows: str) -> str:
    """``rows`` is [row, cell], and the index after the table's last adds nothing."""
    table = np.pad(table, [(0, 1), (0, 0)])
    return graph.apply("ReduceSum", graph.apply("Gather", table, rows), np.array([1], np.int64), keepdims=0)


def _linear(graph: Graph, arrays: Arrays, name: str, features: str) -> str:
    return graph.apply("Gemm", features, arrays[f"{name}.weight"], arrays[f"{name}.bias"], transB=1)


def _first_layer(graph: Graph, architecture: Architecture, arrays: Arrays, name: str, parts: Parts) -> str:
    inputs, bias, agents = architecture.inputs, arrays[f"{name}.bias"], agent_embeddings(architecture)
    embedding = arrays.get("embedding", np.zeros((0, len(bias)), np.float32))
    embedding = embedding[:, : len(bias)]  # without the value's column, if there is one
    total: str | NDArray[Any] = bias
    if inputs.num_numbers:
        total = _linear(graph, arrays, name, _standardized(graph, arrays, parts))
    if inputs.num_categories:
        total = graph.apply("Add", total, _categories(graph, architecture, embedding, parts))
    if architecture.agents:
        total = graph.apply("Add", total, graph.apply("Gather", embedding[agents], graph.input("agent", np.int64, ())))
    if inputs.num_seen:
        total = graph.apply("Add", total, _seen_categories(graph, arrays, embedding[agents.stop :], parts))
    assert isinstance(total, str)  # an observation has some number or some category
    return total


def _next_state(graph: Graph, arrays: Arrays, features: str, size: int) -> str:
    state, both = graph.input("state", np.float32, (size,)), _linear(graph, arrays, "memory", features)
    limit = np.array(GATE_LIMIT, np.float32)
    gates = graph.apply("Sigmoid", graph.apply("Clip", graph.columns(both, slice(0, size)), -limit, limit))
    changes = graph.apply("Sub", graph.columns(both, slice(size, 2 * size)), state)
    return graph.apply("Add", state, graph.apply("Mul", gates, changes))


def _outputs(graph: Graph, architecture: Architecture, arrays: Arrays, parts: Parts) -> tuple[str, str | None]:
    """Those of the action head, and the next state if there is one."""
    first, *later = [*(f"layers.{k}" for k in range(len(architecture.hidden))), "action"]
    total, state = _first_layer(graph, architecture, arrays, first, parts), None
    for name in later:
        features = graph.apply(architecture.activation.capitalize(), total)
        if architecture.memory and state is None:
            state = _next_state(graph, arrays, features, architecture.state_size)
            features = graph.apply("Add", features, state)
        total = _linear(graph, arrays, name, features)
    return total, state


def _choices(graph: Graph, head: HeadLayout, outputs: str, allowed: str | None) -> str:
    choices = []
    for run in categorical_runs(head):
        logits = graph.reshape(graph.columns(outputs, run.outputs), run.size, run.choices)
        if allowed is not None:
            flags = graph.reshape(graph.columns(graph.cast(allowed, np.float32), run.outputs), run.size, run.choices)
            masked = graph.apply("Less", flags, graph.apply("ReduceMax", flags, axes=[2]))  # none, if none is allowed
            logits = graph.apply("Where", masked, np.array(-np.inf, np.float32), logits)
        choices.append(graph.apply("ArgMax", logits, axis=2, keepdims=0))
    return graph.apply("Add", graph.join(choices), head.low.astype(np.int64))


def _means(graph: Graph, head: HeadLayout, arrays: Arrays, outputs: str) -> str:
    scaled = graph.apply("Mul", graph.cast(outputs, np.float64), arrays["action_scale"])
    means = graph.apply("Add", scaled, arrays["action_centre"])
    return graph.cast(graph.apply("Min", graph.apply("Max", means, head.low), head.high), head.dtype)
