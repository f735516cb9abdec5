"""Reads somebody else's stack of linear layers. Importing this file imports PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import nn

from operant._utils.validation import Real
from operant.engine import ConfigError
from operant.learning._model.architecture import Architecture
from operant.learning._model.inputs import InputLayout

_ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh"}
_KINDS = (nn.Sequential, nn.Linear, nn.Flatten, nn.Identity, *_ACTIVATIONS)


class _Layer(NamedTuple):
    name: str
    weight: NDArray[np.float64]
    bias: NDArray[np.float64]


def read_stack(
    module: object, observation_space: Space[Any], action_space: Space[Any]
) -> tuple[Architecture, dict[str, NDArray[np.float64]]]:
    """An architecture, and its parameters but for ``log_deviation``. The value is 0."""
    layers, activation = _layers(module)
    hidden = [len(layer.bias) for layer in layers[:-1]]
    architecture = Architecture(observation_space, action_space, hidden, activation, ())
    first, last, outputs = layers[0], layers[-1], architecture.head.num_outputs
    if len(last.bias) != outputs:
        raise ConfigError(f"{last.name} must have {outputs} outputs for {action_space}, but has {len(last.bias)}")
    weight, embedding = _split_inputs(first, architecture.inputs)
    layers[0] = first._replace(weight=weight)

    parameters = {"value.weight": np.zeros((1, architecture.widths[-2])), "value.bias": np.zeros(1)}
    for name, layer in zip([*(f"layers.{k}" for k in range(len(hidden))), "action"], layers, strict=True):
        parameters |= {f"{name}.weight": layer.weight, f"{name}.bias": layer.bias}
    if len(embedding):
        parameters["embedding"] = embedding if hidden else np.pad(embedding, [(0, 0), (0, 1)])
    return architecture, parameters


def _walk(module: Any, name: str) -> Iterator[tuple[str, type, Any]]:
    """Each module that does something, with its name and its kind. A subclass counts if it keeps ``forward``."""
    forward = getattr(getattr(module, "forward", None), "__func__", None)
    kind = next((kind for kind in _KINDS if isinstance(module, kind) and forward is kind.forward), None)
    if kind is None:
        known = ", ".join(kind.__name__ for kind in _KINDS)
        raise ConfigError(f"{name} is a {type(module).__name__}, but from_torch accepts only {known}")
    if module._forward_hooks or module._forward_pre_hooks:
        raise ConfigError(f"{name} has a forward hook, which a policy cannot run")
    if kind is nn.Sequential:
        for k, child in enumerate(module):
            yield from _walk(child, f"{name}[{k}]")
    elif kind is not nn.Identity:
        yield name, kind, module


def _layers(module: object) -> tuple[list[_Layer], str]:
    layers: list[_Layer] = []
    activations: list[type] = []
    for name, kind, part in _walk(module, "module"):
        if kind is nn.Flatten:
            if (part.start_dim, part.end_dim) != (1, -1):
                raise ConfigError(f"{name} must flatten every axis but the batch's, but is {part}")
        elif kind is nn.Linear:
            if len(layers) > len(activations):
                raise ConfigError(f"{name} is a Linear straight after another, but needs a ReLU or a Tanh before it")
            layers.append(_read_linear(name, part, layers[-1] if layers else None))
        elif len(layers) == len(activations):
            raise ConfigError(f"{name} is a {kind.__name__}, which must come straight after a Linear")
        elif activations and kind is not activations[0]:
            raise ConfigError(
                f"{name} is a {kind.__name__} after a {activations[0].__name__}, but a policy has one activation"
            )
        else:
            activations.append(kind)
    if len(layers) == len(activations):
        found = f"ends with a {activations[0].__name__}" if layers else "has none"
        raise ConfigError(f"module must end with a Linear that gives the logits or the means, but {found}")
    return layers, _ACTIVATIONS[activations[0]] if activations else "relu"


def _read_linear(name: str, linear: nn.Linear, previous: _Layer | None) -> _Layer:
    if linear.weight.is_meta or not linear.weight.is_floating_point():
        raise ConfigError(
            f"{name}.weight must hold real numbers, but is {linear.weight.dtype} on {linear.weight.device}"
        )
    weight = linear.weight.detach().cpu().double().numpy()
    bias = np.zeros(len(weight)) if linear.bias is None else linear.bias.detach().cpu().double().numpy()
    Real().check_array(weight, f"{name}.weight", ConfigError)
    Real().check_array(bias, f"{name}.bias", ConfigError)
    if previous and weight.shape[1] != len(previous.bias):
        raise ConfigError(f"{name} takes {weight.shape[1]} inputs, but {previous.name} gives {len(previous.bias)}")
    return _Layer(name, weight, bias)


def _split_inputs(first: _Layer, inputs: InputLayout) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The weights of our numbers, and our embedding, from the weights of Gymnasium's flattened observation."""
    leaves = inputs.packing.leaves
    if texts := [leaf for leaf in leaves if leaf.is_text]:
        raise ConfigError(f"observation_space{texts[0].subscripts} is Text, which from_torch does not support")
    counts, low, *_ = (np.concatenate(column) for column in zip(*inputs.cells, strict=True))
    is_discrete = [isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete) for leaf in leaves]
    one_hot = np.repeat(is_discrete, [leaf.size for leaf in leaves])
    widths = np.where(one_hot, counts, 1)
    if first.weight.shape[1] != widths.sum():
        raise ConfigError(
            f"{first.name} must take {widths.sum()} inputs, as gymnasium.spaces.flatten gives for "
            f"{inputs.packing.space}, but takes {first.weight.shape[1]}"
        )
    columns, starts = first.weight.T, np.cumsum(widths) - widths
    rows = [columns[:0]]
    for cell in np.flatnonzero(counts):
        if one_hot[cell]:
            rows.append(columns[starts[cell] : starts[cell] + counts[cell]])
        else:  # a small integer, which the stack reads as a number
            rows.append(np.outer(low[cell] + np.arange(counts[cell]), columns[starts[cell]]))
    return first.weight[:, starts[counts == 0]], np.concatenate(rows)
