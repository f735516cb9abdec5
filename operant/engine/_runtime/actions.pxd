cimport cython

from operant.engine._runtime.turns cimport Turn


@cython.final
cdef class ActionLoader:
    cdef object field, space
    cdef object label, owner         # for messages: the agent's key, and the environment's name
    cdef object bounds               # the arrays behind `low` and `high`, or None
    cdef char* target                # [component, world]
    cdef char target_code            # of its dtype, as in the struct module
    cdef Py_ssize_t num_worlds
    cdef Py_ssize_t width, pitch     # the components, and the items from one's row to the next
    cdef tuple shape                 # of one action
    cdef const long long* low        # [component], if discrete
    cdef const long long* high
    cdef Turn turn                   # None unless the agents take turns

    # The caller's actions, from `bind` until they are loaded.
    cdef object given
    cdef const char* source          # [world, component]
    cdef char source_code
    cdef long long scalar            # a lone Python int

    cdef int bind(self, actions, bint batched) except -1
    cdef bint fits(self, actions, bint batched) noexcept
    cdef bint load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef bint load_all(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef int explain(self, actions, bint batched) except -1


cpdef list actions_by_agent(actions, agents, bint batched)
