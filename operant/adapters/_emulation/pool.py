"""Hands calls to groups of environments, in this process or in workers, and collects their replies."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import os
import pickle
import select
import signal
import socket
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from operant._utils.machine import usable_memory
from operant.adapters._emulation.buffers import EnvSignature, SharedBuffers
from operant.adapters._emulation.group import EnvGroup
from operant.adapters._emulation.worker import MEMORY, NOTHING, RemoteError, encode, read_body, serve
from operant.engine import BatchError, TooLargeError

EnvFn = Callable[[], Any]

_PATIENCE = 0.25  # seconds between checks that a silent worker is alive
_GRACE = 3.0  # seconds for the workers to close their environments


class WorkerError(BatchError, RuntimeError):
    """A worker process has died. The environment that it belonged to is now closed."""


def _plan(signature: Sequence[EnvSignature]) -> SharedBuffers:
    buffers = SharedBuffers(EnvSignature.common(signature), len(signature))
    if 2 * buffers.nbytes > usable_memory():
        raise TooLargeError(
            f"{len(signature):,} environments need {2 * buffers.nbytes:,} bytes, but there are {usable_memory():,}"
        )
    return buffers


class LocalPool:
    """One group, in this process.

    Attributes
    ----------
    rows : list of range
        The environments of each group.
    waiting : dict
        Its keys are the groups that have been given a call and not been collected, oldest first.
    """

    closed = False

    def __init__(self, env_fns: Sequence[EnvFn], limit: int | None) -> None:
        self.rows = [range(len(env_fns))]
        self.waiting: dict[int, Any] = {}
        self._group = EnvGroup(0)
        try:
            self.buffers = _plan(self._group.build(env_fns))
            self.buffers.attach(np.zeros(self.buffers.nbytes, np.uint8))
            self._group.attach(self.buffers, limit)
        except BaseException:
            self.close()
            raise

    def start(self, groups: Sequence[int], method: str, *arguments: Any) -> None:
        self.waiting[0] = getattr(self._group, method)(*arguments)

    def collect(self, count: int | None) -> dict[int, Any]:
        return {0: self.waiting.pop(0)}

    def close(self) -> None:
        self.closed = True
        self._group.close()


def _anonymous_file(size: int) -> Any:
    """Memory without a name, which therefore goes with the last process that uses it."""
    file = open(os.memfd_create("operant"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(size)
    return file


def _dismiss(owner: int, lines: list[socket.socket], processes: list[Any]) -> None:
    if os.getpid() != owner:  # a forked copy of the parent
        return
    try:
        for line in lines:
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)  # unlike close, it works whoever else has inherited the socket
            line.close()
        deadline = time.monotonic() + _GRACE
        for process in processes:
            process.join(max(0.0, deadline - time.monotonic()))
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


class WorkerPool:
    """As ``LocalPool``, with a process for each group. Whatever interrupts an exchange closes the pool."""

    def __init__(self, env_fns: Sequence[EnvFn], limit: int | None, workers: int, context: Any) -> None:
        edges = [len(env_fns) * k // workers for k in range(workers + 1)]
        self.rows = list(itertools.starmap(range, itertools.pairwise(edges)))
        self.waiting: dict[int, Any] = {}
        self.processes: list[Any] = []
        self._lines: list[socket.socket] = []
        self._poll = select.poll()
        self._owner = os.getpid()
        self._finalizer = weakref.finalize(self, _dismiss, self._owner, self._lines, self.processes)
        try:
            for rows in self.rows:
                self._spawn(context, rows.start, env_fns[rows.start : rows.stop])
            self._by_descriptor = {line.fileno(): k for k, line in enumerate(self._lines)}
            self.buffers = _plan([signature for part in self.collect(len(env_fns)).values() for signature in part])
            with _anonymous_file(self.buffers.nbytes) as file:
                self.buffers.attach(mmap.mmap(file.fileno(), self.buffers.nbytes))
                for line in self._lines:
                    socket.send_fds(line, [bytes([MEMORY])], [file.fileno()])
            self.start(range(workers), "attach", self.buffers.signature, len(env_fns), limit)
            self.collect(len(env_fns))
        except BaseException:
            self.close()
            raise

    def _spawn(self, context: Any, start: int, env_fns: Sequence[EnvFn]) -> None:
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        self._lines.append(ours)
        inherited = ours if context.get_start_method() == "fork" else None
        arguments = theirs, inherited, start, CloudpickleWrapper(env_fns)  # type: ignore[arg-type]
        with theirs:
            process = context.Process(target=serve, args=arguments, name="operant-worker", daemon=True)
            process.start()
        self.waiting[len(self.processes)] = None
        self.processes.append(process)
        self._poll.register(ours, select.POLLIN)

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def close(self) -> None:
        self._finalizer()

    def _died(self, k: int) -> WorkerError:
        process, rows = self.processes[k], self.rows[k]
        process.join(1)
        code = process.exitcode
        how = "stopped answering" if code is None else f"exited with status {code}"
        if code is not None and code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return WorkerError(
            f"worker {k} (process {process.pid}, environments {rows[0]} to {rows[-1]}) {how}. "
            "The batch has been closed; make a new one."
        )

    def start(self, groups: Sequence[int], method: str, *arguments: Any) -> None:
        if os.getpid() != self._owner:
            raise WorkerError(f"these workers belong to process {self._owner}. Call emulate in the process that steps.")
        message = bytes(arguments) if method == "step" else encode((method, arguments))
        try:
            for k in groups:
                self.waiting[k] = None
                try:
                    self._lines[k].sendall(message)
                except ConnectionError:
                    raise self._died(k) from None
        except BaseException:
            self.close()
            raise

    def _read(self, k: int) -> bytes | None:
        line = self._lines[k]

        def receive(size: int) -> bytes:
            watch = select.poll()
            watch.register(line, select.POLLIN)
            while not watch.poll(1000 * _PATIENCE):
                if not self.processes[k].is_alive():
                    raise EOFError
            return line.recv(size)

        try:
            if tag := line.recv(1):
                return None if tag[0] == NOTHING else read_body(receive)
        except (ConnectionError, EOFError):
            pass
        raise self._died(k)

    def _gather(self, count: int | None) -> dict[int, bytes | None]:
        bodies: dict[int, bytes | None] = {}
        missing = count or 1
        while missing > 0:
            ready = [self._by_descriptor[descriptor] for descriptor, _ in self._poll.poll(1000 * _PATIENCE)]
            # An environment's own child can hold a dead worker's socket open.
            for k in () if ready else self.waiting:
                if not self.processes[k].is_alive():
                    raise self._died(k)
            for k in ready:
                if k not in self.waiting:  # an idle worker speaks only by hanging up
                    raise self._died(k)
            for k in [k for k in self.waiting if k in ready]:
                if missing > 0 or count is None:
                    bodies[k] = self._read(k)
                    missing -= len(self.rows[k])
                    del self.waiting[k]
        return bodies

    def collect(self, count: int | None) -> dict[int, Any]:
        """Answers by group, for ``count`` environments or just over. With ``None``, for all that are ready."""
        try:
            bodies = self._gather(count)
        except BaseException:
            self.close()
            raise
        replies = {k: body and pickle.loads(body) for k, body in sorted(bodies.items())}
        for reply in replies.values():
            if isinstance(reply, RemoteError):
                raise reply.rebuild()
        return replies
