cimport cython
from cpython.object cimport PyObject

from operant.engine.random cimport word

# What a world did in this call, for a BatchWrapper.
cdef enum Activity:
    STEPPED
    IDLE            # it is waiting, or has failed
    STARTED         # it was reset, and has a first observation but no reward


# A wrapper's compiled part. A hook that gets worlds gets those of one tile, on any thread.
cdef class TileWrapper:
    cdef readonly Py_ssize_t period     # the kernel's steps in one step of this wrapper

    # Between passes over the tiles: parameters or batch state may have been written from outside.
    cdef void refresh(self) noexcept nogil
    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil
    # These worlds are about to be reset.
    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil
    # These worlds have taken a step, and have not been observed since.
    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # Write what is observed, from the fields of the kernel and of inner wrappers. It may run any number of times.
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


# A wrapper that learns from the whole batch. While it does, all tiles are measured before any writes its outputs.
# Its `observe` is `read` and then `apply`.
cdef class BatchWrapper(TileWrapper):
    cdef public bint raw_rewards        # for a caller that scores episodes
    cdef unsigned char* frozen_flag     # in the batch state
    cdef object frozen_field

    cdef void read(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void apply(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # Forget what was measured in a tile, and then measure worlds of it. `rewards` is [agent, world].
    cdef void clear(self, Py_ssize_t tile) noexcept nogil
    cdef void measure_observations(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void measure_rewards(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop,
                              const float* rewards) noexcept nogil
    cdef void scale_rewards(self, Py_ssize_t start, Py_ssize_t stop, float* rewards) noexcept nogil

    # These run between passes over the tiles.
    cdef void update(self) noexcept nogil   # learn from what all tiles have measured,
    cdef void defer(self) noexcept nogil    # or keep that for the next update


@cython.final
cdef class WrapperChain:
    cdef PyObject** parts               # innermost first
    cdef int count
    cdef int barrier                    # the place of `batch`, or `count`
    cdef BatchWrapper batch             # may be None
    cdef unsigned char* activity        # [world]; null without `batch`
    cdef tuple memory

    cdef void refresh(self) noexcept nogil
    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil
    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, const unsigned char* skipped, int first,
                         int last) noexcept nogil
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop, int first, int last) noexcept nogil
    cdef void measure(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop, const float* rewards) noexcept nogil
    cdef void measure_started(self, Py_ssize_t tile, Py_ssize_t start, Py_ssize_t stop,
                              const unsigned char* started) noexcept nogil
    cdef void observe_measured(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef int count_with_period(self, Py_ssize_t steps, Py_ssize_t below) noexcept nogil

    cdef inline bint is_updating(self) noexcept nogil:
        return self.activity != NULL and not self.batch.frozen_flag[0]
