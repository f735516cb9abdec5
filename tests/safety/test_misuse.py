"""What only compiled code can get wrong. Each case runs in a process of its own, which must not crash."""

import copy
import gc
import inspect
import itertools

import gymnasium as gym
import numpy as np
import pytest

import operant
from operant.cli._options import make_any
from operant.engine.internal import is_compiled, layout_of

from support import ONE_OF_EACH, assert_same, public_objects, python, random_actions

ODD = [None, 0, -1, 2**63, "x", np.zeros(3)]


def poke(thing):
    """Call every public method with odd arguments, and read every public attribute. Any exception will do."""
    for name in dir(thing):
        if name.startswith("_") and name not in ("__iter__", "__len__", "__getitem__", "__repr__", "__reduce__"):
            continue
        for arguments in [(), *([one] * count for one in ODD for count in (1, 2, 3))]:
            print(type(thing).__name__, name, arguments, flush=True)
            try:
                getattr(thing, name)(*arguments)
            except Exception:
                continue


def compiled_classes():
    """Those that a user can name or subclass."""
    kernels = (type(make_any(name).engine.kernel) for name in ONE_OF_EACH)
    named = (value for value in public_objects().values() if inspect.isclass(value))
    faces = type(gym.make("operant/CartPole-v1").unwrapped), type(operant.parallel_env("CartPole-v1"))
    candidates = dict.fromkeys(itertools.chain(kernels, named, faces, [operant.BatchedEngine]))
    return [cls for cls in candidates if cls is operant.BatchedEngine or any(map(is_compiled, cls.__mro__))]


def never_initialised():
    for cls in compiled_classes():
        try:
            blank = cls.__new__(cls)
        except TypeError:
            continue
        poke(blank)


def odd_arguments():
    for cls in compiled_classes():
        for one, count in itertools.product(ODD, range(5)):
            print(cls.__name__, [one] * count, flush=True)
            try:
                made = cls(*[one] * count)
            except Exception:
                continue
            poke(made)
    for name in ONE_OF_EACH:
        for part in (lambda envs: envs.engine.kernel), (lambda envs: envs.engine), (lambda envs: envs):
            envs = make_any(name, 3)
            envs.reset()
            poke(part(envs))


@pytest.mark.slow
@pytest.mark.parametrize("case", ["never_initialised", "odd_arguments"])
def test_no_call_crashes(case, tmp_path):
    done = python(f"import runpy; runpy.run_path({__file__!r})[{case!r}]()", cwd=tmp_path, check=False, timeout=900)
    assert done.returncode == 0, f"in {done.stdout.splitlines()[-1:]}: {done.stderr[-2000:]}"
    assert "CartPole render" in done.stdout or "VectorEnv step" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("body", ["pass", "operant.Kernel.__init__(self, num_worlds, gym.spaces.Discrete(2))"])
def test_a_subclass_that_skips_init_is_refused(body):
    code = f"""
        import gymnasium as gym, operant
        from operant.classic.cartpole import CartPole

        class Lazy(CartPole):
            def __init__(self, num_worlds):
                {body}

        operant.make(Lazy, 100)
    """
    assert "TypeError: Lazy.__init__ must first call super().__init__" in python(code, check=False).stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_init_called_twice(name):
    """A kernel refuses. An engine starts afresh, and leaves the old worlds to whoever still uses them."""
    envs, twin = make_any(name, 5, seed=0), make_any(name, 5, seed=0)
    with pytest.raises((RuntimeError, TypeError)):
        envs.engine.kernel.__init__(500)
    assert_same(envs.reset(), twin.reset())
    envs.engine.__init__([operant.WorldConfig("CartPole-v1")] * 500)
    assert envs.engine.step_all([0] * 500).rewards.sum() == 500
    actions = random_actions(envs.single_action_space, 1, 5)[0]
    assert_same(envs.step(actions), twin.step(actions))


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_views_outlive_their_engine(name):
    envs = make_any(name, 50, seed=0)
    views = [envs.reset()[0], *map(envs.engine.field, layout_of(envs.engine.kernel).fields)]
    kept = copy.deepcopy(views)
    envs.close()
    del envs
    gc.collect()
    for _ in range(3):  # these would take over freed memory
        make_any(name, 50, seed=1).reset()
    assert_same(views, kept)


@pytest.mark.parametrize("threads", [1, 2])
def test_actions_may_overlap_the_output(threads):
    envs, twin = (operant.make("Pendulum-v1", 2000, seed=0, threads=threads) for _ in range(2))
    assert_same(envs.reset(), twin.reset())
    memory = np.random.default_rng(0).uniform(-2, 2, (2000, 3)).astype(np.float32)
    actions = memory.reshape(-1, 1)[1000:3000]
    expected = twin.step(actions.copy())
    assert_same(envs.step(actions, out=memory), expected)


def test_a_field_may_be_written_from_its_own_view():
    engine = operant.BatchedEngine.from_env("CartPole-v1", 100, seed=0)
    expected = engine.field("x")[::-1].copy()
    engine.set_field("x", engine.field("x")[::-1])
    assert_same(engine.field("x"), expected)
    with pytest.raises(operant.ArgumentError, match="read-only"):
        engine.observe_all(engine.field("x"), np.empty(400, np.uint8))
