# The kernel contract. docs/kernels.md explains it; Kernel's docstring covers the declarations.
# Changing the fields or methods here means that every kernel must be compiled again.

from operant.engine.maths64 cimport fma
from operant.engine.random cimport draw_bits, draw_normal, to_below, to_unit, word


cdef class Kernel:
    cdef readonly Py_ssize_t num_worlds

    # [world]. The kernel writes these in `step`.
    cdef float[::1] reward           # zero before each step
    cdef float[:, ::1] rewards       # [agent, world]; row 0 is `reward`
    cdef short[::1] terminated       # zero before each step; anything else ends the episode

    # The engine's own.
    cdef readonly object _layout
    cdef word[::1] _streams          # two words for each world
    cdef long long _clock            # steps that the batch has begun
    cdef const long long[::1] _born  # the clock at each world's reset, plus the steps it sat out
    cdef const char** _failures
    cdef bint _failed
    cdef dict _causes
    cdef Py_ssize_t _parameter_sharing
    cdef char* _workspaces           # one for each thread
    cdef Py_ssize_t _workspace_bytes, _tile_size, _tiles, _threads

    # Hooks run on any thread. Each may touch the declared fields of the worlds it is given, and
    # read tables. The turns of a `for i in range(start, stop)` loop must not depend on each other.

    # Start an episode: write every state field.
    cdef void reset(self, Py_ssize_t i) noexcept nogil
    # Advance one step: read actions, write state, info, reward and terminated.
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # Optional. Write `output` fields from the state. It may run any number of times: draw nothing.
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # Optional. Write `derived` fields from parameters alone. It runs whenever they change.
    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # The steps of world i's episode, counting one that is under way: 0 in `reset`, 1 in the first `step`.
    cdef inline long long tick(self, Py_ssize_t i) noexcept nogil:
        return self._clock - self._born[i]

    # World i's own random stream, and draws from it.
    cdef inline word* stream(self, Py_ssize_t i) noexcept nogil:
        return &self._streams[2 * i]

    cdef inline double uniform(self, Py_ssize_t i, double low, double high) noexcept nogil:
        return fma(high - low, to_unit(draw_bits(self.stream(i))), low)

    cdef inline double normal(self, Py_ssize_t i, double mean, double deviation) noexcept nogil:
        return mean + deviation * draw_normal(self.stream(i))

    # From low up to, and not including, high.
    cdef inline int integer(self, Py_ssize_t i, int low, int high) noexcept nogil:
        cdef unsigned int count = <unsigned int>high - <unsigned int>low if high > low else 0
        return <int>(<unsigned int>low + to_below(draw_bits(self.stream(i)), count))

    # Optional, for speed: an index to use in place of i on parameters, derived fields and options.
    # While all worlds have the same ones, every tile reads the same few cache lines.
    # In `reset`, pass i for `start`.
    cdef inline Py_ssize_t parameter_row(self, Py_ssize_t i, Py_ssize_t start) noexcept nogil:
        return i - (start & self._parameter_sharing)

    # The memory that `reserve_workspace` asked for, aligned to 64 bytes. It is this thread's own
    # until the hook returns, and holds leftovers. Pass any world that the hook was given.
    cdef inline void* workspace(self, Py_ssize_t i) noexcept nogil:
        if self._threads <= 1:
            return self._workspaces
        cdef Py_ssize_t thread = ((i // self._tile_size + 1) * self._threads - 1) // self._tiles
        return self._workspaces + thread * self._workspace_bytes

    # Report, from `step` or `reset`, that world i cannot go on. The caller gets a StepError with
    # `message`, which must be a literal. Call it before changing the world: nothing is undone.
    cdef inline void fail(self, Py_ssize_t i, const char* message) noexcept nogil:
        self._failures[i] = message
        self._failed = True
