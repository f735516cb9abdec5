"""``ActionRepeat`` equals a loop in Python."""

import numpy as np
import pytest

import operant
from operant.classic.cartpole import CartPole
from operant.classic.pendulum import Pendulum
from operant.wrappers import ActionRepeat, FrameStack

from support import MODES, assert_same
from wrapper_references import Repeated, Stacked, World, assert_equals_reference


class Short(CartPole):
    """Its limit is no multiple of the repeats, and many poles fall within the last of them."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds)
        operant.engine.internal.layout_of(self).max_episode_steps = 11


class Scripted(Short):
    def before_step(self, live):
        self.view("action")[:] ^= 1
        self.view("x")[:] += 0.001 * self.ticks()

    def after_step(self, live):
        self.view("reward")[:] += self.view("x") + self.ticks()
        self.view("terminated")[self.view("x") > 0.09] = True

    def after_reset(self, restarted):
        self.view("x")[restarted] += 0.01 + self.ticks()[restarted]


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["Short", "Scripted", "Party", "Corridor"])
def test_any_kernel_in_any_mode(probes, games, name, mode):
    env = (vars(probes) | vars(games) | globals())[name]
    terminated, truncated = assert_equals_reference(
        ActionRepeat(env, 4), lambda seed: Repeated(World(env, seed), 4), mode, steps=14
    )
    assert terminated > 10
    assert truncated > 10 or name == "Corridor"


@pytest.mark.parametrize("env", ["Pendulum-v1", "HeatSeeker-v0", "PursuitEvasion-v0", "HexPursuit-v0"])
def test_the_families(env):
    assert_equals_reference(ActionRepeat(env, 37), lambda seed: Repeated(World(env, seed), 37), "SameStep", 3, steps=8)


@pytest.mark.slow
@pytest.mark.parametrize("live_only", [False, True])
def test_a_kernel_sees_its_own_ticks_and_draws_only_when_it_steps(probes, live_only):
    actions = [{"agent_0": row} for row in (np.random.default_rng(0).random((12, 70)) < 0.2).astype(int)]

    def world(seed):
        return Repeated(World(probes.Walk, seed), 3)

    env = ActionRepeat(probes.Walk, 3)
    assert_equals_reference(env, world, "NextStep", actions=actions, live_only=live_only, tile_size=32)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("env", [Short, Scripted])
def test_the_order_of_a_nest_counts(env, mode):
    def world(seed):
        return Stacked(Repeated(Stacked(Repeated(Stacked(World(env, seed), 3), 2), 2), 3), 2)

    nest = FrameStack(ActionRepeat(FrameStack(ActionRepeat(FrameStack(env, 3), 2), 2), 3), 2)
    envs = operant.make(nest, 1)
    assert envs.single_observation_space.shape == (2, 2, 3, 4)
    if env is Short:  # other rewards would round otherwise when summed in groups
        assert_equals_reference(nest, world, mode, steps=8)
    inside = ActionRepeat(FrameStack(env, 3), 4)
    assert_equals_reference(inside, lambda seed: Repeated(Stacked(World(env, seed), 3), 4), mode, steps=8)
    outside = FrameStack(ActionRepeat(env, 4), 3)
    assert_equals_reference(outside, lambda seed: Stacked(Repeated(World(env, seed), 4), 3), mode, steps=8)


@pytest.mark.parametrize(
    ("arguments", "steps", "kernel_steps"), [({}, 67, 200), ({"max_episode_steps": 90}, 90, 270)], ids=["own", "given"]
)
def test_a_given_limit_counts_whole_steps(arguments, steps, kernel_steps):
    envs = operant.make(ActionRepeat("Pendulum-v1", 3), 2, seed=0, autoreset_mode="Disabled", **arguments)
    envs.reset()
    assert envs.engine.max_episode_steps == steps
    for step in range(1, steps + 1):
        assert envs.step(np.zeros((2, 1)))[3].tolist() == [step == steps] * 2
    assert (envs.engine.world_tick(0), envs.engine.kernel.ticks()[0]) == (steps, kernel_steps)
    assert envs.episode_stats().mean_length == steps


def test_a_world_that_fails_earns_nothing_and_the_others_go_on(probes):
    envs = operant.make(ActionRepeat(probes.Walk, 3), 3, seed=0)
    before = envs.reset()[0]
    with pytest.raises(operant.StepError) as caught:
        envs.step([0, 2, 1])
    seen, rewards, terminated, _, _ = caught.value.result
    assert (list(caught.value.worlds), rewards.tolist(), terminated.tolist()) == ([1], [6, 0, 1], [False, False, True])
    assert_same(seen[1], before[1])
    assert envs.engine.kernel.ticks().tolist() == [3, 0, 0]
    assert envs.step([0, 0, 0])[1].tolist() == [15, 6, 6]


@pytest.mark.parametrize("mode", MODES)
def test_repeats_kept_from_a_failed_step_count_towards_the_kernels_limit(mode):
    class Stumbles(Pendulum):
        latest = 0

        def after_step(self, live):
            if self.latest == 2 and self.ticks()[0] == 3:
                self.fail_with(0, ValueError("once"))
            self.latest = max(self.latest, self.ticks()[0])

    envs, actions = operant.make(ActionRepeat(Stumbles, 3), 1, seed=0, autoreset_mode=mode), np.zeros((1, 1))
    envs.reset()
    with pytest.raises(operant.StepError):
        envs.step(actions)
    assert [envs.step(actions)[3][0] for _ in range(66)] == [False] * 65 + [True]
    assert (envs.engine.kernel.latest, envs.episode_stats()[0]) == (200, 1)
    envs.engine.set_state(envs.engine.get_state())


def test_a_callback_that_raises_undoes_every_repeat():
    class Touchy(Short):
        raises = True

        def after_step(self, live):
            if self.raises and self.ticks().max() == 11:
                raise KeyError

    envs, twin = (operant.make(ActionRepeat(env, 4), 40, seed=0) for env in (Touchy, Short))
    actions = np.zeros(40, int)
    for each in envs, twin:
        each.reset()
        each.step(actions)
        each.step(actions)
    before = envs.engine.get_state()
    with pytest.raises(KeyError):
        for each in [envs] * 20:
            before = each.engine.get_state()
            each.step(np.arange(40) % 2)
            twin.step(np.arange(40) % 2)
    assert_same(envs.engine.get_state(), before)
    envs.engine.kernel.raises = False
    assert_same(envs.step(actions)[:4], twin.step(actions)[:4])


def test_turns_are_refused(games):
    with pytest.raises(operant.ConfigError, match="TicTacToe take turns"):
        operant.make_multi(ActionRepeat(games.TicTacToe, 2))
