# Sums over neighbours, on any space, in loops that vectorize along cells.

# The engine's own: one loop of a stencil.
cdef struct Loop:
    Py_ssize_t start, stop
    const unsigned int* masks
    int terms
    bint continues
    Py_ssize_t shifts[8]
    unsigned int bits[8]
    float weights[8]


cdef class Stencil:
    cdef const float* count         # [cell]: how many of the stencil's neighbours each cell has

    # The engine's own.
    cdef Loop* loops
    cdef Py_ssize_t num_loops
    cdef bint weighted, relative
    cdef list memory

    # out[c] = the weighted sum of u over c's neighbours. `u` must be a scalar field from a Tick's
    # `reads`, `previous` or `spare`, because those may be read past their ends. `out` is not `u`.
    cdef void sum(self, const float* u, float* out) noexcept nogil


# What a propagator's `prepare` gets. Equal stencils are built once for a batch.
cdef class Grid:
    cdef readonly object space
    cdef readonly Py_ssize_t margin
    cdef dict stencils, fields

    # Every neighbour, with weight 1.
    cdef Stencil neighbours(self)
    # The cells at these offsets, under the space's edge rule. Weights of None are all 1.
    cdef Stencil stencil(self, offsets, weights)
    # Its sum, divided by max(count, 1), is the slope along this coordinate.
    cdef Stencil slope(self, int axis)
    # Of the field with this name or id.
    cdef Py_ssize_t components(self, field) except -1

    cdef Stencil build(self, key, directions, bint relative)
