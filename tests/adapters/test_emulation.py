import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector.utils import iterate
from python_envs import Late, Musical, Recycler, Trouble, cartpole

import operant

from support import MODES, assert_same


def row(envs, observations, i):
    return plain(envs.unpack(observations[i]))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple) else np.array(value)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env_fn", [cartpole, Recycler, lambda: gym.make("Pendulum-v1", max_episode_steps=7)])
def test_the_trajectory_is_that_of_the_environment_stepped_directly(env_fn, mode, workers):
    n = 5
    envs = operant.emulate(env_fn, n, workers, seed=11, autoreset_mode=mode)
    space = gym.vector.utils.batch_space(envs.unpacked_action_space, n)
    space.seed(0)
    actions = [space.sample() for _ in range(40)]
    start, steps = envs.reset(), []
    for batch in actions:  # every result is kept, and compared only afterwards
        steps.append(envs.step(batch))
        if mode == "Disabled":
            steps[-1] += envs.reset_envs(operant.ResetMask.from_done_flags(*steps[-1][2:4]))
    stats, episodes = envs.episode_stats(), []
    envs.close()

    for i in range(n):
        env, ended, rewards = env_fn(), False, []
        assert_same(row(envs, start[0], i), plain(env.reset(seed=11 + i)[0]))
        for batch, (observations, reward, terminated, truncated, info, *after) in zip(actions, steps, strict=True):
            if ended and mode == "NextStep":
                observation, own_info = env.reset()
                expected = 0, False, False
            else:
                observation, *expected, own_info = env.step(list(iterate(space, batch))[i])
                rewards.append(expected[0])
            assert [reward[i], terminated[i], truncated[i]] == list(expected)
            if ended := expected[1] or expected[2]:
                episodes.append((np.sum(rewards, dtype=float), len(rewards)))
                rewards = []
            if mode == "SameStep":
                assert_same(row(envs, info["final_obs"], i), plain(observation))
                assert info["_final_obs"][i] == ended
                if ended:
                    assert_same({key: info["final_info"][key][i] for key in own_info}, own_info)
                    observation, own_info = env.reset()
            assert_same(row(envs, observations, i), plain(observation))
            assert_same({key: info[key][i] for key in own_info}, own_info)
            if mode == "Disabled":
                assert_same(row(envs, after[0], i), plain(env.reset()[0] if ended else observation))
    assert stats == (len(episodes), *map(pytest.approx, np.mean(episodes, axis=0)))
    assert envs.episode_stats().count == 0


@pytest.mark.parametrize("mode", MODES)
def test_it_returns_what_a_native_environment_does(mode):
    arguments = {"seed": range(3, 9), "autoreset_mode": mode, "max_episode_steps": 12}
    native = operant.make("CartPole-v1", 6, **arguments)
    emulated = operant.emulate(lambda: operant.adapters.GymEnv("CartPole-v1"), 6, **arguments)
    assert_same(emulated.reset(), native.reset())
    rng = np.random.default_rng(0)
    for actions in rng.integers(2, size=(300, 6)):
        method = rng.choice(["step_no_reset", "step_auto_reset", "step", "reset_envs"], p=[0.3, 0.3, 0.3, 0.1])
        argument = actions if method.startswith("step") else actions == 1
        try:
            expected = getattr(native, method)(argument)
        except operant.ResetNeededError:
            with pytest.raises(operant.ResetNeededError, match="autoreset is disabled"):
                emulated.step(actions)
            continue
        found = getattr(emulated, method)(argument)
        if method.startswith("step"):
            found = found[0], np.float32(found[1]), *found[2:]
        assert_same(found, expected)
    assert emulated.episode_stats() == native.episode_stats()


@pytest.mark.parametrize("workers", [0, 2])
def test_an_ended_environment_waits_untouched_for_its_own_seed_and_options(workers):
    envs = operant.emulate(Recycler, 3, workers, max_episode_steps=1)
    envs.reset(seed=-1, options={"level": 1})
    assert envs.get_attr("last_reset") == tuple((seed, {"level": 1}) for seed in (2**64 - 1, 0, 1))
    envs.halt_envs([2])
    last = envs.step_no_reset(envs.action_space.sample())
    again = envs.step_no_reset(envs.action_space.sample())
    assert list(map(len, envs.get_attr("actions"))) == [1, 1, 0]
    assert_same(again[:4], (last[0], np.zeros(3), *last[2:4]))
    observations, info = envs.reset_envs([1], seed=np.uint64([5, 2**63, 7]), options=[None, {"level": 2}, None])
    assert envs.get_attr("last_reset")[1:] == ((2**63, {"level": 2}), (1, {"level": 1}))
    assert (observations == last[0]).all(axis=1).tolist() == (~info["_trail"]).tolist() == [True, False, True]
    options = {"reset_mask": np.array([True, False, False])}
    envs.reset(options=options)
    assert envs.get_attr("last_reset")[0] == (None, None) and "reset_mask" in options
    envs.close()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", MODES)
def test_agents_keep_their_rows_as_they_leave(mode, workers):
    envs = operant.emulate([Musical, lambda: Musical((1, 4, 2))], 2, workers, autoreset_mode=mode)
    assert envs.agents == list(envs.single_action_space) == ["zoe", "max", "ada"]
    assert envs.reset()[1]["agent_mask"].all()

    def step():
        *results, info = envs.step(np.ones((2, 3)))
        return [np.column_stack(list(part.values())).tolist() for part in results], info

    (observations, rewards, terminated, truncated), info = step()
    assert (observations, rewards) == ([[11, 21, 31]] * 2, [[1, 2, 3]] * 2) and info["agent_mask"].all()
    assert (terminated, truncated) == ([[0, 0, 0], [1, 0, 0]], [[0, 1, 0], [0, 0, 0]])
    (observations, rewards, terminated, truncated), info = step()
    assert (observations, rewards) == ([[12, 0, 32], [0, 22, 32]], [[1, 0, 3], [0, 2, 3]])
    assert (terminated, truncated) == ([[0, 0, 1], [1, 0, 1]], [[0, 1, 0], [0, 0, 0]])
    assert info["agent_mask"].tolist() == [[1, 0, 1], [0, 1, 1]]
    assert info["max"]["age"].tolist() == [0, 2] and info["_max"].tolist() == [False, True]
    (observations, rewards, terminated, truncated), info = step()
    assert (rewards, terminated, truncated) == ([[1, 0, 0], [0, 2, 0]], [[1, 0, 1]] * 2, [[0, 1, 0], [0, 0, 0]])
    assert observations == [[10, 20, 30] if mode == "SameStep" else [13, 0, 0], [0, 23, 0]]
    if mode == "SameStep":
        assert info["final_obs"]["zoe"].tolist() == [[13], [0]] and info["_final_obs"].tolist() == [True, False]
        assert info["final_info"]["agent_mask"][0].tolist() == [1, 0, 0]
    assert envs.episode_stats() == (1, {"zoe": 3, "max": 2, "ada": 6}, 3)
    if mode == "Disabled":
        envs.reset_envs([0])
    (observations, rewards, terminated, truncated), info = step()
    assert observations[0] == ([10, 20, 30] if mode == "NextStep" else [11, 21, 31])
    assert (terminated[0], truncated[0]) == ([0, 0, 0], [0, mode != "NextStep", 0])
    envs.close()


def test_an_agent_may_join_late_or_never():
    envs = operant.emulate(Late, autoreset_mode="Disabled")
    masks, done = [envs.reset()[1]["agent_mask"][0].tolist()], []
    for _ in range(3):
        _, _, terminated, truncated, info = envs.step([[0, 0, 0]])
        masks.append(info["agent_mask"][0].tolist())
        done.append(operant.ResetMask.from_done_flags(terminated, truncated).any())
    assert masks == [[1, 0, 0], [1, 0, 1], [1, 0, 1], [1, 0, 0]] and done == [False, False, True]


def test_infos_lose_nothing_to_their_neighbours():
    class Teller(Trouble):
        def reset(self, *, seed=None, options=None):
            return [0], options or {}

    infos = [
        {"n": 1, "ok": True, "ragged": np.zeros(1), "deep": {"a": 1}},
        {"n": 2.5, "ok": "no", "ragged": np.ones(2)},
        {},
    ]
    info = operant.emulate(Teller, 3).reset(options=infos)[1]
    assert (info["n"].tolist(), info["_n"].tolist()) == ([1, 2.5, 0], [True, True, False])
    assert info["ok"].tolist() == [True, "no", None] and info["ragged"][1].tolist() == [1, 1]
    assert info["deep"]["_a"].tolist() == info["_deep"].tolist() == [True, False, False]


def test_gymnasiums_wrappers_and_rendering_work():
    make = lambda: gym.make("CartPole-v1", render_mode="rgb_array")  # noqa: E731
    ours, theirs = operant.emulate(make, 2, autoreset_mode="NextStep"), gym.vector.SyncVectorEnv([make] * 2)
    wrappers = gym.wrappers.vector
    pair = [wrappers.NormalizeObservation(wrappers.RecordEpisodeStatistics(envs)) for envs in (ours, theirs)]
    assert_same(*(envs.reset(seed=0) for envs in pair))
    for _ in range(25):
        assert_same(*(envs.step(np.ones(2, int))[:4] for envs in pair))
    assert list(pair[0].env.return_queue) == list(pair[1].env.return_queue) != []
    assert_same(ours.render(), theirs.render())
    assert_same(ours.render_world(1), theirs.render()[1])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 5], r"actions\[1\] is 5, but the environment takes whole numbers from 0 to 4"),
        ([0, 0.5], r"actions\[1\] is 0.5"),
        ([np.nan, 0], r"actions\[0\] is nan"),
        ([0], r"must have shape \(2,\)"),
        (["a", 0], r"actions\[0\] is 'a'"),
    ],
)
def test_a_refused_step_moves_nothing(actions, message):
    envs = operant.emulate(Trouble, 2)
    with pytest.raises(operant.ResetNeededError):
        envs.step([0, 0])
    envs.reset()
    with pytest.raises(operant.ArgumentError, match=message):
        envs.step(actions)
    assert envs.get_attr("count") == (0, 0)
    envs.close()
    with pytest.raises(operant.ClosedError):
        envs.step([0, 0])


def test_an_exception_spares_the_other_environments():
    envs = operant.emulate(Trouble, 3)
    envs.reset()
    with pytest.raises(operant.StepError, match="environment 1 of Trouble failed: KeyError") as caught:
        envs.step([0, 1, 0])
    assert isinstance(caught.value.__cause__, KeyError) and caught.value.worlds == (1,)
    assert caught.value.result[1].tolist() == [1, 0, 1]
    assert envs.step([0, 0, 0])[0].ravel().tolist() == [2, 1, 2]


ONLY = Trouble()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("CartPole-v1", 2), "env_fn must be a function"),
        (([Trouble], 2), "a list of 2"),
        ((Trouble, 0), "num_envs"),
        ((Trouble, 2, 3), "workers must be an integer from 0 to 2"),
        ((dict, 1), "must return a Gymnasium Env or a PettingZoo ParallelEnv"),
        ((dict, 1, 1), "must return a Gymnasium Env or a PettingZoo ParallelEnv"),
        ((lambda: ONLY, 2), "the same one twice"),
        (([Trouble, cartpole], 2, 2), "same observation spaces, but environment 1"),
    ],
)
def test_a_batch_that_cannot_be_built(arguments, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.emulate(*arguments)


def test_it_says_that_it_cannot_be_copied():
    with pytest.raises(TypeError, match="call emulate again"):
        copy.deepcopy(operant.emulate(Trouble))


@pytest.mark.parametrize("space", [gym.spaces.Discrete(3, start=-1), gym.spaces.Discrete(1000, start=-1)])
def test_discrete_actions_arrive_as_int64_from_any_array_and_a_bad_one_moves_nothing(space):
    class Echo(gym.Env):
        observation_space = action_space = space

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            self.action = action
            return 0, 0.0, False, False, {}

    envs = operant.emulate(Echo, 2)
    envs.reset()
    for actions in np.array([1, -1]), np.array([1, 5, -1])[::2], np.array([1, -1], ">i8"), np.int8([1, -1]):
        envs.step(actions)
        assert [(type(each), each) for each in envs.get_attr("action")] == [(np.int64, 1), (np.int64, -1)]
    for actions in [0, -2], [0, space.n - 1], [0], [[0, 0]]:
        with pytest.raises(operant.ArgumentError):
            envs.step(np.array(actions))
    assert envs.get_attr("action") == (1, -1)
