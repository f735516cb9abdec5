"""What all the tasks have in common: spaces, copies, arguments and pictures."""

import copy
import warnings

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toy_text.toy_kit import FICKLE_TAXI, OWN_MAP, RANDOM_LAKE, for_each, ours, started, theirs, through_a_pickle

import operant
from operant import toy_text
from operant.engine import ArgumentError, ConfigError

IDS = "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4", "Blackjack-v1"
CASES = [*((env_id, {}) for env_id in IDS), FICKLE_TAXI, ("Blackjack-v1", {"natural": True, "sab": False})]


def random_actions(envs, steps):
    return np.random.default_rng(0).integers(envs.single_action_space.n, size=(steps, envs.num_envs))


@pytest.mark.parametrize("env_id", IDS)
def test_spaces_and_specs_are_gymnasiums(env_id):
    env, reference = ours(env_id), theirs(env_id)
    assert (env.observation_space, env.action_space) == (reference.observation_space, reference.action_space)
    assert env.spec.max_episode_steps == reference.spec.max_episode_steps
    assert env.spec.reward_threshold == reference.spec.reward_threshold


def test_the_classes_have_the_default_time_limits():
    limits = {name: operant.make(getattr(toy_text, name), 1).engine.max_episode_steps for name in toy_text.__all__}
    assert limits == {"FrozenLake": 100, "CliffWalking": None, "Taxi": 200, "Blackjack": None}


@for_each([*CASES, RANDOM_LAKE])
def test_gymnasiums_checker_passes(env_id, arguments):
    env = ours(env_id, render_mode="rgb_array", **arguments).unwrapped
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(env)
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.slow
@for_each(CASES)
@pytest.mark.parametrize("way", ["snapshot", "deepcopy", "pickle"])
def test_a_copy_continues_as_the_original(env_id, arguments, way):
    envs = started(env_id, 50, **arguments)
    before, after = np.split(random_actions(envs, 300), [40])
    for actions in before:
        envs.step(actions)
    if way == "snapshot":
        other = started(env_id, 50, seed=1, **arguments)
        other.engine.set_state(envs.engine.get_state())
    else:
        other = copy.deepcopy(envs) if way == "deepcopy" else through_a_pickle(envs)
    for actions in after:
        np.testing.assert_equal(other.step(actions), envs.step(actions))


@pytest.mark.slow
@for_each(CASES)
def test_threads_and_batch_size_change_nothing(env_id, arguments):
    small, large = started(env_id, 700, threads=1, **arguments), started(env_id, 1500, threads=2, **arguments)
    for actions in random_actions(large, 220):
        for part, whole in zip(small.step(actions[:700])[:4], large.step(actions)[:4], strict=True):
            assert np.array_equal(part, np.asarray(whole)[..., :700])


@pytest.mark.parametrize(
    ("env_id", "first", "second"),
    [
        ("FrozenLake-v1", {}, {"desc": ["SFFF", "FHFH", "FFFH", "FFFG"]}),
        ("FrozenLake-v1", {"desc": ["SFG"]}, {"desc": ["FSG"]}),
        ("FrozenLake-v1", {"map_name": "8x8"}, {"map_name": None}),
        ("FrozenLake-v1", {"desc": ["S" + "F" * 7, *["F" * 8] * 6, "F" * 7 + "G"]}, {"map_name": None}),
        ("FrozenLake-v1", {"map_name": None}, {"map_name": None, "reward_schedule": (1, -1, 0)}),
        ("FrozenLake-v1", {}, {"is_slippery": False}),
        ("FrozenLake-v1", {}, {"success_rate": 0.34}),
        ("FrozenLake-v1", {}, {"reward_schedule": (1, -1, 0)}),
        ("CliffWalking-v1", {}, {"is_slippery": True}),
        ("Taxi-v4", {}, {"is_rainy": True}),
        ("Taxi-v4", {"is_rainy": True}, {"is_rainy": True, "rainy_probability": 0.7}),
        ("Taxi-v4", {}, {"fickle_passenger": True}),
        ("Taxi-v4", {"fickle_passenger": True}, {"fickle_passenger": True, "fickle_probability": 0.4}),
        ("Blackjack-v1", {}, {"sab": False}),
        ("Blackjack-v1", {"sab": False}, {"sab": False, "natural": True}),
    ],
)
def test_a_snapshot_of_other_rules_is_refused(env_id, first, second):
    one, other = started(env_id, 4, **first).engine, started(env_id, 4, **second).engine
    for source, target in (one, other), (other, one):
        with pytest.raises(ArgumentError, match="snapshot"):
            target.set_state(source.get_state())


def test_a_snapshot_fits_the_same_map_however_it_was_given():
    named = started("FrozenLake-v1", 20)
    spelt = started("FrozenLake-v1", 20, seed=1, desc=named.desc)
    spelt.engine.set_state(named.engine.get_state())
    np.testing.assert_equal(spelt.step(np.ones(20, int)), named.step(np.ones(20, int)))


@pytest.mark.parametrize(
    ("env_id", "arguments", "field", "low", "high"),
    [
        ("FrozenLake-v1", {"desc": OWN_MAP}, "state", 0, 14),
        (*RANDOM_LAKE, "state", 0, 63),
        ("CliffWalking-v1", {}, "state", 0, 47),
        (*FICKLE_TAXI, "state", 0, 499),
        (*FICKLE_TAXI, "fickle_shift", 0, 3),
        ("Blackjack-v1", {}, "total", 4, 31),
        ("Blackjack-v1", {}, "usable_ace", 0, 1),
        ("Blackjack-v1", {}, "has_natural", 0, 1),
        ("Blackjack-v1", {}, "dealer_card", 1, 10),
        ("Blackjack-v1", {}, "dealer_result", 0, 23),
    ],
)
def test_fields_keep_to_their_bounds(env_id, arguments, field, low, high):
    envs = started(env_id, 2, render_mode="rgb_array", **arguments)
    for value in low - 1, high + 1:
        with pytest.raises(ArgumentError, match=field):
            envs.engine.set_field(field, value)
        damaged = envs.engine.get_state()
        damaged[f"field/{field}"][1] = value
        with pytest.raises(ArgumentError, match=field):
            envs.engine.set_state(damaged)
    envs.engine.set_field(field, [low, high])
    assert envs.render_world(0).shape == envs.render_world(1).shape
    assert envs.step([1, 1])[0] in envs.observation_space


FLAGS = [1, "False", None, [True, False]]
PROBABILITIES = [-0.1, 1.01, float("nan"), "0.5", None, True, [0.5, 0.5]]
SCHEDULES = [(1, 0), (1, 0, 0, 0), 1, "100", None, np.zeros((3, 1)), (1, "0", 0)]
SCHEDULES += [(1, 0, value) for value in (float("nan"), float("inf"), 1e39, 10**400)]


@pytest.mark.parametrize(
    ("env_id", "name", "values"),
    [
        ("FrozenLake-v1", "map_name", ["5x5", "4X4", 4, ["4x4"]]),
        ("FrozenLake-v1", "is_slippery", FLAGS),
        ("FrozenLake-v1", "success_rate", PROBABILITIES),
        ("FrozenLake-v1", "reward_schedule", SCHEDULES),
        ("CliffWalking-v1", "is_slippery", FLAGS),
        ("Taxi-v4", "is_rainy", FLAGS),
        ("Taxi-v4", "rainy_probability", PROBABILITIES),
        ("Taxi-v4", "fickle_passenger", FLAGS),
        ("Taxi-v4", "fickle_probability", PROBABILITIES),
        ("Blackjack-v1", "natural", FLAGS),
        ("Blackjack-v1", "sab", FLAGS),
        *((env_id, "is_windy", [True]) for env_id in IDS),
    ],
)
def test_a_bad_argument_is_refused_by_name(env_id, name, values):
    for value in values:
        with pytest.raises(ConfigError, match=name):
            operant.make(env_id, 2, **{name: value})


def test_numpy_values_serve_as_arguments():
    plain = operant.make("FrozenLake-v1", 1, success_rate=0.5, reward_schedule=(2, -1, 0))
    given = {"is_slippery": np.True_, "success_rate": np.float32(0.5), "reward_schedule": np.array([2, -1, 0])}
    assert repr(operant.make("FrozenLake-v1", 1, **given).P) == repr(plain.P)


@pytest.mark.parametrize(
    ("env_id", "arguments", "field", "values"),
    [
        ("FrozenLake-v1", {}, "state", range(16)),
        ("FrozenLake-v1", {"desc": ["SFHG" * 10] * 3}, "state", range(0, 120, 7)),
        ("CliffWalking-v1", {}, "state", range(0, 48, 4)),
        ("Taxi-v4", {}, "state", [*range(20), 20, 100, 499]),
        ("Blackjack-v1", {}, "total", [4, 12, 21, 22]),
        ("Blackjack-v1", {}, "dealer_card", [1, 2, 10]),
        ("Blackjack-v1", {}, "dealer_result", [0, 17, 21, 22, 23]),
        ("Blackjack-v1", {}, "usable_ace", [0, 1]),
    ],
)
def test_each_state_has_a_picture_of_its_own(env_id, arguments, field, values):
    envs = started(env_id, len(values), seed=[0] * len(values), render_mode="rgb_array", **arguments)
    envs.engine.set_field(field, list(values))
    frames = np.array([envs.render_world(i) for i in range(len(values))])
    assert frames.dtype == np.uint8 and 300 <= max(frames.shape[1:3]) <= 600
    assert len({frame.tobytes() for frame in frames}) == len(values)
    assert (envs.render_world(0) == frames[0]).all()
