cimport cython

from operant.engine.internal cimport Output


cdef class Node:
    cdef str name                       # in messages about `out`

    # What the present call has written, or its rows from before any restart.
    cdef object value(self, bint final)
    # Have the present call write to the caller's memory, which is nested alike.
    cdef int write_to(self, out) except -1


cdef class ArrayNode(Node):
    cdef Output output


@cython.final
cdef class IntegerNode(ArrayNode):
    cdef bint plain


@cython.final
cdef class TextNode(ArrayNode):
    cdef tuple text


cdef class BranchNode(Node):
    cdef tuple children
    cdef tuple separate                 # the ArrayNodes whose memory must not overlap

    cdef int check_separate(self) except -1


@cython.final
cdef class DictNode(BranchNode):
    cdef tuple keys


@cython.final
cdef class TupleNode(BranchNode):
    pass
