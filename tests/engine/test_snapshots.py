import copy
import io
import pickle
from collections import deque
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import operant
from operant import ArgumentError
from operant.classic.cartpole import CartPole
from operant.cli._options import make_any

from support import MODES, ONE_OF_EACH, TASKS, assert_same, play, python, random_actions


def midway(task, mode="NextStep", n=65):
    envs = operant.make(task, n, seed=1, autoreset_mode=mode, max_episode_steps=12)
    envs.reset()
    envs.set_params([0, n - 1], **{"gravity" if task != "Pendulum-v1" else "g": 0.003})
    actions = random_actions(envs.single_action_space, 60, n)
    play(envs, actions[:24])
    envs.reset_envs(np.arange(0, n, 2))
    play(envs, actions[24:25])
    return envs, actions[25:]


@pytest.mark.slow
def test_a_run_continues_bit_for_bit_in_another_process(tmp_path):
    runs = [midway(task, mode) for task in TASKS for mode in MODES]
    (tmp_path / "runs").write_bytes(pickle.dumps(runs))
    np.savez(tmp_path / "state.npz", **runs[1][0].engine.get_state())
    code = """
        import pickle, numpy as np, operant
        from support import play
        runs = pickle.load(open("runs", "rb"))
        fresh = operant.make("CartPole-v1", 65, autoreset_mode="NextStep", max_episode_steps=12)
        fresh.engine.set_state(np.load("state.npz"))
        runs.append((fresh, runs[1][1]))
        pickle.dump([(play(*run), run[0].episode_stats()) for run in runs], open("results", "wb"))
    """
    python(code, cwd=tmp_path)
    expected = [(play(*run), run[0].episode_stats()) for run in runs]
    assert_same(pickle.loads((tmp_path / "results").read_bytes()), [*expected, expected[1]])


def test_a_snapshot_is_a_copy_and_can_rewind():
    envs, actions = midway("CartPole-v1")
    state = envs.engine.get_state()
    first = play(envs, actions)
    envs.set_params(gravity=1)
    envs.engine.set_state(state)
    assert_same(play(envs, actions), first)


def test_copies_of_environments_before_and_after_reset():
    envs = operant.make("Pendulum-v1", 3, seed=4, g=[1, 2, 3])
    early = copy.deepcopy(envs)
    with pytest.raises(operant.ResetNeededError):
        early.step(np.zeros((3, 1)))
    assert_same(early.reset(), envs.reset())
    env = gym.make("operant/CartPole-v1")
    env.reset(seed=0)
    twin = pickle.loads(pickle.dumps(env))
    assert_same([twin.step(1), twin.reset()], [env.step(1), env.reset()])


def test_a_callers_later_edits_do_not_reach_a_pickle(probes):
    pictures = np.arange(8).reshape(2, 2, 2)
    engine = operant.BatchedEngine.from_env(probes.Painter, 1, pictures=pictures)
    pictures += 1
    twin = copy.deepcopy(engine)
    twin.step_all([1])
    assert twin.field("image").tolist() == [[[4, 5], [6, 7]]]
    with pytest.raises(ArgumentError, match="tables"):
        operant.BatchedEngine.from_env(probes.Painter, 1, pictures=pictures).set_state(engine.get_state())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version is 3, but this engine's is 2. A newer Operant"),
        ({"environment": "Other", "code": "0"}, "environment is 'Other', but this engine's is 'Walk'"),
        ({"rules/wind": "0"}, "differs from this engine in wind"),
        ({"totals/episodes": -1}, "totals/episodes is -1"),
        ({"totals/return/0": "many"}, "must be one float"),
        ({"max_episode_steps": 7}, "max_episode_steps is 7"),
        ({"field/x": None}, "lacks 'field/x'"),
        ({"field/y": np.zeros(3)}, "unknown entry 'field/y'"),
        ({"field/x": [0, 0, 0]}, "must be an array"),
        ({"field/x": np.zeros(4, np.float32)}, r"shape \(3,\), but is float32 with shape \(4,\)"),
        ({"field/x": np.zeros(3)}, "but is float64"),
        ({"field/x": np.float32([0, 2e6, 0])}, r"x\[1\] is 2(e\+06|000000.0)"),
        ({"field/scale": np.float32([1, 1, np.nan])}, r"scale\[2\] is nan"),
        ({"engine/tick": np.array([0, -1, 0])}, r"tick\[1\] is -1"),
    ],
)
def test_a_bad_snapshot_changes_nothing(probes, change, message):
    engine = operant.BatchedEngine.from_env(probes.Walk, 3)
    state = engine.get_state() | change
    engine.step_all([0, 1, 0])
    before = engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        engine.set_state({key: value for key, value in state.items() if value is not None})
    assert_same(engine.get_state(), before)


@pytest.mark.parametrize("state", [None, b"bytes", {}, [1]])
def test_something_that_is_no_snapshot(state):
    with pytest.raises(ArgumentError, match="get_state"):
        operant.make("CartPole-v1").engine.set_state(state)


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_halted_worlds_stay_halted(name):
    envs, restored = make_any(name, 4, seed=0), make_any(name, 4)
    envs.reset()
    envs.halt_envs([1, 2])
    restored.engine.set_state(envs.engine.get_state())
    (actions,) = random_actions(envs.single_action_space, 1, 4)
    for each in restored, copy.deepcopy(envs):
        each.step_no_reset(actions)
        assert each.engine.kernel.ticks().tolist() == [1, 0, 0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_array_has_a_row_for_each_world_and_needs_no_pickle(name):
    envs, file = make_any(name, 7, seed=0), io.BytesIO()
    state = envs.engine.get_state()
    assert {len(value) for value in state.values() if not isinstance(value, int | float | str)} == {7}
    np.savez(file, **state)
    envs.engine.reset_all(1)
    envs.engine.set_state(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))
    assert_same(envs.engine.get_state(), state)


def test_the_tile_size_changes_nothing(probes):
    actions = (np.random.default_rng(0).random((40, 100)) < 0.3).astype(int)
    batches = [operant.make(probes.Walk, 100, seed=0, scale=0.1, tile_size=size) for size in (512, 7)]
    for envs in batches:
        envs.reset()
        play(envs, actions[:20])
    state = batches[0].engine.get_state()
    assert_same(batches[1].engine.get_state(), state)
    batches.append(operant.make(probes.Walk, 100, tile_size=16))
    batches[2].engine.set_state(state)
    results = [(play(envs, actions[20:]), envs.episode_stats()) for envs in batches]
    assert_same(results[1:], results[:1] * 2)


def test_statistics_continue_bit_for_bit_whatever_the_rewards():
    class Wild(CartPole):
        def after_step(self, live):
            self.view("reward")[:] = np.exp(60 * np.tanh(30 * self.view("x")) / 4)

    envs = operant.make(Wild, 3000, seed=0)
    envs.reset()
    actions = random_actions(envs.single_action_space, 60, 3000)
    play(envs, actions[:30])
    twin = copy.deepcopy(envs)
    assert_same(*[(play(each, actions[30:]), each.episode_stats()) for each in (envs, twin)])


def accepts(source, target, given=None, own=None):
    state = operant.BatchedEngine.from_env(source, 2, **given or {}).get_state()
    try:
        operant.BatchedEngine.from_env(target, 2, **own or {}).set_state(state)
    except ArgumentError as error:
        assert "this engine" in str(error)
        return False
    return True


COUNTER = """
from gymnasium.spaces import Discrete
from operant.engine.kernel cimport Kernel

cdef class {name}(Kernel):
    cdef float[::1] x
    cdef float stride

    def __init__(self, num_worlds, float stride=1):
        super().__init__(num_worlds, Discrete(2), tile_size={tile})
        self.x, self.stride = self.state("x"), stride

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] {sign}= self.stride  # {name}
"""


@pytest.mark.slow
def test_a_kernel_may_be_renamed_or_edited_but_another_is_refused(tmp_path):
    def kernel(name, sign, tile=512):
        path = tmp_path / f"counter_{len(list(tmp_path.iterdir()))}.pyx"
        path.write_text(COUNTER.format(name=name, sign=sign, tile=tile))
        return operant.load_kernel(path)

    up, renamed, edited = kernel("Up", "+"), kernel("Rising", "+", tile=8), kernel("Up", "-")
    assert accepts(up, renamed) and accepts(up, edited) and not accepts(renamed, edited)
    assert accepts(up, up, own={"stride": 1.0}) and not accepts(up, up, own={"stride": 2})


def test_python_subclasses_and_arguments(probes):
    def paying(name, callback):
        return type(name, (CartPole,), {"after_step": callback})

    def double(self, live):
        self.view("reward")[:] *= 2

    def triple(self, live):
        self.view("reward")[:] *= 3

    def first(self, live):
        self.view("reward")[:1] = 0

    def first_two(self, live):
        self.view("reward")[:2] = 0

    assert not accepts(paying("A", first), paying("B", first_two))
    assert accepts("CartPole-v1", type("Plain", (CartPole,), {}), {"gravity": 1}, {"gravity": 2})
    assert accepts(paying("A", double), paying("B", double))
    assert not accepts("CartPole-v1", paying("A", double))
    assert not accepts(paying("A", double), paying("B", triple))
    assert not accepts(probes.Dice, probes.Dice, own={"high": 5})
    assert not accepts(probes.Echo, probes.Echo, {"space": Discrete(2)}, {"space": Discrete(3)})


class Seeker(CartPole):
    goal = 0

    def __init__(self, num_worlds, length=0.5, verbose=False, log=None, shape=np.abs, **others):
        super().__init__(num_worlds, half_length=length, **others)
        self.log, self.shape = [] if log is None else log, shape

    def distance(self):
        return self.shape(self.view("x") - self.goal)

    def after_step(self, live):
        self.view("reward")[:] = -self.distance()

    def after_reset(self, restarted):
        self.log.append(len(self.log))


def test_subclasses_that_differ_in_anything_are_other_environments(probes):
    class Left(Seeker):
        goal = -1

    class Right(Seeker):
        goal = 1

    class Mirrored(Seeker):
        def distance(self):
            return self.shape(self.goal - self.view("x"))

    class Loaded(probes.Dice):
        def __init__(self, num_worlds):
            super().__init__(num_worlds, low=3)

    class Forwarding(probes.Dice):
        def __init__(self, num_worlds, **arguments):
            super().__init__(num_worlds, **arguments)

    for source, target in (Left, Right), (Seeker, Mirrored), (probes.Dice, Loaded):
        assert not accepts(source, target)
    assert not accepts(Forwarding, Forwarding, own={"low": 3})
    assert not accepts(Seeker, Seeker, own={"shape": np.square})


@pytest.mark.parametrize("own", [{"length": 0.7}, {"verbose": True}, {"log": []}])
def test_arguments_that_change_no_rule(own):
    assert accepts(Seeker, Seeker, {"log": []}, own)


def test_a_snapshot_fixes_an_unseeded_batchs_first_reset():
    envs, other = operant.make("CartPole-v1", 2), operant.make("CartPole-v1", 2)
    other.engine.set_state(envs.engine.get_state())
    assert_same(envs.reset(), other.reset())


class Keeper(operant.Kernel):
    def __init__(self, num_worlds, goal=1, places=(0, 1), colour="red"):
        super().__init__(num_worlds, name="Keeping")
        self.kept = self.objects("kept", dict)
        self.constant("places", places)
        self.declare_rules({"goal": goal})


def test_declared_names_rules_and_constants():
    assert operant.BatchedEngine.from_env(Keeper, 2).get_state()["environment"] == "Keeping"
    assert accepts(Keeper, Keeper, own={"colour": "blue"})
    assert not accepts(Keeper, Keeper, own={"goal": 2})
    assert not accepts(Keeper, Keeper, own={"places": (1, 0)})


class Rewording(operant.Kernel):
    def __init__(self, num_worlds, rules, former_rules=None):
        super().__init__(num_worlds)
        self.declare_rules(rules, former_rules=former_rules)


def test_a_rule_matches_its_former_form_too():
    def engine(rules, former_rules=None):
        return operant.BatchedEngine.from_env(Rewording, 2, rules=rules, former_rules=former_rules)

    reworded = engine({"goal": "left", "prize": 1}, {"goal": 0})
    for goal in "left", 0:
        reworded.set_state(engine({"goal": goal, "prize": 1}).get_state())
    for name, rules in ("goal", {"goal": 1, "prize": 1}), ("goal", {"prize": 1}), ("prize", {"goal": 0, "prize": 0}):
        with pytest.raises(ArgumentError, match=name):
            reworded.set_state(engine(rules).get_state())
    for former_rules in {"gaol": 0}, ["goal"]:
        with pytest.raises(operant.ConfigError, match="former_rules must be a dict with names that rules has"):
            engine({"goal": "left"}, former_rules)


def test_a_snapshot_holds_plain_objects_and_says_when_it_could_not():
    engine, other = (operant.BatchedEngine.from_env(Keeper, 2) for _ in range(2))
    plain = {
        "mode": "é",
        3: (None, 1.5, [b"x", {True}]),
        "h": np.float32([[1, 2]]),
        "n": np.int8(2),
        "q": deque([1], 4),
    }
    engine.kernel.kept[0], engine.kernel.kept[1] = plain, Fraction(1, 3)
    state = engine.get_state()
    with pytest.warns(UserWarning, match="objects/kept was not plain data"):
        other.set_state(state)
    assert repr(other.kernel.kept.tolist()) == repr([plain, {}])
    assert pickle.loads(pickle.dumps(engine)).kernel.kept[1] == Fraction(1, 3)
    for text in b"[", b'["array","O",[1],"0000000000000000"]', b'["eval","1"]', b"[]", b"[" * 10**5:
        with pytest.raises(ArgumentError, match=r"objects/kept\[0\] cannot be read"):
            other.set_state(state | {"objects/kept": np.array([text, b"1"])})


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [operant.make, operant.make_multi, operant.parallel_env, lambda name, **own: gym.make(f"operant/{name}", **own)],
)
@pytest.mark.parametrize("name", ["CartPole-v1", "PursuitEvasion-v0", "HeatSeeker-v0"])
def test_copies_differ_until_there_is_a_seed_or_a_reset(name, make):
    def streams(env):
        copies = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env), copy.deepcopy(env)]
        for each in copies:
            each.reset()
        return len({each.unwrapped.engine.get_state()["engine/stream"].tobytes() for each in copies})

    env, by_engine = make(name), make(name)
    assert (streams(env), streams(make(name, seed=1))) == (3, 1)
    env.reset()
    by_engine.unwrapped.engine.reset_all(5)
    assert (streams(env), streams(by_engine)) == (1, 1)


def test_only_the_worlds_without_a_seed_differ_between_copies():
    envs = operant.make("CartPole-v1", 2, seed=[2**64 - 1, None])
    first, second = (copy.deepcopy(envs).reset()[0] for _ in range(2))
    assert (first == second).all(axis=1).tolist() == [True, False]
