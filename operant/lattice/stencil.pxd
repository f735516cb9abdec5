# Sums over neighbours, on any space, in loops that vectorize along cells.

# The engine's own: one loop of a stencil.
cdef struct Loop:
    Py_ssize_t start, stop          # the cells that it covers
    const unsigned int* masks       # [cell - start]: a bit for each term that applies to the cell
    int terms                       # how many entries of the arrays below are used
    bint continues                  # it adds to what the loop before it left
    Py_ssize_t shifts[8]            # [term]: the neighbour's rank, less the cell's
    unsigned int bits[8]            # [term]: its bit in `masks`
    float weights[8]                # [term]


cdef class Stencil:
    cdef const float* count         # [cell]: how many of the stencil's neighbours each cell has

    # The engine's own.
    cdef Loop* loops                # [num_loops], in the order to run them
    cdef Py_ssize_t num_loops
    cdef bint weighted              # it is relative, or some weight is not 1
    cdef bint relative              # it sums each neighbour's difference from the cell
    cdef list memory                # the arrays that the pointers lead into

    # out[c] = the weighted sum of u over c's neighbours. `u` must be a scalar field from a Tick's
    # `reads`, `previous` or `spare`, because those may be read past their ends. `out` is not `u`.
    cdef void sum(self, const float* u, float* out) noexcept nogil


# What a propagator's `prepare` gets. Equal stencils are built once for a batch.
cdef class Grid:
    cdef readonly object space      # the lattice's `Space`

    # The engine's own.
    cdef readonly Py_ssize_t margin  # how many values its stencils may read past either end of a field
    cdef dict stencils              # those built so far
    cdef dict fields                # by name and by id

    # Every neighbour, with weight 1.
    cdef Stencil neighbours(self)
    # The cells at these offsets, under the space's edge rule. Weights of None are all 1.
    cdef Stencil stencil(self, offsets, weights)
    # Its sum, divided by max(count, 1), is the slope along this coordinate.
    cdef Stencil slope(self, int axis)
    # Of the field with this name or id.
    cdef Py_ssize_t components(self, field) except -1

    # The engine's own.
    cdef Stencil build(self, key, directions, bint relative)
