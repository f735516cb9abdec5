"""The real TorchRL, on our ids and batches."""

import gymnasium as gym
import numpy as np
import pytest

import operant

envs = pytest.importorskip("torchrl.envs")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "Taxi-v4", "MiniGrid-DoorKey-5x5-v0", "PursuitEvasion-v0", "HeatSeeker-v0"]
)
def test_gym_env_takes_an_id(name):
    env = envs.GymEnv(f"operant/{name}", max_episode_steps=4)
    envs.check_env_specs(env)
    assert env.rollout(9, break_when_any_done=False)["next", "truncated"].ravel().tolist() == [0, 0, 0, 1] * 2 + [0]


def test_frames_are_skipped_by_torchrl():
    env, plain = envs.GymEnv("operant/Pendulum-v1", frame_skip=3), gym.make("operant/Pendulum-v1")
    step = env.reset(seed=0)
    plain.reset(seed=0)
    step = env.rand_step(step)
    last = [plain.step(step["action"].numpy())[0] for _ in range(3)][-1]
    assert step["next", "observation"].tolist() == last.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
@pytest.mark.parametrize("is_native", [True, False])
def test_a_batchs_transitions_are_true_ones_at_every_end(mode, is_native):
    if is_native:
        batch = operant.make("CartPole-v1", 4, autoreset_mode=mode)
    else:
        batch = operant.emulate(lambda: gym.make("CartPole-v1"), 4, autoreset_mode=mode)
    env = envs.GymWrapper(batch, categorical_action_encoding=True)
    env.set_seed(0)
    steps, reference = env.rollout(80, break_when_any_done=False).reshape(-1), gym.make("CartPole-v1").unwrapped
    assert steps["next", "terminated"].sum() > 4
    columns = steps["observation"], steps["action"], steps["next", "observation"], steps["next", "terminated"]
    for before, action, after, terminated in zip(*(column.numpy() for column in columns), strict=True):
        reference.reset()
        reference.state = before
        wanted = reference.step(int(action))
        assert np.allclose(after, wanted[0], atol=1e-5) and terminated == wanted[2]


def test_pettingzoo_wrapper():
    envs.check_env_specs(envs.PettingZooWrapper(operant.parallel_env("MPE-SimpleSpread-v4")))
    envs.check_env_specs(envs.PettingZooWrapper(operant.aec_env("TicTacToe-v3"), use_mask=True))
