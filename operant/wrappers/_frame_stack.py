"""``FrameStack``."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from operant._utils.trees import KeyPath
from operant._utils.validation import Integer, check_fields
from operant.engine import ConfigError, Kernel, ObsSpec
from operant.engine.internal import WRAPPER_STATE, Layout, Observation, layout_of
from operant.wrappers._frames import Frames
from operant.wrappers._wrapper import Wrapper, leaf_name, replace_observations


@dataclass(frozen=True, eq=False, repr=False)
class FrameStack(Wrapper):
    """Observe the last ``size`` observations along a new first axis, oldest first.

    An episode starts with its first observation in every place, as in Gymnasium's ``FrameStackObservation`` with its
    default padding.

    Parameters
    ----------
    env : str, Kernel class or description
        The environment to wrap, which may be another wrapper.
    size : int
        The number of frames, up to 65,536.

    Notes
    -----
    - Each array of a ``Dict`` or ``Tuple`` observation is stacked on its own, and a ``Discrete`` becomes a
      ``MultiDiscrete``. The key ``action_mask`` is not stacked, because policies read the present mask from it.
    - Infos, including ``obs_mask``, belong to the newest frame. Writing a field with ``set_field`` changes that frame.

    Examples
    --------
    >>> import operant
    >>> from operant.wrappers import FrameStack
    >>> obs, info = operant.make(FrameStack("CartPole-v1", 3), 8).reset()
    >>> obs.shape
    (8, 3, 4)
    """

    size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, {"size": Integer(1, 2**16)}, ConfigError, prefix="FrameStack's ")

    def _wrap(self, kernel: Kernel, params: dict[str, Any]) -> None:
        layout = layout_of(kernel)
        wrapping = layout.wrapping
        wrapping.builders.append(partial(self._build, layout, len(wrapping.rules), wrapping.repeats))

    def _build(self, layout: Layout, depth: int, period: int) -> Frames:
        stacks = []

        def stacked(agent: str, path: KeyPath, leaf: Observation) -> Observation:
            low, high = (np.broadcast_to(bound, (self.size, *bound.shape)) for bound in leaf.bounds(layout.fields))
            name = "/".join([f"_frames{depth}", *leaf_name(layout, agent, path)])
            field = layout.add_wrapper_field(WRAPPER_STATE, name, leaf.dtype, low.shape)
            newest = leaf.plan(layout.fields, field.size - math.prod(low.shape[1:]), field.size)
            stacks.append((field, newest))
            return Observation(ObsSpec([name]), leaf.dtype, low, high, low.shape, discrete=leaf.discrete, flags=True)

        replace_observations(layout, "FrameStack", stacked)
        starting = layout.add_wrapper_field(WRAPPER_STATE, f"_starting{depth}", np.dtype(bool), ())
        return Frames(stacks, starting, period)
