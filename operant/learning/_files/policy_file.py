"""The policy file. docs/reference/formats.md#policies describes its format."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from operant._utils.files import FilePath
from operant._utils.validation import Instance
from operant.adapters.internal import standard_space
from operant.engine import ConfigError
from operant.learning._files.stored_spaces import check_keys, plain_names, restore_space, store_space
from operant.learning._files.tensor_file import MAX_HEADER_BYTES, Tensors, read_tensors, unreadable, write_tensors
from operant.learning._model.architecture import Architecture, count_values
from operant.learning._model.treatment import Treatment

KIND, VERSION = "policy", 2
MAX_FILE_BYTES = 2**31
_SPACES = ("observation_space", "action_space")
_STATISTICS = "statistics."  # the prefix of their tensors' names
_KINDS = "input_kinds"


class StoredPolicy(NamedTuple):
    architecture: Architecture
    arrays: Mapping[str, NDArray[Any]]  # the parameters and the statistics
    trained_on: dict[str, Any]


def policy_contents(policy: StoredPolicy) -> tuple[Tensors, dict[str, Any]]:
    """The tensors and the header of its file."""
    architecture = policy.architecture
    tensors = {name: policy.arrays[name] for name in architecture.parameter_shapes}
    tensors |= {_STATISTICS + name: policy.arrays[name] for name in architecture.statistic_shapes}
    header = {
        **{name: store_space(standard_space(getattr(architecture, name)), name, tensors) for name in _SPACES},
        "hidden": architecture.hidden,
        "activation": architecture.activation,
        "agents": architecture.agents,
        "trained_on": Instance(dict).check(policy.trained_on, "trained_on", ConfigError),
    }
    if architecture.memory:
        header["memory"] = True
    if not architecture.inputs.is_plain:
        tensors[_KINDS] = np.frombuffer(architecture.inputs.treatment.kinds, np.uint8)
    return tensors, header


def write_policy(path: FilePath, policy: StoredPolicy) -> None:
    architecture, (tensors, header) = policy.architecture, policy_contents(policy)
    if (size := sum(tensor.nbytes for tensor in tensors.values())) + MAX_HEADER_BYTES >= MAX_FILE_BYTES:
        raise ConfigError(f"a policy file may have {MAX_FILE_BYTES:,} bytes, but these tensors alone take {size:,}")
    is_first_version = architecture.inputs.is_plain and not architecture.memory  # which older releases can read
    write_tensors(path, KIND, 1 if is_first_version else VERSION, tensors, header)


def read_policy(path: FilePath) -> StoredPolicy:
    """The arrays have the architecture's names, shapes and dtypes. The caller checks their values."""
    tensors, header = read_tensors(path, KIND, VERSION, max_bytes=MAX_FILE_BYTES)
    try:
        return parse_policy(tensors, header)
    except ConfigError as cause:
        raise unreadable(path, KIND, cause) from None


def parse_policy(tensors: Tensors, header: dict[str, Any]) -> StoredPolicy:
    """The reverse of ``policy_contents``."""
    header.setdefault("memory", False)
    check_keys(header, (*_SPACES, "hidden", "activation", "agents", "memory", "trained_on"), "its header")
    trained_on = Instance(dict).check(header["trained_on"], "trained_on", ConfigError)
    architecture = _architecture(header, tensors)
    parameters = _take(tensors, "", architecture.parameter_shapes, np.float32)
    statistics = _take(tensors, _STATISTICS, architecture.statistic_shapes, np.float64)
    if tensors:
        raise ConfigError(f"it has the unknown tensor {next(iter(tensors))!r:.80}")
    return StoredPolicy(architecture, parameters | statistics, trained_on)


def _architecture(header: dict[str, Any], tensors: Tensors) -> Architecture:
    stored = sum(tensor.size for tensor in tensors.values())
    observation_space, action_space = (restore_space(header[name], name, tensors) for name in _SPACES)
    # Each cell has a weight or a kind at least, so a small file cannot make us lay out a huge space.
    if (cells := count_values(observation_space) + count_values(action_space)) > stored:
        raise ConfigError(f"its spaces have {min(cells, 2**63):,} values or more, but its tensors only {stored:,}")
    agents = plain_names(header["agents"], "agents")
    layers = header["hidden"], header["activation"]
    return Architecture(observation_space, action_space, *layers, agents, header["memory"], _treatment(tensors))


def _treatment(tensors: Tensors) -> Treatment | None:
    if (kinds := tensors.pop(_KINDS, None)) is None:
        return None
    if kinds.dtype != np.uint8 or kinds.ndim != 1:
        raise ConfigError(f"the tensor {_KINDS} must be a vector of uint8, but is {kinds.dtype} of shape {kinds.shape}")
    return Treatment(kinds.tobytes(), np.size(tensors.get(_STATISTICS + "category_cells", ())))


def _take(tensors: Tensors, prefix: str, shapes: Mapping[str, tuple[int, ...]], dtype: DTypeLike) -> Tensors:
    taken = {}
    for name, shape in shapes.items():
        if prefix + name not in tensors:
            raise ConfigError(f"the tensor {prefix}{name} is missing")
        tensor = taken[name] = tensors.pop(prefix + name)
        if tensor.dtype != dtype or tensor.shape != shape:
            wanted, found = f"{np.dtype(dtype)} of shape {shape}", f"{tensor.dtype} of shape {tensor.shape}"
            raise ConfigError(f"the tensor {prefix}{name} must be {wanted}, but is {found}")
    return taken
