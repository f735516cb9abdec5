"""Promise 5. The tuner is given simulated step times; benchmarks/classic.py measures real ones."""

import sys
import threading

import numpy as np
import pytest

import operant
from operant._guard import TOOLCHAIN
from operant.classic.cartpole import CartPole
from operant.engine._runtime.tuner import ThreadTuner
from operant.engine.internal import default_threads

from support import python


def uniform_draws():
    """In blocks, since millions are needed."""
    rng = np.random.default_rng(0)
    while True:
        yield from rng.random(4096).tolist()


def simulate(tuner, cost, seconds=5.0):
    """The mean time of a step."""
    total = steps = 0
    while total < seconds:
        elapsed = cost(tuner.threads)
        tuner.record(elapsed, 1)
        total, steps = total + elapsed, steps + 1
    return total / steps


@pytest.mark.slow
@pytest.mark.parametrize("serial", [1e-5, 2e-4, 1e-2])
@pytest.mark.parametrize("best", [1, 2, 4, 6])
def test_it_finds_the_best_count(serial, best):
    def cost(threads):
        return serial / min(threads, best) ** 0.5 * (1.5 if threads > best else 1)

    assert simulate(ThreadTuner(6, True), cost, 5 + 3000 * serial) < cost(best) / 0.9


@pytest.mark.slow
@pytest.mark.parametrize("serial", [1e-5, 2e-4, 1e-2])
@pytest.mark.parametrize("chance", [0.1, 1])
def test_it_follows_a_machine_that_becomes_busy_and_idle_again(serial, chance):
    draws, tuner = uniform_draws(), ThreadTuner(2, True)

    def idle(threads):
        return serial / threads * (0.9 + 0.2 * next(draws)) + (1e-3 if next(draws) < 10 * serial else 0)

    def busy(threads):
        return serial if threads == 1 else serial / 2 + max(4e-3, 20 * serial) * (next(draws) < chance)

    seconds = 5 + 5000 * serial
    assert simulate(tuner, idle, seconds) < serial / 2 / 0.9
    assert simulate(tuner, busy, seconds) < serial / 0.9
    simulate(tuner, idle, 4 * seconds)
    assert simulate(tuner, idle, seconds) < serial / 2 / 0.9


def test_quick_steps_and_fixed_counts_are_left_alone():
    def serial_only(threads):
        assert threads == 1
        return 2e-6

    simulate(ThreadTuner(8, True), serial_only, 0.1)
    assert simulate(ThreadTuner(3, False), float, 300) == 3
    assert operant.make("CartPole-v1", 64, threads=2).engine.threads == 1
    assert operant.make("CartPole-v1", 1000, threads=2).engine.threads == (2 if TOOLCHAIN["openmp_flags"] else 1)


@pytest.mark.slow
def test_a_child_forked_after_threaded_steps_gets_the_same_bits():
    code = """
        import os, signal, numpy as np, operant
        from support import trajectory_hash
        envs = operant.make("CartPole-v1", 4096, seed=0, threads=2)
        envs.reset()
        envs.step(np.ones(4096, int))
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        signal.alarm(30)
        inherited = envs.step(np.ones(4096, int))[0].sum()
        print(inherited, *(trajectory_hash("CartPole-v1", threads=threads) for threads in (2, None)))
    """
    child, parent = python(code).stdout.splitlines()
    assert child == parent


@pytest.mark.slow
def test_a_child_has_threads_unless_the_thread_that_forked_had_a_team():
    code = """
        import ctypes, os, signal, threading

        def threads_of_child():
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                return
            signal.alarm(60)
            import operant
            envs = operant.make("CartPole-v1", 2048, threads=2)
            envs.reset()
            print(envs.engine.threads, flush=True)
            os._exit(0)

        threads_of_child()
        import operant
        threads_of_child()
        openmp = ctypes.CDLL(operant.engine._runtime.threads.__file__)  # used below as PyTorch would use it
        openmp.omp_set_num_threads(2)
        threads_of_child()
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, 2, 0)
        threads_of_child()
        threading.Thread(target=threads_of_child).start()
    """
    if not TOOLCHAIN["openmp_flags"] or "gcc" not in TOOLCHAIN["compiler"]:
        pytest.skip("needs GNU OpenMP")
    assert python(code).stdout.split() == ["2", "2", "2", "1", "2"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs dl_iterate_phdr")
@pytest.mark.parametrize("module", ["operant", "operant.engine"])
def test_a_child_starts_although_another_thread_held_the_loaders_lock(module):
    code = f"""
        import ctypes, threading, {module}
        import multiprocessing.popen_fork, multiprocessing.resource_tracker  # `start` would need the lock for these

        inside, leave = threading.Event(), threading.Event()

        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
        def visit(*_):
            inside.set()
            return leave.wait()

        child = multiprocessing.get_context("fork").Process()
        threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(visit, None)).start()
        inside.wait()
        child.start()
        leave.set()
        child.join(30)
        child.kill()
        print(child.exitcode)
    """
    assert python(code).stdout.split() == ["0"]


@pytest.mark.slow
@pytest.mark.skipif(default_threads() == 1, reason="needs two threads")
def test_a_forkserver_child_has_threads():
    code = """
        import multiprocessing
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["operant"])
        with context.Pool(1) as pool:
            print(pool.apply(eval, ["__import__('operant.engine.internal').engine.internal.default_threads()"]))
    """
    assert int(python(code).stdout) == default_threads()


def test_a_second_caller_is_refused_while_a_step_runs():
    inside, leave = threading.Event(), threading.Event()

    class Slow(CartPole):
        def after_step(self, live):
            inside.set()
            leave.wait(30)

    envs = operant.make(Slow, 4, seed=0)
    envs.reset()
    first = threading.Thread(target=envs.step, args=([0] * 4,))
    first.start()
    inside.wait(30)
    engine = envs.engine
    calls = [
        lambda: envs.step([0] * 4),
        lambda: engine.step_all([0] * 4),
        lambda: envs.set_params(gravity=1),
        lambda: engine.set_field("x", 1),
        *(envs.reset, envs.close, envs.episode_stats, engine.get_state, engine.reset_all),
    ]
    try:
        for call in calls:
            with pytest.raises(operant.BusyError):
                call()
    finally:
        leave.set()
        first.join()
    envs.step([0] * 4)
    assert engine.world_tick(0) == 2


def test_racing_callers_never_tear_a_step():
    envs, twin = (operant.make("CartPole-v1", 50_000, seed=0, threads=2) for _ in range(2))
    actions, taken = np.ones(50_000, int), []
    envs.reset()
    twin.reset()

    def race():
        for _ in range(100):
            try:
                envs.step(actions)
            except operant.BusyError:
                continue
            taken.append(1)

    racers = [threading.Thread(target=race) for _ in range(3)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    for _ in taken:
        twin.step(actions)
    np.testing.assert_array_equal(envs.step(actions)[0], twin.step(actions)[0])


def test_calls_of_many_steps_are_tuned_by_the_step():
    tuner, chosen = ThreadTuner(2, True), []
    for steps in [1, 16, *[256, 50] * 50]:
        chosen.append(tuner.threads)
        tuner.record(steps * 4e-4 / tuner.threads, steps)
    assert chosen[:2] == [1, 1] and chosen.count(1) <= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}, {"OMP_PROC_BIND": "spread", "OMP_PLACES": "cores"}],
)
@pytest.mark.parametrize("first", ["pass", "ctypes.CDLL(ctypes.util.find_library('gomp'))"])
def test_binding_openmp_leaves_the_callers_cpus_alone(setting, first):
    code = f"""
        import ctypes.util, os, threading
        cpus = os.sched_getaffinity(0)
        {first if "gcc" in TOOLCHAIN["compiler"] and TOOLCHAIN["openmp_flags"] else "pass"}
        import operant
        from operant.engine.internal import default_threads

        def play():
            operant.make("CartPole-v1", 2048, threads=2).reset()
            print(os.sched_getaffinity(0) == cpus, default_threads())

        play()
        threading.Thread(target=play).start()
    """
    assert python(code, **setting).stdout.splitlines() == [f"True {default_threads()}"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("setting", [{}, {"OMP_STACKSIZE": "64M"}])
def test_threads_that_cannot_start_are_done_without(setting):
    code = """
        import resource, warnings, operant
        from support import trajectory_hash
        expected = trajectory_hash("CartPole-v1", 512 * 200, 2, threads=1)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29,) * 2)
        with warnings.catch_warnings(record=True) as caught:
            assert trajectory_hash("CartPole-v1", 512 * 200, 2, threads=200) == expected
        print(*(warning.message for warning in caught))
    """
    said = python(code, **setting).stdout
    assert ("threads is 200, but this process's limits leave room for" in said) == bool(TOOLCHAIN["openmp_flags"])


@pytest.mark.slow
def test_threads_that_cannot_start_again_after_a_smaller_team():
    code = """
        import resource, time, warnings, numpy as np, operant
        large, small = (operant.make("CartPole-v1", 512 * count, threads=count) for count in (32, 2))
        large.reset(), small.reset()
        time.sleep(0.3)  # the threads that OpenMP no longer needs are ending
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**26,) * 2)
        print(large.step(np.zeros(512 * 32, int))[1].sum())
    """
    assert float(python(code).stdout) == 512 * 32
