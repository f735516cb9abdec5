"""Each task beside Gymnasium's, one transition at a time from identical states."""

import math

import gymnasium as gym
import numpy as np
import pytest

import operant

from support import TASKS, random_actions

N = 3000
CAR = {"position": (-1.2, 0.6), "velocity": (-0.07, 0.07)}
STATES = {
    "CartPole-v1": {"x": (-2.6, 2.6), "v": (-4, 4), "theta": (-0.25, 0.25), "omega": (-4, 4)},
    "MountainCar-v0": CAR,
    "MountainCarContinuous-v0": CAR,
    "Pendulum-v1": {"theta": (-4, 4), "omega": (-8, 8)},
    "Acrobot-v1": {"theta1": (-3.2, 3.2), "theta2": (-3.2, 3.2), "omega1": (-12.5, 12.5), "omega2": (-28, 28)},
}
# Our parameter, a new value, and the attribute of Gymnasium's environment that it stands for.
CONSTANTS = {
    "CartPole-v1": [
        ("gravity", 3.7, "gravity"),
        ("cart_mass", 2.0, "masscart"),
        ("pole_mass", 0.4, "masspole"),
        ("half_length", 0.8, "length"),
        ("force", 6.0, "force_mag"),
        ("dt", 0.03, "tau"),
    ],
    "MountainCar-v0": [
        ("force", 0.002, "force"),
        ("gravity", 0.004, "gravity"),
        ("goal_position", 0.2, "goal_position"),
    ],
    "MountainCarContinuous-v0": [("force", 0.003, "power"), ("goal_position", 0.2, "goal_position")],
    "Pendulum-v1": [("g", 4.0, "g"), ("mass", 0.7, "m"), ("length", 1.3, "l"), ("dt", 0.02, "dt")],
    "Acrobot-v1": [
        ("mass1", 1.4, "LINK_MASS_1"),
        ("mass2", 0.7, "LINK_MASS_2"),
        ("length1", 1.2, "LINK_LENGTH_1"),
        ("centre1", 0.6, "LINK_COM_POS_1"),
        ("centre2", 0.4, "LINK_COM_POS_2"),
        ("inertia", 1.3, "LINK_MOI"),
        ("dt", 0.1, "dt"),
    ],
}
EPS = np.finfo(np.float32).eps


def transitions(reference, states, actions):
    results = []
    for state, action in zip(states, actions, strict=True):
        reference.reset()
        reference.state = state.astype(np.float64)
        observation, reward, terminated, _, _ = reference.step(action)
        results.append([*observation, reward, terminated])
    return np.array(results, np.float64)


def compare(envs, reference, task, far=False):
    """Agreement within float32 rounding: a few units, plus what rounding the state does to Gymnasium itself."""
    rng = np.random.default_rng(1)
    ranges = {name: (-1000, 1000) if far and "theta" in name else both for name, both in STATES[task].items()}
    states = np.stack([rng.uniform(*both, N) for both in ranges.values()], axis=1).astype(np.float32)
    actions = random_actions(envs.single_action_space, 1, N)[0]
    envs.reset(seed=0)
    for name, column in zip(ranges, states.T, strict=True):
        envs.engine.set_field(name, column)
    ours = np.column_stack(envs.step_no_reset(actions)[:3])
    theirs = transitions(reference, states, actions)

    allowed = 4 * EPS * (np.abs(theirs) + np.abs(theirs).mean(axis=0))
    for k, (low, high) in enumerate(STATES[task].values()):
        nudged = states.astype(np.float64)
        nudged[:, k] += 1e-3 * (high - low)
        change = np.abs(transitions(reference, nudged, actions) - theirs)
        change[change[:, -1] > 0] = np.median(change, axis=0)  # a nudge across the goal line is no excuse
        allowed += 4 * EPS * change / 1e-3
    np.testing.assert_array_equal(ours[:, -1], theirs[:, -1])
    assert (np.abs(ours - theirs) <= allowed).all(), (np.abs(ours - theirs) / (allowed + 1e-300)).max(axis=0)
    return theirs[:, -1].mean()


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_transitions(task):
    ended = compare(operant.make(task, N), gym.make(task).unwrapped, task)
    assert ended == 0 if task == "Pendulum-v1" else 0.01 < ended < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1"])
def test_far_out_angles(task):
    compare(operant.make(task, N), gym.make(task).unwrapped, task, far=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "arguments"),
    [
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("MountainCar-v0", {"goal_velocity": 0.03}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
        ("Pendulum-v1", {"g": 1.6}),
    ],
)
def test_gymnasiums_arguments(task, arguments):
    compare(operant.make(task, N, **arguments), gym.make(task, **arguments).unwrapped, task)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_physical_constants(task):
    reference = gym.make(task).unwrapped
    for _, value, attribute in CONSTANTS[task]:
        assert hasattr(reference, attribute)
        setattr(reference, attribute, value)
    if task == "CartPole-v1":
        reference.total_mass = reference.masscart + reference.masspole
        reference.polemass_length = reference.masspole * reference.length
    envs = operant.make(task, N)
    envs.set_params(**{name: value for name, value, _ in CONSTANTS[task]})
    compare(envs, reference, task)


@pytest.mark.parametrize("task", TASKS)
def test_spaces_and_limits(task):
    ours, theirs = gym.make(f"operant/{task}"), gym.make(task)
    assert ours.action_space == theirs.action_space
    assert ours.observation_space.dtype == theirs.observation_space.dtype
    np.testing.assert_array_equal(ours.observation_space.low, theirs.observation_space.low)
    np.testing.assert_array_equal(ours.observation_space.high, theirs.observation_space.high)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    assert ours.metadata["render_fps"] == theirs.metadata["render_fps"]
    assert operant.make(task).engine.max_episode_steps == theirs.spec.max_episode_steps


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("options", [None, {"low": -0.3, "high": -0.2, "x_init": 0.5, "y_init": 3.0}])
def test_starts_have_gymnasiums_distribution(task, options):
    reference = gym.make(task).unwrapped
    reference.reset(seed=0)
    theirs = np.array([(reference.reset(options=options), reference.state.copy())[1] for _ in range(N)])
    envs = operant.make(task, N)
    envs.reset(seed=0, options=options)
    ours = np.column_stack([envs.engine.field(name) for name in STATES[task]])
    spread = np.ptp(theirs, axis=0)
    for share, slack in (0, 0.005), (0.25, 0.04), (0.5, 0.04), (1, 0.005):
        assert (abs(np.quantile(ours, share, axis=0) - np.quantile(theirs, share, axis=0)) <= slack * spread).all()
    varied = ours[:, spread > 0]
    assert np.abs(np.corrcoef(varied.T) - np.eye(varied.shape[1])).max() < 0.08


def test_the_left_wall_stops_the_car():
    envs = operant.make("MountainCar-v0")
    envs.reset()
    envs.engine.set_field("position", -1.19)
    envs.engine.set_field("velocity", -0.05)
    assert envs.step([0])[0].tolist() == [[np.float32(-1.2), 0]]


def test_a_pendulum_that_spins_keeps_a_small_angle():
    envs = operant.make("Pendulum-v1", g=0, max_episode_steps=-1)
    envs.reset(seed=0)
    for _ in range(20_000):
        envs.step([[2.0]])
    before = float(envs.engine.field("theta")[0])
    assert abs(before) < math.pi + 0.41
    np.testing.assert_allclose(envs.step([[2.0]])[0], [[math.cos(before + 0.4), math.sin(before + 0.4), 8]], atol=1e-6)
