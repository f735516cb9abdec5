"""Games of turns, and the global state, in a batch."""

import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import operant
from operant import ArgumentError, ConfigError, ObserveError
from operant.engine.internal import Mode, Outputs, RandomActions, scheduler_of

from support import MODES, assert_same


def relay(games, worlds=100, **arguments):
    envs = operant.make_multi(games.Relay, worlds, seed=3, **arguments)
    return envs, envs.reset()[1]["to_play"]


@pytest.mark.parametrize("mode", MODES)
def test_only_the_movers_action_counts_in_any_form(games, mode):
    (noisy, to_play), (plain, _), (stacked, _) = (relay(games, autoreset_mode=mode) for _ in range(3))
    rng, total = np.random.default_rng(0), np.zeros(100, np.float32)
    for _ in range(6):
        moves = rng.integers(1, 9, (100, 2)).astype(np.float32)
        actions = {agent: np.where(to_play[:, None] == k, moves, np.nan) for k, agent in enumerate("abc")}
        result = noisy.step(actions)
        assert_same(result, plain.step(moves))
        assert_same(result, stacked.step(np.stack(list(actions.values()), axis=1)))
        total, to_play = total + moves.sum(axis=1), result[4]["to_play"]
        assert_same([noisy.engine.field("total"), noisy.engine.field("to_play")], [total, to_play])


def test_an_engine_takes_the_movers_actions_too(games):
    plain, stacked, by_agent = (relay(games, 3)[0].engine for _ in range(3))
    for moves in np.random.default_rng(0).integers(1, 9, (3, 3, 2)).astype(np.float32):
        plain.step_all(moves.tolist())
        stacked.step_all(np.stack([moves] * 3, axis=1))
        by_agent.step_all(dict.fromkeys("abc", moves))
        assert_same([plain.get_state(), stacked.get_state()], [by_agent.get_state()] * 2)
    assert plain.field("total").all()


def test_a_movers_bad_action_is_refused_by_its_place(games):
    envs = operant.make_multi(games.TicTacToe, 60)
    envs.reset()
    envs.step({"player_1": np.zeros(60, int)})
    envs.reset_envs([55])
    before = envs.engine.get_state()
    with pytest.raises(ArgumentError, match=r"actions\['player_1'\]\[55\] is -1"):
        envs.step({"player_1": np.full(60, -1), "player_2": np.ones(60, int)})
    with pytest.raises(ArgumentError, match="the turn of 'player_1' in world 55"):
        envs.step({"player_2": np.ones(60, int)})
    with pytest.raises(ArgumentError, match="must have the keys"):
        envs.step(dict.fromkeys(["player_1", "player_2", "player_3"], np.ones(60, int)))
    with pytest.raises(ArgumentError, match="to_play is 2"):
        envs.engine.set_field("to_play", 2)
    assert_same(envs.engine.get_state(), before)


def test_random_play_leaves_the_waiting_agents_out(games):
    envs, to_play = relay(games)
    scheduler = scheduler_of(envs.engine)
    with scheduler:
        scheduler.run_ahead(RandomActions(scheduler.layout), Outputs(scheduler.layout, {}), Mode.SAME_STEP)
    assert_same(envs.engine.kernel.view("action").all(axis=2), to_play[:, None] == np.arange(3))
    assert 2 <= envs.engine.field("total").min() < envs.engine.field("total").max() <= 4


def test_turns_need_several_agents():
    with pytest.raises(ConfigError, match="turns need a dict of action spaces"):
        operant.Kernel(1, Discrete(2)).turns()


def test_the_global_state_follows_the_worlds_and_is_the_callers(games):
    envs = operant.make_multi(games.TicTacToe, 2)
    with pytest.raises(operant.ResetNeededError):
        envs.state()
    envs.reset()
    empty = envs.state()
    envs.step([4, 0])
    wanted = np.float32([[0, 0, 0, 0, 1, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 0, 0, 0, 1]])
    assert_same([envs.state(), pickle.loads(pickle.dumps(envs)).state(), empty], [wanted, wanted, 0 * wanted])
    assert envs.single_state_space == Box(0, np.float32([2] * 9 + [1])) and wanted in envs.state_space
    envs.close()
    with pytest.raises(operant.ClosedError):
        envs.state()


def test_a_global_state_may_be_nested_and_has_every_agents_rows(games):
    class Stated(games.TicTacToe):
        def __init__(self, num_worlds, entry):
            super().__init__(num_worlds, mask_in_observation=False)
            self.global_state(entry)

    flat, nested = (operant.make_multi(Stated, 3, entry=e) for e in ("planes", {"all": "planes", "who": "to_play"}))
    for envs in flat, nested:
        envs.reset()
        observations, *_ = envs.step([1, 2, 3])
    joined = np.hstack(list(observations.values()))
    assert_same(flat.state(), joined)
    assert nested.single_state_space == Dict({"all": Box(0, 1, (2, 3, 3, 2), np.int8), "who": Discrete(2)})
    assert_same(nested.state(), {"all": np.int8(joined).reshape(3, 2, 3, 3, 2), "who": np.ones(3, np.int64)})
    with pytest.raises(ObserveError, match="unknown field 'plane'"):
        operant.make_multi(Stated, entry="plane")
