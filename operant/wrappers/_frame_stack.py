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
    """Observes the last ``size`` observations along a new first axis, oldest first.

    An episode starts with its first observation in every place. Each leaf of a Dict or Tuple is stacked on its own,
    except for the key ``action_mask``.

    Parameters
    ----------
    env : str, Kernel class or description
    size : int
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
