"""A user's propagator, written for release 0.1. It uses the whole contract."""

from operant.engine.maths32 cimport minimum
from operant.engine.random cimport hash_bits, to_unit
from operant.lattice.propagator cimport SPARES, Propagator, Tick
from operant.lattice.stencil cimport Grid, Stencil


cdef class Wildfire(Propagator):
    cdef float rate, engine, _context
    cdef Py_ssize_t stride
    cdef Stencil around, upwind, uphill

    def __init__(self, fire, fuel, wind, rate=0.25):
        super().__init__(reads=[fuel], reads_previous=[fire, (wind, 2)], writes=[(fire, "Incremental")], random=True)
        self.rate = rate

    def max_dt(self, space):
        return 4 / (self.rate * space.max_degree)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.around = grid.neighbours()
        self.upwind = grid.stencil([(0, -1), (-1, 0)], [0.5, 0.25])
        self.uphill = grid.slope(0)
        self.stride = grid.components("wind")
        self.engine, self._context = self.rate * dt, 1.0 / grid.space.cell_count
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* wind = tick.previous[1]
        cdef float* fire = tick.writes[0]
        cdef float* near = tick.spare[0]
        cdef float* blown = tick.spare[1]
        cdef float* slope = tick.spare[SPARES - 1]
        cdef Py_ssize_t start = 0, stop = tick.cells
        if tick.previous[0][0] < -1:
            tick.failure = "the fire is negative"
            return
        self.around.sum(tick.previous[0], near)
        self.upwind.sum(tick.previous[0], blown)
        self.uphill.sum(tick.reads[0], slope)
        for c in range(start, stop):
            fire[c] += self.engine * (near[c] / self.around.count[c] + wind[self.stride * c] * blown[c])
            fire[c] += self._context * tick.dt * (to_unit(hash_bits(tick.key, c)) + slope[c]) / tick.id
            fire[c] = minimum(fire[c], tick.reads[0][c])
