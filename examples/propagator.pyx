"""A compiled propagator of one's own: a scent carried by the wind.

    Advection = operant.load("examples/propagator.pyx").Advection
    room = Lattice(Square4(32, 32, "Wrap"), [Field("scent"), Field("wind", "Static", 2, wind)],
                   [Advection("scent", "wind")], dt=0.5)
"""

from operant.engine.maths32 cimport fabs, maximum
from operant.lattice.propagator cimport Propagator, Tick
from operant.lattice.stencil cimport Grid, Stencil

cdef const float ZERO = 0


cdef class Advection(Propagator):
    """Moves a field along a wind, in cells for each unit of time along each of two coordinates.

    Each cell takes from its upwind neighbour. A wind that crosses more than a cell in a tick fails the tick.
    """

    cdef Stencil before_0, after_0, before_1, after_1

    def __init__(self, field, wind_field):
        super().__init__(reads_previous=[field, (wind_field, 2)], writes=[(field, "Incremental")])

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.before_0, self.after_0 = grid.stencil([(-1, 0)], None), grid.stencil([(1, 0)], None)
        self.before_1, self.after_1 = grid.stencil([(0, -1)], None), grid.stencil([(0, 1)], None)
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* wind = tick.previous[1]
        cdef float dt = tick.dt
        cdef int too_fast = False
        cdef Py_ssize_t start = 0, stop = tick.cells
        for c in range(start, stop):
            too_fast |= (fabs(wind[2 * c]) + fabs(wind[2 * c + 1])) * dt > 1
        if too_fast:
            tick.failure = "the wind crosses more than a cell in one tick"
            return
        carry(tick, wind, self.before_0, self.after_0)
        carry(tick, wind + 1, self.before_1, self.after_1)


cdef void carry(Tick* tick, const float* speed, Stencil before, Stencil after) noexcept nogil:
    """Add the change along one coordinate. Beyond an absorbing edge the field counts as zero."""
    cdef const float* u = tick.previous[0]
    cdef float* out = tick.writes[0]
    cdef float* behind = tick.spare[0]
    cdef float* ahead = tick.spare[1]
    cdef float dt = tick.dt, step
    cdef Py_ssize_t start = 0, stop = tick.cells
    before.sum(u, behind)
    after.sum(u, ahead)
    for c in range(start, stop):  # operant: independent
        step = speed[2 * c] * dt
        out[c] += maximum(step, ZERO) * (behind[c] - u[c]) + maximum(-step, ZERO) * (ahead[c] - u[c])
