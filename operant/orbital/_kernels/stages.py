"""Builds the compiled stages that start, move and score a scenario's worlds."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from operant.engine import ConfigError
from operant.orbital._kernels.fields import Fields
from operant.orbital._physics import blocking, defence, motion, scoring, starts
from operant.orbital._physics.stages import Chain, DrawKey, SavePrevious, Stage
from operant.orbital._scenario.checks import Array, rules_of
from operant.orbital._scenario.frames import DynamicsKey, Frame, StateComponentKey, state_vector
from operant.orbital._scenario.games import Blocking, GetOffMyLawn, LadyBanditGuard, PursuitEvasion, Zones
from operant.orbital._scenario.records import SIDES, BySide, Side
from operant.orbital._scenario.sampling import FLEETS, SCOPES, MaxRange, MinSeparation, RelativeEllipse, sampler_tables
from operant.orbital._scenario.terminations import (
    DistanceEnding,
    GameEnding,
    ZoneEnding,
    conditions_of,
    is_compiled_ending,
)

# Drawing a million vehicles takes a fraction of a second, and Ctrl-C cannot stop a reset.
TRIAL_DRAWS = 4_000_000
MAX_DRAWS = 200_000_000

NEVER = 2**63 - 1  # as a step


def reset_stages(fields: Fields) -> list[Stage]:
    config, spec, rows = fields.config, fields.config.ic_sampler, fields.rows

    def sampler(side: Side) -> starts.Sampler:
        settings = spec._samplers().get(side)
        kind = starts.EllipseSampler if isinstance(settings, RelativeEllipse) else starts.ElementSampler
        tables = sampler_tables(settings, side, config.n_vehicles.get(side), config._has_mass(side))
        return kind(fields.fleets.get(side), *tables, state_vector(config.reference_orbit), config.mean_motion)

    apart = [each for each in spec.validators if isinstance(each, MinSeparation)]
    near = [each for each in spec.validators if isinstance(each, MaxRange)]
    limits = [max((v.distance_m for v in apart if v.scope in ("all", scope)), default=0.0) for scope in SCOPES]
    limits += [min((v.distance_m for v in near if v.side in ("all", side)), default=math.inf) for side in FLEETS]
    start = starts.InitialConditions(
        sampler(Side.GUARD), sampler(Side.BANDIT), np.array(limits), spec.max_attempts, rows.ic_valid.view(np.uint8)
    )

    # Any number of attempts is harmless if some soon pass. Testing 32 pairs costs about as much as drawing a vehicle.
    vehicles = config.n_guards + config.n_bandits
    cost = vehicles + vehicles**2 // 64
    trial, limit = max(TRIAL_DRAWS // cost, 100), max(MAX_DRAWS // cost, 100)
    if spec.max_attempts > limit and not spec._may_be_endless and not start.can_pass(trial):
        raise ConfigError(
            f"none of {trial:,} starts drawn from ic_sampler was valid, so its max_attempts must be at most {limit:,}, "
            f"but is {spec.max_attempts:,}. Check that its samplers can meet its validators."
        )
    return [DrawKey(fields.keys), start, defence.Dwell(rows.dwell_catch), defence.Dwell(rows.dwell_breach)]


class MotionStages:
    """Moves the vehicles and the reference. ``applied`` receives a side's velocity changes, unless it is ``None``.

    Attributes
    ----------
    reference : the stage that moves the reference orbit
    projections : the stage that keeps two frames in line, for each side that has two
    stages : all of them, in order
    """

    def __init__(self, fields: Fields, commands: BySide[Array], applied: BySide[Array | None]) -> None:
        config = fields.config
        gravity = fields.reference, config.dt, config.truth_dynamics is DynamicsKey.J2_ECI
        steering = config.command_cls.width, config.action_frame is Frame.ECI
        manoeuvres = [
            motion.Manoeuvre(fleet, *gravity, config.mean_motion, commands.get(side), *steering, applied.get(side))
            for side, fleet in fields.fleets.items()
        ]
        self.reference = motion.ReferenceMotion(*gravity, state_vector(config.reference_orbit))
        self.projections = {
            side: motion.Project(fleet, fields.reference, fields.rows.fleet(side).eci)
            for side, fleet in fields.fleets.items()
            if StateComponentKey.ECI in config._components(side)
        }
        self.stages: list[Stage] = [*manoeuvres, self.reference, *self.projections.values()]


class ScoringStages:
    """Writes the game's rewards, and raises the flags in ``ended`` for every ending that needs no Python.

    Attributes
    ----------
    before, after : the stages that run before the vehicles move, and after
    events : the game's caught, breached and repelled, [event, world], or ``None`` if it has no events
    """

    def __init__(self, fields: Fields, ended: Array) -> None:
        self._fields, self._pair = fields, (fields.fleets.guard, fields.fleets.bandit)
        self._saving: list[Stage] = []
        self.events: Array | None = None
        endings = [each for each in conditions_of(fields.config.termination_fn) if is_compiled_ending(each)]
        game_ends = any(isinstance(ending, GameEnding) for ending in endings)
        stages = self._game(ended if game_ends else fields.scratch("ignored", np.short))
        for ending in endings:
            if isinstance(ending, DistanceEnding):
                stages.append(scoring.DistanceLimit(*self._pair, ended, ending.max_distance_m))
            elif isinstance(ending, ZoneEnding):
                stages += self._zone_ending(ending, ended)
        self.before, self.after = Chain(self._saving), Chain(stages)

    def _game(self, ended: Array) -> list[Stage]:
        config, numbers, rows = self._fields.config, self._fields.numbers, self._fields.rows
        match config.game:
            case PursuitEvasion():
                self.events = self._fields.scratch("events", np.int64, (3,))
                return [scoring.Pursuit(*self._pair, ended, numbers, self.events[0])]
            case GetOffMyLawn():
                self.events = self._fields.scratch("events", np.int64, (3,))
                return [scoring.Lawn(*self._pair, ended, numbers, self.events[0], self.events[2])]
            case Blocking():
                orbit = state_vector(config.reference_orbit)
                return [blocking.Blocking(*self._pair, numbers, rows.t, orbit, config.epoch_mjd_utc)]
            case LadyBanditGuard():
                sweep, (in_catch, in_breach) = self._sweep(numbers)
                detect, self.events = self._detect(config.game, numbers, rows.dwell_catch, rows.dwell_breach, ended)
                dwell = defence.Dwell(rows.dwell_catch, in_catch), defence.Dwell(rows.dwell_breach, in_breach)
                refund_step = config.max_steps if config.game.refund_at_time_limit else NEVER
                reward = defence.DefenceReward(*self._pair, numbers, refund_step, rows.step, self.events)
                return [sweep, *dwell, detect, reward]
        return []

    def _zone_ending(self, ending: ZoneEnding, ended: Array) -> list[Stage]:
        rows = self._fields.rows
        numbers = {name: np.full(self._fields.num_worlds, getattr(ending, name)) for name in rules_of(ending)}
        sweep, (in_catch, in_breach) = self._sweep(numbers)
        catch = rows.dwell_catch if ending.catch_dwell_steps > 1 else in_catch
        breach = rows.dwell_breach if ending.breach_dwell_steps > 1 else in_breach
        return [sweep, self._detect(ending, numbers, catch, breach, ended)[0]]

    def _sweep(self, numbers: Mapping[str, Array]) -> tuple[Stage, Array]:
        """The stage that finds which bandits passed through the catch and breach zones, and where it says so."""
        fields = self._fields
        if not self._saving:
            previous = SIDES.map(lambda side: fields.vectors(side, "previous", 4))
            self._saving = [SavePrevious(fleet, previous.get(side)) for side, fleet in fields.fleets.items()]
        inside = fields.scratch("inside", np.int64, (2, fields.config.n_bandits))
        return defence.Sweep(*self._pair, numbers, fields.config.dt, inside), inside

    def _detect(
        self, zones: Zones, numbers: Mapping[str, Array], catch: Array, breach: Array, ended: Array
    ) -> tuple[Stage, Array]:
        """The stage that finds the events from the steps spent in each zone, and where it says so."""
        config, events = self._fields.config, self._fields.scratch("events", np.int64, (3,))
        timing = config.dt, config.mean_motion, config.max_steps, self._fields.rows.step
        (guards, bandits), repels = self._pair, zones.repel_on_empty_tank
        return defence.DetectEvents(guards, bandits, ended, numbers, *timing, repels, catch, breach, events), events
