from operant.engine.kernel cimport Kernel
from operant.engine.random cimport draw_bits, to_below, word
from operant.toy_text._draws cimport MAX_TILE, to_level

import numpy as np
from gymnasium.spaces import Discrete

from operant._utils.validation import Boolean
from operant.engine import ConfigError, ObsLeaf
from operant.toy_text._drawing import draw_blackjack
from operant.toy_text._hands import DEALER, PLAYER
from operant.toy_text._model import thresholds
from operant.toy_text._rules import dealer_odds

cdef enum:
    RANKS = 13
    MAX_TOTAL = 31
    # The dealer's results, as in DEALER_RESULTS of _rules.py.
    LOWEST_RESULT = 17
    BUST = 22
    NATURAL = 23


cdef inline int card_of(unsigned int rank) noexcept nogil:
    return min(rank + 1, 10)


cdef class Blackjack(Kernel):
    """Draw cards to come closer to 21 than the dealer does, without going over.

    Actions: 0 sticks, and 1 hits, which draws a card. After a stick, the dealer draws until their total is at least 17,
    with or without a usable ace.
    Cards: the deck is infinite. An ace and the cards 2 to 9 each have probability 1/13, and a 10 has 4/13. An ace
    counts 11 if that does not take the total over 21, and is then called usable. Otherwise it counts 1. A first two
    cards of an ace and a 10 are a natural.
    Observations: a tuple of the player's ``total`` (4 to 31), the face-up ``dealer_card`` (1 to 10) and ``usable_ace``
    (0 or 1), in Discrete spaces of 32, 11 and 2 values. A batch is a tuple of three arrays. A stick leaves the
    observation unchanged.
    Reward: a hit pays -1 if it goes over 21, and otherwise 0. A stick pays 1 if the dealer goes over 21 or has the
    lower total, 0 for equal totals, and otherwise -1.
    Start: the player and the dealer have two cards each. The deal never ends the game, even with a natural.
    Ending: terminated by a stick, or by a total over 21. There is no time limit.
    Parameters: with ``sab`` (True), sticking on a natural pays 1, or 0 if the dealer has one too. With ``natural``
    (False), winning with a natural pays 1.5, and any 21 of the dealer's ties with it. As in Gymnasium, ``natural``
    counts only if ``sab`` is False. All environments of a batch share both.
    Fields: ``has_natural`` says whether the player holds a natural. The dealer's hidden cards are not dealt one by one:
    a stick draws their outcome with the exact odds. ``dealer_result`` is 0 until then, and afterwards the total from 17
    to 21, 22 for any total over 21, or 23 for a natural.
    Attributes: ``env.unwrapped.player`` can be set to a list of cards, and reading it gives a hand of the same value.
    ``dealer`` is a list of the one card that is face up.
    Source: Sutton and Barto, Reinforcement Learning: An Introduction, with the rules of Gymnasium's Blackjack-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    cdef int[::1] total, usable_ace, has_natural, dealer_card, dealer_result, action
    cdef const long long[:, ::1] result_thresholds  # [the dealer's card - 1, result]
    cdef bint sab
    cdef float natural_reward

    render_fps = 4

    def __init__(self, num_worlds, natural=False, sab=True):
        natural = Boolean().check(natural, "natural", ConfigError)
        sab = Boolean().check(sab, "sab", ConfigError)
        super().__init__(num_worlds, Discrete(2))
        self.sab = sab
        self.natural_reward = 1.5 if natural and not sab else 1
        self.total = self.state("total", np.intc, low=4, high=MAX_TOTAL)
        self.usable_ace = self.state("usable_ace", np.intc, low=0, high=1)
        self.has_natural = self.state("has_natural", np.intc, low=0, high=1)
        self.dealer_card = self.state("dealer_card", np.intc, low=1, high=10)
        self.dealer_result = self.state("dealer_result", np.intc, low=0, high=NATURAL)
        self.action = self.actions()
        by_card = [thresholds(dealer_odds(card, card == 1, is_first_card=True)) for card in range(1, 11)]
        self.result_thresholds = self.table("result_thresholds", by_card, np.longlong)
        self.declare_rules({"sab": sab, "natural": natural and not sab})
        self.observes((ObsLeaf("total", low=0), ObsLeaf("dealer_card", low=0), ObsLeaf("usable_ace")))
        self.expose(player=PLAYER, dealer=DEALER)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef unsigned int deal = self.integer(i, 0, RANKS * RANKS * RANKS)
        cdef int first = card_of(deal % RANKS), second = card_of(deal // RANKS % RANKS)
        cdef int has_ace = (first == 1) | (second == 1)
        cdef int total = first + second + 10 * has_ace
        self.total[i], self.usable_ace[i], self.has_natural[i] = total, has_ace, total == 21
        self.dealer_card[i], self.dealer_result[i] = card_of(deal // (RANKS * RANKS)), 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        # One draw gives both a card and a result, since a step uses only one of them.
        cdef word[MAX_TILE] draws
        cdef int[MAX_TILE] results
        cdef long long level
        cdef int hits, card, points, total, usable_ace, natural, result, dealer, wins, loses, bust
        cdef float reward, natural_reward = self.natural_reward
        for i in range(start, stop):  # operant: independent
            draws[i - start] = draw_bits(self.stream(i))
        for i in range(start, stop):  # operant: independent
            level, result = to_level(draws[i - start]), LOWEST_RESULT
            for k in range(NATURAL - LOWEST_RESULT):
                result += level >= self.result_thresholds[self.dealer_card[i] - 1, k]
            results[i - start] = result
        for i in range(start, stop):  # operant: independent
            hits, total, usable_ace = self.action[i], self.total[i], self.usable_ace[i]
            card = hits * card_of(to_below(draws[i - start], RANKS))
            points = total - 10 * usable_ace + card  # with every ace as 1
            usable_ace = (usable_ace | (card == 1)) & (points <= 11)
            total = min(points + 10 * usable_ace, MAX_TOTAL)  # only set_field leads to more
            natural = self.has_natural[i] & (total == 21) & (1 - hits)
            bust = total > 21

            result = results[i - start]
            dealer = min(result, 21) * (result != BUST)
            wins = (total > dealer) | (self.sab & natural & (result != NATURAL))
            loses = total < dealer
            reward = wins - loses
            reward = natural_reward if wins & natural else reward
            reward = 0 if hits else reward

            self.total[i], self.usable_ace[i], self.has_natural[i] = total, usable_ace, natural
            self.dealer_result[i] = result * (1 - hits)
            self.reward[i] = -1 if bust else reward
            self.terminated[i] = bust | (1 - hits)

    def render(self, i):
        names = "total", "usable_ace", "has_natural", "dealer_card", "dealer_result"
        return draw_blackjack(*[int(self.view(name)[i]) for name in names])
