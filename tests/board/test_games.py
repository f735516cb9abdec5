"""Both games beside PettingZoo's, which are only run and never read."""

import copy
import importlib
from collections import Counter

import numpy as np
import pytest
from pettingzoo.test import api_test

import operant

from support import assert_same

GAMES = {"ConnectFour-v3": "connect_four_v3", "TicTacToe-v3": "tictactoe_v3"}
each_game = pytest.mark.parametrize("name", GAMES)


def reference_of(name):
    return importlib.import_module(f"pettingzoo.classic.{GAMES[name]}").env()


def assert_alike(env, reference):
    for attribute in "agents", "agent_selection", "rewards", "terminations", "truncations", "infos":
        if env.agents or attribute != "agent_selection":
            assert getattr(env, attribute) == getattr(reference, attribute), attribute
    if env.agents:
        assert env.last(False) == reference.last(False)
        for agent in env.possible_agents:
            assert_same(env.observe(agent), reference.observe(agent))


def lines_of(plane, length):
    """The directions in which this player has a line."""
    cells = set(map(tuple, np.argwhere(plane).tolist()))
    ways = {"row": (0, 1), "column": (1, 0), "diagonal": (1, 1), "antidiagonal": (1, -1)}
    return [
        way
        for way, (down, right) in ways.items()
        if any(all((row + k * down, column + k * right) in cells for k in range(length)) for row, column in cells)
    ]


def long_games(name, count=40_000):
    """The moves of a few random games that fill the board, which few do in Connect Four: draws, and late wins."""
    games, rng, moves = operant.make_multi(name, count), np.random.default_rng(0), []
    _, info = games.reset()
    cells = np.prod(games.single_observation_space[games.agents[0]]["observation"].shape[:2])
    for _ in range(cells):
        legal = info["action_mask"][np.arange(count), info["to_play"]]
        moves.append((legal + rng.random(legal.shape)).argmax(axis=1))
        _, rewards, _, _, info = games.step_no_reset(moves[-1])
    full, won = games.engine.kernel.ticks() == cells, rewards[games.agents[0]] != 0
    return [*np.transpose(moves)[full & won][:5], *np.transpose(moves)[full & ~won][:5]]


@pytest.mark.slow
@each_game
def test_every_move_equals_pettingzoos(name):
    env, reference, rng, counts = operant.aec_env(name), reference_of(name), np.random.default_rng(0), Counter()
    assert env.possible_agents == reference.possible_agents
    for agent in env.possible_agents:
        assert env.observation_space(agent) == reference.observation_space(agent)
        assert env.action_space(agent) == reference.action_space(agent)
    for script in [*long_games(name), *[None] * 200]:
        env.reset(), reference.reset()
        assert_alike(env, reference)
        for number, agent in enumerate(env.agent_iter()):
            seen, _, terminated, truncated, _ = env.last()
            if terminated or truncated:
                action = None
            elif script is not None:
                action = int(script[number])
            else:
                weights = seen["action_mask"] + 0.15
                action = int(rng.choice(len(weights), p=weights / weights.sum()))
            env.step(action), reference.step(action)
            assert_alike(env, reference)
            if action is not None and env.terminations[agent]:
                board, reward = env.observe(agent)["observation"], env.rewards[agent]
                lines = lines_of(board[..., 0], 4 if len(board) == 6 else 3)
                assert bool(lines) == (reward == 1)
                counts.update([*lines, (agent, reward), ("full", reward) if board.any(axis=2).all() else "other"])
    outcomes = [(agent, reward) for agent in env.possible_agents for reward in (1, -1)]
    for event in "row", "column", "diagonal", "antidiagonal", ("full", 0), ("full", 1), *outcomes:
        assert counts[event] >= 3, counts


@pytest.mark.slow
def test_the_whole_tree_of_tic_tac_toe():
    """Its 255,168 games end in 131,184 wins for the first player, 77,904 for the second and 46,080 draws."""
    pieces, ends = np.zeros((1, 2), np.uint64), Counter()
    for move in range(9):
        games = operant.make_multi("TicTacToe-v3", 9 * len(pieces), autoreset_mode="Disabled")
        games.reset()
        games.engine.set_field("pieces", pieces.repeat(9, axis=0))
        games.engine.set_field("to_play", move % 2)
        _, rewards, terminated, truncated, _ = games.step(np.tile(np.arange(9), len(pieces)))
        over, illegal = terminated["player_1"], truncated["player_1"]
        assert illegal.sum() == move * len(pieces)
        ends.update(rewards["player_1"][over & ~illegal].tolist())
        pieces = games.engine.field("pieces")[~over]
    assert ends == {1: 131_184, -1: 77_904, 0: 46_080} and not len(pieces)


@pytest.mark.slow
@each_game
def test_a_batch_plays_as_single_games_do(name):
    games, rng = operant.make_multi(name, 70), np.random.default_rng(1)
    singles = [operant.parallel_env(name) for _ in range(70)]
    games.reset(), [env.reset() for env in singles]
    truncations = 0
    for _ in range(40):
        actions = rng.integers(games.single_action_space[games.agents[0]].n, size=70)
        observations, *results, info = games.step(actions)
        for k, env in enumerate(singles):
            last, *own, _ = env.step(dict.fromkeys(env.agents, actions[k]))
            assert own == [{agent: values[k] for agent, values in result.items()} for result in results]
            first = last if env.agents else env.reset()[0]
            for batch, single in (info["final_obs"], last), (observations, first):
                assert_same({agent: {key: batch[agent][key][k] for key in batch[agent]} for agent in batch}, single)
        truncations += results[2][games.agents[0]].sum()
    assert truncations > 10


@each_game
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pettingzoos_checks(name):
    api_test(operant.aec_env(name, render_mode="rgb_array"), num_cycles=200)


@each_game
def test_a_refused_action_changes_nothing(name):
    env = operant.aec_env(name)
    env.reset()
    env.step(0)
    twin = copy.deepcopy(env)
    for action in -1, 9, None, 1.5:
        with pytest.raises(operant.ArgumentError):
            env.step(action)
        assert_alike(env, twin)
    while not env.terminations[env.agent_selection]:
        env.step(0)
    with pytest.raises(ValueError, match="must be None"):
        env.step(1)


@pytest.mark.parametrize(
    ("pieces", "message"),
    [([1 << 35, 1 << 35], "both players on one cell"), ([1, 0], "above an empty cell"), ([1 << 42, 0], "at most")],
)
def test_an_impossible_position_is_refused(pieces, message):
    games = operant.make_multi("ConnectFour-v3", 2)
    with pytest.raises(operant.ArgumentError, match=message):
        games.engine.set_field("pieces", pieces, mask=[1])
    assert not games.engine.field("pieces").any()


@each_game
def test_each_move_shows_in_the_frame_and_the_state(name):
    env, frames = operant.aec_env(name, render_mode="rgb_array"), set()
    env.reset()
    for action in range(4):
        frames.add(env.render().tobytes())
        env.step(action)
        first = env.observe(env.possible_agents[0])["observation"]
        assert env.state().tolist() == [*first.ravel(), (action + 1) % 2]
    assert len(frames) == 4
