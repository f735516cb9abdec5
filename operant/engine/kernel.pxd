# The kernel contract. docs/kernels.md explains it; Kernel's docstring covers the declarations.
#
# Every compiled kernel has this file built into it, and shares Kernel's names with its own. So nothing is
# added here: the engine keeps more in `layout`, and a new helper is a free function in another .pxd file.

from operant.engine.maths64 cimport fma
from operant.engine.random cimport draw_bits, draw_normal, to_below, to_unit, word


# The engine's own: what the inline methods of Kernel read and write.
cdef class _TileContext:
    cdef object layout                       # all that the kernel has declared
    cdef word[::1] streams                   # [2 * world]
    cdef long long clock                     # a world's tick is the clock less its episode's start,
    cdef const long long[::1] episode_start  # [world], so a tile runs ahead by moving its own starts back
    cdef Py_ssize_t shared_parameters        # all bits set while all worlds have the same ones, else 0
    cdef Py_ssize_t tile_size
    cdef void** workspaces                   # [tile]: the memory of the thread that is running it
    cdef const char** failures               # [world]: null, or why it failed in this call
    cdef bint failed                         # false only if no world has


cdef class Kernel:
    cdef readonly Py_ssize_t num_worlds

    # [world]. The kernel writes these in `step`.
    cdef float[::1] reward           # zero before each step
    cdef float[:, ::1] rewards       # [agent, world]; row 0 is `reward`
    cdef short[::1] terminated       # zero before each step; anything else ends the episode

    cdef _TileContext _tiles

    # Hooks run on any thread. Each may touch the declared fields of the worlds it is given, and read
    # tables. No iteration of a hook's `for i in range(start, stop)` may read what another writes.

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
        return self._tiles.clock - self._tiles.episode_start[i]

    # World i's own random stream, and draws from it.
    cdef inline word* stream(self, Py_ssize_t i) noexcept nogil:
        return &self._tiles.streams[2 * i]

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
        return i - (start & self._tiles.shared_parameters)

    # The memory that `reserve_workspace` asked for, aligned to 64 bytes. It is this thread's own until the
    # hook returns, and is not cleared between calls. Pass any world that the hook was given.
    cdef inline void* workspace(self, Py_ssize_t i) noexcept nogil:
        return self._tiles.workspaces[i // self._tiles.tile_size]

    # Report, from `step` or `reset`, that world i cannot go on. The caller gets a StepError with
    # `message`, which must be a literal. Call it before changing the world: nothing is undone.
    cdef inline void fail(self, Py_ssize_t i, const char* message) noexcept nogil:
        self._tiles.failures[i] = message
        self._tiles.failed = True
