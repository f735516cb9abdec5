"""Whatever goes wrong in the middle of a call, the other results arrive, and the batch is usable or closed."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from python_envs import Musical, Scripted, scripted

import operant
from operant.adapters import WorkerError

from support import MODES, python

END = {"terminated": True, "info": {"score": 7}}


@pytest.fixture(autouse=True)
def pythons_own_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def second_reset_fails(env):
    if len(env.seeds) == 2:
        raise ConnectionError("the simulator is away")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("mode", MODES)
def test_an_end_is_reported_once_although_the_restart_fails(mode, workers):
    envs = scripted(lambda env: END, 2, workers, second_reset_fails, autoreset_mode=mode)
    results, failed = [], []
    for actions in [1, 0], [0, 0], [0, 0], [0, 0]:
        if mode == "Disabled" and len(results) == 1:
            with pytest.raises(operant.StepError, match="the simulator is away"):
                envs.reset_envs([0])
            with pytest.raises(operant.ResetNeededError):
                envs.step(actions)
            envs.reset_envs([0])
        try:
            results.append(envs.step(actions))
        except operant.StepError as error:
            results.append(error.result)
            failed.append((len(results), error.worlds))
    assert failed == {"SameStep": [(1, (0,))], "NextStep": [(2, (0,))], "Disabled": []}[mode]
    assert [result[2].tolist() for result in results] == [[True, False]] + [[False, False]] * 3
    assert [result[1][1] for result in results] == [1] * 4 and results[-1][1][0] == 1
    info = results[0][4]
    assert info.get("final_info", info)["score"][0] == 7
    if mode == "SameStep":
        assert info["final_obs"][0].tolist() == [1, 1]
        assert [result[4]["_final_obs"][0] for result in results] == [True, False, False, False]
    assert envs.episode_stats() == (1, 1, 1)
    envs.close()


def test_the_first_seed_waits_for_a_reset_that_succeeds():
    def first_reset_fails(env):
        if len(env.seeds) == 1:
            raise ConnectionError

    envs = operant.emulate([Scripted, lambda: Scripted(on_reset=first_reset_fails)], 2, seed=5)
    with pytest.raises(operant.StepError):
        envs.reset()
    envs.reset()
    envs.reset()
    assert envs.get_attr("seeds") == ([5, None, None], [6, 6, None])


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"observation": {"a": 5, "b": 0.5}}, r"observation\['b'\] is 0.5"),
        ({"reward": None}, "the reward must be one real number, but is None"),
        ({"reward": np.ones(2)}, "the reward must be one real number"),
        ({"truncated": np.ones(2)}, "truncated must be True or False"),
        ({"info": "won"}, "info must be a dict"),
    ],
)
def test_one_bad_part_of_a_result_spoils_no_other(bad, message, workers):
    envs = scripted(lambda env: END | bad, 2, workers)
    with pytest.raises(operant.StepError, match=message) as caught:
        envs.step([1, 0])
    _, rewards, terminated, _, info = caught.value.result
    assert caught.value.worlds == (0,) and terminated.tolist() == [True, False]
    assert rewards.tolist() == ["reward" not in bad, 1] and ("score" in info["final_info"]) == ("info" not in bad)
    assert info["final_obs"].tolist() == [[0, 0] if "observation" in bad else [1, 1], [1, 1]]
    assert not envs.step([0, 0])[2].any() and envs.episode_stats().count == 1
    envs.close()


class Blind(Musical):
    def look(self):
        return super().look() | ({"zoe": "dark"} if self.age == 1 else {})


def test_one_agents_bad_observation_spoils_no_others():
    game = operant.parallel_env(Blind)
    game.reset()
    with pytest.raises(operant.StepError, match=r"observations\['zoe'\]") as caught:
        game.step(dict.fromkeys(game.agents, 1))
    observations, rewards, _, truncated, _ = caught.value.result
    assert observations["ada"] == 31 and rewards == {"zoe": 1, "max": 2, "ada": 3} and truncated["max"]
    assert game.step(dict.fromkeys(game.agents, 0))[0] == {"zoe": 12, "ada": 32}


class SpeechlessError(Exception):
    def __init__(self, first, second):
        super().__init__(first)

    def __str__(self):
        raise NotImplementedError


@pytest.mark.parametrize("workers", [0, 1])
def test_an_exception_need_not_print_or_unpickle(workers):
    def fail(env):
        raise SpeechlessError(1, 2)

    envs = scripted(fail, 2, workers)
    with pytest.raises(operant.StepError, match="SpeechlessError") as caught:
        envs.step([1, 0])
    assert caught.value.result[1].tolist() == [0, 1] and envs.step([0, 0])[1].all()
    envs.close()


@pytest.mark.slow
@pytest.mark.parametrize("when", ["idle", "stepping"])
def test_a_dead_worker_takes_only_its_own_results(when):
    def slow_end(env):
        time.sleep(0.1)
        return END

    envs = operant.emulate([lambda: Scripted(lambda env: os._exit(1)), lambda: Scripted(slow_end)], 2, 2)
    envs.reset()
    if when == "idle":
        envs._batch._pool.processes[0].kill()
        envs._batch._pool.processes[0].join()
    with pytest.raises(WorkerError) as caught:
        envs.step([1, 1])
    _, rewards, terminated, _, info = caught.value.result
    assert caught.value.worlds == (0,) and envs.closed
    assert rewards.tolist() == terminated.tolist() == [0, 1] and info["final_info"]["score"][1] == 7


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_lets_the_step_finish(workers, monkeypatch):
    monkeypatch.setattr("operant.adapters._emulation.guard._GRACE_SECONDS", 60)  # however busy the machine is
    parent = os.getpid()
    envs = scripted(lambda env: os.kill(parent, signal.SIGINT) or time.sleep(0.02) or END, 3, workers)
    with pytest.raises(KeyboardInterrupt) as caught:
        envs.step([0, 1, 0])
    assert caught.value.result[2].tolist() == [False, True, False]
    assert envs.get_attr("steps") == (1, 1, 1) and envs.step([0, 0, 0])[1].all()
    envs.close()


@pytest.mark.slow
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_closes_a_batch_that_is_stuck(presses):
    built = []

    def stick(env):
        built.append(env)
        for _ in range(presses):
            signal.raise_signal(signal.SIGINT)
        time.sleep(60)

    envs, start = scripted(stick), time.monotonic()
    with pytest.raises(KeyboardInterrupt, match="has been closed"):
        envs.step([0, 1, 0])
    assert time.monotonic() - start < 30 and envs.closed
    with pytest.raises(operant.ClosedError):
        envs.reset()
    envs.close()
    assert built[0].is_closed


@pytest.mark.slow
def test_a_handler_that_compiled_code_has_installed_stays():
    code = """
        import faulthandler, signal, operant, gymnasium as gym

        def install():
            faulthandler.register(signal.SIGINT, all_threads=False)

        def press():
            signal.raise_signal(signal.SIGINT)

        class Calling(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(2)
            def reset(self, seed=None, options=None):
                options["call"]()
                return 0, {}

        signal.signal(signal.SIGINT, signal.default_int_handler)
        install()
        envs = operant.emulate(Calling)
        for _ in range(2):
            envs.reset(options={"call": press})
            press()
        faulthandler.unregister(signal.SIGINT)
        envs.reset(options={"call": install})
        press()
    """
    assert python(code).stderr.count("in press") == 5


@pytest.mark.slow
def test_an_exception_from_a_signal_at_any_moment_never_tears_the_batch():
    python(
        """
        import itertools, signal, operant, gymnasium as gym

        class Count(gym.Env):
            observation_space = action_space = gym.spaces.Discrete(10**9)
            steps = 0
            def reset(self, seed=None, options=None):
                return 0, {}
            def step(self, action):
                self.steps += 1
                return self.steps, 0, False, False, {"steps": self.steps}

        operant.adapters._emulation.guard._GRACE_SECONDS = 60
        outcomes = set()
        for trial in range(600):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            ctrl_c = trial % 2
            signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT) if ctrl_c else exit())
            envs = operant.emulate(Count, 3)
            envs.reset()
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + trial * 1e-6)
                while True:
                    envs.step([0, 0, 0])
            except (KeyboardInterrupt, SystemExit):
                outcomes.add((ctrl_c, envs.closed))
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            assert envs.closed or len(set(envs.step([0, 0, 0])[4]["steps"])) == 1
        assert outcomes == {(1, False), (0, False), (0, True)}, outcomes
        """
    )


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("closer", ["thread", "signal handler"])
def test_close_waits_for_the_step(closer, workers):
    parent, threads = os.getpid(), []
    envs = scripted(lambda env: os.kill(parent, signal.SIGUSR1) or time.sleep(0.1) or END, 3, workers)

    def close(*_):
        if closer == "thread":
            threads.append(threading.Thread(target=envs.close))
            threads[0].start()
        else:
            envs.close()

    before = signal.signal(signal.SIGUSR1, close)
    try:
        _, rewards, terminated, _, _ = envs.step([1, 0, 0])
    finally:
        signal.signal(signal.SIGUSR1, before)
    for thread in threads:
        thread.join()
    assert rewards.all() and terminated.tolist() == [True, False, False] and envs.closed
    with pytest.raises(operant.ClosedError):
        envs.step([0, 0, 0])


def test_close_gives_up_on_a_long_step_and_changes_nothing(monkeypatch):
    monkeypatch.setattr("operant.adapters._emulation.pool.LocalPool.close_timeout", 0.02)
    refusals = []

    def close():
        with pytest.raises(operant.BusyError) as caught:
            envs.close()
        refusals.append(caught.value)

    def step(env):
        thread = threading.Thread(target=close)
        thread.start()
        thread.join()

    envs = scripted(step)
    assert envs.step([1, 0, 0])[1].all() and len(refusals) == 1 and envs.step([0, 0, 0])[1].all()


@pytest.mark.slow
def test_close_from_a_thread_ends_a_worker_that_is_stuck(monkeypatch):
    monkeypatch.setattr("operant.adapters._emulation.pool._CLOSE_SECONDS", 0.3)
    envs = scripted(lambda env: time.sleep(600), 2, 2)

    def close():
        while not envs._batch.buffers.rewards[0, 1]:  # until the other worker has stepped
            time.sleep(0.01)
        envs.close()

    closer = threading.Thread(target=close, daemon=True)
    closer.start()
    with pytest.raises(WorkerError, match="kept the batch from closing") as caught:
        envs.step([1, 0])
    closer.join()
    assert caught.value.result[1].tolist() == [0, 1] and envs.closed
