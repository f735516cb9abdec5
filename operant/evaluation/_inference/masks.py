"""Action masks in the one form that models get, and random actions that obey them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.hashing import splitmix
from operant._utils.spaces import allowed_actions, flat_bounds, nest, random_actions, space_tree
from operant._utils.trees import leaves, tree_map
from operant._utils.validation import check_elements, real_array

_NAME = "the environment's action_mask"
_EITHER = 2  # in Gymnasium's mask of a MultiBinary, where 0 and 1 fix the bit


def _flag_counts(space: Space[Any]) -> list[int]:
    """For each leaf, the choices of all its components. A continuous one has none."""
    bounds = map(flat_bounds, leaves(space_tree(space)))
    return [0 if low.dtype.kind == "f" else int((high.astype(np.int64) - low + 1).sum()) for low, high in bounds]


def _flat(mask: Any, space: Space[Any] | None) -> NDArray[Any]:
    """One world's mask, which may be nested as Gymnasium's ``sample`` takes it."""
    if mask is None:
        return np.ones(0 if space is None else sum(_flag_counts(space)), bool)
    if isinstance(mask, Mapping) and isinstance(space, spaces.Dict):
        return np.concatenate([_flat(mask.get(key), part) for key, part in space.spaces.items()])
    if isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        is_by_part = isinstance(space, spaces.Tuple) and len(mask) == len(space)
        parts: Sequence[Any] = space.spaces if is_by_part else [None] * len(mask)  # type: ignore[union-attr]
        return np.concatenate([_flat(own, part) for own, part in zip(mask, parts, strict=True)])
    return real_array(mask, _NAME, ValueError).ravel()


def checked_masks(masks: NDArray[Any] | list[Any], space: Space[Any]) -> NDArray[Any]:
    """A row of booleans for each world. The mask of a continuous space, or of bits in Gymnasium's form, is kept."""
    if isinstance(masks, list):
        rows = [_flat(mask, space) for mask in masks]
        if len(sizes := {len(row) for row in rows}) > 1:
            raise ValueError(f"{_NAME} must have the same length in every world, but has lengths {sorted(sizes)}")
        masks = np.array(rows)
    masks, wanted = masks.reshape(len(masks), -1), sum(_flag_counts(space))
    if not wanted or (isinstance(space, spaces.MultiBinary) and 2 * masks.shape[1] == wanted):
        return masks
    if masks.shape[1] != wanted:
        raise ValueError(f"{_NAME} must have {wanted} values, one for each choice of {space}, but has {masks.shape[1]}")
    # A mask that is meant to be added to the logits would mean the opposite.
    if masks.dtype.kind in "if":
        good = masks >= 0 if masks.dtype.kind == "i" else np.isin(masks, (0, 1))
        check_elements(good, masks, _NAME, "0 or 1", ValueError)
    return masks != 0


def padded(masks: NDArray[Any], given: NDArray[np.bool_], space: Space[Any]) -> NDArray[Any]:
    """``masks`` in the ``given`` rows, and a mask that allows everything in the others."""
    if given.all():
        return masks
    fixes_bits = isinstance(space, spaces.MultiBinary) and 2 * masks.shape[1] == sum(_flag_counts(space))
    every = np.full((len(given), masks.shape[1]), _EITHER if fixes_bits else 1, np.int8 if fixes_bits else masks.dtype)
    every[given] = masks
    return every


def random_allowed(space: Space[Any], seeds: NDArray[np.uint64], masks: NDArray[Any]) -> Any:
    """Uniform over what each row of ``checked_masks`` allows. A row that forbids nothing draws as if it had no mask."""
    plain, counts = random_actions(space, seeds), _flag_counts(space)
    if not sum(counts):
        warnings.warn(f"the environment gives an action_mask, but RandomModel cannot mask {space}", stacklevel=2)
        return plain
    if masks.shape[1] != sum(counts):
        fixed = masks.reshape(plain.shape)
        return np.where(fixed == _EITHER, plain, fixed != 0)
    parts = zip(leaves(space_tree(space)), np.split(masks, np.cumsum(counts)[:-1], axis=1), strict=True)
    drawn = leaves(tree_map(np.array, plain))
    for k, (part, flags) in enumerate(parts):
        limited = ~flags.all(axis=1)
        if limited.any():
            drawn[k][limited] = allowed_actions(part, splitmix(seeds[limited], k), flags[limited])
    return nest(space, iter(drawn))
