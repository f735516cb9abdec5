"""What runs in a worker process, and the messages that it exchanges with its parent."""

from __future__ import annotations

import contextlib
import mmap
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from operant.adapters._emulation.buffers import SharedBuffers
from operant.adapters._emulation.group import EnvGroup
from operant.adapters._emulation.watchdog import exit_after_parent

# A message is a tag byte. A step's is its mode and its usual reply is NOTHING, so that neither is pickled.
NOTHING, PICKLE, MEMORY = 16, 17, 18


def encode(value: object) -> bytes:
    if value is None:
        return bytes([NOTHING])
    body = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return bytes([PICKLE]) + len(body).to_bytes(8, "little") + body


def read_body(receive: Callable[[int], bytes]) -> bytes:
    """The pickle that follows a PICKLE tag."""

    def exactly(size: int) -> bytes:
        parts = []
        while size:
            parts.append(receive(min(size, 1 << 20)))
            if not parts[-1]:
                raise EOFError
            size -= len(parts[-1])
        return b"".join(parts)

    return exactly(int.from_bytes(exactly(8), "little"))


class RemoteError:
    """An exception on its way to the parent. Its traceback goes as text, and not every one can be pickled."""

    def __init__(self, error: BaseException) -> None:
        self.summary = f"{type(error).__name__}: {error}"
        self.trace = f"In worker process {os.getpid()}:\n{''.join(traceback.format_exception(error)).rstrip()}"
        self.pickled = b""
        with contextlib.suppress(Exception):
            self.pickled = cloudpickle.dumps(error)

    def rebuild(self, with_trace: bool = True) -> Exception:
        error = None
        with contextlib.suppress(Exception):
            error = pickle.loads(self.pickled)
        error = error if isinstance(error, Exception) else RuntimeError(self.summary)
        if with_trace:
            error.add_note(self.trace)
        return error


def _init_process(parents_end: socket.socket | None) -> None:
    if parents_end is not None:
        parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    watched = multiprocessing.parent_process().sentinel, os.getppid(), 2  # type: ignore[union-attr]
    threading.Thread(target=exit_after_parent, args=watched, daemon=True).start()
    np.random.seed()  # or forked workers would all draw the parent's numbers
    if "torch" in sys.modules:  # its OpenMP threads did not survive a fork
        sys.modules["torch"].set_num_threads(1)


def _dispatch(group: EnvGroup, call: tuple[str, Any] | bytes, descriptors: list[int]) -> bytes:
    """The reply to a call of the group: a method's name and arguments, which may still be pickled."""
    try:
        method, arguments = pickle.loads(call) if isinstance(call, bytes) else call
        if method == "attach":
            signature, num_envs, max_episode_steps = arguments
            buffers = SharedBuffers(signature, num_envs)
            buffers.attach(mmap.mmap(descriptors[0], buffers.nbytes))
            os.close(descriptors.pop())
            arguments = buffers, max_episode_steps
        reply = getattr(group, method)(*arguments)
        if reply is not None and method in ("step", "reset"):
            infos, final_infos, failures = reply
            reply = infos, final_infos, [(row, RemoteError(error)) for row, error in failures]
        return encode(reply)
    except Exception as error:
        return encode(RemoteError(error))


def worker_main(
    connection: socket.socket, parents_end: socket.socket | None, start: int, env_fns: CloudpickleWrapper
) -> None:
    """Reply to each message until the connection closes."""
    _init_process(parents_end)
    group = EnvGroup(start)
    connection.setblocking(True)
    try:
        connection.sendall(_dispatch(group, ("build", [env_fns.fn]), []))
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)  # of the shared memory
        while tag := connection.recv(1):
            call = read_body(connection.recv) if tag[0] == PICKLE else ("step", [tag[0]])
            connection.sendall(_dispatch(group, call, descriptors))
    except (ConnectionError, EOFError):
        pass
    finally:
        group.close()
