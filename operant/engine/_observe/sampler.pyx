"""The plan for observations that show regions of cells: windows, pooling and validity."""

cimport cython
from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._observe.plan cimport Plan
from operant.engine._runtime.system cimport prefetch, stay_scalar
from operant.engine.maths32 cimport maximum, minimum
from operant.engine.maths64 cimport clip

import numpy as np

from operant.engine._observe.listing import list_window

cnp.import_array()

cdef enum Reduction:
    NONE
    MEAN
    MAX
    MIN
    SUM

cdef enum:
    PAIRS_PER_ROUND = 4  # as in listing.py
    WORLDS_AHEAD = 16    # of the one that is sampled, for prefetching
    SMALL_FIELD = 256    # values, of which a window shows so many that all are prefetched

cdef dict REDUCTIONS = {None: NONE, "Mean": MEAN, "Max": MAX, "Min": MIN, "Sum": SUM}

# One entry's stretch of the output row.
cdef struct Window:
    const float* data           # [world, cell, component]
    Py_ssize_t world_step, components
    const int* cells            # as in IndexTable
    const int* offsets          # [output, member]
    const int* origins
    Py_ssize_t outputs, members
    const int* centres          # [world * centre_step]; null for a fixed region
    Py_ssize_t centre_step
    Py_ssize_t place            # in the row
    Reduction reduction
    bint normalize
    double low, span
    const unsigned short* pairs  # as in Listing; null if it has none
    const unsigned char* valid
    Py_ssize_t num_pairs
    bint has_gaps               # some slot is invalid around some centre


cdef inline Py_ssize_t centre_of(const Window* w, Py_ssize_t world) noexcept nogil:
    return 0 if w.centres == NULL else w.centres[world * w.centre_step]


cdef inline const int* cells_around(const Window* w, Py_ssize_t world) noexcept nogil:
    return w.cells if w.centres == NULL else w.cells + w.origins[centre_of(w, world)]


cdef inline int cell_at(const int* cells, int offset) noexcept nogil:
    cdef int cell = cells[max(offset, 0)]
    return cell | (offset >> 31)


cdef inline float scaled(const Window* w, float x) noexcept nogil:
    return 0 if w.span == 0 else <float>clip((x - w.low) / w.span, 0, 1)


cdef void copy_scalars(const float* data, const int* cells, const int* offsets, Py_ssize_t start, Py_ssize_t stop,
                       float* out) noexcept nogil:
    cdef int cell, bits
    for k in range(start, stop):  # operant: independent
        stay_scalar()  # two gathers in a row are slower
        cell = cell_at(cells, offsets[k])
        memcpy(&bits, data + max(cell, 0), sizeof(float))
        bits &= ~(cell >> 31)  # zero where invalid, without a branch to mispredict
        memcpy(out + k, &bits, sizeof(float))


cdef void mark_scalars(const int* cells, const int* offsets, Py_ssize_t start, Py_ssize_t stop,
                       unsigned char* valid) noexcept nogil:
    for k in range(start, stop):  # operant: independent
        valid[k] = cell_at(cells, offsets[k]) >= 0


cdef inline void prefetch_values(const float* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(0, count, 16):  # a cache line at a time
        prefetch(values + k)


cdef void copy_listed(const Window* window, Py_ssize_t start, Py_ssize_t stop, float* out,
                      Py_ssize_t length) noexcept nogil:
    """Write the values of a window that has a listing. ``out`` addresses its place in the row of world 0."""
    cdef Window w = window[0]
    cdef const unsigned short* pair
    cdef const unsigned short* end
    cdef const unsigned char* valid
    cdef const float* data
    cdef float* row
    cdef Py_ssize_t i, k
    for i in range(start, stop):
        data, row = w.data + i * w.world_step, out + i * length
        pair = w.pairs + 2 * w.num_pairs * centre_of(&w, i)
        end = pair + 2 * w.num_pairs
        # The processor cannot foresee such scattered loads and stores. Prefetching past the end is harmless.
        if w.world_step <= SMALL_FIELD:
            prefetch_values(data + <int>WORLDS_AHEAD * w.world_step, w.world_step)
        prefetch_values(row + <int>WORLDS_AHEAD * length, w.outputs)
        if w.has_gaps:
            memset(row, 0, w.outputs * sizeof(float))
        while pair < end:
            for k in range(<int>PAIRS_PER_ROUND):
                row[pair[2 * k]] = data[pair[2 * k + 1]]
            pair += 2 * <int>PAIRS_PER_ROUND
        if w.normalize:
            valid = w.valid + w.outputs * centre_of(&w, i)
            for k in range(w.outputs):
                row[k] = scaled(&w, row[k]) if valid[k] else 0


cdef inline int reduce(const Window* w, const float* data, const int* cells, const int* offsets,
                       float* result) noexcept nogil:
    """Combine one output's members, and return how many took part."""
    cdef int cell, count = 0
    cdef float x, total = 0
    cdef Py_ssize_t m
    for m in range(w.members):
        cell = cell_at(cells, offsets[m])
        if cell < 0:
            continue
        x = data[cell * w.components]
        if w.reduction == MAX or w.reduction == MIN:
            if x != x:
                continue
            total = x if count == 0 else maximum(total, x) if w.reduction == MAX else minimum(total, x)
        else:
            total = x if count == 0 else total + x
        count += 1
    result[0] = total / count if count and w.reduction == MEAN else total
    return count


cdef void sample(const Window* w, Py_ssize_t world, float* out, unsigned char* valid) noexcept nogil:
    """Write one world's values, or its validity if ``out`` is null."""
    cdef const float* data = w.data + world * w.world_step
    cdef const int* cells = cells_around(w, world)
    cdef Py_ssize_t k, c
    cdef float x
    cdef int count
    if w.reduction == NONE and w.components == 1:
        if out == NULL:
            mark_scalars(cells, w.offsets, 0, w.outputs, valid)
            return
        copy_scalars(data, cells, w.offsets, 0, w.outputs, out)
        if w.normalize:
            for k in range(w.outputs):
                out[k] = scaled(w, out[k]) if cell_at(cells, w.offsets[k]) >= 0 else 0
        return
    for k in range(w.outputs):
        for c in range(w.components):
            count = reduce(w, data + c, cells, w.offsets + k * w.members, &x)
            if out == NULL:
                valid[k * w.components + c] = count > 0
            else:
                out[k * w.components + c] = scaled(w, x) if count and w.normalize else x


@cython.final
cdef class Sampler(Plan):
    """``whole`` writes the entries that show whole fields, and leaves gaps for the ``windows``.

    Each window is its place in the row, a ``Part`` and an int32 array with each world's centre, or ``None``.
    """

    cdef Plan whole
    cdef Window* windows
    cdef Py_ssize_t num_windows
    cdef list memory

    def __init__(self, Plan whole not None, windows):
        Plan.__init__(self, whole.dtype, whole.shape)
        self.row_cost = 1  # windows are sampled world by world anyway
        structs = np.zeros(len(windows) * sizeof(Window), np.uint8)
        self.whole, self.memory = whole, [structs, *windows]
        self.windows, self.num_windows = <Window*>address(structs), len(windows)
        cdef Window* w = self.windows
        for place, part, centres in windows:
            w.place, w.data = place, <const float*>address(part.field.storage)
            w.world_step, w.components = part.field.size, part.components
            w.cells, w.offsets = <const int*>address(part.table.cells), <const int*>address(part.table.offsets)
            w.outputs, w.members = part.table.offsets.shape
            if centres is not None:
                w.origins, w.centres = <const int*>address(part.table.origins), <const int*>address(centres)
                w.centre_step = centres.strides[0] // sizeof(int)
            w.reduction = REDUCTIONS[part.entry.pool and part.entry.pool.kernel]
            if part.entry.normalize:
                low, high = part.entry.normalize
                w.normalize, w.low, w.span = True, low, high - low
            if w.reduction == NONE and w.components == 1 and (listing := list_window(part.table)) is not None:
                self.memory.append(listing)
                w.pairs, w.num_pairs = <const unsigned short*>address(listing.pairs), listing.pairs.shape[1]
                w.valid, w.has_gaps = <const unsigned char*>address(listing.valid), not listing.valid.all()
            w += 1

    cdef void write(self, Py_ssize_t start, Py_ssize_t stop, char* out) noexcept nogil:
        cdef const Window* w
        cdef Py_ssize_t i, k, length = self.length
        self.whole.write(start, stop, out)
        for k in range(self.num_windows):
            w = &self.windows[k]
            if w.pairs != NULL:
                copy_listed(w, start, stop, <float*>out + w.place, length)
            else:
                for i in range(start, stop):
                    sample(w, i, <float*>out + i * length + w.place, NULL)

    cdef void write_validity(self, Py_ssize_t start, Py_ssize_t stop, unsigned char* valid) noexcept nogil:
        cdef const Window* w
        cdef Py_ssize_t i, k, length = self.length
        memset(valid + start * length, 1, (stop - start) * length)
        for k in range(self.num_windows):
            w = &self.windows[k]
            if w.pairs == NULL:
                for i in range(start, stop):
                    sample(w, i, NULL, valid + i * length + w.place)
            elif w.has_gaps:
                for i in range(start, stop):
                    memcpy(valid + i * length + w.place, w.valid + w.outputs * centre_of(w, i), w.outputs)
