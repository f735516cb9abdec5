"""From a planner's view to the worlds that it plans from."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from operant._utils.validation import real_array
from operant.engine import ArgumentError, BatchedEngine
from operant.orbital._kernels.model import Model, ModelKernel
from operant.orbital._kernels.packing import Packing
from operant.orbital._kernels.sensors import sensor_models
from operant.orbital._kernels.telemetry import Readings
from operant.orbital._physics.sensing import Reach
from operant.orbital._scenario.checks import FINITE, Array, Batch
from operant.orbital._scenario.records import EnvState, Side
from operant.orbital._scenario.scenario import Scenario


class Template(NamedTuple):
    """A packed state and its reference orbit, for what a belief does not hold."""

    s: Array
    reference: Array


class View(NamedTuple):
    """A planner's view as an array: flat states, or means that end in (observer, object, component)."""

    values: Array
    batch: Batch
    is_belief: bool

    @classmethod
    def of(cls, agent_view: Any) -> View:
        if type(agent_view) is np.ndarray and agent_view.ndim == 1 and agent_view.dtype == float:  # the usual case
            return cls(agent_view, None, False)
        if isinstance(agent_view, EnvState):
            raise ArgumentError("agent_view must be a flat state, but is an EnvState. Pass env_model.pack(state).")
        mean = getattr(agent_view, "mean", None)
        is_belief = mean is not None and not callable(mean)
        values = real_array(mean if is_belief else agent_view, "agent_view", ArgumentError)
        is_belief = is_belief and values.ndim > 2
        axes = values.ndim - (3 if is_belief else 1)
        if axes not in (0, 1) or not values.size:
            raise ArgumentError(
                f"agent_view must be a flat state, a belief or a full observation, or a batch of them, "
                f"but has shape {values.shape}"
            )
        return cls(values, len(values) if axes else None, is_belief)

    def means(self, config: Scenario, side: Side, packing: Packing, readings: Readings | None) -> Array | None:
        """The checked means with a batch axis, or ``None`` for flat states. A full observation counts as a belief."""
        values, state_dim = self.values, config.layout.dynamics_state_dim
        shape = config.n_vehicles.get(side), config.n_guards + config.n_bandits, state_dim
        if self.is_belief:
            if values.shape[-3:] != shape:
                raise ArgumentError(f"a belief of the {side}s must have a mean of shape {shape}, not {values.shape}")
        else:
            length, is_full_length = values.shape[-1], values.shape[-1] == math.prod(shape)
            is_state = length == packing.length
            if is_state and is_full_length:  # as with a few sizes of fleet; a rollout gives observations
                is_state = readings is None and packing.could_be_packed(values)
            if is_state:
                return None
            sensors = sensor_models((readings.config if readings else config)._observation_fn(side), state_dim)
            if not is_full_length or (sensors and [sensor.reach for sensor in sensors] != [Reach.EVERYONE]):
                found = "comes from sensors that do not see every state" if is_full_length else f"has {length}"
                raise ArgumentError(
                    f"agent_view must be a flat state of {packing.length} values, a belief, or a full observation of "
                    f"{math.prod(shape)} values, but {found}. To plan from other sensors, use belief_rollout."
                )
        FINITE.check_array(values, "agent_view", ArgumentError)
        return values.reshape(-1, *shape)


class Roots:
    """A batch of the model that is written and never stepped. If vehicles plan alone, each has its own root.

    Attributes
    ----------
    engine : BatchedEngine
    per_world : int
    """

    def __init__(self, model: Model, packing: Packing, worlds: int) -> None:
        self._model, self._packing = model, packing
        self.per_world = model.config.n_vehicles.get(model.side) if model.plans_alone else 1
        self._count = count = worlds * self.per_world
        self.engine = BatchedEngine.from_env(model, count, seed=0, threads=1)
        kernel = self.engine.kernel
        assert isinstance(kernel, ModelKernel)
        self._kernel, rows = kernel, kernel.fields.rows
        if kernel.acting is not None:
            kernel.acting[:count] = np.arange(count) % self.per_world

        def target(field: Array) -> Array:
            """A view with axes world, root and value."""
            return field.reshape(-1, field.shape[-1])[:, :count].T.reshape(worlds, self.per_world, -1)

        self._clock = target(rows.t), target(rows.step)
        self._orbit = target(rows.reference_orbit.position_eci), target(rows.reference_orbit.velocity_eci)
        self._states = states = np.zeros((worlds, 1, packing.length))  # so that they are sliced only once
        self._parts = [(target(getattr(rows, name)), states[..., span]) for name, span in packing.spans.items()]
        for side, parts in zip(Side, packing.fleets.parts, strict=True):
            self._parts += [(target(getattr(rows.fleet(side), part.name)), states[..., part.span]) for part in parts]
        self._motion = [target(fleet) for fleet in kernel.fields.own_and_other(model.side)]
        has_mass = model.config._has_mass(model.side)
        self._propellant = target(rows.fleet(model.side).propellant_mass) if has_mass else None

    def load_states(self, s: Array) -> None:
        """``s`` is checked, and is one state or has one for each world."""
        self._write(s)
        if self._kernel.reads_reference:
            self._write_reference(self._packing.reference_at(s[..., self._packing.spans["step"].start]))
            self._project()

    def load_beliefs(self, means: Array, template: Template, readings: Readings | None) -> None:
        self._write(template.s)
        observers, friends = means[:, : self.per_world], means.shape[1]
        for target, objects in zip(self._motion, (observers[:, :, :friends], observers[:, :, friends:]), strict=True):
            target[...] = objects.reshape(*objects.shape[:2], -1)
        if readings is not None:
            self._write_readings(readings)
        if self._kernel.reads_reference:
            self._write_reference(template.reference if readings is None else readings.reference)
            if self._model.config.truth_dynamics.frame == "eci":
                for projection in self._kernel.motion.projections.values():
                    projection.backward(np.arange(self._count))
            self._project()

    def _write(self, s: Array) -> None:
        self._states[:, 0] = s
        for target, part in self._parts:
            target[...] = part

    def _write_reference(self, reference: Array) -> None:
        position, velocity = self._orbit
        position[...], velocity[...] = reference[..., None, :3], reference[..., None, 3:]

    def _write_readings(self, readings: Readings) -> None:
        (t, step), dt = self._clock, self._model.config.dt
        steps = readings.step if readings.config.dt == dt else readings.t // dt  # a model may take other steps
        t[...], step[...] = readings.t[:, None, None], steps[:, None, None]
        if self._propellant is not None and readings.propellant is not None:
            self._propellant[...] = readings.propellant[:, None]

    def _project(self) -> None:
        for projection in self._kernel.motion.projections.values():
            projection.run_all(self._count)
