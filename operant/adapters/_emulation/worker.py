"""What runs in a worker process."""

from __future__ import annotations

import ctypes
import mmap
import multiprocessing
import os
import pickle
import random
import signal
import socket
import sys
import threading
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from operant.adapters._emulation.buffers import SharedBuffers
from operant.adapters._emulation.group import EnvGroup
from operant.adapters._emulation.messages import PICKLE, PickledEntries, RemoteError, encode, read_body
from operant.adapters._emulation.starting import Inheritance
from operant.adapters._emulation.watchdog import exit_after_parent


def _reseed_global_streams() -> None:
    """Or every worker would draw the same numbers: its parent's, or those that an imported script seeds."""
    random.seed()
    np.random.seed()
    c_library = ctypes.CDLL(None)
    for seed_function in c_library.srand, c_library.srandom, c_library.srand48:
        seed_function(ctypes.c_long(random.getrandbits(31)))
    if "torch" in sys.modules:
        sys.modules["torch"].seed()


def _init_process(parents_end: socket.socket | None) -> None:
    if parents_end is not None:
        parents_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not multiprocessing.current_process().daemon:
        os.setpgid(0, 0)  # so that its children can be ended with it
    watched = multiprocessing.parent_process().sentinel, os.getppid(), 2  # type: ignore[union-attr]
    threading.Thread(target=exit_after_parent, args=watched, daemon=True).start()
    _reseed_global_streams()
    if "torch" in sys.modules:  # its OpenMP threads did not survive a fork
        sys.modules["torch"].set_num_threads(1)


def _end_children() -> None:
    """Those that the environments have left running."""
    if os.getpgrp() == os.getpid():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGTERM)


class _Server:
    def __init__(self, start: int) -> None:
        self.group = EnvGroup(start)
        self.descriptors: list[int] = []  # of the shared memory
        self._latest: Any = None  # the reply to the latest step or reset

    def _attach(self, signature: Any, num_envs: int, max_episode_steps: int | None) -> None:
        buffers = SharedBuffers(signature, num_envs)
        buffers.attach(mmap.mmap(self.descriptors[0], buffers.nbytes))
        os.close(self.descriptors.pop())
        self.group.attach(buffers, max_episode_steps)

    def reply_to(self, call: tuple[str, Any] | bytes) -> bytes:
        """``call`` is a method's name and arguments, which may still be pickled."""
        try:
            method, arguments = pickle.loads(call) if isinstance(call, bytes) else call
            if method == "repeat":  # the parent could not unpickle it whole
                return encode(PickledEntries(self._latest))
            reply = (self._attach if method == "attach" else getattr(self.group, method))(*arguments)
            if reply is None or method not in ("step", "reset"):
                return encode(reply)
            infos, final_infos, failures = reply
            self._latest = infos, final_infos, [(row, RemoteError(error)) for row, error in failures]
            try:
                return encode(self._latest)
            except Exception:
                return encode(PickledEntries(self._latest))
        except Exception as error:
            return encode(RemoteError(error))


def worker_main(
    connection: socket.socket, parents_end: socket.socket | None, start: int, env_fns: CloudpickleWrapper
) -> None:
    """Reply to each message until the connection closes."""
    _init_process(parents_end)
    server = _Server(start)
    connection.setblocking(True)
    try:
        makers: Any = env_fns.fn
        if parents_end is None:  # it is not a fork
            connection.recv(1)
            inheritance: Inheritance = pickle.loads(read_body(connection.recv))
            inheritance.take_over()
            _reseed_global_streams()  # since it imports modules, which may seed them
            makers = [partial(inheritance.make, env_fn) for env_fn in makers]
        connection.sendall(server.reply_to(("build", [makers])))
        _, server.descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        while tag := connection.recv(1):
            connection.sendall(server.reply_to(read_body(connection.recv) if tag[0] == PICKLE else ("step", [tag[0]])))
    except (ConnectionError, EOFError):
        pass
    finally:
        try:
            server.group.close()
        finally:
            _end_children()
