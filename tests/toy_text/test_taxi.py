import numpy as np
import pytest
from toy_text.toy_kit import assert_follows, ours, started, theirs

import operant
from operant.engine import ArgumentError


@pytest.mark.parametrize("arguments", [{}, {"is_rainy": True}, {"is_rainy": True, "rainy_probability": 0.0}])
def test_the_mask_is_gymnasiums_in_every_state(arguments):
    reference = theirs("Taxi-v4", **arguments).unwrapped
    envs = started("Taxi-v4", 500, **arguments)
    envs.engine.set_field("state", np.arange(500))
    assert envs.engine.field("action_mask").tolist() == [reference.action_mask(s).tolist() for s in range(500)]


def test_the_mask_follows_a_restart():
    reference = theirs("Taxi-v4").unwrapped
    envs = operant.make("Taxi-v4", 600, seed=0)
    envs.reset()
    envs.engine.set_field("state", envs.encode(0, 0, 4, 0), np.arange(0, 600, 3))
    states, _, terminated, _, info = envs.step(np.full(600, 5))
    assert terminated.sum() == 200
    assert info["action_mask"].tolist() == [reference.action_mask(state).tolist() for state in states]


def test_encode_and_decode_are_gymnasiums():
    env, reference = ours("Taxi-v4").unwrapped, theirs("Taxi-v4").unwrapped
    for state in range(500):
        parts = env.decode(state)
        assert parts == tuple(reference.decode(state))
        assert env.encode(*parts) == reference.encode(*parts) == state
    assert {type(part) for part in env.decode(np.int64(499))} == {int}
    assert env.encode(*env.decode(np.arange(500))).tolist() == list(range(500))
    assert env.encode(np.array([4], np.uint8), 4, 4, 3).tolist() == [499]


def test_encode_and_decode_refuse_what_is_no_state():
    env = ours("Taxi-v4").unwrapped
    for state in -1, 500, 1.5, "1", None, [0, 500], [0.5]:
        with pytest.raises(ArgumentError, match="state"):
            env.decode(state)
    with pytest.raises(ArgumentError, match="dest_idx must be an integer from 0 to 3, but is 4"):
        env.encode(0, 0, 0, 4)


@pytest.mark.parametrize("probability", [0.0, 0.3, 1.0])
def test_a_fickle_passenger_changes_once_on_the_first_move_aboard(probability):
    envs = started("Taxi-v4", 200_000, fickle_passenger=True, fickle_probability=probability)
    envs.engine.set_field("state", envs.encode(1, 0, 0, 2))

    def destinations(action):
        return envs.step(np.full(envs.num_envs, action))[0] % 4

    for action in 1, 4, 1, 3:  # it drives up empty, picks up, and is blocked twice
        assert (destinations(action) == 2).all()
    changed = destinations(0)
    other = probability / 3
    assert_follows(np.bincount(changed, minlength=4), [other, other, 1 - probability, other])
    assert (destinations(0) == changed).all()
