"""Copies fields into arrays with one row for each world."""

cimport cython
from cpython.object cimport PyObject
from cython cimport floating
from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant.engine._observe.lines cimport copy_lines
from operant.engine._runtime.system cimport stay_scalar
from operant.engine.maths64 cimport clip

import math

import numpy as np

cnp.import_array()

cdef extern from "operant_transpose.h":
    const bint TRANSPOSES "OPERANT_TRANSPOSES"
    void transpose32 "operant_transpose32"(const float**, Py_ssize_t, float*, Py_ssize_t) noexcept nogil
    void transpose64 "operant_transpose64"(const double**, Py_ssize_t, float*, Py_ssize_t) noexcept nogil
    const bint TRANSPOSES_BYTES "OPERANT_TRANSPOSES_BYTES"
    void transpose_bytes "operant_transpose_bytes"(
        const char*, Py_ssize_t, Py_ssize_t, char*, Py_ssize_t) noexcept nogil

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

ctypedef fused signed_integer:
    signed char
    short
    int
    long long

# How a bool field is stored.
ctypedef fused flag:
    unsigned char
    unsigned int

# An integer is written as the unsigned one of its size, which has the same bits.
ctypedef fused result:
    float
    double
    unsigned char
    unsigned short
    unsigned int
    unsigned long long

cdef enum:
    STRIP = 256  # components that are transposed at once
    VALUES = 1024  # that are normalized at once
    LINE = 64  # bytes
    BLOCK_BYTES = 16384  # of rows that are copied while they are in the first cache

# What a row costs on its own, in rows of a vector loop.
cdef enum:
    FROM_COLUMNS = 6    # if it is all interleaved
    FROM_ANYTHING = 40
    CALL_BYTES = 1024   # that could be copied in the time of the calls for one row

cdef enum Method:
    INTERLEAVE  # arrays indexed by world, to four bytes each: floats to float32, or integers as they are
    CONVERT     # any number to another
    NORMALIZE
    COPY        # keep the bits
    FLAG        # whatever is not zero to 1

# A stretch of the output row that is made in one way.
cdef struct Segment:
    Method method
    char code                   # of the source dtype, as in the struct module
    Py_ssize_t item_size
    bint to_float               # the output's dtype is a float's,
    Py_ssize_t result_size      # of this size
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
        self.row_cost = FROM_ANYTHING

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        pass

    cdef void write_both(self, Py_ssize_t start, Py_ssize_t stop, char* out, char* copy, int streamed) noexcept nogil:
        """Make the rows once, for two arrays. It may write the first ``streamed`` of those past the cache."""
        cdef Py_ssize_t end, size = self.row_bytes, block = MAX_TILE
        cdef Py_ssize_t least = 1 if self.row_cost == 1 else 16  # which a transposition takes at once
        while block > least and block * size > BLOCK_BYTES:
            block //= 2
        while start < stop:
            end = min(start + block, stop)
            self.write(start, end, out)
            memcpy(copy + start * size, out + start * size, (end - start) * size)
            start = end

    cdef void write_rows(self, const Py_ssize_t* rows, int count, char* out) noexcept nogil:
        for k in range(count):
            self.write(rows[k], rows[k] + 1, out)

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


cdef inline void interleave_both(const float** columns, Py_ssize_t start, Py_ssize_t stop, float* out,
                                 float* copy) noexcept nogil:
    """Four columns, into two arrays from the same registers."""
    cdef const float* a = columns[0]
    cdef const float* b = columns[1]
    cdef const float* c = columns[2]
    cdef const float* d = columns[3]
    for i in range(start, stop):  # operant: independent
        w, x, y, z = a[i], b[i], c[i], d[i]
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = w, x, y, z
        copy[4 * i], copy[4 * i + 1], copy[4 * i + 2], copy[4 * i + 3] = w, x, y, z


cdef inline void interleave_rows(const float** columns, Py_ssize_t width, const Py_ssize_t* rows, int count,
                                 float* out) noexcept nogil:
    for j in range(count):
        i = rows[j]
        for k in range(width):
            stay_scalar()
            out[i * width + k] = columns[k][i]


cdef inline void spread(const float* strip, Py_ssize_t width, Py_ssize_t rows, float* out,
                        Py_ssize_t length) noexcept nogil:
    """Copy packed rows into longer ones. Unrolling by four keeps the loop's overhead from slowing the stores."""
    cdef Py_ssize_t k
    while rows >= 4:
        for k in range(4):
            memcpy(out + k * length, strip + k * width, width * sizeof(float))
        out, strip, rows = out + 4 * length, strip + 4 * width, rows - 4
    for k in range(rows):
        memcpy(out + k * length, strip + k * width, width * sizeof(float))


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
    elif count == 2 and stop - start >= 16:
        interleave_narrow(columns, 2, start, stop, strip)
        spread(strip, 2, stop - start, out + start * length, length)
    elif count == 3 and stop - start >= 16:
        interleave_narrow(columns, 3, start, stop, strip)
        spread(strip, 3, stop - start, out + start * length, length)
    elif count < 4 or stop - start < 4:
        for k in range(count):
            for i in range(start, stop):  # operant: independent
                out[i * length + k] = <float>columns[k][i]
    else:
        # Four columns at a time, so that each row takes 16-byte stores. The last strip may overlap.
        for k in range(0, count, 4):
            first = min(k, count - 4)
            interleave_narrow(columns + first, 4, start, stop, strip)
            spread(strip, 4, stop - start, out + start * length + first, length)


# What follows is compiled for many pairs of types, so each has at most one loop that vectorizes, over consecutive
# items. Items that lie apart are loaded or stored one at a time in any case.

cdef inline void convert_apart(const number* data, Py_ssize_t step, result* out, Py_ssize_t out_step,
                               Py_ssize_t count) noexcept nogil:
    """Unrolling by two keeps the loop's overhead from slowing the stores."""
    cdef Py_ssize_t k
    for k in range(0, count - 1, 2):
        stay_scalar()
        out[k * out_step], out[(k + 1) * out_step] = <result>data[k * step], <result>data[(k + 1) * step]
    if count & 1:
        out[(count - 1) * out_step] = <result>data[(count - 1) * step]


cdef void convert(const number* data, const Segment* s, Py_ssize_t start, Py_ssize_t stop, result* out,
                  Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i, k, worlds, count = s.count, step = s.component_step, world_step = s.world_step
    cdef bint is_common = sizeof(result) != 2 and sizeof(result) != sizeof(number) and sizeof(number) != 8
    if result in floating:
        is_common = True
    data, out, worlds = data + start * world_step, out + start * length, stop - start
    if count == length == world_step:  # both are one run
        count, step, worlds = count * worlds, 1, 1
    if count < 8:
        for k in range(count):
            convert_apart(data + k * step, world_step, out + k, length, worlds)
    elif is_common and step == 1:
        for i in range(worlds):
            for k in range(count):  # operant: independent
                out[i * length + k] = <result>data[i * world_step + k]
    else:
        for i in range(worlds):
            convert_apart(data + i * world_step, step, out + i * length, 1, count)


cdef void mark(const number* data, const Segment* s, Py_ssize_t start, Py_ssize_t stop, result* out,
               Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i, k, count = s.count, step = s.component_step, world_step = s.world_step
    if number in flag:
        if sizeof(result) == 1 and count == length == 2 and world_step == 1:  # as for two agents
            for i in range(start, stop):  # operant: independent
                out[2 * i], out[2 * i + 1] = data[i] != 0, data[i + step] != 0
            return
    data, out, stop = data + start * world_step, out + start * length, stop - start
    if count == length == world_step:  # both are one run
        count, step, stop = count * stop, 1, 1
    if step == 1 and count >= 8:
        for i in range(stop):
            for k in range(count):  # operant: independent
                out[i * length + k] = data[i * world_step + k] != 0
    elif count < 8:
        for k in range(count):
            for i in range(stop):
                stay_scalar()
                out[i * length + k] = data[i * world_step + k * step] != 0
    else:
        for i in range(stop):
            for k in range(count):
                if result is not float:
                    stay_scalar()
                out[i * length + k] = data[i * world_step + k * step] != 0


cdef void transfer(const number* data, const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out,
                   Py_ssize_t length) noexcept nogil:
    """``out`` addresses the segment's place in the row of world 0.

    A sign matters only where an integer widens or becomes a float, so ``write_segment`` otherwise passes it unsigned.
    """
    cdef bint is_signed = False
    if number in signed_integer:
        is_signed = True
    if s.method == FLAG and s.result_size == 1:
        if not is_signed:
            mark(data, s, start, stop, <unsigned char*>out, length)
    elif s.to_float and s.result_size == 4:
        convert(data, s, start, stop, <float*>out, length)
    elif s.to_float:
        convert(data, s, start, stop, <double*>out, length)
    elif number is float or number is double:
        pass  # a float never becomes an integer
    elif s.result_size == 1 and not is_signed:
        convert(data, s, start, stop, <unsigned char*>out, length)
    elif s.result_size == 2 and not (is_signed and sizeof(number) >= 2):
        convert(data, s, start, stop, <unsigned short*>out, length)
    elif s.result_size == 4 and not (is_signed and sizeof(number) >= 4):
        convert(data, s, start, stop, <unsigned int*>out, length)
    elif not (is_signed and sizeof(number) == 8):
        convert(data, s, start, stop, <unsigned long long*>out, length)


cdef void mark_wide(const unsigned int* data, const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out,
                    Py_ssize_t length) noexcept nogil:
    """A bool field, which is stored as C ints, as 0 or 1 in a dtype of more than one byte."""
    if s.to_float and s.result_size == 4:
        mark(data, s, start, stop, <float*>out, length)
    elif s.to_float:
        mark(data, s, start, stop, <double*>out, length)
    elif s.result_size == 2:
        mark(data, s, start, stop, <unsigned short*>out, length)
    elif s.result_size == 4:
        mark(data, s, start, stop, <unsigned int*>out, length)
    else:
        mark(data, s, start, stop, <unsigned long long*>out, length)


cdef Py_ssize_t copy_in_bulk(const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out,
                             Py_ssize_t length) noexcept nogil:
    """Copy those worlds for which something beats a loop over items, and return the first that is left."""
    cdef Py_ssize_t i, size = s.item_size
    if s.count == length == s.world_step:
        memcpy(out + start * length * size, s.data + start * length * size, (stop - start) * length * size)
        return stop
    if s.component_step == 1 and s.count >= 8:
        for i in range(start, stop):
            memcpy(out + i * length * size, s.data + i * s.world_step * size, s.count * size)
        return stop
    if TRANSPOSES_BYTES and size == 1 and s.world_step == 1 and s.count > 1:
        while stop - start >= 16:
            transpose_bytes(s.data + start, s.component_step, s.count, out + start * length, length)
            start += 16
    return start


cdef void write_segment(const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out, Py_ssize_t n) noexcept nogil:
    """``out`` addresses the segment's place in the row of world 0, and a row has ``n`` items."""
    cdef bint is_signed = s.code >= c"a"  # signed integers have lower-case codes
    if (s.method == FLAG and s.result_size == 1) or (not s.to_float and s.result_size <= s.item_size):
        is_signed = False  # it gives the same bits
    if s.method == COPY:
        start = copy_in_bulk(s, start, stop, out, n)
    elif TRANSPOSES_BYTES and s.item_size == 1 and s.world_step == 1 and s.count >= 8:
        start = convert_bytes(s, start, stop, out, n)
    if start == stop:
        return
    if s.method == FLAG and s.result_size > 1 and s.item_size > 1:  # a flag of one byte is 0 or 1 already
        mark_wide(<const unsigned int*>s.data, s, start, stop, out, n)
    elif s.code == c"f":
        transfer(<const float*>s.data, s, start, stop, out, n)
    elif s.code == c"d":
        transfer(<const double*>s.data, s, start, stop, out, n)
    elif s.item_size == 1 and is_signed:
        transfer(<const signed char*>s.data, s, start, stop, out, n)
    elif s.item_size == 1:
        transfer(<const unsigned char*>s.data, s, start, stop, out, n)
    elif s.item_size == 2 and is_signed:
        transfer(<const short*>s.data, s, start, stop, out, n)
    elif s.item_size == 2:
        transfer(<const unsigned short*>s.data, s, start, stop, out, n)
    elif s.item_size == 4 and is_signed:
        transfer(<const int*>s.data, s, start, stop, out, n)
    elif s.item_size == 4:
        transfer(<const unsigned int*>s.data, s, start, stop, out, n)
    elif is_signed:
        transfer(<const long long*>s.data, s, start, stop, out, n)
    else:
        transfer(<const unsigned long long*>s.data, s, start, stop, out, n)


cdef Py_ssize_t convert_bytes(const Segment* s, Py_ssize_t start, Py_ssize_t stop, char* out,
                              Py_ssize_t length) noexcept nogil:
    """Convert a field of bytes that is indexed by world last, and return the first world that is left.

    Sixteen worlds at a time become rows, and converting those vectorizes.
    """
    cdef char rows[16 * STRIP]
    cdef Segment strip = s[0]
    cdef Py_ssize_t first, done, width = min(s.count, <Py_ssize_t>STRIP)
    strip.data, strip.count, strip.world_step, strip.component_step = rows, width, width, 1
    while stop - start >= 16:
        done = 0
        while done < s.count:
            first = min(done, s.count - width)  # the last strip may overlap
            transpose_bytes(s.data + first * s.component_step + start, s.component_step, width, rows, width)
            write_segment(&strip, 0, 16, out + (start * length + first) * s.result_size, length)
            done += width
        start += 16
    return start


cdef void normalize(const Segment* s, Py_ssize_t start, Py_ssize_t stop, float* out, Py_ssize_t length) noexcept nogil:
    """A strip at a time is converted to doubles, so that one loop serves every dtype."""
    cdef double values[VALUES]
    cdef float scaled[VALUES]
    cdef float* target
    cdef Segment strip = s[0]
    cdef Py_ssize_t k, first, worlds, width, most = max(<int>VALUES // max(s.count, 1), 1)
    cdef double low = s.low, span = s.span
    strip.method, strip.result_size = CONVERT, sizeof(double)
    while start < stop:
        worlds, first = min(most, stop - start), 0
        while first < s.count:
            width = strip.count = min(s.count - first, <Py_ssize_t>VALUES)
            strip.data = s.data + (start * s.world_step + first * s.component_step) * s.item_size
            write_segment(&strip, 0, worlds, <char*>values, width)
            target = out + start * length if width == length else scaled
            if span == 0:
                memset(target, 0, worlds * width * sizeof(float))
            else:
                for k in range(worlds * width):  # operant: independent
                    target[k] = <float>clip((values[k] - low) / span, 0, 1)
            if 8 <= width < length:
                spread(scaled, width, worlds, out + start * length + first, length)
            elif width < length:
                for k in range(width):
                    convert_apart(<const float*>scaled + k, width, out + start * length + first + k, length, worlds)
            first += width
        start += worlds


cdef Method choose_method(field, limits, bint is_flag, dtype):
    if limits:
        return NORMALIZE
    if is_flag or dtype == bool:
        return FLAG
    if not field.world_major and dtype.itemsize == 4:
        if field.dtype == dtype or field.dtype.kind == dtype.kind == "f":
            return INTERLEAVE
    is_alike = field.dtype.itemsize == dtype.itemsize and (field.dtype.kind == "f") == (dtype.kind == "f")
    return COPY if is_alike else CONVERT


cdef class Gather(Plan):
    """Whole fields, flattened and joined. ``sources`` pairs each field with its normalization.

    ``places`` says where in the row each starts, if there are gaps. ``flags`` marks the bool fields that are to
    give 0 or 1 in any dtype.
    """

    cdef Segment* segments
    cdef Py_ssize_t num_segments
    cdef bint is_interleaved    # the whole row is one segment of columns that keep their four bytes
    cdef bint is_lines          # the whole row is runs of a world's own items, copied as they are to whole cache lines
    cdef tuple memory

    def __init__(self, sources, dtype, shape, places=None, flags=None):
        Plan.__init__(self, dtype, shape)
        methods = [choose_method(field, limits, flags is not None and flags[k], self.dtype)
                   for k, (field, limits) in enumerate(sources)]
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
        for k, ((field, limits), method) in enumerate(zip(sources, methods)):
            code, size = ord(field.dtype.char), field.size
            offset = offset if places is None else places[k]
            if not (s != NULL and method == s.method == INTERLEAVE and s.code == code and s.offset + s.count == offset):
                s = &self.segments[self.num_segments]
                self.num_segments += 1
                s.method, s.code, s.item_size = method, code, field.dtype.itemsize
                s.to_float, s.result_size = self.dtype.kind == "f", self.dtype.itemsize
                s.offset, s.columns = offset, column
                s.data = <const char*>cnp.PyArray_DATA(field.storage)
                s.world_step = field.storage.strides[0] // s.item_size if field.world_major else 1
                s.component_step = 1 if field.world_major else field.storage.shape[field.storage.ndim - 1]
                if limits:
                    s.low, s.span = limits[0], limits[1] - limits[0]
            s.count += size
            offset += size
            if method == INTERLEAVE:
                column += size
        self.is_lines = (
            all([method == COPY for method in methods])
            and all([field.world_major and field.bytes_per_world % LINE == 0 for field, _ in sources])
            and sum([field.size for field, _ in sources]) == self.length)
        self.is_interleaved = s != NULL and s.method == INTERLEAVE and s.item_size == 4 and s.count == self.length
        if self.is_interleaved:
            self.row_cost = FROM_COLUMNS
        else:  # a world's own long run of items is as fast alone
            runs = sum([field.size for field, _ in sources if field.world_major and field.size >= 64])
            self.row_cost = 1 + (FROM_ANYTHING - 1) * (self.length - runs) // max(self.length, 1)
            self.row_cost = min(self.row_cost + CALL_BYTES // max(self.row_bytes, 1), <Py_ssize_t>FROM_ANYTHING)

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        cdef const Segment* s
        cdef Py_ssize_t k, n = self.length
        for k in range(self.num_segments):
            s = &self.segments[k]
            if s.method == NORMALIZE:
                normalize(s, start, stop, <float*>out + s.offset, n)
            elif s.method != INTERLEAVE:
                write_segment(s, start, stop, out + s.offset * s.result_size, n)
            elif s.item_size == 4:
                interleave(<const float**>s.columns, s.count, start, stop, <float*>out + s.offset, n)
            else:
                interleave(<const double**>s.columns, s.count, start, stop, <float*>out + s.offset, n)

    cdef void write_both(self, Py_ssize_t start, Py_ssize_t stop, char* out, char* copy, int streamed) noexcept nogil:
        if self.is_interleaved and self.length == 4:
            interleave_both(<const float**>self.segments.columns, start, stop, <float*>out, <float*>copy)
        elif self.is_lines and (<size_t>out | <size_t>copy) % LINE == 0:
            self.write_lines(start, stop, out, copy, streamed)
        else:
            Plan.write_both(self, start, stop, out, copy, streamed)

    @cython.final
    cdef void write_lines(self, Py_ssize_t start, Py_ssize_t stop, char* out, char* copy, int streamed) noexcept nogil:
        cdef const Segment* s
        cdef Py_ssize_t i, k, size, place = start * self.row_bytes
        for i in range(start, stop):
            for k in range(self.num_segments):
                s = &self.segments[k]
                size = s.count * s.item_size
                copy_lines(s.data + i * s.world_step * s.item_size, size, out + place, copy + place, streamed)
                place += size

    cdef void write_rows(self, const Py_ssize_t* rows, int count, char* out) noexcept nogil:
        if not self.is_interleaved:
            Plan.write_rows(self, rows, count, out)
        elif self.length == 4:  # a width known to the compiler is unrolled
            interleave_rows(<const float**>self.segments.columns, 4, rows, count, <float*>out)
        else:
            interleave_rows(<const float**>self.segments.columns, self.length, rows, count, <float*>out)


@cython.final
cdef class Packed(Plan):
    """Flat rows of ``length`` items, of which each plan writes its own stretch. Any gaps between those are zero."""

    cdef PyObject** plans
    cdef Py_ssize_t num_plans
    cdef bint has_gaps
    cdef tuple memory

    def __init__(self, plans, dtype, length, bint has_gaps):
        Plan.__init__(self, dtype, (length,))
        if any([(<Plan?>plan).row_bytes != self.row_bytes for plan in plans]):
            raise ValueError(f"every plan must be for rows of {self.row_bytes} bytes")
        cdef cnp.ndarray addresses = np.array([id(plan) for plan in plans], np.uintp)
        self.memory, self.has_gaps = (addresses, tuple(plans)), has_gaps
        self.plans, self.num_plans = <PyObject**>cnp.PyArray_DATA(addresses), len(plans)
        if all([plan.row_cost == 1 for plan in plans]):
            self.row_cost = 1

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        if self.has_gaps:
            memset(out + start * self.row_bytes, 0, (stop - start) * self.row_bytes)
        for k in range(self.num_plans):
            (<Plan>self.plans[k]).write(start, stop, out)
