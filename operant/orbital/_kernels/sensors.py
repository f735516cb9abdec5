"""The built-in observation functions, and the stages that a kernel runs in their place."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from operant._utils.validation import must_be
from operant.engine import ConfigError
from operant.engine.errors import refuse_too_large
from operant.orbital._kernels.callbacks import observe
from operant.orbital._kernels.calling import SALT, Seeds
from operant.orbital._physics.sensing import Reach, Sensor
from operant.orbital._physics.stages import Chain, Stage
from operant.orbital._scenario.channels import RangeScore
from operant.orbital._scenario.checks import Array, Batch, Checked, batch_shape, functions_in, number, shaped
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.marks import built_in, is_built_in
from operant.orbital._scenario.records import Actions, Channels, EnvState, Observation, Side, batch_of_state, side_of
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.tree import row_of


class SensorModel(NamedTuple):
    reach: Reach  # whom it sees
    width: int  # how many components of a state it reads
    sigma: float  # of a reading
    variance: float  # that a filter is told
    range_m: float = np.inf

    def stage(self, fleets: tuple[Array, Array], vehicle: int, seeds: Array, channel: int, *outputs: Array) -> Stage:
        """The stage that takes one vehicle's readings."""
        return Sensor(*fleets, vehicle, self.reach, self.sigma, self.range_m, seeds, channel * SALT, *outputs)

    def channel_stage(
        self, fleets: tuple[Array, Array], seeds: Array, channel: int, values: Array, visible: Array
    ) -> tuple[Stage, Observation]:
        """A stage that fills a whole channel, and that channel as views with the batch axis first."""
        worlds, k, d = len(seeds), self.width, fleets[0].shape[1]
        stages = [self.stage(fleets, v, seeds, channel, values[v], visible[v]) for v in range(len(values))]
        obs, seen = (np.moveaxis(rows[..., :worlds], -1, 0) for rows in (values, visible.view(bool)))
        matrix, noise = (np.broadcast_to(m, (worlds, *m.shape)) for m in (np.eye(k, d), self.variance * np.eye(k)))
        score = None
        if self.reach == Reach.OPPONENTS_IN_RANGE:
            score = RangeScore(np.moveaxis(fleets[0][:, :k, :worlds], -1, 0), np.broadcast_to(self.range_m, worlds))
        return Chain(stages), Observation(obs, seen, matrix, noise, visibility_score_fn=score)


@dataclass(frozen=True)
class _Sensor(Checked):
    """Sizes are taken from the scenario, so ``layout`` may be left out and never goes stale."""

    layout: StateLayout | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not isinstance(self.layout, StateLayout | None):
            raise ConfigError(must_be(self._name("layout"), "a config's layout or None", self.layout))
        super().__post_init__()

    def _sensor_model(self, state_dim: int) -> SensorModel:
        raise NotImplementedError

    @built_in
    @refuse_too_large("a sensor's readings")
    def __call__(self, state: EnvState, actions: Actions, side: Side, config: Scenario, seed: Any, t: Any) -> Channels:
        batch, side = batch_of_state(state), side_of(side)
        own, other = _rows(state, side, config, batch), _rows(state, side.opposite(), config, batch)
        model, seen = self._sensor_model(own.shape[1]), (len(own), len(own) + len(other))
        values, visible = np.empty((*seen, model.width, batch or 1)), np.empty((*seen, batch or 1), np.uint8)
        stage, channel = model.channel_stage((own, other), Seeds.given(seed, batch).bits, 0, values, visible)
        stage.run_all(batch or 1)
        return (channel if batch else row_of(channel, 0),)


def _rows(state: EnvState, side: Side, config: Scenario, batch: Batch) -> Array:
    """A copy of a fleet's relative states, as the kernels index them."""
    shape = config.n_vehicles.get(side), config.layout.dynamics_state_dim
    states = shaped(
        state.fleet(side).relative, f"the relative state of the {side}s", (*batch_shape(batch), *shape), rule=None
    )
    return np.array(np.moveaxis(states.reshape(-1, *shape), 0, -1), float, order="C")


@dataclass(frozen=True)
class FullObservation(_Sensor):
    """The default sensor, with which every vehicle sees the exact state of every vehicle.

    A filter is told that each reading has a variance of 1e-6.

    Parameters
    ----------
    layout : StateLayout, optional
        Not needed, since every sensor takes its sizes from the scenario. It is here for code that was written for
        orbitalgym.
    """

    def _sensor_model(self, state_dim: int) -> SensorModel:
        return SensorModel(Reach.EVERYONE, state_dim, sigma=0, variance=1e-6)


@dataclass(frozen=True)
class OnboardGPSObservation(_Sensor):
    """A sensor with which each vehicle sees only its own state, with noise.

    Parameters
    ----------
    layout : StateLayout, optional
        Not needed. Pass the other argument by name.
    sigma_gps : float
        The standard deviation of the Gaussian noise on each component of the position (m) and velocity (m/s).
    """

    sigma_gps: float = number(0.1, low=0)

    def _sensor_model(self, state_dim: int) -> SensorModel:
        return SensorModel(Reach.ITSELF, state_dim, self.sigma_gps, self.sigma_gps * self.sigma_gps)


@dataclass(frozen=True)
class RangeLimitedObservation(_Sensor):
    """A sensor with which each vehicle sees the positions of the opponents in range, with noise.

    A reading has three coordinates, or two in the plane, and is relative to the lady. The channel has a
    ``visibility_score_fn``, so a particle filter can learn from an opponent that is not seen. Its score is the number
    of metres by which a particle is inside the range of the true observer, and -1e30 for the observer's own side.

    Parameters
    ----------
    layout : StateLayout, optional
        Not needed. Pass the other arguments by name.
    sensor_range_m : float
        The greatest distance from the observer at which an opponent is seen. It must be given.
    sigma_range : float
        The standard deviation of the Gaussian noise on each coordinate, in metres. If it is 0, a filter is told that
        the variance is 1.
    """

    sensor_range_m: float = number(None, low=0, finite=False)
    sigma_range: float = number(1.0, low=0)

    def _sensor_model(self, state_dim: int) -> SensorModel:
        variance = self.sigma_range * self.sigma_range or 1.0
        return SensorModel(Reach.OPPONENTS_IN_RANGE, state_dim // 2, self.sigma_range, variance, self.sensor_range_m)


@dataclass(frozen=True)
class CompositeObservation(Checked):
    """Several sensors as one. It gives their channels in order, each with independent noise.

    Parameters
    ----------
    constituents : sequence of callable
        Built-in sensors or observation functions of your own.
    """

    constituents: tuple[Any, ...]

    def __post_init__(self) -> None:
        self._set("constituents", functions_in(self.constituents, self._name("constituents")))
        if not self.constituents:
            raise ConfigError(f"{self._name('constituents')} must hold at least one function, but is empty")

    @built_in
    def __call__(self, state: EnvState, actions: Actions, side: Side, config: Scenario, seed: Any, t: Any) -> Channels:
        seeds, side = Seeds.given(seed, batch_of_state(state)), side_of(side)
        channels: Channels = ()
        for k, function in enumerate(_constituents(self)):
            channels += observe(function, config, state, actions, side, seeds.salted(k))
        return channels


def _constituents(function: Any) -> list[Any]:
    """Every function in an ``observation_fn``, however deeply nested."""
    if isinstance(function, CompositeObservation) and is_built_in(function):
        return [part for constituent in function.constituents for part in _constituents(constituent)]
    return [function]


def sensor_models(function: Any, state_dim: int) -> list[SensorModel] | None:
    """The model of each channel, or ``None`` if any channel needs Python."""
    parts = _constituents(function)
    if all(isinstance(part, _Sensor) and is_built_in(part) for part in parts):
        return [part._sensor_model(state_dim) for part in parts]
    return None
