"""What a side sees. Row i of a channel is vehicle i's view of its own side in order, then of the opponents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.engine.arguments import real_array
from operant.orbital._kernels.calling import SALT, Seeds, call, is_native, native
from operant.orbital._physics import sensing as _sensing
from operant.orbital._physics.stages import Chain, Stage
from operant.orbital._scenario.checks import (
    Array,
    Batch,
    Checked,
    lead,
    member,
    number,
    require_function,
    shaped,
    tuple_of,
)
from operant.orbital._scenario.frames import StateLayout
from operant.orbital._scenario.records import Actions, EnvState, Observation, Side, batch_of_state

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig

Channels = tuple[Observation, ...]


@dataclass(frozen=True)
class Sensor(Checked):
    """Sizes are taken from the scenario, so ``layout`` may be left out and never goes stale."""

    layout: StateLayout | None = field(default=None, compare=False)

    _reach: ClassVar[_sensing.Reach]

    def __post_init__(self) -> None:
        if not isinstance(self.layout, StateLayout | None):
            raise ConfigError(f"{self._name('layout')} must be a config's layout or None, but is {self.layout!r:.80}")
        super().__post_init__()

    def _width(self, state_dim: int) -> int:
        return state_dim

    def _noise(self) -> tuple[float, float, float]:
        """The sigma of a reading, the variance that a filter is told, and the range."""
        raise NotImplementedError

    def _stage(self, own: Array, other: Array, observer: int, seeds: Array, channel: int, *outputs: Array) -> Stage:
        sigma, _, reach_m = self._noise()
        return _sensing.Sensor(own, other, observer, self._reach, sigma, reach_m, seeds, channel * SALT, *outputs)

    def _channel(
        self, own: Array, other: Array, seeds: Array, channel: int, values: Array, visible: Array
    ) -> tuple[Stage, Observation]:
        """A stage that fills a whole channel, and that channel as views with the batch axis first."""
        worlds, d, k = len(seeds), own.shape[1], values.shape[2]
        stages = [self._stage(own, other, v, seeds, channel, values[v], visible[v]) for v in range(len(own))]
        views = (np.moveaxis(rows[..., :worlds], -1, 0) for rows in (values, visible.view(bool)))
        model, noise = (np.broadcast_to(m, (worlds, *m.shape)) for m in (np.eye(k, d), self._noise()[1] * np.eye(k)))
        return Chain(stages), Observation(next(views), next(views), model, noise)

    @native
    def __call__(
        self, state: EnvState, actions: Actions, side: Side, config: ScenarioConfig, seed: Any, t: Any
    ) -> Channels:
        batch, side = batch_of_state(state), member(Side, side, "side")
        own, other = (_rows(state, each, config, batch) for each in (side, side.opposite()))
        shape = len(own), len(own) + len(other)
        values = np.empty((*shape, self._width(own.shape[1]), batch or 1))
        visible = np.empty((*shape, batch or 1), np.uint8)
        stage, channel = self._channel(own, other, Seeds.given(seed, batch).bits, 0, values, visible)
        stage._run_all(batch or 1)
        return (channel if batch else Observation(*(array[0] for array in vars(channel).values())),)


def _rows(state: EnvState, side: Side, config: ScenarioConfig, batch: Batch) -> Array:
    """A fleet's relative states as the kernels index them."""
    shape = config.n_vehicles.get(side), config.layout.dynamics_state_dim
    states = shaped(state.fleet(side).relative, f"the relative state of the {side}s", (*lead(batch), *shape), rule=None)
    return np.ascontiguousarray(np.moveaxis(states.reshape(-1, *shape), 0, -1), float)


@dataclass(frozen=True)
class FullObservation(Sensor):
    """Every vehicle sees every state exactly. It is the default."""

    _reach = _sensing.Reach.EVERYONE

    def _noise(self) -> tuple[float, float, float]:
        return 0, 1e-6, math.inf


@dataclass(frozen=True)
class OnboardGPSObservation(Sensor):
    """Each vehicle sees only its own state, with Gaussian noise on every entry."""

    sigma_gps: float = number(0.1, low=0)

    _reach = _sensing.Reach.ITSELF

    def _noise(self) -> tuple[float, float, float]:
        return self.sigma_gps, self.sigma_gps * self.sigma_gps, math.inf


@dataclass(frozen=True)
class RangeLimitedObservation(Sensor):
    """Each vehicle sees the positions of the opponents within ``sensor_range_m``, with Gaussian noise."""

    sensor_range_m: float = number(None, low=0, finite=False)
    sigma_range: float = number(1.0, low=0)

    _reach = _sensing.Reach.OPPONENTS_IN_RANGE

    def _width(self, state_dim: int) -> int:
        return state_dim // 2

    def _noise(self) -> tuple[float, float, float]:
        return self.sigma_range, self.sigma_range * self.sigma_range or 1.0, self.sensor_range_m


@dataclass(frozen=True)
class CompositeObservation(Checked):
    """The channels of several observation functions, in order. Each has noise of its own."""

    constituents: tuple[Any, ...]

    def __post_init__(self) -> None:
        self._set("constituents", tuple_of(self.constituents, self._name("constituents")))
        if not self.constituents:
            raise ConfigError("CompositeObservation.constituents must hold at least one function, but is empty")
        for k, part in enumerate(self.constituents):
            require_function(part, self._name(f"constituents[{k}]"))

    @native
    def __call__(
        self, state: EnvState, actions: Actions, side: Side, config: ScenarioConfig, seed: Any, t: Any
    ) -> Channels:
        batch, side = batch_of_state(state), member(Side, side, "side")
        seeds = Seeds.given(seed, batch)
        each = (observe(part, config, state, actions, side, seeds.salted(k)) for k, part in enumerate(_parts(self)))
        return sum(each, ())


def _parts(function: Any) -> list[Any]:
    if isinstance(function, CompositeObservation) and is_native(function):
        return [part for constituent in function.constituents for part in _parts(constituent)]
    return [function]


def sensors_of(function: Any) -> list[Sensor] | None:
    """The sensor of each channel, or ``None`` if any channel needs Python."""
    parts = _parts(function)
    return parts if all(isinstance(part, Sensor) and is_native(part) for part in parts) else None


def observe(
    function: Any, config: ScenarioConfig, state: EnvState, actions: Actions, side: Side, seeds: Seeds, rows: Any = None
) -> Channels:
    """Call an observation function on one world or a batch, and check what it returns."""
    seen = config.n_vehicles.get(side), config.n_guards + config.n_bandits

    def tidy(channels: Any, batch: Batch) -> Channels:
        name = f"the result of {side}_observation_fn"
        return tuple(_checked_channel(c, f"{name}[{k}]", batch, seen) for k, c in enumerate(_listed(channels, name)))

    channels = call(function, batch_of_state(state), (state, actions, side, config, seeds, state.t), tidy, rows)
    if not isinstance(channels, tuple) or any(channel.obs.dtype == object for channel in channels):
        raise ArgumentError(f"{side}_observation_fn must give every world channels of the same shapes, but they differ")
    return channels


def _listed(channels: Any, name: str) -> Sequence[Observation]:
    if not isinstance(channels, tuple | list) or not channels or not all(isinstance(c, Observation) for c in channels):
        raise ArgumentError(f"{name} must be a tuple of one or more Observation channels, but is {channels!r:.120}")
    return channels


def _checked_channel(channel: Observation, name: str, batch: Batch, seen: tuple[int, int]) -> Observation:
    values = real_array(channel.obs, f"{name}.obs")
    width = max(values.shape[-1], 1) if values.ndim else 1
    values = shaped(values, f"{name}.obs", (*lead(batch), *seen, width), rule=None).astype(float)
    visible = shaped(channel.visible, f"{name}.visible", values.shape[:-1], seen) != 0
    visible = np.array(np.broadcast_to(visible, values.shape[:-1]))
    shaped(np.where(visible[..., None], values, 0), f"{name}.obs", values.shape)

    def matrix(given: Any, label: str) -> Array | None:
        if given is None:
            return None
        array = real_array(given, label)
        shape = (width, array.shape[-1] if array.ndim else width)
        return np.broadcast_to(shaped(array, label, (*lead(batch), *shape), shape), (*lead(batch), *shape))

    model, noise = matrix(channel.obs_matrix, f"{name}.obs_matrix"), matrix(channel.obs_noise, f"{name}.obs_noise")
    return Observation(values, visible, model, noise)


def _flattened(channels: Sequence[Observation], axes: int) -> Array:
    masked = [np.where(np.asarray(c.visible)[..., None], c.obs, 0.0) for c in _listed(channels, "channels")]
    return np.concatenate([values.reshape(*values.shape[:-axes], -1) for values in masked], axis=-1)


def flatten_observations(channels: Sequence[Observation]) -> Array:
    """One vector for a side: each channel in C order, zero where it is not visible. Leading axes are kept."""
    return _flattened(channels, 3)


def flatten_observations_per_agent(channels: Sequence[Observation]) -> Array:
    """As ``flatten_observations``, with a row for each vehicle."""
    return _flattened(channels, 2)
