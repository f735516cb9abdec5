from cpython.object cimport PyObject


# What supplies the actions while tiles run ahead.
cdef class ActionSource:
    cdef readonly object layout     # of the batch that it was made for
    cdef Py_ssize_t pass_steps      # the scheduler's note of how many steps the tiles can take between meetings
    cdef tuple turns                # a Turn for each agent, if they take turns,
    cdef PyObject** turn_table      # and their addresses
    cdef object turn_memory
    cdef int num_turns

    # Both hooks get one tile at most. `step` counts from 0 in each call, and `thread` is below the scheduler's
    # `max_threads`.

    # Write valid actions for these worlds into the kernel's action fields. It runs after the worlds have been
    # observed, and may draw from `action_stream`. It ends by calling `silence_waiting`.
    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil
    # Optional. It runs once the step's outputs for these worlds have been written.
    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil

    # Where agents take turns, overwrite the actions that do not count, as `step` does with a caller's.
    cdef void silence_waiting(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
