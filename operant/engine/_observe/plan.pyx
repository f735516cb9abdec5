"""Copies fields into arrays with one row for each world."""

cimport numpy as cnp
from cython cimport floating
from libc.string cimport memcpy, memset

from operant.engine.maths64 cimport clip

import math

import numpy as np

cnp.import_array()

cdef extern from "operant_transpose.h":
    const bint TRANSPOSES "OPERANT_TRANSPOSES"
    void transpose32 "operant_transpose32"(const float**, Py_ssize_t, float*, Py_ssize_t) noexcept nogil
    void transpose64 "operant_transpose64"(const double**, Py_ssize_t, float*, Py_ssize_t) noexcept nogil

MAX_TILE_SIZE = MAX_TILE

ctypedef fused number:
    float
    double
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long long
    unsigned long long

cdef enum Method:
    INTERLEAVE  # float arrays indexed by world, to float32
    CONVERT     # any number to float32
    NORMALIZE
    COPY        # keep the dtype
    FLAG        # C int to bool

# A stretch of the output row that is made in one way.
cdef struct Segment:
    Method method
    char code                   # of the source dtype, as in the struct module
    Py_ssize_t item_size
    Py_ssize_t offset, count    # in the row
    const char* data
    Py_ssize_t world_step, component_step  # in items
    const char** columns        # for INTERLEAVE, which joins fields: one array for each component
    double low, span


cdef class Plan:
    """How to produce one output array."""

    def __init__(self, dtype, shape):
        self.dtype = np.dtype(dtype)
        self.shape = tuple(shape)
        self.length = math.prod(self.shape)
        self.row_bytes = self.length * self.dtype.itemsize

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        pass

    cdef void write_validity(self, Py_ssize_t start, Py_ssize_t stop, unsigned char* valid) noexcept nogil:
        memset(valid + start * self.length, 1, (stop - start) * self.length)


cdef inline void interleave_narrow(const floating** columns, Py_ssize_t width, Py_ssize_t start,
                                   Py_ssize_t stop, float* out) noexcept nogil:
    # `out` addresses the row of `start`. Only a width known to the compiler becomes vector shuffles.
    cdef const floating* a = columns[0]
    cdef const floating* b = columns[1 if width > 1 else 0]
    cdef const floating* c = columns[2 if width > 2 else 0]
    cdef const floating* d = columns[3 if width > 3 else 0]
    cdef Py_ssize_t i, j
    if width == 4:
        for i in range(start, stop):  # operant: independent
            j = 4 * (i - start)
            out[j], out[j + 1], out[j + 2], out[j + 3] = <float>a[i], <float>b[i], <float>c[i], <float>d[i]
    elif width == 3:
        for i in range(start, stop):  # operant: independent
            j = 3 * (i - start)
            out[j], out[j + 1], out[j + 2] = <float>a[i], <float>b[i], <float>c[i]
    elif width == 2:
        for i in range(start, stop):  # operant: independent
            j = 2 * (i - start)
            out[j], out[j + 1] = <float>a[i], <float>b[i]
    else:
        for i in range(start, stop):  # operant: independent
            out[i - start] = <float>a[i]


cdef void interleave(const floating** columns, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
                     float* out, Py_ssize_t length) noexcept nogil:
    cdef float strip[4 * MAX_TILE]
    cdef Py_ssize_t i, k, first
    # Eight whole rows at a time, so that the output is written in order. The last strip may overlap.
    while TRANSPOSES and count >= 8 and stop - start >= 8:
        for k in range(0, count, 8):
            first = min(k, count - 8)
            if floating is float:
                transpose32(columns + first, start, out + start * length + first, length)
            else:
                transpose64(columns + first, start, out + start * length + first, length)
        start += 8
    if count == length and count <= 4:
        interleave_narrow(columns, count, start, stop, out + start * length)
    elif count < 4 or stop - start < 4:
        for k in range(count):
            for i in range(start, stop):  # operant: independent
                out[i * length + k] = <float>columns[k][i]
    else:
        # Four columns at a time, so that each row takes 16-byte stores. The last strip may overlap.
        for k in range(0, count, 4):
            first = min(k, count - 4)
            interleave_narrow(columns + first, 4, start, stop, strip)
            for i in range(stop - start):
                memcpy(out + (start + i) * length + first, strip + 4 * i, 16)


cdef void transfer(const number* data, const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out,
                   Py_ssize_t length) noexcept nogil:
    cdef const number* source
    cdef Py_ssize_t i, k, at, count = s.count, step = s.component_step
    cdef double low = s.low, span = s.span
    if s.method == COPY and s.world_step == length and count == length:
        memcpy(<number*>out + start * length, data + start * length, (stop - start) * length * sizeof(number))
        return
    for i in range(start, stop):  # operant: independent
        source, at = data + i * s.world_step, i * length + s.offset
        if s.method == COPY and step == 1:
            memcpy(<number*>out + at, source, count * sizeof(number))
        elif s.method == COPY:
            for k in range(count):
                (<number*>out)[at + k] = source[k * step]
        elif s.method == FLAG:
            for k in range(count):
                out[at + k] = source[k * step] != 0
        elif s.method == CONVERT:
            for k in range(count):
                (<float*>out)[at + k] = <float>source[k * step]
        elif span == 0:
            memset(<float*>out + at, 0, count * sizeof(float))
        else:
            for k in range(count):
                (<float*>out)[at + k] = <float>clip((source[k * step] - low) / span, 0, 1)


cdef Method choose_method(field, normalize, dtype):
    if normalize:
        return NORMALIZE
    if dtype == bool:
        return FLAG
    if dtype == np.float32 and field.dtype.kind == "f" and not field.world_major:
        return INTERLEAVE
    return COPY if field.dtype == dtype else CONVERT


cdef class Gather(Plan):
    """Whole fields, flattened and joined. ``sources`` pairs each field with its normalization.

    ``places`` says where in the row each starts, if there are gaps.
    """

    cdef Segment* segments
    cdef Py_ssize_t num_segments
    cdef tuple memory

    def __init__(self, sources, dtype, shape, places=None):
        Plan.__init__(self, dtype, shape)
        methods = [choose_method(field, normalize, self.dtype) for field, normalize in sources]
        cdef cnp.ndarray segments = np.zeros(len(sources) * sizeof(Segment), np.uint8)
        cdef cnp.ndarray columns = np.array(
            [address for (field, _), method in zip(sources, methods) if method == INTERLEAVE
             for address, _ in field.columns()], np.uintp)
        cdef const char** column = <const char**>cnp.PyArray_DATA(columns)
        cdef Segment* s = NULL
        cdef Py_ssize_t offset = 0, size
        cdef char code
        self.memory = (segments, columns, [field.storage for field, _ in sources])
        self.segments = <Segment*>cnp.PyArray_DATA(segments)
        for k, ((field, normalize), method) in enumerate(zip(sources, methods)):
            code, size = ord(field.dtype.char), field.size
            offset = offset if places is None else places[k]
            if not (s != NULL and method == s.method == INTERLEAVE and s.code == code and s.offset + s.count == offset):
                s = &self.segments[self.num_segments]
                self.num_segments += 1
                s.method, s.code, s.item_size = method, code, field.dtype.itemsize
                s.offset, s.columns = offset, column
                s.data = <const char*>cnp.PyArray_DATA(field.storage)
                s.world_step = field.storage.strides[0] // s.item_size if field.world_major else 1
                s.component_step = 1 if field.world_major else field.storage.shape[field.storage.ndim - 1]
                if normalize:
                    s.low, s.span = normalize[0], normalize[1] - normalize[0]
            s.count += size
            offset += size
            if method == INTERLEAVE:
                column += size

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        cdef const Segment* s
        cdef Py_ssize_t k, n = self.length
        for k in range(self.num_segments):
            s = &self.segments[k]
            if s.method == INTERLEAVE and s.code == c"f":
                interleave(<const float**>s.columns, s.count, start, stop, <float*>out + s.offset, n)
            elif s.method == INTERLEAVE:
                interleave(<const double**>s.columns, s.count, start, stop, <float*>out + s.offset, n)
            elif s.code == c"f":
                transfer(<const float*>s.data, s, start, stop, out, n)
            elif s.code == c"d":
                transfer(<const double*>s.data, s, start, stop, out, n)
            elif s.code == c"b":
                transfer(<const signed char*>s.data, s, start, stop, out, n)
            elif s.code == c"B":
                transfer(<const unsigned char*>s.data, s, start, stop, out, n)
            elif s.code == c"h":
                transfer(<const short*>s.data, s, start, stop, out, n)
            elif s.code == c"H":
                transfer(<const unsigned short*>s.data, s, start, stop, out, n)
            elif s.item_size == 4 and s.code >= c"a":  # signed integers have lower-case codes
                transfer(<const int*>s.data, s, start, stop, out, n)
            elif s.item_size == 4:
                transfer(<const unsigned int*>s.data, s, start, stop, out, n)
            elif s.code >= c"a":
                transfer(<const long long*>s.data, s, start, stop, out, n)
            else:
                transfer(<const unsigned long long*>s.data, s, start, stop, out, n)
