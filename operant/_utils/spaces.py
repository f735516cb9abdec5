"""The structure and bounds of Gymnasium's spaces, and actions drawn from them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.hashing import splitmix, unit_floats
from operant._utils.trees import leaves

Bounds: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
SOLE_AGENT = "agent_0"  # what the agent of a single-agent environment is called where it needs a name


def space_tree(space: Space[Any]) -> Any:
    """The tree of a space's leaf spaces, in the space's own order."""
    if isinstance(space, spaces.Dict):
        return {key: space_tree(branch) for key, branch in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(space_tree, space.spaces))
    return space


def space_of_tree(tree: Any) -> Space[Any]:
    """The inverse of ``space_tree``."""
    if isinstance(tree, dict):
        return spaces.Dict([(key, space_of_tree(branch)) for key, branch in tree.items()])  # a list keeps the order
    if isinstance(tree, tuple):
        return spaces.Tuple([space_of_tree(branch) for branch in tree])
    return tree


def record_layout(tree: Any) -> tuple[np.dtype[Any], list[int]]:
    """A tree of dtypes as a C struct, and each leaf's offset in it, in bytes."""
    if not isinstance(tree, dict | tuple):
        return tree, [0]
    branches = tree.items() if isinstance(tree, dict) else [(f"f{k}", part) for k, part in enumerate(tree)]
    inner = [(str(key), *record_layout(branch)) for key, branch in branches]
    record: Any = np.dtype([(name, dtype) for name, dtype, _ in inner], align=True)
    starts = [record.fields[name][1] for name in record.names]
    return record, [start + offset for start, (_, _, own) in zip(starts, inner, strict=True) for offset in own]


def nest(space: Space[Any], values: Iterator[Any]) -> Any:
    """A value shaped like ``space``, from its leaves in order."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([nest(part, values) for part in space.spaces])
    return next(values)


def flat_bounds(space: Space[Any]) -> Bounds:
    """The least and greatest value of each component of one of ``ARRAY_SPACES``."""
    if isinstance(space, spaces.Box):
        return space.low.ravel(), space.high.ravel()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.ravel(space.start).astype(np.int64)
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
        return low, low + (sizes - 1)
    size = math.prod(space.shape or ())
    return np.zeros(size, np.int64), np.ones(size, np.int64)


def action_bounds(space: Space[Any], error: type[Exception] = ValueError) -> Bounds | None:
    """``flat_bounds`` as int64, or ``None`` if the actions are continuous. It refuses what cannot be an action."""
    if not isinstance(space, ARRAY_SPACES):
        raise error(f"an action space must be Discrete, MultiDiscrete, MultiBinary or Box, but is {space!r}")
    low, high = flat_bounds(space)
    if low.dtype.kind == "f":
        return None
    if low.min() < -(2**31) or max(low.max(), high.max()) >= 2**31:
        raise error(f"discrete actions must fit 32 bits, but the space is {space}")
    return low.astype(np.int64), high.astype(np.int64)


def idle_action(space: Space[Any]) -> NDArray[Any]:
    """An action that is never refused, for an agent or a world that is not playing."""
    bounds = action_bounds(space)
    return bounds[0].reshape(space.shape or ()) if bounds else np.zeros(space.shape or ())


def sampling_bounds(space: Space[Any]) -> Bounds:
    """``flat_bounds`` as finite floats. A ``Box`` without a bound is given a width of 2."""
    low, high = (bound.astype(float) for bound in flat_bounds(space))
    low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
    return low, np.where(np.isfinite(high), high, low + 2)


def random_actions(space: Space[Any], seeds: NDArray[np.uint64]) -> Any:
    """A batch of uniform actions, in which each row is a function of its seed alone.

    Seeded evaluations depend on these very bits.
    """
    parts = leaves(space_tree(space))
    return nest(space, (_draw(part, splitmix(seeds, k)) for k, part in enumerate(parts)))


def allowed_actions(space: Space[Any], seeds: NDArray[np.uint64], masks: NDArray[np.bool_]) -> NDArray[Any]:
    """As ``random_actions`` for a discrete space, among what each row of ``masks`` allows, or all if it allows none.

    A row has the flags of each component's choices, one component after another.
    """
    low, high = flat_bounds(space)
    ranks = unit_floats(splitmix(seeds[:, None], np.arange(masks.shape[1]))) + masks
    choices = [part.argmax(axis=1) for part in np.split(ranks, np.cumsum(high - low + 1)[:-1], axis=1)]
    return (low + np.stack(choices, axis=1)).astype(space.dtype).reshape(len(seeds), *(space.shape or ()))


def _draw(space: Space[Any], seeds: NDArray[np.uint64]) -> NDArray[Any]:
    shape = space.shape or ()
    bits = splitmix(seeds[:, None], np.arange(math.prod(shape)))
    if bounds := action_bounds(space):
        low, high = bounds
        values = low + (bits % (high - low + 1).astype(np.uint64)).astype(np.int64)
    else:
        low, high = sampling_bounds(space)
        share = unit_floats(bits)
        values = np.clip(low * (1 - share) + high * share, low, high)
    return values.astype(space.dtype).reshape(len(seeds), *shape)
