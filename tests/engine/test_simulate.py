"""``simulate`` equals the same calls to ``step_no_reset``."""

import numpy as np
import pytest
from gymnasium.spaces import Box, MultiDiscrete

import operant
from operant import ArgumentError
from operant._utils.trees import tree_map
from operant.classic.cartpole import CartPole
from operant.cli._options import make_any
from operant.wrappers import ActionRepeat, FrameStack, Normalize, Randomize

from support import assert_same, random_actions


def twins(env, count, **arguments):
    pair = [make_any(env, count, seed=3, **arguments) for _ in range(2)]
    for envs in pair:
        envs.reset()
    return pair


def table(envs, steps, seed=0):
    return tree_map(lambda *rows: np.stack(rows), *random_actions(envs.single_action_space, steps, envs.num_envs, seed))


def assert_equals_steps(envs, twin, actions, gamma=0.9, record=()):
    steps, discount, returns, lengths = [], 1.0, None, 0
    for t in range(len(next(iter(actions.values())) if isinstance(actions, dict) else actions)):
        before = twin.engine.get_state()["engine/tick"]
        steps.append(twin.step_no_reset(tree_map(lambda rows, t=t: rows[t], actions)))
        terms = tree_map(lambda rewards, discount=discount: discount * rewards.astype(float), steps[-1][1])
        returns = tree_map(np.add, tree_map(np.zeros_like, terms) if t == 0 else returns, terms)
        discount, lengths = discount * gamma, lengths + twin.engine.get_state()["engine/tick"] - before
    result = envs.simulate(actions, gamma, record)
    observations, _, terminated, truncated, _ = steps[-1]
    assert_same([result.observations, result.terminated, result.truncated], [observations, terminated, truncated])
    assert_same([result.returns, result.lengths], [returns, lengths])
    assert_same(envs.engine.get_state(), twin.engine.get_state())
    for name in record:
        place = ["observations", "reward"].index(name)
        assert_same(result.recorded[name], tree_map(lambda *rows: np.stack(rows), *(step[place] for step in steps)))
    return result


@pytest.mark.slow
@pytest.mark.parametrize("env", operant.list_envs())
def test_every_environment(env):
    envs, twin = twins(env, 5, max_episode_steps=14)
    assert_equals_steps(envs, twin, table(envs, 3), record=["reward", "observations"])
    assert_equals_steps(envs, twin, table(envs, 8, 1))
    result = assert_equals_steps(envs, twin, table(envs, 5, 2), gamma=1)
    assert result.lengths.max() <= 3


RETURN_STATISTICS = {"version": 1, "return/count": 9, "return/mean": 0, "return/variance": 4}


class Taxed(CartPole):
    def after_step(self, live):
        self.view("reward")[live] -= self.view("action")[live]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Pendulum-v1",
        Taxed,
        FrameStack("Pendulum-v1", 2),
        ActionRepeat("Acrobot-v1", 3),
        Randomize("Pendulum-v1", g=(5, 15)),
        Normalize("Pendulum-v1"),
        Normalize("Pendulum-v1", observations=False, frozen=True, statistics=RETURN_STATISTICS),
    ],
    ids=repr,
)
def test_many_tiles_wrappers_and_callbacks(env, threads):
    envs, twin = twins(env, 1100, threads=threads, max_episode_steps=40)
    for seed in range(2):
        assert_equals_steps(envs, twin, table(envs, 25, seed))
        for each in envs, twin:
            each.reset_envs(np.arange(0, 600, 7))


def test_departures_turns_and_truncations(probes, games):
    for env in probes.Party, probes.Duel, games.Relay:
        envs, twin = twins(env, 60)
        actions = table(envs, 9)
        if env is probes.Duel:
            actions["chooser"] += 5
        assert_equals_steps(envs, twin, actions)
    envs, twin = twins(games.Fuse, 3)
    actions = np.zeros((30, 3), int)
    actions[20, 1] = 1
    assert assert_equals_steps(envs, twin, actions).lengths.tolist() == [30, 21, 30]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_the_kernel_sees_each_steps_tick(probes, threads):
    envs, twin = twins(probes.Walk, 700, threads=threads, max_episode_steps=45)
    for _ in range(3):
        assert_equals_steps(envs, twin, np.zeros((20, 700), int))


def test_fields_are_recorded_after_each_step():
    envs, twin = twins("Pendulum-v1", 3)
    actions = table(envs, 6)
    recorded = envs.simulate(actions, record=("omega", "cos_theta", "g")).recorded
    observations = np.stack([twin.step(each)[0] for each in actions])
    assert_same([recorded["cos_theta"], recorded["omega"]], [observations[..., 0], observations[..., 2]])
    assert (recorded["g"] == 10).all()


def test_results_are_never_written_again():
    envs, _ = twins("CartPole-v1", 4)
    first = envs.simulate(table(envs, 3), record="x")
    kept = tree_map(np.copy, vars(first))
    envs.simulate(table(envs, 30), record="x")
    envs.simulate(table(envs, 3))
    assert_same(vars(first), kept)


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "i2", "u8", bool])
@pytest.mark.parametrize("space", [Box(0, 1, (2, 3)), MultiDiscrete([2, 2])])
def test_any_layout_of_actions(probes, space, dtype):
    envs, _ = twins(probes.Echo, 3, space=space)
    actions = np.asfortranarray(np.random.default_rng(0).integers(2, size=(4, 3, *space.shape)).astype(dtype))
    seen = envs.simulate(actions, record="seen").recorded["seen"]
    assert_same(seen, actions.reshape(4, 3, -1).astype(float))


def test_only_the_movers_actions_count():
    envs, twin = twins("TicTacToe-v3", 2)
    moves = np.array([[0, 4], [3, 1], [1, 2], [4, 6]])
    expected = assert_equals_steps(twin, twins("TicTacToe-v3", 2)[0], moves)
    odd = np.arange(4)[:, None] % 2
    actions = dict(zip(envs.agents, [np.where(odd, -1, moves), np.where(odd, moves, 99)], strict=True))
    before = envs.engine.get_state()
    with pytest.raises(ArgumentError, match=r"actions\['player_2'\]\[3, 1\] is 9"):
        envs.simulate(actions | {"player_2": np.where(moves == 6, 9, actions["player_2"])})
    assert_same(envs.engine.get_state(), before)
    assert_same(vars(envs.simulate(actions, 0.9)), vars(expected))


def test_a_sole_named_agent_needs_no_axis_of_agents():
    envs, twin = twins("MPE-Simple-v3", 2)
    moves = np.array([[0, 4], [3, 1], [1, 2]])
    expected = twin.engine.simulate({"agent_0": moves})
    assert_same(vars(envs.engine.simulate(moves)), vars(expected))


def test_a_failure_is_reported_with_the_result(probes):
    envs, _ = twins(probes.Walk, 3)
    actions = np.zeros((20, 3), int)
    actions[10, 1] = 2
    with pytest.raises(operant.StepError, match="world 1 of Walk failed: told to fail") as caught:
        envs.simulate(actions)
    assert caught.value.result.lengths.tolist() == [20, 19, 20]
    assert caught.value.result.returns.tolist() == [210, 190, 210]


def with_last(value, shape, dtype):
    actions = np.zeros(shape, dtype)
    actions.flat[-1] = value
    return actions


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        ("CartPole-v1", [with_last(2, (9, 3), int)], r"actions\[8, 2\] is 2, but CartPole takes 0 or 1"),
        ("CartPole-v1", [with_last(0.5, (9, 3), "f4")], r"actions\[8, 2\] is 0.5"),
        ("Pendulum-v1", [with_last(np.nan, (9, 3, 1), "f4")], r"actions\[8, 2, 0\] is nan"),
        ("Pendulum-v1", [with_last(-np.inf, (9, 3, 1), "f4")], "is -inf"),
        ("Pendulum-v1", [with_last(1e300, (9, 3, 1), "f8")], "finite float32"),
        ("Pendulum-v1", [np.zeros((9, 3))], r"shape \(steps, 3, 1\)"),
        ("CartPole-v1", [np.zeros(3, int)], r"shape \(steps, 3\)"),
        ("CartPole-v1", [np.zeros((0, 3), int)], "one or more steps"),
        ("CartPole-v1", [0], r"has shape \(\)"),
        ("CartPole-v1", [np.zeros((9, 3), int), 1.5], "gamma must be"),
        ("CartPole-v1", [np.zeros((9, 3), int), 1, ["thetta"]], "Did you mean 'theta'"),
        ("CartPole-v1", [np.zeros((9, 3), int), 1, [0]], "the name of a field"),
        ("TicTacToe-v3", [{"player_1": np.zeros((2, 3), int)}], "must have the keys"),
        ("TicTacToe-v3", [{"player_1": np.zeros((2, 3)), "player_2": np.zeros((1, 3))}], "that all agents share"),
    ],
)
def test_a_refused_call_changes_nothing(env, arguments, message):
    envs, twin = twins(env, 3)
    with pytest.raises(ArgumentError, match=message):
        envs.simulate(*arguments)
    assert_same(envs.engine.get_state(), twin.engine.get_state())
