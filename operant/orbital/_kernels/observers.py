"""How a kernel works out what the sides see: as flat vectors for agents and policies, or as channels."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.orbital._kernels.callbacks import observe
from operant.orbital._kernels.calling import Purpose
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.sensors import SensorModel, sensor_models
from operant.orbital._physics.sensing import Reach
from operant.orbital._physics.stages import Stage
from operant.orbital._scenario.channels import flatten_observations, flatten_observations_per_agent
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import SIDES, Actions, BySide, Channels, EnvState, Side


class Observer:
    """The part of a kernel that keeps the observations up to date.

    Attributes
    ----------
    stages : what the kernel runs in its ``observe`` hook
    sides : whose observations it keeps
    python_sides : those of them that need ``update``
    """

    fields: Fields

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.sides: list[Side] = []
        self.python_sides: list[Side] = []

    def declare(self, fields: Fields) -> None:
        self.fields = fields

    def update(self, actions: Actions, chosen: Array) -> None:
        """Call the Python observation functions on the ``chosen`` worlds."""

    def models(self, side: Side) -> list[SensorModel] | None:
        config = self.fields.config
        return sensor_models(config._observation_fn(side), config.layout.dynamics_state_dim)

    def call_function(self, side: Side, state: EnvState, actions: Actions, rows: Array | None = None) -> Channels:
        config, seeds = self.fields.config, self.fields.seeds(Purpose.SENSOR, side)
        return observe(config._observation_fn(side), config, state, actions, side, seeds, rows)


class ChannelObserver(Observer):
    """``channels`` has views of each side's compiled channels, or none for a side that needs Python."""

    channels: BySide[Channels]

    def declare(self, fields: Fields) -> None:
        super().declare(fields)
        self.channels = SIDES.map(self._declare_channels)

    def _declare_channels(self, side: Side) -> Channels:
        fields, (own, other) = self.fields, self.fields.own_and_other(side)
        seen = len(own), len(own) + len(other)
        seeding, seeds = fields.seed_stage(Purpose.SENSOR, side)
        self.stages.append(seeding)
        channels = []
        for k, model in enumerate(self.models(side) or ()):
            values = fields.scratch(f"{side}_readings", float, (*seen, model.width))
            visible = fields.scratch(f"{side}_seen", np.uint8, seen)
            stage, channel = model.channel_stage((own, other), seeds, k, values, visible)
            self.stages.append(stage)
            channels.append(channel)
        return tuple(channels)


class FlatObserver(Observer):
    """Keeps the flat observation of each side that is passed to ``watch``.

    ``measure(side)`` gives the length of a Python function's, which only a call can tell.

    Attributes
    ----------
    views : for each side, the rows that make its flat observation when joined
    last_channels : what each Python function last returned
    """

    def __init__(self, measure: Callable[[Side], int], by_vehicle: bool = False) -> None:
        super().__init__()
        self._measure, self._by_vehicle = measure, by_vehicle
        self.views: dict[Side, list[Array]] = {}
        self.last_channels: dict[Side, Channels] = {}

    def sees_everything(self, side: Side) -> bool:
        """Whether the side's observation is the state itself, which then needs no field of its own."""
        return [model.reach for model in self.models(side) or ()] == [Reach.EVERYONE]

    def watch(self, side: Side) -> list[list[str]]:
        """Keep a side's observation, and name the fields that make it, or that make each vehicle's."""
        fields, (own, other) = self.fields, self.fields.own_and_other(side)
        count, objects = len(own), len(own) + len(other)
        viewers = [f"{side}_{v}" for v in range(count)] if self._by_vehicle else [f"{side}"]
        rows_each = count // len(viewers)
        self.sides.append(side)
        if self.sees_everything(side):
            self.views[side] = [rows.reshape(-1, rows.shape[-1]) for rows in (own, other)] * count
            frame = fields.relative_frame
            return [[f"{side}_{frame}", f"{side.opposite()}_{frame}"] * rows_each] * len(viewers)

        names = [f"{viewer}_observation" for viewer in viewers]
        if (models := self.models(side)) is None:
            length = self._measure(side) // len(viewers)
            self.views[side] = [fields.kernel.state(name, float, length) for name in names]
            self.python_sides.append(side)
        else:
            length = rows_each * objects * sum(model.width for model in models)
            self.views[side] = [fields.kernel.output(name, float, length) for name in names]
            self._add_sensors(side, models, (rows_each, objects))
        return [[name] for name in names]

    def _add_sensors(self, side: Side, models: list[SensorModel], seen: tuple[int, int]) -> None:
        fleets = self.fields.own_and_other(side)
        seeding, seeds = self.fields.seed_stage(Purpose.SENSOR, side)
        self.stages.append(seeding)
        ends = np.cumsum([seen[0] * seen[1] * model.width for model in models])
        for first_vehicle, view in enumerate(self.views[side]):
            for k, (model, channel) in enumerate(zip(models, np.split(view, ends[:-1]), strict=True)):
                for v, values in enumerate(channel.reshape(*seen, model.width, -1), first_vehicle):
                    self.stages.append(model.stage(fleets, v, seeds, k, values))

    def check_full_length(self, side: Side, policy_name: str) -> None:
        """Refuse a watched side's observation if a scripted policy cannot read it as a full one."""
        own, other = self.fields.own_and_other(side)
        shape = len(own), len(own) + len(other), own.shape[1]
        if (length := sum(map(len, self.views[side]))) != math.prod(shape):
            raise ConfigError(
                f"{policy_name} needs an observation of shape {shape}, as FullObservation gives, "
                f"but {side}_observation_fn gives {length} values"
            )

    def flat(self, side: Side) -> Array:
        """Each world's flat observation."""
        return np.concatenate([rows[:, : self.fields.num_worlds] for rows in self.views[side]]).T

    def update(self, actions: Actions, chosen: Array) -> None:
        for side in self.python_sides:
            self.last_channels[side] = channels = self.call_function(side, self.fields.world, actions, chosen)
            if self._by_vehicle:
                flat = flatten_observations_per_agent(channels)
            else:
                flat = flatten_observations(channels)[:, None]
            views = self.views[side]
            if flat.shape[-1] != len(views[0]):
                raise ArgumentError(
                    f"{side}_observation_fn must always give {len(views[0])} values, but gave {flat.shape[-1]}"
                )
            for v, view in enumerate(views):
                view.T[: len(chosen)][chosen] = flat[chosen, v]
