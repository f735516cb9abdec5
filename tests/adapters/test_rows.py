import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from python_envs import Late, Musical, Trouble, cartpole

import operant

from support import assert_same


@pytest.mark.parametrize("env", ["CartPole-v1", cartpole])
def test_one_agent_is_just_its_batch(env):
    rows, plain = (
        operant.AgentRows(env, 5, seed=3),
        (operant.emulate if callable(env) else operant.make)(env, 5, seed=3),
    )
    assert_same(rows.reset(), plain.reset())
    found, wanted = [], []
    for actions in np.random.default_rng(0).integers(2, size=(60, 5)):
        found.append(rows.step(actions))
        observations, rewards, *rest = plain.step(actions)
        wanted.append((observations, np.float32(rewards), *rest))
    assert_same(found, wanted)
    assert rows.acting.all() and rows.episode_stats() == plain.episode_stats()


def test_a_native_agent_that_leaves_is_padding_until_its_world_restarts(probes):
    rows, plain = operant.AgentRows(probes.Party, 7, seed=1), operant.make_multi(probes.Party, 7, seed=1)
    assert_same(rows.reset()[0], np.concatenate(list(plain.reset()[0].values())))
    gone, out = np.zeros((3, 7), bool), np.zeros((21, 3), np.float32)
    for leaving in np.random.default_rng(0).random((50, 3, 7)) < 0.25:
        *found, info = rows.step(leaving.ravel(), out=out)
        *by_agent, plain_info = plain.step(leaving.T)
        observations, rewards, _, truncated, finals = (
            np.stack(list(part.values())) for part in (*by_agent, plain_info["final_obs"])
        )
        away = (gone | leaving) & ~plain_info["_final_obs"]
        observations[away] = finals[gone] = 0
        wanted = observations, rewards, gone | leaving, truncated & ~gone, finals, ~away
        assert_same([*found, info["final_obs"], rows.acting], [np.concatenate(part) for part in wanted])
        assert found[0] is out
        gone = away


@pytest.mark.parametrize("spelling", ["reset_envs", "option"])
def test_resetting_some_worlds_brings_back_only_their_agents(probes, spelling):
    rows, mask = operant.AgentRows(probes.Party, 2), np.array([False, True])
    rows.reset()
    before = rows.step([0, 0, 1, 1, 0, 0])[0]
    after = (rows.reset_envs(mask) if spelling == "reset_envs" else rows.reset(options={"reset_mask": mask}))[0]
    assert rows.acting.tolist() == after.any(axis=1).tolist() == [1, 1, 0, 1, 1, 1]
    assert (before == after).all(axis=1).tolist() == [1, 0] * 3


@pytest.mark.parametrize(
    ("game", "seen", "paid"),
    [
        (Musical, [[10, 20, 30], [11, 0, 31], [12, 0, 0], [10, 20, 30]], [[1, 2, 3], [1, 0, 3], [1, 0, 0]]),
        (Late, [[10, 0, 0], [11, 0, 31], [12, 0, 0], [10, 0, 0]], [[1, 0, 0], [1, 0, 3], [1, 0, 0]]),
    ],
)
def test_a_pettingzoo_game(game, seen, paid):
    rows = operant.AgentRows(game, 2)
    observations = rows.reset()[0]
    for t, wanted in enumerate(np.repeat(seen, 2, axis=1)):
        assert_same([observations[:, 0], acted := rows.acting], [np.float32(wanted), wanted > 0])
        observations, rewards, terminated, truncated, _ = rows.step(np.ones(6))
        assert rewards[::2].tolist() == paid[t % 3]
        assert terminated[~acted].all() and not truncated[~acted].any()


def test_unlike_agents_have_their_own_columns(probes):
    rows = operant.AgentRows(probes.Duel, 2)
    assert rows.agents == ["chooser", "pusher"]
    assert rows.single_action_space == Box(np.float32([5, -1, -1]), np.float32([7, 1, 1]))
    rows.reset()
    observations, rewards, *_, info = rows.step([[5.4, 9, 9], [80, 9, 9], [0, 0.25, 0.5], [0, -1, 1]])
    assert observations.tolist() == info["final_obs"].tolist() == [[0.25, 0.5, 0], [-1, 1, 0], [0, 0, 5], [0, 0, 7]]
    assert all(row in rows.single_observation_space for row in observations)
    assert rewards.tolist() == [0.25, -1, -0.25, 1]


@pytest.mark.parametrize(
    ("own", "plain", "given", "taken"),
    [
        (Discrete(3, start=-1), Discrete(3), 0, [-1]),
        (MultiBinary(2), MultiDiscrete([2, 2]), [1, 0], [1, 0]),
        (MultiDiscrete([[2], [3]], start=[[4], [5]]), MultiDiscrete([2, 3]), [1, 2], [5, 7]),
        (Box(-1, 1, (2, 1)), Box(-1, 1, (2,)), [0.5, 3], [0.5, 3]),
        (Box(-1, 1, ()), Box(-1, 1, (1,)), [0.5], [0.5]),
        (Box(2, 9, (1,), np.int32), Box(2, 9, (1,)), [3.8], [4]),
    ],
)
def test_every_action_space_has_a_plain_form(probes, own, plain, given, taken):
    rows = operant.AgentRows(probes.Echo, 2, space=own)
    assert rows.single_action_space == plain
    rows.reset()
    assert rows.step([given] * 2)[0].tolist() == [taken] * 2
    with pytest.raises(operant.ArgumentError, match=r"actions\[1.* is nan"):
        rows.step([given, np.full(np.shape(given), np.nan)])
    assert rows.envs.engine.world_tick(0) == 1


def test_a_refused_step_moves_nothing(probes):
    rows = operant.AgentRows(probes.Party, 2)
    rows.reset()
    with pytest.raises(operant.ArgumentError, match=r"shape \(6,\), one row for each agent .* is \(3, 2\)"):
        rows.step(np.ones((3, 2)))
    with pytest.raises(operant.ArgumentError, match=r"actions\['ada'\]\[0\] is 2"):
        rows.step([1, 1, 1, 1, 2, 1])
    with pytest.raises(operant.ArgumentError, match=r"out must have shape \(6, 3\)"):
        rows.step([1] * 6, out=np.zeros((2, 3), np.float32))
    assert rows.acting.all() and rows.envs.engine.world_tick(0) == 0


def test_a_failure_carries_the_other_rows_results():
    rows = operant.AgentRows(Trouble, 2)
    rows.reset()
    with pytest.raises(operant.StepError) as caught:
        rows.step([0, 1])
    assert_same(caught.value.result[1], np.float32([1, 0]))


def test_what_it_cannot_take():
    made = operant.make("CartPole-v1", 3)
    assert operant.AgentRows(made).envs is made and operant.AgentRows([cartpole] * 2).num_rows == 2
    for arguments, message in [
        ({"env": made, "num_envs": 4}, "already made, so it cannot take num_envs=4"),
        ({"env": made, "seed": 4}, "already made, so it cannot take seed"),
        ({"env": "CartPole-v1", "autoreset_mode": "NextStep"}, "takes no autoreset_mode"),
        ({"env": gym.make("CartPole-v1")}, "pass a function that makes it"),
    ]:
        with pytest.raises(operant.ConfigError, match=message):
            operant.AgentRows(**arguments)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["dict", "tuple", "nested", "discrete"])
def test_native_observations_are_packed_as_emulated_ones_are(games, form):
    ours = operant.AgentRows(games.Corridor, 50, form=form)
    theirs = operant.AgentRows(lambda: operant.adapters.GymEnv(games.Corridor, form=form), 50)
    plain, seeds = operant.make(games.Corridor, 50, form=form), list(range(50))
    assert ours.single_observation_space == theirs.single_observation_space
    assert_same(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0])
    plain.reset(seed=seeds)
    out = np.empty((50, *ours.single_observation_space.shape), ours.single_observation_space.dtype)
    for actions in np.random.default_rng(0).integers(0, 2, (12, 50)):
        out.fill(99)  # which must not show through the gaps between leaves
        found, wanted = ours.step(actions, out), theirs.step(actions)
        assert_same([*found[:4], found[4]["final_obs"]], [*wanted[:4], wanted[4]["final_obs"]])
        assert_same(ours.unpack(out), plain.step(actions)[0])
    ours.close()
    with pytest.raises(operant.ClosedError):
        ours.step(actions)


@pytest.mark.parametrize("name", ["TicTacToe", "Relay"])
def test_a_row_that_waits_for_its_turn_still_sees_and_earns(games, name):
    rows, plain = (make(getattr(games, name), 20, seed=1) for make in (operant.AgentRows, operant.make_multi))
    rows.reset()
    info = plain.reset()[1]
    rows.single_action_space.seed(0)
    for _ in range(16):
        assert_same(rows.acting.reshape(-1, 20), np.arange(len(rows.agents))[:, None] == info["to_play"])
        actions = np.array([rows.single_action_space.sample() for _ in range(rows.num_rows)])
        observations, rewards, *_ = rows.step(actions)
        seen, earned, _, _, info = plain.step(dict(zip(rows.agents, np.split(actions, len(rows.agents)), strict=True)))
        assert_same(rewards, np.concatenate(list(earned.values())))
        for share, agent in zip(np.split(observations, len(rows.agents)), rows.agents, strict=True):
            if agent != "b":  # who leaves, and is padding from then on
                assert_same(rows.unpack(share), seen[agent])
        if name == "Relay":
            assert_same(rows.playing[20:40], plain.engine.field("steps") < 4)


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "TicTacToe-v3", "MPE-SimpleSpeakerListener-v4"])
def test_a_copy_continues_bit_for_bit(name):
    rows = operant.AgentRows(name, 4)
    actions = gym.vector.utils.batch_space(rows.single_action_space, rows.num_rows)
    rows.reset(seed=0)
    rows.step(actions.sample())
    copies = pickle.loads(pickle.dumps(rows)), copy.deepcopy(rows)
    for _ in range(30):
        chosen = actions.sample()
        wanted = rows.step(chosen), rows.acting
        for other in copies:
            assert_same((other.step(chosen), other.acting), wanted)
