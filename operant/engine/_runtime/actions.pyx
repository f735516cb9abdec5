"""Checks one agent's actions while copying them into the kernel's own array.

The kernel never reads the caller's memory, so nothing that happens to it later can matter.
"""

cimport cython
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cython cimport floating

from operant._utils cimport ndarray as cnp

from collections.abc import Mapping

import numpy as np

from operant._utils.actions import invalid_action, wrong_shape
from operant._utils.spaces import action_bounds
from operant.engine.arguments import real_array
from operant.engine.errors import ArgumentError

cnp.import_array()

cdef object INT64 = np.int64

ctypedef fused number:
    long long
    int
    unsigned char
    float
    double


cdef inline bint load_discrete(const number* source, Py_ssize_t step, int* target, long long low,
                               long long high, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef unsigned long long bits, outside = 0
    cdef double value, inside
    cdef Py_ssize_t i
    for i in range(start, stop):  # operant: independent
        if number is float or number is double:
            value = source[i * step]
            inside = value if (value >= low) & (value <= high) else low
            target[i] = <int>inside
            outside |= <unsigned long long>(<int>inside != value) << 63
        else:
            bits = <unsigned long long>source[i * step]
            target[i] = <int>bits
            outside |= (bits - <unsigned long long>low) | (<unsigned long long>high - bits)
    return outside >> 63


cdef inline bint load_indices(const long long* source, int* target, long long high, Py_ssize_t start,
                              Py_ssize_t stop) noexcept nogil:
    """As ``load_discrete`` from 0, in half the operations: most of the check is made on the narrow values."""
    cdef unsigned long long bits = 0
    cdef unsigned int largest = 0
    cdef Py_ssize_t i
    for i in range(start, stop):  # operant: independent
        bits |= <unsigned long long>source[i]
        target[i] = <int>source[i]
        largest = max(largest, <unsigned int>source[i])
    return (bits >> 32 != 0) | (largest > high)


cdef inline bint load_continuous(const number* source, Py_ssize_t step, floating* target, Py_ssize_t start,
                                 Py_ssize_t stop) noexcept nogil:
    cdef int bad = 0
    cdef floating value
    cdef Py_ssize_t i
    for i in range(start, stop):  # operant: independent
        value = <floating>source[i * step]
        target[i] = value
        bad |= value - value != 0  # true for NaN and infinity
    return bad


cdef bint load_from(const number* source, ActionLoader self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef bint bad = False
    cdef Py_ssize_t k, width = self.width, pitch = self.pitch
    # The common cases come first, with a step that the compiler knows.
    if width == 1 and self.target_code == c"i":
        if number is cython.longlong and self.low[0] == 0:
            return load_indices(source, <int*>self.target, self.high[0], start, stop)
        return load_discrete(source, 1, <int*>self.target, self.low[0], self.high[0], start, stop)
    if width == 1 and self.target_code == c"f":
        return load_continuous(source, 1, <float*>self.target, start, stop)
    for k in range(width):
        if self.target_code == c"i":
            bad |= load_discrete(source + k, width, <int*>self.target + k * pitch, self.low[k], self.high[k],
                                 start, stop)
        elif self.target_code == c"f":
            bad |= load_continuous(source + k, width, <float*>self.target + k * pitch, start, stop)
        else:
            bad |= load_continuous(source + k, width, <double*>self.target + k * pitch, start, stop)
    return bad


@cython.final
cdef class ActionLoader:
    def __init__(self, field, space, label, owner, Turn turn=None):
        self.turn = turn
        self.field, self.space, self.label, self.owner = field, space, label, owner
        self.target = <char*>cnp.PyArray_DATA(field.storage)
        self.target_code = ord(field.dtype.char)
        self.num_worlds, self.width, self.shape = field.num_worlds, field.size, field.shape
        self.pitch = field.storage.shape[field.storage.ndim - 1]
        self.bounds = action_bounds(space)
        if self.bounds:
            self.low = <const long long*>cnp.PyArray_DATA(self.bounds[0])
            self.high = <const long long*>cnp.PyArray_DATA(self.bounds[1])

    def name(self, batched):
        return f"actions{self.label}" if batched or self.label else "action"

    cdef int bind(self, actions, bint batched) except -1:
        """Point at the caller's actions, or at a converted copy if their layout is unusual."""
        cdef int overflow = 0
        if not batched and not self.shape and (type(actions) is int or type(actions) is INT64):
            self.scalar = PyLong_AsLongLongAndOverflow(actions, &overflow)
            if not overflow:
                self.source, self.source_code = <const char*>&self.scalar, c"q"
                return 0
        if self.fits(actions, batched):
            return 0
        label = self.name(batched)
        array = real_array(actions, label)
        wanted = (self.num_worlds, *self.shape) if batched else self.shape
        if array.shape != wanted:
            row = f"each of {self.num_worlds} worlds" if batched else None
            raise ArgumentError(wrong_shape(label, array.shape, wanted, self.space, row))
        if not self.fits(array, batched):
            with np.errstate(over="ignore"):
                array = np.array(array, np.int64 if np.can_cast(array.dtype, np.int64) else np.float64, order="C")
            self.fits(array, batched)
        return 0

    cdef bint fits(self, actions, bint batched) noexcept:
        """Take ``actions`` as they are, if they are a plain array of the right shape."""
        if not cnp.PyArray_CheckExact(actions):
            return False
        cdef cnp.ndarray array = <cnp.ndarray>actions
        cdef int k, kind = cnp.PyArray_TYPE(array)
        if not cnp.PyArray_ISCARRAY_RO(array) or cnp.PyArray_NDIM(array) != len(self.shape) + batched:
            return False
        if batched and cnp.PyArray_DIM(array, 0) != self.num_worlds:
            return False
        for k in range(len(self.shape)):
            if cnp.PyArray_DIM(array, k + batched) != <Py_ssize_t>self.shape[k]:
                return False
        if kind == cnp.NPY_INT64 or kind == cnp.NPY_LONGLONG:
            self.source_code = c"q"
        elif kind == cnp.NPY_FLOAT32:
            self.source_code = c"f"
        elif kind == cnp.NPY_INT32:
            self.source_code = c"i"
        elif kind == cnp.NPY_FLOAT64:
            self.source_code = c"d"
        elif kind == cnp.NPY_BOOL or kind == cnp.NPY_UINT8:
            self.source_code = c"B"
        else:
            return False
        self.given, self.source = array, <const char*>cnp.PyArray_DATA(array)
        return True

    cdef bint load(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy these worlds' actions, and say whether any that counts is invalid."""
        cdef bint bad = self.load_all(start, stop)
        if self.turn is None:
            return bad
        if bad:
            bad = False
            for i in range(start, stop):
                if self.turn.to_play[i] == self.turn.agent:
                    bad |= self.load_all(i, i + 1)
        self.turn.silence(start, stop)
        return bad

    cdef inline bint load_all(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.source_code == c"q":
            return load_from(<const long long*>self.source, self, start, stop)
        if self.source_code == c"f":
            return load_from(<const float*>self.source, self, start, stop)
        if self.source_code == c"i":
            return load_from(<const int*>self.source, self, start, stop)
        if self.source_code == c"d":
            return load_from(<const double*>self.source, self, start, stop)
        return load_from(<const unsigned char*>self.source, self, start, stop)

    cdef int explain(self, actions, bint batched) except -1:
        """Raise for the first invalid action, if there is one."""
        label = self.name(batched)
        values = real_array(actions, label)
        if self.turn is not None:
            moves = self.turn.to_play_field.view == self.turn.agent
            values = np.where(moves.reshape((-1,) * batched + (1,) * len(self.shape)), values, self.turn.idle)
        message = invalid_action(values, label, self.shape, self.field.dtype, self.bounds, self.owner, list_two=True)
        if message:
            raise ArgumentError(message)
        return 0


cpdef list actions_by_agent(actions, agents, bint batched):
    """Each agent's actions, from a dict by agent or an array with an axis of agents."""
    if type(actions) is dict or isinstance(actions, Mapping):
        if len(actions) != len(agents) or not all([agent in actions for agent in agents]):
            raise ArgumentError(f"actions must have the keys {list(agents)}, but has {list(actions)}")
        return [actions[agent] for agent in agents]
    array = real_array(actions, "actions")
    if array.ndim <= batched or array.shape[batched] != len(agents):
        raise ArgumentError(f"actions must be a dict by agent, or an array whose axis {int(batched)} has the "
                            f"{len(agents)} agents, but the shape is {array.shape}")
    return list(array.swapaxes(0, 1) if batched else array)
