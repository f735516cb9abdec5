import functools
import itertools
from collections import Counter

import numpy as np
import pytest
from toy_text.toy_kit import assert_alike, assert_follows, assert_same, ours, started, theirs

BUST, NATURAL = 22, 23
RULES = [{"natural": natural, "sab": sab} for natural in (False, True) for sab in (False, True)]
CARD_ODDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


def total_of(hand):
    return sum(hand) + 10 * (1 in hand and sum(hand) <= 11)


def result_of(hand):
    return NATURAL if sorted(hand) == [1, 10] else min(total_of(hand), BUST)


@functools.cache
def dealer_hands(first):
    """Every way to play out the dealer's hand, with its probability, by result."""
    finished, open_hands = {}, [([first], 1.0)]
    while open_hands:
        hand, probability = open_hands.pop()
        if total_of(hand) >= 17:
            finished.setdefault(result_of(hand), []).append((hand, probability))
        else:
            open_hands += [([*hand, card], probability * odds) for card, odds in CARD_ODDS.items()]
    return finished


class HandedCards:
    """Stands in for Gymnasium's generator. Its choices of suit and face are only for drawing."""

    def __init__(self):
        self.cards = []

    def choice(self, options):
        return options[0] if isinstance(options[0], str) else self.cards.pop(0)


@pytest.mark.slow
@pytest.mark.parametrize("rules", RULES, ids=str)
def test_games_go_as_in_gymnasium(rules):
    env, reference, deck = ours("Blackjack-v1", **rules), theirs("Blackjack-v1", **rules), HandedCards()
    inner, rng, seen = reference.unwrapped, np.random.default_rng(0), Counter()
    inner.np_random = deck
    deals = {}
    for hand in itertools.product(CARD_ODDS, repeat=2):
        deals.setdefault((total_of(hand), 1 in hand), []).append(hand)

    def any_of(options):
        return options[rng.integers(len(options))]

    env.reset(seed=0)
    for _ in range(8000):
        (total, shown, ace), _ = result = env.reset()
        deck.cards = [shown, 2, *any_of(deals[total, ace])]
        assert_same(result, reference.reset())
        terminated = False
        while not terminated:
            action = int(rng.random() < (0.7 if total < 17 else 0.25))
            was_natural, points, had_ace = sorted(inner.player) == [1, 10], total - 10 * ace, ace
            (total, _, ace), reward, terminated, _, _ = result = env.step(action)
            dealer = env.unwrapped.engine.field("dealer_result")[0]
            if action:
                deck.cards = [total - 10 * ace - points]
                assert deck.cards[0] in CARD_ODDS and dealer == 0
            else:
                hand, _ = any_of(dealer_hands(shown)[dealer])
                inner.dealer, deck.cards = hand[:2], hand[2:]
            assert_same(result, reference.step(action))
            assert deck.cards == [] and result[0] in env.observation_space
            happened = {
                "bust": total > 21,
                "dealer bust": dealer == BUST,
                "tie": not action and reward == 0,
                "stick on a soft hand": not action and ace,
                "soft hand turns hard": had_ace and not ace,
                "hard hand turns soft": ace and not had_ace,
                "hit on a natural": action and was_natural,
                "natural wins": not action and was_natural and dealer not in (21, NATURAL),
                "natural against 21": not action and was_natural and dealer == 21,
                "natural against natural": not action and was_natural and dealer == NATURAL,
                "21 against natural": not action and total == 21 and not was_natural and dealer == NATURAL,
            }
            seen.update(event for event in happened if happened[event])
    print(dict(seen))
    assert all(seen[event] >= 5 for event in happened), seen


@pytest.mark.slow
def test_deals_are_distributed_as_gymnasiums():
    envs = started("Blackjack-v1", 400_000)
    total, shown, ace = observation = envs.reset()[0]
    assert (envs.engine.field("has_natural") == (total == 21)).all()
    probabilities, counts = np.zeros((2, 32, 11, 2))
    for *hand, card in itertools.product(CARD_ODDS, repeat=3):
        probabilities[total_of(hand), card, int(1 in hand)] += np.prod([CARD_ODDS[each] for each in (*hand, card)])
    np.add.at(counts, (total, shown, ace), 1)
    assert_follows(counts.ravel(), probabilities.ravel())

    reference = theirs("Blackjack-v1")
    reference.reset(seed=0)
    assert_alike(np.column_stack(observation)[:30_000], [reference.reset()[0] for _ in range(6000)])


def test_a_hit_draws_each_card_with_its_odds():
    envs = started("Blackjack-v1", 400_000)
    envs.engine.set_field("total", 12)
    envs.engine.set_field("usable_ace", 0)
    cards = envs.step(np.ones(envs.num_envs, int))[0][0] - 12
    assert_follows(np.bincount(cards), [0, *CARD_ODDS.values()])


@pytest.mark.slow
def test_the_dealers_results_have_the_odds_of_playing_the_hand_out():
    envs = started("Blackjack-v1", 1_000_000)
    shown = envs.step(np.zeros(envs.num_envs, int))[0][1]
    probabilities, counts = np.zeros((2, 10, NATURAL + 1))
    np.add.at(counts, (shown - 1, envs.engine.field("dealer_result")), 1)
    for card in CARD_ODDS:
        for result, hands in dealer_hands(card).items():
            probabilities[card - 1, result] = sum(probability for _, probability in hands)
    assert_follows(counts, probabilities)


@pytest.mark.slow
@pytest.mark.parametrize("action", [0, 1])
def test_hits_and_sticks_are_distributed_as_gymnasiums(action):
    rules = {"natural": True, "sab": False}
    envs = started("Blackjack-v1", 50_000, **rules)
    (total, shown, ace), reward, *_ = envs.step(np.full(envs.num_envs, action))
    reference, sample = theirs("Blackjack-v1", **rules), []
    reference.reset(seed=0)
    for _ in range(8000):
        reference.reset()
        observation, their_reward, *_ = reference.step(action)
        sample.append((*observation, their_reward, result_of(reference.unwrapped.dealer)))
    sample = np.array(sample)
    assert_alike(np.column_stack([total, ace, reward]), sample[:, [0, 2, 3]])
    if action == 0:
        assert_alike(np.column_stack([shown, envs.engine.field("dealer_result")]), sample[:, [1, 4]])


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_any_state_within_the_bounds_stays_within_them(rules):
    ranges = {"total": range(4, 32), "usable_ace": [0, 1], "has_natural": [0, 1], "dealer_card": range(1, 11)}
    *columns, actions = np.array(list(itertools.product(*ranges.values(), [0, 1]))).repeat(30, axis=0).T
    envs = started("Blackjack-v1", len(actions), **rules)
    for name, column in zip(ranges, columns, strict=True):
        envs.engine.set_field(name, column)
    observation, reward, *_ = envs.step(actions)
    assert observation in envs.observation_space
    assert set(reward.tolist()) == {-1, 0, 1} | ({1.5} if rules == {"natural": True, "sab": False} else set())
    envs.engine.set_state(envs.engine.get_state())  # which refuses a value that is out of bounds
