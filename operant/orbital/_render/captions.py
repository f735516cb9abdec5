"""What both kinds of frame say of a scenario."""

from __future__ import annotations

import math
from collections.abc import Mapping

from operant.orbital._scenario.games import Blocking, Game, GetOffMyLawn, NoGame
from operant.orbital._scenario.outcomes import Outcome, wins_of
from operant.orbital._scenario.records import EnvState, Side
from operant.orbital._scenario.scenario import Scenario
from operant.orbital._scenario.terminations import DistanceEnding, ZoneEnding, conditions_of

_WORDS = {
    Outcome.TIMEOUT: "Time is up",
    Outcome.CATCH: "Caught",
    Outcome.BREACH: "Breached",
    Outcome.BOTH: "Caught and breached",
    Outcome.INVALID_IC: "Ended, from an invalid start",
    Outcome.REPELLED: "Repelled",
    Outcome.PE_CAPTURE: "Captured",
    Outcome.UNRESOLVED: "Ended",
    Outcome.INVALID_TRAJECTORY: "Ended, in a state that is not finite",
}


def winner(game: Game, outcome: Outcome) -> Side | None:
    """The side that wins by this outcome alone."""
    if isinstance(game, Blocking | NoGame):
        return None
    return next((side for side in Side if outcome in wins_of(game, side)), None)


def distance_limit(config: Scenario) -> float:
    """How far from the lady a vehicle may go."""
    endings = conditions_of(config.termination_fn)
    return min((each.max_distance_m for each in endings if isinstance(each, DistanceEnding)), default=math.inf)


def outcome_caption(config: Scenario, state: EnvState, outcome: Outcome) -> str:
    """For an episode that has ended in ``state``."""
    game, half = config.game, config.layout.dynamics_state_dim // 2
    furthest = max(math.hypot(*row[:half]) for side in Side for row in state.fleet(side).relative)
    if outcome is Outcome.UNRESOLVED and furthest > distance_limit(config):
        return "Out of bounds"
    words = "Pushed out" if outcome is Outcome.REPELLED and isinstance(game, GetOffMyLawn) else _WORDS[outcome]
    side = winner(game, outcome)
    return words if side is None else f"{words}: the {side}s win"


def catch_radius(config: Scenario, numbers: Mapping[str, float]) -> float:
    """How near a guard a bandit ends the episode: by the game's ``numbers``, or else by an ending. It may be 0."""
    endings = [each.catch_radius_m for each in conditions_of(config.termination_fn) if isinstance(each, ZoneEnding)]
    return numbers.get("catch_radius_m") or numbers.get("capture_distance_m") or max(endings, default=0.0)


def length_caption(metres: float) -> str:
    return f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
