import ctypes
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pytest
from python_envs import Trouble, cartpole

import operant

from support import ROOT, assert_same, python


def running(pid):
    bare = {"PATH": os.environ["PATH"]}  # ps hangs under a preloaded sanitizer
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], env=bare, capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def assert_gone(pids, seconds=0):
    deadline = time.monotonic() + seconds
    while any(map(running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(running, pids))


@pytest.fixture
def envs():
    envs = operant.emulate(Trouble, 6, workers=3)
    envs.reset()
    yield envs
    envs.close()


def test_recv_takes_whichever_are_ready(envs, tmp_path):
    envs.set_attr("gate", tmp_path / "open")
    envs.send([0, 0, 4, 0, 0, 0])
    for count in 1, 2, 3:
        observations, *_, info = envs.recv(4)
        assert info["env_id"].tolist() == [0, 1, 4, 5]
        assert observations.ravel().tolist() == info["count"].tolist() == [count] * 4
        envs.send(np.zeros(4), info["env_id"])
    assert envs.pending == 6
    for refused in lambda: envs.step([0] * 6), lambda: envs.send([0, 0], [2, 3]), lambda: envs.reset_envs([0]):
        with pytest.raises(operant.BusyError, match="call recv"):
            refused()
    (tmp_path / "open").touch()
    assert envs.recv(6)[0].ravel().tolist() == [4, 4, 1, 1, 4, 4]
    with pytest.raises(operant.ArgumentError, match="call send"):
        envs.recv()
    for ids in [0], [0, 1, 1], [0, 1, 9], [], [0.0, 1.0]:
        with pytest.raises(operant.ArgumentError, match=r"0 to 1, 2 to 3, 4 to 5"):
            envs.send(np.zeros(len(ids)), ids)
    envs.send([0] * 6)
    assert not envs.reset()[0].any() and envs.pending == 0


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 3])
def test_the_order_of_arrival_changes_no_trajectory(workers):
    envs, plain = operant.emulate(cartpole, 7, workers, seed=2), operant.emulate(cartpole, 7, seed=2)
    actions = np.random.default_rng(0).integers(2, size=(400, 7))
    assert_same(envs.reset(), plain.reset())
    expected = [plain.step(batch) for batch in actions]
    ticks = np.zeros(7, int)
    envs.send(actions[0])
    while ticks.max() < 399:
        *found, info = envs.recv()
        for row, i in enumerate(info["env_id"]):
            *wanted, wanted_info = expected[ticks[i]]
            assert_same([part[row] for part in found], [part[i] for part in wanted])
            assert_same(info["final_obs"][row], wanted_info["final_obs"][i])
        ids = info["env_id"][::-1]
        ticks[ids] += 1
        envs.send(actions[ticks[ids], ids], ids)
    envs.close()


def test_an_exception_arrives_with_its_traceback(envs):
    with pytest.raises(operant.StepError, match="environment 3 of Trouble failed") as caught:
        envs.step([0, 0, 0, 1, 0, 0])
    assert 'raise KeyError("the lost key")' in str(caught.value) and "python_envs.py" in str(caught.value)
    assert isinstance(caught.value.__cause__, KeyError)
    assert envs.step([0] * 6)[0].ravel().tolist() == [2, 2, 2, 1, 2, 2]
    with pytest.raises(AttributeError) as caught:
        envs.get_attr("nothing")
    assert "In worker process" in "".join(traceback.format_exception(caught.value))
    assert envs.get_attr("count") == (2, 2, 2, 1, 2, 2)


def test_what_cannot_be_pickled_is_still_reported():
    class Awkward(Trouble):
        def step(self, action):
            if action:
                raise ValueError("no way", threading.Lock())
            return [0], 0, False, False, {"lock": threading.Lock()}

    envs = operant.emulate(Awkward, 1, workers=1)
    envs.reset()
    with pytest.raises(operant.StepError, match="ValueError: .'no way'"):
        envs.step([1])
    with pytest.raises(TypeError, match="cannot pickle"):
        envs.step([0])
    envs.close()


def test_a_failure_while_building_arrives_too():
    with pytest.raises(ZeroDivisionError):
        operant.emulate([Trouble, lambda: 1 / 0], 2, workers=2)
    with pytest.raises(operant.WorkerError, match="exited with status 9"):
        operant.emulate([Trouble, lambda: os._exit(9)], 2, workers=2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["while idle", "while stepping"])
def test_a_dead_worker_is_an_error(envs, how):
    pids = envs.call("pid")
    assert len(set(pids)) == 3 and os.getpid() not in pids
    if how == "while idle":
        os.kill(pids[2], signal.SIGKILL)
    with pytest.raises(operant.WorkerError, match=r"worker 1 .* environments 2 to 3\) .*(signal 9|status 3)"):
        envs.step([0, 0, 0 if how == "while idle" else 2, 0, 0, 0])
    assert_gone(pids)
    with pytest.raises(operant.ClosedError):
        envs.step([0] * 6)


def shared_mappings():
    maps = Path("/proc/self/maps")
    return maps.read_text().count("memfd:operant") if maps.exists() else None


@pytest.mark.slow
def test_close_leaves_nothing_even_if_a_worker_is_stuck(envs, tmp_path):
    pids, mapped = envs.call("pid"), shared_mappings()
    envs.set_attr("closing_note", [tmp_path / str(i) for i in range(6)])
    kept = envs.step([0] * 6)[0]
    envs.send([3, 0, 0, 0, 0, 0])
    envs.close()
    assert_gone(pids)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["2", "3", "4", "5"]
    assert mapped is None or shared_mappings() == mapped - 1
    assert (kept == 1).all()


def test_a_forgotten_batch_takes_its_workers_along():
    assert_gone(operant.emulate(Trouble, 2, workers=2).call("pid"))


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["Ctrl-C", "killed"])
def test_no_worker_outlives_its_parent(ending):
    script = (
        "import signal, operant, python_envs; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "envs = operant.emulate(python_envs.Trouble, 2, workers=2); envs.reset();"
        "print(*envs.call('pid'), flush=True); envs.step([3, 0])"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as parent:
        pids = parent.stdout.readline().split()
        assert len(pids) == 2 and parent.stdout.readline() == "asleep\n"
        if ending == "Ctrl-C":
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
        assert parent.communicate(timeout=60)[1].count("KeyboardInterrupt") == (ending == "Ctrl-C")
    assert_gone(pids, seconds=30)


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "forkserver", "spawn"])
def test_every_start_method_takes_a_lambda_and_exits_cleanly(context):
    done = python(
        """
        import sys, operant, gymnasium as gym
        envs = operant.emulate(lambda: gym.make("CartPole-v1"), 2, workers=1, seed=4, context=sys.argv[1])
        assert (envs.reset()[0][1] == gym.make("CartPole-v1").reset(seed=5)[0]).all()
        envs.step([0, 1])
        """,
        context,
    )
    assert done.stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("library", ["numpy", "random", "C", "torch"])
def test_workers_do_not_share_a_global_stream(library):
    torch = pytest.importorskip("torch") if library == "torch" else None

    class Careless(Trouble):
        def draw(self):
            if library == "torch":
                return torch.rand(1).item()
            return {"numpy": np.random.random, "random": random.random, "C": ctypes.CDLL(None).rand}[library]()

    envs = operant.emulate(Careless, 2, workers=2, context="fork")
    assert len(set(envs.call("draw"))) == 2
    envs.close()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["envs.close()", "pass", "os.kill(os.getpid(), 9)", "envs.step([2])"])
def test_a_workers_children_end_with_it(ending):
    script = f"""
import multiprocessing, os, time, operant, python_envs

def make():
    env, simulator = python_envs.Trouble(), multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    simulator.start()
    env.simulator = simulator.pid
    return env

envs = operant.emulate(make, workers=1, context="fork", daemon=False)
envs.reset()
print(*envs.call("pid"), *envs.get_attr("simulator"), flush=True)
{ending}
"""
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=60)
    assert len(done.stdout.split()) == 2 and ("WorkerError" in done.stderr if "step" in ending else not done.stderr)
    assert_gone(done.stdout.split(), seconds=30)
