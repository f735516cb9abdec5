"""Ray tasks that outlive their nodes, and never wait for ever.

Ray runs a task again when its worker's connection closes. It does not when a node falls silent, even after it has
declared that node dead, and it keeps a task waiting that no node is left to run.
"""

from __future__ import annotations

import collections
import importlib
import math
import os
import pickle
import secrets
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from operant._version import __version__

_RETRIES = 5  # of a task whose worker or node was lost. Not for ever, since the task itself may be what kills it.
_WATCH_PERIOD_S = 1
_WAIT = "OPERANT_RAY_WAIT"
_FIRST_WAIT_S = 600  # for a cluster that has no CPUs yet, since an autoscaler takes minutes to start a node
_LATER_WAIT_S = 30  # for one that has lost them all


@dataclass(frozen=True)
class Finished:
    index: int
    value: Any = None
    error: Exception | None = None  # why the function did not return
    node: str | None = None  # the address of the one that ran it, if the cluster has several


def chosen_wait() -> float | None:
    """The seconds that the user allows a cluster to be without CPUs."""
    if not (text := os.environ.get(_WAIT)):
        return None
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ValueError(f"{_WAIT} must be a number of seconds, 0 or more, or inf, but is {text!r:.80}")
    return seconds


def _entry_point(function: bytes, version: str) -> Callable[..., tuple[Any, Exception | None, str]]:
    """What a worker runs. It is pickled by value and names nothing of ours, so it also runs where Operant does not."""

    def operant_task(key: bytes, *arguments: Any) -> tuple[Any, Exception | None, str]:
        ray, store = importlib.import_module("ray"), importlib.import_module("ray.experimental.internal_kv")
        node = ray.util.get_node_ip_address()
        try:
            found = importlib.import_module("operant._version").__version__
            fault = None if found == version else f"has {found}"
        except Exception as cause:
            fault = f"cannot import it: {cause}"
        if fault is not None:
            return None, ImportError(f"every Ray node needs Operant {version}, but {node} {fault}"), node
        store._internal_kv_put(key, ray.get_runtime_context().get_node_id())
        try:
            return pickle.loads(function)(*arguments), None, node
        finally:
            # It blocks if a signal has ended a local Ray's head, and the result must then leave before the node ends.
            deleting = threading.Thread(target=store._internal_kv_del, args=[key], daemon=True)
            deleting.start()
            deleting.join(0.02)

    return operant_task


class RayTasks:
    """Calls of one of our functions, each with an index. ``options`` are for ``ray.remote``.

    Each reserves ``cpus`` CPUs, or those of the largest node if it has fewer.
    """

    def __init__(self, ray: ModuleType, function: Callable[..., Any], cpus: int, **options: Any) -> None:
        self._ray, self._wanted = ray, cpus
        self._remote = ray.remote(max_retries=_RETRIES, **options)(_entry_point(pickle.dumps(function), __version__))
        # While a task runs, the cluster's key-value store says which node it is on.
        self._store = importlib.import_module("ray.experimental.internal_kv")
        self._prefix = f"operant/{secrets.token_hex(8)}/".encode()
        self._pending: dict[Any, int] = {}
        self._arguments: dict[int, tuple[Any, ...]] = {}
        self._losses = collections.Counter[int]()
        self._had_cpus = False
        self._idle_since: float | None = None
        self._read_nodes()

    @property
    def slots(self) -> int:
        """How many can run at once."""
        return sum(cpus // self._share for cpus in self._alive.values())

    @property
    def pending(self) -> list[int]:
        return list(self._arguments)

    def submit(self, index: int, *arguments: Any) -> None:
        self._arguments[index] = arguments
        self._pending[self._remote.options(num_cpus=self._share).remote(self._key(index), *arguments)] = index

    def wait(self, seconds: float) -> list[Finished]:
        """Those that end within this time."""
        return [self._take(reference) for reference in self._ready(seconds)]

    def watch_nodes(self) -> list[Finished]:
        """Submit again what a lost node held, and return those that are given up. Call it before each ``wait``.

        It asks the head, and blocks if that is gone. So do not call it after a signal, which may end a local Ray.

        Raises
        ------
        ConnectionError
            Once the cluster has had no CPUs for too long.
        """
        if time.monotonic() < self._watch_due:
            return []
        dead, share = self._dead, self._share
        self._read_nodes()
        self._check_cpus()
        return [] if self._dead <= dead and self._share == share else self._resubmit()

    def cancel(self, indices: set[int]) -> None:
        for reference, index in list(self._pending.items()):
            if index in indices:
                self._ray.cancel(reference, force=True)
                del self._pending[reference], self._arguments[index]

    def close(self) -> None:
        self.cancel(set(self._arguments))

    def _key(self, index: int) -> bytes:
        return b"%s%d" % (self._prefix, index)

    def _ready(self, seconds: float) -> list[Any]:
        return self._ray.wait(list(self._pending), num_returns=len(self._pending), timeout=seconds)[0]

    def _take(self, reference: Any) -> Finished:
        index = self._pending.pop(reference)
        del self._arguments[index]
        try:
            value, error, node = self._ray.get(reference)
        except self._ray.exceptions.RayError as failure:
            return Finished(index, error=failure)
        return Finished(index, value, error, node if len(self._alive) + len(self._dead) > 1 else None)

    def _read_nodes(self) -> None:
        nodes = self._ray.nodes()
        self._alive = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]}
        self._dead = {node["NodeID"] for node in nodes if not node["Alive"]}
        self._share = min(self._wanted, max([1, *self._alive.values()]))  # a task that fits no node would wait for ever
        self._had_cpus |= self.slots > 0
        self._watch_due = time.monotonic() + _WATCH_PERIOD_S

    def _resubmit(self) -> list[Finished]:
        """Also those that are not running, since they may have been on their way to or from a dead node."""
        nodes = {key: self._store._internal_kv_get(key) for key in self._store._internal_kv_list(self._prefix)}
        ready, again = {self._pending[reference] for reference in self._ready(0)}, {}
        for index, arguments in self._arguments.items():
            node = nodes.get(self._key(index))
            if index in ready or (node and node.decode() not in self._dead):
                continue
            if node:
                self._store._internal_kv_del(self._key(index))
                self._losses[index] += 1
            again[index] = arguments
        self.cancel(set(again))
        given_up = []
        for index, arguments in again.items():
            if self._losses[index] <= _RETRIES:
                self.submit(index, *arguments)
            else:
                error = ConnectionError(f"{self._losses[index]} Ray nodes in turn were lost while running one task")
                given_up.append(Finished(index, error=error))
        return given_up

    def _check_cpus(self) -> None:
        if self.slots:
            self._idle_since = None
            return
        if (limit := chosen_wait()) is None:
            limit = _LATER_WAIT_S if self._had_cpus else _FIRST_WAIT_S
        state = "has lost every node that had CPUs" if self._had_cpus else "has no node with CPUs"
        if self._idle_since is None:
            self._idle_since = time.monotonic()
            warnings.warn(f"the Ray cluster {state}. Waiting up to {limit:g} s for one to join.", stacklevel=1)
        elif time.monotonic() - self._idle_since >= limit:
            raise ConnectionError(f"the Ray cluster {state}, and none joined in {limit:g} s. {_WAIT} sets that time.")
