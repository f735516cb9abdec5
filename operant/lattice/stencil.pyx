"""Runs the sweeps that ``_runtime/sweeps.py`` plans."""

cimport cython

import numpy as np

from operant.engine import ConfigError
from operant.lattice._arguments import NUMBER, as_points, as_tuple
from operant.lattice._runtime.sweeps import TERMS_PER_SWEEP, plan_sweeps
from operant.lattice.spaces import Square4


cdef inline void sweep(const Loop* loop, const float* u, float* out, int terms, bint weighted,
                       bint relative) noexcept nogil:
    # `terms` and `weighted` are constants at each call, so the inner loop unrolls and the outer vectorizes.
    cdef Loop own = loop[0]
    cdef Py_ssize_t start = own.start, stop = own.stop
    cdef float total, x, base
    cdef unsigned int mask
    cdef int k
    for c in range(start, stop):  # operant: independent
        mask, total, base = own.masks[c - start], out[c], u[c]
        total = total if own.continues else 0
        base = base if relative else 0
        for k in range(terms):
            x = u[c + own.shifts[k]]
            if weighted:
                x = own.weights[k] * (x - base)
            x += total
            total = x if mask & own.bits[k] else total
        out[c] = total


@cython.final
cdef class Stencil:
    """A weighted sum over each cell's neighbours. ``stencil.pxd`` says how to get one and use it."""

    cdef void sum(self, const float* u, float* out) noexcept nogil:
        cdef const Loop* loop
        cdef Py_ssize_t k
        for k in range(self.num_loops):
            loop = &self.loops[k]
            if self.weighted and loop.terms <= 2:
                sweep(loop, u, out, 2, True, self.relative)
            elif self.weighted and loop.terms <= 4:
                sweep(loop, u, out, 4, True, self.relative)
            elif self.weighted:
                sweep(loop, u, out, 8, True, self.relative)
            elif loop.terms <= 2:
                sweep(loop, u, out, 2, False, False)
            elif loop.terms <= 4:
                sweep(loop, u, out, 4, False, False)
            elif loop.terms <= 6:
                sweep(loop, u, out, 6, False, False)
            else:
                sweep(loop, u, out, 8, False, False)


def _slope_directions(space, axis):
    columns = space.columns()
    if axis >= len(columns):
        return
    for offset in space.offsets:
        if step := offset[axis]:
            targets = space.moved(offset, columns)
            if isinstance(space, Square4):  # a cell stands in for a neighbour that it lacks
                targets = np.where(targets < 0, np.arange(len(targets), dtype=np.int32), targets)
            elif space.edges[axis] == "Clamp":  # a move that the wall stops says nothing about the slope
                targets[columns[axis] == (0 if step < 0 else space.sizes[axis] - 1)] = -1
            yield targets, step


def _directions(space, offsets, weights):
    columns = space.columns()
    for offset, weight in zip(offsets, weights):
        yield space.moved(offset, columns), weight


@cython.final
cdef class Grid:
    """A batch's space and fields, as a propagator's ``prepare`` sees them."""

    def __cinit__(self, space, fields):
        self.space, self.stencils = space, {}
        self.fields = {key: field for k, field in enumerate(fields) for key in (k, field.name)}

    cdef Stencil neighbours(self):
        return self.stencil(self.space.offsets, None)

    cdef Stencil stencil(self, offsets, weights):
        if offsets is not self.space.offsets:
            offsets = as_points(offsets, "offsets")
        if weights is None:
            weights = (1.0,) * len(offsets)
        else:
            weights = tuple([NUMBER.check(each, "each weight", ConfigError) for each in as_tuple(weights, "weights")])
        if len(weights) != len(offsets):
            raise ConfigError(f"a stencil needs a weight for each of {len(offsets)} offsets, but has {len(weights)}")
        return self.build((offsets, weights), _directions(self.space, offsets, weights), False)

    cdef Stencil slope(self, int axis):
        return self.build(axis, _slope_directions(self.space, axis), not isinstance(self.space, Square4))

    cdef Py_ssize_t components(self, field) except -1:
        return self.fields[field].components

    cdef Stencil build(self, key, directions, bint relative):
        """With ``relative``, it sums each neighbour's difference from the cell."""
        if key in self.stencils:
            return self.stencils[key]
        sweeps, counts = plan_sweeps(self.space.cell_count, directions)
        cdef Stencil stencil = Stencil.__new__(Stencil)
        cdef unsigned char[::1] loops = np.zeros(len(sweeps) * sizeof(Loop), np.uint8)
        cdef const float[::1] count = aligned(counts)
        cdef const unsigned int[::1] masks
        cdef Loop* loop = <Loop*>&loops[0]
        cdef int k
        stencil.loops, stencil.num_loops, stencil.count = loop, len(sweeps), &count[0]
        stencil.weighted = stencil.relative = relative
        stencil.memory = [loops, count]
        for planned in sweeps:
            if not planned.first_bit:
                masks = aligned(planned.masks)
                stencil.memory.append(masks)
            loop.start, loop.stop, loop.masks = planned.start, planned.stop, &masks[0]
            loop.terms, loop.continues = min(len(planned.shifts), TERMS_PER_SWEEP), planned.continues
            for k in range(loop.terms):
                loop.shifts[k], loop.weights[k] = planned.shifts[k], planned.weights[k]
                loop.bits[k] = 1u << (<int>planned.first_bit + k)
                stencil.weighted |= loop.weights[k] != 1
                self.margin = max(self.margin, -loop.start - loop.shifts[k], loop.stop + loop.shifts[k] - len(counts))
            loop += 1
        self.stencils[key] = stencil
        return stencil


cdef aligned(array):
    """A copy that starts on a cache line, so that no vector load straddles two."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64:][:array.nbytes].view(array.dtype)
    copy[...] = array
    return copy
