cimport cython

from operant.engine._runtime.hooks cimport Hooks
from operant.engine._runtime.job cimport Job, Tile
from operant.engine._runtime.repeater cimport Repeater
from operant.engine._runtime.rows cimport Column
from operant.engine._runtime.timer cimport HookTimer
from operant.engine._runtime.wrappers cimport WrapperChain
from operant.engine.kernel cimport Kernel, _TileContext
from operant.engine.random cimport word

# What is done to each tile in one pass over the batch.
cdef enum Phase:
    LOAD        # check and copy the caller's actions
    ACT         # take the source's actions
    ADVANCE     # the kernel's dynamics
    ADVANCE_AND_OBSERVE
    FINISH      # bookkeeping, restarts and outputs
    STEP        # ADVANCE, then FINISH, while the tile is in cache
    AFTER_STEP  # show the source the step's outputs
    RUN_AHEAD   # ACT, STEP and AFTER_STEP, many times over
    RESET
    WRITE       # observe, and write the outputs
    OBSERVE
    OBSERVE_KERNEL      # within a step, when the wrappers must keep what they last observed
    DERIVE

    # Around each ADVANCE of a repeated action.
    BEGIN_REPEAT
    END_REPEAT

    # FINISH in parts, for a wrapper that learns from the whole batch in between.
    COUNT               # bookkeeping, and next-step restarts
    MEASURE
    STEP_AND_MEASURE    # ADVANCE, COUNT and MEASURE
    WRITE_MEASURED      # outputs, and same-step restarts
    MEASURE_RESTARTED   # what those restarts observed
    MEASURE_RESET       # what RESET did


@cython.final
cdef class Tiles:
    cdef Kernel kernel
    cdef _TileContext context
    cdef Hooks hooks
    cdef HookTimer timer            # these two are the hooks'
    cdef WrapperChain wrappers
    cdef Repeater repeater          # None unless actions are repeated
    cdef Job job
    cdef Py_ssize_t num_worlds, agents
    cdef Py_ssize_t size, count     # worlds in a tile, and tiles
    cdef Py_ssize_t pitch           # from one agent's row to the next, in the arrays below
    cdef long long clock            # a world's tick is the clock less its episode's start
    cdef long long limit            # of an episode's steps
    cdef bint any_ended             # false only if no world has ended
    cdef bint live_only, flush      # as the kernel asked

    # The layout's internal fields.
    cdef float* reward              # [agent, world]
    cdef double* episode_return     # [agent, world]
    cdef short* terminated
    cdef int* truncated             # null unless the kernel truncates
    cdef unsigned char* ended
    cdef long long* episode_start
    cdef short* leaving             # [agent, world]; null if no agent can leave
    cdef unsigned char* departed    # [agent, world]
    cdef word* action_streams[2]    # a row for each word

    cdef long long* oldest          # [tile]: no episode in it started earlier
    cdef Py_ssize_t sum_size        # worlds; it divides `size`
    cdef double* totals             # the rows of EpisodeTotals
    cdef Column* changing           # what the kernel's step may change,
    cdef Column* infos              # and what a restart zeroes
    cdef int num_changing, num_infos
    cdef char* saved                # [thread, saved_bytes]: the worlds whose step is to be undone
    cdef char* workspaces           # [thread, workspace_bytes]
    cdef Py_ssize_t saved_bytes, workspace_bytes
    cdef list memory                # keeps those pointers valid

    cdef void* keep(self, array) except NULL
    cdef void forget_history(self) noexcept
    cdef void move_clock(self, int steps) noexcept
    cdef void run(self, Phase phase, Py_ssize_t first, Py_ssize_t last, int thread) noexcept nogil
    cdef void run_ahead(self, Tile* tile, char* saved, int thread) noexcept nogil
    cdef bint may_step_plainly(self, const Tile* tile) noexcept nogil
    cdef void step_plainly(self, Tile* tile, int thread) noexcept nogil
    cdef void age(self, const Tile* tile, long long steps) noexcept nogil
    cdef void end_step_ahead(self, const Tile* tile, int thread) noexcept nogil
    cdef int list_paused(self, const Tile* tile, Py_ssize_t* rows, int* num_ended) noexcept nogil
    cdef void take_step(self, const Tile* tile, char* saved) noexcept nogil
    cdef void advance(self, const Tile* tile, char* saved, Py_ssize_t repeat) noexcept nogil
    cdef void end_repeat(self, const Tile* tile, Py_ssize_t repeat) noexcept nogil
    cdef void step_live(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void finish_step(self, const Tile* tile) noexcept nogil
    cdef int count_tile(self, const Tile* tile, Py_ssize_t* done) noexcept nogil
    cdef void count_only(self, const Tile* tile) noexcept nogil
    cdef void measure(self, const Tile* tile, bint stepped) noexcept nogil
    cdef void write_measured(self, const Tile* tile) noexcept nogil
    cdef void write_step(self, const Tile* tile, const Py_ssize_t* done, int count) noexcept nogil
    cdef void count_step(self, const Tile* tile, unsigned char* ended) noexcept nogil
    cdef void count_departures(self, const Tile* tile) noexcept nogil
    cdef void add_episodes(self, Py_ssize_t place, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void measure_restarted(self, const Tile* tile) noexcept nogil
    cdef void count_episodes(self, const Tile* tile, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void restart(self, const Py_ssize_t* rows, int count) noexcept nogil
    cdef void reset(self, const Tile* tile) noexcept nogil
    cdef void write_observations(self, const Tile* tile) noexcept nogil
