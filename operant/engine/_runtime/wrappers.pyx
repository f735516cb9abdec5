"""The interface of wrappers that run inside the tiles, and the order in which a nest of them is called."""

cimport cython

from operant._utils.arrays cimport address
from operant.engine._runtime.flags cimport pack_flags
from operant.engine._runtime.system cimport trailing_zeros

import numpy as np


cdef class TileWrapper:
    def __init__(self, Py_ssize_t period):
        self.period = period

    cdef void refresh(self) noexcept nogil:
        pass

    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil:
        pass

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        pass

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass


cdef class BatchWrapper(TileWrapper):
    def __init__(self, layout, Py_ssize_t period):
        super().__init__(period)
        self.frozen_field = layout.wrapping.add_batch_state("frozen", np.uint8, (), 0, low=0, high=1)
        self.frozen_flag = <unsigned char*>address(self.frozen_field.storage)

    @property
    def frozen(self):
        return self.frozen_flag[0] != 0

    @frozen.setter
    def frozen(self, bint frozen):
        self.frozen_flag[0] = frozen

    def is_empty(self):
        """Whether it should change observations, but has learnt nothing to change them by."""
        return False

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.read(start, stop)
        self.apply(start, stop)

    cdef void read(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void apply(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void clear(self, Py_ssize_t tile) noexcept nogil:
        pass

    cdef void measure_observations(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void measure_rewards(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop,
                              const float* rewards) noexcept nogil:
        pass

    cdef void scale_rewards(self, Py_ssize_t start, Py_ssize_t stop, float* rewards) noexcept nogil:
        pass

    cdef void update(self) noexcept nogil:
        pass

    cdef void defer(self) noexcept nogil:
        pass


cdef inline Py_ssize_t next_set(const unsigned char* flags, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """The first world whose flag is set, or ``stop``."""
    while start < stop:
        bits = pack_flags(flags + start, min(64, stop - start))
        if bits:
            return start + trailing_zeros(bits)
        start += 64
    return stop


@cython.final
cdef class WrapperChain:
    """Hooks that take ``first`` and ``last`` call the wrappers in that range of places."""

    def __init__(self, layout):
        parts, self.batch = tuple(layout.wrapping.parts), layout.wrapping.batch_wrapper
        self.memory = np.array([id(<TileWrapper?>part) for part in parts], np.uintp), parts
        self.parts, self.count = <PyObject**>address(self.memory[0]), len(parts)
        self.barrier = self.count if self.batch is None else parts.index(self.batch)
        if self.batch is not None:
            self.memory += (np.zeros(layout.num_worlds, np.uint8),)
            self.activity = <unsigned char*>address(self.memory[2])

    cdef void refresh(self) noexcept nogil:
        for k in range(self.count):
            (<TileWrapper>self.parts[k]).refresh()

    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil:
        for k in range(self.count):
            (<TileWrapper>self.parts[k]).seed(i, seed)

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        for k in range(self.count):
            (<TileWrapper>self.parts[k]).before_reset(rows, count)

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, const unsigned char* skipped, int first,
                         int last) noexcept nogil:
        """``skipped`` has a flag for each world from ``start`` on, or is null if all have stepped."""
        cdef Py_ssize_t at = 0, end, size = stop - start
        while at < size:
            end = size if skipped == NULL else next_set(skipped, at, size)
            if end > at:
                for k in range(first, last):
                    (<TileWrapper>self.parts[k]).after_step(start + at, start + end)
            at = end + 1

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop, int first, int last) noexcept nogil:
        for k in range(first, last):
            (<TileWrapper>self.parts[k]).observe(start, stop)

    cdef void measure(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop, const float* rewards) noexcept nogil:
        """Observe as far as the batch wrapper, and measure each world as its activity allows."""
        cdef Py_ssize_t first = start, end
        self.observe(start, stop, 0, self.barrier)
        self.batch.read(start, stop)
        self.batch.clear(tile)
        while start < stop:
            end = next_set(self.activity, start, stop)
            if end > start:
                self.batch.measure_rewards(tile, start, end, rewards)
            if end < stop and self.activity[end] == IDLE:
                if end > first:
                    self.batch.measure_observations(tile, first, end)
                first = end + 1
            start = end + 1
        if stop > first:
            self.batch.measure_observations(tile, first, stop)

    cdef void measure_started(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop,
                              const unsigned char* started) noexcept nogil:
        """Measure the first observations of these worlds, which have been observed whole."""
        cdef Py_ssize_t end
        self.batch.clear(tile)
        start = next_set(started, start, stop)
        while start < stop:
            end = start + 1
            while end < stop and started[end]:
                end += 1
            self.batch.read(start, end)
            self.batch.measure_observations(tile, start, end)
            self.batch.apply(start, end)
            start = next_set(started, end, stop)

    cdef void observe_measured(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Go on from where ``measure`` stopped."""
        self.batch.apply(start, stop)
        self.observe(start, stop, self.barrier + 1, self.count)

    cdef int count_with_period(self, Py_ssize_t steps, Py_ssize_t below) noexcept nogil:
        """How many wrappers have a period that divides ``steps`` and is less than ``below``: the innermost ones."""
        cdef Py_ssize_t period
        for k in range(self.count):
            period = (<TileWrapper>self.parts[k]).period
            if period >= below or steps % period:
                return k
        return self.count
