"""Decides when each episode asks its model for a plan, and hands out one action a step."""

from __future__ import annotations

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant.engine._layout import action_bounds
from operant.evaluation._inference.context import PredictContexts, Seat
from operant.evaluation._inference.predictor import Plans, Predictor
from operant.evaluation._result.telemetry import Stopwatch
from operant.evaluation._trees import objects, rebuild, space_tree, take

Rows = NDArray[np.intp]


class Store:
    """An array for each leaf of an action space. It widens its dtype rather than round what a model gave."""

    def __init__(self, spaces: list[Any], *axes: int) -> None:
        self.arrays = []
        for space in spaces:
            self.arrays.append(np.zeros((*axes, *space.shape), space.dtype))
            if (bounds := action_bounds(space)) and bounds[0].any():  # idle worlds need valid actions too
                self.arrays[-1][...] = bounds[0].reshape(space.shape)

    def put(self, where: Any, values: list[NDArray[Any]]) -> None:
        for k, value in enumerate(values):
            array = self.arrays[k]
            if value.dtype != array.dtype and not np.can_cast(value.dtype, array.dtype):
                array = self.arrays[k] = array.astype(np.result_type(array, value))
            array[where] = value


class Planner:
    """One agent's plans, asked for afresh on every step."""

    def __init__(self, predictor: Predictor, seat: Seat, episode: NDArray[np.int64], seed: NDArray[np.int64]) -> None:
        """``episode`` and ``seed`` are the runner's own arrays of what each world is playing."""
        self._predictor, self._seat, self._episode, self._seed = predictor, seat, episode, seed
        self._count, self._tree = len(episode), space_tree(seat.action_space)
        self._actions = Store(predictor.spaces, self._count)
        self._plans = np.zeros(self._count, np.int64)
        self._states = np.empty(self._count, object) if predictor.method.takes_context else None

    def begin(self, rows: Rows) -> None:
        if self._states is not None:
            self._plans[rows], self._states[rows] = 0, objects([{} for _ in range(len(rows))])

    def end(self, rows: Rows) -> None:
        if self._states is not None:
            self._states[rows] = None

    def position(self, world: int) -> tuple[int, int]:
        """How many actions of its chunk this world has played, and how many there are."""
        return 1, 1

    def _contexts(self, rows: Rows) -> PredictContexts | None:
        if self._states is None:
            return None
        plans = self._plans[rows]
        self._plans[rows] = plans + 1
        return PredictContexts(self._seat, self._episode[rows], self._seed[rows], plans, self._states[rows])

    def act(self, observations: Any, rows: Rows) -> Any:
        """The whole batch's actions, which are new in ``rows``. The next call overwrites them."""
        if len(rows):
            self._choose(observations, rows)
        return rebuild(self._tree, self._actions.arrays)

    def _where(self, rows: Rows) -> Any:
        """An index for these rows, which is far faster if it can be a slice."""
        return slice(None) if len(rows) == self._count else rows

    def _choose(self, observations: Any, rows: Rows) -> None:
        own = observations if len(rows) == self._count else take(observations, rows)
        plans = self._predictor(own, self._contexts(rows), len(rows))
        self._actions.put(self._where(rows), [array[0] for array in plans.actions])


class ChunkPlanner(Planner):
    """Plays each plan out before it asks for the next.

    The queues are one ring, ``[batch step % horizon, world]``, so that a step's actions lie together
    however the worlds' chunks are staggered.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._horizon, self._clock = self._predictor.horizon, 0
        self._queue = Store(self._predictor.spaces, self._horizon, self._count)
        self._first, self._stop = np.zeros((2, self._count), np.int64)  # the batch steps that each chunk covers

    def begin(self, rows: Rows) -> None:
        self._first[rows] = self._stop[rows] = self._clock
        super().begin(rows)

    def position(self, world: int) -> tuple[int, int]:
        length = int(self._stop[world] - self._first[world])
        return min(self._clock - int(self._first[world]), length), length

    def act(self, observations: Any, rows: Rows) -> Any:
        actions = super().act(observations, rows)
        self._clock += 1
        return actions

    def _enqueue(self, rows: Rows, plans: Plans) -> None:
        slots = (self._clock + np.arange(len(plans.actions[0]))) % self._horizon
        where = self._where(rows)
        self._queue.put((slots if isinstance(where, slice) else slots[:, None], where), plans.actions)
        self._first[where], self._stop[where] = self._clock, self._clock + plans.lengths

    def _refill(self, observations: Any, rows: Rows) -> None:
        self._enqueue(rows, self._predictor(take(observations, rows), self._contexts(rows), len(rows)))

    def _choose(self, observations: Any, rows: Rows) -> None:
        where = self._where(rows)
        if len(empty := rows[self._stop[where] <= self._clock]):
            self._refill(observations, empty)
        self._actions.put(where, [array[self._clock % self._horizon][where] for array in self._queue.arrays])


class Prefetcher:
    """The one thread on which every model of a run predicts, in the order of asking."""

    def __init__(self, waits: Stopwatch) -> None:
        self._pool = ThreadPoolExecutor(1, "operant-prefetch")
        self._waits = waits
        self._last: Future[Plans] | None = None

    def submit(self, predictor: Predictor, *arguments: Any) -> Future[Plans]:
        started, idle = threading.Event(), self._last is None or self._last.done()

        def predict() -> Plans:
            started.set()
            return predictor(*arguments)

        self._last = self._pool.submit(predict)
        if idle:  # hand over the GIL now: Python would otherwise let the thread wait 5 ms for it
            started.wait()
        return self._last

    def result(self, future: Future[Plans]) -> Plans:
        began = time.perf_counter()
        plans = future.result()
        self._waits.add(time.perf_counter() - began)
        return plans

    def rest(self) -> None:
        """Wait until no model is predicting."""
        if self._last is not None:
            self._last.exception()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class PrefetchPlanner(ChunkPlanner):
    """Asks for the next plan while the last ``lead`` actions of this one are played."""

    def __init__(self, lead: int, prefetcher: Prefetcher, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._lead, self._prefetcher = min(lead, self._horizon), prefetcher
        self._next = Store(self._predictor.spaces, self._horizon, self._count)
        self._next_length = np.zeros(self._count, np.intp)
        self._requests: deque[tuple[int, Rows, Future[Plans]]] = deque()
        self._asked = 0
        self._ticket = np.zeros(self._count, np.int64)  # the request that holds a world's next plan, or 0
        self._ask_due = 0  # no world needs to ask before this batch step

    def _ask(self, observations: Any, rows: Rows) -> None:
        if len(rows):
            future = self._prefetcher.submit(self._predictor, take(observations, rows), self._contexts(rows), len(rows))
            self._ticket[rows] = self._asked = self._asked + 1
            self._requests.append((self._asked, rows, future))

    def _collect(self, rows: Rows) -> None:
        """Wait for these worlds' next plans, which uses up their tickets."""
        last = self._ticket[rows].max()
        while self._requests and self._requests[0][0] <= last:
            _, asked, future = self._requests.popleft()
            plans = self._prefetcher.result(future)
            self._next.put((slice(len(plans.actions[0])), self._where(asked)), plans.actions)
            self._next_length[asked] = plans.lengths
        self._ticket[rows] = 0

    def end(self, rows: Rows) -> None:
        self._collect(rows)
        super().end(rows)

    def _refill(self, observations: Any, rows: Rows) -> None:
        self._ask_due = self._clock
        self._ask(observations, rows[self._ticket[rows] == 0])
        if self._requests and np.array_equal(self._requests[0][1], rows):  # the model is idle meanwhile, so save a copy
            self._ticket[rows] = 0
            self._enqueue(rows, self._prefetcher.result(self._requests.popleft()[2]))
            return
        self._collect(rows)
        self._enqueue(
            rows, Plans([array[:, self._where(rows)] for array in self._next.arrays], self._next_length[rows])
        )

    def _choose(self, observations: Any, rows: Rows) -> None:
        super()._choose(observations, rows)
        if self._clock >= self._ask_due:
            where, stop = self._where(rows), self._clock + 1 + self._lead
            self._ask(observations, rows[(self._stop[where] <= stop) & (self._ticket[where] == 0)])
            unasked = self._stop[self._ticket == 0]
            self._ask_due = int(unasked.min()) - 1 - self._lead if len(unasked) else self._clock + self._horizon
