"""Blackjack's ``player`` and ``dealer``, which are lists of cards in Gymnasium. The kernel keeps only their worth."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine import ArgumentError, Attribute
from operant.engine.arguments import real_array


def _cards(value: object, name: str) -> list[int]:
    cards = real_array(value, name)
    if cards.ndim != 1 or not np.isin(cards, range(1, 11)).all():
        raise ArgumentError(f"{name} must be a list of cards from 1 to 10, but is {value!r:.80}")
    return cards.astype(int).tolist()


def _player(world: Any) -> NDArray[np.int64]:
    """A hand of the same worth."""
    total, has_ace = world["total"], world["usable_ace"]
    if has_ace and total == 21 and not world["has_natural"]:
        return np.array([1, 5, 5])
    if has_ace:
        return np.array([1, total - 11])
    count = max(2, -(-total // 10))
    return np.array([(total + k) // count for k in range(count)])


def _set_player(world: Any, value: object) -> dict[str, int]:
    cards = _cards(value, "player")
    has_ace = 1 in cards and sum(cards) <= 11
    return {"total": sum(cards) + 10 * has_ace, "usable_ace": has_ace, "has_natural": sorted(cards) == [1, 10]}


def _set_dealer(world: Any, value: object) -> dict[str, int]:
    cards = _cards(value, "dealer")
    if len(cards) != 1:
        raise ArgumentError(
            f"dealer must be a list of the one card that shows, but is {value!r:.80}. "
            "The others are drawn only when the player sticks."
        )
    return {"dealer_card": cards[0]}


PLAYER = Attribute(_player, _set_player)
DEALER = Attribute(lambda world: np.array([world["dealer_card"]]), _set_dealer)
