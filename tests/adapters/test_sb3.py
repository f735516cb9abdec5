import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from python_envs import NESTED, Late, Musical, Recycler, cartpole

import operant
from operant.adapters import GymEnv

from support import ONE_OF_EACH, ROOT, assert_same, python

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.monitor import Monitor  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack, VecNormalize  # noqa: E402

pytest.importorskip("torch").set_num_threads(1)


def essentials(info):
    """What must agree with Stable-Baselines3's own vectorizer, which also rounds returns to six places."""
    if "episode" in info:
        return info | {"episode": (round(info["episode"]["r"], 4), info["episode"]["l"])}
    return {key: value for key, value in info.items() if key != "TimeLimit.truncated"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["native", "native with infos", "emulated", "workers"])
def test_it_does_what_dummy_vec_env_does(probes, kind):
    env, options = (probes.Walk, {"start": 9}) if "infos" in kind else ("CartPole-v1", {"low": -0.1})
    if "native" in kind:
        ours = operant.sb3_env(env, 4, max_episode_steps=15)
        theirs = DummyVecEnv([lambda: Monitor(gym.wrappers.TimeLimit(GymEnv(env), 15))] * 4)
    else:
        ours, theirs = (
            operant.sb3_env(cartpole, 4, workers=2 * (kind == "workers")),
            DummyVecEnv([lambda: Monitor(cartpole())] * 4),
        )
    assert isinstance(ours, VecEnv) and ours.observation_space == theirs.observation_space
    found, wanted = [], []
    for envs, log in (ours, found), (theirs, wanted):
        log.append(envs.seed(5))
        envs.set_options([{}, options, {}, {}])
        log.append(envs.reset())
        for actions in np.random.default_rng(0).random((80, 4)) < (0.1 if "infos" in kind else 0.5):
            *arrays, infos = envs.step(actions.astype(int))
            log.append([*arrays, list(map(essentials, infos)), envs.reset_infos[:]])
        log.append(envs.reset())  # the seeds and options were for one reset only
        envs.close()
    assert_same(found, wanted)
    assert {info.get("TimeLimit.truncated") for step in found[2:-1] for info in step[3]} == {None, True, False}


@pytest.mark.parametrize("copy", [True, False])
def test_the_rollout_buffer_pairs_each_action_with_the_observation_it_answered(copy):
    envs = operant.sb3_env(operant.make("CartPole-v1", 4, max_episode_steps=12, copy=copy))
    model = sb3.PPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=1)
    model.train = lambda: None  # which would flatten the buffer
    buffer = model.learn(128).rollout_buffer
    twin = operant.make("CartPole-v1", 4, seed=range(1, 5), max_episode_steps=12)
    observations, starts, bootstrapped = twin.reset()[0], np.ones(4), 0
    for t in range(32):
        assert_same([buffer.observations[t], buffer.episode_starts[t]], [observations, np.float32(starts)])
        observations, rewards, terminated, truncated, info = twin.step(buffer.actions[t, :, 0])
        values = model.policy.predict_values(model.policy.obs_to_tensor(info["final_obs"])[0]).detach().numpy()[:, 0]
        starts, cut = terminated | truncated, truncated & ~terminated
        np.testing.assert_allclose(buffer.rewards[t], rewards + 0.99 * values * cut, rtol=1e-6)
        bootstrapped += cut.sum()
    assert bootstrapped


def test_each_agent_has_its_own_episodes_and_infos():
    envs = operant.sb3_env(Musical)
    envs.reset()
    steps = [envs.step(np.ones(3, int)) for _ in range(6)]
    assert [step[2].tolist() for step in steps] == [[0, 1, 0], [0, 0, 1], [1, 1, 1]] * 2
    ends = [
        (envs.agents[row], info["episode"]["r"], info["episode"]["l"], info["age"], *info["terminal_observation"])
        for step in steps
        for row, info in enumerate(step[3])
        if "episode" in info
    ]
    assert ends == [("max", 2, 1, 1, 21), ("ada", 6, 2, 2, 32), ("zoe", 3, 3, 3, 13)] * 2
    assert steps[0][3][1]["TimeLimit.truncated"] and not steps[1][3][2]["TimeLimit.truncated"]

    envs = operant.sb3_env(Late)
    envs.reset()
    steps = [envs.step(np.ones(3, int)) for _ in range(2)]
    assert [step[2].tolist() for step in steps] == [[0, 0, 1]] * 2
    assert "episode" not in steps[0][3][2] and steps[1][3][2]["episode"]["l"] == 1


def test_a_native_game(probes):
    envs = operant.sb3_env(probes.Party, 2)
    assert envs.seed(3) == [3, 4] * 3
    moods = envs.reset()[:2].T.ravel()
    assert [info["action_mask"][1] for info in envs.reset_infos] == (moods > 0.5).tolist()
    assert envs.has_attr("action_masks") and np.stack(envs.env_method("action_masks"))[:, 1].tolist() == list(
        moods > 0.5
    )
    episodes = {}
    for t in range(6):
        infos = envs.step([0, 0, t == 1, 0, 0, 0])[3]
        episodes |= {
            row: (info["episode"]["r"], info["TimeLimit.truncated"])
            for row, info in enumerate(infos)
            if "episode" in info
        }
    assert episodes == {0: (6, True), 1: (6, True), 2: (4, False), 3: (12, True), 4: (18, True), 5: (18, True)}


def test_nested_observations_become_a_flat_dict():
    envs, direct = operant.sb3_env(Recycler, 2, seed=0), Recycler()
    found, wanted = envs.reset(), direct.reset(seed=1)[0]
    assert (
        list(found)
        == list(envs.observation_space)
        == ["picture", "body/0", "body/1", "body/2/lit", "far", "dials", "on"]
    )
    assert all(found[key][0] in space for key, space in envs.observation_space.items())
    assert_same([found["body/2/lit"][1], found["picture"][1]], [wanted["body"][2]["lit"], wanted["picture"]])
    infos = [info for _ in range(5) for info in envs.step(np.ones((2, 5)))[3] if "episode" in info]
    assert infos and all(info["terminal_observation"] in envs.observation_space for info in infos)
    assert operant.sb3_env(lambda: gym.make("FrozenLake-v1")).observation_space == spaces.Discrete(16)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["nested", "discrete", "unlike agents", "off-policy", "wrappers"])
def test_the_algorithms_accept_it(probes, case):
    tame = spaces.Dict(body=NESTED["body"], dials=NESTED["dials"], on=NESTED["on"])
    env = {
        "nested": lambda: Recycler(tame),
        "discrete": lambda: gym.make("FrozenLake-v1"),
        "unlike agents": probes.Duel,
    }
    envs = operant.sb3_env(env.get(case, "Pendulum-v1"), 2, max_episode_steps=5)
    if case == "wrappers":
        envs = VecNormalize(VecFrameStack(envs, 2))
    policy = "MultiInputPolicy" if case == "nested" else "MlpPolicy"
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = (
            sb3.SAC(policy, envs, learning_starts=24, batch_size=8) if case == "off-policy" else sb3.A2C(policy, envs)
        )
        assert model.learn(30).ep_info_buffer
        lengths = evaluate_policy(model, envs, 4, return_episode_rewards=True)[1]
    assert len(lengths) == 4 and max(lengths) <= 5


def test_open_sides_of_the_actions_are_closed(probes):
    space = spaces.Box(np.float32([-np.inf, 5, -np.inf, -7]), np.float32([np.inf, np.inf, 9, 8]))
    bounded = operant.sb3_env(probes.Echo, space=space, action_bound=2).action_space
    assert bounded == spaces.Box(np.float32([-2, 5, -2, -7]), np.float32([2, 7, 9, 8]))
    with pytest.raises(operant.ConfigError, match="action_bound must be a number above 0"):
        operant.sb3_env("CartPole-v1", action_bound=0)


@pytest.mark.slow
@pytest.mark.parametrize("all_agents", [False, True])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_registered_environment_trains(name, all_agents):
    flat = {"obs_spec": operant.ObsSpec(["image", "direction"])} if "MiniGrid" in name else {}  # as the manual says
    if all_agents:
        envs = operant.sb3_env(operant.make_multi(name, 2, max_episode_steps=4, **flat), 2)
    else:
        envs = operant.sb3_env(name, 2, **flat)
    policy = "MultiInputPolicy" if isinstance(envs.observation_space, spaces.Dict) else "MlpPolicy"
    assert sb3.A2C(policy, envs).learn(1).num_timesteps == 5 * envs.num_envs


def test_a_monitor_inside_keeps_the_true_returns():
    envs = operant.sb3_env(lambda: gym.wrappers.TransformReward(Monitor(cartpole()), lambda reward: 0))
    envs.reset()
    episodes = [info["episode"] for _ in range(30) for info in envs.step([0])[3] if "episode" in info]
    assert episodes and all(episode["r"] == episode["l"] for episode in episodes)


def test_attributes_and_methods_of_native_worlds():
    envs = operant.sb3_env("CartPole-v1", 3, render_mode="rgb_array")
    assert envs.get_attr("x", 1) != envs.get_attr("x", 2) and [*envs.reset()[:, 0]] == envs.get_attr("x")
    envs.set_attr("half_length", 2, [0, -1])
    assert envs.env_method("set_params", half_length=3, indices=1) == [None]
    assert envs.get_attr("half_length") == [2, 3, 2]
    assert envs.render().shape == (800, 1200, 3)
    assert_same(envs.env_method("render", indices=[2]), envs.get_images()[2:])
    assert not envs.has_attr("action_masks") and envs.env_is_wrapped(gym.wrappers.TimeLimit) == [False] * 3
    for wrong in lambda: envs.get_attr("lenght"), lambda: envs.set_attr("lenght", 1), lambda: envs.env_method("fly"):
        with pytest.raises(AttributeError, match="unknown"):
            wrong()
    for wrong in lambda: envs.set_attr("half_length", -1), lambda: envs.get_attr("x", 3), envs.step_wait:
        with pytest.raises(operant.ArgumentError):
            wrong()


@pytest.mark.slow
def test_attributes_and_methods_of_emulated_environments():
    envs = operant.sb3_env(cartpole, 3, workers=2)
    envs.set_attr("gravity", 1.0, [2])
    assert envs.get_attr("gravity", [2, 0, 2]) == [1.0, 9.8, 1.0]
    assert envs.env_method("get_wrapper_attr", "gravity", indices=2) == [1.0]
    assert envs.env_is_wrapped(gym.wrappers.TimeLimit, 0) == [True] and not any(envs.env_is_wrapped(gym.RewardWrapper))
    assert envs.has_attr("gravity") and not envs.has_attr("levity")
    with pytest.raises(AttributeError):
        envs.get_attr("levity")
    envs.close()


def test_pictures_reach_a_policy():
    envs = operant.sb3_env(operant.kit.load_kernel(ROOT / "examples/treasure.pyx"), 2, max_episode_steps=3)
    model = sb3.A2C("MlpPolicy", envs).learn(20)
    assert model.observation_space.shape == (3, 9, 9) and model.ep_info_buffer


def test_a_native_dict_suits_the_multi_input_policy(games):
    envs, plain = operant.sb3_env(games.Corridor, 4, seed=0), operant.make(games.Corridor, 4, seed=0)
    assert_same(envs.reset()["image"], plain.reset()[0]["image"])
    for _ in range(3):
        *_, infos = envs.step(np.ones(4, int))
        finals = plain.step(np.ones(4, int))[4]["final_obs"]
    assert_same([info["terminal_observation"]["image"] for info in infos], list(finals["image"]))
    for name in "Corridor", "TicTacToe":
        model = sb3.PPO("MultiInputPolicy", operant.sb3_env(getattr(games, name), 4), n_steps=16, n_epochs=1, seed=0)
        assert len(model.learn(128).ep_info_buffer) > 4


@pytest.mark.parametrize("name", ["CartPole-v1", "MiniGrid-Empty-5x5-v0", "TicTacToe-v3"])
def test_a_pickle_continues_bit_for_bit_and_every_row_says_whether_time_ran_out(name):
    envs = operant.sb3_env(name, 2, seed=0, max_episode_steps=3)
    actions = np.arange(envs.num_envs) % 2
    envs.reset()
    assert [info["TimeLimit.truncated"] for info in envs.step(actions)[3]] == [False] * envs.num_envs
    other = pickle.loads(pickle.dumps(envs))
    for _ in range(8):
        (*results, infos), (*copied, copied_infos) = envs.step(actions), other.step(actions)
        assert_same([results, list(map(essentials, infos))], [copied, list(map(essentials, copied_infos))])


def test_gymnasiums_names_reach_the_chosen_worlds():
    envs = operant.sb3_env("CartPole-v1", 3)
    envs.set_attr("masscart", 2, indices=[1])
    envs.set_attr("state", [0.5, 0, 0, 0], indices=2)
    envs.env_method("set_wrapper_attr", "total_mass", 4.1, indices=0)
    assert envs.get_attr("masscart") == [4, 2, 1] and envs.get_attr("state", 2)[0].tolist() == [0.5, 0, 0, 0]
    assert envs.has_attr("tau") and not envs.has_attr("taw")


@pytest.mark.slow
def test_make_vec_env_takes_the_module_form_without_an_import():
    code = """
        import sys
        from stable_baselines3.common.env_util import make_vec_env
        assert "operant" not in sys.modules
        envs = make_vec_env("operant:operant/CartPole-v1", n_envs=3, seed=0)
        envs.reset()
        print(envs.step([0, 1, 0])[0].shape, type(envs.envs[0].unwrapped).__name__)
    """
    assert python(code).stdout == "(3, 4) GymEnv\n"
