import functools
import pickle
import time
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from planning.search_tasks import Council, Gamble, Guess, Lock, RandomTask, Scripted, worlds

import operant
from operant import ArgumentError, ConfigError, StepError, TooLargeError
from operant.board import ConnectFour
from operant.engine.internal import layout_of
from operant.learning.internal import uniform_player
from operant.planning import MCTS
from operant.wrappers import ActionRepeat, FrameStack, Normalize

# Games.

LINES = 0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124


@functools.cache
def minimax(mine, theirs):
    """The result of each tic-tac-toe move for whoever makes it, and -2 for one that is illegal."""

    def result(after):
        if any(after & line == line for line in LINES):
            return 1
        return 0 if after | theirs == 0o777 else -max(minimax(theirs, after))

    return tuple(-2 if (mine | theirs) >> cell & 1 else result(mine | 1 << cell) for cell in range(9))


def perfect_moves(envs, rows, random):
    """Any of the best, so that every opening is played."""
    movers, pieces = envs.engine.field("to_play")[rows], envs.engine.field("pieces")[rows].tolist()
    results = np.array([minimax(own[mover], own[1 - mover]) for own, mover in zip(pieces, movers, strict=True)])
    return (results + random.random(results.shape)).argmax(axis=1)


def match(env, count, first, second):
    """The return of ``first``, which begins half of the games. Each player is a function of the batch and its rows."""
    envs = operant.make_multi(env, count, seed=0)
    envs.reset()
    sides, returns, live = np.arange(count) % 2, np.zeros(count), np.ones(count, bool)
    while live.any():
        actions, is_first = np.zeros(count, int), envs.engine.field("to_play") == sides
        for player, chosen in (first, is_first), (second, ~is_first):
            if len(rows := np.flatnonzero(chosen & live)):
                actions[rows] = player(envs, rows)
        _, rewards, terminated, truncated, _ = envs.step_no_reset(actions)
        assert not truncated[envs.agents[0]].any()  # as an illegal move would be
        returns += np.choose(sides, list(rewards.values()))
        live = ~terminated[envs.agents[0]]
    return returns


@pytest.mark.slow
def test_it_never_loses_tic_tac_toe_to_a_perfect_player():
    perfect = functools.partial(perfect_moves, random=np.random.default_rng(0))
    assert (match("TicTacToe-v3", 80, MCTS("TicTacToe-v3", seed=0).plan, perfect) == 0).all()


def flat_monte_carlo(envs, rows, playouts, random):
    """Shares the playouts equally among the columns, with nothing of the planner's."""
    copies = operant.make_multi(ConnectFour, len(rows) * playouts, seed=0)
    copies.copy_worlds(envs, np.repeat(rows, playouts), seed=int(random.integers(2**63)))
    movers = copies.engine.field("to_play").copy()
    copies.step_no_reset(np.arange(copies.num_envs) % 7)
    uniform_player(copies).play(41)
    returns = np.choose(movers, layout_of(copies.engine.kernel).internals["episode_return"].view.T)
    allowed = envs.engine.field("action_mask")[rows].any(axis=1)
    return np.where(allowed, returns.reshape(len(rows), -1, 7).sum(axis=1), -np.inf).argmax(axis=1)


@pytest.mark.slow
def test_it_beats_flat_monte_carlo_at_connect_four_with_as_many_playouts():
    flat = functools.partial(flat_monte_carlo, playouts=700, random=np.random.default_rng(0))
    returns = match(ConnectFour, 50, MCTS(ConnectFour, simulations=700, seed=0).plan, flat)
    assert returns.mean() > 2 * returns.std(ddof=1) / np.sqrt(len(returns))


def test_each_of_three_players_maximises_its_own_return():
    actions = MCTS(Council, simulations=1024, seed=0).plan(operant.BatchedEngine.from_env(Council, Council.GAMES))
    assert actions.tolist() == [Council.solve(game)[0] for game in range(Council.GAMES)]


# Chance.


def test_it_cannot_foresee_a_coin():
    engine, planner = worlds(Guess, 500), MCTS(Guess, simulations=16, seed=0)
    rewards = [engine.step_all(planner.plan(engine)).rewards for _ in range(4)]
    assert abs(np.mean(rewards) - 0.5) < 4 * 0.5 / np.sqrt(2000)


@pytest.mark.parametrize("env", ["Blackjack-v1", "FrozenLake-v1"])
def test_an_action_does_not_depend_on_the_worlds_own_stream(env):
    engine = operant.BatchedEngine.from_env(env, 40, seed=0)
    before = MCTS(env, simulations=16, seed=0).plan(engine)
    engine.copy_worlds(seed=1)
    np.testing.assert_array_equal(MCTS(env, simulations=16, seed=0).plan(engine), before)
    assert (MCTS(env, simulations=16, seed=1).plan(engine) != before).any()


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("shown", [False, True])
def test_it_acts_on_an_outcome_once_that_has_come_and_not_before(shown, continuous):
    engine = worlds(Gamble, 8, shown=shown, continuous=continuous)
    assert (MCTS(engine, simulations=16_384 if continuous else 512, seed=0).plan(engine) == shown).all()


@pytest.mark.parametrize("kept", ["field", "noise", "objects"])
def test_the_tree_grows_deep_wherever_the_state_is(kept):
    engine = worlds(Lock, 8, kept=kept)
    assert (MCTS(engine, seed=0).plan(engine) == 1).all()


@pytest.mark.parametrize("number", range(4))
def test_it_agrees_with_value_iteration_on_random_tasks(number):
    engine = worlds(RandomTask, 6, number=number)
    values, actions = engine.kernel.action_values(0.9), MCTS(engine, gamma=0.9, seed=number).plan(engine)
    regrets = values.max(axis=1) - values[np.arange(6), actions + 1]
    assert regrets.max() < 0.1  # where the rewards have a deviation of 1


@pytest.mark.slow
def test_it_agrees_with_value_iteration_on_frozen_lake():
    rules, values = gym.make("FrozenLake-v1").unwrapped.P, np.zeros((16, 4))
    for _ in range(100):
        best = values.max(axis=1)
        for state, action in np.ndindex(16, 4):
            values[state, action] = sum(p * (r + 0.9 * best[s] * (not end)) for p, s, r, end in rules[state][action])
    # Where the best action is worth a tenth more than any other.
    best, second = np.sort(values)[:, :-3:-1].T
    states = np.flatnonzero(best > 1.1 * second).repeat(2)
    assert len(states) >= 12
    engine = operant.BatchedEngine.from_env("FrozenLake-v1", len(states), seed=0)
    engine.set_field("state", states)
    actions = MCTS("FrozenLake-v1", simulations=16_384, gamma=0.9, seed=0).plan(engine)
    np.testing.assert_array_equal(actions, values[states].argmax(axis=1))


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, -1000)])
def test_rewards_may_be_on_any_scale(scale, offset):
    engine = worlds(Gamble, 8, scale=scale, offset=offset)
    assert (MCTS(engine, simulations=256, seed=0).plan(engine) == 1).all()


# Settings.


@pytest.mark.parametrize(
    ("settings", "action"),
    [({"horizon": 5}, 1), ({"horizon": 4}, 0), ({"gamma": 0.9}, 1), ({"gamma": 0.8}, 0), ({"max_depth": 2}, 0)],
)
def test_a_reward_out_of_reach_does_not_count(settings, action):
    assert (MCTS(Lock, simulations=256, seed=0, **settings).plan(worlds(Lock, 4)) == action).all()


def test_the_time_limit_is_the_end():
    engine = worlds(Lock, 4, max_episode_steps=4)
    assert (MCTS(Lock, simulations=256, seed=0, value=lambda rows: rows[:, 0]).plan(engine) == 0).all()


def test_max_root_actions_are_drawn_from_those_allowed():
    envs = operant.make_multi("TicTacToe-v3", 1000, seed=0)
    envs.reset()
    for cell in 0, 3, 1, 4:  # 2 wins, and four others are allowed
        envs.step(np.full(1000, cell))
    actions = MCTS(envs, simulations=16, max_root_actions=2, seed=0).plan(envs)
    assert set(actions) <= {2, 5, 6, 7, 8}
    assert abs(np.mean(actions == 2) - 0.4) < 4 * np.sqrt(0.4 * 0.6 / 1000)
    assert (MCTS(envs, simulations=16, seed=0).plan(envs) == 2).all()


@pytest.mark.parametrize("simulations", [1, 2, 5, 37])
def test_it_makes_exactly_as_many_simulations_as_asked(simulations):
    leaves = []
    planner = MCTS("Acrobot-v1", simulations=simulations, value=lambda rows: leaves.extend(rows) or rows[:, 0])
    planner.plan(operant.BatchedEngine.from_env("Acrobot-v1", 3))
    assert len(leaves) == (3 * simulations if simulations > 1 else 0)  # one leaves no choice


@pytest.mark.parametrize(("worth", "action"), [(0.9, 0), (1.1, 1)])
def test_a_value_is_discounted_and_does_not_follow_an_end(worth, action):
    planner = MCTS(Lock, simulations=8, max_depth=1, gamma=0.5, value=lambda rows: np.full(len(rows), worth))
    assert (planner.plan(worlds(Lock, 4)) == action).all()


def test_the_lowest_finite_value_rules_a_move_out():
    def value(observations):
        return np.where(observations[:, 1] > 0, np.finfo(float).min, 0)  # if the cart moves to the right

    engine = worlds("CartPole-v1", 12)
    assert not MCTS(engine, simulations=256, value=value, seed=0).plan(engine).any()


def test_in_a_game_of_two_the_value_is_the_movers():
    def holds_the_corner(observations):
        return observations["observation"][:, 2, 2] @ [1, -1]

    engine = operant.BatchedEngine.from_env("TicTacToe-v3", 4)
    for max_depth in 1, 2:
        assert (MCTS(engine, simulations=256, max_depth=max_depth, value=holds_the_corner).plan(engine) == 8).all()


def test_a_value_for_more_players_counts_on_from_the_mover():
    def exact(rows):
        rows = rows.astype(int).tolist()
        return [np.roll(Council.solve(game, moves, t)[1], -Council.ORDER[game, t]) for game, moves, t in rows]

    engine = operant.BatchedEngine.from_env(Council, Council.GAMES)
    actions = MCTS(Council, simulations=8, max_depth=1, value=exact).plan(engine)
    assert actions.tolist() == [Council.solve(game)[0] for game in range(Council.GAMES)]
    with pytest.raises(ArgumentError, match="a row of 3 numbers"):
        MCTS(Council, value=lambda rows: rows[:, 0]).plan(engine)


def test_a_policy_gives_its_value_for_the_agent_to_move():
    envs = operant.make_multi("TicTacToe-v3", 20, seed=0)
    envs.reset()
    spaces = envs.single_observation_space["player_1"], envs.single_action_space["player_1"]
    policy = operant.Policy(*spaces, agents=envs.agents, seed=0)

    def value(observations):
        movers = observations["observation"].sum(axis=(1, 2, 3)) % 2
        return policy.value(observations, agent=movers)

    actions = [MCTS(envs, simulations=32, value=each, seed=0).plan(envs) for each in (policy, value)]
    np.testing.assert_array_equal(*actions)


# Batches.


def midgames(count, env=ConnectFour):
    envs = operant.make_multi(env, count, seed=0)
    envs.reset()
    for columns in np.random.default_rng(0).integers(7, size=(5, count)):
        envs.step(columns)
    return envs


@pytest.mark.slow
@pytest.mark.parametrize("value", [None, lambda rows: rows["observation"][:, 4, :, 0] @ np.arange(7)])
def test_actions_do_not_depend_on_threads_memory_or_the_other_worlds(value):
    envs, settings = midgames(70), {"simulations": 100, "value": value, "seed": 3}
    planner = MCTS(ConnectFour, threads=1, **settings)
    actions = planner.plan(envs)
    assert len(set(actions)) > 3
    for other in {"threads": 3}, {"max_memory": 3 * planner.tree_bytes}, {"max_memory": planner.tree_bytes}:
        np.testing.assert_array_equal(MCTS(ConnectFour, **settings, **other).plan(envs), actions)
    np.testing.assert_array_equal(MCTS(ConnectFour, **settings).plan(envs, [66, 2, 40]), actions[[66, 2, 40]])

    planner.reset(seed=list(range(70)))
    actions, few = planner.plan(envs), midgames(5)
    few.copy_worlds(envs, [9, 8, 7, 6, 5])
    planner.reset(seed=[9, 8, 7, 6, 5])
    np.testing.assert_array_equal(planner.plan(few), actions[9:4:-1])


@pytest.mark.slow
def test_actions_do_not_depend_on_where_tiles_end():
    def actions(tile_size):
        engine = worlds(Gamble, 20, tile_size=tile_size)
        return MCTS(engine, simulations=24, threads=2, seed=0).plan(engine).tolist()

    assert actions(512) == actions(3) == actions(6)
    assert len(set(actions(512))) == 2


def test_planning_leaves_the_worlds_alone_and_copes_with_those_that_have_ended():
    envs = operant.make_multi(ConnectFour, 2, seed=0)
    envs.reset()
    for columns in [0, 0], [1, 1], [0, 0], [1, 1], [0, 0], [1, 1], [0, 6]:
        envs.step_no_reset(np.array(columns))
    before = pickle.dumps(envs.engine.get_state())
    actions = MCTS(ConnectFour, simulations=64).plan(envs)
    assert 0 <= actions[0] < 7 and actions[1] == 1
    assert pickle.dumps(envs.engine.get_state()) == before


def test_wrappers_of_observations_and_rewards_change_no_action():
    def actions(env):
        envs = operant.make(env, 16, seed=0)
        envs.reset(seed=0)
        for _ in range(3):
            envs.step(np.arange(16) % 2)
        return MCTS(env, simulations=32, seed=0).plan(envs).tolist()

    assert actions("CartPole-v1") == actions(Normalize(FrameStack("CartPole-v1", 3)))


def test_it_plans_with_repeated_actions():
    """Round the cliff by the walls: 11 steps up, 11 to the right, and 3 down."""
    env = ActionRepeat("CliffWalking-v1", 11)
    envs, planner = operant.make(env, 1, seed=0), MCTS(env, horizon=4, simulations=512, seed=0)
    envs.reset(seed=0)
    assert sum(envs.step_no_reset(planner.plan(envs))[1][0] for _ in range(4)) == -25


@pytest.mark.slow
def test_it_keeps_a_pole_away_from_the_edge_of_a_fall():
    result = operant.run(MCTS("CartPole-v1", seed=0), "CartPole-v1", operant.RunOptions(max_episode_steps=130))
    assert result.mean_reward == 130


@pytest.mark.parametrize("env", ["TicTacToe-v3", "MPE-Simple-v3"])
def test_an_engine_with_named_agents_takes_a_plan_as_it_is(env):
    engine, twin = worlds(env, 2), worlds(env, 2)
    actions = MCTS(env, simulations=4, seed=0).plan(engine)
    engine.step_all(actions)
    twin.step_all(dict.fromkeys(layout_of(twin.kernel).agents, actions))
    np.testing.assert_equal(engine.get_state(), twin.get_state())


def test_a_pickled_planner_goes_on_alike():
    envs, planner = midgames(20), MCTS(ConnectFour, simulations=16, seed=0)
    first = planner.plan(envs)
    twin = pickle.loads(pickle.dumps(planner))
    np.testing.assert_array_equal(second := twin.plan(envs), planner.plan(envs))
    assert (first != second).any()


# Refusals.


@pytest.mark.slow
def test_the_trees_keep_within_max_memory():
    envs, most = midgames(16), 3 * MCTS(ConnectFour).tree_bytes
    planner = MCTS(ConnectFour, max_memory=most)
    tracemalloc.start()
    try:
        planner.plan(envs)
        assert most < tracemalloc.get_traced_memory()[1] < most + planner.tree_bytes  # its copies are extra
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"simulations": 10**7}, "10,000,000 simulations of ConnectFour .* max_memory is 1,073,741,824"),
        ({"simulations": 2**63 - 1}, "max_memory is"),
        ({"max_memory": 1000}, "max_memory is 1,000"),
        ({"simulations": 10**15, "max_memory": 2**63 - 1}, "this process may use"),
    ],
)
def test_a_tree_that_is_too_large_is_refused_at_once(settings, message):
    began = time.process_time()
    with pytest.raises(TooLargeError, match=message):
        MCTS(ConnectFour, **settings)
    assert time.process_time() - began < 1


@pytest.mark.parametrize("name", ["simulations", "horizon", "max_depth", "max_root_actions", "max_memory"])
@pytest.mark.parametrize("value", [0, 2.5, True, "3"])
def test_counts_are_checked(name, value):
    with pytest.raises(ConfigError, match=f"{name} must be an integer"):
        MCTS(ConnectFour, **{name: value})


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (ConnectFour, {"exploration": -1}, "exploration must be"),
        (ConnectFour, {"exploration": np.nan}, "exploration must be"),
        ("Pendulum-v1", {}, "needs Discrete actions, but Pendulum takes Box"),
        ("MPE-SimpleSpread-v4", {}, "players who take turns, but .* act at once"),
    ],
)
def test_what_it_cannot_search_is_refused(env, settings, message):
    with pytest.raises(ConfigError, match=message):
        MCTS(env, **settings)


@pytest.mark.parametrize(
    ("value", "message"),
    [(lambda rows: [0.0], "a number for each of"), (lambda rows: rows[:, 0] - np.inf, "must be finite")],
)
def test_a_bad_value_is_refused(value, message):
    with pytest.raises(ArgumentError, match=message):
        MCTS(Lock, value=value).plan(worlds(Lock, 2))


class Flawed(Scripted):
    """A world that is ``bad`` goes wrong in its second step."""

    def __init__(self, num_worlds, fault):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=3)
        self.state("bad", np.intc)
        self.fault = fault

    def play(self, t, action, draw):
        wrong = (t == 1) & (self.view("bad") == 1)
        if self.fault == "raises" and wrong.any():
            raise ZeroDivisionError
        if self.fault == "fails" and wrong.any():
            self.fail_with(int(wrong.argmax()), OSError("out of coins"))
        return np.where(wrong & (self.fault == "nan"), np.nan, action), False


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("fails", StepError, "world 2: .*out of coins"),
        ("nan", StepError, "world 2: .* not finite"),
        ("raises", ZeroDivisionError, None),
    ],
)
def test_a_fault_in_a_simulation_is_raised_and_the_planner_goes_on(fault, error, message):
    engine = worlds(Flawed, 3, fault=fault)
    engine.set_field("bad", [0, 0, 1])
    planner = MCTS(engine, simulations=64)
    with pytest.raises(error, match=message):
        planner.plan(engine, [1, 2])
    assert planner.plan(engine, [0, 1]).tolist() == [1, 1]
