"""How a network's outputs stand for the actions of a space."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from operant._utils.spaces import flat_bounds, nest, sampling_bounds
from operant._utils.validation import check_elements, real_array
from operant.adapters.internal import ActionPacking
from operant.engine import ArgumentError

# Of a Gaussian's deviation, in units that put the action's bounds at -1 and 1.
LOG_DEVIATION_RANGE = (-5.0, 0.0)
# Environments often write the largest float for "no bound".
_UNBOUNDED = 1e30


class HeadLayout:
    """The distribution that suits an action space.

    Attributes
    ----------
    kind : "categorical", "bernoulli" or "gaussian"
    packing : ActionPacking
        The head plays its ``flat`` space.
    size, num_outputs : int
        The components of an action, and the network's outputs for them.
    counts : int64 array
        The outputs of each component.
    low, high : float64 arrays
    mask_size : int
        The length of a mask, or 0 if it takes none.
    dtype : dtype
        Of the actions that compiled code writes: int64, float32 or float64.
    """

    def __init__(self, space: Space[Any]) -> None:
        self.packing = ActionPacking(space, "action_space")
        flat = self.packing.flat
        self.low, self.high = (bound.astype(np.float64) for bound in flat_bounds(flat))
        self.shape: tuple[int, ...] = flat.shape
        self.size = len(self.low)
        self.counts = np.ones(self.size, np.int64)
        self.dtype: np.dtype[Any] = np.dtype(np.int64)
        if flat.dtype.kind == "f":
            self.kind, self.dtype = "gaussian", np.dtype(np.float32 if flat.dtype.itemsize <= 4 else np.float64)
        elif isinstance(flat, spaces.MultiBinary):
            self.kind = "bernoulli"
        else:
            self.kind, self.counts = "categorical", (self.high - self.low + 1).astype(np.int64)
        self.num_outputs = int(self.counts.sum())
        self.mask_size = self.num_outputs if self.kind == "categorical" else 0

    def centre_and_scale(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The middle of a Box and half its width. Where it has no bound, or no width, the scale is 1."""
        low = np.where(self.low > -_UNBOUNDED, self.low, -np.inf)
        high = np.where(self.high < _UNBOUNDED, self.high, np.inf)
        low, high = sampling_bounds(spaces.Box(low, high, dtype=np.float64))
        return low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1.0)

    def as_flat(self, actions: NDArray[Any]) -> NDArray[Any]:
        """What compiled code wrote, in the dtype of the space."""
        return actions.astype(self.packing.flat.dtype, copy=False)

    def as_nested(self, actions: NDArray[Any]) -> Any:
        """A batch that compiled code wrote, as the environment takes it."""
        if self.packing.flat is self.packing.space:
            return self.as_flat(actions)
        return nest(self.packing.space, iter(self.packing.split(actions)))

    def masks(self, mask: Any, batch: tuple[int, ...], name: str) -> NDArray[np.bool_]:
        """A mask as booleans of shape ``(*batch, mask_size)``. Gymnasium's tuple for a MultiDiscrete is joined."""
        if not self.mask_size:
            raise ArgumentError(f"{name} was given, but only discrete choices can be masked, not {self.packing.space}")
        if isinstance(mask, tuple) and self.size > 1 and len(mask) == self.size:
            parts = [real_array(part, name, ArgumentError) for part in mask]
            wanted = [(*batch, count) for count in self.counts.tolist()]
            if (shapes := [part.shape for part in parts]) != wanted:
                raise ArgumentError(f"the parts of {name} must have the shapes {wanted}, but have {shapes}")
            mask = np.concatenate(parts, axis=-1)
        array = real_array(mask, name, ArgumentError)
        if array.shape != (*batch, self.mask_size):
            raise ArgumentError(f"{name} must have shape {(*batch, self.mask_size)}, but has {array.shape}")
        # A mask that is meant to be added to the logits would mean the opposite.
        if array.dtype.kind == "f":
            check_elements((array == 0) | (array == 1), array, name, "0 or 1", ArgumentError)
        elif array.dtype.kind == "i":
            check_elements(array >= 0, array, name, "0 or 1", ArgumentError)
        return np.ascontiguousarray(array != 0)
