"""A scenario that the engine plays on from step to step, with its observations, policies and callbacks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from operant.engine import ArgumentError, ConfigError
from operant.orbital._api.observations import (
    Channels,
    FullObservation,
    flatten_observations,
    flatten_observations_per_agent,
    observe,
    sensors_of,
)
from operant.orbital._api.terminations import any_ends
from operant.orbital._kernels.calling import Purpose
from operant.orbital._kernels.copying import copied
from operant.orbital._kernels.fields import ScenarioKernel, python_reward
from operant.orbital._kernels.functional import borrow
from operant.orbital._kernels.scripted import Cockpit, Scripted
from operant.orbital._physics import controllers as _pilots
from operant.orbital._physics import stages as _stages
from operant.orbital._physics.stages import Stage
from operant.orbital._render.picture import picture
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import SIDES, Actions, BySide, EnvState, Side
from operant.orbital._scenario.tree import row_of

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig


class PlayedKernel(ScenarioKernel):
    """A subclass calls ``_watch`` and ``_seat`` for the sides that need them, and then ``_start``.

    A scripted policy decides in the ``observe`` hook, so its next command can be read like an observation.
    """

    render_fps = 20

    def __init__(
        self, num_worlds: int, config: ScenarioConfig, action_space: Any, numbers: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(num_worlds, config, action_space, config.max_steps, numbers)
        self._observing: list[Stage] = []
        self._committing: list[Stage] = []
        self.views: dict[Side, list[Array]] = {}  # the rows that, joined, are a side's flat observation
        self.memories: dict[Side, Any] = {}  # of the scripted policies that keep a state
        self.python_channels: dict[Side, Channels] = {}
        self._python_eyes: dict[Side, tuple[bool, list[Array]]] = {}

    def _watch(self, side: Side, by_vehicle: bool = False) -> list[list[str]]:
        """Work out what a side sees, and name the fields of its flat observation, or of each vehicle's."""
        function, count = self.config._of(side, "observation_fn"), self.config.n_vehicles.get(side)
        own, other = (self.rows.fleet(each).relative for each in (side, side.opposite()))
        viewers = [f"{side}_{v}" for v in range(count)] if by_vehicle else [f"{side}"]
        repeats, objects, state_dim = count // len(viewers), len(own) + len(other), own.shape[1]
        if self._sees_all(side):
            self.views[side] = [rows.reshape(len(rows) * state_dim, -1) for rows in (own, other)] * count
            frame = "rt" if state_dim == 4 else "rtn"
            return [[f"{side}_{frame}", f"{side.opposite()}_{frame}"] * repeats] * len(viewers)

        names = [f"{viewer}_observation" for viewer in viewers]
        if (sensors := sensors_of(function)) is None:
            with borrow(self.config, None) as bench:  # only a call can tell the length
                length = flatten_observations(bench.reset(0)[1].get(side).obs).size // len(viewers)
            self.views[side] = fields = [self.state(name, float, length) for name in names]
            self._python_eyes[side] = by_vehicle, self._batch_first(fields)
            return [[name] for name in names]

        widths = [sensor._width(state_dim) for sensor in sensors]
        self.views[side] = fields = [self.output(name, float, repeats * objects * sum(widths)) for name in names]
        seeding, seeds = self._seeding(Purpose.SENSOR, side)
        self._observing.append(seeding)
        for viewer, rows in enumerate(fields):
            channels = np.split(rows, repeats * objects * np.cumsum(widths[:-1], dtype=int))
            for k, (sensor, channel) in enumerate(zip(sensors, channels, strict=True)):
                for v, values in enumerate(channel.reshape(repeats, objects, widths[k], -1), viewer):
                    self._observing.append(sensor._stage(own, other, v, seeds, k, values))
        return [[name] for name in names]

    def _sees_all(self, side: Side) -> bool:
        sensors = sensors_of(self.config._of(side, "observation_fn")) or []
        return len(sensors) == 1 and isinstance(sensors[0], FullObservation)

    def _flat_view(self, side: Side) -> Array:
        """A new array with each world's flat observation."""
        return np.ascontiguousarray(np.concatenate([rows[:, : self.num_worlds] for rows in self.views[side]]).T)

    def _command_rows(self, side: Side) -> Array:
        return self._scratch(f"{side}_command", float, (self.config.n_vehicles.get(side), 3))

    def _seat(self, side: Side, policy: Scripted) -> Array:
        """Have a compiled policy command a side."""
        cockpit = Cockpit(self._command_rows(side), self.config.command_cls.width)
        *wrappers, core = policy._chain()
        if hasattr(core, "_pilot"):
            self._give_sight(cockpit, side, core)
        if wrappers:
            seeding, cockpit.seeds = self._seeding(Purpose.POLICY, side)
            self._observing.append(seeding)
        if (start := core._memory(None, None)) is not None:
            kept = {name: self.state(f"{side}_{name}", rows.dtype, len(rows)) for name, rows in vars(start).items()}
            coming = {
                name: self._scratch(f"{side}_next_{name}", rows.dtype, (len(rows),)) for name, rows in kept.items()
            }
            self._observing += map(_stages.Copy, kept.values(), coming.values())
            self._committing += map(_stages.Copy, coming.values(), kept.values())
            self.memories[side], cockpit.memory = type(start)(**kept), type(start)(**coming)
        self._observing += policy._stages(cockpit)
        return cockpit.command

    def _give_sight(self, cockpit: Cockpit, side: Side, policy: Scripted) -> None:
        own, other = (self.rows.fleet(each).relative for each in (side, side.opposite()))
        if self._sees_all(side):
            cockpit.sights, cockpit.opponents = (_pilots.Sight(own, 0, 1), _pilots.Sight(other, 0, 0)), len(other)
            return
        if side not in self.views:
            self._watch(side)
        (view,) = self.views[side]
        shape = len(own), len(own) + len(other), own.shape[1]
        if len(view) != np.prod(shape):
            raise ConfigError(
                f"{type(policy).__name__} reads its view as {shape}, but {side}_observation_fn gives {len(view)} values"
            )
        cockpit.look_through(view, own.shape[1], type(policy).__name__)

    def _start(self, commands: BySide[Array], applied: BySide[Any], paying: list[Stage]) -> None:
        self._connect(commands, applied, self.view("terminated"), [*self._committing, *paying], self._observing)
        kind = self.config.command_cls
        self.commands = Actions(self._batch_first(commands).map(lambda dv: kind(dv[..., : kind.width])))
        # The engine takes its slower, staged path if these exist.
        if self.python_reward or self.python_endings or self._python_eyes:
            self.before_step, self.after_step = self._before_step, self._after_step
        if self._python_eyes:
            self.after_reset = self._after_reset

    def _pay(self, rewards: BySide[Array]) -> None:
        """Deliver the rewards of a Python function, each (worlds,) or (worlds, vehicles)."""
        raise NotImplementedError

    def _before_step(self, live: Array) -> None:
        self._before = copied((self.world, self.commands))

    def _after_step(self, live: Array) -> None:
        if not live.any():
            return
        config, (before, actions), state = self.config, self._before, copied(self.world)
        self.view("terminated")[:] |= any_ends(self.python_endings, config, before, state, self.num_worlds, live)
        if self.python_reward:
            self._pay(SIDES.map(lambda side: python_reward(config, before, actions, state, side, live)))
        self._look(state, actions, live)

    def _after_reset(self, restarted: Array) -> None:
        if restarted.any() and self._python_eyes:
            self._look(copied(self.world), self.config._idle(self.num_worlds), restarted)

    def _look(self, state: EnvState, actions: Actions, rows: Array) -> None:
        for side, (by_vehicle, fields) in self._python_eyes.items():
            function, seeds = self.config._of(side, "observation_fn"), self._seeds(Purpose.SENSOR, side)
            self.python_channels[side] = channels = observe(function, self.config, state, actions, side, seeds, rows)
            flat = flatten_observations_per_agent(channels) if by_vehicle else flatten_observations(channels)[:, None]
            if flat.shape[-1] != fields[0].shape[-1]:
                raise ArgumentError(
                    f"{side}_observation_fn must always give {fields[0].shape[-1]} values, but gave {flat.shape[-1]}"
                )
            for v, field in enumerate(fields):
                field[rows] = flat[rows, v]

    def render(self, i: int) -> Array:
        numbers = {name: float(values[i]) for name, values in self.numbers.items()}
        return picture(row_of(self.world, i), self.config, numbers)
