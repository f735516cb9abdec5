"""Makes ``copy.deepcopy`` of a single environment cheap enough for a tree search.

Building an engine takes a millisecond or more, and moving one world in or out of it a few microseconds. So a copy
starts as its world's bytes, and all copies of one environment take turns on one spare engine. A copy gets an engine
of its own when its ``engine`` is asked for, when the spare is in use, or once it has had many turns.
"""

from __future__ import annotations

import copy
import sys
import threading
import weakref
from typing import Any, NamedTuple

from operant.engine import BatchedEngine
from operant.engine.internal import RawState, RawWorld, is_raw, scheduler_of
from operant.vector._backend import EngineBackend

_MAX_TURNS = 256  # which cost about as much as an engine


class Parked(NamedTuple):
    """A world that no engine holds."""

    world: RawWorld
    first_seeds: Any
    seeds: Any


def can_park(backend: EngineBackend) -> bool:
    """Not if anything else holds the engine, since a copy of that and of the environment must stay connected."""
    return not backend.batched and sys.getrefcount(backend.engine) == 2 and is_raw(scheduler_of(backend.engine))


def park(backend: EngineBackend) -> Parked:
    seeds = None if backend.seeds is None else backend.seeds.copy()
    return Parked(_raw_state(backend).save(), backend.first_seeds, seeds)


def _load(backend: EngineBackend, parked: Parked) -> None:
    _raw_state(backend).load(parked.world)
    backend.first_seeds, backend.seeds = parked.first_seeds, None if parked.seeds is None else parked.seeds.copy()


def _raw_state(backend: EngineBackend) -> RawState:
    if backend.raw_state is None:
        backend.raw_state = RawState(scheduler_of(backend.engine))
    return backend.raw_state


class Lender:
    """Keeps the spare engine of one environment's copies."""

    def __init__(self, original: EngineBackend) -> None:
        self._stored, self._by_agent = copy.deepcopy(original.engine.__getstate__()), original.by_agent
        self._lock = threading.RLock()
        self._spare: EngineBackend | None = None
        self._holder: weakref.ref[Any] | None = None  # the copy whose world is in the spare

    def wake(self, env: Any) -> EngineBackend:
        """Put a parked copy's world into an engine."""
        with self._lock:
            if (backend := env._backend) is not None:  # another thread was only looking at it
                return backend
            env._turns += 1
            if env._turns > _MAX_TURNS or not self._vacate():
                backend = self._build()
                _load(backend, env._parked)
            else:
                backend = self._spare = self._spare or self._build()
                _load(backend, env._parked)
                self._holder = weakref.ref(env)
            env._backend = backend
            return backend

    def give_up(self, backend: EngineBackend) -> None:
        """Leave this engine to the copy that has it."""
        with self._lock:
            if backend is self._spare:
                self._spare = self._holder = None

    def _vacate(self) -> bool:
        """Park the spare's world, unless some call is using it."""
        if self._spare is None:
            return True
        holder = None if self._holder is None else self._holder()
        if holder is None:
            return sys.getrefcount(self._spare) == 2
        try:
            holder._backend = None  # first, so that no other thread can start a call on it
            if sys.getrefcount(self._spare) == 2:
                holder._parked, self._holder = park(self._spare), None
        finally:
            if self._holder is not None:
                holder._backend = self._spare
        return self._holder is None

    def _build(self) -> EngineBackend:
        engine = BatchedEngine.__new__(BatchedEngine)
        engine.__setstate__(copy.deepcopy(self._stored))
        return EngineBackend(engine, None, copy=True, batched=False, by_agent=self._by_agent)
