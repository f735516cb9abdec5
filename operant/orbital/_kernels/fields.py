"""A scenario's fields and physics, which every interface shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from operant.engine import ArgumentError
from operant.orbital._api.terminations import GameTermination, Termination
from operant.orbital._kernels.calling import Purpose, Seeds, call, is_native
from operant.orbital._physics import defence as _defence
from operant.orbital._physics import motion as _motion
from operant.orbital._physics import stages as _stages
from operant.orbital._physics.stages import Chain, Stage
from operant.orbital._scenario.checks import FINITE, Array, Batch, Rule, lead, require, rules_of, shaped
from operant.orbital._scenario.frames import DynamicsKey, Frame, ReferenceOrbitState
from operant.orbital._scenario.games import GameReward
from operant.orbital._scenario.records import SIDES, Actions, BySide, EnvState, FleetState, Side, batch_of_state
from operant.orbital._scenario.tree import leaves, tree_map

if TYPE_CHECKING:
    from operant.orbital._api.config import ScenarioConfig

_COUNT = Rule(low=0, whole=True)
_STATE_RULES = {"step": _COUNT, "dwell_catch": _COUNT, "dwell_breach": _COUNT, "propellant_mass": Rule(low=0)}


def parameters_of(config: ScenarioConfig) -> dict[str, tuple[float, Rule]]:
    """The numbers in which the worlds of a batch may differ."""
    owners = {"": config.game, "guard_": config.guard_params, "bandit_": config.bandit_params}
    return {
        prefix + name: (getattr(settings, name), rule)
        for prefix, settings in owners.items()
        for name, rule in rules_of(settings).items()
    }


class ScenarioKernel(_stages.Pipeline):
    """Declares the state and the parameters. A subclass says where commands come from, and calls ``_connect``.

    Attributes
    ----------
    rows : EnvState
        The state as the stages index it, with the world axis last.
    world : EnvState
        The same memory with the batch axis first.
    """

    def __init__(
        self,
        num_worlds: int,
        config: ScenarioConfig,
        action_space: Any = None,
        limit: int | None = None,
        numbers: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(num_worlds, action_space, max_episode_steps=limit, tile_size=_stages.TILE_SIZE)
        self.config = config
        self.numbers = {
            name: self._parameter(name, (numbers or {}).get(name, value), rule)
            for name, (value, rule) in parameters_of(config).items()
        }
        # For its digest, so that a snapshot of other dynamics is refused.
        orbit = config.reference_orbit
        oblate = config.truth_dynamics is DynamicsKey.J2_ECI
        self.table("scenario", [config.dt, config.epoch_mjd_utc, oblate, *orbit.position_eci, *orbit.velocity_eci])

        fleets = SIDES.map(self._declare_fleet)
        reference = self.state("reference_eci", float, 6)
        t, step = self.state("t", float), self.state("step", np.int64, low=0)
        catch, breach = (self.state(f"dwell_{zone}", np.int64, config.n_bandits, low=0) for zone in ("catch", "breach"))
        self._valid = self.state("ic_valid", np.uint8, low=0, high=1)
        self.keys = self.state("noise_key", float, low=0, high=1)
        orbits = ReferenceOrbitState(reference[:3], reference[3:])
        self.rows = EnvState(t, step, fleets.guard, fleets.bandit, orbits, self._valid.view(bool), catch, breach)
        self.world: EnvState = self._batch_first(self.rows)

        self._reference = _stages.Bodies(reference[None])
        self.scratch_names: list[str] = []
        self.side_rewards = SIDES.map(lambda side: self._scratch(f"{side}_reward", float))
        self.fleets = SIDES.map(self._fleet)
        self.pair = self.fleets.guard, self.fleets.bandit
        self.remembering = Chain(())
        self._remembers = False

    def _parameter(self, name: str, value: Any, rule: Rule) -> Array:
        dtype = np.int64 if rule.whole else np.float64
        return self.parameter(
            name, value, dtype, low=rule.low, high=rule.high, positive=rule.positive, finite=rule.finite
        )

    def _declare_fleet(self, side: Side) -> FleetState:
        config = self.config
        count, components = config.n_vehicles.get(side), config._of(side, "components")
        frames = ["rt" if config.truth_dynamics is DynamicsKey.HCW_RT else "rtn", *["eci"] * ("eci" in components)]
        arrays = {frame: self.state(f"{side}_{frame}", float, (count, 4 if frame == "rt" else 6)) for frame in frames}
        if "mass" in components:
            arrays["propellant_mass"] = self.state(f"{side}_propellant_mass", float, count, low=0)
        return FleetState(**arrays)

    def _fleet(self, side: Side) -> _stages.Fleet:
        rows = self.rows.fleet(side)
        inertial = rows.eci if self.config.truth_dynamics.frame is Frame.ECI else None
        mass, isp, thrust = (self.numbers[f"{side}_{name}"] for name in ("dry_mass_kg", "isp_s", "max_thrust_n"))
        propellant = getattr(rows, "propellant_mass", None)
        return _stages.Fleet(rows.relative, inertial, propellant, mass, isp, thrust, self.side_rewards.get(side))

    def _batch_first(self, tree: Any) -> Any:
        return tree_map(lambda rows: np.moveaxis(rows[..., : self.num_worlds], -1, 0), tree)

    def _scratch(self, name: str, dtype: DTypeLike, shape: tuple[int, ...] = ()) -> Array:
        """A field that is written anew before each use. A name that is taken gets a number."""
        taken = self.scratch_names.count(name)
        self.scratch_names.append(name)
        return self.output(f"{name}_{taken + 1}" if taken else name, dtype, shape)

    def _remember(self) -> None:
        """Keep the positions and propellant from before each step, for a stage that compares the two."""
        if not self._remembers:
            self._remembers = True
            self.remembering = Chain(
                _stages.Remember(fleet, self._scratch(f"{side}_previous", float, (self.config.n_vehicles.get(side), 4)))
                for side, fleet in self.fleets.items()
            )

    def _seeding(self, purpose: Purpose, side: Side) -> tuple[Stage, Array]:
        """A stage that derives each world's present seed for this purpose, and where it puts them."""
        seeds = self._scratch(f"{side}_{purpose.name.lower()}_seed", np.uint64)
        return _stages.DeriveSeeds(self.keys, self.rows.step, purpose.of(side), seeds), seeds

    def _seeds(self, purpose: Purpose, side: Side) -> Seeds:
        return Seeds.derived(self.keys, self.rows.step, purpose.of(side))

    def _connect(
        self,
        commands: BySide[Array],
        applied: BySide[Any],
        ended: Array,
        finishing: list[Stage],
        observing: list[Stage],
    ) -> None:
        """Put the stages in order. ``applied`` receives a side's velocity changes, unless it is ``None`` for it."""
        config, rows = self.config, self.rows
        falling = self._reference, config.dt, config.truth_dynamics is DynamicsKey.J2_ECI
        steering = config.command_cls.width, config.action_frame is Frame.ECI
        moving: list[Stage] = [
            _motion.Manoeuvre(fleet, *falling, config.mean_motion, commands.get(side), *steering, applied.get(side))
            for side, fleet in self.fleets.items()
        ]
        moving.append(_motion.ReferenceMotion(*falling, config.reference_orbit))
        self.projecting = Chain(
            _motion.Project(fleet, self._reference, rows.fleet(side).eci)
            for side, fleet in self.fleets.items()
            if hasattr(rows.fleet(side), "eci")
        )

        endings = config._endings()
        built_in = [ending for ending in endings if isinstance(ending, Termination) and is_native(ending)]
        self.python_endings = [ending for ending in endings if not any(ending is known for known in built_in)]
        self.python_reward = not (isinstance(config.reward_fn, GameReward) and is_native(config.reward_fn))
        game_ends = any(isinstance(ending, GameTermination) for ending in built_in)
        scoring = config.game._stages(self, ended if game_ends else self._scratch("ignored", np.short))
        self.scoring = Chain([*scoring, *(stage for ending in built_in for stage in ending._stages(self, ended))])

        self.observing = Chain(observing)
        resetting = [
            _stages.DrawKey(self.keys),
            config.ic_sampler._stage(self, self._valid),
            *map(_defence.Dwell, (rows.dwell_catch, rows.dwell_breach)),
        ]
        clock = _stages.Clock(rows.t, rows.step, config.dt)
        stepping = [self.remembering, *moving, self.projecting, clock, self.scoring, *finishing]
        self._assemble(resetting, stepping, observing)

    def check_params(self, **params: Array) -> None:
        self.config.game._check_together(params)

    def _load(self, state: Any, batch: Batch, name: str = "state", strict: bool = True) -> None:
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
            target[...] = shaped(given, name + path, (*lead(batch), *target.shape[1:]), target.shape[1:], rule=rule)

    def _restart_from(self, state: EnvState, batch: Batch, name: str) -> None:
        """Begin an episode with the fleets and the reference of ``state``."""
        self._load(state, batch, name)
        for counter in self.rows.t, self.rows.step, self.rows.dwell_catch, self.rows.dwell_breach:
            counter[...] = 0
        self.projecting._run_all(self.num_worlds)


def python_reward(
    config: ScenarioConfig, prev_state: EnvState, actions: Actions, state: EnvState, side: Side, rows: Any = None
) -> Any:
    """Call ``reward_fn`` on one world or a batch, and check what it returns."""

    def tidy(reward: Any, batch: Batch) -> Any:
        shapes = lead(batch), (*lead(batch), config.n_vehicles.get(side))
        return shaped(reward, f"the result of reward_fn for the {side}s", *shapes).astype(float)[()]

    arguments = prev_state, actions, state, side, config, prev_state.t
    reward = call(config.reward_fn, batch_of_state(state), arguments, tidy, rows)
    if reward.dtype == object:
        raise ArgumentError(f"reward_fn must give the {side}s of every world a reward of one shape, but they differ")
    return reward
