"""The critic that sees the global state."""

import functools
import pickle
import warnings

import numpy as np
import pytest
from gymnasium.spaces import Box
from learning.small_runs import assert_same_run, train
from policies import scrambled
from python_envs import Musical

import operant
from operant import ConfigError, Policy
from operant.engine import ObsLeaf
from operant.learning import NotFiniteError
from operant.learning._playing.critic import critic_spaces
from operant.learning._playing.slots import CriticOf
from operant.learning.internal import make_player, spaces_of

from support import assert_same

SPREAD = "MPE-SimpleSpread-v4"
FAST = {"num_envs": 32, "horizon": 8, "minibatch": 64, "hidden": (32, 32), "learning_rate": 0.01}


class Hidden(Musical):
    """All are paid for their action, and 20 times a coin that only the state shows."""

    state_space = Box(0, 1, (1,))

    def reset(self, seed=None, options=None):
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.coin = self.random.integers(2)
        return super().reset()

    def step(self, actions):
        seen, *_, infos = super().step(actions)
        rewards = {agent: action + 20.0 * self.coin for agent, action in actions.items()}
        return seen, rewards, {agent: agent not in self.agents for agent in seen}, dict.fromkeys(seen, False), infos

    def state(self):
        return np.float32([self.coin])


class Shrinking(Hidden):
    """Its state loses the agents that have left, against its space."""

    state_space = Box(0, 1, (3,))

    def state(self):
        return np.zeros(len(self.agents), np.float32)


@pytest.mark.slow
def test_it_predicts_a_return_that_no_agent_of_a_python_game_can():
    seeing, blind = (operant.train(Hidden, **FAST, steps=9000, gae_lambda=1, global_critic=on) for on in (None, False))
    assert seeing.history["value_loss"][-1] < 0.03 and blind.history["value_loss"][-1] > 0.7
    # The policy needs no state. Its own value is the mean over the coin.
    assert seeing.policy(np.float32([20]), agent="max") == 1
    assert seeing.policy.value(np.float32([20]), agent="max") == pytest.approx(11, abs=3)


def test_it_predicts_a_return_that_the_agent_of_a_kernel_cannot(games):
    class Blind(games.Corridor):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.observes(ObsLeaf("cell"))

    seeing, blind = (operant.train(Blind, **FAST, steps=40_000, global_critic=on) for on in (True, None))
    assert seeing.history["value_loss"][-5:].mean() < 0.1 and blind.history["value_loss"][-5:].mean() > 0.8


@pytest.mark.parametrize("emulated", [False, True])
def test_its_values_are_of_the_true_states_and_it_changes_no_move(emulated):
    def batch(**more):
        if emulated:
            envs = operant.emulate(functools.partial(operant.parallel_env, SPREAD, max_cycles=3), 3)
        else:
            envs = operant.make_multi(SPREAD, 70, max_cycles=3, **more)
        return envs, envs.reset(seed=0)[0]

    (envs, _), (plain, _), (twin, seen) = batch(), batch(), batch()
    policy, agents = scrambled(*spaces_of(envs, "agent_0"), (8,)), ["agent_0", "agent_2"]
    critic = scrambled(*critic_spaces(envs, "agent_0"), (8,), agents=agents)
    rollouts = make_player(envs, policy, dict.fromkeys(agents, critic)).collect(7)
    for agent, rollout in operant.collect(plain, policy, 7).items():
        assert_same(vars(rollouts[agent]), vars(rollout))
    for t in range(7):
        for agent in agents:
            assert_same(rollouts[CriticOf(agent)].values[t], critic.value((twin.state(), seen[agent]), agent=agent))
        seen = twin.step_no_reset({agent: rollouts[agent].actions[t] for agent in envs.agents})[0]
        for agent in agents:
            wanted = critic.value((twin.state(), seen[agent]), agent=agent)
            assert_same(rollouts[CriticOf(agent)].next_values[t], wanted)
        if t % 3 == 2:
            seen = twin.reset()[0]


def test_with_turns_and_departures_it_keeps_the_rules_of_a_policys_values(games):
    """Relay's agents observe the whole state, so a critic that ignores its second copy is the policy."""
    envs = operant.make_multi(games.Relay, 70, seed=0)
    envs.reset()
    policy, critic = Policy(*spaces_of(envs, "a"), ()), Policy(*critic_spaces(envs, "a"), ())
    policy.parameters["value.weight"], critic.parameters["value.weight"] = [[1, 8, 64]], [[1, 8, 64, 0, 0, 0]]
    rollouts = make_player(envs, policy, dict.fromkeys("abc", critic)).collect(17)
    for agent in "abc":
        for name in "values", "next_values", "active", "rewards", "terminated", "truncated":
            assert_same(getattr(rollouts[CriticOf(agent)], name), getattr(rollouts[agent], name))


@pytest.mark.parametrize(
    ("env", "has_one"), [(SPREAD, True), ("TicTacToe-v3", True), ("MPE-Simple-v3", False), ("HexPursuit-v0", False)]
)
def test_by_default_only_a_game_that_declares_a_state_has_one(env, has_one):
    default, on, off = (train(env, preset=False, global_critic=asked).history for asked in (None, True, False))
    assert_same(default, on if has_one else off)
    assert on["policy_loss"][-1] != off["policy_loss"][-1]


@pytest.mark.slow
def test_it_sees_through_wrappers():
    stacked = operant.wrappers.ActionRepeat(operant.wrappers.FrameStack(SPREAD, 2), 2)
    assert_same_run(*(train(stacked, num_envs=130, steps=8000, threads=threads) for threads in (1, 2)))


def test_a_state_that_is_missing_or_wrong_is_refused_if_it_was_asked_for():
    with pytest.raises(ConfigError, match=r"global_critic is True, which needs a global state.*no state_space"):
        train(Musical, global_critic=True)
    with pytest.raises(ConfigError, match=r"shape .*Pass global_critic=False"):
        train(Shrinking, global_critic=True)
    with pytest.warns(UserWarning, match="without a global critic, since the global state of musical") as caught:
        result = train(Shrinking)
    assert caught[0].filename.endswith("small_runs.py")
    with warnings.catch_warnings(action="error"):
        assert_same(result.history, train(Shrinking, global_critic=False).history)


def test_a_state_that_is_not_finite_is_named(games):
    class Spoiled(games.Corridor):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, "discrete")

        def after_step(self, live):
            self.view("clock")[:] = np.inf

    with pytest.raises(NotFiniteError, match=r"the critic's \(state, observation\)\[0\].*finite"):
        train(Spoiled, global_critic=True)


def test_a_pickled_error_of_the_state_opens_from_its_earlier_module():
    error = pickle.loads(b"coperant.learning._critic\nStateError\n(Vit broke\ntR.")
    assert isinstance(error, ConfigError) and str(error).startswith("it broke. Pass global_critic=False")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
