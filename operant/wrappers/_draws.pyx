"""Draws each world's parameters before its resets."""

cimport cython

from operant._utils.arrays cimport address
from operant.engine.internal cimport MAX_TILE, TileWrapper, stay_scalar
from operant.engine.maths64 cimport clip, exp, floor, log
from operant.engine.random cimport draw_bits, hash_bits, seed_stream, to_unit, word

import numpy as np

cdef enum:
    VECTOR = 8  # doubles in the widest vector register

# An integer is stored as the unsigned one of its size, which has the same bits.
ctypedef fused item:
    float
    double
    unsigned char
    unsigned short
    unsigned int
    unsigned long long

# One component of one parameter.
cdef struct Draw:
    char* values                # world 0's
    Py_ssize_t stride           # from one world's value to the next, in items
    Py_ssize_t item_size
    bint integer, logarithmic
    const double* low           # world 0's
    const double* high
    Py_ssize_t range_stride
    bint is_shared              # all worlds have the same range


cdef inline void interpolate(const Draw* draw, const double* lows, const double* highs, Py_ssize_t step,
                             double* values, int count) noexcept nogil:
    """Map uniform ``values`` from [0, 1) to their ranges. ``step`` is the stride of ``lows`` and ``highs``."""
    cdef double integer = draw.integer, value
    count = (count + VECTOR - 1) // VECTOR * VECTOR  # whole vectors, since a scalar remainder would take longer
    if draw.logarithmic:
        for k in range(count):  # operant: independent
            value = exp(log(lows[k * step]) * (1 - values[k]) + log(highs[k * step] + integer) * values[k])
            values[k] = clip(floor(value) if integer else value, lows[k * step], highs[k * step])
    else:
        for k in range(count):  # operant: independent
            value = lows[k * step] * (1 - values[k]) + (highs[k * step] + integer) * values[k]
            values[k] = clip(floor(value) if integer else value, lows[k * step], highs[k * step])


cdef inline void scatter(item* first, Py_ssize_t stride, const double* values, const Py_ssize_t* rows,
                         int count) noexcept nogil:
    for k in range(count):
        if item is float or item is double:
            first[rows[k] * stride] = <item>values[k]
        else:
            first[rows[k] * stride] = <item><long long>values[k]


cdef inline void store(const Draw* draw, const double* values, const Py_ssize_t* rows, int count) noexcept nogil:
    if not draw.integer and draw.item_size == 4:
        scatter(<float*>draw.values, draw.stride, values, rows, count)
    elif not draw.integer:
        scatter(<double*>draw.values, draw.stride, values, rows, count)
    elif draw.item_size == 1:
        scatter(<unsigned char*>draw.values, draw.stride, values, rows, count)
    elif draw.item_size == 2:
        scatter(<unsigned short*>draw.values, draw.stride, values, rows, count)
    elif draw.item_size == 4:
        scatter(<unsigned int*>draw.values, draw.stride, values, rows, count)
    else:
        scatter(<unsigned long long*>draw.values, draw.stride, values, rows, count)


@cython.final
cdef class ParameterDraws(TileWrapper):
    """``draws`` has each parameter's field, the field of its range, and whether it is log-uniform."""

    cdef Draw* draws
    cdef Py_ssize_t count, num_worlds
    cdef word* streams          # [world, 2]
    cdef word depth             # keeps nested wrappers' streams apart
    cdef tuple memory

    def __init__(self, draws, streams, depth, period):
        super().__init__(period)
        self.count, self.depth = sum([field.size for field, _, _ in draws]), depth
        self.memory = np.zeros(self.count * sizeof(Draw), np.uint8), tuple(draws), streams
        self.draws, self.streams = <Draw*>address(self.memory[0]), <word*>address(streams.storage)
        self.num_worlds = streams.num_worlds
        cdef Draw* draw = self.draws
        for field, ranges, logarithmic in draws:
            for component in np.ndindex(field.shape):
                column = field.view[(slice(None), *component)]
                draw.values, draw.item_size = <char*>address(column), column.itemsize
                draw.stride = column.strides[0] // column.itemsize
                draw.integer, draw.logarithmic = field.dtype.kind != "f", logarithmic
                draw.low = <const double*>address(ranges.view[(slice(None), 0, *component)])
                draw.high, draw.range_stride = draw.low + <Py_ssize_t>field.size, ranges.size
                draw += 1

    cdef void seed(self, Py_ssize_t i, word seed) noexcept nogil:
        seed_stream(hash_bits(seed, self.depth), self.streams + 2 * i)

    cdef void refresh(self) noexcept nogil:
        cdef Draw* draw
        for component in range(self.count):
            draw = &self.draws[component]
            draw.is_shared = True
            for i in range(self.num_worlds):
                at = i * draw.range_stride
                draw.is_shared &= draw.low[at] == draw.low[0] and draw.high[at] == draw.high[0]

    cdef void before_reset(self, const Py_ssize_t* rows, int count) noexcept nogil:
        cdef double values[MAX_TILE + VECTOR]
        cdef double lows[MAX_TILE + VECTOR]
        cdef double highs[MAX_TILE + VECTOR]
        cdef word* streams = self.streams
        cdef const Draw* draw
        for k in range(VECTOR):
            values[count + k] = lows[count + k] = highs[count + k] = 1
        for component in range(self.count):
            draw = &self.draws[component]
            for k in range(count):
                stay_scalar()
                values[k] = to_unit(draw_bits(streams + 2 * rows[k]))
            if draw.is_shared:
                lows[0], highs[0] = draw.low[0], draw.high[0]
                interpolate(draw, lows, highs, 0, values, count)
            else:
                for k in range(count):
                    lows[k], highs[k] = draw.low[rows[k] * draw.range_stride], draw.high[rows[k] * draw.range_stride]
                interpolate(draw, lows, highs, 1, values, count)
            store(draw, values, rows, count)
