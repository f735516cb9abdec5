"""What a config's JSON may name. These tables are the only way from a name in a file to a class."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from operant.engine import ConfigError
from operant.orbital import policies
from operant.orbital._api.terminations import (
    AnyOfTermination,
    LbgEventTermination,
    MaxDistanceTermination,
    MaxStepsOnly,
)
from operant.orbital._files.regulator import LQRFeedbackFromGain
from operant.orbital._kernels import sensors
from operant.orbital._scenario import games, sampling
from operant.orbital._scenario.frames import ReferenceOrbitState, VehicleParamsSpec
from operant.orbital._scenario.records import Command, InPlaneCommand, PlanarCommand

FORMAT = 1
OBSERVATION_VERSION = 1
MAX_LENGTH = 2**23  # characters
MAX_CONTAINERS = 100_000  # lists and objects, which take far longer to parse than their text suggests
MAX_PARTS = 10_000  # samplers, sensors, policies and the like, in one config
MAX_DEPTH = 24  # of those inside each other

# Only a config that spells out a default has these. They tell it from one that left the choice open.
EXPLICIT, EXPLICIT_FRAME = "_explicit", "_explicit_action_frame"

Table = dict[str, type]

GAMES: Table = {
    "no_game": games.NoGame,
    "pursuit_evasion": games.PursuitEvasion,
    "lady_bandit_guard": games.LadyBanditGuard,
    "get_off_my_lawn": games.GetOffMyLawn,
    "sun_blocking": games.SunBlocking,
    "observation_blocking": games.ObservationBlocking,
}
SAMPLERS: Table = {"relative_ellipse": sampling.RelativeEllipse, "relative_keplerian": sampling.RelativeKeplerian}
MASS_SAMPLERS: Table = {"constant_mass": sampling.ConstantMass, "uniform_mass": sampling.UniformMass}
VALIDATORS: Table = {"min_separation": sampling.MinSeparation, "max_range": sampling.MaxRange}
SENSORS: Table = {
    "full_observation": sensors.FullObservation,
    "onboard_gps_observation": sensors.OnboardGPSObservation,
    "range_limited_observation": sensors.RangeLimitedObservation,
    "composite_observation": sensors.CompositeObservation,
}
ENDINGS: Table = {
    "max_steps_only": MaxStepsOnly,
    "max_distance_termination": MaxDistanceTermination,
    "lbg_events_termination": LbgEventTermination,
    "any_of_termination": AnyOfTermination,
}
REWARDS: Table = {}  # there is only the game's own
POLICIES: Table = {
    "zero_control": policies.ZeroControl,
    "jittered_policy": policies.JitteredPolicy,
    "lead_intercept_pursuer": policies.LeadInterceptPursuer,
    "orthogonal_evader": policies.OrthogonalEvader,
    "sun_tracker_blocker": policies.SunTrackerBlocker,
    "pd_feedback": policies.PDFeedback,
    "lqr_feedback": LQRFeedbackFromGain,
    "glideslope_intercept": policies.GlideslopeIntercept,
    "glideslope_to_lady": policies.GlideslopeToLady,
    "phased_bandit": policies.PhasedBandit,
    "uniform_random_discrete_policy": policies.UniformRandomDiscretePolicy,
    "composite_action_policy": policies.CompositeActionPolicy,
    "heuristic_with_fallback_policy": policies.HeuristicWithFallbackPolicy,
    "action_repeat_policy": policies.ActionRepeatPolicy,
}
COMMANDS: Table = {"command": Command, "in_plane_command": InPlaneCommand, "planar_command": PlanarCommand}

# By the name of an argument: those that hold an object with a "_key", a list of such, or an object without one.
KEYED = {
    "game": GAMES,
    "guard_sampler": SAMPLERS,
    "bandit_sampler": SAMPLERS,
    "mass_sampler": MASS_SAMPLERS,
    "guard_observation_fn": SENSORS,
    "bandit_observation_fn": SENSORS,
    "reward_fn": REWARDS,
    "termination_fn": ENDINGS,
    **dict.fromkeys(("guard_policy", "bandit_policy", "base", "offset", "primary", "fallback", "inner"), POLICIES),
}
LISTS = {"validators": VALIDATORS, "constituents": SENSORS, "terminations": ENDINGS}
UNKEYED: Table = {
    "reference_orbit": ReferenceOrbitState,
    "guard_params": VehicleParamsSpec,
    "bandit_params": VehicleParamsSpec,
    "ic_sampler": sampling.ICSpec,
}

# A phased bandit's glideslope is an object of its own, "commit". These two arguments are in both.
IN_BOTH_PHASES = "dt", "mean_motion"


class OwnKeys(NamedTuple):
    """The names of a game's own reward and ending."""

    reward: str
    ending: str
    only_time_ends_it: bool = False  # so that "max_steps_only" is its ending too


OWN_KEYS: dict[type, OwnKeys] = {
    games.NoGame: OwnKeys("zero_reward", "no_game_termination", True),
    games.PursuitEvasion: OwnKeys("pursuit_evasion_reward", "pursuit_evasion_termination"),
    games.LadyBanditGuard: OwnKeys("lbg_zero_sum_reward", "lbg_events_termination"),
    games.GetOffMyLawn: OwnKeys("get_off_my_lawn_reward", "get_off_my_lawn_termination"),
    games.SunBlocking: OwnKeys("sun_blocking_reward", "sun_blocking_termination", True),
    games.ObservationBlocking: OwnKeys("observation_blocking_reward", "observation_blocking_termination", True),
}


def arguments_of(kind: type) -> list[dataclasses.Field[Any]]:
    """What a file holds of a class. A sensor takes its sizes from the scenario, and so needs no ``layout``."""
    return [each for each in dataclasses.fields(kind) if each.init and each.name != "layout"]


def repeats_game(ending: object, game: games.Game) -> bool:
    """Whether this ending is lady-bandit-guard's own, with the numbers of ``game``."""
    if not (isinstance(ending, LbgEventTermination) and isinstance(game, games.LadyBanditGuard)):
        return False
    return all(getattr(ending, each.name) == getattr(game, each.name) for each in arguments_of(LbgEventTermination))


def inside(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


class Limits:
    """Counts the parts of one config, so that whatever can be written can also be read."""

    def __init__(self) -> None:
        self._parts = 0

    def count(self, path: str) -> None:
        self._parts += 1
        field = path.partition(".")[0]
        if self._parts > MAX_PARTS:
            raise ConfigError(
                f"a config's JSON must have at most {MAX_PARTS:,} parts (objects with a _key), but {field} adds more"
            )
        if path.replace(".parameters.", ".").count(".") > MAX_DEPTH:
            raise ConfigError(f"{field} must be nested at most {MAX_DEPTH} deep in a config's JSON, but is deeper")


def check_size(text: str | bytes | bytearray) -> None:
    if len(text) > MAX_LENGTH:
        raise ConfigError(f"a config's JSON must have at most {MAX_LENGTH:,} characters, but has {len(text):,}")
    containers = sum(text.count(mark) if isinstance(text, str) else text.count(mark.encode()) for mark in "[{")
    if containers > MAX_CONTAINERS:
        raise ConfigError(
            f"a config's JSON must have at most {MAX_CONTAINERS:,} lists and objects, nested or not, "
            f"but has {containers:,}"
        )
