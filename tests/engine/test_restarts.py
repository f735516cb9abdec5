"""The fast paths of a restart, against the plain ones: numbers that are drawn ahead, and rows that are made once."""

import numpy as np
import pytest

import operant
from operant._build.drawn_resets import MAX_WORDS, _with_drawn_numbers
from operant._guard import TOOLCHAIN
from operant._utils.trees import leaves
from operant.engine._runtime.hooks import words_drawn_ahead
from operant.engine.internal import scheduler_of

from support import ROOT, TASKS, assert_same, random_actions

SHARES = [0, 0.004, 0.02, 0.1, 0.3, 0.9, 1]  # of the worlds, which restart
SIZES = [1, 7, 67, 1100]


def assert_drawn_ahead(kernel, words):
    """A bounds check is a branch, so a build with them never draws ahead."""
    assert words_drawn_ahead(kernel) == ("" if TOOLCHAIN["bounds_checks"] else words)


def check_against_the_plain_reset(env, worlds, share):
    ours, plain = (operant.make(env, worlds, seed=worlds) for _ in range(2))
    ours.reset(), plain.reset()
    rng = np.random.default_rng(worlds)
    for _ in range(2):
        chosen = rng.random(worlds) < share
        ours.reset_envs(chosen)
        for world in np.flatnonzero(chosen):
            scheduler_of(plain.engine).call_hook("reset", world)
        assert_same(ours.engine.get_state(), plain.engine.get_state())


@pytest.mark.parametrize("worlds", SIZES)
@pytest.mark.parametrize(("task", "draws"), list(zip(TASKS, [4, 1, 1, 2, 4], strict=True)))
def test_the_classic_tasks_draw_ahead_what_they_would_have_drawn(task, draws, worlds):
    assert_drawn_ahead(operant.make(task, 1).engine.kernel, "u" * draws)
    for share in 0.02, 0.3, 1:
        check_against_the_plain_reset(task, worlds, share)


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize(("low", "high"), [(-2, 4), (3, 3), (-(2**31), 2**31 - 1)])
def test_every_kind_of_draw_is_drawn_ahead_to_the_bit(probes, low, high, share):
    class Dice(probes.Dice):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, low, high)

    assert_drawn_ahead(Dice(1), "unmi")
    for worlds in SIZES:
        check_against_the_plain_reset(Dice, worlds, share)


@pytest.mark.parametrize(
    ("name", "words"), [("Walk", "u"), ("Watched", "u"), ("ScaledStart", ""), ("Party", ""), ("Coin", "")]
)
def test_a_reset_is_drawn_ahead_only_if_its_draws_cannot_vary(probes, name, words):
    """Watched inherits Walk's reset, and ScaledStart overrides it."""
    assert_drawn_ahead(getattr(probes, name)(1), words)


KERNEL = "__pyx_f_7operant_6engine_6kernel_6Kernel_"
SELF = "((struct __pyx_obj_7operant_6engine_6kernel_Kernel *)__pyx_v_self)"
DRAW = f"{KERNEL}uniform({SELF}, __pyx_v_i, 0.0, 1.0)"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"x = {DRAW};", "uu"),
        (f'/* "a.pyx":3\n * if {DRAW}\n*/', "u"),
        ("x = operant_sin32(y) * (__pyx_v_i == 3);", "u"),
        (f"x = {DRAW} - {DRAW};", ""),
        (f"x = y ? {DRAW} : 0;", ""),
        (f"x = y && {DRAW};", ""),
        (f"if (y) {{\nx = {DRAW};\n}}", ""),
        (f"x = {DRAW.replace('__pyx_v_i', '__pyx_v_j')};", ""),
        (f"x = operant_draw({KERNEL}stream({SELF}, __pyx_v_i));", ""),
        ("x = __pyx_v_self->__pyx_base._tiles->streams.data;", ""),
        ("x = (table[0])(__pyx_v_self);", ""),
        ("x = ((__pyx_t_1k_Callback)__pyx_v_self->address)(((void *)__pyx_v_self), __pyx_v_i);", ""),
        ("x = ((double (*)(void *))__pyx_v_address)(__pyx_v_data);", ""),
        ("x = (*__pyx_v_callback)(__pyx_v_data);", ""),
        ("x = ((unsigned int)((float)(y + 1.0)));", "u"),
        ("x = (__pyx_v_i++);", ""),
        ("__pyx_v_i = (__pyx_v_i + 1);", ""),
        ("p = (&__pyx_v_i);", ""),
        ("goto __pyx_L0;", ""),
    ],
)
def test_which_statements_may_be_drawn_for(line, words):
    assert _with_drawn_numbers(f"{line}\nz = {DRAW};", "__pyx_v_i")[1] == words


def test_the_build_knows_how_many_words_there_is_room_for():
    assert f"#define OPERANT_RESET_WORDS {MAX_WORDS} " in (ROOT / "operant/engine/operant_resets.h").read_text()


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize(
    ("task", "worlds"),
    [
        *(("CartPole-v1", worlds) for worlds in SIZES),
        ("Acrobot-v1", 600),
        ("Taxi-v4", 600),
        ("MiniGrid-DoorKey-5x5-v0", 300),
        ("HeatSeeker-v0", 70),
    ],
)
def test_a_same_step_restart_equals_a_step_and_then_a_reset(task, worlds, share):
    """A share of the worlds is a step younger than the rest, and so reaches the time limit a step later."""
    ours, plain = (operant.make(task, worlds, seed=0, max_episode_steps=3) for _ in range(2))
    ours.reset(), plain.reset()
    for step, actions in enumerate(random_actions(ours.single_action_space, 5, worlds)):
        observations, _, _, _, info = ours.step(actions)
        finals, _, terminated, truncated, _ = plain.step_no_reset(actions)
        assert_same(info["final_obs"], finals)
        assert_same(info["_final_obs"], terminated | truncated)
        assert_same(observations, plain.reset_envs(terminated | truncated)[0])
        assert not any(map(np.shares_memory, leaves(observations), leaves(info["final_obs"])))
        if step == 0:
            younger = np.random.default_rng(worlds).random(worlds) < share
            ours.reset_envs(younger), plain.reset_envs(younger)
