from cpython.object cimport PyObject

from operant.engine._plan cimport Plan
from operant.engine.kernel cimport Kernel
from operant.engine.random cimport word

# What becomes of a world whose episode has ended.
cpdef enum Mode:
    HOLD        # it stays as it is
    SAME_STEP   # it restarts at once
    NEXT_STEP   # it restarts in place of its next step
    FORBID      # as HOLD, but stepping it again is an error

cdef enum Phase:
    LOAD        # check and copy the actions
    STEP        # ADVANCE, then SETTLE, while the tile is in cache
    ADVANCE     # the kernel's dynamics
    SETTLE      # bookkeeping, restarts and outputs
    RESET
    EMIT        # outputs alone
    DERIVE

# An array indexed by world alone.
cdef struct Column:
    char* data
    Py_ssize_t size

# One output array. `final` (SAME_STEP only) gets the rows from before any restart.
cdef struct Port:
    PyObject* plan
    char* out
    char* final
    unsigned char* valid            # may be null

# One call's inputs and outputs. Arrays have an entry for each world.
cdef struct Job:
    Mode mode
    Port* ports
    int num_ports
    PyObject** intakes
    int num_intakes
    float* reward                   # [agent, world]
    unsigned char* terminated
    unsigned char* truncated
    unsigned char* gone             # [agent, world]; may be null
    unsigned char* restarted        # SAME_STEP and NEXT_STEP only
    double* seconds                 # null unless profiling
    const unsigned char* chosen     # RESET: null for all
    const unsigned char* reseed     # RESET: null for none
    const word* seeds
    bint refused                    # set by LOAD
    bint any_restarted

cdef class Tiles:
    cdef Kernel kernel
    cdef Py_ssize_t num_worlds, size, count, agents, reward_pitch, saved_bytes
    cdef long long limit
    cdef bint any_held              # false only if no world has ended
    cdef bint live_only, flush
    cdef float* reward
    cdef double* episode_return
    cdef short* terminated
    cdef unsigned char* ended
    cdef short* leaving             # [agent, world], written by the kernel; null if no agent can leave
    cdef unsigned char* gone        # [agent, world]
    cdef long long* born
    cdef long long* oldest          # [tile]: no world in it was born earlier
    cdef double* totals             # [tile]: episodes, steps, then each agent's return
    cdef Column* changing
    cdef Column* infos
    cdef int num_changing, num_infos
    cdef char* scratch
    cdef Plan mask_plan             # writes `masks`, which is null unless the kernel reports them
    cdef unsigned char* masks
    cdef readonly object episode_totals, oldest_births
    cdef list memory

    cdef void run(self, Job* job, Phase phase, int part, int parts) noexcept nogil
    cdef void advance(self, Job* job, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil
    cdef void step_live(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void settle(self, Job* job, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t tile) noexcept nogil
    cdef void count_step(self, Job* job, unsigned char* ended, Py_ssize_t start, Py_ssize_t stop,
                         Py_ssize_t tile) noexcept nogil
    cdef void count_departures(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void count_episodes(self, const Py_ssize_t* rows, int count, Py_ssize_t tile) noexcept nogil
    cdef void restart(self, Job* job, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void reset(self, Job* job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void emit(self, Job* job, Py_ssize_t start, Py_ssize_t stop, bint final) noexcept nogil
    cdef void emit_restarts(self, Job* job, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* rows,
                            int count) noexcept nogil
