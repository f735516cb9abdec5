"""CartPole's step has one loop for shared parameters and one for each world's own."""

import pytest

import operant

from support import assert_same, play, random_actions


@pytest.mark.parametrize("worlds", [2, 37, 600])
def test_a_world_does_not_notice_that_another_has_its_own_parameters(worlds):
    usual = operant.make("CartPole-v1", worlds, seed=0)
    unusual = operant.make("CartPole-v1", worlds, seed=0, gravity=[9.8] * (worlds - 1) + [3.7])
    usual.reset(), unusual.reset()
    actions = random_actions(usual.single_action_space, 40, worlds)
    ours, theirs = play(usual, actions), play(unusual, actions)
    assert_same([column[:, :-1] for column in ours], [column[:, :-1] for column in theirs])
    assert (ours[0][:, -1] != theirs[0][:, -1]).any()
