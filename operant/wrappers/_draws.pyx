"""Draws each world's parameters before its resets."""

cimport cython

from operant._utils.arrays cimport address
from operant.engine.internal cimport TileWrapper
from operant.engine.maths64 cimport clip, exp, floor, log
from operant.engine.random cimport draw_bits, hash_bits, seed_stream, to_unit, word

import numpy as np

# One component of one parameter.
cdef struct Draw:
    char* values                # world 0's
    Py_ssize_t stride           # from one world's value to the next, in bytes
    Py_ssize_t item_size
    bint whole, logarithmic
    const double* low           # world 0's
    const double* high
    Py_ssize_t range_stride     # in items


cdef inline void store(const Draw* draw, Py_ssize_t i, double value) noexcept nogil:
    cdef char* place = draw.values + i * draw.stride
    if not draw.whole and draw.item_size == 4:
        (<float*>place)[0] = <float>value
    elif not draw.whole:
        (<double*>place)[0] = value
    # The low bytes of a whole number are right for signed and unsigned types alike.
    elif draw.item_size == 1:
        (<unsigned char*>place)[0] = <unsigned char><long long>value
    elif draw.item_size == 2:
        (<unsigned short*>place)[0] = <unsigned short><long long>value
    elif draw.item_size == 4:
        (<unsigned int*>place)[0] = <unsigned int><long long>value
    else:
        (<long long*>place)[0] = <long long>value


cdef enum:
    GROUP = 8  # worlds whose draws are made together, in one vector of doubles


cdef inline void draw_logarithmic(const Draw* draw, word* streams, const Py_ssize_t* rows, int count) noexcept nogil:
    cdef double[GROUP] low, high, share, values
    cdef double whole = draw.whole
    for k in range(GROUP):
        low[k] = high[k] = share[k] = 1
    for k in range(count):
        low[k], high[k] = draw.low[rows[k] * draw.range_stride], draw.high[rows[k] * draw.range_stride]
        share[k] = to_unit(draw_bits(streams + 2 * rows[k]))
    for k in range(GROUP):
        values[k] = exp(log(low[k]) * (1 - share[k]) + log(high[k] + whole) * share[k])
    for k in range(count):
        store(draw, rows[k], clip(floor(values[k]) if draw.whole else values[k], low[k], high[k]))


cdef inline void draw_uniform(const Draw* draw, word* streams, Py_ssize_t i) noexcept nogil:
    cdef double low = draw.low[i * draw.range_stride], high = draw.high[i * draw.range_stride]
    cdef double share = to_unit(draw_bits(streams + 2 * i))
    cdef double value = low * (1 - share) + (high + draw.whole) * share
    store(draw, i, clip(floor(value) if draw.whole else value, low, high))


@cython.final
cdef class ParameterDraws(TileWrapper):
    """``draws`` has each parameter's field, the field of its range, and whether it is log-uniform."""

    cdef Draw* draws
    cdef Py_ssize_t count
    cdef word* streams          # [world, 2]
    cdef word depth             # keeps nested wrappers' streams apart
    cdef tuple memory

    def __init__(self, draws, streams, depth, period):
        super().__init__(period)
        self.count, self.depth = sum([field.size for field, _, _ in draws]), depth
        self.memory = np.zeros(self.count * sizeof(Draw), np.uint8), tuple(draws), streams
        self.draws, self.streams = <Draw*>address(self.memory[0]), <word*>address(streams.storage)
        cdef Draw* draw = self.draws
        for field, ranges, logarithmic in draws:
            for component in np.ndindex(field.shape):
                column = field.view[(slice(None), *component)]
                draw.values, draw.stride, draw.item_size = <char*>address(column), column.strides[0], column.itemsize
                draw.whole, draw.logarithmic = field.dtype.kind != "f", logarithmic
                draw.low = <const double*>address(ranges.view[(slice(None), 0, *component)])
                draw.high, draw.range_stride = draw.low + <Py_ssize_t>field.size, ranges.size
                draw += 1

    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil:
        seed_stream(hash_bits(seed, self.depth), self.streams + 2 * i)

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef Draw draw
        cdef int first
        for component in range(self.count):
            draw = self.draws[component]
            if draw.logarithmic:
                first = 0
                while first < count:
                    draw_logarithmic(&draw, self.streams, rows + first, min(count - first, <int>GROUP))
                    first += GROUP
            else:
                for k in range(count):
                    draw_uniform(&draw, self.streams, rows[k])
