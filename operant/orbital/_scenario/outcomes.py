"""How an episode can end, and who has then won."""

from __future__ import annotations

from enum import IntEnum

from operant.orbital._scenario.games import Game, GetOffMyLawn, LadyBanditGuard, PursuitEvasion
from operant.orbital._scenario.records import Side

BLOCKING_SCORE = 0.5  # the reward, of at most 1, with which a side must end a blocking game to win it


class Outcome(IntEnum):
    """How an episode ended, as an integer enum.

    It is in ``info["outcome"]`` at each step of a vector environment, and in ``EpisodeMetrics``. The outcome is the
    first row of this table that applies.

    | Member | Value | Meaning | Winner |
    |---|---|---|---|
    | ``INVALID_IC`` | 4 | The start did not pass the validators of its ``ICSpec`` | Nobody |
    | ``INVALID_TRAJECTORY`` | 8 | A state is not finite | Nobody |
    | ``BOTH`` | 3 | A catch and a breach came on the same step | Nobody |
    | ``CATCH`` | 1 | A guard caught a bandit | The guards |
    | ``BREACH`` | 2 | A bandit reached the lady | The bandits |
    | ``PE_CAPTURE`` | 6 | In pursuit-evasion, the bandit reached the guard | The bandits |
    | ``REPELLED`` | 5 | Every bandit was repelled or, in get-off-my-lawn, pushed out | The guards |
    | ``TIMEOUT`` | 0 | The time limit came | See below |
    | ``UNRESOLVED`` | 7 | The episode goes on, or ended in some other way | Nobody |

    A ``TIMEOUT`` is a win for the guards in pursuit-evasion, for the bandits in get-off-my-lawn, and for nobody in
    lady-bandit-guard. In the blocking games it is a win for a side to which the game gives a reward of at least 0.5 on
    the last step.

    An episode that your own ``termination_fn`` ends is ``UNRESOLVED``, unless one of the game's events also holds on
    that step. So is one that the ``max_episode_steps`` of ``RunOptions`` cuts short.
    """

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
