"""A finite Markov decision process, from which both the compiled tables and ``P`` are made."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from operant.toy_text._read_only import ReadOnlyDict, ReadOnlyList, read_only_array

Entry: TypeAlias = tuple[float, int, float, bool]  # probability, next state, reward, terminated
Transitions: TypeAlias = dict[int, dict[int, list[Entry]]]

MAX_BRANCHES = 3
DRAW_BITS = 53  # as many as `to_level` of _draws.pxd gives


def thresholds(weights: Iterable[float | Fraction]) -> list[int]:
    """Where each choice's share of the draws ends, so that a draw picks choice k if it reaches k thresholds.

    The sums are exact, so a weight of 0 has no share at all, and the last threshold is never reached.
    """
    sums = list(accumulate(Fraction(weight) for weight in weights))
    return [2**DRAW_BITS * partial // sums[-1] for partial in sums]


class Event(NamedTuple):
    reward: float
    terminated: bool


class Tables(NamedTuple):
    """A model as the compiled kernel reads it. An outcome is an event together with a probability."""

    thresholds: list[int]  # [branch]
    next_state: NDArray[np.uint16]  # [state, action, branch]
    outcome: NDArray[np.uint8]  # [state, action, branch]
    probability: NDArray[np.float64]  # [outcome]
    reward: NDArray[np.float32]  # [outcome]
    terminated: NDArray[np.int16]  # [outcome]


@dataclass(frozen=True, eq=False)
class Model:
    """A process of up to 65,536 states, in which every step takes one of up to three branches.

    Attributes
    ----------
    chances : tuple of float
        The probability of each branch, which is the same for all states and actions.
    events : tuple of Event
        The ways in which a step can turn out, at most 64.
    next_state, event : int arrays, shape (states, actions, branches)
        Where a branch leads, and its place in ``events``.
    certain : bool array, shape (states, actions)
        Where chance plays no part. The branches are then alike, and ``P`` lists one, with probability 1.
    starts : int array
        The states that an episode starts in, all equally likely.
    """

    chances: tuple[float, ...]
    events: tuple[Event, ...]
    next_state: NDArray[np.intp]
    event: NDArray[np.intp]
    certain: NDArray[np.bool_]
    starts: NDArray[np.intp]

    def _outcomes(self) -> tuple[NDArray[np.intp], list[tuple[float, float, bool]]]:
        """Each branch's outcome, and each outcome's probability, reward and flag."""
        probabilities = (1.0, *self.chances)
        places = np.where(self.certain[..., None], 0, 1 + np.arange(len(self.chances)))
        outcomes = [(p, event.reward, event.terminated) for event in self.events for p in probabilities]
        return self.event * len(probabilities) + places, outcomes

    def tables(self) -> Tables:
        """These leave out any branch of probability 0, so a step with one branch left needs no draw."""
        possible = [branch for branch, chance in enumerate(self.chances) if chance > 0]
        weights = [self.chances[branch] for branch in possible] + [0] * (MAX_BRANCHES - len(possible))
        outcome, outcomes = self._outcomes()
        probability, reward, terminated = zip(*outcomes, strict=True)
        return Tables(
            thresholds(weights),
            self.next_state[..., possible].astype(np.uint16),
            outcome[..., possible].astype(np.uint8),
            np.array(probability, np.float64),
            np.array(reward, np.float32),
            np.array(terminated, np.int16),
        )

    @cached_property
    def transitions(self) -> Transitions:
        """Gymnasium's ``P``."""
        outcome, outcomes = self._outcomes()

        def entries(next_states: list[int], numbers: list[int], certain: bool) -> list[Entry]:
            listed = []
            for branch in range(1 if certain else len(self.chances)):
                probability, reward, terminated = outcomes[numbers[branch]]
                listed.append((probability, next_states[branch], reward, terminated))
            return ReadOnlyList(listed)

        states = zip(self.next_state.tolist(), outcome.tolist(), self.certain.tolist(), strict=True)
        return ReadOnlyDict(enumerate(ReadOnlyDict(enumerate(map(entries, *actions))) for actions in states))

    @cached_property
    def start_probabilities(self) -> NDArray[np.float64]:
        probabilities = np.zeros(len(self.next_state))
        probabilities[self.starts] = 1 / len(self.starts)
        return read_only_array(probabilities)
