"""What a side sees. Row i of a channel is vehicle i's view of its own side in order, then of the opponents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.modules import picklable
from operant._utils.validation import must_be, real_array
from operant.engine import ArgumentError, batched
from operant.orbital._physics import clouds
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import Observation
from operant.orbital._scenario.tree import Record


@picklable
@dataclass(frozen=True, eq=False)
class RangeScore(Record):
    """The range sensor's ``visibility_score_fn``: how many metres inside the range each particle is.

    The own side scores -1e30. It is a record, so that it is stacked and indexed with its channel.
    """

    observers: Array  # their true positions, (N, d / 2)
    range_m: Any

    @batched
    def __call__(self, particles: Any) -> Array:
        particles = real_array(particles, "particles", ArgumentError)
        *worlds, count, axes = self.observers.shape
        shape = particles.shape
        fits = len(shape) >= 4 + len(worlds) and list(shape[-4 - len(worlds) : -3]) == [*worlds, count]
        if not fits or shape[-3] < count or shape[-1] != 2 * axes:
            wanted = ", ".join(map(str, [*worlds, count, "G + B", "K", 2 * axes]))
            raise ArgumentError(f"particles must have shape ({wanted}), but has {shape}")
        if not particles.size:
            return np.empty(shape[:-1])
        rows = np.ascontiguousarray(particles.swapaxes(-1, -2), float).reshape(-1, shape[-3], shape[-1], shape[-2])
        observers, ranges = np.empty((*shape[:-3], axes)), np.empty(shape[:-3])
        observers[...], ranges[...] = self.observers, np.asarray(self.range_m)[..., None]
        return clouds.range_scores(rows, observers.reshape(-1, axes), ranges.ravel(), count).reshape(shape[:-1])


def functions_by_world(given: Any, worlds: int, name: str) -> list[Any]:
    """Each world's ``obs_fn`` or ``visibility_score_fn``, from one for all or an array of them."""
    is_array = isinstance(given, np.ndarray) and given.shape == (worlds,)
    for function in given if is_array else [given]:
        if function is not None and (isinstance(function, type) or not callable(function)):
            raise ArgumentError(must_be(name, "a function or None", function))
    return list(given) if is_array else [given] * worlds


def check_channels(channels: Any, name: str) -> Sequence[Observation]:
    if not isinstance(channels, tuple | list) or not channels or not all(isinstance(c, Observation) for c in channels):
        raise ArgumentError(must_be(name, "a tuple of one or more Observation channels", channels))
    return channels


def _flattened(channels: Sequence[Observation], axes: int) -> Array:
    masked = [np.where(np.asarray(c.visible)[..., None], c.obs, 0.0) for c in check_channels(channels, "channels")]
    return np.concatenate([values.reshape(*values.shape[:-axes], -1) for values in masked], axis=-1)


def flatten_observations(channels: Sequence[Observation]) -> Array:
    """Turn a side's channels into the one vector that policies and the agent of ``operant.make`` see.

    Parameters
    ----------
    channels : sequence of Observation
        They may have leading axes, which are kept.

    Returns
    -------
    array, shape (N (G + B) Σk,)
        Each channel's ``obs`` in turn, in C order, with zeros where it is not visible.
    """
    return _flattened(channels, 3)


def flatten_observations_per_agent(channels: Sequence[Observation]) -> Array:
    """Turn a side's channels into a vector for each vehicle, as the agents of ``operant.make_multi`` see them.

    Parameters
    ----------
    channels : sequence of Observation
        They may have leading axes, which are kept.

    Returns
    -------
    array, shape (N, (G + B) Σk)
        Row i has row i of each channel in turn, with zeros where it is not visible.
    """
    return _flattened(channels, 2)
