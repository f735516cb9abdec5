"""What a particle filter learns from a sensor that saw nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from operant._utils.validation import must_be, real_array
from operant.engine import ArgumentError, ConfigError, is_batched
from operant.orbital._filters.functions import groups
from operant.orbital._filters.inputs import Channel
from operant.orbital._physics import clouds
from operant.orbital._scenario.channels import RangeScore
from operant.orbital._scenario.checks import Array, Rule, shaped

_NOT_NAN = Rule(finite=False)


@dataclass(frozen=True)
class Off:
    """The default ``negative_info`` of a particle filter, which learns nothing from an object that was not seen."""


@dataclass(frozen=True)
class Hard:
    """A ``negative_info`` that rules out the particles that a sensor would have seen, when it saw nothing.

    Where an object is not visible, the weight of each particle with a positive score from the channel's
    ``visibility_score_fn`` is multiplied by 1e-12. The update raises ``ValueError`` if no channel has that function.
    """


@dataclass(frozen=True)
class Soft:
    """A ``negative_info`` like ``operant.orbital.Hard``, but with a gradual edge to what a sensor sees.

    Where an object is not visible, each particle's weight is multiplied by ``1 / (1 + exp(score / softness))``.

    Parameters
    ----------
    softness_per_channel : sequence of float
        The width of the edge for each channel, in the units of its score. Give a positive number for every channel,
        even one that has no ``visibility_score_fn``.
    """

    softness_per_channel: tuple[float, ...]

    def __post_init__(self) -> None:
        name = "Soft.softness_per_channel"
        values = real_array(self.softness_per_channel, name, ConfigError)
        if values.ndim != 1 or not values.size or values.dtype == bool:
            raise ConfigError(must_be(name, "a sequence with one number for each channel", self.softness_per_channel))
        Rule(positive=True).check_array(values, name, ConfigError)
        object.__setattr__(self, "softness_per_channel", tuple(values.astype(float).tolist()))


NegativeInfo = Off | Hard | Soft


def scoring_channels(mode: NegativeInfo, channels: list[Channel]) -> list[tuple[Channel, float]]:
    """The channels whose misses count, each with its softness. That of ``Hard`` is 0."""
    if isinstance(mode, Off):
        return []
    softness = mode.softness_per_channel if isinstance(mode, Soft) else (0.0,) * len(channels)
    scoring = [any(function is not None for function in channel.score_fns) for channel in channels]
    if not any(scoring):
        raise ArgumentError(
            f"negative_info={mode} needs a channel with a visibility_score_fn, such as RangeLimitedObservation's, "
            f"but none of the {len(channels)} given has one"
        )
    if len(softness) != len(channels):
        raise ArgumentError(
            f"Soft.softness_per_channel must have a number for each of the {len(channels)} channels, "
            f"but has {len(softness)}"
        )
    return [(channel, each) for channel, each, counts in zip(channels, softness, scoring, strict=True) if counts]


def weigh_misses(channel: Channel, softness: float, particles: Array, log_weights: Array) -> None:
    """Lower ``log_weights``, [cloud, particle], where the channel saw nothing. ``particles`` are as in a belief."""
    if not channel.visible.all():
        scores = _scores(channel, particles.reshape(-1, *particles.shape[-4:]))
        clouds.weigh_misses(log_weights, scores.reshape(log_weights.shape), channel.visible.view(np.uint8), softness)


def _scores(channel: Channel, particles: Array) -> Array:
    """Particles and scores have a batch axis. A function that is not ours gets copies."""
    name, first = f"the result of {channel.name}.visibility_score_fn", channel.score_fns[0]

    def checked(function: Any, given: Array) -> Array:
        return shaped(function(np.array(given, order="C")), name, given.shape[:-1], rule=_NOT_NAN)

    if type(first) is RangeScore and all(function is first for function in channel.score_fns):
        return first(particles)
    scores = np.full(particles.shape[:-1], -np.inf)
    for function, worlds in groups(channel.score_fns):
        if is_batched(function):
            scores[worlds] = checked(function, particles[worlds])
        elif function is not None:
            for world in worlds:
                scores[world] = checked(function, particles[world])
    return scores
