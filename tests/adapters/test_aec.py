import importlib
import pickle

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test
from pettingzoo.test.state_test import state_test
from pettingzoo.utils import parallel_to_aec
from python_envs import Musical

import operant
from operant import ArgumentError, ResetNeededError

from support import ROOT, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture
def kernels(games, probes):
    return vars(probes) | vars(games)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("TicTacToe", {}),
        ("TicTacToe", {"mask_in_observation": False}),
        ("Relay", {}),
        ("Party", {}),
        ("Corridor", {}),
        ("Corridor", {"form": "discrete"}),
    ],
)
def test_pettingzoos_own_checks(kernels, name, arguments):
    aec, parallel = (
        lambda make=make: make(kernels[name], **arguments) for make in (operant.aec_env, operant.parallel_env)
    )
    api_test(aec(), num_cycles=50)
    seed_test(aec)
    state_test(aec(), parallel())
    parallel_api_test(parallel(), num_cycles=50)
    parallel_seed_test(parallel)


def play_both(ours, theirs, episodes, with_infos):
    rng = np.random.default_rng(0)
    for seed in range(episodes):
        ours.reset(seed=seed)
        theirs.reset(seed=seed)
        for agent, wanted in zip(ours.agent_iter(), theirs.agent_iter(), strict=True):
            assert (agent, ours.rewards, sorted(ours.agents)) == (wanted, theirs.rewards, sorted(theirs.agents))
            observation, reward, terminated, truncated, info = ours.last()
            assert (reward, terminated, truncated) == theirs.last()[1:4]
            # Once one agent has left a finished game, PettingZoo shows the other moves that it cannot make.
            for each in ours.agents if ours.agents == ours.possible_agents else ():
                assert_same(ours.observe(each), theirs.observe(each))
            if with_infos:
                assert_same(info, theirs.last()[4])
            mask = observation["action_mask"] if isinstance(observation, dict) else None
            ours.action_space(agent).seed(int(rng.integers(2**31)))
            action = None if terminated or truncated else ours.action_space(agent).sample(mask)
            ours.step(action)
            theirs.step(action)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tictactoe", "connect_four"])
def test_a_board_game_equals_pettingzoos(games, name):
    kernel = games.TicTacToe if name == "tictactoe" else operant.load_kernel(ROOT / "examples/connect_four.pyx")
    ours, theirs = operant.aec_env(kernel), importlib.import_module(f"pettingzoo.classic.{name}_v3").env()
    assert ours.observation_spaces == {agent: theirs.observation_space(agent) for agent in theirs.possible_agents}
    play_both(ours, theirs, 60, with_infos=False)


def test_agents_that_move_together_are_asked_in_order(probes):
    play_both(operant.aec_env(probes.Duel), parallel_to_aec(operant.parallel_env(probes.Duel)), 2, with_infos=True)


def test_a_python_game_passes_too():
    api_test(operant.aec_env(Musical), num_cycles=50)


def test_rewards_add_up_between_an_agents_turns(games):
    env = operant.aec_env(games.Relay)
    for seed in range(10):
        env.reset(seed=seed)
        earned, left = dict.fromkeys("abc", 0), []
        for agent in env.agent_iter():
            _, reward, terminated, truncated, info = env.last()
            earned[agent] += reward
            if terminated or truncated:
                left.append((agent, terminated, env.engine.world_tick(0)))
            else:
                assert agent == "abc"[env.engine.field("to_play")[0]] and info == {}
            env.step(None if terminated or truncated else [1, 1])
        assert earned == {"a": 28, "b": 2 * 10, "c": 3 * 28}
        assert sorted(left) == [("a", False, 7), ("b", True, 4), ("c", False, 7)]


def test_the_turn_of_an_agent_that_has_left_is_passed(games):
    class InOrder(games.Relay):
        def after_step(self, live):
            self.view("to_play")[:] = self.view("steps") % 3  # so step 5 is that of b, who leaves in step 4

    env, seen = operant.aec_env(InOrder), []
    env.reset(seed=0)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        seen.append((agent, reward))
        env.step(None if terminated or truncated else [1, 1])
    assert seen[4:6] == [("b", 2 * (2 + 3 + 4)), ("c", 3 * (3 + 4 + 5))]


@pytest.mark.parametrize("name", ["TicTacToe", "Party"])
def test_a_refused_step_changes_nothing_and_a_copy_goes_on(kernels, name):
    env = operant.aec_env(kernels[name])
    for call in env.last, lambda: env.step(0), lambda: env.observe(env.possible_agents[0]):
        with pytest.raises(ResetNeededError):
            call()
    env.reset(seed=0)
    env.step(0)
    copy = pickle.loads(pickle.dumps(env))
    for bad in 9, None, [0, 0]:
        with pytest.raises((ArgumentError, TypeError), match=env.agent_selection):
            env.step(bad)
    for agent in env.agent_iter(40):
        assert agent == copy.agent_selection
        assert_same(env.last(), copy.last())
        if ended := env.terminations[agent] or env.truncations[agent]:
            with pytest.raises(ValueError, match="must be None"):
                env.step(0)
        env.step(None if ended else 1)
        copy.step(None if ended else 1)
    assert env.agents == copy.agents == []


def test_it_renders(games):
    env = operant.aec_env(games.TicTacToe, render_mode="rgb_array")
    env.reset()
    env.step(4)
    assert env.render()[..., 0].tolist() == [[0, 0, 0], [0, 100, 0], [0, 0, 0]]


def test_a_parallel_env_needs_only_the_movers_action(games):
    env = operant.parallel_env(games.TicTacToe)
    env.reset()
    observations, *_, infos = env.step({"player_1": 4})
    assert infos["player_1"]["to_play"] == 1 and observations["player_2"]["observation"][1, 1, 1] == 1
    with pytest.raises(ArgumentError, match="it is the turn of 'player_2'"):
        env.step({"player_1": 0})
