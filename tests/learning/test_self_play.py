"""Self-play against earlier selves and random play."""

import functools
import math

import numpy as np
import pytest
from gymnasium.spaces import Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from learning.small_runs import GAME, SAMPLES, UPDATE, assert_same_policy, assert_same_run, stop_at, train
from pettingzoo import ParallelEnv
from pettingzoo.utils import turn_based_aec_to_parallel

import operant
from operant import ConfigError, Policy
from operant.cli import _progress
from operant.learning import Settings
from operant.learning._playing.slots import Substitute
from operant.learning._ppo.learner import Learner
from operant.learning._ppo.self_play import Pool, Returns
from operant.learning._ppo.sides import find_sides
from operant.learning.internal import TrainRequest, make_player, prepared, return_columns, spaces_of

from support import ROOT, assert_same

PUSH, TIC_TAC_TOE = "MPE-SimplePush-v3", "TicTacToe-v3"
python_push = functools.partial(operant.parallel_env, PUSH, max_cycles=3)


def sides_of(env, opponents=None, **settings):
    settings = {"num_envs": 64, "horizon": 25, "hidden": (4,)} | settings
    with prepared(TrainRequest(env, settings, None, 1, None, None, False, False, None, opponents)) as trainer:
        return trainer.experiment.roles.sides


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("env", "sides"),
    [
        ("ConnectFour-v3", [[0], [1]]),
        ("HexPursuit-v0", [[0], [1]]),
        ("MPE-SimpleTag-v4", [[0, 1, 2], [3]]),
        ("MPE-SimpleAdversary-v3", [[0], [1, 2]]),
        ("MPE-SimpleSpread-v4", []),
        ("MPE-SimpleSpeakerListener-v4", []),
        ("MPE-SimpleWorldComm-v3", []),
        ("CartPole-v1", []),
    ],
)
def test_the_sides_are_found_from_the_rewards(env, sides, seed):
    assert sides_of(env, seed=seed) == sides


@pytest.mark.slow
def test_which_games_have_self_play(games):
    assert sides_of(games.Relay) == []  # they take turns, but earn together
    assert sides_of("ConnectFour-v3", horizon=2, num_envs=5) == [[0], [1]]
    assert sides_of(TIC_TAC_TOE, self_play=False, pool=0) == sides_of(TIC_TAC_TOE, num_envs=4) == []
    assert sides_of(TIC_TAC_TOE, {"player_1": "random"}) == []
    assert sides_of("MPE-SimpleTag-v4", {"adversary_1": "random"}) == [[0, 2], [3]]
    assert sides_of(games.Relay, self_play=True) == [[0], [1], [2]]


class Race(ParallelEnv):
    """It ends by chance. An agent that is drawn then gets ``first``, and the others get ``rest``.

    Before that, all get the same noise times ``shared``, or else ``usual``.
    """

    metadata = {}

    def __init__(self, first, rest, agents=2, chance=0.1, shared=0, usual=0):
        self.possible_agents, self.rules = list(range(agents)), (first, rest, chance, shared, usual)

    def observation_space(self, agent):
        return Discrete(1)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents = self.possible_agents
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        first, rest, chance, shared, usual = self.rules
        is_over, rewards = self.rng.random() < chance, dict.fromkeys(actions, shared * self.rng.random() or usual)
        if is_over:
            rewards = dict.fromkeys(actions, rest) | {self.rng.integers(len(actions)): first}
            self.agents = []
        return dict.fromkeys(actions, 0), rewards, dict.fromkeys(actions, is_over), dict.fromkeys(actions, False), {}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("rules", "sides"),
    [
        ({"first": 1, "rest": 0}, [[0], [1]]),
        ({"first": 1, "rest": -1, "agents": 4}, [[0], [1], [2], [3]]),
        ({"first": 1, "rest": -1, "shared": -10}, [[0], [1]]),
        ({"first": 1, "rest": 0, "chance": 0.01}, [[0], [1]]),  # too rare for one rollout
        ({"first": 1, "rest": 1}, []),
        ({"first": 2, "rest": 1}, []),
        ({"first": -1, "rest": 0.1, "usual": 0.1}, []),  # a crash, from which nobody gains
        ({"first": 0, "rest": 0, "chance": 0.5}, []),
    ],
)
def test_the_sides_are_found_from_who_wins(rules, sides, seed):
    assert sides_of(functools.partial(Race, **rules), num_envs=10, steps=50_000, seed=seed) == sides


@pytest.mark.slow
def test_each_wrestler_is_a_side():
    assert sides_of(operant.load(ROOT / "examples/sumo.pyx").Sumo, num_envs=256, horizon=64) == [[0], [1], [2]]


@pytest.mark.parametrize("scale", [1e-20, 1, 1e25])
def test_teams_with_rewards_of_their_own_are_told_by_their_policies(scale):
    a, b, c, d = np.float32(scale * np.random.default_rng(0).normal(size=(4, 1000)))
    teams = [[0, 1], [2, 3]]
    assert find_sides(dict(enumerate([a, b, -a, -b])), {}, teams, False, Settings()) == teams
    assert find_sides(dict(enumerate([a, b, c, d])), {}, teams, False, Settings()) == []
    assert find_sides(dict(enumerate([0 * a, 0 * a])), {}, [[0, 1]], False, Settings()) == []
    assert find_sides(dict(enumerate([0 * a, 0 * a])), {}, [[0, 1]], True, Settings()) == [[0], [1]]


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("CartPole-v1", {"self_play": True}, "needs two agents that learn"),
        (TIC_TAC_TOE, {"self_play": True, "opponents": {"player_1": "random"}}, "needs two agents that learn"),
        (TIC_TAC_TOE, {"self_play": True, "num_envs": 4}, "num_envs must be at least 5"),
        (TIC_TAC_TOE, {"self_play": False, "pool": 3}, "pool is 3, but this run has no self-play"),
        ("MPE-SimpleSpread-v4", {"pool": 3}, "no self-play"),
        (TIC_TAC_TOE, {"self_play": "yes"}, "self_play must be True or False"),
        (TIC_TAC_TOE, {"pool": -1}, "pool must be an integer from 0"),
    ],
)
def test_self_play_that_cannot_be_is_refused(env, arguments, message):
    with pytest.raises(ConfigError, match=message):
        train(env, **arguments)


@pytest.mark.parametrize("emulated", [False, True])
def test_a_substitute_plays_its_own_worlds_and_no_others(emulated):
    count = 9 if emulated else 700
    envs = operant.emulate(python_push, count) if emulated else operant.make_multi(PUSH, count, threads=3)
    envs.reset(seed=0)

    def always(agent, action):
        policy = Policy(*spaces_of(envs, agent), ())
        policy.parameters["action.bias"][action], policy.parameters["value.weight"] = 50, 0
        policy.parameters["value.bias"] = action
        return policy

    player, three = make_player(envs, {agent: always(agent, 1) for agent in envs.agents}), always("agent_0", 3)
    ranges = [slice(0, 1), slice(3, count - 3), slice(count - 3, count)]
    player.set_substitutes(
        [
            Substitute(1, three, ranges[0]),
            Substitute(1, always("agent_0", 4), ranges[1]),
            Substitute(1, three, ranges[2]),
        ]
    )
    rollouts, wanted = player.collect(4), [[3, 1, 1, *[4] * (count - 6), 3, 3, 3]] * 4
    assert (rollouts["adversary_0"].actions == 1).all()
    for name in "actions", "values", "next_values":
        assert getattr(rollouts["agent_0"], name).tolist() == wanted


def test_only_the_present_policys_moves_are_learned_from(monkeypatch):
    """The policies are set to a new action after each update, so that each move shows who made it."""
    seen, update = [], Learner.update
    monkeypatch.setattr(Learner, "update", lambda own, *given: seen.append(copied(given[0][0])) or update(own, *given))

    def copied(rollout):
        return rollout.actions.copy(), rollout.active.copy()

    def relabel(state):
        for policy in state.policies.values():
            policy.parameters["action.bias"] = 50 * np.eye(5)[state.steps // 1024 % 5]

    arguments = {"num_envs": 64, "steps": 30 * 1024, "pool": 2, "learning_rate": 0, "global_critic": False}
    train(PUSH, **arguments, seed=1, callback=relabel)
    earlier = []
    for k, (actions, active) in enumerate(seen[2:], 2):
        number, place = divmod(k, 2)
        # The worlds of an earlier self, and then those of random play.
        substitutes = np.r_[np.arange(40, 48) + 8 * place, np.arange(56, 60) + 4 * place]
        assert (active == ~np.isin(np.arange(64), substitutes)).all()
        assert (actions[active] == number % 5).all()
        assert len(np.unique(actions[:, substitutes[8:]])) > 2
        earlier.append((number >= 15, set(actions[:, substitutes[:8]].ravel().tolist()) == {15 % 5}))
    assert set(earlier) == {(False, False), (True, False), (True, True)}  # the untrained self, and that of half-way


@pytest.mark.parametrize(("updates", "taken"), [(40, [0, 10, 20, 30]), (2, [0, 1]), (6, [0, 2, 3, 5])])
def test_the_pool_is_taken_evenly_and_drawn_from_what_it_has(updates, taken):
    policy, drawn = Policy(*spaces_of(operant.make("CartPole-v1"), None), ()), set()
    for seed in range(20):
        pool = Pool([policy], Settings(steps=100 * updates, pool=4, seed=seed))
        for update in range(updates):
            policy.parameters.vector[:] = policy.statistics.vector[:] = update
            pool.draw(100 * update)
            earlier = pool.earlier[policy]
            (age,) = {*earlier.parameters.vector.tolist(), *earlier.statistics.vector.tolist()}
            assert age <= update
            drawn.add(age)
    assert sorted(drawn) == taken


@pytest.mark.slow
@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(np.float32, (12, 4), elements=st.integers(-9, 9)), arrays(bool, (12, 4)), st.sampled_from([1, 3, 12]))
def test_returns_are_those_of_whole_episodes(rewards, ends, horizon):
    returns, running = Returns(slice(1, 4)), dict.fromkeys([1, 2, 3], math.nan)
    for start in range(0, 12, horizon):
        finished = []
        for t in range(start, start + horizon):
            for world in running:
                running[world] += float(rewards[t, world])
                if ends[t, world]:
                    finished, running[world] = [*finished, running[world]], 0
        whole = [total for total in finished if not math.isnan(total)]
        found = returns.mean(rewards[start : start + horizon], ends[start : start + horizon])
        assert_same(found, sum(whole) / len(whole) if whole else math.nan)


@pytest.mark.slow
def test_the_history_measures_each_side_against_random_play(capsys):
    def take_the_first_free_cell(state):
        state.policy.parameters["action.bias"] = -40 * np.arange(9)

    arguments = {"num_envs": 4096, "horizon": 50, "steps": 1_200_000, "learning_rate": 0, "global_critic": False}
    result = train(TIC_TAC_TOE, **arguments, minibatch=4096, hidden=(), callback=take_the_first_free_cell)
    history, agents = result.history, ["player_1", "player_2"]
    for k, agent in enumerate(agents):
        match = dict.fromkeys(agents, operant.RandomModel()) | {agent: result.policy}
        wanted = operant.run(match, TIC_TAC_TOE, operant.RunOptions(episodes=10_000)).columns["reward"][:, k].mean()
        assert history[f"vs_random/{agent}"][1:].mean() == pytest.approx(wanted, abs=0.06)
        assert return_columns(history)[agent] is history[f"vs_random/{agent}"]
    assert_same(history["vs_random"], (history["vs_random/player_1"] + history["vs_random/player_2"]) / 2)

    bar, row = _progress.TrainingBar(0, 1000), {"steps": 1, "episodes": 9, "vs_random": np.nan, "mean_return/a": 7}
    bar.add(row | {"vs_random/a": 0.5, "vs_random/b": np.nan})
    bar.add(row | {"vs_random/a": np.nan, "vs_random/b": 0.25})
    bar.close()
    assert "vs random a 0.5, b 0.25" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        (TIC_TAC_TOE, {"pool": 3}),
        (TIC_TAC_TOE, {"memory": True}),
        (TIC_TAC_TOE, {"pool": 0, "policies": {"player_1": "crosses"}}),
        ("MPE-SimpleTag-v4", {"memory": True, "exploration": 1, "params": {"continuous_actions": True}}),
    ],
)
def test_self_play_resumes_exactly_and_on_any_threads(tmp_path, env, arguments):
    arguments |= {"num_envs": 200, "minibatch": 512, "steps": 20_000, "self_play": True}
    whole = train(env, **arguments, threads=1)
    assert_same_run(train(env, **arguments, threads=3), whole)
    train(env, **arguments, threads=2, output=tmp_path, callback=stop_at(1))
    operant.train(env, resume=tmp_path, threads=1, callback=stop_at(10_000))
    assert_same_run(operant.train(env, resume=tmp_path, threads=3), whole)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [False, True])
def test_a_python_game_has_self_play_too(tmp_path, memory):
    arguments = {"num_envs": 5, "steps": 400, "self_play": True, "memory": memory}
    train(python_push, **arguments, output=tmp_path, callback=stop_at(160))
    with pytest.warns(UserWarning, match="episodes restart"):
        history = operant.train(python_push, resume=tmp_path).history
    assert len(history["steps"]) == 5 and (history["vs_random/agent_0"] < 0).all()


def test_a_python_game_of_turns_has_self_play_once_it_is_converted():
    with pytest.raises(ConfigError, match="for turns turn_based_aec_to_parallel"):
        train(lambda: operant.aec_env(TIC_TAC_TOE))
    assert sides_of(lambda: turn_based_aec_to_parallel(operant.aec_env(TIC_TAC_TOE)), num_envs=8) == [[0], [1]]


@pytest.mark.parametrize(("env", "entropy"), [("ConnectFour-v3", 0.3), (PUSH, 0.02)])
def test_a_game_of_turns_starts_with_more_entropy(env, entropy):
    assert train(env, preset=False).settings.entropy == entropy
    assert train(env, preset=False, entropy=0.1).settings.entropy == 0.1


def test_a_game_of_version_1_ends_as_it_would_have(tmp_path):
    operant.train(TIC_TAC_TOE, resume=SAMPLES / "game-version-1", output=tmp_path, callback=lambda _: True)
    resumed = operant.train(TIC_TAC_TOE, resume=tmp_path)
    assert_same_policy(resumed.policy, Policy.load(SAMPLES / "game-version-1/unbroken.safetensors"))
    assert "vs_random" not in resumed.history


def test_the_stored_game_of_version_2_resumes(tmp_path):
    stored = SAMPLES / "game-version-2"
    resumed = operant.train("MPE-SimpleTag-v4", resume=stored, output=tmp_path)
    assert (resumed.steps, resumed.policies["chasers"].agents) == (GAME["steps"], ())
    assert list(return_columns(resumed.history)) == ["adversary_0", "agent_0"]
    assert (tmp_path / "history.csv").read_text().startswith((stored / "history.csv").read_text())
    assert len((stored / "history.csv").read_text().splitlines()) == 1 + 12 * UPDATE // 256
