"""A policy as an ONNX model, which gives the most likely actions. Importing this file imports onnx."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.adapters.internal import Leaf
from operant.engine import ConfigError
from operant.learning._architecture import Architecture
from operant.learning._export_plan import LeafPlan, categorical_runs, first_embeddings, leaf_plans, observed_mask
from operant.learning._heads import HeadLayout
from operant.learning._onnx_graph import Graph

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

    outputs = _outputs(graph, architecture, arrays, parts)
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
    """The sum of the categories' embeddings. A value that is not a category takes an added row of zeros."""
    inputs = architecture.inputs
    chosen = [(part, plan) for part, plan in parts if len(plan.category_cells)]
    cells = graph.join([_select(graph, part, plan, plan.category_cells, np.int64) for part, plan in chosen])
    offsets = graph.apply("Sub", cells, inputs.category_low)
    above = graph.apply("Greater", offsets, np.array(-1, np.int64))
    known = graph.apply("And", above, graph.apply("Less", offsets, inputs.category_counts))
    rows = graph.apply("Add", offsets, first_embeddings(inputs))
    rows = graph.apply("Where", known, rows, np.array(inputs.num_categories, np.int64))
    table = np.pad(embedding[: inputs.num_categories], [(0, 1), (0, 0)])
    return graph.apply("ReduceSum", graph.apply("Gather", table, rows), np.array([1], np.int64), keepdims=0)


def _outputs(graph: Graph, architecture: Architecture, arrays: Arrays, parts: Parts) -> str:
    inputs = architecture.inputs
    names = [*(f"layers.{k}" for k in range(len(architecture.hidden))), "action"]
    (weight, bias), *later = [(arrays[f"{name}.weight"], arrays[f"{name}.bias"]) for name in names]
    total: str | NDArray[Any] = bias
    if inputs.num_numbers:
        total = graph.apply("Gemm", _standardized(graph, arrays, parts), weight, bias, transB=1)
    if architecture.num_embeddings:
        embedding = arrays["embedding"][:, : len(bias)]  # without the value's column, if there is one
        if inputs.num_categories:
            total = graph.apply("Add", total, _categories(graph, architecture, embedding, parts))
        if architecture.agents:
            own = graph.apply("Gather", embedding[inputs.num_categories :], graph.input("agent", np.int64, ()))
            total = graph.apply("Add", total, own)
    assert isinstance(total, str)  # an observation has some number or some category
    for weight, bias in later:
        total = graph.apply("Gemm", graph.apply(architecture.activation.capitalize(), total), weight, bias, transB=1)
    return total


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
