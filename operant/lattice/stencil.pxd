# A stencil sums a field over each cell's neighbours, on any space, in vectorized loops. A propagator gets its stencils
# from the `Grid` in `prepare`, and uses them in `apply`.

# The engine's own: one loop of a stencil.
cdef struct Loop:
    Py_ssize_t start, stop          # the cells that it covers
    const unsigned int* masks       # [cell - start]: a bit for each term that applies to the cell
    int terms                       # how many entries of the arrays below are used
    bint continues                  # it adds to what the loop before it left
    Py_ssize_t shifts[8]            # [term]: the neighbour's rank, less the cell's
    unsigned int bits[8]            # [term]: its bit in `masks`
    float weights[8]                # [term]


# A set of neighbours, each with a weight.
cdef class Stencil:
    # `count[c]` is how many of those neighbours cell c has. It is lower at an absorbing border.
    cdef const float* count

    # The engine's own.
    cdef Loop* loops                # [num_loops], in the order to run them
    cdef Py_ssize_t num_loops
    cdef bint weighted              # it is relative, or some weight is not 1
    cdef bint relative              # it sums each neighbour's difference from the cell
    cdef list memory                # the arrays that the pointers lead into

    # Set `out[c]` to the weighted sum of `u` over the neighbours of each cell c. `u` must be a scalar field from the
    # tick's `reads`, `previous` or `spare`, and never from `writes`, because the sum reads a little past its ends.
    # `out` must be a different array.
    cdef void sum(self, const float* u, float* out) noexcept nogil


# What a propagator's `prepare` gets. It builds equal stencils only once for a batch.
cdef class Grid:
    # The lattice's `Space`.
    cdef readonly object space

    # The engine's own.
    cdef readonly Py_ssize_t margin  # how many values its stencils may read past either end of a field
    cdef dict stencils              # those built so far
    cdef dict fields                # by name and by id

    # The stencil of all the space's neighbours, each with weight 1.
    cdef Stencil neighbours(self)
    # The stencil of the cells at these offsets, under the space's edge rule. Pass `None` for weights of 1.
    cdef Stencil stencil(self, offsets, weights)
    # A stencil whose sum, divided by `max(count[c], 1)`, is the slope along this coordinate.
    cdef Stencil slope(self, int axis)
    # The number of components of the field with this name or id.
    cdef Py_ssize_t components(self, field) except -1

    # The engine's own.
    cdef Stencil build(self, key, directions, bint relative)
