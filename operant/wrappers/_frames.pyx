"""Keeps each world's last observations."""

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memchr, memcpy, memmove, memset

from operant._utils.arrays cimport address
from operant.engine.internal cimport Plan, TileWrapper

import numpy as np

# One leaf's frames.
cdef struct Stack:
    char* rows                  # [world, frame, ...]
    Py_ssize_t frame_bytes, row_bytes
    PyObject* newest            # a Plan that writes the last frame of each row


@cython.final
cdef class Frames(TileWrapper):
    """``stacks`` pairs each field of frames with the plan for its newest."""

    cdef unsigned char* starting    # [world]: it has not stepped since its reset
    cdef Stack* stacks
    cdef Py_ssize_t count
    cdef tuple memory

    def __init__(self, stacks, starting, period):
        super().__init__(period)
        self.starting, self.count = <unsigned char*>address(starting.storage), len(stacks)
        self.memory = np.zeros(self.count * sizeof(Stack), np.uint8), tuple(stacks), starting
        self.stacks = <Stack*>address(self.memory[0])
        cdef Stack* stack = self.stacks
        for field, plan in stacks:
            stack.rows, stack.newest = <char*>address(field.storage), <PyObject*><Plan?>plan
            stack.row_bytes, stack.frame_bytes = field.bytes_per_world, field.bytes_per_world // field.shape[0]
            stack += 1

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        for k in range(count):
            self.starting[rows[k]] = True

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        # One move serves all these worlds. It leaves a neighbour's frame in each last place, for `observe` to replace.
        cdef const Stack* stack
        cdef char* rows
        memset(self.starting + start, False, stop - start)
        for k in range(self.count):
            stack = &self.stacks[k]
            rows = stack.rows + start * stack.row_bytes
            memmove(rows, rows + stack.frame_bytes, (stop - start) * stack.row_bytes - stack.frame_bytes)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const unsigned char* found
        for k in range(self.count):
            (<Plan>self.stacks[k].newest).write(start, stop, self.stacks[k].rows)
        while start < stop:
            found = <const unsigned char*>memchr(self.starting + start, True, stop - start)
            if found == NULL:
                return
            self.pad(found - self.starting)
            start = found - self.starting + 1

    cdef inline void pad(self, Py_ssize_t i) noexcept nogil:
        cdef const Stack* stack
        cdef char* frame
        cdef char* newest
        for k in range(self.count):
            stack = &self.stacks[k]
            frame = stack.rows + i * stack.row_bytes
            newest = frame + stack.row_bytes - stack.frame_bytes
            while frame < newest:
                memcpy(frame, newest, stack.frame_bytes)
                frame += stack.frame_bytes
