"""What Python writes straight into a field takes effect or is refused, and what it is handed never changes."""

import copy

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import operant
from operant import ArgumentError, BatchedEngine, Kernel, StepError
from operant.classic.cartpole import CartPole
from operant.engine.internal import layout_of

from support import MODES, assert_same, play, random_actions

WORLDS = 1300
VALUES = np.linspace(0.3, 1.7, WORLDS, dtype=np.float32)
ACTIONS = random_actions(Discrete(2), 30, WORLDS)


def started(env, worlds=WORLDS, **arguments):
    envs = operant.make(env, worlds, seed=0, **arguments)
    envs.reset()
    return envs


@pytest.mark.parametrize("name", ["gravity", "pole_mass"])  # the second acts only through derived fields
@pytest.mark.parametrize("hook", ["before_step", "after_reset"])
def test_a_parameter_written_in_a_callback(hook, name):
    def write(self, worlds):
        self.view(name)[worlds] = VALUES[worlds]

    varied = type("Varied", (CartPole,), {hook: write})
    assert_same(play(started(varied), ACTIONS), play(started(CartPole, **{name: VALUES}), ACTIONS))


@pytest.mark.parametrize("mode", MODES)
def test_domain_randomization_equals_set_params(mode):
    class Randomized(CartPole):
        def after_reset(self, restarted):
            self.view("half_length")[restarted] = 0.5 + 4 * self.view("x")[restarted]

    envs, plain = started(Randomized, autoreset_mode=mode), started(CartPole, autoreset_mode=mode)
    for actions in ACTIONS:
        plain.set_params(plain.engine.kernel.ticks() == 0, half_length=0.5 + 4 * plain.engine.field("x"))
        assert_same(play(envs, [actions]), play(plain, [actions]))
    assert envs.episode_stats().count > WORLDS / 2


def test_a_parameter_written_after_a_step_and_through_the_array_that_declared_it(probes):
    class Growing(probes.Walk):
        def parameter(self, *arguments, **details):
            self.declared = super().parameter(*arguments, **details)
            return self.declared

        def after_step(self, live):
            self.declared[:] = VALUES

    envs, plain = started(Growing), started(probes.Walk)
    for _ in range(3):
        assert_same(envs.step([0] * WORLDS), plain.step([0] * WORLDS))
        plain.set_params(scale=VALUES)
    envs.engine.kernel.declared[:] = VALUES[::-1]
    plain.set_params(scale=VALUES[::-1])
    assert_same(envs.step([0] * WORLDS), plain.step([0] * WORLDS))


def test_writes_between_calls_through_a_view_that_is_kept_or_dropped():
    envs, plain = started(CartPole), started(CartPole)
    envs.engine.kernel.view("gravity")[:] = VALUES
    plain.set_params(gravity=VALUES)
    kept = envs.engine.kernel.view("half_length")[600:][::2]
    for actions, value in zip(ACTIONS, VALUES, strict=False):
        assert_same(envs.step(actions), plain.step(actions))
        kept[:] = value
        plain.set_params(np.arange(600, WORLDS, 2), half_length=value)
    assert_same(envs.engine.get_state(), plain.engine.get_state())
    del kept
    envs.step(ACTIONS[0])
    assert not layout_of(envs.engine.kernel).watched.settings


def test_an_option_or_a_derived_field_is_read_from_its_own_world():
    envs = started(CartPole)
    envs.engine.kernel.view("thrust")[:] = VALUES / np.float32(1.1)
    assert_same(envs.step(ACTIONS[0]), started(CartPole, force=VALUES).step(ACTIONS[0]))
    envs = started(CartPole)
    envs.engine.kernel.view("low")[:] = envs.engine.kernel.view("high")[:] = VALUES
    assert_same(envs.reset()[0][:, 0], VALUES)


BAD_WRITES = [
    ("x", 2e6, r"x\[1\] is 2(e\+06|000000.0), but must be at most"),
    ("steps", -1, r"steps\[1\] is -1, but must be at least 0"),
    ("scale", 0, r"scale\[1\] is 0.0, but must be above 0"),
    ("scale", np.nan, r"scale\[1\] is nan"),
    ("action", 3, r"action\[1\] is 3, but must be at most 2"),
]


@pytest.mark.parametrize(("name", "value", "message"), BAD_WRITES)
@pytest.mark.parametrize("hook", ["before_step", "after_step", "after_reset", None])
def test_a_bad_write_is_refused_and_undone(probes, hook, name, value, message):
    armed = []

    def write(self, worlds=None):
        if armed:
            self.view("scale")[0] = 7  # sound, but undone with the rest
            self.view(name)[1] = value

    envs, twin = started(type("Walk", (probes.Walk,), {hook or "write": write}), 3), started(probes.Walk, 3)
    armed.append(True)
    if hook is None:
        envs.engine.kernel.write()
    with pytest.raises(ArgumentError, match=message):
        envs.step([0, 0, 1])
    armed.clear()
    assert_same(envs.step([0, 0, 1]), twin.step([0, 0, 1]))


@pytest.mark.parametrize("call", ["reset", "render", "episode_stats"])
def test_no_call_runs_on_a_cell_outside_the_lattice(call):
    envs = started("HeatSeeker-v0", 2, render_mode="rgb_array")
    before = envs.engine.get_state()
    envs.engine.kernel.view("agent_cells")[1] = -(2**31)
    with pytest.raises(ArgumentError, match=r"agent_cells\[1, 0\] is -2147483648"):
        getattr(envs, call)()
    assert_same(envs.engine.get_state(), before)


def test_an_undone_step_restores_parameters_and_what_is_derived_from_them():
    class Fickle(CartPole):
        fails = False

        def before_step(self, live):
            self.view("half_length")[:] += VALUES / 8

        def after_step(self, live):
            if self.fails:
                raise KeyError

    envs, twin = started(Fickle), started(Fickle)
    for actions in ACTIONS[:4]:
        envs.engine.kernel.fails = True
        with pytest.raises(KeyError):
            envs.step(actions)
        envs.engine.kernel.fails = False
        assert_same(envs.engine.field("reach"), twin.engine.field("reach"))
        assert_same(envs.step(actions), twin.step(actions))


def test_check_params_sees_writes_and_keeps_what_it_was_given():
    seen = []

    class Checked(CartPole):
        def check_params(self, cart_mass, pole_mass, **others):
            seen.append((cart_mass, cart_mass.copy()))
            if (pole_mass > cart_mass).any():
                raise ValueError("too heavy")

    envs = started(Checked, 2)
    envs.set_params(gravity=1)
    envs.set_params(cart_mass=2)
    envs.engine.kernel.view("cart_mass")[0] = 0.01
    with pytest.raises(ValueError, match="too heavy"):
        envs.step([0, 0])
    assert envs.engine.field("cart_mass").tolist() == [2, 2]
    assert_same(*zip(*seen, strict=True))


@pytest.mark.parametrize("arguments", [{}, {"live_only": True}, {"profile": True}])
@pytest.mark.parametrize("hook", ["before_step", "after_step"])
def test_a_failed_world_stays_as_it_was(probes, hook, arguments):
    def fail(self, live):
        self.view("x")[:] += 1
        if self.ticks()[0] == 2:
            self.fail_with(1, OSError("no signal"))

    engine = BatchedEngine.from_env(type("Walk", (probes.Walk,), {hook: fail}), 3, seed=0, **arguments)
    engine.step_all([0, 0, 0])
    before = engine.get_state()
    with pytest.raises(StepError, match="world 1 of Walk failed: OSError") as caught:
        engine.step_all([0, 1, 0])
    assert caught.value.result.rewards.tolist() == [2, 0, 2]
    after = engine.get_state()
    for key in (key for key, value in before.items() if isinstance(value, np.ndarray)):
        assert_same(after[key][1], before[key][1])
    assert (after["field/x"] != before["field/x"]).tolist() == [True, False, True]


def test_after_step_leaves_alone_a_world_that_the_kernel_failed(probes):
    seen = []

    class Shifted(probes.Walk):
        def after_step(self, live):
            seen.append(live.tolist())
            self.view("x")[:] = 9

    engine = BatchedEngine.from_env(Shifted, 2, seed=0)
    start = engine.field("x")[1]
    with pytest.raises(StepError):
        engine.step_all([0, 2])
    assert (engine.field("x").tolist(), seen) == ([9, start], [[True, False]])


class Paired(Kernel):
    """``double`` follows ``x``, and ``notes`` holds Python objects."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2))
        self.x, self.double = self.state("x", on_set=self.follow), self.state("double")
        self.notes = self.objects("notes", tuple)

    def follow(self, chosen):
        self.double[chosen] = 2 * self.x[chosen]
        if (self.x == 13).any():
            raise ValueError("unlucky")

    def before_step(self, live):
        for i, action in enumerate(self.view("action").tolist()):
            self.notes[i] = (*self.notes[i], action)
        if self.view("action").all():
            raise KeyError


def test_on_set_brings_other_state_in_line_or_refuses():
    engine = BatchedEngine.from_env(Paired, 3)
    engine.set_field("x", 1, [0])
    engine.kernel.view("x")[2] = 4
    before = engine.get_state()
    assert before["field/double"].tolist() == [2, 0, 8]
    with pytest.raises(ValueError, match="unlucky"):
        engine.set_field("x", 13)
    engine.kernel.view("x")[:] = 13
    with pytest.raises(ValueError, match="unlucky"):
        engine.step_all([0, 0, 0])
    assert_same(engine.get_state(), before)


def test_objects_are_undone_held_and_copied():
    envs = started(Paired, 2)
    envs.step([0, 1])
    with pytest.raises(KeyError):
        envs.step([1, 1])
    envs.halt_envs([1])
    envs.step_no_reset([1, 0])
    assert copy.deepcopy(envs).engine.kernel.notes.tolist() == [(0, 1), (1,)]


@pytest.mark.parametrize("hooks", [{}, {"after_step": lambda self, live: None}])
def test_a_compiled_reset_that_draws_a_parameter(probes, hooks):
    envs, plain = started(type("Drawn", (probes.SelfRandomized,), hooks)), started(probes.Walk)
    for actions in ACTIONS[:6]:
        plain.set_params(plain.engine.kernel.ticks() == 0, scale=1 + plain.engine.field("x"))
        assert_same(envs.step(actions), plain.step(actions))


def test_what_on_set_writes_is_checked_and_followed(probes):
    class Linked(probes.Walk):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.knob = self.state("knob", on_set=self.follow)
            self.observes("x", "steps")

        def follow(self, chosen):
            self.view("scale")[chosen] = self.knob[chosen]

    envs, plain = started(Linked), started(probes.Walk, scale=VALUES)
    envs.engine.set_field("knob", VALUES)
    assert_same(envs.step(ACTIONS[0]), plain.step(ACTIONS[0]))
    envs.engine.kernel.view("knob")[:] = VALUES[::-1]
    plain.set_params(scale=VALUES[::-1])
    with pytest.raises(ArgumentError, match=r"scale\[0\] is -1.0, but must be above 0"):
        envs.engine.set_field("knob", -1)
    assert_same(envs.step(ACTIONS[1]), plain.step(ACTIONS[1]))


def test_a_failed_world_keeps_its_parameters_and_a_failure_between_calls_is_reported():
    class Drifting(CartPole):
        def before_step(self, live):
            self.view("gravity")[:] += 1
            self.fail_with(0, OSError())

    engine = BatchedEngine.from_env(Drifting, 2, gravity=1)
    with pytest.raises(StepError):
        engine.step_all([0, 0])
    assert engine.field("gravity").tolist() == [1, 2]
    engine = BatchedEngine.from_env(CartPole, 2)
    engine.kernel.fail_with(1, OSError())
    with pytest.raises(StepError, match="world 1"):
        engine.step_all([0, 0])
    assert engine.kernel.ticks().tolist() == [1, 0]
