"""Turns what callers pass into arrays, or says what is wrong with it. A kernel may use these too."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant._utils import validation
from operant._utils.hashing import GOLDEN_GAMMA, mix64
from operant._utils.modules import set_module
from operant._utils.validation import Integer, first, is_integer, refuse_jax_key, subscript
from operant.engine.errors import ArgumentError, BatchError, ConfigError

__all__ = ["first", "is_integer", "real_array", "seed_bits", "subscript", "time_limit", "whole_number", "world_seeds"]

for _shared in first, is_integer, subscript:
    set_module(_shared, __name__)

Seed: TypeAlias = int | np.integer[Any] | None
Seeds: TypeAlias = Seed | Sequence[Seed] | NDArray[np.integer[Any]]


def whole_number(value: Any, name: str, low: int, high: int, error: type[BatchError] = ArgumentError) -> int:
    """Check that an argument is an integer within bounds, and return it as a Python ``int``.

    Parameters
    ----------
    value : object
        The argument. A NumPy integer is accepted, and a ``bool`` is not.
    name : str
        What the error message calls it.
    low, high : int
        Inclusive bounds.
    error : type
        The exception to raise.
    """
    return Integer(low, high).check(value, name, error)


def time_limit(steps: Any) -> int | None:
    """Check a ``max_episode_steps``, and return it as an ``int``, or as ``None`` for no limit.

    Both ``None`` and -1 mean no limit. Any other value that is not from 1 to ``2**62`` raises ``ConfigError``.
    """
    if steps is None or (is_integer(steps) and steps == -1):
        return None
    return whole_number(steps, "max_episode_steps (or -1 for no limit)", 1, 2**62, ConfigError)


def real_array(values: Any, name: str, error: type[BatchError] = ArgumentError) -> NDArray[Any]:
    """Return an argument as a NumPy array of booleans, integers or floats, without a copy if possible.

    Parameters
    ----------
    values : array_like
        A number, nested lists, or an array on the CPU, such as a PyTorch tensor.
    name : str
        What the error message calls it.
    error : type
        The exception to raise for anything else.
    """
    return validation.real_array(values, name, error)


def world_mask(mask: Any, num_worlds: int) -> NDArray[np.bool_]:
    """A fresh boolean row for each world, from a ``ResetMask``, booleans or indices."""
    array = real_array(mask, "mask")
    if array.dtype == bool:
        if array.shape != (num_worlds,):
            raise ArgumentError(f"a boolean mask must have shape ({num_worlds},), but has {array.shape}")
        return array.astype(np.uint8).astype(bool)
    if array.ndim > 1 or (array.size and array.dtype.kind == "f"):
        raise ArgumentError(
            f"mask must be a ResetMask, booleans or integer indices, but is {array.dtype} with shape {array.shape}"
        )
    indices = array.reshape(-1)
    outside = (indices < 0) | (indices >= num_worlds)
    if outside.any():
        (row,) = first(outside)
        raise ArgumentError(f"mask[{row}] is {indices[row]}, but the worlds are 0 to {num_worlds - 1}")
    chosen = np.zeros(num_worlds, bool)
    chosen[indices.astype(np.intp)] = True
    if len(indices) == num_worlds and not chosen[2:].any() and chosen.sum() < num_worlds:
        raise ArgumentError(
            f"mask holds {num_worlds} zeros and ones, which as indices name only worlds 0 and 1. "
            "If they are flags, pass mask.astype(bool)."
        )
    return chosen


def world_indices(worlds: Any, num_worlds: int, name: str) -> NDArray[np.intp]:
    """A fresh array of different worlds, in the order given, from one index, several, a ``ResetMask`` or booleans."""
    array = np.array(real_array(worlds, name))
    if array.dtype == bool and array.shape == (num_worlds,):
        return np.flatnonzero(array)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise ArgumentError(
            f"{name} must be integer indices or {num_worlds} booleans, but is {array.dtype} with shape {array.shape}"
        )
    inside = (array >= 0) & (array < num_worlds)
    validation.check_elements(inside, array, name, f"one of the worlds, 0 to {num_worlds - 1}", ArgumentError)
    indices = array.astype(np.intp).reshape(-1)
    if not (indices[1:] > indices[:-1]).all() and (counts := np.bincount(indices)).max() > 1:
        raise ArgumentError(f"{name} must name each world once, but has {counts.argmax()} {counts.max()} times")
    return indices


def seed_bits(seed: Any, name: str = "seed") -> int:
    """Check a seed, and return it as an unsigned 64-bit integer.

    Parameters
    ----------
    seed : int or None
        Any integer that fits 64 bits, signed or not. For ``None``, one is drawn from fresh entropy.
    name : str
        What the message of an ``ArgumentError`` calls it.
    """
    if seed is None:
        return secrets.randbits(64)
    if not is_integer(seed) or not -(2**63) <= int(seed) < 2**64:
        raise ArgumentError(f"{name} must be None or an integer that fits 64 bits, but is {seed!r:.80}")
    return int(seed) % 2**64


def world_seeds(seed: Any, num_worlds: int) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """Turn the ``seed`` of a batch into a seed for each world, as ``operant.make`` does.

    Parameters
    ----------
    seed : int, None, or a sequence with one of those for each world
        From one integer, world 0 gets that integer, and every other world a hash of it and the world's index. So runs
        with neighbouring seeds share no world. ``None`` draws fresh entropy.
    num_worlds : int
        The size of the batch.

    Returns
    -------
    seeds : uint64 array, shape (num_worlds,)
        The seeds.
    given : bool array, shape (num_worlds,)
        False where a seed was drawn for a ``None``.
    """
    if hasattr(seed, "__array__") and not isinstance(seed, np.generic):
        refuse_jax_key(seed, ArgumentError)
        seed = np.asarray(seed)[()]
    if isinstance(seed, str | bytes) or not isinstance(seed, Sequence | np.ndarray):
        root = np.array([seed_bits(seed)], np.uint64)
        seeds = mix64(mix64(~root) + np.arange(num_worlds, dtype=np.uint64) * GOLDEN_GAMMA)
        seeds[0] = root[0]
        return seeds, np.full(num_worlds, seed is not None)
    if len(seed) != num_worlds:
        raise ArgumentError(f"there must be one seed for each of {num_worlds} worlds, but there are {len(seed)}")
    if isinstance(seed, range) and all(abs(bound) < 2**62 for bound in (seed.start, seed.stop, seed.step)):
        seed = seed.start + seed.step * np.arange(num_worlds, dtype=np.int64)
    if isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu":
        return seed.astype(np.uint64), np.ones(num_worlds, bool)
    seeds = np.array([seed_bits(one, f"seed[{i}]") for i, one in enumerate(seed)], np.uint64)
    return seeds, np.array([one is not None for one in seed])


def _unfit_buffer(name: str, dtype: type[np.generic], fault: str) -> ArgumentError:
    return ArgumentError(f"{name} must be writable, C-contiguous {np.dtype(dtype)} memory, but {fault}")


def writable_buffer(buffer: Any, name: str, dtype: type[np.generic], length: int) -> NDArray[Any]:
    """The first ``length`` items of the caller's memory, as a flat array."""
    try:
        if isinstance(buffer, np.ndarray):
            array = np.asarray(buffer)
        elif hasattr(buffer, "data_ptr"):  # a PyTorch tensor
            array = buffer.numpy()
        else:
            array = np.asarray(memoryview(buffer))
    except (TypeError, ValueError, RuntimeError) as cause:
        raise _unfit_buffer(name, dtype, f"is a {type(buffer).__name__}: {cause}") from cause
    if array.dtype != dtype:
        raise _unfit_buffer(name, dtype, f"has dtype {array.dtype}")
    if not (flags := array.flags).carray:
        fault = "read-only" if not flags.writeable else "not aligned" if flags.c_contiguous else "not contiguous"
        raise _unfit_buffer(name, dtype, f"is {fault}")
    if array.size < length:
        raise ArgumentError(f"{name} must hold at least {length} values, but holds {array.size}")
    return array.reshape(-1)[:length]
