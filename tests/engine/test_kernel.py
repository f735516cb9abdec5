"""The kernel contract: infos, options, failures, side effects and the staged path."""

import numpy as np
import pytest
from gymnasium.spaces import Discrete, Text

import operant
from operant import BatchedEngine, ConfigError, Kernel, StepError
from operant.classic.cartpole import CartPole
from operant.engine.internal import member_of

from support import MODES, assert_same, play, random_actions


@pytest.mark.parametrize("mode", MODES)
def test_a_discarded_step_leaves_no_trace(probes, mode):
    """Stepping ended worlds and undoing it gives the same bits as never stepping them."""
    actions = (np.random.default_rng(0).random((30, 600)) < 0.2).astype(int)
    runs = []
    for live_only in False, True:
        envs = operant.make(probes.Walk, 600, seed=1, autoreset_mode=mode, live_only=live_only)
        envs.reset()
        steps = play(envs, actions), [envs.step_no_reset(batch) for batch in actions[:5]]
        runs.append((steps, envs.engine.get_state()))
    assert_same(*runs)


def test_a_kernel_with_side_effects_gets_live_worlds_only(probes):
    engine = BatchedEngine.from_env(probes.Tally, 5)
    for actions in [0, 1, 0, 0, 1], [1, 0, 0, 0, 0], [0] * 5:
        engine.step_all(actions)
    assert engine.kernel.tally.tolist() == [2, 1, 3, 3, 1]


def test_infos_follow_gymnasiums_masks(probes):
    envs = operant.make(probes.Walk, 3, seed=0)
    start, info = envs.reset()
    assert_same(info, {"odd": np.zeros(3, bool), "_odd": np.ones(3, bool)})
    info = envs.step([0, 1, 0])[4]
    assert (info["odd"].tolist(), info["_last"].tolist()) == ([True, False, True], [True, False, True])
    assert info["last"].tolist() == [[start[0, 0], 0], [0, 0], [start[2, 0], 0]]
    final = info["final_info"]
    assert (final["last"][1].tolist(), final["odd"][1]) == ([start[1, 0], 1], True)
    assert final["_last"].tolist() == info["_final_info"].tolist() == [False, True, False]
    assert "final_info" not in envs.step([0, 0, 0])[4]
    assert envs.reset_envs([2])[1]["_odd"].tolist() == [False, False, True]


def test_options_last_for_one_reset(probes):
    envs = operant.make(probes.Walk, 3, seed=0)
    assert np.floor(envs.reset(options={"start": [10, 20, 30], "other": object()})[0][:, 0]).tolist() == [10, 20, 30]
    assert np.floor(envs.reset_envs([1], options={"start": 5})[0][:, 0]).tolist() == [10, 5, 30]
    assert np.floor(envs.step([1, 1, 1])[0][:, 0]).tolist() == [0, 0, 0]


@pytest.mark.parametrize("threads", [1, 2])
def test_failed_worlds_stand_still_and_the_others_move(probes, threads):
    envs, twin = (operant.make(probes.Walk, 1000, seed=0, threads=threads) for _ in range(2))
    start = envs.reset()[0]
    twin.reset()
    actions = np.zeros(1000, int)
    expected = twin.step(actions)[0]
    actions[[5, 900]] = 2
    with pytest.raises(StepError, match=r"world 5 of Walk failed \(so did 900\): told to fail") as caught:
        envs.step(actions)
    assert caught.value.worlds == (5, 900)
    assert_same(caught.value.result[0], np.where((actions == 2)[:, None], start, expected))
    assert_same(caught.value.result[1], (actions == 0).astype(np.float32))
    assert [envs.engine.world_tick(i) for i in (4, 5)] == [1, 0]
    assert_same(envs.step(actions * 0)[0][5], expected[5])


def test_an_ended_world_cannot_fail(probes):
    engine = BatchedEngine.from_env(probes.Walk, 2)
    engine.step_all([1, 0])
    assert engine.step_all([2, 0]).tick_ids.tolist() == [1, 2]


@pytest.mark.parametrize("flush", [False, True])
def test_subnormals_are_flushed_only_inside_hooks_that_ask(probes, flush):
    tiny = np.finfo(np.float32).tiny
    engine = BatchedEngine.from_env(probes.Halver, 1024, flush=flush, threads=2)
    engine.set_field("x", tiny)
    engine.step_all(None)
    assert set(engine.field("x").view(np.uint32)) == {0 if flush else 2**22}
    assert (tiny / np.float32(2)).view(np.uint32) == 2**22


class Idle(CartPole):
    def before_step(self, live):
        pass

    after_step = after_reset = before_step


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_the_staged_path_equals_the_fused_one(mode):
    runs = []
    for kernel in CartPole, Idle:
        envs = operant.make(kernel, 600, seed=0, autoreset_mode=mode, max_episode_steps=20, threads=2)
        envs.reset()
        runs.append((play(envs, random_actions(envs.single_action_space, 50, 600)), envs.episode_stats()))
    assert_same(*runs)


class Shaped(CartPole):
    """Always pushes right, pays the position, ends at tick 3 and starts at x = 1."""

    trouble = None

    def before_step(self, live):
        self.view("action")[:] = 1

    def after_step(self, live):
        self.view("reward")[:] = self.view("x")
        self.view("terminated")[:] = self.ticks() == 3
        self.view("omega")[~live] = 99
        if self.trouble == "step":
            raise KeyError("in step")
        if self.trouble == "world":
            self.fail_with(1, KeyError("in world"))

    def after_reset(self, restarted):
        self.view("x")[restarted] = 1
        if self.trouble == "reset":
            raise KeyboardInterrupt


def test_callbacks_set_actions_rewards_endings_and_starts():
    envs = operant.make(Shaped, 2, seed=0)
    assert envs.reset()[0][:, 0].tolist() == [1, 1]
    steps = [envs.step([0, 0]) for _ in range(3)]
    observations, rewards, terminated, _, info = steps[-1]
    assert terminated.all() and (info["final_obs"][:, 1] > 0.5).all()
    assert_same(rewards, info["final_obs"][:, 0])
    assert observations[:, 0].tolist() == [1, 1]
    assert envs.episode_stats().mean_return == pytest.approx(sum(step[1].mean() for step in steps))
    held = [envs.step_no_reset([0, 0]) for _ in range(4)]
    assert_same(held[3][0], held[2][0])
    assert held[3][1].tolist() == [0, 0]


@pytest.mark.parametrize(("trouble", "error"), [("step", KeyError), ("reset", KeyboardInterrupt)])
def test_a_callback_that_raises_undoes_the_call(trouble, error):
    envs, twin = (operant.make(Shaped, 2, seed=0) for _ in range(2))
    for each in envs, twin:
        each.reset()
        play(each, [[0, 0]] * 2)
    envs.engine.kernel.trouble = trouble
    with pytest.raises(error):
        envs.step([0, 0])
    if trouble == "reset":
        with pytest.raises(error):
            envs.reset(seed=5)
    envs.engine.kernel.trouble = None
    assert_same(envs.engine.get_state(), twin.engine.get_state())
    assert_same(play(envs, [[0, 0]] * 4), play(twin, [[0, 0]] * 4))


def test_a_callback_can_fail_one_world():
    engine = BatchedEngine.from_env(Shaped, 3)
    engine.kernel.trouble = "world"
    with pytest.raises(StepError, match="world 1 of Shaped failed: KeyError") as caught:
        engine.step_all([0, 0, 0])
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.result.tick_ids.tolist() == [1, 0, 1]


class Ordered(CartPole):
    def check_params(self, cart_mass, pole_mass, **others):
        if (pole_mass > cart_mass).any():
            raise ConfigError("too heavy")


def test_parameters_are_checked_together():
    with pytest.raises(ConfigError, match="too heavy"):
        operant.make(Ordered, pole_mass=2)
    envs = operant.make(Ordered, 2)
    with pytest.raises(ConfigError, match="too heavy"):
        envs.set_params([1], pole_mass=2)
    envs.set_params([1], pole_mass=2, cart_mass=3)
    assert envs.engine.field("cart_mass").tolist() == [1, 3]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda k: (k.state("x"), k.state("x")), "already has something named 'x'"),
        (lambda k: k.state("x", np.float16), "must be float32, float64"),
        (lambda k: k.state("x", shape=(2, 0)), "each size of x"),
        (lambda k: k.actions("nobody"), "unknown agent"),
        (lambda k: k.option("high", 1, not_below="low"), "unknown option 'low'"),
        (lambda k: (k.state("x"), k.observes("x", dtype=np.uint8)), "takes only uint8 fields"),
        (lambda k: (k.state("x"), k.observes("x", shape=(2, 2))), "cannot take the shape"),
        (lambda k: k.state("x", shape=(2**20, 2**20)), "GiB"),
    ],
)
def test_bad_declarations(declare, message):
    class Bad(Kernel):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, Discrete(2))
            declare(self)

    with pytest.raises(operant.BatchError, match=message):
        operant.make(Bad)


def test_misused_kernels_raise():
    class Forgetful(CartPole):
        def __init__(self, num_worlds):
            pass

    with pytest.raises(TypeError, match=r"must first call super\(\).__init__"):
        operant.make(Forgetful)
    with pytest.raises(ConfigError, match="action space must be"):
        Kernel(1, Text(3))
    kernel = operant.make("CartPole-v1").engine.kernel
    with pytest.raises(RuntimeError, match="already run"):
        kernel.__init__(9)
    with pytest.raises(ConfigError, match="declare everything in __init__"):
        kernel.state("late")


class Bonus:
    tags = "the mixin's"

    def after_step(self, live):
        self.view("reward")[:] += 1

    def render(self, i):
        return np.zeros((2, 2, 3), np.uint8)


def test_the_declared_hooks_hide_no_mixin(probes):
    class Mixed(probes.Dice, Bonus):
        pass

    class Extended(Mixed):
        def after_step(self, live):
            super().after_step(live)
            self.view("reward")[:] *= 3

    for kernel, reward in (Mixed, 1), (Extended, 3):
        envs = operant.make(kernel, render_mode="rgb_array")
        envs.reset()
        assert (envs.step([0])[1][0], envs.render()[0].shape) == (reward, (2, 2, 3))
        assert member_of(envs.engine.kernel, "tags") == "the mixin's"
    assert operant.make(probes.Dice).metadata["render_modes"] == []


def test_an_interrupt_given_to_fail_with_undoes_the_step():
    class Interrupted(CartPole):
        def after_step(self, live):
            self.fail_with(1, KeyboardInterrupt())
            assert self.is_interrupted()

    engine = BatchedEngine.from_env(Interrupted, 3)
    before = engine.get_state()
    with pytest.raises(KeyboardInterrupt):
        engine.step_all([0, 0, 0])
    assert_same(engine.get_state(), before)
    assert not engine.kernel.is_interrupted()


def test_an_empty_reset_still_describes_the_batch(probes):
    envs = operant.make(probes.Walk, 3, seed=0)
    envs.reset()
    envs.step([0, 0, 0])
    assert_same(envs.reset_envs([])[1], {"odd": np.ones(3, bool), "_odd": np.zeros(3, bool)})


def test_running_out_of_memory_while_building_is_too_large():
    class Hungry(CartPole):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            bytearray(2**62)

    for build in operant.make, operant.parallel_env, lambda env: BatchedEngine([operant.WorldConfig(env)]):
        with pytest.raises(operant.TooLargeError, match="not enough memory"):
            build(Hungry)
