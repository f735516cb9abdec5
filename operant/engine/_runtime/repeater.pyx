"""Joins several of a kernel's steps into one step of the batch."""

cimport cython
from libc.limits cimport LLONG_MAX
from libc.string cimport memset

from operant._utils.arrays cimport address

import numpy as np


@cython.final
cdef class Repeater:
    """Call ``begin`` and ``add`` around each of the kernel's steps, and ``finish`` after the last.

    The engine's ticks count the joined steps, and the kernel's count its own.
    """

    def __init__(self, layout):
        internals = {name: field.storage for name, field in layout.internals.items()}
        self.times = layout.wrapping.repeats
        self.limit = LLONG_MAX if layout.max_episode_steps is None else layout.max_episode_steps
        self.agents, self.pitch = internals["reward"].shape
        self.kernel_start = <long long*>address(internals["kernel_start"])
        self.reward = <float*>address(internals["reward"])
        self.terminated = <const short*>address(internals["terminated"])
        self.ended = <unsigned char*>address(internals["ended"])
        if layout.truncations is not None:
            self.truncated = <const int*>address(layout.truncations.storage)
        if "leaving" in internals:
            self.leaving = <short*>address(internals["leaving"])
            self.departed = <const unsigned char*>address(internals["departed"])
        shape = self.agents, self.pitch
        self.memory = np.zeros(shape, np.float32), np.zeros(shape, np.uint8), np.zeros(self.pitch, np.uint8)
        self.total = <float*>address(self.memory[0])
        self.left, self.stopped = <unsigned char*>address(self.memory[1]), <unsigned char*>address(self.memory[2])

    cdef void begin(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t repeat) noexcept nogil:
        cdef long long* kernel_start = self.kernel_start
        cdef const unsigned char* ended = self.ended
        cdef Py_ssize_t row
        if repeat == 0:
            memset(self.stopped + start, 0, stop - start)
            for agent in range(self.agents):
                row = agent * self.pitch
                memset(self.total + row + start, 0, (stop - start) * sizeof(float))
                if self.leaving != NULL:
                    for i in range(row + start, row + stop):
                        self.left[i] = self.departed[i]
        for i in range(start, stop):  # operant: independent
            kernel_start[i] -= ended[i] == 0

    cdef void add(self, Py_ssize_t start, Py_ssize_t stop, const char** failures) noexcept nogil:
        """Sum the rewards, and stop the worlds whose episodes are over. ``failures`` is null if there are none."""
        cdef const long long* kernel_start = self.kernel_start
        cdef const short* terminated = self.terminated
        cdef unsigned char* ended = self.ended
        cdef unsigned char* stopped = self.stopped
        cdef const unsigned char* left
        cdef float* reward
        cdef float* total
        cdef float added
        cdef long long due = -self.limit
        cdef unsigned char over
        if failures != NULL:
            for i in range(start, stop):
                if failures[i] != NULL and not ended[i]:
                    self.kernel_start[i] += 1
        for agent in range(self.agents):
            reward, total = self.reward + agent * self.pitch, self.total + agent * self.pitch
            left = self.left + agent * self.pitch
            for i in range(start, stop):  # operant: independent
                added = total[i] + reward[i]
                total[i] = total[i] if ended[i] | left[i] else added
                reward[i] = 0
        if self.leaving != NULL:
            self.add_departures(start, stop)
        if self.truncated != NULL:
            for i in range(start, stop):
                stopped[i] |= (ended[i] == 0) & (self.truncated[i] != 0)
        for i in range(start, stop):  # operant: independent
            over = (ended[i] == 0) & (stopped[i] | (terminated[i] != 0) | (kernel_start[i] <= due))
            stopped[i] |= over
            ended[i] |= over
        if failures != NULL:  # a world that failed has not ended, whatever it wrote
            for i in range(start, stop):
                if failures[i] != NULL and stopped[i]:
                    stopped[i] = ended[i] = False

    cdef void add_departures(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t at
        cdef bint empty
        for i in range(start, stop):
            empty = not self.ended[i]
            for agent in range(self.agents):
                at = agent * self.pitch + i
                self.left[at] |= self.leaving[at] != 0 and not self.ended[i]
                self.leaving[at] = False
                empty &= self.left[at]
            self.stopped[i] |= empty

    cdef void finish(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Leave the worlds as one step with the summed rewards would."""
        cdef unsigned char* ended = self.ended
        cdef const unsigned char* stopped = self.stopped
        cdef float* reward = self.reward
        cdef const float* total = self.total
        cdef Py_ssize_t row
        for i in range(start, stop):  # operant: independent
            ended[i] &= stopped[i] == 0
        for agent in range(self.agents):
            row = agent * self.pitch
            for i in range(row + start, row + stop):  # operant: independent
                reward[i] = total[i]
            if self.leaving != NULL:
                for i in range(row + start, row + stop):
                    self.leaving[i] = self.left[i]

    cdef void correct_truncated(self, Py_ssize_t start, Py_ssize_t stop, unsigned char* truncated) noexcept nogil:
        """The kernel's own ticks decide. A world may terminate early in a step, or have failed between repeats."""
        cdef const long long* kernel_start = self.kernel_start
        cdef const short* terminated = self.terminated
        cdef long long due = -self.limit
        if self.limit == LLONG_MAX:  # any limit is the batch's own
            return
        for i in range(start, stop):  # operant: independent
            truncated[i] = (truncated[i] & (terminated[i] == 0)) | (kernel_start[i] <= due)
