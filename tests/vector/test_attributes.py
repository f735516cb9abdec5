"""Fields, parameters and arguments as attributes of environments."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.adapters import GymEnv
from operant.engine import Attribute
from operant.engine.internal import layout_of
from operant.wrappers import ActionRepeat, FrameStack, Randomize

from support import ONE_OF_EACH, assert_same


def started(env_id, **arguments):
    env = gym.make(f"operant/{env_id}", **arguments).unwrapped
    env.reset(seed=0)
    return env


def length(env, action):
    for steps in range(1, 2000):
        if any(env.step(action)[2:4]):
            return steps


@pytest.mark.slow
@pytest.mark.parametrize("env_id", ONE_OF_EACH)
def test_every_field_reads_and_what_is_written_reaches_the_engine(env_id):
    envs, other = operant.make_multi(env_id, 3), operant.make_multi(env_id, 3)
    envs.reset(seed=0)
    other.reset(seed=1)
    layout = layout_of(envs.engine.kernel)
    for name, field in layout.fields.items():
        if name not in layout.exposed:
            np.testing.assert_allclose(np.float64(envs.get_attr(name)), np.float64(field.view), rtol=1e-7)
        if field.kind in ("state", "parameter"):
            envs.set_attr(name, other.get_attr(name))
            assert_same(np.array(envs.engine.field(name)), np.array(other.engine.field(name)))
        elif name not in layout.exposed:
            with pytest.raises(AttributeError, match=name):
                envs.set_attr(name, envs.get_attr(name))
    assert_same(envs.state(), other.state())


@pytest.mark.parametrize("maker", [GymEnv, operant.parallel_env, operant.aec_env, operant.make, operant.make_multi])
def test_a_parameter_is_an_attribute_of_every_interface_and_of_its_copies(maker):
    env = maker("CartPole-v1")
    assert np.float32(env.gravity) == np.float32(9.8) and "gravity" in dir(env) and "half_length" in dir(env)
    env.gravity = 50
    for each in env, pickle.loads(pickle.dumps(env)), copy.deepcopy(env):
        assert each.gravity == 50 and each.engine.field("gravity")[0] == 50 and type(each) is type(env)
    with pytest.raises(operant.ArgumentError, match="gravity is nan, but must be a finite"):
        env.gravity = np.nan
    with pytest.raises(AttributeError, match="thrust is computed from the parameters"):
        env.thrust = 1
    with pytest.raises(AttributeError, match="low is a reset option"):
        env.low = 0
    assert env.gravity == 50


def test_other_names_are_ordinary_attributes():
    cart, pendulum = started("CartPole-v1"), started("Pendulum-v1")
    assert not hasattr(pendulum, "gravity") and "gravity" not in dir(pendulum) and not hasattr(GymEnv, "gravity")
    pendulum.gravity = "a note"
    assert pendulum.gravity == "a note" and cart.gravity == 9.8 and type(cart) is GymEnv
    del pendulum.gravity
    assert not hasattr(pendulum, "gravity")


def test_a_subclass_keeps_its_own_names():
    class Labels:
        theta = "tilt"

    class Mine(GymEnv):
        x = "position"

        def __init__(self):
            self.v = "velocity"
            super().__init__("CartPole-v1")

    class Other(GymEnv, Labels):
        pass

    env = Mine()
    assert (env.x, env.v, copy.deepcopy(env).v, env.gravity) == ("position", "velocity", "velocity", 9.8)
    assert Other("MountainCar-v0").theta == "tilt"


def test_writing_into_an_array_takes_effect_or_is_refused():
    env = started("CartPole-v1")
    state = env.state
    state[0] = 0.1
    state[2:][0] = 0.125
    env.state *= 2
    assert env.x == np.float32(0.2) and env.theta == 0.25
    with pytest.raises(operant.ArgumentError, match="v is inf"):
        env.state[:2] = 1, np.inf
    with pytest.raises(ValueError, match="read-only"):
        env.state.fill(0)
    assert env.x == np.float32(0.2)

    saved = env.state
    values = saved.tolist()
    env.step(0)
    assert saved.tolist() == values
    saved[0] = 2  # it is the caller's by now
    assert env.x != 2
    for own in env.state.copy(), env.state + 0, copy.deepcopy(env.state), pickle.loads(pickle.dumps(env.state)):
        own[0] = 2
        assert env.x != 2


def test_a_single_environment_goes_on_from_a_state_that_is_assigned_after_its_end():
    env = started("CartPole-v1")
    length(env, 1)
    env.state = [0, 0, 0.1, 0]
    observation, reward, terminated, *_ = env.step(0)
    assert observation[1] < 0 and reward == 1 and not terminated


def test_a_batch_has_a_row_for_each_world():
    envs = operant.make("CartPole-v1", 4)
    envs.reset(seed=0)
    envs.gravity = [1, 2, 3, 4]
    envs.gravity[1] = 9.8
    assert envs.get_attr("gravity") == envs.call("gravity") == (1, 9.8, 3, 4)
    assert envs.call("get_wrapper_attr", "gravity") == (1, 9.8, 3, 4)
    rows = np.arange(16).reshape(4, 4) / 128
    envs.set_attr("state", rows)
    assert_same(np.array(envs.get_attr("state")), rows)
    assert_same(np.array(envs.state), rows.T)  # as in Gymnasium's vector CartPole
    envs.state = rows
    assert envs.x.tolist() == rows[0].tolist()
    envs.set_attr("state", rows[1])
    assert envs.get_attr("v") == (5 / 128,) * 4
    envs.set_attr("total_mass", [1.1, 2.1, 3.1, 4.1])
    assert envs.get_attr("masscart") == (1, 2, 3, 4)
    envs.call("set_wrapper_attr", "tau", 0.5)
    assert envs.get_attr("dt") == (0.5,) * 4 and envs.get_attr("action_space") == (gym.spaces.Discrete(2),) * 4
    assert envs.call("render") == (None,) * 4
    assert operant.make("Taxi-v4", 2).call("encode", 1, 0, 0, 1) == (101, 101)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda envs: envs.set_attr("graviti", 1), AttributeError, "Did you mean 'gravity'"),
        (lambda envs: envs.get_attr(3), TypeError, "must be a string"),
        (lambda envs: envs.set_attr("gravity", [1, 2]), ValueError, "each of 4 worlds, but has 2"),
        (lambda envs: envs.set_attr("dt", [1, 1, -1, 1]), ValueError, r"dt\[2\] is -1"),
        (lambda envs: envs.set_attr("gravity", "high"), ValueError, "must be a number"),
        (lambda envs: envs.set_attr("state", [0, 0, 0, 0]), ValueError, "A list has a value for each world"),
        (lambda envs: envs.set_attr("state", np.array([0, 0, 0, np.nan])), ValueError, "omega is nan"),
        (lambda envs: envs.set_attr("total_mass", [2, 2, 2, 0]), ValueError, r"cart_mass\[3\]"),
        (lambda envs: envs.set_attr("render_mode", "human"), AttributeError, "whole batch"),
        (lambda envs: envs.set_attr("max_episode_steps", [5, 5, 5, 6]), ValueError, "all worlds share"),
        (lambda envs: envs.call("gravity", 3), TypeError, "takes no arguments"),
        (lambda envs: envs.call("step", 0), ValueError, "use the batch's own step"),
    ],
)
def test_a_refused_call_changes_nothing(call, error, message):
    envs = operant.make("CartPole-v1", 4)
    envs.reset(seed=0)
    before = envs.engine.get_state()
    with pytest.raises(error, match=message):
        call(envs)
    assert_same(envs.engine.get_state(), before)


def test_an_argument_builds_the_kernel_again_and_the_episode_goes_on():
    env = started("FrozenLake-v1")
    engine, env.s = env.engine, 8
    assert env.is_slippery is True and len(env.P[8][2]) == 3
    env.is_slippery = False
    assert env.engine is engine and env.P[8][2] == [(1.0, 9, 0.0, False)] and env.spec.kwargs["is_slippery"] is False
    for each in pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env:
        assert [each.step(action)[0] for action in (2, 2, 1, 2)] == [9, 10, 14, 15]
    with pytest.raises(AttributeError, match="map_name cannot become '8x8'.*spaces or fields would change"):
        env.map_name = "8x8"
    with pytest.raises(operant.ConfigError, match="is_slippery must be"):
        env.is_slippery = "no"
    assert (env.map_name, env.is_slippery, env.s) == ("4x4", False, 15)


def test_an_argument_that_a_parameter_is_computed_from():
    class Moon(operant.classic.cartpole.CartPole):
        def __init__(self, num_worlds, scale=1):
            super().__init__(num_worlds, gravity=1.5 * scale)

    envs = operant.make(Moon, 2)
    envs.force = 3
    envs.scale = 2
    assert envs.get_attr("gravity") == envs.get_attr("force") == (3, 3)


def test_an_orbital_games_settings():
    env = started("PursuitEvasion-v0")
    assert (env.dt, env.max_horizon_s, env.n_guards) == (10, 2000, 1)
    env.max_horizon_s = 70
    assert length(env, np.zeros(3, np.float32)) == env.spec.max_episode_steps == 7
    with pytest.raises(AttributeError, match="n_guards cannot become 2"):
        env.n_guards = 2
    with pytest.raises(AttributeError, match="no single array named state.*guard_rtn"):
        env.state = np.zeros(12)


@pytest.mark.parametrize(("limit", "left"), [(9, 4), (5, 1), (2, 1)])
def test_a_time_limit_changes_in_mid_episode(limit, left):
    envs = operant.make("Pendulum-v1", 1, max_episode_steps=7)
    envs.reset()
    for _ in range(5):
        envs.step([[0]])
    assert envs.get_attr("_elapsed_steps") == (5,)
    envs.max_episode_steps = limit
    assert [length(envs, [[0]]), length(envs, [[0]])] == [left, limit]


def test_attributes_pass_through_our_wrappers():
    env = GymEnv(FrameStack(ActionRepeat(Randomize("CartPole-v1", gravity=(5, 6)), 2), 2))
    env.reset(seed=0)
    env.gravity_range, env.force_mag = (2, 2), 0
    env.reset()
    env.state = np.zeros(4)
    assert env.gravity == 2 and not env.step(1)[0][-1].any()


def test_aec_observations_and_turns_follow_an_assignment():
    env = operant.aec_env("TicTacToe-v3")
    env.reset()
    env.board, env.to_play = [1, 0, 0, 0, 0, 0, 0, 0, 0], 1
    assert env.agent_selection == "player_2" and env.last()[0]["action_mask"].tolist() == [0] + [1] * 8
    env.step(4)
    assert env.board.tolist() == [1, 0, 0, 0, 2, 0, 0, 0, 0] and "to_play" not in env.infos["player_1"]


@pytest.mark.parametrize(
    ("definition", "message"),
    [("y", "unknown field 'y'"), (("x", "y"), "unknown scalar field 'y'"), (3, "must be a field's name")],
)
def test_a_bad_definition_is_refused(definition, message):
    class Mine(operant.classic.cartpole.CartPole):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.expose(mine=definition)

    with pytest.raises(operant.ConfigError, match=message):
        operant.make(Mine)
    with pytest.raises(TypeError, match="must be functions"):
        Attribute(definition)


def test_the_methods_for_wrappers_answer_as_those_of_gymnasiums_batch():
    answers = []
    for mode in "sync", "vector_entry_point":
        envs = gym.make_vec("operant/CartPole-v1", 2, mode)
        answers.append([envs.call("has_wrapper_attr", name) for name in ("gravity", "wind")])
        answers[-1] += [envs.call("set_wrapper_attr", name, 2, force=False) for name in ("gravity", "wind")]
        answers[-1].append(envs.call("get_wrapper_attr", "gravity"))
    assert answers[0] == answers[1] == [(True, True), (False, False)] * 2 + [(2, 2)]


def test_adding_at_indices_reaches_the_world():
    env = gym.make("operant/CartPole-v1").unwrapped
    env.state = [0, 0, 0, 0]
    np.add.at(env.state, [0, 0, 1], 1)
    assert env.state.tolist() == [2, 1, 0, 0]


def test_an_assignment_does_not_open_a_closed_batch():
    envs = operant.make("CartPole-v1", 2)
    envs.close()
    with pytest.raises(operant.ClosedError):
        envs.max_episode_steps = 9
