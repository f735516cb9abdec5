"""``FrameStack`` equals Gymnasium's, and a stack kept in Python."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import FrameStackObservation

import operant
from operant.adapters import GymEnv
from operant.classic.cartpole import CartPole
from operant.lattice import AgentRect
from operant.wrappers import FrameStack, Normalize

from support import MODES, assert_same, random_actions
from wrapper_references import Stacked, World, assert_equals_reference


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "dict", "tuple", "discrete"])
def test_it_equals_gymnasiums(games, name, mode):
    env, arguments = (name, {"max_episode_steps": 12}) if "-v" in name else (games.Corridor, {"form": name})
    ours = operant.make(FrameStack(env, 3), 20, autoreset_mode=mode, **arguments)
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda: FrameStackObservation(GymEnv(env, **arguments), 3)] * 20, autoreset_mode=ours.autoreset_mode
    )
    assert ours.single_observation_space == theirs.single_observation_space
    assert_same(ours.reset(seed=list(range(20)))[0], theirs.reset(seed=list(range(20)))[0])
    ends = 0
    for actions in random_actions(ours.single_action_space, 30, 20):
        (seen, _, terminated, truncated, info), expected = ours.step(actions), theirs.step(actions)
        assert_same([seen, terminated, truncated], [expected[0], *expected[2:4]])
        ends += np.count_nonzero(terminated | truncated)
        if mode == "SameStep" and name not in ("dict", "tuple"):
            for i in np.flatnonzero(terminated | truncated):
                assert_same(info["final_obs"][i], expected[4]["final_obs"][i])
    assert ends >= 40


class Nudged(CartPole):
    def before_step(self, live):
        self.view("x")[:] += 0.01
        self.view("gravity")[live] += 0.5

    def after_step(self, live):
        self.view("x")[:] *= 0.5

    def after_reset(self, restarted):
        self.view("x")[restarted] = 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "name", ["Party", "Duel", "Corridor", "TicTacToe", "Nudged", "HeatSeeker-v0", "PursuitEvasion-v0"]
)
def test_any_kernel_in_any_mode(probes, games, name, mode):
    env = (vars(probes) | vars(games) | {"Nudged": Nudged}).get(name, name)
    worlds = 3 if isinstance(env, str) else 50
    counts = assert_equals_reference(
        FrameStack(env, 4),
        lambda seed: Stacked(World(env, seed, max_episode_steps=7), 4),
        mode,
        worlds,
        steps=17,
        max_episode_steps=7,
    )
    assert sum(counts) >= worlds


@pytest.mark.slow
def test_a_stack_of_stacks(games):
    def world(seed):
        return Stacked(Stacked(World(games.Corridor, seed), 2), 3)

    assert_equals_reference(FrameStack(FrameStack(games.Corridor, 2), 3), world, "SameStep")


@pytest.mark.slow
def test_a_stack_of_one_only_adds_an_axis():
    assert_equals_reference(
        FrameStack("CartPole-v1", 1), lambda seed: Stacked(World("CartPole-v1", seed), 1), "SameStep"
    )


def test_a_world_that_fails_keeps_its_frames(probes):
    envs = operant.make(FrameStack(probes.Walk, 3), 3, seed=0)
    envs.reset()
    before = envs.step([0, 0, 0])[0]
    with pytest.raises(operant.StepError) as caught:
        envs.step([0, 2, 0])
    after = caught.value.result[0]
    assert_same([after[1], after[[0, 2], :2]], [before[1], before[[0, 2], 1:]])


def test_a_callback_that_raises_leaves_the_frames():
    class Touchy(CartPole):
        raises = False

        def after_reset(self, restarted):
            if self.raises:
                raise KeyError

    envs = operant.make(FrameStack(Touchy, 3), 4, seed=0, max_episode_steps=2)
    envs.reset()
    envs.step([0] * 4)
    before, envs.engine.kernel.raises = envs.engine.get_state(), True
    with pytest.raises(KeyError):
        envs.step([0] * 4)
    assert_same(envs.engine.get_state(), before)


def test_setting_a_field_changes_the_newest_frame():
    envs = operant.make(FrameStack("CartPole-v1", 3), 2, seed=0)
    envs.reset()
    envs.step([0, 0])
    envs.engine.set_field("x", 1.5)
    assert (envs.step([0, 0])[0][:, :, 0] > 1).tolist() == [[False, True, True]] * 2


def test_an_obs_spec_is_stacked_and_an_engine_writes_the_stack(games):
    envs = operant.make(FrameStack("CartPole-v1", 2), 3, seed=0, obs_spec=operant.ObsSpec(["x"]))
    first = envs.reset()[0]
    second = envs.step([0, 1, 0])[0]
    assert_same(second[:, :, 0], np.stack([first[:, 1, 0], envs.engine.field("x")], axis=1))
    values, valid = np.zeros((3, 2), np.float32), np.zeros((3, 2), np.uint8)
    envs.engine.observe_all(values, valid)
    assert_same(values, second[:, :, 0])


def test_a_stack_of_flags_reaches_an_engines_float_buffer(probes):
    class Odd(probes.Walk):
        def __init__(self, num_worlds):
            super().__init__(num_worlds)
            self.observes(operant.engine.ObsLeaf("odd", dtype=bool, shape=(1,)))

    engine = operant.BatchedEngine.from_env(FrameStack(Odd, 4), 5, seed=0)
    values, valid = np.zeros((5, 4), np.float32), np.zeros((5, 4), np.uint8)
    for _ in range(3):
        engine.step_and_observe([0] * 5, values, valid)
    assert values.tolist() == [[0, 1, 0, 1]] * 5


@pytest.mark.parametrize("env", [FrameStack("HeatSeeker-v0", 2), Normalize("HeatSeeker-v0")], ids=repr)
def test_centres_cannot_move_what_a_wrapper_has_observed(env):
    engine = operant.BatchedEngine.from_env(env, 1, obs_spec=[operant.ObsEntry(0, AgentRect((1, 1)))])
    values, valid = (np.zeros(engine.obs_output_len, dtype) for dtype in (np.float32, np.uint8))
    with pytest.raises(operant.ArgumentError, match="take no centres"):
        engine.step_and_observe([0], values, valid, centres=[[[0, 0]]])
    assert engine.world_tick(0) == 0
