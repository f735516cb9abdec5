"""The same assignments to ours and to Gymnasium's give the same steps."""

import gymnasium as gym
import numpy as np
import pytest

import operant

from support import assert_same

CAR = {"min_position": -0.7, "max_position": -0.3, "max_speed": 0.01, "goal_position": -0.35, "goal_velocity": 0.005}
CHANGES = {
    "CartPole-v1": {
        **{"gravity": 20.0, "masscart": 2.0, "masspole": 0.5, "length": 0.8, "total_mass": 3.0},
        **{"polemass_length": 0.4, "force_mag": 5.0, "tau": 0.05, "x_threshold": 0.4, "theta_threshold_radians": 0.5},
    },
    "Pendulum-v1": {"g": 3.0, "m": 2.0, "l": 0.5, "dt": 0.1, "max_speed": 0.6, "max_torque": 0.5},
    "Acrobot-v1": {
        **{"dt": 0.1, "LINK_LENGTH_1": 1.5, "LINK_MASS_1": 2.0, "LINK_MASS_2": 0.5, "LINK_COM_POS_1": 0.7},
        **{"LINK_COM_POS_2": 0.4, "LINK_MOI": 0.8, "MAX_VEL_1": 0.5, "MAX_VEL_2": 0.7, "AVAIL_TORQUE": [-2, 0, 2]},
    },
    "MountainCar-v0": {**CAR, "force": 0.004, "gravity": 0.001},
    "MountainCarContinuous-v0": {**CAR, "power": 0.004},
}
NOT_OURS = {"isopen", "actions_num"}


def both(env_id):
    envs = gym.make(f"operant/{env_id}").unwrapped, gym.make(env_id).unwrapped
    for env in envs:
        env.reset(seed=0)
    return envs


@pytest.mark.parametrize("env_id", CHANGES)
def test_its_attributes_have_its_values(env_id):
    ours, theirs = both(env_id)
    theirs.state = ours.state
    for name, value in (vars(type(theirs)) | vars(theirs)).items():
        if isinstance(value, str) and name[0] != "_":
            assert getattr(ours, name) == value
        elif isinstance(value, int | float | list | np.ndarray) and name[0] != "_" and name not in NOT_OURS:
            np.testing.assert_allclose(getattr(ours, name), value, rtol=1e-6, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CHANGES)
def test_assignments_change_the_steps_as_they_do_there(env_id):
    (ours, theirs), rng = both(env_id), np.random.default_rng(0)
    ours.action_space.seed(0)
    for name, value in CHANGES[env_id].items():
        setattr(ours, name, value)
        setattr(theirs, name, value)
    centre, reach = ([-0.5, 0], [0.2, 0.02]) if "Car-" in env_id or "CarC" in env_id else (0, 0.6)
    for _ in range(200):
        theirs.reset()
        ours.state = centre + reach * rng.uniform(-1, 1, len(theirs.state))
        theirs.state, action = np.array(ours.state), ours.action_space.sample()
        mine, wanted = ours.step(action), theirs.step(action)
        np.testing.assert_allclose([*mine[0], mine[1]], [*wanted[0], wanted[1]], rtol=1e-5, atol=1e-5)
        assert mine[2] == wanted[2]


@pytest.mark.parametrize(
    ("env_id", "name", "value", "message"),
    [
        ("CartPole-v1", "kinematics_integrator", "semi-implicit euler", "is 'euler', and cannot be set"),
        ("CartPole-v1", "polemass_length", 1.0, "follows from its other attributes"),
        ("Acrobot-v1", "torque_noise_max", 0.1, "built into Acrobot"),
        ("Acrobot-v1", "AVAIL_TORQUE", [0, 1, 2], r"must be \[-torque, 0, torque\]"),
        ("MountainCar-v0", "min_position", 1, "must be below max_position, but they are 1.0 and 0.6"),
    ],
)
def test_what_cannot_take_effect_is_refused(env_id, name, value, message):
    env = both(env_id)[0]
    before = np.array(getattr(env, name))
    with pytest.raises((AttributeError, operant.BatchError), match=message):
        setattr(env, name, value)
    assert_same(np.array(getattr(env, name)), before)


def test_a_snapshot_from_before_a_number_was_a_parameter_restores_that_number():
    state = operant.make("CartPole-v1", 2).engine.get_state()
    del state["field/x_threshold"]
    envs = operant.make("CartPole-v1", 2, x_threshold=1)
    envs.engine.set_state(state)
    assert envs.get_attr("x_threshold") == (2.4, 2.4)
    del state["field/gravity"]
    with pytest.raises(operant.ArgumentError, match="lacks 'field/gravity'"):
        envs.engine.set_state(state)


def test_the_spaces_follow_the_limits_that_are_given():
    envs = operant.make("Pendulum-v1", 2, max_torque=[1, 3], max_speed=5)
    assert envs.single_action_space == gym.spaces.Box(-3, 3, (1,)) and envs.single_observation_space.high[2] == 5
