"""What a side sees. Row i of a channel is vehicle i's view of its own side in order, then of the opponents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from operant._utils.validation import must_be
from operant.engine import ArgumentError
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import Observation


def check_channels(channels: Any, name: str) -> Sequence[Observation]:
    if not isinstance(channels, tuple | list) or not channels or not all(isinstance(c, Observation) for c in channels):
        raise ArgumentError(must_be(name, "a tuple of one or more Observation channels", channels))
    return channels


def _flattened(channels: Sequence[Observation], axes: int) -> Array:
    masked = [np.where(np.asarray(c.visible)[..., None], c.obs, 0.0) for c in check_channels(channels, "channels")]
    return np.concatenate([values.reshape(*values.shape[:-axes], -1) for values in masked], axis=-1)


def flatten_observations(channels: Sequence[Observation]) -> Array:
    """One vector for a side: each channel in C order, zero where it is not visible. Leading axes are kept."""
    return _flattened(channels, 3)


def flatten_observations_per_agent(channels: Sequence[Observation]) -> Array:
    """As ``flatten_observations``, with a row for each vehicle."""
    return _flattened(channels, 2)
