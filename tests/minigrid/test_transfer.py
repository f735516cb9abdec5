"""A policy that was trained on our tasks plays the real MiniGrid's, through ``MissionIndex``."""

import math

import gymnasium as gym
import pytest

import operant
from operant.minigrid import KeyCorridor, MissionIndex

envs = pytest.importorskip("minigrid.envs")
wrappers = pytest.importorskip("minigrid.wrappers")

IDS = [name.removeprefix("operant/") for name in operant.list_envs() if name.startswith("operant/MiniGrid-")]
DOOR_KEY = "MiniGrid-DoorKey-5x5-v0"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize("name", IDS)
def test_the_spaces_are_ours_and_the_index_names_the_mission(name):
    real, ours = MissionIndex(gym.make(name)), gym.make(f"operant/{name}")
    assert (real.observation_space, real.action_space) == (ours.observation_space, ours.action_space)
    for seed in range(4):
        for observation in real.reset(seed=seed)[0], real.step(0)[0]:
            assert observation in ours.observation_space
            assert ours.metadata["missions"][observation["mission"]] == real.unwrapped.mission


@pytest.mark.slow
def test_a_trained_policy_scores_the_same_in_both():
    settings = {"num_envs": 64, "horizon": 16, "minibatch": 256, "hidden": (32,), "gamma": 0.95}
    policy = operant.train(DOOR_KEY, steps=300_000, threads=1, preset=False, **settings).policy
    ours = operant.run(policy, DOOR_KEY, operant.RunOptions(episodes=2000))
    real = operant.run(policy, lambda: MissionIndex(gym.make(DOOR_KEY)), operant.RunOptions(episodes=200))
    random = operant.run(operant.RandomModel(), DOOR_KEY, operant.RunOptions(episodes=500))
    assert abs(real.mean_reward - ours.mean_reward) < 4 * math.hypot(real.reward_stderr, ours.reward_stderr)
    assert real.mean_reward > random.mean_reward + 0.7


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_a_policy_chooses_in_a_run_as_it_does_when_called(workers):
    """The task has six missions, and new weights react to each."""
    name, seeds = "MiniGrid-KeyCorridorS3R1-v0", range(6)

    def real():
        return MissionIndex(gym.make(name, max_steps=12))

    class Actions(operant.RunHooks):
        def on_step(self, event):
            played[event.seed].append(int(event.action))

    ours, played = gym.make(f"operant/{name}"), {seed: [] for seed in seeds}
    policy = operant.Policy(ours.observation_space, ours.action_space)
    options = operant.RunOptions(seeds=seeds, hooks=Actions(), close_env=True)
    operant.run(policy, operant.emulate(real, 4, workers), options)
    assert len({action for actions in played.values() for action in actions}) > 1
    for seed, actions in played.items():
        env = gym.vector.SyncVectorEnv([real])
        observations = env.reset(seed=seed)[0]
        for action in actions:
            assert policy(observations).tolist() == [action]
            observations = env.step([action])[0]


def test_other_views_keep_their_space():
    real = MissionIndex(wrappers.FullyObsWrapper(gym.make(DOOR_KEY)))
    assert real.observation_space == gym.make(f"operant/{DOOR_KEY}", fully_observed=True).observation_space
    real = MissionIndex(gym.make(DOOR_KEY, agent_view_size=5))
    assert real.observation_space == gym.make(f"operant/{DOOR_KEY}", agent_view_size=5).observation_space


@pytest.mark.parametrize("task", ["MiniGrid-KeyCorridorS3R1-v0", KeyCorridor])
def test_an_environment_without_an_id_is_told_its_task(task):
    real = MissionIndex(envs.KeyCorridorEnv(room_size=4), task)
    assert real.missions[real.reset(seed=0)[0]["mission"]] == real.unwrapped.mission


def test_it_is_rebuilt_from_its_spec():
    real = MissionIndex(gym.make("MiniGrid-UnlockPickup-v0"))
    mission = real.reset(seed=3)[0]["mission"]
    assert gym.make(real.spec).reset(seed=3)[0]["mission"] == mission


def test_a_mission_of_another_task_is_refused():
    real = MissionIndex(gym.make("MiniGrid-Unlock-v0"), DOOR_KEY)
    with pytest.raises(operant.ConfigError, match=r"unknown mission 'open the door'.*use the key"):
        real.reset()


@pytest.mark.parametrize(
    ("make", "task", "message"),
    [
        (lambda: gym.make("MiniGrid-Fetch-5x5-N2-v0"), None, "unknown environment 'MiniGrid-Fetch-5x5-N2-v0'"),
        (envs.DoorKeyEnv, None, "has no id, so name its task"),
        (envs.DoorKeyEnv, "CartPole-v1", "task must be one of Operant's MiniGrid tasks"),
        (envs.DoorKeyEnv, 3, "a registered id, a Kernel class or a description"),
        (lambda: wrappers.ImgObsWrapper(gym.make(DOOR_KEY)), None, "a Dict with the key 'mission'"),
        (lambda: gym.make(f"operant/{DOOR_KEY}"), None, "an index already"),
        (lambda: DOOR_KEY, None, "one Gymnasium environment"),
    ],
)
def test_what_cannot_be_mapped_is_refused(make, task, message):
    with pytest.raises(operant.ConfigError, match=message):
        MissionIndex(make(), task)
