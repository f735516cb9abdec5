"""``Normalize`` beside Gymnasium's wrapper, and beside NumPy's mean and variance of all that was seen."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import operant
from operant._utils.trees import tree_map
from operant.classic.cartpole import CartPole
from operant.wrappers import FrameStack, Normalize, freeze, get_statistics, set_statistics

from support import MODES, assert_same, play, random_actions

SAMPLES = Path(__file__).parent / "samples"


def moments(rows):
    """Of these rows and a ten-thousandth of one, whose mean is 0 and variance 1."""
    rows = np.concatenate(rows).astype(np.float64)
    count = len(rows) + 1e-4
    mean = rows.sum(axis=0) / count
    return count, mean, (((rows - mean) ** 2).sum(axis=0) + 1e-4 * (1 + mean**2)) / count


def standardized(values, rows):
    _, mean, variance = moments(rows)
    return (values - mean) / np.sqrt(variance + 1e-8)


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=2e-5)


def test_observations_equal_gymnasiums():
    ours, bare = (
        operant.make(env, 700, seed=0, autoreset_mode="NextStep") for env in (Normalize("CartPole-v1"), "CartPole-v1")
    )
    theirs = gymnasium.wrappers.vector.NormalizeObservation(bare)
    assert_close(ours.reset()[0], theirs.reset()[0])
    for actions in random_actions(bare.single_action_space, 60, 700):
        np.testing.assert_allclose(ours.step(actions)[0], theirs.step(actions)[0], rtol=1e-4, atol=1e-4)  # float32 sums


class Shifted(CartPole):
    def after_step(self, live):
        self.view("reward")[:] += self.view("x")

    def after_reset(self, restarted):
        self.view("x")[restarted] += 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env", ["CartPole-v1", Shifted])
def test_every_observation_and_return_counts_once(env, mode):
    envs, bare = (operant.make(each, 600, seed=0, autoreset_mode=mode) for each in (Normalize(env, gamma=0.9), env))
    seen, returns_seen, returns = [bare.reset()[0]], [], np.zeros(600)
    assert_close(envs.reset()[0], standardized(seen[0], seen))
    waiting = np.zeros(600, bool)
    for t, actions in enumerate(random_actions(bare.single_action_space, 40, 600)):
        ours, raw = (each.step_no_reset(actions) if mode == "Disabled" else each.step(actions) for each in (envs, bare))
        ended = raw[2] | raw[3]
        returns = 0.9 * returns + raw[1]
        returns_seen.append(returns[~waiting])
        seen.append({"SameStep": raw[4].get("final_obs"), "NextStep": raw[0], "Disabled": raw[0][~waiting]}[mode])
        assert_close(ours[0], standardized(raw[0], seen))
        np.testing.assert_allclose(ours[1], raw[1] / np.sqrt(moments(returns_seen)[2] + 1e-8), rtol=1e-5)
        assert_same(ours[2:4], raw[2:4])
        returns[ended] = 0
        if mode == "SameStep":
            assert_close(ours[4]["final_obs"], standardized(raw[4]["final_obs"], seen))
            seen.append(raw[0][ended])
            continue
        waiting = ended
        if mode == "Disabled" and t % 3 == 2:
            first = bare.reset_envs(ended)[0]
            seen.append(first[ended])
            assert_close(envs.reset_envs(ended)[0], standardized(first, seen))
            waiting = np.zeros(600, bool)
    stats = envs.episode_stats()
    assert stats == bare.episode_stats()
    assert stats[0] > 500


def test_each_agent_and_leaf_has_its_own(probes, games):
    envs, bare = (operant.make_multi(env, 40, seed=0) for env in (Normalize(probes.Duel), probes.Duel))
    seen = tree_map(lambda first: [first], bare.reset()[0])
    envs.reset()
    for actions in random_actions(bare.single_action_space, 3, 40):
        actions["chooser"] += 5
        ours, raw = envs.step(actions), bare.step(actions)
        for agent in raw[0]:
            seen[agent].append(raw[0][agent])
            assert_close(ours[0][agent], standardized(raw[0][agent], seen[agent]))
    assert get_statistics(envs)["return/chooser/mean"] == -get_statistics(envs)["return/pusher/mean"] != 0

    envs, bare = (operant.make(env, 200, seed=0) for env in (Normalize(games.Corridor), games.Corridor))
    ours, raw = envs.reset()[0], bare.reset()[0]
    assert ours in envs.observation_space
    assert envs.single_observation_space["image"] == Box(-np.inf, np.inf, (7, 3))
    assert_close(ours["image"], standardized(raw["image"], [raw["image"]]))
    assert_same(ours["side"], raw["side"])

    envs, bare = (operant.make_multi(env, 5) for env in (Normalize(games.TicTacToe), games.TicTacToe))
    assert_same(envs.reset()[0]["player_1"]["action_mask"], bare.reset()[0]["player_1"]["action_mask"])


def test_a_wide_observation():
    envs, bare = (
        operant.make(env, 30, seed=0) for env in (Normalize(FrameStack("Acrobot-v1", 17)), FrameStack("Acrobot-v1", 17))
    )
    seen = [bare.reset()[0]]
    envs.reset()
    for actions in random_actions(bare.single_action_space, 20, 30):
        seen.append(bare.step(actions)[0])
        np.testing.assert_allclose(envs.step(actions)[0], standardized(seen[-1], seen), rtol=1e-4, atol=1e-4)


def test_a_stack_keeps_frames_as_they_were_normalized():
    envs, single = (
        operant.make(env, 90, seed=0) for env in (FrameStack(Normalize("CartPole-v1"), 2), Normalize("CartPole-v1"))
    )
    last = single.reset()[0]
    envs.reset()
    for actions in random_actions(single.single_action_space, 30, 90):
        ours, (seen, rewards, terminated, _, info) = envs.step(actions), single.step(actions)
        assert_same([ours[1], ours[4]["final_obs"]], [rewards, np.stack([last, info["final_obs"]], axis=1)])
        assert_same(ours[0], np.stack([np.where(terminated[:, None], seen, last), seen], axis=1))
        last = seen


def test_one_side_alone_and_clipping():
    def results(env):
        envs = operant.make(env, 300, seed=0)
        envs.reset()
        return play(envs, random_actions(envs.single_action_space, 20, 300))[:2]

    raw, both = results("Pendulum-v1"), results(Normalize("Pendulum-v1"))
    assert_same(results(Normalize("Pendulum-v1", observations=False)), [raw[0], both[1]])
    assert_same(results(Normalize("Pendulum-v1", rewards=False)), [both[0], raw[1]])
    assert_same(results(Normalize("Pendulum-v1", clip=0.25)), [np.clip(part, -0.25, 0.25) for part in both])


def trained(worlds=100):
    envs = operant.make(Normalize("CartPole-v1"), worlds, seed=0)
    envs.reset()
    play(envs, random_actions(envs.single_action_space, 30, worlds))
    return envs


def test_frozen_statistics_stay_and_move_to_another_batch(tmp_path):
    envs = trained()
    freeze(envs)
    statistics = get_statistics(envs)
    np.savez(tmp_path / "statistics.npz", **statistics)
    other = operant.make(Normalize("CartPole-v1", statistics=np.load(tmp_path / "statistics.npz"), frozen=True), 3)
    single = gymnasium.wrappers.TimeLimit(operant.adapters.GymEnv(Normalize("CartPole-v1", frozen=True)), 9)
    set_statistics(single, statistics)
    first = envs.reset(seed=5)[0]
    assert_same([other.reset(seed=5)[0], single.reset(seed=5)[0]], [first[:3], first[0]])
    actions = random_actions(envs.single_action_space, 30, 100)
    assert_same(play(other, actions[:, :3]), [part[:, :3] for part in play(envs, actions)])
    assert_same(get_statistics(envs), statistics)
    freeze(envs, False)
    envs.step(actions[0])
    assert get_statistics(envs)["return/count"] == statistics["return/count"] + 100


def test_without_statistics_frozen_values_pass_through():
    envs, bare = (
        operant.make(env, 9, seed=0) for env in (Normalize("Pendulum-v1", clip=0.1, frozen=True), "Pendulum-v1")
    )
    assert_same(envs.reset()[0], bare.reset()[0])
    assert_same(envs.step(np.ones((9, 1)))[:2], bare.step(np.ones((9, 1)))[:2])


def test_stored_statistics_of_version_1():
    stored = dict(np.load(SAMPLES / "statistics-version-1.npz"))
    envs, bare = (
        operant.make(env, 4, seed=0)
        for env in (Normalize("CartPole-v1", statistics=stored, frozen=True), "CartPole-v1")
    )
    expected = (bare.reset()[0] - stored["observation/mean"]) / np.sqrt(stored["observation/variance"] + 1e-8)
    assert_close(envs.reset()[0], expected)
    assert stored["observation/count"] > 3000


@pytest.mark.parametrize("wild", [np.inf, np.nan])
def test_a_value_that_is_not_finite_does_not_spoil_the_statistics(wild):
    class Wild(CartPole):
        def after_step(self, live):
            if self.ticks()[0] == 2:
                self.view("reward")[0] = wild

    envs = operant.make(Normalize(Wild), 50, seed=0)
    envs.reset()
    rewards = play(envs, np.zeros((4, 50), int))[1]
    assert np.argwhere(~np.isfinite(rewards)).tolist() == [[1, 0]]
    assert all(np.isfinite(value).all() for value in get_statistics(envs).values())
    # The second step counts as the mean so far, and world 0's return starts again after it.
    returns = [np.ones(100), np.append(1, np.full(49, 2.9701)), np.append(1.99, np.full(49, 3.940399))]
    assert_close(get_statistics(envs)["return/mean"], moments(returns)[1])


def test_a_callback_that_raises_leaves_the_statistics():
    class Touchy(CartPole):
        raises = False

        def after_reset(self, restarted):
            if self.raises:
                raise KeyError

    envs, twin = (operant.make(Normalize(env), 4, seed=0, max_episode_steps=1) for env in (Touchy, CartPole))
    for each in envs, twin:
        each.reset()
        each.step([0] * 4)
    envs.engine.kernel.raises = True
    with pytest.raises(KeyError):
        envs.step([0] * 4)
    envs.engine.kernel.raises = False
    assert_same(envs.step([1] * 4)[:2], twin.step([1] * 4)[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version must be 1, but is 2"),
        ({"observation/mean": np.zeros(3)}, r"must have shape \(4,\), but has \(3,\)"),
        ({"return/variance": -1}, "return/variance is -1, but must be at least 0"),
        ({"return/count": 0}, "return/count is 0"),
        ({"return/mean": np.nan}, "finite"),
        ({"return/mean": "a"}, "must be a number"),
        ({"more": 1}, "must have the keys"),
    ],
)
def test_bad_statistics_change_nothing(change, message):
    envs = trained(5)
    bad, before = get_statistics(trained(6)) | change, envs.engine.get_state()
    with pytest.raises(operant.ArgumentError, match=message):
        set_statistics(envs, bad)
    assert_same(envs.engine.get_state(), before)
    with pytest.raises(operant.ConfigError, match=message):
        operant.make(Normalize("CartPole-v1", statistics=bad))


def test_what_cannot_be_normalized(games):
    with pytest.raises(operant.ArgumentError, match="made from Normalize"):
        freeze(operant.make("CartPole-v1"))
    with pytest.raises(operant.ConfigError, match="takes one Normalize"):
        operant.make(Normalize(FrameStack(Normalize("CartPole-v1"), 2)))
    with pytest.raises(operant.ConfigError, match="only discrete values"):
        operant.make(Normalize(games.Corridor, rewards=False), form="discrete")
