"""How an episode can end, and who has then won."""

from __future__ import annotations

from enum import IntEnum

from operant.orbital._scenario.games import Game, GetOffMyLawn, LadyBanditGuard, PursuitEvasion
from operant.orbital._scenario.records import Side

BLOCKING_SCORE = 0.5  # the reward, of at most 1, with which a side must end a blocking game to win it


class Outcome(IntEnum):
    """How an episode ended. ``UNRESOLVED`` is an end that the game does not know, or no end yet."""

    TIMEOUT = 0
    CATCH = 1
    BREACH = 2
    BOTH = 3
    INVALID_IC = 4
    REPELLED = 5
    PE_CAPTURE = 6
    UNRESOLVED = 7
    INVALID_TRAJECTORY = 8


def event_outcome(game: Game, caught: bool, breached: bool, repelled: bool) -> Outcome | None:
    """What a step's events amount to, if anything."""
    if caught and breached:
        return Outcome.BOTH
    if caught:
        return Outcome.PE_CAPTURE if isinstance(game, PursuitEvasion) else Outcome.CATCH
    if breached:
        return Outcome.BREACH
    return Outcome.REPELLED if repelled else None


def wins_of(game: Game, side: Side) -> set[Outcome]:
    """The outcomes with which a side wins. In a blocking game it also needs ``BLOCKING_SCORE``."""
    is_guard = side is Side.GUARD
    match game:
        case PursuitEvasion():
            return {Outcome.TIMEOUT} if is_guard else {Outcome.PE_CAPTURE}
        case LadyBanditGuard():
            return {Outcome.CATCH, Outcome.REPELLED} if is_guard else {Outcome.BREACH}
        case GetOffMyLawn():
            return {Outcome.CATCH, Outcome.REPELLED} if is_guard else {Outcome.TIMEOUT}
    return {Outcome.TIMEOUT}
