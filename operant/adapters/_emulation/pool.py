"""Hands calls to groups of environments, in this process or in workers, and collects their replies."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import mmap
import multiprocessing
import multiprocessing.util
import os
import pickle
import select
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from typing import IO, Any, TypeAlias

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from operant._utils.machine import usable_memory
from operant.adapters._emulation.buffers import EnvSignature, SharedBuffers
from operant.adapters._emulation.failures import WorkerError
from operant.adapters._emulation.group import EnvGroup
from operant.adapters._emulation.messages import MEMORY, NOTHING, PickledEntries, RemoteError, encode, read_body
from operant.adapters._emulation.starting import Inheritance, default_start_method
from operant.adapters._emulation.worker import worker_main
from operant.engine import TooLargeError

EnvFn: TypeAlias = Callable[[], Any]

_MFD_CLOEXEC = 1
_POLL_SECONDS = 0.25  # between checks that a silent worker is alive
_CLOSE_SECONDS = 3.0  # for workers to finish a call if the batch must close, and again to close their environments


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
    unsettled : bool
        Set when environments start to move, and cleared by whoever has taken in all that they did.
    closing : bool
        Set while ``close`` waits for a call.
    close_timeout : float
        How long ``close`` waits, in seconds.
    """

    has_workers = unsettled = closing = False
    close_timeout = _CLOSE_SECONDS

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
        self.unsettled = True
        self.pending[0] = getattr(self._group, method)(*arguments)

    def collect(self, count: int | None) -> dict[int, Any]:
        self.unsettled = True
        return {0: self.pending.pop(0)}

    def apply(self, function: Callable[..., Any], arguments_by_row: dict[int, tuple[object, ...]]) -> dict[int, Any]:
        return self._group.apply(function, arguments_by_row)

    def close(self) -> None:
        try:
            self._group.close()
        finally:
            if hasattr(self, "buffers"):
                self.buffers.attach(None)


def _anonymous_file(size: int) -> IO[bytes]:
    """Memory without a name, which therefore goes with the last process that uses it."""
    # From the C library, since conda's Pythons have no os.memfd_create, and a temporary file is written to disk.
    memfd_create = getattr(ctypes.CDLL(None), "memfd_create", None)
    descriptor = memfd_create(b"operant", _MFD_CLOEXEC) if memfd_create else -1
    file = open(descriptor, "r+b") if descriptor >= 0 else tempfile.TemporaryFile()  # noqa: SIM115
    file.truncate(size)
    return file


def _kill(process: BaseProcess) -> None:
    process.kill()
    if not process.daemon and process.pid:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # its children


def _shut_down(connections: list[socket.socket], processes: list[BaseProcess]) -> None:
    try:
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # unlike close, it works whoever else has inherited the socket
            connection.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for process in processes:
            while process.is_alive() and time.monotonic() < deadline:
                process.join(0.05)  # a dead worker's child can keep this from returning sooner
    finally:
        for process in processes:
            _kill(process)
        for process in processes:
            process.join()


class WorkerPool:
    """As ``LocalPool``, with a process for each group. The reply of one that has died is a ``WorkerError``."""

    has_workers = True
    unsettled = closing = False
    close_timeout = 2 * _CLOSE_SECONDS

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        max_episode_steps: int | None,
        workers: int,
        start_method: str | None,
        daemon: bool,
    ) -> None:
        edges = [len(env_fns) * k // workers for k in range(workers + 1)]
        self.rows = list(itertools.starmap(range, itertools.pairwise(edges)))
        self.pending: dict[int, None] = {}
        self.processes: list[BaseProcess] = []
        self._connections: list[socket.socket] = []
        self._poll = select.poll()
        self._owner = os.getpid()
        # Unlike weakref.finalize, it runs before multiprocessing waits for its children at exit, and never in a fork.
        arguments = self._connections, self.processes
        self._finalizer = multiprocessing.util.Finalize(self, _shut_down, arguments, exitpriority=10)
        start_method = start_method or default_start_method()
        try:
            for rows in self.rows:
                self._spawn(start_method, daemon, rows.start, env_fns[rows.start : rows.stop])
            if start_method != "fork":
                # Not as an argument of the process: multiprocessing would hang if a worker died before reading so much.
                self._send(range(workers), encode(Inheritance(start_method)))
            self._by_descriptor = {connection.fileno(): k for k, connection in enumerate(self._connections)}
            self.buffers = _buffers_for(list(itertools.chain(*self._results())))
            with _anonymous_file(self.buffers.nbytes) as file:
                self.buffers.attach(mmap.mmap(file.fileno(), self.buffers.nbytes))
                for connection in self._connections:
                    socket.send_fds(connection, [bytes([MEMORY])], [file.fileno()])
            self.submit(range(workers), "attach", self.buffers.signature, len(env_fns), max_episode_steps)
            self._results()
        except BaseException:
            self.close()
            raise

    def _spawn(self, start_method: str, daemon: bool, start: int, env_fns: Sequence[EnvFn]) -> None:
        context: Any = multiprocessing.get_context(start_method)
        ours, theirs = socket.socketpair()
        ours.setblocking(True)
        self._connections.append(ours)
        inherited = ours if start_method == "fork" else None
        arguments = theirs, inherited, start, CloudpickleWrapper(env_fns)  # type: ignore[arg-type]
        with theirs:
            process = context.Process(target=worker_main, args=arguments, name="operant-worker", daemon=daemon)
            process.start()
        self.pending[len(self.processes)] = None
        self.processes.append(process)
        self._poll.register(ours, select.POLLIN)

    def close(self) -> None:
        self._finalizer()
        if hasattr(self, "buffers"):
            self.buffers.attach(None)

    def _lose(self, k: int, how: str | None = None) -> WorkerError:
        process, rows = self.processes[k], self.rows[k]
        self._poll.unregister(self._connections[k])
        if how is None:
            process.join(1)
            code = process.exitcode
            if code is None:
                how = "stopped answering"
            elif code < 0:
                how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
            else:
                how = f"exited with status {code}"
        _kill(process)
        error = WorkerError(
            f"worker {k} (process {process.pid}, environments {rows[0]} to {rows[-1]}) {how}. "
            "The batch has been closed; make a new one."
        )
        error.worlds = tuple(rows)
        return error

    def submit(self, groups: Sequence[int], method: str, *arguments: Any) -> None:
        if os.getpid() != self._owner:
            raise WorkerError(f"these workers belong to process {self._owner}. Call emulate in the process that steps.")
        message = bytes(arguments) if method == "step" else encode((method, arguments))
        self.unsettled, self._method = True, method
        self._send(groups, message)

    def _send(self, groups: Sequence[int], message: bytes) -> None:
        for k in groups:
            self.pending[k] = None
            try:  # noqa: SIM105 (suppress is slow)
                self._connections[k].sendall(message)
            except ConnectionError:  # collect finds that it has died, and the others still get their call
                pass

    def _read(self, k: int) -> bytes | WorkerError | None:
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
        return self._lose(k)

    def _gather(self, count: int | None) -> dict[int, Any]:
        """Once a worker is lost, the batch must close, so it takes the replies of all that answer in time."""
        bodies: dict[int, Any] = {}
        missing, any_lost, deadline = count or 1, False, None
        while self.pending and (missing > 0 or any_lost):
            ready = [self._by_descriptor[descriptor] for descriptor, _ in self._poll.poll(1000 * _POLL_SECONDS)]
            for k in ready:
                if k not in self.pending:  # an idle worker's socket is readable only if the worker has died
                    bodies[k], any_lost = self._lose(k), True
            for k in list(self.pending):
                if k in ready and (missing > 0 or count is None or any_lost):
                    bodies[k] = self._read(k)
                elif not ready and not self.processes[k].is_alive():  # its child can hold its socket open
                    bodies[k] = self._lose(k)
                elif not ready and deadline is not None and time.monotonic() > deadline:
                    bodies[k] = self._lose(k, "was killed, since it kept the batch from closing")
                else:
                    continue
                any_lost |= isinstance(bodies[k], WorkerError)
                missing -= len(self.rows[k])
                del self.pending[k]
            if deadline is None and (any_lost or self.closing):
                deadline = time.monotonic() + _CLOSE_SECONDS
        return bodies

    def _load_in_parts(self, k: int) -> Any:
        """The reply to a step or a reset, again, since some info in it could not be unpickled."""
        self.submit([k], "repeat")
        body = self._read(k)
        del self.pending[k]
        return pickle.loads(body) if isinstance(body, bytes) else body

    def collect(self, count: int | None) -> dict[int, Any]:
        """Replies to steps or resets by group, for ``count`` environments or just over, or for all that are ready."""
        self.unsettled = True
        replies = dict(sorted(self._gather(count).items()))
        for k, reply in replies.items():
            if isinstance(reply, bytes):
                try:
                    reply = pickle.loads(reply)
                except Exception:
                    reply = self._load_in_parts(k)
                replies[k] = reply.load() if isinstance(reply, PickledEntries) else reply
                if isinstance(reply, RemoteError):
                    self.unsettled = self._method != "reset"  # options that do not unpickle have changed nothing
                    raise reply.rebuild()
        return replies

    def _results(self) -> list[Any]:
        """What each group's method returned."""
        bodies = [body for _, body in sorted(self._gather(self.rows[-1].stop).items())]
        for body in bodies:
            if isinstance(body, WorkerError):
                raise body
        self.unsettled = False
        results = [body and pickle.loads(body) for body in bodies]
        for result in results:
            if isinstance(result, RemoteError):
                raise result.rebuild()
        return results

    def apply(self, function: Callable[..., Any], arguments_by_row: dict[int, tuple[object, ...]]) -> dict[int, Any]:
        self.submit(range(len(self.rows)), "apply", function, arguments_by_row)
        return {i: value for result in self._results() for i, value in result.items()}
