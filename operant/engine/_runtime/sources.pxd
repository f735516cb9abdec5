# What supplies the actions while tiles run ahead.
cdef class ActionSource:
    cdef readonly object layout     # of the batch that it was made for
    cdef Py_ssize_t pass_steps      # the scheduler's note of how many steps the tiles can take between meetings

    # Write valid actions for these worlds, one tile at most, into the kernel's action fields. `step` counts from 0
    # in each call. It runs on any thread, after the worlds have been observed, and may draw from `action_stream`.
    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil
