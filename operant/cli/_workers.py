"""Runs jobs in worker processes. A job that fails, or whose process dies, costs no other job."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing.connection
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from operant._utils.machine import usable_cpus
from operant.cli._messages import error_text, make_warnings_plain

Report = Callable[[Any], None]
Job = Callable[[Report], Any]  # it may report any number of messages before it returns
Listener = Callable[[int, Any], None]  # is given a job's index, and each of its messages

GRACE_S = 30  # for a job to save its work, once it has been told to stop
POLL_S = 0.1
_SIGNALS = signal.SIGINT, signal.SIGTERM
_WORKER = "import sys; sys.path[:] = sys.argv[2:]; from operant.cli._workers import serve; serve(int(sys.argv[1]))"


@dataclass(frozen=True)
class Outcome:
    """A job's last message: what it returned, or else why it did not, in one line."""

    value: Any = None
    error: str | None = None
    stopped: bool = False


STOPPED = Outcome(error="it was stopped", stopped=True)


@dataclass(frozen=True)
class _Warning:
    text: str


def attempt(payload: bytes, report: Report) -> Outcome:
    """Run a pickled job. Its warnings are reported too, so that one which every job gives is shown once."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: report(_Warning(str(message)))
        try:
            return Outcome(pickle.loads(payload)(report))
        except KeyboardInterrupt:
            return STOPPED
        except (Exception, SystemExit) as error:
            return Outcome(error=error_text(error))


def showing_warnings(listen: Listener) -> Listener:
    """A listener that takes the jobs' warnings out of their messages, and gives each here, once."""
    shown: set[str] = set()

    def sort(index: int, message: Any) -> None:
        if not isinstance(message, _Warning):
            listen(index, message)
        elif message.text not in shown:
            shown.add(message.text)
            warnings.warn(message.text, stacklevel=1)

    return sort


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM only add to the list, and the first takes effect at the end. So no message is half read."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        may_handle = threading.current_thread() is threading.main_thread()
        for number in _SIGNALS:
            if may_handle and signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, lambda got, _: received.append(got)))
        yield received
    if received:
        signal.raise_signal(received[0])


def interrupted_twice(received: list[int]) -> bool:
    """Only a second Ctrl-C counts, since a scheduler may send SIGTERM both to a process and to its group."""
    return signal.SIGINT in received[1:]


def share_cpus(jobs: int, threads: int | None) -> tuple[int, list[int | None]]:
    """How many jobs to run at once, and each one's threads. Those of the last round get the CPUs that are left over."""
    cpus = usable_cpus()
    workers = max(1, min(jobs, cpus // (threads or 1)))
    if threads is not None:
        return workers, [threads] * jobs
    last = jobs % workers
    shares = [cpus // workers] * (jobs - last) + [cpus // max(1, last)] * last
    return workers, [None if share == cpus else share for share in shares]


class _Worker:
    """A new interpreter. A fork would inherit a state, and multiprocessing would run the main script again."""

    def __init__(self) -> None:
        self.results, theirs = multiprocessing.Pipe(duplex=False)
        their_jobs, self.jobs = multiprocessing.Pipe(duplex=False)
        self.index: int | None = None  # of the job that it runs
        flags = [f"-W{option}" for option in sys.warnoptions]
        command = [sys.executable, *flags, "-c", _WORKER, str(theirs.fileno()), *sys.path]
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # inherited, until the worker has its handlers
        try:
            with theirs, their_jobs:
                self.process = subprocess.Popen(command, stdin=their_jobs.fileno(), pass_fds=[theirs.fileno()])
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def begin(self, index: int, job: Job) -> None:
        payload, self.index = cloudpickle.dumps(job), index
        with contextlib.suppress(BrokenPipeError):  # receive will say how it died
            self.jobs.send_bytes(payload)

    def is_ready(self) -> bool:
        """A dead worker's pipe stays open while any child of its own lives."""
        return self.process.poll() is not None or self.results.poll()

    def receive(self) -> Any:
        with contextlib.suppress(EOFError, OSError):
            if self.results.poll():
                return self.results.recv()
        self.end(GRACE_S)
        code = self.process.returncode
        how = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
        return Outcome(error=f"its process {how}")

    def end(self, timeout: float) -> None:
        self.jobs.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        self.process.kill()
        self.process.wait()
        self.results.close()


def run_jobs(jobs: Sequence[Job], listen: Listener, workers: int, *, reuse: bool = True) -> None:
    """Run the jobs in order, ``workers`` at a time. ``listen`` gets what each one reports, and then its ``Outcome``.

    Ctrl-C, SIGTERM, an error in ``listen`` or the death of this process raises ``KeyboardInterrupt`` in the running
    jobs, which have ``GRACE_S`` seconds to end. Without ``reuse`` each job gets a process of its own.
    """
    listen = showing_warnings(listen)
    waiting, pool = collections.deque(enumerate(jobs)), list[_Worker]()

    def receive_messages() -> None:
        multiprocessing.connection.wait([worker.results for worker in pool if worker.index is not None], POLL_S)
        for worker in list(pool):
            if (index := worker.index) is not None and worker.is_ready():
                if isinstance(message := worker.receive(), Outcome):
                    worker.index = None
                    if message.stopped and not signals and not worker.jobs.closed:  # as when memory runs short
                        message = Outcome(error="its process was told to stop by something other than this command")
                    if message.error is not None or not reuse:
                        worker.end(GRACE_S)
                        pool.remove(worker)
                listen(index, message)

    def is_busy() -> bool:
        return any(worker.index is not None for worker in pool)

    with deferred_signals() as signals:
        try:
            while (waiting or is_busy()) and not signals:
                idle = [worker for worker in pool if worker.index is None]
                while len(pool) < workers and len(idle) < len(waiting):
                    pool.append(_Worker())
                    idle.append(pool[-1])
                for worker in idle[: len(waiting)]:
                    worker.begin(*waiting.popleft())
                receive_messages()
        finally:
            deadline = time.monotonic() + GRACE_S
            for worker in pool:
                worker.jobs.close()
            try:
                while is_busy() and time.monotonic() < deadline and not interrupted_twice(signals):
                    receive_messages()
            finally:
                for worker in pool:
                    worker.end(0 if interrupted_twice(signals) else max(0, deadline - time.monotonic()))


def serve(descriptor: int) -> None:
    """A worker's main function. Jobs arrive on standard input, and its end is the order to stop."""
    jobs, results = Connection(os.dup(0), writable=False), Connection(descriptor, readable=False)
    os.set_inheritable(descriptor, False)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    inbox, sending = queue.SimpleQueue[bytes](), threading.Lock()
    working = stopping = False

    def read() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                inbox.put(jobs.recv_bytes())
        inbox.put(b"")
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        signal.alarm(GRACE_S)  # which ends this process, in case nobody is left to do it

    def stop(*_: object) -> None:
        nonlocal stopping
        first, stopping = not stopping, True  # a second signal must not interrupt the saving
        if first and working:
            raise KeyboardInterrupt

    def report(message: Any) -> None:
        with sending, contextlib.suppress(BrokenPipeError):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)  # a message is sent whole
            try:
                results.send_bytes(cloudpickle.dumps(message))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent's to handle
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=read, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    with contextlib.ExitStack() as stack:
        make_warnings_plain(stack)
        while payload := inbox.get():
            outcome = STOPPED
            with contextlib.suppress(KeyboardInterrupt):
                working = True
                if not stopping:
                    outcome = attempt(payload, report)
                working = False
            report(outcome)
