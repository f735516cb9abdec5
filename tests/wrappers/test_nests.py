"""Wrapped environments keep the engine's promises, and go wherever an id does."""

import copy
import dataclasses
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test

import operant
from operant.classic.cartpole import CartPole
from operant.wrappers import ActionRepeat, FrameStack, LogUniform, Normalize, Randomize

from support import MODES, assert_same, play, python, random_actions, trajectory_hash

SAMPLES = Path(__file__).parent / "samples"


class Paid(CartPole):
    def after_step(self, live):
        self.view("reward")[:] += self.view("x")


def nest(env="CartPole-v1", **normalize):
    varied = Randomize(env, gravity=(5, 15), half_length=LogUniform(0.2, 1))
    return FrameStack(Normalize(ActionRepeat(FrameStack(varied, 2), 3), **normalize), 2)


ENVS = {
    "stack": FrameStack("CartPole-v1", 4),
    "repeat": ActionRepeat("CartPole-v1", 3),
    "randomize": Randomize("CartPole-v1", gravity=(5, 15)),
    "normalize": Normalize("CartPole-v1"),
    "nest": nest(),
    "frozen nest": nest(frozen=True),
    "nest with callbacks": nest(Paid),
}
each_env = pytest.mark.parametrize("env", ENVS.values(), ids=ENVS)


@each_env
def test_threads_change_nothing(env):
    assert trajectory_hash(env, 1500, 30, threads=1) == trajectory_hash(env, 1500, 30, threads=3)


def test_the_bits_are_pinned():
    assert trajectory_hash(nest(), 1100, 40) == "fe58770f0f55b17c"


@pytest.mark.slow
@each_env
@pytest.mark.parametrize("mode", MODES)
def test_snapshots_and_copies_go_on_alike(env, mode, tmp_path):
    envs, restored = (operant.make(env, 600, seed=seed, autoreset_mode=mode) for seed in (0, 1))
    actions = random_actions(envs.single_action_space, 30, 600)
    envs.reset()
    play(envs, actions[:15])
    np.savez(tmp_path / "state.npz", **envs.engine.get_state())
    restored.engine.set_state(np.load(tmp_path / "state.npz"))
    others = [restored, pickle.loads(pickle.dumps(envs)), copy.deepcopy(envs)]
    expected = play(envs, actions[15:])
    for other in others:
        assert_same(play(other, actions[15:]), expected)


def test_a_stored_snapshot_and_pickle_go_on():
    envs = operant.make(nest(), 5, seed=9)
    envs.engine.set_state(np.load(SAMPLES / "nest-snapshot.npz"))
    unpickled = pickle.loads((SAMPLES / "nest.pickle").read_bytes())
    expected = list(np.load(SAMPLES / "nest-continued.npz").values())
    for each in envs, unpickled:
        assert_same(play(each, random_actions(envs.single_action_space, 10, 5)), expected)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (ActionRepeat("CartPole-v1", 2), ActionRepeat("CartPole-v1", 3)),
        ("CartPole-v1", FrameStack("CartPole-v1", 1)),
        (Normalize("CartPole-v1"), Normalize("CartPole-v1", gamma=0.5)),
        (Randomize("CartPole-v1", gravity=(1, 2)), Randomize("CartPole-v1", gravity=LogUniform(1, 2))),
    ],
)
def test_a_snapshot_of_other_wrappers_is_refused(one, other):
    state = operant.make(one, max_episode_steps=9).engine.get_state()
    with pytest.raises(operant.ArgumentError, match="differs from this engine in wrappers"):
        operant.make(other, max_episode_steps=9).engine.set_state(state)


def test_a_snapshot_knows_the_kernels_arguments_and_not_how_it_was_named(games):
    state = operant.make(FrameStack("CartPole-v1", 2)).engine.get_state()
    operant.make(FrameStack(CartPole, 2)).engine.set_state(state)
    state = operant.make(ActionRepeat(games.Corridor, 2), form="tuple").engine.get_state()
    with pytest.raises(operant.ArgumentError, match="in form"):
        operant.make(ActionRepeat(games.Corridor, 2)).engine.set_state(state)


@each_env
def test_collect_equals_stepping(env):
    envs, twin = (operant.make(env, 600, seed=0, threads=threads) for threads in (2, 1))
    envs.reset()
    seen = twin.reset()[0]
    policy = operant.Policy(envs.single_observation_space, envs.single_action_space, seed=0)
    for steps in 1, 20, 9:
        rollout = operant.collect(envs, policy, steps)
        for t in range(steps):
            assert_same(rollout.observations[t], seen)
            seen, *results, _ = twin.step(rollout.actions[t])
            assert_same([rollout.rewards[t], rollout.terminated[t], rollout.truncated[t]], results)
    assert envs.episode_stats() == twin.episode_stats()


def test_collect_with_several_agents_and_dicts(probes, games):
    for env in Normalize(FrameStack(ActionRepeat(probes.Party, 2), 2)), FrameStack(Normalize(games.Corridor), 2):
        envs, twin = (operant.make_multi(env, 60, seed=0) for _ in range(2))
        envs.reset()
        seen, agent = twin.reset()[0], envs.agents[0]
        policy = operant.Policy(envs.single_observation_space[agent], envs.single_action_space[agent], seed=0)
        rollouts = operant.collect(envs, policy, 12)
        for t in range(12):
            assert_same(policy.unpack(rollouts[agent].observations[t]), seen[agent])
            seen, rewards, *_ = twin.step({name: rollout.actions[t] for name, rollout in rollouts.items()})
            assert_same({name: rollout.rewards[t] for name, rollout in rollouts.items()}, rewards)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_registering_and_the_single_interfaces(own_ids, probes):
    operant.register("Nest-v0", nest(frozen=True))
    check_env(gymnasium.make("operant/Nest-v0").unwrapped, skip_render_check=True)
    assert gymnasium.make_vec("operant/Nest-v0", 3).reset()[0].shape == (3, 2, 2, 4)
    parallel_api_test(operant.parallel_env(FrameStack(ActionRepeat(probes.Party, 2), 2)), 30)


@pytest.mark.slow
def test_an_ids_own_arguments_and_limit_count_inside(own_ids):
    operant.register("Moon-v0", "CartPole-v1", gravity=1.6, max_episode_steps=10)
    operant.register("Brief-v0", ActionRepeat("Moon-v0", 2), max_episode_steps=7)
    envs = operant.make(ActionRepeat("Moon-v0", 4), force=3)
    assert (envs.engine.max_episode_steps, envs.engine.field("force")[0]) == (3, 3)
    assert envs.engine.field("gravity")[0] == np.float32(1.6)
    assert operant.make(ActionRepeat("Brief-v0", 2)).engine.max_episode_steps == 4
    check = """
        import operant, pickle, sys
        print(operant.make(pickle.loads(bytes.fromhex(sys.argv[1]))).engine.max_episode_steps)
    """
    assert python(check, pickle.dumps(FrameStack("Moon-v0", 2)).hex()).stdout == "10\n"


def test_one_side_of_a_game_and_the_whole():
    env = FrameStack("PursuitEvasion-v0", 2)
    assert operant.make_multi(env).agents == operant.make_multi("PursuitEvasion-v0").agents
    assert (
        operant.make(env).single_observation_space.shape[1:]
        == operant.make("PursuitEvasion-v0").single_observation_space.shape
    )


def test_world_configs_merge():
    configs = [operant.WorldConfig(Randomize("CartPole-v1", gravity=(1, 2)), k, force=k + 1) for k in range(2)]
    configs.append(operant.WorldConfig(Randomize("CartPole-v1", gravity=(1, 2)), 2, force=3, gravity_range=(7, 7)))
    engine = operant.BatchedEngine(configs)
    assert (engine.field("force").tolist(), engine.field("gravity")[2]) == ([1, 2, 3], 7)
    named_twice = [operant.WorldConfig(FrameStack(env, 2)) for env in ("CartPole-v1", CartPole)]
    assert operant.BatchedEngine(named_twice).num_worlds == 2
    with pytest.raises(operant.ConfigError, match="wrapped alike, but world 1 is FrameStack.'CartPole-v1', size=3"):
        operant.BatchedEngine([operant.WorldConfig(FrameStack("CartPole-v1", size)) for size in (2, 3)])


def test_a_wrapper_is_a_value():
    assert (nest(), hash(nest())) == (nest(), hash(nest()))
    assert nest() not in (nest(gamma=0.5), nest(Paid))
    assert repr(Normalize(Randomize(CartPole, gravity=LogUniform(1, 2)), clip=5)) == (
        "Normalize(Randomize(CartPole, gravity=LogUniform(1.0, 2.0)), clip=5.0)"
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        nest().size = 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FrameStack("CartPole-v1", 0), "FrameStack's size must be an integer from 1"),
        (lambda: ActionRepeat("CartPole-v1", 2.0), "ActionRepeat's times must be an integer"),
        (lambda: ActionRepeat(ActionRepeat("CartPole-v1", 200), 200), "10,000 times in all"),
        (lambda: FrameStack("CartPol-v1", 2), "Did you mean 'CartPole-v1'"),
        (lambda: FrameStack(operant.make("CartPole-v1"), 2), "before it is made"),
        (lambda: Normalize("CartPole-v1", False, False), "both are False"),
        (lambda: Normalize("CartPole-v1", gamma=2), "Normalize's gamma"),
        (lambda: Normalize("CartPole-v1", statistics=[1]), "that get_statistics returns"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(operant.ConfigError, match=message):
        operant.make(build())
