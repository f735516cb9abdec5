cimport cython


@cython.final
cdef class Turn:
    cdef readonly object to_play_field
    cdef readonly int agent             # its number
    cdef readonly object idle           # the action that it reads as while it waits
    cdef const int* to_play             # [world]
    cdef char* actions                  # [component, world]
    cdef char code                      # of their dtype, as in the struct module
    cdef Py_ssize_t width, pitch        # the components, and the items from one's row to the next
    cdef double[::1] idle_components

    # Overwrite the agent's actions in those worlds where it is another's turn.
    cdef void silence(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
