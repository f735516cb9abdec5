"""One call's inputs and outputs, and how a tile writes to them. All of it is inline."""

from cpython.object cimport PyObject

from operant.engine._observe.plan cimport Plan
from operant.engine._runtime.outputs cimport FIRST_PLANNED, Mode, OutputBuffer
from operant.engine.random cimport word

# Arrays have an entry for each world.
cdef struct Job:
    Mode mode
    OutputBuffer* buffers           # null if the call has no outputs
    int num_buffers
    PyObject** loaders              # LOAD: an ActionLoader for each agent
    int num_loaders
    PyObject* source                # ACT, AFTER_STEP and RUN_AHEAD: an ActionSource
    Py_ssize_t step, last_step      # the steps of this pass, counted within the call; the last is for RUN_AHEAD
    Py_ssize_t repeat               # BEGIN_REPEAT, ADVANCE and END_REPEAT: counted within the step
    const char** first_failures     # RUN_AHEAD: collects the failures of all its steps
    double* returns                 # [agent, world], or null: gets each step's rewards times its discount
    const double* discounts         # [step]
    bint is_unwatched               # RUN_AHEAD: nobody reads the outputs of any step but the last,
    bint skips_observe              # and nothing reads what `observe` writes either
    bint is_alone                   # RUN_AHEAD: on one thread
    double* seconds                 # null unless profiling
    const unsigned char* chosen     # RESET: null for all
    const unsigned char* reseed     # RESET: null for none
    const word* seeds
    bint refused                    # set by LOAD
    bint any_restarted

# One tile at one step.
cdef struct Tile:
    Py_ssize_t index
    Py_ssize_t start, stop          # its worlds
    Py_ssize_t step                 # within the call
    Py_ssize_t share                # the worlds that its thread writes before any is read; 0 to stream nothing

# From these sizes of a thread's share of an output, it is written past the cache. A loop of steps goes through two
# final arrays and two of its own, which would then push the state out. Few callers read much of the final one.
cdef enum:
    STREAMED_FINAL_BYTES = 1 << 19
    STREAMED_OWN_BYTES = 8 << 20


cdef inline unsigned char* output(const Job* job, int place, const Tile* tile) noexcept nogil:
    """Where world 0's value of an output goes in this step."""
    return <unsigned char*>job.buffers[place].data + tile.step * job.buffers[place].step_bytes


cdef inline char* final_rows(const OutputBuffer* buffer, const Tile* tile) noexcept nogil:
    return buffer.final + tile.step * buffer.final_step_bytes


cdef inline char* own_rows(const OutputBuffer* buffer, const Tile* tile) noexcept nogil:
    return buffer.data + tile.step * buffer.step_bytes


cdef inline void write_validity(const OutputBuffer* buffer, const Tile* tile) noexcept nogil:
    if buffer.valid != NULL:
        (<Plan>buffer.plan).write_validity(tile.start, tile.stop, buffer.valid)


cdef inline void write_planned(const Job* job, const Tile* tile) noexcept nogil:
    cdef const OutputBuffer* buffer
    for k in range(<int>FIRST_PLANNED, job.num_buffers):
        buffer = &job.buffers[k]
        (<Plan>buffer.plan).write(tile.start, tile.stop, own_rows(buffer, tile))
        write_validity(buffer, tile)


cdef inline bint is_rewritten(const OutputBuffer* buffer, const Tile* tile, int count) noexcept nogil:
    """Whether so many worlds restart that writing the whole tile again beats writing their rows."""
    return (<Plan>buffer.plan).row_cost * count >= tile.stop - tile.start


cdef inline void write_finals(const Job* job, const Tile* tile, int count) noexcept nogil:
    """Before ``count`` worlds restart, write the final rows. For all other worlds they are the outputs too."""
    cdef const OutputBuffer* buffer
    cdef Py_ssize_t size
    for k in range(<int>FIRST_PLANNED, job.num_buffers):
        buffer = &job.buffers[k]
        if is_rewritten(buffer, tile, count):
            (<Plan>buffer.plan).write(tile.start, tile.stop, final_rows(buffer, tile))
        else:
            size = tile.share * (<Plan>buffer.plan).row_bytes
            (<Plan>buffer.plan).write_both(tile.start, tile.stop, final_rows(buffer, tile), own_rows(buffer, tile),
                                           (size >= STREAMED_FINAL_BYTES) + (size >= STREAMED_OWN_BYTES))


cdef inline void write_restarted(const Job* job, const Tile* tile, const Py_ssize_t* rows, int count) noexcept nogil:
    """Write what ``write_finals`` has left."""
    cdef const OutputBuffer* buffer
    for k in range(<int>FIRST_PLANNED, job.num_buffers):
        buffer = &job.buffers[k]
        if is_rewritten(buffer, tile, count):
            (<Plan>buffer.plan).write(tile.start, tile.stop, own_rows(buffer, tile))
        elif count:
            (<Plan>buffer.plan).write_rows(rows, count, own_rows(buffer, tile))
        write_validity(buffer, tile)
