"""Runs the jobs of ``_workers`` as the tasks of a Ray cluster."""

from __future__ import annotations

import contextlib
import importlib
import pickle
import time
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import cloudpickle

from operant.cli._workers import (
    GRACE_S,
    POLL_S,
    STOPPED,
    Job,
    Listener,
    Outcome,
    attempt,
    deferred_signals,
    interrupted_twice,
    showing_warnings,
)
from operant.evaluation.internal import Finished, RayTasks


def _start_mailbox(ray: ModuleType) -> Any:
    """The actor through which tasks report, and learn that they are to stop. A cancelled task could return nothing.

    It is on this process's node, so the loss of another loses no message. Its class is pickled by value and its
    messages are bytes, so it needs no Operant there.
    """

    class Mailbox:
        def __init__(self) -> None:
            self._messages: list[tuple[int, bytes]] = []
            self._begun: set[int] = set()
            self._stop = False

        def begin(self, index: int) -> bool:
            if not self._stop:
                self._begun.add(index)
            return self._stop

        def post(self, index: int, message: bytes) -> bool:
            self._messages.append((index, message))
            return self._stop

        def collect(self) -> list[tuple[int, bytes]]:
            messages, self._messages = self._messages, []
            return messages

        def stop(self) -> set[int]:
            """Returns the jobs that have begun."""
            self._stop = True
            return self._begun

    strategies = importlib.import_module("ray.util.scheduling_strategies")
    here = strategies.NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, scheduling_strategy=here)(Mailbox).remote()


def _task(payload: bytes, index: int, mailbox: Any) -> Outcome:
    """It waits on futures, since during ``ray.get`` Ray would give its CPUs to another task, and then run both."""
    stopping = False

    def report(message: Any) -> None:
        nonlocal stopping
        if mailbox.post.remote(index, cloudpickle.dumps(message)).future().result() and not stopping:
            stopping = True
            raise KeyboardInterrupt

    return STOPPED if mailbox.begin.remote(index).future().result() else attempt(payload, report)


def _outcome(task: Finished) -> Outcome:
    if task.error is not None:
        return Outcome(error=f"Ray could not run it: {str(task.error).strip().splitlines()[-1]}")
    if task.value.error is not None and task.node is not None:
        return replace(task.value, error=f"on the Ray node {task.node}: {task.value.error}")
    return task.value


def run_jobs_on_ray(ray: ModuleType, jobs: Sequence[Job], listen: Listener, cpus: int, *, reuse: bool) -> None:
    """As ``run_jobs``, with ``cpus`` reserved for each job. A job is only stopped when it reports.

    Raises ``ConnectionError`` if no node is left to run them.
    """
    listen = showing_warnings(listen)
    tasks, mailbox = RayTasks(ray, _task, cpus, max_calls=0 if reuse else 1), _start_mailbox(ray)

    def answer(reference: Any) -> Any:
        """A signal may have ended a local Ray, and then none comes."""
        while not signals and not ray.wait([reference], timeout=POLL_S)[0]:
            pass
        return ray.get(reference, timeout=GRACE_S)

    def receive_messages(ended: list[Finished]) -> None:
        for index, message in answer(mailbox.collect.remote()):  # which has all that the ended ones reported
            listen(index, pickle.loads(message))
        for task in ended:
            listen(task.index, _outcome(task))

    with deferred_signals() as signals, contextlib.closing(tasks):
        try:
            for index, job in enumerate(jobs):
                tasks.submit(index, cloudpickle.dumps(job), index, mailbox)
            while tasks.pending and not signals:
                receive_messages(tasks.watch_nodes() or tasks.wait(POLL_S))
            deadline, begun = time.monotonic() + GRACE_S, answer(mailbox.stop.remote())
            tasks.cancel(set(tasks.pending) - begun)
            while tasks.pending and time.monotonic() < deadline and not interrupted_twice(signals):
                receive_messages(tasks.wait(POLL_S))
        except ray.exceptions.RayError:
            if not signals:  # which may have ended a local Ray too
                raise
        finally:
            ray.kill(mailbox)
