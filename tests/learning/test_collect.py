import copy
import gc
import os
import re
import signal
import threading
import weakref

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from policies import log_probs_of, outputs_of, scrambled
from python_envs import Late, Musical, cartpole

import operant
from operant import Policy, collect
from operant.classic.cartpole import CartPole
from operant.engine.internal import scheduler_of
from operant.learning import NotFiniteError
from operant.vector.internal import make_either

from support import MODES, ONE_OF_EACH, assert_same, packed

TAXI = next(name for name in gym.registry if name.startswith("Taxi-"))


def started(env, count, seed=1, **arguments):
    """The batch, and what its reset returned."""
    is_function = callable(env) and not isinstance(env, type)
    envs = (operant.emulate if is_function else make_either)(env, count, **arguments)
    return envs, envs.reset(seed=seed)


def policy_for(envs, hidden=(12,)):
    seen, played = envs.single_observation_space, envs.single_action_space
    if isinstance(played, Dict):
        return {agent: scrambled(seen[agent], played[agent], hidden) for agent in played}
    return scrambled(seen, played, hidden)


def arrays(rollout):
    if isinstance(rollout, dict):
        return {(agent, name): array for agent, own in rollout.items() for name, array in arrays(own).items()}
    return {name: array for name, array in vars(rollout).items() if array is not None}


def assert_replays(env, count=70, steps=12, **arguments):
    """The rollout is what ``step`` gives for its actions, with the plain network's values and log-probabilities."""
    (envs, _), (twin, (seen, _)) = (started(env, count, **arguments) for _ in range(2))
    policy = policy_for(envs)
    result = collect(envs, policy, steps)
    by_agent = isinstance(result, dict)
    rollouts, policies = (result, policy) if by_agent else ({None: result}, {None: policy})
    for t in range(steps):
        actions = {agent: rollout.actions[t] for agent, rollout in rollouts.items()}
        following, *results, info = twin.step_auto_reset(actions if by_agent else actions[None])
        for agent, rollout in rollouts.items():
            before, *outcome, final = (x[agent] if by_agent else x for x in (seen, *results, info["final_obs"]))
            recorded = rollout.observations, rollout.rewards, rollout.terminated, rollout.truncated
            space = twin.single_observation_space[agent] if by_agent else twin.single_observation_space
            assert_same([array[t] for array in recorded], [packed(before, space), *outcome])
            if not isinstance(space, Box):  # the plain network has no embeddings
                continue
            active, masks = rollout.active[t], None if rollout.action_masks is None else rollout.action_masks[t]
            outputs, values = outputs_of(policies[agent], before.reshape(count, -1))
            successors = outputs_of(policies[agent], final.reshape(count, -1))[1] * ~rollout.terminated[t]
            log_probs = np.where(active, log_probs_of(policies[agent], outputs, rollout.raw_actions[t], masks), 0)
            wanted = values * active, successors * active, log_probs
            np.testing.assert_allclose(
                [rollout.values[t], rollout.next_values[t], rollout.log_probs[t]], wanted, atol=2e-5
            )
        seen = following
    if hasattr(envs, "engine"):
        assert [envs.engine.snapshot_hash(i) for i in range(count)] == [
            twin.engine.snapshot_hash(i) for i in range(count)
        ]
    assert str(envs.episode_stats()) == str(twin.episode_stats())
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_step_replays_a_rollout(name):
    limit = 2 if name == "operant/Blackjack-v1" else 5
    rollout = assert_replays(name, max_episode_steps=limit)
    assert all(
        each.truncated[limit - 1].any() for each in (rollout.values() if isinstance(rollout, dict) else [rollout])
    )


@pytest.mark.slow
def test_terminations_and_several_tiles():
    rollout = assert_replays("CartPole-v1", 1100, 30, max_episode_steps=14, threads=2)
    assert (rollout.terminated & rollout.truncated).any() and (rollout.terminated & ~rollout.truncated).any()
    assert rollout.action_masks is None and rollout.active.all()


class Randomized(CartPole):
    def after_step(self, live):
        self.view("reward")[:] += self.ticks()

    def after_reset(self, restarted):
        self.view("x")[restarted] += 0.5


def test_a_kernel_with_callbacks():
    assert assert_replays(Randomized, 600, 20, max_episode_steps=9).observations[9, :, 0].mean() > 0.4


@pytest.mark.parametrize(
    "space",
    [MultiDiscrete([[2, 3]], start=[[-4, 1]]), MultiBinary(3), Box(-0.2, 0.4, (2, 2)), Box(0, 1, (2,), np.float64)],
    ids=str,
)
def test_the_kernel_gets_each_kind_of_action(probes, space):
    rollout = assert_replays(probes.Echo, space=space)
    assert rollout.actions.dtype == space.dtype and rollout.actions.shape == (12, 70, *space.shape)
    assert_same(rollout.observations[1:], rollout.actions[:-1].reshape(11, 70, -1).astype(np.float32))
    if isinstance(space, Box):
        assert_same(rollout.actions, rollout.raw_actions.clip(space.low, space.high))
        assert not np.array_equal(rollout.actions, rollout.raw_actions)


def test_a_game_with_masks_and_departures(probes):
    for k, rollout in enumerate(assert_replays(probes.Party, steps=20).values()):
        assert_same(rollout.action_masks[..., 1], rollout.observations[..., k] > 0.5)
        assert not rollout.actions[~rollout.action_masks[..., 1]].any()
        assert_same(rollout.rewards, np.float32(k + 1) * rollout.active)
        assert rollout.terminated[~rollout.active].all() and 0.3 < rollout.active.mean() < 0.9


def test_unlike_agents_and_both_sides_of_an_orbital_game(probes):
    assert set(assert_replays(probes.Duel)["chooser"].actions.flat) == {5, 6, 7}
    assert len(assert_replays(operant.orbital.make_pursuit_evasion().all_agents(), max_episode_steps=5)) == 2


@pytest.mark.parametrize("env", [cartpole, lambda: gym.make("Pendulum-v1"), Musical, Late])
def test_python_environments(env):
    assert_replays(lambda: env(), 5, 30, max_episode_steps=11)


def test_an_emulated_agent_is_active_while_it_plays():
    envs, _ = started(lambda: Late((3, 1, 2)), 1)
    active = {agent: rollout.active[:, 0].tolist() for agent, rollout in collect(envs, policy_for(envs), 4).items()}
    assert active == {"zoe": [1, 1, 1, 1], "max": [0, 0, 0, 0], "ada": [0, 1, 0, 0]}


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_masks_in_a_python_environments_info(workers):
    envs, _ = started(lambda: gym.make(TAXI), 4, workers=workers, max_episode_steps=7)
    envs.step(np.zeros(4, int))
    envs.reset_envs([1])
    rollout = collect(envs, scrambled(envs.unpacked_observation_space, envs.unpacked_action_space), 40)
    envs.close()
    wanted = gym.make(TAXI).unwrapped.action_mask
    masks = np.array([wanted(state) for state in rollout.observations.ravel()], bool)
    assert_same(rollout.action_masks.reshape(-1, 6), masks)
    assert masks[np.arange(160), rollout.actions.ravel()].all()


class Keyed(gym.Env):
    """Only one action is allowed, which its observation says."""

    observation_space, action_space = Dict({"action_mask": MultiBinary(3), "x": Box(0, 1, (1,))}), Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.allowed = self.np_random.integers(3)
        return {"action_mask": np.eye(3, dtype=np.int8)[self.allowed], "x": np.ones(1, np.float32)}, {}

    def step(self, action):
        return (self.reset()[0], 1, False, False, {}) if action == self.allowed else None


def test_masks_in_a_python_environments_observation():
    envs, (rows, _) = started(lambda: Keyed(), 6)
    own, packed = (Policy(space, Discrete(3)) for space in (Keyed.observation_space, envs.single_observation_space))
    assert_same(own(rows), own(envs.unpack(rows)))
    for policy in own, packed:
        rollout = collect(envs, policy, 9)
        assert_same(rollout.actions, envs.unpack(rollout.observations)["action_mask"].argmax(-1))


def test_a_masked_action_is_not_played_when_the_draw_is_zero(probes):
    class Fussy(probes.Echo):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, Discrete(4))
            self.action_mask()

        def after_reset(self, restarted):
            self.view("action_mask")[:] = [0, 1, 1, 0]

    envs, _ = started(Fussy, 2)
    streams = scheduler_of(envs.engine).layout.internals["action_stream"].storage
    streams[:, :2] = [[0, 0], [0, 2**64 - 1]]  # a draw is the sum of the two words
    assert collect(envs, policy_for(envs), 1).actions.tolist() == [[1, 2]]


@pytest.mark.parametrize("env", ["CartPole-v1", "GetOffMyLawn-v0", "HexPursuit-v0", Randomized, cartpole])
def test_one_long_rollout_equals_two_short_ones(env):
    (one, _), (other, _) = (started(env, 9, max_episode_steps=6) for _ in range(2))
    policy = policy_for(one)
    first, second = arrays(collect(other, policy, 6)), arrays(collect(other, policy, 11))
    assert_same(arrays(collect(one, policy, 17)), {name: np.concatenate([first[name], second[name]]) for name in first})


def test_a_world_gives_the_same_bits_in_any_batch_on_any_threads_and_in_a_copy():
    many, few = started("Pendulum-v1", 1200, range(1200), threads=2)[0], started("Pendulum-v1", 2, [1100, 7])[0]
    policy = policy_for(many, (64, 64))
    whole, first = arrays(collect(many, policy, 20)), arrays(collect(few, policy, 8))
    second = arrays(collect(copy.deepcopy(few), policy, 12))
    for name, array in whole.items():
        assert_same(array[:, [1100, 7]], np.concatenate([first[name], second[name]]))
    assert_same(policy.sample(whole["observations"][0], range(1200)), whole["actions"][0])


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("env", ["CartPole-v1", cartpole])
def test_a_world_that_was_waiting_restarts_first(env, mode):
    (waiting, _), (prompt, _) = (started(env, 3, autoreset_mode=m, max_episode_steps=2) for m in (mode, "SameStep"))
    for envs in waiting, prompt, waiting, prompt:
        envs.step(np.ones(3, int))
    assert_same(*(arrays(collect(envs, policy_for(envs), 5)) for envs in (waiting, prompt)))


def test_a_rollout_is_never_written_again_and_follows_the_weights():
    envs, _ = started("CartPole-v1", 8)
    policy = policy_for(envs)
    held = {name: array[1:] for name, array in arrays(collect(envs, policy, 4)).items()}
    copies = copy.deepcopy(held)
    for action in (0, 1) * 12:
        policy.parameters["action.bias"] = 99 * np.eye(2)[action]
        assert (collect(envs, policy, 4).actions == action).all()
    assert_same(held, copies)


def test_it_keeps_no_batch_alive():
    envs, _ = started("CartPole-v1", 8)
    collect(envs, policy_for(envs), 4)
    engine = weakref.ref(envs.engine)
    del envs
    gc.collect()
    assert engine() is None


def test_a_failure_carries_the_rollout(probes):
    envs, _ = started(probes.Walk, 5)
    with pytest.raises(operant.StepError, match="told to fail") as caught:
        collect(envs, policy_for(envs), 30)
    assert set(caught.value.worlds) == set(np.flatnonzero((caught.value.result.actions == 2).any(axis=0)))


def test_an_observation_that_is_not_finite_is_named():
    envs, _ = started("CartPole-v1", 600)
    state = envs.engine.get_state()
    key = next(key for key in state if key.endswith("/x"))
    state[key][550] = np.nan
    envs.engine.set_state(state)
    with pytest.raises(NotFiniteError, match=re.escape("in world 550, observation[0] is nan, but must be finite")):
        collect(envs, policy_for(envs), 3)


def test_refusals_change_nothing(probes):
    envs, _ = started("CartPole-v1", 2)
    policy, broken, before = policy_for(envs), policy_for(envs), envs.engine.get_state()
    broken.parameters["value.bias"] = np.nan
    party, _ = started(probes.Party, 2)
    seen = party.single_observation_space["zoe"]
    for arguments, message in [
        ((envs, policy, 0), "steps must be an integer from 1"),
        ((envs, policy, 2**31 - 1), "GiB of memory"),
        ((envs, broken, 1), "parameters['value.bias'][0] is nan"),
        ((envs, len, 1), "policy must be an operant.Policy"),
        ((envs, Policy(Box(0, 1, (3,)), Discrete(2)), 1), "the policy's observation space is Box(0.0, 1.0, (3,)"),
        ((envs, Policy(Box(0, 1, (4,), np.float64), Discrete(2)), 1), "the policy's observation space"),
        ((envs, Policy(Box(0, 1, (4,)), Discrete(3)), 1), "action space is Discrete(3), but VectorEnv(CartPole"),
        ((operant.AgentRows(envs), policy, 1), "Pass its envs attribute"),
        ((party, {"zoe": policy}, 1), "policy must have the keys ['zoe', 'max', 'ada']"),
        ((party, Policy(seen, Discrete(2), agents=["zoe", "max"]), 1), "unknown agent 'ada'"),
    ]:
        with pytest.raises(ValueError, match=re.escape(message)):
            collect(*arguments)
    assert_same(envs.engine.get_state(), before)
    with pytest.raises(operant.ResetNeededError):
        collect(operant.make("CartPole-v1"), policy, 1)
    envs.close()
    with pytest.raises(operant.ClosedError):
        collect(envs, policy, 1)


def test_another_thread_is_refused_between_an_emulated_rollouts_steps(monkeypatch):
    envs, _ = started(cartpole, 2)
    policy, refused, step = policy_for(envs), [], envs._batch.step

    def intrude():
        for call in lambda: collect(envs, policy, 1), envs.reset:
            with pytest.raises(operant.BusyError):
                call()
            refused.append(call)

    def step_and_pause(*arguments):
        step(*arguments)
        if threading.current_thread() is threading.main_thread():
            (other := threading.Thread(target=intrude)).start()
            other.join()

    monkeypatch.setattr(envs._batch, "step", step_and_pause)
    assert collect(envs, policy, 3).rewards.shape == (3, 2) and len(refused) == 6


def test_dict_actions_in_another_order_are_refused():
    class Levers(Keyed):
        action_space = Dict([("b", Discrete(3)), ("a", Discrete(3))])

    envs, _ = started(lambda: Levers(), 1)
    with pytest.raises(operant.ConfigError, match="the policy's action space"):
        collect(envs, Policy(Keyed.observation_space, Dict([("a", Discrete(3)), ("b", Discrete(3))])), 1)


def test_ctrl_c_stops_a_long_rollout_and_leaves_the_batch_usable():
    envs, _ = started("Pendulum-v1", 64)
    policy = policy_for(envs, (1024, 1024))
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        collect(envs, policy, 100_000)
    assert len({envs.engine.world_tick(i) for i in range(64)}) == 1
    assert collect(envs, policy, 1).values.shape == (1, 64)


def test_a_bad_policy_is_refused_after_a_good_one():
    envs = operant.make("CartPole-v1", 2)
    envs.reset()
    collect(envs, Policy(envs.single_observation_space, envs.single_action_space), 1)
    with pytest.raises(operant.ConfigError, match=r"policy must be an operant\.Policy"):
        collect(envs, np.zeros(3), 1)


def test_it_follows_an_assignment_that_builds_the_kernel_again():
    envs, _ = started("Pendulum-v1", 2)
    policy = policy_for(envs)
    collect(envs, policy, 3)
    envs.max_episode_steps = 5
    assert np.flatnonzero(collect(envs, policy, 8).truncated[:, 0]).tolist() == [1, 6]
    assert envs.engine.world_tick(0) == 1


def test_training_follows_a_callback_that_builds_the_kernel_again():
    lengths = []

    def shorten(state):
        lengths.append(state.metrics["mean_length"])
        state.envs.max_episode_steps = 4

    operant.train("Pendulum-v1", num_envs=16, horizon=8, steps=3 * 16 * 8, callback=shorten)
    assert lengths[-1] == 4
