"""What must hold on a free-threaded Python. `scripts/try_installs.py free-threaded` runs these tests on one."""

import os
import subprocess
import sys
import sysconfig
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import operant
from operant._gil import keeping_the_gil

from support import assert_same, play, python, random_actions

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
PYTHONS_WARNING = "The global interpreter lock (GIL) has been enabled to load module 'x'. Run with PYTHON_GIL=0."


@pytest.fixture
def environ(monkeypatch):
    """As in a process that nothing has set up."""
    monkeypatch.setattr(os, "environ", {name: value for name, value in os.environ.items() if "GIL" not in name})


def test_pythons_warning_is_replaced_once_and_others_pass(monkeypatch, environ):
    monkeypatch.setattr(sys, "abiflags", "t")
    monkeypatch.setattr(sys, "_is_gil_enabled", lambda: True, raising=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            with keeping_the_gil():
                warnings.warn(PYTHONS_WARNING, RuntimeWarning, stacklevel=1)
                warnings.warn("another", UserWarning, stacklevel=1)
    assert [str(each.message)[:13] for each in caught] == ["Operant needs", "another", "another"]


@pytest.mark.slow
def test_the_import_is_refused_if_the_gil_stays_off(environ):
    if FREE_THREADED:
        ends = [python("import operant", check=False, PYTHON_GIL="0")]
        ends += [subprocess.run([sys.executable, "-Xgil=0", "-c", "import operant"], capture_output=True, text=True)]
    else:
        pretence = "import sys; sys.abiflags = 't'; sys._is_gil_enabled = lambda: False"
        ends = [python(f"{pretence}; import operant", check=False)]
    for done in ends:
        assert done.stderr.splitlines()[-1].startswith("ImportError: Operant needs the global interpreter lock")


@pytest.mark.slow
def test_a_program_and_its_workers_have_the_gil_and_warn_once_at_most(environ):
    done = python("""
        import gymnasium, operant, sys

        def make():
            assert getattr(sys, "_is_gil_enabled", lambda: True)()
            return gymnasium.make("CartPole-v1")

        make()
        operant.emulate(make, workers=1, context="spawn").close()
    """)
    assert done.stderr.count("Warning: ") == done.stderr.count("Warning: Operant needs") == FREE_THREADED


def test_no_module_claims_to_work_without_the_gil():
    files = [path for path in Path(operant.__file__).parent.rglob("*") if path.suffix in (".py", ".pyx", ".c", ".h")]
    claims = "freethreading_compatible", "FREETHREADING_COMPATIBLE", "GIL_NOT_USED"
    assert files and not [path for path in files if any(claim in path.read_text() for claim in claims)]


def test_what_other_threads_hold_is_never_written_again():
    """A free-threaded Python counts the references of an array's own thread apart from those of the others."""
    envs, twin = (operant.make("CartPole-v1", 64, seed=0) for _ in range(2))
    envs.reset(), twin.reset()
    actions = random_actions(envs.single_action_space, 400, 64)
    held, memories = {}, set()

    def step(time):
        held[time] = envs.step(actions[time])[0]
        memories.add(held[time].base)

    def drop(time):
        assert_same(held.pop(time), twin.step(actions[time])[0])

    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b, ThreadPoolExecutor(1) as c:
        for time, (stepper, dropper) in enumerate(np.random.default_rng(0).choice([a, b, c], (400, 2))):
            stepper.submit(step, time).result()
            if time >= 3:
                dropper.submit(drop, time - 3).result()
    # Arrays were reused. Four would do, but one that another thread drops may count until its own thread wakes.
    assert len(memories) <= 16 if FREE_THREADED else len(memories) == 4


def test_threads_with_a_batch_each_get_what_they_would_alone():
    def trajectory(seed):
        envs = operant.make("CartPole-v1", 600, seed=seed)
        envs.reset()
        return play(envs, random_actions(envs.single_action_space, 100, 600, seed))

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(trajectory, range(8))), [trajectory(seed) for seed in range(8)])
