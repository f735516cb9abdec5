"""``copy_worlds``: a copy is the whole world, and a refused call changes nothing."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import operant
from operant import ArgumentError, BatchedEngine, ConfigError
from operant._utils.trees import leaves, tree_map
from operant.cli._options import make_any
from operant.wrappers import ActionRepeat, FrameStack, Randomize

from support import assert_same, random_actions


def started(env, count, seed=0, steps=0, **arguments):
    envs = make_any(env, count, seed=seed, **arguments)
    envs.reset()
    for actions in random_actions(envs.single_action_space, steps, count, seed):
        envs.step(actions)
    return envs


def worlds_of(envs, rows=slice(None)):
    state = getattr(envs, "engine", envs).get_state()
    return {key: value[rows] for key, value in state.items() if np.ndim(value)}


def assert_go_on_alike(source, copies, src, steps):
    for actions in random_actions(source.single_action_space, steps, source.num_envs, 5):
        expected = source.step(actions)[:4]
        found = copies.step(tree_map(lambda batch: batch[src], actions))[:4]
        assert_same(found, tree_map(lambda batch: batch[src], expected))
    assert_same(worlds_of(copies), worlds_of(source, src))


@pytest.mark.slow
@pytest.mark.parametrize("env", operant.list_envs())
def test_a_copy_goes_on_bit_for_bit(env):
    source, src = started(env, 3, 1, 4, max_episode_steps=9), [2, 0, 0, 1, 2]
    copies = make_any(env, 5, seed=2, max_episode_steps=9)
    copies.copy_worlds(source, src)
    assert_go_on_alike(source, copies, src, 12)  # through a restart


@pytest.mark.parametrize(
    "env",
    [
        FrameStack("CartPole-v1", 3),
        Randomize(ActionRepeat("Pendulum-v1", 3), g=(5, 15)),
        ActionRepeat(Randomize("CartPole-v1", gravity=(5, 15)), 2),
    ],
    ids=repr,
)
def test_it_copies_the_state_of_wrappers(env):
    source, copies, src = started(env, 3, 1, 4), started(env, 4, 2, 7), [1, 1, 2, 0]
    copies.copy_worlds(source, src)
    assert_go_on_alike(source, copies, src, 80)


def test_parameters_and_what_is_derived_from_them_travel_with_a_world():
    source = started("Pendulum-v1", 3, g=[1.0, 5.0, 20.0])
    copies, src = started("Pendulum-v1", 1100), np.arange(1100) % 3
    copies.copy_worlds(source, src)
    assert_go_on_alike(source, copies, src, 3)
    copies.copy_worlds(source, 1)
    assert_go_on_alike(source, copies, np.ones(1100, int), 3)


@pytest.mark.parametrize("seed", range(20))
def test_overlapping_copies_read_before_they_write(seed):
    rng = np.random.default_rng(seed)
    envs = started(["Taxi-v4", "MiniGrid-DoorKey-5x5-v0", FrameStack("CartPole-v1", 2)][seed % 3], 40, seed, 3)
    dst = rng.permutation(40)[: rng.integers(1, 41)] if seed % 2 else np.arange(rng.integers(40), 40)
    src, expected = np.sort(rng.integers(40, size=len(dst))), worlds_of(envs)
    for rows in expected.values():
        rows[dst] = rows[src]
    envs.copy_worlds(src=src, dst=dst)
    assert_same(worlds_of(envs), expected)


def test_an_ended_world_stays_ended_and_a_live_one_revives_its_target():
    envs = started("CartPole-v1", 2, autoreset_mode="Disabled")
    envs.simulate(np.ones((30, 2), int))
    envs.reset_envs([1])
    copies = started("CartPole-v1", 2)
    copies.copy_worlds(envs)
    _, rewards, terminated, _, _ = copies.step_no_reset([0, 0])
    assert rewards.tolist() == [0, 1] and terminated.tolist() == [True, False]
    envs.copy_worlds(src=1, dst=[True, False])
    assert envs.step([0, 0])[1].tolist() == [1, 1]


def noisy_game():
    from operant.orbital import RangeLimitedObservation, make_game

    layout = make_game("pursuit_evasion").layout
    return make_game("pursuit_evasion", guard_observation_fn=RangeLimitedObservation(layout, 1e9, 5.0))


def futures(env, seed, **arguments):
    source, copies = started(env, 1, **arguments), make_any(env, 16, **arguments)
    copies.copy_worlds(source, src=0, seed=seed)
    actions = random_actions(source.single_action_space, 25, 1)
    steps = [copies.step(tree_map(lambda row: row.repeat(16, 0), each))[:2] for each in actions]
    return np.concatenate([np.reshape(leaf, (16, -1)) for leaf in leaves(tuple(steps))], axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["FrozenLake-v1", "MiniGrid-Dynamic-Obstacles-8x8-v0", "key", "sensor", "parameters"])
def test_seeded_copies_diverge_where_the_environment_is_random(case, probes):
    env, arguments = {
        "key": lambda: (probes.Coin, {"ahead": True}),
        "sensor": lambda: (noisy_game(), {}),
        "parameters": lambda: (Randomize("Pendulum-v1", g=(5, 15)), {"max_episode_steps": 5}),
    }.get(case, lambda: (case, {}))()
    assert len(np.unique(futures(env, None, **arguments), axis=0)) == 1
    seeded = futures(env, 3, **arguments)
    assert len(np.unique(seeded, axis=0)) == 16
    assert_same(futures(env, 3, **arguments), seeded)
    assert not np.array_equal(futures(env, 4, **arguments), seeded)


def test_a_seed_changes_no_world_that_draws_nothing():
    assert len(np.unique(futures("Pendulum-v1", 3), axis=0)) == 1


def test_a_copy_does_not_repeat_the_world_that_was_reset_with_its_seed(probes):
    source, copies = started(probes.Coin, 1, seed=7), make_any(probes.Coin, 1)
    copies.copy_worlds(source, src=0, seed=7)
    flips = [envs.simulate(np.ones((50, 1), int), record="reward").recorded["reward"] for envs in (source, copies)]
    assert 10 < np.count_nonzero(flips[0] == flips[1]) < 40


def test_a_seed_for_each_copy_gives_the_same_streams_at_any_place(probes):
    envs = started(probes.Coin, 6, ahead=True)
    envs.copy_worlds(src=0, dst=[4, 1], seed=[10, 11])
    envs.copy_worlds(src=0, dst=[2, 5], seed=np.array([11, 10]))
    assert_same(worlds_of(envs, [4, 1]), worlds_of(envs, [5, 2]))


class Notes(operant.Kernel):
    def __init__(self, num_worlds, pages=1, **key):
        super().__init__(num_worlds, Discrete(2))
        self.state("key", noise_key=True, **key)
        self.notes = self.objects("notes", tuple)
        self.constant("pages", np.broadcast_to(pages, num_worlds))

    def after_step(self, live):
        for i in np.flatnonzero(live):
            self.notes[i] += (int(self.view("action")[i]),)


def test_python_objects_are_copied_and_constants_must_agree():
    engine = BatchedEngine.from_env(Notes, 3, pages=[1, 1, 2])
    engine.step_all([1, 0, 0])
    engine.copy_worlds(src=0, dst=1, seed=0)
    engine.step_all([1, 0, 0])
    assert engine.kernel.notes.tolist() == [(1, 1), (1, 0), (0, 0)] and 0 < engine.field("key")[1] < 1
    before = worlds_of(engine)
    with pytest.raises(ArgumentError, match="world 0 of the source and world 2 differ in constant/pages"):
        engine.copy_worlds(src=0)
    assert_same(worlds_of(engine), before)


@pytest.mark.parametrize("key", [{"dtype": bool}, {"dtype": np.intc, "low": 0}, {"high": 0.5}])
def test_a_noise_key_must_be_able_to_hold_any_draw(key):
    with pytest.raises(ConfigError, match="the noise key key must be"):
        BatchedEngine.from_env(Notes, 1, **key)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"src": 4}, "src is 4, but must be one of the source's worlds, 0 to 3"),
        ({"src": -1}, "src is -1"),
        ({"src": [0, 1, 2, 2**63]}, "src"),
        ({"src": [0, 9], "dst": [0, 1]}, r"src\[1\] is 9"),
        ({"src": [0, 1]}, "one for each of the 4 worlds in dst"),
        ({"src": 1.0}, "src must be one integer"),
        ({"src": True}, "src must be one integer"),
        ({"src": None}, "src"),
        ({}, "needs src"),
        ({"src": 0, "dst": [1, 4]}, r"dst\[1\] is 4"),
        ({"src": 0, "dst": [1, 2, 1]}, "each world once, but has 1 2 times"),
        ({"src": 0, "dst": [True, False]}, "4 booleans"),
        ({"src": 0, "seed": [1, 2]}, "one seed for each of 4"),
        ({"src": 0, "seed": 0.5}, "seed must be"),
        ({"source": "FrozenLake-v1", "src": 0}, "needs an engine"),
        ({"source": lambda: started("FrozenLake-v1", 3)}, "the source has 3 worlds and this has 4"),
        ({"source": lambda: started("Taxi-v4", 4)}, "must have worlds of .*FrozenLake.*, but has worlds of .*Taxi"),
        ({"source": lambda: started("FrozenLake-v1", 4, is_slippery=False)}, "under the same rules"),
        (
            {"source": lambda: started("FrozenLake-v1", 4, max_episode_steps=7)},
            r"in max_episode_steps \(7 there, and 100 here\)",
        ),
        ({"source": lambda: started(ActionRepeat("FrozenLake-v1", 2), 4)}, "in wrappers"),
        ({"source": lambda: gymnasium.make("FrozenLake-v1")}, "FrozenLake-v1 is emulated"),
    ],
)
def test_a_refused_copy_changes_nothing(arguments, message):
    envs = started("FrozenLake-v1", 4, steps=3)
    before = envs.engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        envs.copy_worlds(**{name: value() if callable(value) else value for name, value in arguments.items()})
    assert_same(envs.engine.get_state(), before)


def test_both_batches_must_be_ready():
    source, copies = operant.make("CartPole-v1", 2), operant.make("CartPole-v1", 2)
    with pytest.raises(operant.ResetNeededError):
        copies.copy_worlds(source)
    source.reset()
    with pytest.raises(operant.ResetNeededError):
        copies.copy_worlds(source, dst=[True, False])
    copies.copy_worlds(source, src=[0, 1], dst=[1, 0])
    assert_go_on_alike(source, copies, [1, 0], 2)
    source.close()
    with pytest.raises(operant.ClosedError):
        copies.copy_worlds(source)


def test_a_single_environment_is_a_source():
    env, copies = gymnasium.make("operant/CartPole-v1"), operant.make("CartPole-v1", 2, max_episode_steps=-1)
    env.reset(seed=0)
    copies.copy_worlds(env, src=0)
    assert_same(copies.step([1, 1])[0][1], env.step(1)[0])


def test_an_emulated_batch_refuses_by_name():
    envs = operant.emulate(lambda: gymnasium.make("CartPole-v1"), 1)
    for call in envs.copy_worlds, envs.simulate:
        with pytest.raises(ArgumentError, match="CartPole.* is emulated"):
            call(0)
