"""Moves whole records out of and into a kernel's fields, compiled because one step takes microseconds.

A *template* is a record whose arrays are views of the fields.
"""

cimport cython
from cpython.object cimport PyObject_GenericSetAttr
from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.random cimport word
from operant.orbital._physics.stages cimport TILE, Stage

import numpy as np

from operant.orbital._scenario.tree import Record

cnp.import_array()

cdef extern from *:
    """
    #ifdef __SSE2__
    #include <immintrin.h>
    /* Copies whole cache lines straight to memory, which spares reading them first. */
    static inline void orbital_stream(char *target, const char *source, size_t size) {
        size_t k = -(size_t)target & 63;
        if (k > size) k = size;
        if (k) memcpy(target, source, k);
        for (; k + 64 <= size; k += 64)
    #ifdef __AVX__
            for (size_t j = 0; j < 64; j += 32)
                _mm256_stream_si256((__m256i *)(target + k + j), _mm256_loadu_si256((const __m256i *)(source + k + j)));
    #else
            for (size_t j = 0; j < 64; j += 16)
                _mm_stream_si128((__m128i *)(target + k + j), _mm_loadu_si128((const __m128i *)(source + k + j)));
    #endif
        if (k < size) memcpy(target + k, source + k, size - k);
    }
    #define orbital_finish_streaming _mm_sfence
    #else
    #define orbital_stream memcpy
    #define orbital_finish_streaming() ((void)0)
    #endif
    """
    void stream "orbital_stream"(char* target, const char* source, size_t size) noexcept nogil
    void finish_streaming "orbital_finish_streaming"() noexcept nogil

cdef type RECORD = Record
cdef object NEW = object.__new__
cdef object FLOAT64 = np.float64, INT64 = np.int64, BOOL = np.bool_


cpdef object copy_out(template):
    """A record of fresh arrays, with NumPy scalars for those without axes. Read-only arrays are shared."""
    if cnp.PyArray_CheckExact(template):
        return copy_array(<cnp.ndarray>template)
    if isinstance(template, RECORD):
        record = NEW(type(template))
        PyObject_GenericSetAttr(record, "__dict__", copy_out(template.__dict__))
        return record
    if type(template) is dict:
        return {key: copy_out(value) for key, value in (<dict>template).items()}
    if type(template) is tuple:
        return tuple([copy_out(value) for value in <tuple>template])
    return template


cdef object copy_array(cnp.ndarray array):
    if cnp.PyArray_NDIM(array) == 0:
        return cnp.PyArray_ToScalar(cnp.PyArray_DATA(array), array)
    if not cnp.PyArray_ISWRITEABLE(array):
        return array
    if not cnp.PyArray_IS_C_CONTIGUOUS(array):
        return cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    cdef cnp.ndarray fresh = cnp.PyArray_EMPTY(
        cnp.PyArray_NDIM(array), cnp.PyArray_DIMS(array), cnp.PyArray_TYPE(array), 0)
    memcpy(cnp.PyArray_DATA(fresh), cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    return fresh


cpdef bint try_fill(template, given) except -1:
    """Copy ``given`` into one world's template. False, after any part of that, if it needs a closer look."""
    if not isinstance(given, RECORD):
        return False
    cdef dict parts = given.__dict__
    for name, target in (<dict>template.__dict__).items():
        part = parts.get(name)
        if not cnp.PyArray_CheckExact(target):
            if not try_fill(target, part):
                return False
        elif not try_fill_array(<cnp.ndarray>target, part):
            return False
        elif not is_valid(<cnp.ndarray>target, name == "propellant_mass"):
            return False
    return True


cdef bint try_fill_array(cnp.ndarray target, given) except -1:
    cdef int kind = cnp.PyArray_TYPE(target)
    cdef void* data = cnp.PyArray_DATA(target)
    if cnp.PyArray_NDIM(target) == 0:
        if type(given) is not (FLOAT64 if kind == cnp.NPY_FLOAT64 else BOOL if kind == cnp.NPY_BOOL else INT64):
            return False
        cnp.PyArray_ScalarAsCtype(given, data)
        return True
    if not cnp.PyArray_CheckExact(given):
        return False
    cdef cnp.ndarray source = <cnp.ndarray>given
    if not (cnp.PyArray_TYPE(source) == kind and cnp.PyArray_ISCARRAY_RO(source)
            and cnp.PyArray_IS_C_CONTIGUOUS(target) and cnp.PyArray_SAMESHAPE(source, target)):
        return False
    memcpy(data, cnp.PyArray_DATA(source), cnp.PyArray_NBYTES(target))
    return True


cdef bint is_valid(cnp.ndarray array, bint non_negative) noexcept:
    """Whether floats are finite, counts are not negative, and nor are floats if ``non_negative``."""
    cdef const double* floats = <const double*>cnp.PyArray_DATA(array)
    cdef const int64_t* counts = <const int64_t*>cnp.PyArray_DATA(array)
    cdef int kind = cnp.PyArray_TYPE(array)
    cdef Py_ssize_t k
    if kind == cnp.NPY_BOOL:
        return True
    for k in range(cnp.PyArray_SIZE(array)):
        if kind != cnp.NPY_FLOAT64:
            if not 0 <= counts[k] <= 4611686018427387904LL:
                return False
        elif not isfinite(floats[k]) or (non_negative and floats[k] < 0):
            return False
    return True


# Evenly spaced rows of a field, and their history. Sizes are in bytes.
cdef struct Track:
    const char* field   # [row, world]
    char* history       # [time, row, world]
    Py_ssize_t rows, pitch, step_size, item_size
    bint is_outcome, streams


@cython.final
cdef class Recording(Stage):
    """Writes fields to their histories, while a tile is in cache. ``step`` is each world's count of steps.

    Attributes
    ----------
    time : int
        How many steps a world has taken unless it has ended. Nothing is written while it is negative.
    """

    cdef public Py_ssize_t time
    cdef const long long[::1] step
    cdef Py_ssize_t steps, count
    cdef bytearray table
    cdef const Track* tracks
    cdef list arrays

    def __init__(self, step):
        self.step = step
        self.clear()

    def clear(self):
        """Let go of the histories. A kernel refers to itself, so they would otherwise wait for a garbage collection."""
        self.count, self.time, self.table, self.arrays = 0, -1, bytearray(), []

    def add(self, field, history, bint is_outcome, bint streams):
        """Keep ``field``, [..., world], in ``history``, [time, ..., world]. All histories are equally long.

        An outcome is float64, belongs to the step just taken, and is zero for a world that sat it out. Anything else
        belongs to the coming step. A history that ``streams`` is written past the cache.
        """
        cdef Track track
        if not field.flags.c_contiguous:
            for k in range(len(field)):
                self.add(field[k], history[:, k], is_outcome, streams)
            return
        length = field.shape[field.ndim - 1]
        track.field, track.history = <const char*>address(field), <char*>address(history)
        track.rows, track.item_size = field.size // length, field.itemsize
        track.pitch, track.step_size = length * field.itemsize, history.strides[0]
        track.is_outcome, track.streams = is_outcome, streams
        self.arrays.append((field, history))
        self.table += (<char*>&track)[:sizeof(Track)]
        self.tracks, self.count, self.steps = <const Track*><char*>self.table, self.count + 1, len(history)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef word stepped[TILE]  # all bits set for a world that took the last step
        cdef word all_stepped = ~<word>0
        cdef Py_ssize_t time = self.time, t
        for i in range(start, stop):  # operant: independent
            stepped[i - start] = -<word>(self.step[i] == time)
            all_stepped &= stepped[i - start]
        for k in range(self.count):
            track = &self.tracks[k]
            t = time - track.is_outcome
            if 0 <= t < self.steps:
                self.write(track, t, start, stop, stepped if track.is_outcome and not all_stepped else NULL)
        finish_streaming()

    cdef void write(self, const Track* track, Py_ssize_t t, Py_ssize_t start, Py_ssize_t stop,
                    const word* mask) noexcept nogil:
        cdef word masked[TILE]
        cdef Py_ssize_t size = (stop - start) * track.item_size, row_size = self.step.shape[0] * track.item_size
        cdef char* target = track.history + t * track.step_size + start * track.item_size
        cdef const char* first = track.field + start * track.item_size
        cdef const char* source
        if size == track.pitch and mask == NULL:  # a few worlds, whose rows follow each other
            memcpy(target, first, track.rows * size)
            return
        for row in range(track.rows):
            source = first + row * track.pitch
            if mask != NULL:
                memcpy(masked, source, size)
                for j in range(stop - start):  # operant: independent
                    masked[j] &= mask[j]
                source = <const char*>masked
            if track.streams:
                stream(target + row * row_size, source, size)
            else:
                memcpy(target + row * row_size, source, size)
