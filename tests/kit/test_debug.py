"""Builds that test each index: for a person, for `check`, and by OPERANT_BOUNDS_CHECKS."""

import os
import pickle
import subprocess
import sys
import traceback

import numpy as np
import pytest

import operant
from operant.kit._compiling.cache import cached_build
from operant.kit._compiling.sanitizer import sanitizer_environment
from operant.kit._compiling.sources import Sources
from operant.lattice import Field, Lattice, Square4

from support import ROOT, SANITIZED, line_of, python, trajectory_hash

pytestmark = pytest.mark.slow

PATH = ROOT / "tests/kernels/stray.pyx"
WORLDS = 16


@pytest.fixture(scope="module")
def stray():
    return operant.load(PATH, debug=True)


def in_last_world(stray, place):
    return [0] * (WORLDS - 1) + [stray.PLACES.index(place)]


def at(mark):
    return f"stray.pyx:{line_of(PATH, f'# {mark}')}: "


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize(
    ("place", "kind", "message"),
    [
        ("step", IndexError, at("step") + "index 9 is out of bounds for axis 0 of self.x, whose size is 2"),
        ("helper", IndexError, at("helper") + "index 9 is out of bounds for axis 0 of table, whose size is 3"),
        ("loop", IndexError, at("helper")),
        ("array", IndexError, at("array") + "index 9 is out of bounds for pair, whose size is 2"),
        ("negative", IndexError, at("negative") + "index -9 "),
        *((place, IndexError, at(place) + "index 9 ") for place in ("bound", "unpacked", "return")),
        ("divisor", ZeroDivisionError, at("divisor")),
    ],
)
def test_a_step_raises_and_the_batch_can_go_on(stray, threads, place, kind, message):
    envs = operant.make(stray.Stray, WORLDS, threads=threads, where=in_last_world(stray, place))
    envs.reset()
    for _ in range(2):
        with pytest.raises(kind, match=message):
            envs.step(np.zeros(WORLDS, int))
    envs.set_params(where=0)
    envs.reset(seed=1)
    sound = operant.make(stray.Stray, WORLDS)
    sound.reset(seed=1)
    np.testing.assert_array_equal(envs.step(np.zeros(WORLDS, int))[0], sound.step(np.zeros(WORLDS, int))[0])


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("hook", ["reset", "observe", "derive"])
def test_the_other_hooks_raise_from_whichever_call_runs_them(stray, hook, threads):
    with pytest.raises(IndexError, match=at(hook)):
        operant.make(stray.Stray, WORLDS, threads=threads, where=in_last_world(stray, hook))
    envs = operant.make(stray.Stray, WORLDS, threads=threads)
    with pytest.raises(IndexError, match=at(hook)):
        envs.set_params(where=in_last_world(stray, hook))
        envs.reset()


def test_a_helper_raises_in_the_constructor(stray):
    with pytest.raises(IndexError, match=at("helper") + "index 3 "):
        operant.make(stray.Stray, first=3)


def test_collect_raises_with_a_traceback_through_the_file(stray):
    envs = operant.make(stray.Stray, WORLDS, threads=2, where=in_last_world(stray, "helper"))
    envs.reset()
    with pytest.raises(IndexError) as caught:
        operant.collect(envs, operant.Policy(envs.single_observation_space, envs.single_action_space), steps=20)
    frames = traceback.extract_tb(caught.tb)[-2:]
    assert [frame.lineno for frame in frames] == [line_of(PATH, "7 // look_up"), line_of(PATH, "# helper")]
    assert frames[-1].line == "return table[k]  # helper"


def test_a_step_with_callbacks_is_undone(stray):
    class Watched(stray.Stray):
        def after_step(self, live):
            pass

    envs = operant.make(Watched, WORLDS, where=in_last_world(stray, "step"))
    before = envs.reset()[0]
    with pytest.raises(IndexError, match=at("step")):
        envs.step(np.zeros(WORLDS, int))
    np.testing.assert_array_equal(envs.engine.field("x"), before)


def test_a_propagator_raises(stray):
    engine = operant.BatchedEngine.from_env(Lattice(Square4(2, 2), [Field("heat")], [stray.Smear()], dt=1), 3)
    engine.step_all(None)
    with pytest.raises(IndexError, match=at("propagator")):
        engine.step_all(None)


def test_it_is_a_build_apart_with_the_same_bits_and_pickles_as_itself(stray):
    fast = operant.load_kernel(PATH)
    assert fast is not stray.Stray
    assert trajectory_hash(fast, 40) == trajectory_hash(stray.Stray, 40)
    assert [pickle.loads(pickle.dumps(cls)) for cls in (fast, stray.Stray)] == [fast, stray.Stray]
    code = "import operant, pickle, sys; operant.make(pickle.loads(bytes.fromhex(sys.argv[1])), where=2)"
    assert f"IndexError: {at('reset')}" in python(code, pickle.dumps(stray.Stray).hex(), check=False).stderr


def test_debug_is_true_or_false():
    with pytest.raises(operant.ConfigError, match="debug must be True or False, but is 'no'"):
        operant.load_kernel(PATH, debug="no")


def test_gdb_stops_at_a_line_and_shows_it(stray):
    line = line_of(PATH, "# array")
    code = f"import operant; e = operant.make(operant.load_kernel({str(PATH)!r}, debug=True)); e.reset(); e.step([0])"
    commands = ["set breakpoint pending on", f"break stray.pyx:{line}", "run", "print __pyx_v_pair", "next", "kill"]
    done = subprocess.run(
        ["gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands), "--args", sys.executable, "-c", code],
        cwd=ROOT.parent,
        env=os.environ | {"PYTHONPATH": str(ROOT), "DEBUGINFOD_URLS": ""},
        capture_output=True,
        text=True,
        timeout=120,
    )
    source = PATH.read_text().splitlines()
    assert f"{line}\t{source[line - 1]}\n$1 = {{1, 2}}\n" in done.stdout, done.stdout + done.stderr


def test_the_environment_variable_raises_too(monkeypatch):
    monkeypatch.setenv("OPERANT_BOUNDS_CHECKS", "1")
    envs = operant.make(operant.load_kernel(PATH), where=1)
    envs.reset()
    with pytest.raises(IndexError, match=at("step")):
        envs.step([0])


def test_a_pointer_is_listed_as_unchecked_and_left_to_the_sanitizer():
    line = line_of(PATH, "# pointer")
    assert cached_build(Sources.read(PATH), True, sanitize=True).unchecked == [f"stray.pyx:{line}"]
    code = """if True:
        import sys, operant
        from operant.kit._compiling import loader
        loader.bounds_checks = loader.sanitize = True
        print(operant.load(sys.argv[1]).overrun(3), flush=True)
        operant.load(sys.argv[1]).overrun(4)
    """
    done = python(code, PATH, check=False, **({} if SANITIZED else sanitizer_environment()))
    assert done.stdout == "4\n"
    assert "stack-buffer-overflow" in done.stderr
    assert f"{PATH}:{line}" in done.stderr
