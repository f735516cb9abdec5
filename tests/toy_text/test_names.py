"""Gymnasium's attribute names, used on ours and on its own alike."""

import itertools

import gymnasium as gym
import pytest
from gymnasium.envs.toy_text.blackjack import is_natural, sum_hand, usable_ace

import operant


def started(env_id, **arguments):
    env = gym.make(env_id, **arguments).unwrapped
    env.reset(seed=0)
    return env


def test_a_sweep_over_the_states_by_assignment_finds_the_model():
    env = started("operant/FrozenLake-v1", is_slippery=False)
    for state, action in itertools.product(range(16), range(4)):
        env.s = state
        assert [(1, *env.step(action)[:3])] == env.P[state][action] and env.s == env.state


def test_the_cliffs_constants():
    ours, theirs = started("operant/CliffWalking-v1"), started("CliffWalking-v1")
    for name in "shape", "start_state_index", "nS", "nA", "is_slippery", "s":
        assert getattr(ours, name) == getattr(theirs, name)


def test_a_hand_keeps_its_worth():
    def worth(hand):
        return sum_hand(hand), usable_ace(hand), is_natural(hand)

    env = started("operant/Blackjack-v1")
    for hand in itertools.chain(*(itertools.combinations_with_replacement(range(1, 11), n) for n in (2, 3))):
        env.player = list(hand)
        assert (env.total, env.usable_ace, env.has_natural) == worth(list(hand)) == worth(env.player.tolist())
    env.player, env.dealer[0] = [10, 1], 7
    env.sab, env.natural = False, True
    assert env.step(0)[:3] in [((21, 7, 1), 1.5, True), ((21, 7, 1), 0, True)]
    with pytest.raises(operant.ArgumentError, match="the one card that shows"):
        env.dealer = [10, 7]
    with pytest.raises(operant.ArgumentError, match="cards from 1 to 10"):
        env.player = [11, 2]
