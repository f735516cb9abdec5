"""Collecting, training and evaluating with nested observations, and where agents take turns."""

import numpy as np
import pytest

import operant
from operant import Policy, RandomModel, RunHooks, RunOptions
from operant._utils.trees import tree_map
from operant.engine import ObsLeaf
from operant.learning._network.arithmetic import estimate_advantages

from support import assert_same


class EachStep(RunHooks):
    """Forces the loop that returns to Python at every step."""

    def __init__(self):
        self.actions = []

    def on_step(self, event):
        self.actions.append(event.action)


def policy_for(envs, agent=None):
    both = envs.single_observation_space, envs.single_action_space
    return Policy(*(both if agent is None else (space[agent] for space in both)), hidden=(8,), seed=1)


@pytest.mark.parametrize("form", ["dict", "tuple", "nested", "discrete"])
def test_a_rollout_holds_the_nested_observations_as_packed_rows(games, form):
    envs, twin = (operant.make(games.Corridor, 70, seed=0, form=form) for _ in range(2))
    envs.reset()
    policy, observations = policy_for(envs), twin.reset()[0]
    rollout = operant.collect(envs, policy, 20)
    for t in range(20):
        assert_same(tree_map(lambda leaf, t=t: leaf[t], policy.unpack(rollout.observations)), observations)
        assert_same(policy(rollout.observations[t]), policy(observations))
        observations, rewards, *_ = twin.step(rollout.actions[t])
        assert_same(rollout.rewards[t], rewards)


@pytest.mark.parametrize("form", ["dict", "tuple"])
def test_nested_observations_are_learned_and_both_loops_agree(games, form):
    params = {"form": form}
    policy = operant.train(games.Corridor, params=params, steps=60_000, num_envs=64, horizon=16, hidden=(32,)).policy
    for hooks in None, EachStep():
        result = operant.run(policy, games.Corridor, RunOptions(episodes=50, hooks=hooks), params=params)
        assert result.columns["reward"].tolist() == [1] * 50


def test_a_mask_that_is_only_observed_is_obeyed(games):
    class Forced(games.Corridor):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.state("allowed", bool, 2)
            self.observes({"cell": ObsLeaf("cell"), "action_mask": "allowed"})

    envs, wanted = operant.make(Forced, 40), np.arange(40) % 2
    envs.reset()
    envs.engine.set_field("allowed", np.eye(2, dtype=int)[wanted])
    assert (operant.collect(envs, policy_for(envs), 10).actions == wanted).all()


def test_only_the_mover_is_active_and_a_rollout_equals_its_steps(games):
    envs, twin = (operant.make_multi(games.Relay, 70, seed=0) for _ in range(2))
    envs.reset()
    rollouts, info = operant.collect(envs, policy_for(envs, "a"), 16), twin.reset()[1]
    for t in range(16):
        assert_same([rollouts[agent].active[t] for agent in "abc"], [info["to_play"] == k for k in range(3)])
        _, *results, info = twin.step({agent: rollouts[agent].actions[t] for agent in "abc"})
        for name, wanted in zip(["rewards", "terminated", "truncated"], results, strict=True):
            assert_same({agent: getattr(rollouts[agent], name)[t] for agent in "abc"}, wanted)
    assert_same(envs.engine.field("total"), twin.engine.field("total"))


def test_an_advantage_covers_all_that_happens_until_the_next_move(games):
    envs, twin = (operant.make_multi(games.Relay, 30, seed=0) for _ in range(2))
    envs.reset()
    twin.reset()
    policy, gamma, steps = Policy(envs.single_observation_space["a"], envs.single_action_space["a"], ()), 0.9, 17
    policy.parameters["value.weight"], policy.parameters["value.bias"] = [[0, 1, 0]], 100  # 100 plus the tick
    rollouts = operant.collect(envs, policy, steps)
    finals = [twin.step({a: rollouts[a].actions[t] for a in "abc"})[4]["final_obs"]["a"] for t in range(steps)]
    for k, rollout in enumerate(rollouts.values()):
        advantages = estimate_advantages(rollout, gamma, 0, True)
        for first, world in np.argwhere(rollout.active):
            value, wanted = 100 + rollout.observations[first, world, 1], 0
            for t in range(first, steps):
                wanted += gamma ** (t - first) * rollout.rewards[t, world]
                _, tick, to_play = finals[t][world]
                if rollout.terminated[t, world]:
                    break
                if to_play == k or rollout.truncated[t, world] or t + 1 == steps:
                    wanted += gamma ** (t + 1 - first) * (100 + tick if to_play == k else value)
                    break
            assert advantages[first, world] == pytest.approx(wanted - value, abs=1e-3)


@pytest.fixture(scope="module")
def player(games):
    return operant.train(games.TicTacToe, entropy=0.2).policy


# Random play wins 58% and 29%. A learner that never hears of the other's winning move loses a tenth as player 2.
@pytest.mark.slow
@pytest.mark.parametrize(("k", "least_won"), [(0, 0.85), (1, 0.65)])
def test_self_play_learns_to_beat_random_moves_and_to_block_them(games, player, k, least_won):
    models = {"player_1": RandomModel(), "player_2": RandomModel(), f"player_{k + 1}": player}
    returns = operant.run(models, games.TicTacToe, RunOptions(episodes=2000)).columns["reward"][:, k]
    assert (returns == 1).mean() > least_won and (returns == -1).mean() < 0.01


def test_a_run_asks_only_the_mover(games, player):
    hooks = EachStep()
    ahead, stepped = (operant.run(player, games.TicTacToe, RunOptions(episodes=1, hooks=h)) for h in (None, hooks))
    assert_same(*([result.columns[name] for name in ("reward", "steps")] for result in (ahead, stepped)))
    assert [list(action) for action in hooks.actions[:3]] == [["player_1"], ["player_2"], ["player_1"]]


def test_random_moves_are_legal_and_uniform(games):
    models = dict.fromkeys(["player_1", "player_2"], RandomModel())
    returns = operant.run(models, games.TicTacToe, RunOptions(episodes=20_000)).columns["reward"]
    assert not returns.sum(axis=1).any()
    # The exact shares of wins, draws and losses for the first player.
    assert [(returns[:, 0] == r).mean() for r in (1, 0, -1)] == pytest.approx(
        [737 / 1260, 8 / 63, 121 / 420], abs=0.012
    )


def test_what_would_skip_a_reply_is_refused(games):
    class Planner(operant.Model):
        def predict_chunk(self, observation):
            return [0, 1]

    models = dict.fromkeys(["player_1", "player_2"], Planner())
    with pytest.raises(ValueError, match="take turns"):
        operant.run(models, games.TicTacToe, RunOptions(episodes=1, execution_horizon=2))
    with pytest.raises(operant.ConfigError, match="horizon is 1, but must be at least 2"):
        operant.train(games.TicTacToe, horizon=1)
