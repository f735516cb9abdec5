import gc
import tracemalloc
import weakref

import gymnasium as gym
import numpy as np
import pytest
from evaluation.toys import Counter, Recorder, idle, run, wobble

import operant


def one_at_a_time(policy, env, seeds):
    outcomes = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        steps, total, terminated, truncated = 0, 0.0, False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(policy(observation[None])[0])
            steps, total = steps + 1, total + float(reward)
        outcomes.append((seed, steps, total, terminated, truncated))
    return outcomes


def outcomes(result):
    return [(e.seed, e.steps, e.reward, e.terminated, e.truncated) for e in result.episodes]


def swing(observations):
    return np.sign(observations[:, 2:]) - observations[:, 1:2]


@pytest.mark.slow
@pytest.mark.parametrize("namespace", ["operant/", ""])
@pytest.mark.parametrize(("task", "policy"), [("CartPole-v1", wobble), ("Pendulum-v1", swing)])
def test_it_matches_a_plain_loop(namespace, task, policy):
    expected = one_at_a_time(policy, gym.make(namespace + task), range(20))
    env = task if namespace else lambda: gym.make(task)
    for num_envs in 1, 7, None:
        assert outcomes(run(policy, env, episodes=20, num_envs=num_envs)) == expected


@pytest.mark.slow
def test_worlds_and_threads_never_change_a_result():
    def score(**arguments):
        return run(operant.RandomModel(), "CartPole-v1", **arguments)

    whole = score(episodes=9000, num_envs=4096, threads=1)
    assert whole == score(episodes=9000, num_envs=4096, threads=2) == score(episodes=9000)
    assert len(set(whole.columns["steps"])) > 50
    few = [score(episodes=150, num_envs=n, threads=t) for n in (1, 7, 4096) for t in (1, 2)]
    assert all(result.episodes == whole.episodes[:150] and result == few[0] for result in few)
    assert len({(result.mean_reward, result.reward_stderr) for result in few}) == 1


def test_two_shards_equal_one_run():
    whole = run(operant.RandomModel(), "Pendulum-v1", episodes=100)
    halves = [run(operant.RandomModel(), "Pendulum-v1", episodes=50, trial_index_base=base) for base in (0, 50)]
    for name in "seed", "trial", "steps", "reward", "terminated", "truncated", "success", "end_reason":
        assert (np.concatenate([half.columns[name] for half in halves]) == whole.columns[name]).all()
    assert halves[1].columns["index"].tolist() == list(range(50))


def test_any_episode_can_be_replayed_from_its_seed():
    episode = run(operant.RandomModel(), "Pendulum-v1", episodes=40).episodes[17]
    assert run(operant.RandomModel(), "Pendulum-v1", seeds=[episode.seed]).mean_reward == episode.reward


@pytest.mark.slow
def test_short_episodes_gain_no_weight(coin):
    result = run(lambda rows: np.zeros(len(rows), int), coin, episodes=8000, num_envs=4096)
    assert set(result.columns["steps"]) == {1, 100}
    assert abs(result.mean_reward - 50.5) < 3 * result.reward_stderr < 1.7
    assert result.success_rate == (result.columns["steps"] == 100).mean()

    envs = operant.make(coin, 4096, seed=0)  # the usual way, which counts the first episodes to finish
    envs.reset()
    for _ in range(99):
        envs.step(np.zeros(4096, int))
    assert envs.episode_stats().mean_return == 1


def test_a_free_world_takes_the_lowest_index_and_the_model_sees_only_live_rows():
    calls = []

    def model(observations, context):
        calls.append(sorted(context.episode_id.tolist()))
        assert (observations[:, 0] == context.episode_seed).all()
        return idle(observations)

    run(model, seeds=[1, 4, 2, 1, 3], num_envs=2)
    assert calls == [[0, 1], [1, 2], [1, 2], [1, 3], [4], [4], [4]]


def test_surplus_worlds_are_never_stepped_or_shown():
    log, hooks = [], Recorder()
    envs = operant.emulate(lambda: Counter(log), 5)
    result = run(lambda rows: 1 + idle(rows), envs, seeds=[0, 2, 6], max_episode_steps=4, hooks=hooks)
    assert result.columns["reward"].tolist() == [4, 2, 4]
    assert sum(entry[0] == "step" for entry in log) == len(hooks.events) == result.total_steps == 10


def test_a_capped_world_stands_still_while_others_play():
    log = []
    run(idle, lambda: Counter(log), seeds=[0, 2, 9], max_episode_steps=4, num_envs=2)
    assert [entry[2] for entry in log if entry[:2] == ("step", 0)] == [0, 1, 2, 3]


def test_a_dropped_result_is_freed_at_once():
    gc.disable()
    try:
        column = weakref.ref(run(wobble, "CartPole-v1", episodes=3).columns["steps"])
        assert column() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_memory_grows_with_episodes_and_not_with_steps():
    def peak(episodes, steps):
        tracemalloc.start()
        try:
            run(idle, "Pendulum-v1", episodes=episodes, num_envs=500, params={"max_episode_steps": steps})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    base = min(peak(500, 20), peak(500, 20))
    assert peak(500, 5000) < base + 50_000
    assert peak(200_000, 1) < base + 120 * 200_000
