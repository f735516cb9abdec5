"""Declares the ``outcome`` and ``is_success`` that agents find in their info."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from operant.orbital._kernels.fields import Fields
from operant.orbital._physics.outcomes import Judge
from operant.orbital._scenario.checks import Array
from operant.orbital._scenario.games import Blocking, NoGame
from operant.orbital._scenario.outcomes import BLOCKING_SCORE, Outcome, event_outcome, wins_of
from operant.orbital._scenario.records import Side


def outcome_stage(fields: Fields, sides: Sequence[Side], ended: Array, events: Array | None) -> tuple[Judge, Array]:
    """The stage, and where it puts each world's outcome.

    ``sides`` has each agent's, and ``events`` is the game's caught, breached and repelled, [event, world].
    """
    kernel, config, game = fields.kernel, fields.config, fields.config.game
    outcome = kernel.info("outcome", np.int8, at_reset=False, formerly=0)
    if isinstance(game, NoGame):  # nobody can win
        success = np.empty((0, fields.num_worlds), np.intc)
    else:
        success = kernel.info("is_success", bool, at_reset=False, by_agent=len(sides) > 1, formerly=0)
    by_events = [event_outcome(game, bool(bits & 1), bool(bits & 2), bool(bits & 4)) for bits in range(8)]
    judge = Judge(
        fields.fleets.guard,
        fields.fleets.bandit,
        ended,
        fields.rows.step,
        fields.rows.ic_valid.view(np.uint8),
        limit=kernel.step_limit(),
        max_steps=config.max_steps,
        events=events,
        by_events=[-1 if each is None else each for each in by_events],
        wins=[[each in wins_of(game, side) for each in Outcome] for side in sides],
        is_guard=[side is Side.GUARD for side in sides],
        least_reward=BLOCKING_SCORE if isinstance(game, Blocking) else -math.inf,
        outcome=outcome,
        success=np.atleast_2d(success),
    )
    return judge, outcome
