"""What holds without a reference: the interfaces, copies, batches, extreme states, arguments and pictures."""

import pickle

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test

import operant
from operant import mpe

from support import assert_same

IDS = [name.removeprefix("operant/") for name in operant.list_envs() if "MPE-" in name]
SPREAD, TAG, WORLD_COMM = "MPE-SimpleSpread-v4", "MPE-SimpleTag-v4", "MPE-SimpleWorldComm-v3"
CRYPTO, REFERENCE = "MPE-SimpleCrypto-v3", "MPE-SimpleReference-v3"
MOVING = [name for name in IDS if name != CRYPTO]

each_id = pytest.mark.parametrize("name", IDS)
each_action_type = pytest.mark.parametrize("continuous", [False, True], ids=["discrete", "continuous"])


def started(name, num_envs=1, seed=0, **arguments):
    envs = operant.make_multi(name, num_envs, seed=seed, **arguments)
    envs.reset()
    envs.action_space.seed(0)
    return envs


def play(envs, actions):
    return [(*envs.step(action)[:4], envs.state()) for action in actions]


def sample(envs, steps):
    return [envs.action_space.sample() for _ in range(steps)]


def stay(envs):
    return envs.step({agent: np.zeros(envs.num_envs, int) for agent in envs.agents})


def test_every_class_has_an_id():
    assert sorted(type(started(name).engine.kernel).__name__ for name in IDS) == mpe.__all__


# PettingZoo's advice is against what the original does too: unbounded spaces that differ by agent.
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test")
@each_action_type
@each_id
def test_pettingzoo_accepts_it(name, continuous):
    parallel_api_test(operant.parallel_env(name, seed=0, continuous_actions=continuous), num_cycles=30)
    api_test(operant.aec_env(name, seed=0, continuous_actions=continuous), num_cycles=30)


@pytest.mark.slow
@each_action_type
@each_id
def test_pickles_and_snapshots_continue_alike(name, continuous):
    envs = started(name, 5, continuous_actions=continuous, max_cycles=6)
    play(envs, sample(envs, 3))
    unpickled, restored = (
        pickle.loads(pickle.dumps(envs)),
        started(name, 5, 1, continuous_actions=continuous, max_cycles=6),
    )
    restored.engine.set_state(envs.engine.get_state())
    actions, state = sample(envs, 8), envs.state()
    expected = play(envs, actions)
    for copy in unpickled, restored:
        assert_same(copy.state(), state)
        assert_same(play(copy, actions), expected)


def test_a_snapshot_of_other_landmarks_is_refused():
    snapshot = started(WORLD_COMM, num_obstacles=1, num_food=2).engine.get_state()
    with pytest.raises(operant.ArgumentError, match="landmarks"):
        started(WORLD_COMM, num_obstacles=2, num_food=1).engine.set_state(snapshot)


@pytest.mark.slow
@each_action_type
@each_id
def test_a_world_is_the_same_alone_and_in_a_batch_on_threads(name, continuous):
    rng, count, chosen = np.random.default_rng(0), 1043, [0, 21, 511, 512, 1042]
    arguments = {"continuous_actions": continuous, "max_cycles": 8}
    batch = started(name, count, list(range(count)), threads=2, **arguments)
    alone = {world: started(name, 1, [world], **arguments) for world in chosen}
    for _ in range(12):
        actions = {
            agent: rng.random((count, *space.shape), np.float32) if continuous else rng.integers(space.n, size=count)
            for agent, space in batch.single_action_space.items()
        }
        results = batch.step(actions)[:4]
        for world, envs in alone.items():
            own, *expected = ({agent: rows[[world]] for agent, rows in part.items()} for part in (actions, *results))
            assert_same(list(envs.step(own)[:4]), expected)


@each_id
def test_the_state_joins_the_observations(name):
    envs = started(name, 20)
    observations = envs.step(envs.action_space.sample())[0]
    assert_same(envs.state(), np.hstack([observations[agent] for agent in envs.agents]))


@pytest.mark.parametrize("name", ["MPE-SimplePush-v3", SPREAD, TAG, WORLD_COMM])
def test_bodies_with_one_centre_do_not_push(name):
    envs = started(name, 40)
    envs.engine.set_field("position", 0.25)
    rewards = stay(envs)[1]
    assert not envs.engine.field("velocity").any()
    assert np.isfinite(envs.state()).all() and np.isfinite(list(rewards.values())).all()


def test_the_push_follows_its_formula_from_deep_overlap_to_far_apart():
    distances = np.float32([1e-12, 1e-6, *np.linspace(0.001, 0.28, 50), *np.linspace(0.28, 0.33, 200), 1, 1e6, 1e30])
    envs = started(SPREAD, len(distances), N=2)
    position = np.zeros((len(distances), 4, 2))
    position[:, 1, 0] = distances
    envs.engine.set_field("position", position)
    stay(envs)
    velocity = envs.engine.field("velocity")
    expected = 0.01 * np.logaddexp(0, (0.3 - distances.astype(float)) / 0.001)
    np.testing.assert_allclose(velocity[:, 1, 0], expected, rtol=3e-7, atol=2e-7)
    assert (velocity[:, 0] == -velocity[:, 1]).all()


def test_bodies_exactly_at_touching_distance_do_not_touch():
    envs = started(SPREAD, 2, N=2, local_ratio=1)
    position = np.zeros((2, 4, 2))
    position[:, 1, 0] = np.float32(0.3), np.nextafter(np.float32(0.3), np.float32(0))
    envs.engine.set_field("position", position)
    assert stay(envs)[1]["agent_0"].tolist() == [0, -1]


@pytest.mark.parametrize("name", [SPREAD, REFERENCE])
def test_local_ratio_may_differ_by_world(name):
    ratios = np.resize([0, 0.25, 1], 700)
    given, changed = started(name, 700, local_ratio=ratios), started(name, 700)
    changed.engine.set_params(local_ratio=ratios)
    rewards = stay(given)[1]["agent_0"]
    assert_same(stay(changed)[1]["agent_0"], rewards)
    for ratio in 0, 0.25, 1:
        uniform = stay(started(name, 700, local_ratio=ratio))[1]["agent_0"]
        assert_same(rewards[ratios == ratio], uniform[ratios == ratio])
        assert (rewards != uniform).any()
    with pytest.raises(operant.ArgumentError, match="local_ratio"):
        changed.engine.set_params(local_ratio=1.5)


@pytest.mark.parametrize("name", MOVING)
def test_positions_that_overflow_do_not_stop_steps_or_frames(name):
    envs = started(name, 20, render_mode="rgb_array")
    shape = envs.render_world(0).shape
    envs.engine.set_field("position", np.resize([3.4e38, -3.4e38, 3.4e38], envs.engine.field("position").shape))
    envs.engine.set_field("velocity", 3.4e38)
    for _ in range(3):
        assert envs.render_world(0).shape == shape
        stay(envs)
    assert not np.isfinite(envs.engine.field("position")).all()
    assert np.isfinite(np.hstack(list(envs.reset()[0].values()))).all()


@pytest.mark.parametrize(
    ("name", "field", "high"),
    [
        ("MPE-SimpleAdversary-v3", "goal", 1),
        ("MPE-SimplePush-v3", "goal", 1),
        (REFERENCE, "goal", 2),
        ("MPE-SimpleSpeakerListener-v4", "goal", 2),
        (CRYPTO, "secret", 1),
        (CRYPTO, "key", 1),
        (WORLD_COMM, "message", 1),
    ],
)
def test_a_bounded_field_refuses_other_values(name, field, high):
    engine = started(name).engine
    engine.set_field(field, high)
    for value in -1, high + 1:
        with pytest.raises(operant.ArgumentError, match=field):
            engine.set_field(field, value)
        snapshot = engine.get_state()
        (key,) = (key for key in snapshot if key.endswith(f"/{field}"))
        with pytest.raises(operant.ArgumentError, match=field):
            engine.set_state(snapshot | {key: np.full_like(snapshot[key], value)})
    assert (engine.field(field) == high).all()


COUNTS = [
    ("MPE-SimpleAdversary-v3", "N", 1),
    (SPREAD, "N", 1),
    *[(name, argument, 1) for name in (TAG, WORLD_COMM) for argument in ("num_good", "num_adversaries")],
    (TAG, "num_obstacles", 0),
    (WORLD_COMM, "num_obstacles", 0),
    (WORLD_COMM, "num_food", 1),
    (WORLD_COMM, "num_forests", 0),
]


def refusal(name, **arguments):
    with pytest.raises(operant.ConfigError) as caught:
        operant.make_multi(name, 2, **arguments)
    return str(caught.value)


@pytest.mark.parametrize(("name", "argument", "low"), COUNTS)
def test_a_bad_count_is_refused(name, argument, low):
    for value in low - 1, 257, 10**30, True, 2.0, float("nan"), "2", None, [2]:
        assert (
            refusal(name, **{argument: value}) == f"{argument} must be an integer from {low} to 256, but is {value!r}"
        )
    assert np.isfinite(started(name, **{argument: np.int64(low)}).state()).all()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "argument"), [(TAG, "num_adversaries"), (WORLD_COMM, "num_forests")])
def test_the_largest_count_works(name, argument):
    envs = started(name, 2, **{argument: 256})
    observations = envs.step(envs.action_space.sample())[0]
    assert observations in envs.observation_space and observations["agent_0"].shape[1] > 512


@each_id
def test_bad_common_arguments_are_refused(name):
    for value in 0, -1, 2**63, True, 25.0, "25", None:
        message = refusal(name, max_cycles=value)
        assert message.startswith("max_cycles must be an integer from 1 to") and message.endswith(repr(value))
    for value in "False", 1, None:
        message = refusal(name, continuous_actions=value)
        assert message == f"continuous_actions must be True or False, but is {value!r}"
    assert "unknown argument 'max_cycle'. Did you mean 'max_cycles'?" in refusal(name, max_cycle=3)


@pytest.mark.parametrize("name", [SPREAD, REFERENCE])
@pytest.mark.parametrize(
    "value", [-0.1, 1.1, 1 + 1e-12, np.nan, np.inf, True, np.True_, "0.5", None, [0.5, 2], [0.5] * 3, [True, False]]
)
def test_a_bad_local_ratio_is_refused(name, value):
    assert refusal(name, local_ratio=value).startswith("local_ratio")


@pytest.mark.parametrize(
    ("argument", "default", "others"),
    [
        ("num_agent_neighbors", None, [0, 2]),
        ("num_landmark_neighbors", None, [2]),
        ("radius", None, [0.5, np.zeros(2)]),
        ("knn_mode", "compact", ["masked", None]),
        ("curriculum", False, [True, 0]),
        ("terminate_on_success", False, [True, np.True_]),
        ("benchmark_data", False, [True]),
    ],
)
def test_an_argument_that_was_left_out_is_taken_only_at_its_default(argument, default, others):
    for name in IDS:
        for value in others:
            message = refusal(name, **{argument: value})
            assert message.startswith(f"{argument} must be left out or {default!r}, but is {value!r}")
            assert "Operant does not have" in message
    assert_same(started(SPREAD, **{argument: default}).state(), started(SPREAD).state())


@pytest.mark.parametrize("value", [True, False])
def test_there_is_no_choice_of_drawing_scale(value):
    assert refusal(SPREAD, dynamic_rescaling=value).startswith(f"dynamic_rescaling must be left out, but is {value}")


@each_id
def test_frames_have_one_size_and_follow_the_world(name):
    envs = started(name, 2, render_mode="rgb_array")
    first = envs.render_world(0)
    assert (first.shape, first.dtype) == ((598, 520, 3), np.uint8)
    assert_same(envs.render_world(0), first)
    play(envs, sample(envs, 4))
    later = envs.render_world(0)
    assert later.shape == first.shape
    assert (later != first).any() and (later != envs.render_world(1)).any()


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("MPE-SimpleAdversary-v3", "goal"),
        ("MPE-SimplePush-v3", "goal"),
        *[(name, field) for name in (REFERENCE, "MPE-SimpleSpeakerListener-v4") for field in ("goal", "message")],
        *[(CRYPTO, field) for field in ("secret", "key", "message")],
        (WORLD_COMM, "message"),
    ],
)
def test_a_frame_shows_each_goal_and_each_speaker(name, field):
    envs = started(name, render_mode="rgb_array")
    values = np.zeros_like(envs.engine.field(field))
    envs.engine.set_field(field, values)
    frames = {envs.render_world(0).tobytes()}
    rows = values[0] if values.ndim > 1 else values
    for row in range(len(rows)):
        rows[row] = 1
        envs.engine.set_field(field, values)
        frames.add(envs.render_world(0).tobytes())
    assert len(frames) == len(rows) + 1


def test_an_agent_that_is_far_away_stays_in_the_frame():
    envs = started("MPE-Simple-v3", render_mode="rgb_array")
    envs.engine.set_field("position", [[5, -5], [0, 0]])
    rows, columns = np.nonzero((envs.render_world(0) == (65, 105, 225)).all(axis=2))
    assert len(rows) and rows.min() > 400 and columns.min() > 400


def test_max_cycles_can_be_assigned():
    env = operant.parallel_env("MPE-Simple-v3")
    env.reset(seed=0)
    env.unwrapped.max_cycles = 40
    for _ in range(40):
        env.step({"agent_0": 0})
    assert not env.agents and env.steps == env.max_cycles == 40
