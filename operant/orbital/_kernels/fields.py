"""A scenario's parameters and state as the fields of a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from operant.engine import ArgumentError
from operant.orbital._kernels.calling import Purpose, Seeds
from operant.orbital._physics.stages import Bodies, DeriveSeeds, Fleet, Pipeline, Stage
from operant.orbital._scenario.checks import FINITE, Array, Batch, Rule, batch_shape, require, shaped
from operant.orbital._scenario.fleet import FleetState
from operant.orbital._scenario.frames import DynamicsKey, Frame, ReferenceOrbitState, StateComponentKey, state_vector
from operant.orbital._scenario.records import SIDES, EnvState, Side
from operant.orbital._scenario.scenario import Scenario, parameters_of
from operant.orbital._scenario.tree import leaves, tree_map

_COUNT = Rule(low=0, integer=True)
_STATE_RULES = {"step": _COUNT, "dwell_catch": _COUNT, "dwell_breach": _COUNT, "propellant_mass": Rule(low=0)}


class Fields:
    """Declares what every interface shares. ``on_set(name, chosen)`` hears of a user's write to a state field.

    Attributes
    ----------
    numbers : dict of arrays by world
        The parameters.
    rows : EnvState
        The state as the stages index it, with the world axis last.
    world : EnvState
        The same memory with the batch axis first.
    rewards : BySide
        What the game gives each side for the last step.
    """

    def __init__(
        self, kernel: Pipeline, config: Scenario, numbers: Mapping[str, Any], on_set: Callable[[str, Array], None]
    ) -> None:
        self.kernel, self.config, self.num_worlds, self._on_set = kernel, config, kernel.num_worlds, on_set
        self._scratch_names: list[str] = []
        self.numbers = {
            name: self._parameter(name, numbers.get(name, value), rule)
            for name, (value, rule) in parameters_of(config).items()
        }
        # For its digest, so that a snapshot of other dynamics is refused.
        oblate = config.truth_dynamics is DynamicsKey.J2_ECI
        kernel.table("scenario", [config.dt, config.epoch_mjd_utc, oblate, *state_vector(config.reference_orbit)])

        fleets = SIDES.map(self._fleet_state)
        reference = self._state("reference_eci", float, 6)
        t, step = self._state("t", float), self._state("step", np.int64, low=0)
        catch = self._state("dwell_catch", np.int64, config.n_bandits, low=0)
        breach = self._state("dwell_breach", np.int64, config.n_bandits, low=0)
        valid = self._state("ic_valid", np.uint8, low=0, high=1)
        self.keys = self._state("noise_key", float, low=0, high=1, noise_key=True)
        orbit = ReferenceOrbitState(reference[:3], reference[3:])
        self.rows = EnvState(t, step, fleets.guard, fleets.bandit, orbit, valid.view(bool), catch, breach)
        self.world: EnvState = self.batch_first(self.rows)

        self.reference = Bodies(reference[None])
        self.rewards = SIDES.map(lambda side: self.scratch(f"{side}_reward", float))
        self.fleets = SIDES.map(self._fleet)

    def _parameter(self, name: str, value: Any, rule: Rule) -> Array:
        dtype = np.int64 if rule.integer else np.float64
        low, high = (bound if math.isfinite(bound) else None for bound in (rule.low, rule.high))
        return self.kernel.parameter(name, value, dtype, low=low, high=high, positive=rule.positive, finite=rule.finite)

    def _state(self, name: str, dtype: DTypeLike, shape: int | tuple[int, ...] = (), **bounds: Any) -> Array:
        return self.kernel.state(name, dtype, shape, on_set=partial(self._on_set, name), **bounds)

    def _fleet_state(self, side: Side) -> FleetState:
        config, count = self.config, self.config.n_vehicles.get(side)
        frame = self.relative_frame
        arrays = {frame: self._state(f"{side}_{frame}", float, (count, config.layout.dynamics_state_dim))}
        if StateComponentKey.ECI in config._components(side):
            arrays["eci"] = self._state(f"{side}_eci", float, (count, 6))
        if config._has_mass(side):
            arrays["propellant_mass"] = self._state(f"{side}_propellant_mass", float, count, low=0)
        return FleetState(**arrays)

    def _fleet(self, side: Side) -> Fleet:
        rows = self.rows.fleet(side)
        inertial = rows.eci if self.config.truth_dynamics.frame is Frame.ECI else None
        propellant = rows.propellant_mass if self.config._has_mass(side) else None
        mass, isp, thrust = (self.numbers[f"{side}_{name}"] for name in ("dry_mass_kg", "isp_s", "max_thrust_n"))
        return Fleet(rows.relative, inertial, propellant, mass, isp, thrust, self.rewards.get(side))

    @property
    def relative_frame(self) -> str:
        return "rt" if self.config.truth_dynamics is DynamicsKey.HCW_RT else "rtn"

    def own_and_other(self, side: Side) -> tuple[Array, Array]:
        """The relative states of a side and of its opponents."""
        return self.rows.fleet(side).relative, self.rows.fleet(side.opposite()).relative

    def batch_first(self, tree: Any) -> Any:
        return tree_map(lambda rows: np.moveaxis(rows[..., : self.num_worlds], -1, 0), tree)

    def scratch(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> Array:
        """A field that is written anew before each use. A name that is taken gets a number."""
        taken = self._scratch_names.count(name)
        self._scratch_names.append(name)
        return self.kernel.output(f"{name}_{taken + 1}" if taken else name, dtype, shape)

    def vectors(self, side: Side, name: str, width: int = 3) -> Array:
        """Scratch for a vector for each of a side's vehicles."""
        return self.scratch(f"{side}_{name}", float, (self.config.n_vehicles.get(side), width))

    def seed_stage(self, purpose: Purpose, side: Side) -> tuple[Stage, Array]:
        """A stage that derives each world's present seed for this purpose, and where it puts them."""
        seeds = self.scratch(f"{side}_{purpose.name.lower()}_seed", np.uint64)
        return DeriveSeeds(self.keys, self.rows.step, purpose.of(side), seeds), seeds

    def seeds(self, purpose: Purpose, side: Side) -> Seeds:
        bits = np.empty(len(self.keys), np.uint64)
        DeriveSeeds(self.keys, self.rows.step, purpose.of(side), bits).run_all(len(bits))
        return Seeds(bits)

    def load(self, state: Any, batch: Batch, name: str = "state", strict: bool = True) -> None:
        """Write a caller's state to the fields. One without the batch axis goes to every world.

        Unless it is ``strict``, floats may be anything.
        """
        require(state, (EnvState,), name, ArgumentError)
        for path, target in leaves(self.world).items():
            given = state
            for part in path.split(".")[1:]:
                if (given := getattr(given, part, None)) is None:
                    raise ArgumentError(f"{name}{path} is missing, but this scenario has it")
            rule = _STATE_RULES.get(part, FINITE) if strict or target.dtype.kind != "f" else None
            shape = target.shape[1:]
            target[...] = shaped(given, name + path, (*batch_shape(batch), *shape), shape, rule=rule)
