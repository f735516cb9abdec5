cimport cython
from cpython.object cimport PyObject

from operant.engine._runtime.pool cimport ArrayPool

# What becomes of a world whose episode has ended.
cpdef enum Mode:
    HOLD        # it stays as it is
    SAME_STEP   # it restarts at once
    NEXT_STEP   # it restarts in place of its next step
    FORBID      # as HOLD, but stepping it again is an error

# Where the tiles write one output in the present call. Each pointer addresses world 0 of step 0.
cdef struct OutputBuffer:
    PyObject* plan              # null for those that the tiles fill in themselves
    char* data
    char* final                 # SAME_STEP only: gets the rows from before any restart
    unsigned char* valid        # may be null
    Py_ssize_t step_bytes       # from one step's values to the next one's; 0 if each overwrites the last
    Py_ssize_t final_step_bytes

# The places of the buffers without a plan. Those with one follow.
cdef enum:
    REWARD                      # float32 [agent, world]
    TERMINATED                  # bool [world]
    TRUNCATED
    RESTARTED                   # SAME_STEP and NEXT_STEP only
    DEPARTED                    # bool [agent, world]; null unless agents can leave
    FIRST_PLANNED


@cython.final
cdef class Output:
    cdef readonly str name
    cdef ArrayPool pool, final_pool
    cdef PyObject* current                    # the last call's arrays, borrowed from the pools or `given`
    cdef PyObject* current_final
    cdef object given, valid                  # the caller's own memory for the present call, or None
    cdef object fixed_finals                  # the caller's memory for every call's final rows, or None
    cdef object plan, memory                  # what `buffer` points at and into
    cdef OutputBuffer* buffer

    cpdef int write_to(self, array, valid=*) except -1
    cdef int bind(self, bint final) except -1

    cdef inline object value(self, bint final):
        cdef PyObject* array = self.current_final if final else self.current
        return None if array == NULL else <object>array


@cython.final
cdef class Outputs:
    cdef dict by_name
    cdef tuple planned, members               # the outputs with a plan, and all
    cdef bint batched
    cdef readonly Output reward, terminated, truncated, restarted, departed
    cdef readonly Py_ssize_t steps            # that the recorded outputs have room for
    cdef OutputBuffer* buffers
    cdef int count                            # of buffers

    cdef int bind_observations(self) except -1
    cdef int bind_step(self, Mode mode) except -1
    cdef void release(self) noexcept
