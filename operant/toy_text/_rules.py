"""The rules of the three grid tasks, each as a ``Model``, and the odds of Blackjack's dealer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Real, must_be
from operant.engine import ConfigError
from operant.toy_text._maps import Map, is_list
from operant.toy_text._model import Event, Model

LEFT, DOWN, RIGHT, UP = (0, -1), (1, 0), (0, 1), (-1, 0)  # changes of row and column

CLIFF_SHAPE = 4, 12
CLIFF_START, CLIFF_GOAL = 36, 47
CLIFF_CELLS = range(37, 47)

TAXI_SHAPE = 5, 5
TAXI_WALLS = 1, 6, 15, 17, 20, 22  # each stands to the right of this cell
TAXI_STOPS = 0, 4, 20, 23
ABOARD = 4

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _neighbours(shape: tuple[int, ...], directions: Sequence[tuple[int, int]]) -> NDArray[np.intp]:
    """The cell that a move ends on, indexed [cell, direction]. A move off the edge stays put."""
    rows, columns = shape
    row, column = np.divmod(np.arange(rows * columns)[:, None], columns)
    down, right = np.transpose(directions)
    return np.clip(row + down, 0, rows - 1) * columns + np.clip(column + right, 0, columns - 1)


def _headings(is_slippery: bool) -> NDArray[np.intp]:
    """The direction that is taken, indexed [action, branch]."""
    turns = [-1, 0, 1] if is_slippery else [0]
    return (np.arange(4)[:, None] + turns) % 4


def read_reward_schedule(schedule: object) -> tuple[float, ...]:
    """Three plain numbers that a float32 can hold."""
    if not is_list(schedule) or len(schedule) != 3:
        raise ConfigError(must_be("reward_schedule", "three numbers, for a goal, a hole and any other cell", schedule))
    rewards: list[float] = []
    for place, value in enumerate(schedule):
        name = f"reward_schedule[{place}]"
        reward = Real().check(value, name, ConfigError)
        if abs(reward) > _FLOAT32_MAX:
            raise ConfigError(must_be(name, "a number that fits float32", value))
        rewards.append(int(value) if isinstance(value, int | np.integer) else reward)
    return tuple(rewards)


def lake_model(desc: Map, is_slippery: bool, success_rate: float, reward_schedule: Sequence[float]) -> Model:
    goal_reward, hole_reward, other_reward = reward_schedule
    events = Event(goal_reward, True), Event(hole_reward, True), Event(other_reward, False), Event(0, True)
    arrives, falls, walks, has_ended = range(4)

    letters = desc.ravel()
    cell = np.arange(letters.size)[:, None, None]
    on_entering = np.select([letters == b"G", letters == b"H"], [arrives, falls], walks)
    is_final = on_entering != walks
    target = _neighbours(desc.shape, [LEFT, DOWN, RIGHT, UP])[:, _headings(is_slippery)]
    sideways = (1 - success_rate) / 2
    return Model(
        chances=(sideways, success_rate, sideways) if is_slippery else (1.0,),
        events=events,
        next_state=np.where(is_final[cell], cell, target),
        event=np.where(is_final[cell], has_ended, on_entering[target]),
        certain=np.repeat(is_final[:, None], 4, axis=1),
        starts=np.flatnonzero(letters == b"S"),
    )


def cliff_model(is_slippery: bool) -> Model:
    events = Event(-1, True), Event(-100, False), Event(-1, False)
    arrives, falls, walks = range(3)

    target = _neighbours(CLIFF_SHAPE, [UP, RIGHT, DOWN, LEFT])[:, _headings(is_slippery)]
    on_cliff = np.isin(target, CLIFF_CELLS)
    return Model(
        chances=(1 / 3, 1 / 3, 1 / 3) if is_slippery else (1.0,),
        events=events,
        next_state=np.where(on_cliff, CLIFF_START, target),
        event=np.select([target == CLIFF_GOAL, on_cliff], [arrives, falls], walks),
        certain=np.zeros(target.shape[:2], bool),
        starts=np.array([CLIFF_START]),
    )


def _taxi_moves(is_rainy: bool) -> NDArray[np.intp]:
    """The cell that the taxi reaches, indexed [cell, move, branch]."""
    down, up, right, left = range(4)
    target = _neighbours(TAXI_SHAPE, [DOWN, UP, RIGHT, LEFT])
    for cell in TAXI_WALLS:
        target[cell, right], target[cell + 1, left] = cell, cell + 1
    ahead = target[..., None]
    if not is_rainy:
        return ahead
    headings = [[down, right, left], [up, left, right], [right, up, down], [left, down, up]]
    is_blocked = ahead == np.arange(len(target))[:, None, None]
    return np.where(is_blocked, ahead, target[:, headings])


def taxi_model(is_rainy: bool, rainy_probability: float) -> Model:
    events = Event(-1, False), Event(-10, False), Event(20, True)
    goes_on, fails, delivers = range(3)
    pick_up, drop_off = 4, 5

    moves = _taxi_moves(is_rainy)
    sizes = len(moves), ABOARD + 1, len(TAXI_STOPS)
    state = np.arange(np.prod(sizes))
    cell, passenger, destination = np.unravel_index(state, sizes)
    stop = np.select([cell == place for place in TAXI_STOPS], range(len(TAXI_STOPS)), -1)
    picks_up = passenger == stop
    drops_off = (passenger == ABOARD) & (stop >= 0)

    next_state = np.empty((len(state), 6, moves.shape[2]), np.intp)
    next_state[:, :4] = 20 * moves[cell] + (4 * passenger + destination)[:, None, None]
    next_state[:, pick_up] = np.where(picks_up, 20 * cell + 4 * ABOARD + destination, state)[:, None]
    next_state[:, drop_off] = np.where(drops_off, 20 * cell + 4 * stop + destination, state)[:, None]
    event = np.full_like(next_state, goes_on)
    event[~picks_up, pick_up] = fails
    event[~drops_off, drop_off] = fails
    event[drops_off & (stop == destination), drop_off] = delivers
    certain = np.zeros(next_state.shape[:2], bool)
    certain[:, [pick_up, drop_off]] = True

    sideways = (1 - rainy_probability) / 2
    return Model(
        chances=(rainy_probability, sideways, sideways) if is_rainy else (1.0,),
        events=events,
        next_state=next_state,
        event=event,
        certain=certain,
        starts=np.flatnonzero((passenger != ABOARD) & (passenger != destination)),
    )


# How the dealer's hand can end: on one of these totals, above 21, or as a natural.
DEALER_BUST, DEALER_NATURAL = 22, 23
DEALER_RESULTS = range(17, DEALER_NATURAL + 1)
_DECK = *range(1, 10), 10, 10, 10, 10


@functools.cache
def dealer_odds(points: int, has_ace: bool, is_first_card: bool = False) -> tuple[Fraction, ...]:
    """The probability of each of ``DEALER_RESULTS``, from a hand with these points if its aces count 1."""
    total = points + 10 if has_ace and points <= 11 else points
    if total >= 17:
        return _surely(min(total, DEALER_BUST))
    by_card = []
    for card in _DECK:
        if is_first_card and {points, card} == {1, 10}:
            by_card.append(_surely(DEALER_NATURAL))
        else:
            by_card.append(dealer_odds(points + card, has_ace or card == 1))
    return tuple(sum(odds, Fraction()) / len(_DECK) for odds in zip(*by_card, strict=True))


def _surely(result: int) -> tuple[Fraction, ...]:
    return tuple(Fraction(each == result) for each in DEALER_RESULTS)
