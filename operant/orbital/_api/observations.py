"""The built-in observation functions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from operant.engine.errors import refuse_too_large
from operant.orbital._kernels.callbacks import observe
from operant.orbital._kernels.calling import Seeds
from operant.orbital._kernels.observers import channel_stage
from operant.orbital._physics.sensing import Reach
from operant.orbital._scenario.checks import Array, Batch, batch_shape, number, shaped
from operant.orbital._scenario.marks import built_in
from operant.orbital._scenario.records import Actions, Channels, EnvState, Side, batch_of_state, side_of
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.sensors import Sensor, SensorModel, SensorSuite, constituents_of
from operant.orbital._scenario.tree import row_of


class _CallableSensor(Sensor):
    @built_in
    @refuse_too_large("a sensor's readings")
    def __call__(self, state: EnvState, actions: Actions, side: Side, config: Scenario, seed: Any, t: Any) -> Channels:
        batch, side = batch_of_state(state), side_of(side)
        own, other = _rows(state, side, config, batch), _rows(state, side.opposite(), config, batch)
        model, seen = self._sensor_model(own.shape[1]), (len(own), len(own) + len(other))
        values, visible = np.empty((*seen, model.width, batch or 1)), np.empty((*seen, batch or 1), np.uint8)
        stage, channel = channel_stage(model, (own, other), Seeds.given(seed, batch).bits, 0, values, visible)
        stage.run_all(batch or 1)
        return (channel if batch else row_of(channel, 0),)


def _rows(state: EnvState, side: Side, config: Scenario, batch: Batch) -> Array:
    """A fleet's relative states as the kernels index them."""
    shape = config.n_vehicles.get(side), config.layout.dynamics_state_dim
    states = shaped(
        state.fleet(side).relative, f"the relative state of the {side}s", (*batch_shape(batch), *shape), rule=None
    )
    return np.ascontiguousarray(np.moveaxis(states.reshape(-1, *shape), 0, -1), float)


@dataclass(frozen=True)
class FullObservation(_CallableSensor):
    """Every vehicle sees every state exactly. It is the default."""

    def _sensor_model(self, state_dim: int) -> SensorModel:
        return SensorModel(Reach.EVERYONE, state_dim, sigma=0, variance=1e-6)


@dataclass(frozen=True)
class OnboardGPSObservation(_CallableSensor):
    """Each vehicle sees only its own state, with Gaussian noise on every entry."""

    sigma_gps: float = number(0.1, low=0)

    def _sensor_model(self, state_dim: int) -> SensorModel:
        return SensorModel(Reach.ITSELF, state_dim, self.sigma_gps, self.sigma_gps * self.sigma_gps)


@dataclass(frozen=True)
class RangeLimitedObservation(_CallableSensor):
    """Each vehicle sees the positions of the opponents within ``sensor_range_m``, with Gaussian noise."""

    sensor_range_m: float = number(None, low=0, finite=False)
    sigma_range: float = number(1.0, low=0)

    def _sensor_model(self, state_dim: int) -> SensorModel:
        variance = self.sigma_range * self.sigma_range or 1.0
        return SensorModel(Reach.OPPONENTS_IN_RANGE, state_dim // 2, self.sigma_range, variance, self.sensor_range_m)


@dataclass(frozen=True)
class CompositeObservation(SensorSuite):
    """The channels of several observation functions, in order. Each has noise of its own."""

    @built_in
    def __call__(self, state: EnvState, actions: Actions, side: Side, config: Scenario, seed: Any, t: Any) -> Channels:
        seeds, side = Seeds.given(seed, batch_of_state(state)), side_of(side)
        channels: Channels = ()
        for k, function in enumerate(constituents_of(self)):
            channels += observe(function, config, state, actions, side, seeds.salted(k))
        return channels
