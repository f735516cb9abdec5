# What a kernel's compiled code can override and call: `from operant.engine.kernel cimport Kernel`. The methods that
# declare fields in `__init__` are in docs/reference/kernel.md.
#
# Maintainers: every compiled kernel has this file built into it, and shares Kernel's names with its own. So nothing
# is added here: the engine keeps more in `layout`, and a new helper is a free function in another .pxd file.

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


# The hooks are `reset`, `step`, `observe` and `derive`. Override them with exactly these signatures. They run on any
# thread and without the GIL, so they cannot use Python objects or raise exceptions. A hook may touch the fields of
# the worlds that it is given and of no others, and may read any table. All but `reset` are given a tile, which is the
# worlds from `start` up to and not including `stop`. It has at most `tile_size` worlds, 512 by default.
cdef class Kernel:
    # The size of the batch.
    cdef readonly Py_ssize_t num_worlds

    # Where `step` writes the reward, indexed `[world]`. It is zero before each step. With several agents, this is the
    # first agent's reward alone.
    cdef float[::1] reward

    # The rewards of several agents, indexed `[agent, world]`. They are zero before each step. Row 0 is `reward`.
    cdef float[:, ::1] rewards

    # Where `step` ends an episode, indexed `[world]`. It is zero before each step, and any other value terminates the
    # episode for all agents. The engine applies the time limit itself.
    cdef short[::1] terminated

    cdef _TileContext _tiles

    # Start an episode in world `i`. It must write every state field, since they still hold the last episode's values.
    # It may read parameters, derived fields and options, draw random numbers and write infos. It runs when the batch
    # is built, and at every reset, automatic ones included.
    cdef void reset(self, Py_ssize_t i) noexcept nogil

    # Advance each world of the tile by one step. It may read the actions and any field, and draw random numbers. It
    # writes the state, the infos, `reward` and `terminated`. Write its loop as `for i in range(start, stop)`, in
    # which no iteration may read what another writes. The engine may include a world that has ended and then undo
    # that world's step, unless the kernel passed `live_only=True`.
    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # Compute the outputs and any action mask from the state. Override it if the kernel declares those. It may also
    # write infos. It runs after every reset, step and change to a field, so `step` may read the outputs. It may run
    # any number of times on the same state, so it must not draw random numbers or change the state.
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # Compute the derived fields from the parameters alone. Override it if the kernel declares any. It runs before the
    # first reset, and again whenever parameters change.
    cdef void derive(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # The number of steps in world `i`'s episode, counting one that is under way. It is 0 in `reset`, and 1 in the
    # first `step`.
    cdef inline long long tick(self, Py_ssize_t i) noexcept nogil:
        return self._tiles.clock - self._tiles.episode_start[i]

    # World `i`'s own random stream, to pass to a function of `operant.engine.draws`, as in
    # `poisson(self.stream(i), rate)`. It follows from the world's seed, and is saved in snapshots. `uniform`,
    # `normal` and `integer` draw from it too.
    cdef inline word* stream(self, Py_ssize_t i) noexcept nogil:
        return &self._tiles.streams[2 * i]

    # A uniform random number between `low` and `high`, from world `i`'s stream.
    cdef inline double uniform(self, Py_ssize_t i, double low, double high) noexcept nogil:
        return fma(high - low, to_unit(draw_bits(self.stream(i))), low)

    # A normal random number with this mean and standard deviation, from world `i`'s stream.
    cdef inline double normal(self, Py_ssize_t i, double mean, double deviation) noexcept nogil:
        return mean + deviation * draw_normal(self.stream(i))

    # A random integer from `low` up to and not including `high`, from world `i`'s stream. If that range is empty, it
    # is `low`.
    cdef inline int integer(self, Py_ssize_t i, int low, int high) noexcept nogil:
        cdef unsigned int count = <unsigned int>high - <unsigned int>low if high > low else 0
        return <int>(<unsigned int>low + to_below(draw_bits(self.stream(i)), count))

    # An index to use in place of `i` on parameters, derived fields and options. It always gives the same values as
    # `i`, and is faster in a large batch: while all worlds share their parameters, every tile reads the same few
    # cache lines. In `reset`, pass `i` for `start`. `self.parameter_row(stop, stop)` is 0 only while they are shared,
    # and a loop that then reads row 0 alone is faster still, as in `operant/classic/cartpole.pyx`.
    cdef inline Py_ssize_t parameter_row(self, Py_ssize_t i, Py_ssize_t start) noexcept nogil:
        return i - (start & self._tiles.shared_parameters)

    # The temporary memory that `reserve_workspace` asked for, aligned to 64 bytes. Pass any world that the hook was
    # given. The memory belongs to this thread until the hook returns, and is not cleared between calls.
    cdef inline void* workspace(self, Py_ssize_t i) noexcept nogil:
        return self._tiles.workspaces[i // self._tiles.tile_size]

    # Report, from `step` or `reset`, that world `i` cannot go on. The caller gets one `StepError` for all such
    # worlds, with `message`, which must be a string literal. That world's tick does not advance, and the other worlds
    # move on. Nothing is undone, so call it before changing the world.
    cdef inline void fail(self, Py_ssize_t i, const char* message) noexcept nogil:
        self._tiles.failures[i] = message
        self._tiles.failed = True
