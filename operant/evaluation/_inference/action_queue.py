"""Decides when each episode asks its model for a chunk of actions, and hands out one action a step."""

from __future__ import annotations

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.spaces import idle_action, space_tree
from operant._utils.trees import leaves, tree_map, unflatten
from operant.evaluation._inference.batches import Rows, take
from operant.evaluation._inference.bound import Actor
from operant.evaluation._inference.context import ContextSource, PredictContexts
from operant.evaluation._inference.predictor import Chunks, Predictor
from operant.evaluation._result.telemetry import LatencyHistogram
from operant.learning.internal import BoundPolicy

if TYPE_CHECKING:
    from operant.planning.internal import EpisodePlayer

Index = slice | Rows


class ActionBuffer:
    """An array for each leaf of an action space. It widens its dtype rather than round what a model gave."""

    def __init__(self, spaces: list[Space[Any]], *axes: int) -> None:
        self.arrays: list[NDArray[Any]] = []
        for space in spaces:
            array = np.zeros((*axes, *(space.shape or ())), space.dtype)
            if (idle := idle_action(space)).any():  # idle worlds need valid actions too
                array[...] = idle
            self.arrays.append(array)

    def put(self, where: Index | tuple[Index, Index], values: list[NDArray[Any]]) -> None:
        for k, value in enumerate(values):
            array = self.arrays[k]
            if value.dtype != array.dtype and not np.can_cast(value.dtype, array.dtype):
                array = self.arrays[k] = array.astype(np.result_type(array, value))
            array[where] = value


class ActionQueue:
    """One agent's next action in each world. This queue holds a single step, so it asks the model on every step."""

    def __init__(self, predictor: Predictor, contexts: ContextSource) -> None:
        self._predictor, self._contexts = predictor, contexts
        self._count, self._tree = contexts.num_worlds, space_tree(contexts.slot.action_space)
        self._actions = ActionBuffer(predictor.spaces, self._count)

    def begin(self, rows: Rows) -> None:
        self._contexts.begin(rows)

    def end(self, rows: Rows) -> None:
        self._contexts.end(rows)

    def position(self, world: int) -> tuple[int, int]:
        """How many actions of its chunk this world has played, and how many there are."""
        return 1, 1

    def act(self, observations: Any, rows: Rows) -> Any:
        """The whole batch's actions, which are new in ``rows``. The next call overwrites them."""
        if len(rows):
            self._choose(observations, rows)
        return unflatten(self._tree, self._actions.arrays)

    def _where(self, rows: Rows) -> Index:
        """An index for these rows, which is far faster if it can be a slice."""
        return slice(None) if len(rows) == self._count else rows

    def _put(self, rows: Rows, actions: Any) -> None:
        """Keep actions that are nested like the space."""
        self._actions.put(self._where(rows), leaves(tree_map(lambda _, leaf: leaf, self._tree, actions)))

    def _choose(self, observations: Any, rows: Rows) -> None:
        own = observations if len(rows) == self._count else take(observations, rows)
        self._actions.put(self._where(rows), self._predictor.next_actions(own, self._contexts.next(rows), len(rows)))


class PolicyQueue(ActionQueue):
    """Asks an ``operant.Policy`` on every step, with the worlds' action masks."""

    def __init__(
        self, predictor: Predictor, contexts: ContextSource, policy: BoundPolicy, latency: LatencyHistogram
    ) -> None:
        super().__init__(predictor, contexts)
        self._policy, self._latency = policy, latency

    def begin(self, rows: Rows) -> None:
        self._policy.begin(rows)

    def _choose(self, observations: Any, rows: Rows) -> None:
        began = time.perf_counter()
        actions = self._policy.act(observations if len(rows) == self._count else take(observations, rows), rows)
        self._put(rows, actions)
        self._latency.add(time.perf_counter() - began)


class ActorQueue(ActionQueue):
    """Asks a policy that reads the kernel on every step."""

    def __init__(self, predictor: Predictor, contexts: ContextSource, actor: Actor, latency: LatencyHistogram) -> None:
        super().__init__(predictor, contexts)
        self._actor, self._latency, self._is_first = actor, latency, np.zeros(self._count, bool)

    def begin(self, rows: Rows) -> None:
        self._is_first[rows] = True

    def _choose(self, observations: Any, rows: Rows) -> None:
        began = time.perf_counter()
        self._put(rows, self._actor(rows, self._is_first[rows]))
        self._is_first[rows] = False
        self._latency.add(time.perf_counter() - began)


class PlannerQueue(ActorQueue):
    """Asks a planner on every step. ``seeds`` holds that of each world's episode."""

    def __init__(
        self,
        predictor: Predictor,
        contexts: ContextSource,
        player: EpisodePlayer,
        seeds: NDArray[np.int64],
        latency: LatencyHistogram,
    ) -> None:
        super().__init__(predictor, contexts, lambda rows, _: player.act(rows), latency)
        self._player, self._seeds = player, seeds

    def begin(self, rows: Rows) -> None:
        self._player.begin(rows, self._seeds[rows])


class ChunkQueue(ActionQueue):
    """Plays each chunk out before it asks for the next.

    The queues are one ring, ``[(batch step - origin) % horizon, world]``, so that a step's actions lie together
    however the worlds' chunks are staggered.
    """

    def __init__(self, predictor: Predictor, contexts: ContextSource) -> None:
        super().__init__(predictor, contexts)
        self._horizon, self._clock, self._origin = self._predictor.horizon, 0, 0
        self._next_refill_step = 0  # no world's chunk runs out before this batch step
        self._ring = ActionBuffer(self._predictor.spaces, self._horizon, self._count)
        self._first, self._stop = np.zeros((2, self._count), np.int64)  # the batch steps that each chunk covers

    def begin(self, rows: Rows) -> None:
        self._first[rows] = self._stop[rows] = self._next_refill_step = self._clock
        super().begin(rows)

    def position(self, world: int) -> tuple[int, int]:
        length = int(self._stop[world] - self._first[world])
        return min(self._clock - int(self._first[world]), length), length

    def act(self, observations: Any, rows: Rows) -> Any:
        if len(rows):
            self._plan(observations, rows)
        actions = [array[(self._clock - self._origin) % self._horizon] for array in self._ring.arrays]
        if len(rows) < self._count:  # the other worlds' rings may hold what was dropped unchecked
            self._actions.put(rows, [array[rows] for array in actions])
            actions = self._actions.arrays
        self._clock += 1
        return unflatten(self._tree, actions)

    def _own(self, observations: Any, rows: Rows) -> Any:
        """A copy of these rows."""
        return tree_map(np.copy, observations) if len(rows) == self._count else take(observations, rows)

    def _enqueue(self, rows: Rows, chunks: Chunks) -> None:
        where, pairs = self._where(rows), zip(chunks.actions, self._ring.arrays, strict=True)
        if all(new.shape == old.shape and new.dtype == old.dtype for new, old in pairs):
            # A whole ring needs no copy, during which neither the model nor the worlds would work.
            self._ring.arrays, self._origin = chunks.actions, self._clock
        else:
            slots = (self._clock - self._origin + np.arange(len(chunks.actions[0]))) % self._horizon
            self._ring.put((slots if isinstance(where, slice) else slots[:, None], where), chunks.actions)
        self._first[where], self._stop[where] = self._clock, self._clock + chunks.lengths

    def _refill(self, observations: Any, rows: Rows) -> None:
        self._enqueue(rows, self._predictor(self._own(observations, rows), self._contexts.next(rows), len(rows)))

    def _plan(self, observations: Any, rows: Rows) -> None:
        """See that each of these worlds has an action for this step."""
        is_whole = len(rows) == self._count
        if is_whole and self._clock < self._next_refill_step:
            return
        empty = rows[self._stop[self._where(rows)] <= self._clock]
        if len(empty):
            self._refill(observations, empty)
        if is_whole:
            self._next_refill_step = int(self._stop.min())


class Prefetcher:
    """The one thread on which every model of a run predicts, in the order of asking."""

    def __init__(self, waits: LatencyHistogram) -> None:
        self._pool = ThreadPoolExecutor(1, "operant-prefetch")
        self._waits = waits
        self._last: Future[Chunks] | None = None

    def submit(
        self, predictor: Predictor, observations: Any, contexts: PredictContexts | None, rows: int
    ) -> Future[Chunks]:
        started, before = threading.Event(), self._last
        idle = before is None or before.done()

        def predict() -> Chunks:
            started.set()
            if before is not None:
                before.result()  # a model that has raised is not called again
            return predictor(observations, contexts, rows)

        self._last = self._pool.submit(predict)
        if idle:  # hand over the GIL now: Python would otherwise let the thread wait 5 ms for it
            started.wait()
        return self._last

    def result(self, future: Future[Chunks]) -> Chunks:
        began = time.perf_counter()
        chunks = future.result()
        self._waits.add(time.perf_counter() - began)
        return chunks

    def wait_until_idle(self) -> None:
        """Wait until no model is predicting."""
        if self._last is not None:
            self._last.exception()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Request(NamedTuple):
    number: int
    rows: Rows
    future: Future[Chunks]


class PrefetchQueue(ChunkQueue):
    """Asks for the next chunk while the last ``lead`` actions of this one are played."""

    def __init__(self, predictor: Predictor, contexts: ContextSource, lead: int, prefetcher: Prefetcher) -> None:
        super().__init__(predictor, contexts)
        self._lead, self._prefetcher = min(lead, self._horizon), prefetcher
        self._next = ActionBuffer(self._predictor.spaces, self._horizon, self._count)
        self._next_length = np.zeros(self._count, np.intp)
        self._requests: deque[_Request] = deque()
        self._last_request = 0  # requests are numbered from 1
        self._request_of = np.zeros(self._count, np.int64)  # the request that holds a world's next chunk, or 0
        self._next_request_step = 0  # no world needs to ask before this batch step

    def _request(self, observations: Any, rows: Rows) -> None:
        if len(rows):
            future = self._prefetcher.submit(
                self._predictor, self._own(observations, rows), self._contexts.next(rows), len(rows)
            )
            self._last_request += 1
            self._request_of[self._where(rows)] = self._last_request
            self._requests.append(_Request(self._last_request, rows, future))

    def _close_requests(self, rows: Rows) -> int:
        """The number of the last request for these worlds, which may then ask again."""
        where = self._where(rows)
        last = int(self._request_of[where].max())
        self._request_of[where] = 0
        return last

    def _collect(self, last: int) -> None:
        """Wait for the requests up to this one."""
        while self._requests and self._requests[0].number <= last:
            _, asked, future = self._requests.popleft()
            chunks = self._prefetcher.result(future)
            self._next.put((slice(len(chunks.actions[0])), self._where(asked)), chunks.actions)
            self._next_length[asked] = chunks.lengths

    def end(self, rows: Rows) -> None:
        self._collect(self._close_requests(rows))
        super().end(rows)

    def _refill(self, observations: Any, rows: Rows) -> None:
        self._next_request_step = self._clock
        self._request(observations, rows[self._request_of[self._where(rows)] == 0])
        last = self._close_requests(rows)
        if self._lead >= self._horizon - 1:
            # The chunk after this one is due on this step too. Asked for now, it keeps the model from ever idling.
            self._request(observations, rows)
        if self._requests and self._requests[0].number == last and np.array_equal(self._requests[0].rows, rows):
            self._enqueue(rows, self._prefetcher.result(self._requests.popleft().future))  # saves a copy
            return
        self._collect(last)
        actions = [array.take(rows, axis=1) for array in self._next.arrays]
        self._enqueue(rows, Chunks(actions, self._next_length[rows]))

    def _plan(self, observations: Any, rows: Rows) -> None:
        super()._plan(observations, rows)
        if self._clock >= self._next_request_step:
            where, stop = self._where(rows), self._clock + 1 + self._lead
            self._request(observations, rows[(self._stop[where] <= stop) & (self._request_of[where] == 0)])
            unasked = self._stop[self._request_of == 0]
            if len(unasked):
                self._next_request_step = int(unasked.min()) - 1 - self._lead
            else:
                self._next_request_step = self._clock + self._horizon
