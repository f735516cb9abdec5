"""The stage that says how each episode has ended, and who has won."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memset

from operant.orbital._physics.stages cimport Fleet, Stage

import numpy as np

from operant.orbital._scenario.outcomes import Outcome

cdef signed char TIMEOUT = Outcome.TIMEOUT, UNRESOLVED = Outcome.UNRESOLVED
cdef signed char INVALID_IC = Outcome.INVALID_IC, INVALID_TRAJECTORY = Outcome.INVALID_TRAJECTORY


cdef bint is_finite(Fleet fleet, Py_ssize_t i) noexcept nogil:
    for v in range(fleet.count):
        for k in range(2 * fleet.half):
            if not isfinite(fleet.relative[v, k, i]):
                return False
    return True


@cython.final
cdef class Judge(Stage):
    """Writes ``outcome``, [world], and ``success``, [agent, world]. Only a world that ends costs more than a store."""

    cdef Fleet guards, bandits
    cdef const short[::1] ended
    cdef const long long[::1] step
    cdef const unsigned char[::1] ic_valid
    cdef const long long[::1] limit  # one value: the steps in an episode, or 0 if nothing here limits them
    cdef long long max_steps  # the game's own limit, which then stands in
    cdef const long long[:, ::1] events  # [caught, breached and repelled, world], if has_events
    cdef bint has_events
    cdef const signed char[::1] by_events  # the outcome for each set of events as bits, or -1
    cdef const unsigned char[:, ::1] wins  # [agent, outcome]
    cdef const unsigned char[::1] is_guard  # [agent]
    cdef double least_reward  # without which a side does not win
    cdef signed char[::1] outcome
    cdef int[:, ::1] success

    def __init__(self, guards, bandits, ended, step, ic_valid, *, limit, max_steps, events, by_events, wins, is_guard,
                 least_reward, outcome, success):
        self.guards, self.bandits, self.ended, self.step, self.ic_valid = guards, bandits, ended, step, ic_valid
        self.limit, self.max_steps, self.events, self.has_events = limit, max_steps, events, events is not None
        self.by_events, self.least_reward = np.array(by_events, np.int8), least_reward
        self.wins, self.is_guard = np.array(wins, np.uint8), np.array(is_guard, np.uint8)
        self.outcome, self.success = outcome, success

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef long long limit = self.limit[0] or self.max_steps, in_time = -1
        cdef short any_ended = 0
        memset(&self.outcome[start], UNRESOLVED, stop - start)
        for agent in range(self.success.shape[0]):
            memset(&self.success[agent, start], 0, (stop - start) * sizeof(int))
        for i in range(start, stop):
            any_ended |= self.ended[i]
        for i in range(start, stop):
            in_time &= self.step[i] - limit  # negative as long as each is
        if any_ended or in_time >= 0:
            for i in range(start, stop):
                if self.ended[i] or self.step[i] >= limit:
                    self.judge(i, self.step[i] >= limit)

    cdef void judge(self, Py_ssize_t i, bint is_late) noexcept nogil:
        cdef signed char outcome = -1
        cdef double reward
        if not self.ic_valid[i]:
            outcome = INVALID_IC
        elif not (is_finite(self.guards, i) and is_finite(self.bandits, i)):
            outcome = INVALID_TRAJECTORY
        elif self.has_events:
            outcome = self.by_events[(self.events[0, i] != 0) + 2 * (self.events[1, i] != 0)
                                     + 4 * (self.events[2, i] != 0)]
        if outcome < 0:
            outcome = TIMEOUT if is_late else UNRESOLVED
        self.outcome[i] = outcome
        for agent in range(self.success.shape[0]):
            reward = self.guards.reward[i] if self.is_guard[agent] else self.bandits.reward[i]
            self.success[agent, i] = self.wins[agent, outcome] and reward >= self.least_reward
