"""Runs the jobs of ``_workers`` as the tasks of a Ray cluster."""

from __future__ import annotations

import time
from collections.abc import Sequence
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
    is_impatient,
    showing_warnings,
)

_RETRIES = 5  # of a job whose worker was lost. Not for ever, since the job itself may be what kills it.


class _Mailbox:
    """The actor through which tasks report, and learn that they are to stop. A cancelled task could return nothing."""

    def __init__(self) -> None:
        self._messages: list[tuple[int, Any]] = []
        self._begun: set[int] = set()
        self._stop = False

    def begin(self, index: int) -> bool:
        if not self._stop:
            self._begun.add(index)
        return self._stop

    def post(self, index: int, message: Any) -> bool:
        self._messages.append((index, message))
        return self._stop

    def collect(self) -> list[tuple[int, Any]]:
        messages, self._messages = self._messages, []
        return messages

    def stop(self) -> set[int]:
        """Returns the jobs that have begun."""
        self._stop = True
        return self._begun


def _task(payload: bytes, index: int, mailbox: Any) -> Outcome:
    """It waits on futures, since during ``ray.get`` Ray would give its CPUs to another task, and then run both."""
    stopping = False

    def report(message: Any) -> None:
        nonlocal stopping
        if mailbox.post.remote(index, message).future().result() and not stopping:
            stopping = True
            raise KeyboardInterrupt

    return STOPPED if mailbox.begin.remote(index).future().result() else attempt(payload, report)


def run_jobs_on_ray(ray: ModuleType, jobs: Sequence[Job], listen: Listener, cpus: int, *, reuse: bool) -> None:
    """As ``run_jobs``, with ``cpus`` reserved for each job. A job is only stopped when it reports."""
    listen = showing_warnings(listen)
    largest = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"])
    cpus = min(cpus, max(1, largest))  # a task that fits no node would wait for ever
    task = ray.remote(num_cpus=cpus, max_retries=_RETRIES, max_calls=0 if reuse else 1)(_task)
    mailbox = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Mailbox).remote()
    pending: dict[Any, int] = {}

    def hear() -> None:
        ready = ray.wait(list(pending), num_returns=len(pending), timeout=POLL_S)[0]
        for index, message in ray.get(mailbox.collect.remote()):  # which has all that the ready ones reported
            listen(index, message)
        for reference in ready:
            try:
                outcome = ray.get(reference)
            except ray.exceptions.RayError as error:
                outcome = Outcome(error=f"Ray could not run it: {str(error).strip().splitlines()[-1]}")
            listen(pending.pop(reference), outcome)

    with deferred_signals() as signals:
        try:
            for index, job in enumerate(jobs):
                pending[task.remote(cloudpickle.dumps(job), index, mailbox)] = index
            while pending and not signals:
                hear()
            deadline, begun = time.monotonic() + GRACE_S, ray.get(mailbox.stop.remote())
            for reference in [reference for reference, index in pending.items() if index not in begun]:
                ray.cancel(reference, force=True)
                del pending[reference]
            while pending and time.monotonic() < deadline and not is_impatient(signals):
                hear()
        except ray.exceptions.RayError:
            if not signals:  # which may have ended a local Ray too
                raise
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)
            ray.kill(mailbox)
