"""A scripted policy as a model of ``operant.run``."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from operant.engine import ConfigError, Kernel
from operant.orbital._kernels.callbacks import policy_check
from operant.orbital._kernels.calling import Purpose, call
from operant.orbital._kernels.fields import Fields
from operant.orbital._kernels.observers import FlatObserver
from operant.orbital._kernels.scripted import BuiltInPolicy, all_policies, bind_policy, first_state
from operant.orbital._kernels.telemetry import Telemetry
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.records import Side
from operant.orbital._scenario.tree import select


class Actor:
    """Plays the controlled side, or the vehicle ``agent``, from the view, seed and time that a rollout would give."""

    def __init__(self, policy: BuiltInPolicy, kernel: Kernel, agent: str | None) -> None:
        name = type(policy).__name__
        fields, observer = getattr(kernel, "fields", None), getattr(kernel, "observer", None)
        if not isinstance(fields, Fields) or not isinstance(observer, FlatObserver):
            raise ConfigError(f"{name} plays only the orbital games, but the environment is {type(kernel).__name__}")
        self._fields, self._observer, config = fields, observer, fields.config
        side, _, vehicle = (agent or "").rpartition("_")
        self._vehicle = int(vehicle) if side in list(Side) else None
        self._side = config.controlled_side if self._vehicle is None else Side(side)
        self._policy = bind_policy(policy, config, self._side)
        self._check = policy_check(name, (config.n_vehicles.get(self._side), config.command_cls.width))
        self._states = first_state(self._policy, kernel.num_worlds)

        if any(getattr(each, "_control_law", None) for each in all_policies(self._policy)):
            observer.check_full_length(self._side, name)

    def _view(self) -> Array:
        """The side's observation, channel by channel, also where the kernel keeps it vehicle by vehicle."""
        observer, side = self._observer, self._side
        view = observer.flat(side)
        if self._vehicle is None:
            return view
        if (models := observer.models(side)) is None:
            widths = [channel.obs.shape[-1] for channel in observer.last_channels[side]]
        else:
            widths = [model.width for model in models]
        by_vehicle = view.reshape(len(view), self._fields.config.n_vehicles.get(side), -1)
        channels = np.split(by_vehicle, np.cumsum(widths)[:-1] * (by_vehicle.shape[2] // sum(widths)), axis=2)
        return np.concatenate([channel.reshape(len(view), -1) for channel in channels], axis=1)

    def __call__(self, worlds: Array, first: Array) -> Array:
        fields, count = self._fields, self._fields.num_worlds
        playing, starting = np.zeros((2, count), bool)
        playing[worlds], starting[worlds] = True, first
        if first.any():
            self._states = select(starting, first_state(self._policy, count), self._states)
        inputs = self._states, self._view(), fields.seeds(Purpose.POLICY, self._side), fields.world.t
        with Telemetry(fields.config, self._side, fields.world):
            dv, self._states = call(self._policy, count, inputs, self._check, playing)
        return dv[worlds].reshape(len(worlds), -1) if self._vehicle is None else dv[worlds, self._vehicle]


class Playable(BuiltInPolicy):
    def bind_kernel(self, kernel: Kernel, agent: str | None) -> Callable[[Array, Array], Array]:
        """Let the policy play the controlled side, or the vehicle ``agent``. ``operant.run`` calls this."""
        return Actor(self, kernel, agent)
