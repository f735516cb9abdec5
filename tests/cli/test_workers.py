import os
import signal
import time
import warnings

import pytest
from cli.sweeps import is_gone

from operant.cli import _workers
from operant.cli._workers import Outcome, run_jobs, share_cpus


@pytest.mark.parametrize(
    ("cpus", "jobs", "threads", "expected"),
    [
        (2, 4, None, (2, [1, 1, 1, 1])),
        (2, 3, None, (2, [1, 1, None])),
        (8, 1, None, (1, [None])),
        (8, 2, None, (2, [4, 4])),
        (4, 6, None, (4, [1, 1, 1, 1, 2, 2])),
        (8, 3, 4, (2, [4, 4, 4])),
        (2, 2, 4, (1, [4, 4])),
    ],
)
def test_the_cpus_are_shared_out(monkeypatch, cpus, jobs, threads, expected):
    monkeypatch.setattr(_workers, "usable_cpus", lambda: cpus)
    assert share_cpus(jobs, threads) == expected


@pytest.mark.slow
def test_a_job_that_fails_or_dies_costs_no_other():
    def good(report):
        report("working")
        warnings.warn("careful", stacklevel=1)
        return os.getpid()

    heard = []
    jobs = [lambda report: os.kill(os.getpid(), signal.SIGKILL), good, good, lambda report: {}["key"]]
    with pytest.warns(UserWarning, match="careful") as warned:
        run_jobs(jobs, lambda *news: heard.append(news), 1)
    done = heard[2][1]
    assert heard[0][1].error.startswith("its process was ended by signal 9")
    assert heard[1:5] == [(1, "working"), (1, done), (2, "working"), (2, done)]
    assert heard[5][1].error.startswith("KeyError: 'key'")
    assert len(warned) == 1 and is_gone(done.value)


@pytest.mark.slow
def test_a_job_whose_process_alone_is_terminated_has_failed():
    def terminated(report):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(600)

    heard = []
    run_jobs([terminated], lambda index, outcome: heard.append(outcome), 1)
    (outcome,) = heard
    assert not outcome.stopped and "told to stop by something other" in outcome.error


@pytest.mark.slow
def test_a_second_ctrl_c_ends_a_job_that_will_not_stop():
    def stubborn(report):
        while True:
            try:
                report(os.getpid())
                time.sleep(600)
            except KeyboardInterrupt:
                pass

    def listen(index, message):
        heard.append(message)
        signal.raise_signal(signal.SIGINT)

    heard, began = [], time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        run_jobs([stubborn, stubborn], listen, 1)
    assert heard == [heard[0]] * 2 and not isinstance(heard[0], Outcome) and is_gone(heard[0])
    assert time.monotonic() - began < _workers.GRACE_S
