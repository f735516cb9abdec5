"""Standardizes observations and scales rewards, inside the tiles."""

cimport cython
from cpython.object cimport PyObject
from libc.float cimport FLT_MAX

from operant._utils.arrays cimport address
from operant.engine.internal cimport BatchWrapper, Plan
from operant.engine.maths32 cimport fabs
from operant.wrappers._moments cimport Moments

import numpy as np

# One leaf of an observation, or one agent's discounted return.
cdef struct Series:
    PyObject* moments
    PyObject* plan      # writes a leaf's values as they are
    float* rows         # [world, value]
    Py_ssize_t size


@cython.final
cdef class Normalizer(BatchWrapper):
    """``leaves`` has each one's moments, field and plan. ``returns`` has each agent's moments and field."""

    cdef readonly tuple moments
    cdef Series* leaves
    cdef Series* returns
    cdef Py_ssize_t num_leaves, num_returns, num_worlds
    cdef float gamma
    cdef tuple memory

    def __init__(self, layout, leaves, returns, gamma, period):
        super().__init__(layout, period)
        self.num_leaves, self.num_returns, self.num_worlds = len(leaves), len(returns), layout.num_worlds
        series = [*leaves, *[(moments, field, None) for moments, field in returns]]
        self.gamma, self.moments = gamma, tuple([moments for moments, _, _ in series])
        self.memory = np.zeros(len(series) * sizeof(Series), np.uint8), series
        self.leaves = <Series*>address(self.memory[0])
        self.returns = self.leaves + self.num_leaves
        cdef Series* each = self.leaves
        for moments, field, plan in series:
            each.moments, each.plan = <PyObject*><Moments?>moments, <PyObject*>plan
            each.rows, each.size = <float*>address(field.storage), field.size
            each += 1

    def is_empty(self):
        return self.num_leaves > 0 and (<Moments>self.leaves[0].moments).is_empty()

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        for agent in range(self.num_returns):
            for k in range(count):
                self.returns[agent].rows[rows[k]] = 0

    cdef void read(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for k in range(self.num_leaves):
            (<Plan>self.leaves[k].plan).write(start, stop, <char*>self.leaves[k].rows)

    cdef void apply(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Series* leaf
        for k in range(self.num_leaves):
            leaf = &self.leaves[k]
            (<Moments>leaf.moments).standardize(leaf.rows + start * leaf.size, stop - start)

    cdef void clear(self, Py_ssize_t tile) noexcept nogil:
        for k in range(self.num_leaves + self.num_returns):
            (<Moments>self.leaves[k].moments).clear(tile)

    cdef void measure_observations(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Series* leaf
        for k in range(self.num_leaves):
            leaf = &self.leaves[k]
            (<Moments>leaf.moments).add(tile, leaf.rows + start * leaf.size, stop - start)

    cdef void measure_rewards(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop,
                              const float* rewards) noexcept nogil:
        cdef float* returns
        cdef const float* own
        cdef float earlier, gamma = self.gamma
        for agent in range(self.num_returns):
            returns, own = self.returns[agent].rows, rewards + agent * self.num_worlds
            for i in range(start, stop):  # operant: independent
                earlier = returns[i]  # one that is not finite would stop the updates until its episode ends
                returns[i] = gamma * (earlier if fabs(earlier) <= FLT_MAX else <float>0) + own[i]
            (<Moments>self.returns[agent].moments).add(tile, returns + start, stop - start)

    cdef void scale_rewards(self, Py_ssize_t start, Py_ssize_t stop, float* rewards) noexcept nogil:
        for agent in range(self.num_returns):
            (<Moments>self.returns[agent].moments).divide(rewards + agent * self.num_worlds + start, stop - start)

    cdef void update(self) noexcept nogil:
        for k in range(self.num_leaves + self.num_returns):
            (<Moments>self.leaves[k].moments).update()

    cdef void defer(self) noexcept nogil:
        for k in range(self.num_leaves + self.num_returns):
            (<Moments>self.leaves[k].moments).defer()

    cdef void refresh(self) noexcept nogil:
        for k in range(self.num_leaves + self.num_returns):
            (<Moments>self.leaves[k].moments).refresh()
