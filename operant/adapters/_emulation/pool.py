"""Hands calls to groups of environments, in this process or in workers, and collects their replies."""

from __future__ import annotations

import contextlib
import itertools
import mmap
import multiprocessing
import os
import pickle
import select
import signal
import socket
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from typing import IO, Any, TypeAlias

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from operant._utils.machine import usable_memory
from operant.adapters._emulation.buffers import EnvSignature, SharedBuffers
from operant.adapters._emulation.group import EnvGroup
from operant.adapters._emulation.worker import MEMORY, NOTHING, RemoteError, encode, read_body, worker_main
from operant.engine import BatchError, TooLargeError

EnvFn: TypeAlias = Callable[[], Any]

_POLL_SECONDS = 0.25  # between checks that a silent worker is alive
_CLOSE_SECONDS = 3.0  # for the workers to close their environments


class WorkerError(BatchError, RuntimeError):
    """A worker process has died. The environment that it belonged to is now closed."""


def _buffers_for(signatures: Sequence[EnvSignature]) -> SharedBuffers:
    buffers = SharedBuffers(EnvSignature.common(signatures), len(signatures))
    if 2 * buffers.nbytes > usable_memory():
        raise TooLargeError(
            f"{len(signatures):,} environments need {2 * buffers.nbytes:,} bytes, but there are {usable_memory():,}"
        )
    return buffers


class LocalPool:
    """One group, in this process.

    Attributes
    ----------
    rows : list of range
        The environments of each group.
    pending : dict
        Its keys are the groups that have been given a call and not been collected, oldest first.
    """

    closed = False

    def __init__(self, env_fns: Sequence[EnvFn], max_episode_steps: int | None) -> None:
        self.rows = [range(len(env_fns))]
        self.pending: dict[int, Any] = {}
        self._group = EnvGroup(0)
        try:
            self.buffers = _buffers_for(self._group.build(env_fns))
            self.buffers.attach(np.zeros(self.buffers.nbytes, np.uint8))
            self._group.attach(self.buffers, max_episode_steps)
        except BaseException:
            self.close()
            raise

    def submit(self, groups: Sequence[int], method: str, *arguments: object) -> None:
        """Have these groups run a method of ``EnvGroup``."""
        self.pending[0] = getattr(self._group, method)(*arguments)

    def collect(self, count: int | None) -> dict[int, Any]:
        return {0: self.pending.pop(0)}

    def close(self) -> None:
        self.closed = True
        self._group.close()


def _anonymous_file(size: int) -> IO[bytes]:
    """Memory without a name, which therefore goes with the last process that uses it."""
    file = open(os.memfd_create("operant"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(size)
    return file


def _shut_down(owner: int, connections: list[socket.socket], processes: list[BaseProcess]) -> None:
    if os.getpid() != owner:  # a forked copy of the parent
        return
    try:
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # unlike close, it works whoever else has inherited the socket
            connection.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for process in processes:
            process.join(max(0.0, deadline - time.monotonic()))
    finally:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


class WorkerPool:
    """As ``LocalPool``, with a process for each group. Whatever interrupts an exchange closes the pool."""

    def __init__(
        self, env_fns: Sequence[EnvFn], max_episode_steps: int | None, workers: int, start_method: str | None
    ) -> None:
        edges = [len(env_fns) * k // workers for k in range(workers + 1)]
        self.rows = list(itertools.starmap(range, itertools.pairwise(edges)))
        self.pending: dict[int, None] = {}
        self.processes: list[BaseProcess] = []
        self._connections: list[socket.socket] = []
        self._poll = select.poll()
        self._owner = os.getpid()
        self._finalizer = weakref.finalize(self, _shut_down, self._owner, self._connections, self.processes)
        try:
            for rows in self.rows:
                self._spawn(start_method, rows.start, env_fns[rows.start : rows.stop])
            self._by_descriptor = {connection.fileno(): k for k, connection in enumerate(self._connections)}
            self.buffers = _buffers_for(list(itertools.chain(*self.collect(len(env_fns)).values())))
            with _anonymous_file(self.buffers.nbytes) as file:
                self.buffers.attach(mmap.mmap(file.fileno(), self.buffers.nbytes))
                for connection in self._connections:
                    socket.send_fds(connection, [bytes([MEMORY])], [file.fileno()])
            self.submit(range(workers), "attach", self.buffers.signature, len(env_fns), max_episode_steps)
            self.collect(len(env_fns))
        except BaseException:
            self.close()
            raise

    def _spawn(self, start_method: str | None, start: int, env_fns: Sequence[EnvFn]) -> None:
        context: Any = multiprocessing.get_context(start_method)
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        self._connections.append(ours)
        inherited = ours if context.get_start_method() == "fork" else None
        arguments = theirs, inherited, start, CloudpickleWrapper(env_fns)  # type: ignore[arg-type]
        with theirs:
            process = context.Process(target=worker_main, args=arguments, name="operant-worker", daemon=True)
            process.start()
        self.pending[len(self.processes)] = None
        self.processes.append(process)
        self._poll.register(ours, select.POLLIN)

    @property
    def closed(self) -> bool:
        return not self._finalizer.alive

    def close(self) -> None:
        self._finalizer()

    def _worker_error(self, k: int) -> WorkerError:
        process, rows = self.processes[k], self.rows[k]
        process.join(1)
        code = process.exitcode
        if code is None:
            how = "stopped answering"
        elif code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        else:
            how = f"exited with status {code}"
        return WorkerError(
            f"worker {k} (process {process.pid}, environments {rows[0]} to {rows[-1]}) {how}. "
            "The batch has been closed; make a new one."
        )

    def submit(self, groups: Sequence[int], method: str, *arguments: Any) -> None:
        if os.getpid() != self._owner:
            raise WorkerError(f"these workers belong to process {self._owner}. Call emulate in the process that steps.")
        message = bytes(arguments) if method == "step" else encode((method, arguments))
        try:
            for k in groups:
                self.pending[k] = None
                try:
                    self._connections[k].sendall(message)
                except ConnectionError:
                    raise self._worker_error(k) from None
        except BaseException:
            self.close()
            raise

    def _read(self, k: int) -> bytes | None:
        connection = self._connections[k]

        def receive(size: int) -> bytes:
            watch = select.poll()
            watch.register(connection, select.POLLIN)
            while not watch.poll(1000 * _POLL_SECONDS):
                if not self.processes[k].is_alive():
                    raise EOFError
            return connection.recv(size)

        try:
            if tag := connection.recv(1):
                return None if tag[0] == NOTHING else read_body(receive)
        except (ConnectionError, EOFError):
            pass
        raise self._worker_error(k)

    def _gather(self, count: int | None) -> dict[int, bytes | None]:
        bodies: dict[int, bytes | None] = {}
        missing = count or 1
        while missing > 0:
            ready = [self._by_descriptor[descriptor] for descriptor, _ in self._poll.poll(1000 * _POLL_SECONDS)]
            if not ready:  # an environment's own child can hold a dead worker's socket open
                for k in self.pending:
                    if not self.processes[k].is_alive():
                        raise self._worker_error(k)
            for k in ready:
                if k not in self.pending:  # an idle worker speaks only by hanging up
                    raise self._worker_error(k)
            for k in [k for k in self.pending if k in ready]:
                if missing > 0 or count is None:
                    bodies[k] = self._read(k)
                    missing -= len(self.rows[k])
                    del self.pending[k]
        return bodies

    def collect(self, count: int | None) -> dict[int, Any]:
        """Replies by group, for ``count`` environments or just over. With ``None``, for all that are ready."""
        try:
            bodies = self._gather(count)
        except BaseException:
            self.close()
            raise
        replies = {k: None if body is None else pickle.loads(body) for k, body in sorted(bodies.items())}
        for reply in replies.values():
            if isinstance(reply, RemoteError):
                raise reply.rebuild()
        return replies
