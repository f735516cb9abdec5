"""Gymnasium's spaces as JSON and arrays, and back.

The JSON of a space has its ``type`` and its plain arguments. Its arrays are tensors of the file, named by their
place, as in ``observation_space.2.low``. That keeps every bit of a bound, and keeps images out of the header.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.validation import Choice, Instance, Integer, is_integer, must_be
from operant.engine import ConfigError
from operant.learning._files.tensor_file import Tensors

_FIELDS = {
    "Box": (),
    "Discrete": (),
    "MultiDiscrete": (),
    "MultiBinary": ("n",),
    "Text": ("min_length", "max_length", "characters"),
    "Tuple": ("spaces",),
    "Dict": ("keys", "spaces"),
}
_LIST = Instance(list)
_MAX_AXES = 32


def store_space(space: Space[Any], name: str, tensors: Tensors) -> dict[str, Any]:
    """The JSON of ``space``. Its arrays are added to ``tensors``."""
    if isinstance(space, spaces.Dict):
        parts = [store_space(part, f"{name}.{k}", tensors) for k, part in enumerate(space.spaces.values())]
        return {"type": "Dict", "keys": plain_names(list(space.spaces), f"the keys of {name}"), "spaces": parts}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [store_space(part, f"{name}.{k}", tensors) for k, part in enumerate(space)]}
    if isinstance(space, spaces.Text):
        characters = "".join(sorted(space.character_set))
        return {
            "type": "Text",
            "min_length": space.min_length,
            "max_length": space.max_length,
            "characters": characters,
        }
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.Discrete):
        kind, arrays = "Discrete", {"n": np.asarray(space.n), "start": np.asarray(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        kind, arrays = "MultiDiscrete", {"nvec": space.nvec, "start": space.start}
    elif isinstance(space, spaces.Box) and space.low.dtype.itemsize <= 8:
        kind, arrays = "Box", {"low": space.low, "high": space.high}
        if space.low.dtype.kind == "i" and not space.is_bounded():  # an integer cannot hold its infinite bound
            arrays["bounded"] = np.stack([space.bounded_below, space.bounded_above])
    else:
        raise ConfigError(f"{name} is {space!r:.200}, which a file cannot hold")
    tensors.update({f"{name}.{key}": array for key, array in arrays.items()})
    return {"type": kind}


def restore_space(stored: object, name: str, tensors: Tensors) -> Space[Any]:
    """The space that ``store_space`` stored. Its arrays are removed from ``tensors``."""
    fields = Instance(dict).check(stored, name, ConfigError)
    kind = Choice(_FIELDS, exact=True).check(fields.get("type"), f"type of {name}", ConfigError)
    check_keys(fields, ("type", *_FIELDS[kind]), name)
    if kind not in ("Dict", "Tuple"):
        return _restore_leaf(kind, fields, name, tensors)
    stored_parts = _LIST.check(fields["spaces"], f"the spaces of {name}", ConfigError)
    parts = [restore_space(part, f"{name}.{k}", tensors) for k, part in enumerate(stored_parts)]
    if kind == "Tuple":
        return spaces.Tuple(parts)
    keys = plain_names(fields["keys"], f"the keys of {name}")
    if not len(set(keys)) == len(keys) == len(parts):
        raise ConfigError(must_be(f"the keys of {name}", f"{len(parts)} different names", keys))
    return spaces.Dict(list(zip(keys, parts, strict=True)))


def plain_names(names: object, what: str) -> list[Any]:
    """A list of keys or agents, as JSON keeps them."""
    listed = _LIST.check(names, what, ConfigError)
    for name in listed:
        if not isinstance(name, str) and not is_integer(name):
            raise ConfigError(f"{what} must be strings or integers in a file, but one is {name!r:.80}")
    return [name if isinstance(name, str) else int(name) for name in listed]


def check_keys(fields: dict[str, Any], wanted: tuple[str, ...], name: str) -> None:
    for key in wanted:
        if key not in fields:
            raise ConfigError(f"{name} lacks {key!r}")
    for key in fields:
        if key not in wanted:
            raise ConfigError(f"{name} has the unknown entry {key!r:.80}")


def _restore_leaf(kind: str, fields: dict[str, Any], name: str, tensors: Tensors) -> Space[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as Gymnasium's about equal bounds
            if kind == "Box":
                return _box(name, tensors)
            if kind == "Discrete":
                return _discrete(*_counts_and_starts(name, "n", tensors))
            if kind == "MultiDiscrete":
                counts, starts = _counts_and_starts(name, "nvec", tensors)
                return spaces.MultiDiscrete(counts, counts.dtype.type, start=starts)
            if kind == "MultiBinary":
                return _multi_binary(fields["n"])
            return _text(fields)
    except (ValueError, TypeError, AssertionError) as cause:  # older versions of Gymnasium assert
        raise ConfigError(f"{name} is not a valid {kind}: {cause}") from None


def _take_pair(name: str, keys: tuple[str, str], tensors: Tensors) -> tuple[NDArray[Any], NDArray[Any]]:
    for key in keys:
        if f"{name}.{key}" not in tensors:
            raise ValueError(f"the tensor {name}.{key} is missing")
    first, second = (tensors.pop(f"{name}.{key}") for key in keys)
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        raise ValueError(f"{keys[0]} is {first.dtype} {first.shape}, but {keys[1]} is {second.dtype} {second.shape}")
    return first, second


def _box(name: str, tensors: Tensors) -> spaces.Box:
    low, high = _take_pair(name, ("low", "high"), tensors)
    box = spaces.Box(low, high, low.shape, low.dtype.type)
    if low.dtype.kind == "i" and (bounded := tensors.pop(f"{name}.bounded", None)) is not None:
        if (bounded.dtype, bounded.shape) != (bool, (2, *low.shape)):
            raise ValueError(f"bounded must be bool {(2, *low.shape)}, but is {bounded.dtype} {bounded.shape}")
        box.bounded_below, box.bounded_above = bounded
    return box


def _counts_and_starts(name: str, key: str, tensors: Tensors) -> tuple[NDArray[Any], NDArray[Any]]:
    counts, starts = _take_pair(name, (key, "start"), tensors)
    if counts.dtype.kind not in "iu":
        raise ValueError(f"{key} must hold integers, but has dtype {counts.dtype}")
    return counts, starts


def _discrete(count: NDArray[Any], start: NDArray[Any]) -> Space[Any]:
    if count.ndim:
        raise ValueError(f"n must be one number, but has shape {count.shape}")
    if count.dtype == np.int64:  # before version 1.2, Gymnasium has no other
        return spaces.Discrete(int(count), start=int(start))
    return spaces.Discrete(int(count), start=int(start), dtype=count.dtype.type)


def _multi_binary(shape: Any) -> spaces.MultiBinary:
    if isinstance(shape, list) and len(shape) > _MAX_AXES:
        raise ValueError(must_be("n", f"at most {_MAX_AXES} lengths", shape))
    for length in shape if isinstance(shape, list) else [shape]:
        Integer(1).check(length, "n", ValueError)
    return spaces.MultiBinary(shape)


def _text(fields: dict[str, Any]) -> spaces.Text:
    shortest, longest = (Integer(0).check(fields[key], key, ValueError) for key in ("min_length", "max_length"))
    characters = Instance(str).check(fields["characters"], "characters", ValueError)
    return spaces.Text(longest, min_length=shortest, charset=characters)
