"""What a side sees. Row i of a channel is vehicle i's view of its own side in order, then of the opponents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from operant._utils.validation import must_be
from operant.engine import ArgumentError, ConfigError
from operant.orbital._physics.sensing import Reach
from operant.orbital._scenario.checks import Array, Checked, require_function, tuple_of
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.marks import is_built_in
from operant.orbital._scenario.records import Observation


class SensorModel(NamedTuple):
    reach: Reach  # whom it sees
    width: int  # how many components of a state it reads
    sigma: float  # of a reading
    variance: float  # that a filter is told
    range_m: float = np.inf


@dataclass(frozen=True)
class Sensor(Checked):
    """Sizes are taken from the scenario, so ``layout`` may be left out and never goes stale."""

    layout: StateLayout | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.layout, StateLayout | None):
            raise ConfigError(must_be(self._name("layout"), "a config's layout or None", self.layout))
        super().__post_init__()

    def _sensor_model(self, state_dim: int) -> SensorModel:
        raise NotImplementedError


@dataclass(frozen=True)
class SensorSuite(Checked):
    """Several observation functions."""

    constituents: tuple[Any, ...]

    def __post_init__(self) -> None:
        self._set("constituents", tuple_of(self.constituents, self._name("constituents")))
        if not self.constituents:
            raise ConfigError(f"{self._name('constituents')} must hold at least one function, but is empty")
        for k, part in enumerate(self.constituents):
            require_function(part, self._name(f"constituents[{k}]"))


def constituents_of(function: Any) -> list[Any]:
    """Every function in an ``observation_fn``, however deeply nested."""
    if isinstance(function, SensorSuite) and is_built_in(function):
        return [part for constituent in function.constituents for part in constituents_of(constituent)]
    return [function]


def sensor_models(function: Any, state_dim: int) -> list[SensorModel] | None:
    """The model of each channel, or ``None`` if any channel needs Python."""
    parts = constituents_of(function)
    if all(isinstance(part, Sensor) and is_built_in(part) for part in parts):
        return [part._sensor_model(state_dim) for part in parts]
    return None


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
