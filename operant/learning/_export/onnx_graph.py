"""Builds an ONNX graph one operator at a time. Importing this file imports onnx."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from operant.engine import ConfigError

OPSET, IR_VERSION = 13, 7  # those of ONNX 1.8


class Graph:
    """A value is known by its name. Every input and output has a batch axis of any length first."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")

    def input(self, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> str:
        _declare(self._graph.input, name, dtype, shape)
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
        _declare(self._graph.output, name, dtype, shape)
        self._graph.node.append(helper.make_node("Identity", [self.reshape(self.cast(value, dtype), *shape)], [name]))

    def apply(self, operator: str, *operands: str | NDArray[Any], **attributes: Any) -> str:
        """The result of an operator. An array among the operands becomes a constant."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [result], result, **attributes))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.apply("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: str, *shape: int) -> str:
        """To ``shape`` after the batch axis."""
        return self.apply("Reshape", value, np.array([-1, *shape], np.int64))

    def columns(self, value: str, columns: slice) -> str:
        start, stop, axis = np.array([[columns.start], [columns.stop], [1]], np.int64)
        return self.apply("Slice", value, start, stop, axis)

    def join(self, values: list[str]) -> str:
        return self.apply("Concat", *values, axis=1) if len(values) > 1 else values[0]

    def serialize(self) -> bytes:
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(self._graph, producer_name="operant", opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def _declare(declared: Any, name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    if any(other.name == name for other in declared):
        raise ConfigError(f"two parts of a space would both be called {name!r} in ONNX. Rename one of their keys.")
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    declared.append(helper.make_tensor_value_info(name, element, ["batch", *shape]))
