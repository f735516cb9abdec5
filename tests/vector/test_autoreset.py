import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList, NormalizeObservation, RecordEpisodeStatistics

import operant

from support import MODES, TASKS, assert_same, play, random_actions


def assert_same_info(ours, theirs):
    """Every key that Gymnasium reports, in the rows where it does."""
    assert set(ours) - {"final_obs", "_final_obs"} == set(theirs) - {"final_obs", "_final_obs"}
    if "_final_obs" in ours and "_final_obs" not in theirs:
        assert not ours["_final_obs"].any()
    for key in (key for key in theirs if not key.startswith("_")):
        assert_same(ours[f"_{key}"], theirs[f"_{key}"])
        if key == "final_info":
            assert_same_info(ours[key], theirs[key])
        else:
            np.testing.assert_array_equal(ours[key][ours[f"_{key}"]], list(theirs[key][theirs[f"_{key}"]]))


@pytest.fixture(scope="module")
def walk(probes):
    operant.register("tests/Walk-v0", probes.Walk, max_episode_steps=9)
    yield
    del gym.registry["tests/Walk-v0"], operant.engine._catalog.ENTRIES["tests/Walk-v0"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("limit", [1, 2, 15])
@pytest.mark.parametrize("name", [*(f"operant/{task}" for task in TASKS), "tests/Walk-v0"])
def test_we_behave_as_sync_vector_env_does(walk, name, limit, mode):
    n, seeds = 6, [3, 1, 4, 15, 9, 2]
    ours = gym.make_vec(name, n, autoreset_mode=mode, max_episode_steps=limit)
    theirs = SyncVectorEnv([lambda: gym.make(name, max_episode_steps=limit)] * n, autoreset_mode=mode)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.metadata["autoreset_mode"] is mode

    def both(call):
        *results, info = call(ours)
        *expected, expected_info = call(theirs)
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted)
        assert_same_info(info, expected_info)
        return results

    both(lambda envs: envs.reset(seed=seeds))
    space = gym.spaces.Discrete(2) if "Walk" in name else ours.single_action_space
    for step, actions in enumerate(random_actions(space, 60, n)):
        _, _, terminated, truncated = both(lambda envs, actions=actions: envs.step(actions))
        mask = (terminated | truncated) & (mode is AutoresetMode.DISABLED) | (np.arange(n) == step % 13)
        seed = seeds if step % 2 else None
        if mask.any():
            both(lambda envs, mask=mask, seed=seed: envs.reset(seed=seed, options={"reset_mask": mask}))


@pytest.mark.parametrize("mode", MODES)
def test_episode_statistics_are_true(mode):
    if mode == "SameStep" and tuple(map(int, gym.__version__.split(".")[:2])) < (1, 4):
        pytest.skip("before 1.4 this wrapper loses a step in same-step mode")
    inner = operant.make("CartPole-v1", 600, seed=0, autoreset_mode=mode, max_episode_steps=25, sutton_barto_reward=1)
    envs = RecordEpisodeStatistics(inner)
    envs.reset()
    lengths, waiting, episodes = np.zeros(600, int), np.zeros(600, bool), []
    for actions in random_actions(envs.single_action_space, 80, 600):
        _, _, terminated, truncated, info = envs.step(actions)
        done = terminated | truncated
        lengths += ~waiting
        if done.any():
            assert_same(info["_episode"], done)
            np.testing.assert_array_equal(info["episode"]["l"], lengths * done)
            np.testing.assert_array_equal(info["episode"]["r"], -1.0 * terminated)
            episodes += zip(-1.0 * terminated[done], lengths[done], strict=True)
            if mode == "Disabled":
                envs.reset(options={"reset_mask": done})
        lengths[done], waiting = 0, done & (mode == "NextStep")
    assert max(length for _, length in episodes) == 25
    assert inner.episode_stats() == pytest.approx((len(episodes), *np.mean(episodes, axis=0)))
    assert_same(tuple(inner.episode_stats()), (0, np.nan, np.nan))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("limit", [1, 2])
def test_terminating_exactly_at_the_limit_sets_both_flags(probes, mode, limit):
    envs = operant.make(probes.Walk, 2, autoreset_mode=mode, max_episode_steps=limit)
    envs.reset()
    _, _, terminated, truncated = play(envs, [[0, 0]] * (limit - 1) + [[1, 0]])
    assert terminated.tolist() == [[False, False]] * (limit - 1) + [[True, False]]
    assert truncated.tolist() == [[False, False]] * (limit - 1) + [[True, True]]


@pytest.mark.parametrize("reset", [lambda envs: envs.reset(), lambda envs: envs.reset_envs([0])])
def test_reset_cancels_a_pending_autoreset(probes, reset):
    envs = operant.make(probes.Walk, autoreset_mode="next_step")
    envs.reset()
    assert envs.step([1])[2].all()
    reset(envs)
    assert envs.step([0])[1].tolist() == [1]
    assert envs.engine.world_tick(0) == 1


def test_stepping_an_ended_world_with_autoreset_disabled(probes):
    envs = operant.make(probes.Walk, 3, autoreset_mode=AutoresetMode.DISABLED)
    envs.reset()
    envs.step([0, 0, 1])
    before = envs.engine.get_state()
    with pytest.raises(operant.ResetNeededError, match="world 2 has ended"):
        envs.step([0, 0, 0])
    assert_same(envs.engine.get_state(), before)


def test_a_held_world_stays_until_something_restarts_it(probes):
    envs = operant.make(probes.Walk, 2, max_episode_steps=2)
    envs.reset()
    first, second, third = (envs.step_no_reset(actions) for actions in ([1, 0], [0, 0], [0, 0]))
    assert_same([third[0][0], third[0][1]], [first[0][0], second[0][1]])
    assert [column.tolist() for column in third[1:4]] == [[0, 0], [True, False], [False, True]]
    observations, *results, info = envs.step_auto_reset([0, 0])
    assert_same((info["final_obs"], *results), third[:4])
    assert observations[:, 1].tolist() == [0, 0]
    assert envs.episode_stats() == (2, 2, 1.5)


def test_defaults_and_gymnasiums_wrappers():
    assert operant.make("CartPole-v1").autoreset_mode is AutoresetMode.SAME_STEP
    envs = NormalizeObservation(gym.make_vec("operant/CartPole-v1", 4))
    assert envs.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    envs.reset(seed=0)
    assert envs.step(np.ones(4, int))[0].shape == (4, 4)
    listed = DictInfoToList(operant.make("CartPole-v1", 2, max_episode_steps=1))
    listed.reset()
    assert [sorted(info) for info in listed.step([0, 0])[4]] == [["final_info", "final_obs"]] * 2


@pytest.mark.parametrize(("limit", "expected"), [(None, 200), (-1, None), (7, 7)])
def test_time_limits(limit, expected):
    for envs in (
        operant.make("Pendulum-v1", max_episode_steps=limit),
        gym.make_vec("operant/Pendulum-v1", max_episode_steps=limit),
    ):
        envs.reset()
        truncated = play(envs, np.zeros((300, 1, 1)))[3]
        assert (truncated.argmax() + 1 if truncated.any() else None) == expected
