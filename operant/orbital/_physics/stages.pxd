# A scenario is put together from stages, each a few loops over one tile of worlds.

from operant.engine.random cimport word
from operant.orbital._physics.vectors cimport Body, Vec

cdef enum:
    TILE = 128  # the most worlds that a stage gets at once; a few vehicles' rows then fit the first cache

# Arrays end in the world axis, as the engine's fields do.
ctypedef double[:, :, ::1] Rows


cdef class Stage:
    # World i's parameters are at index i - shift.
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil
    # Give the state that this stage owns its values for a new episode.
    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil


# Six-component rows, [row, component, world].
cdef class Bodies:
    cdef Rows rows  # position, then velocity

    cdef inline Body get(self, Py_ssize_t v, Py_ssize_t i) noexcept nogil:
        return Body(Vec(self.rows[v, 0, i], self.rows[v, 1, i], self.rows[v, 2, i]),
                    Vec(self.rows[v, 3, i], self.rows[v, 4, i], self.rows[v, 5, i]))

    cdef inline void put(self, Py_ssize_t v, Py_ssize_t i, Body b) noexcept nogil:
        self.rows[v, 0, i], self.rows[v, 1, i], self.rows[v, 2, i] = b.p.x, b.p.y, b.p.z
        self.rows[v, 3, i], self.rows[v, 4, i], self.rows[v, 5, i] = b.v.x, b.v.y, b.v.z


# One side's vehicles.
cdef class Fleet:
    cdef Py_ssize_t count          # of vehicles
    cdef Py_ssize_t half           # coordinates in `relative`: 3, or 2 in the orbital plane
    cdef double depth              # 1, or 0 in the plane: multiplies what stands in for z, to spare a branch
    cdef bint has_mass             # whether it spends propellant
    cdef bint is_inertial          # whether the dynamics move `inertial`, and `relative` follows
    cdef Rows relative             # [vehicle, 2 * half, world]
    cdef Bodies spatial            # `relative` again, if half is 3
    cdef Bodies inertial           # if is_inertial
    cdef double[:, ::1] propellant  # [vehicle, world], if has_mass
    cdef double[::1] dry_mass, isp, thrust  # [world]: parameters, in kg, s and N
    cdef double[::1] reward        # [world]: of this step
    cdef Rows previous             # [vehicle, (x, y, z, propellant), world] before this step, if saved

    cdef inline Vec position(self, Py_ssize_t v, Py_ssize_t i) noexcept nogil:
        return Vec(self.relative[v, 0, i], self.relative[v, 1, i], self.depth * self.relative[v, self.half - 1, i])

    cdef inline Body body(self, Py_ssize_t v, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t h = self.half
        return Body(self.position(v, i), Vec(self.relative[v, h, i], self.relative[v, h + 1, i],
                                             self.depth * self.relative[v, 2 * h - 1, i]))

    cdef inline Vec position_before(self, Py_ssize_t v, Py_ssize_t i) noexcept nogil:
        return Vec(self.previous[v, 0, i], self.previous[v, 1, i], self.previous[v, 2, i])

    cdef inline double exhaust_speed(self, Py_ssize_t p) noexcept nogil:
        return 9.80665 * self.isp[p]

    cdef inline void put_planar(self, Py_ssize_t v, Py_ssize_t i, Body b) noexcept nogil:
        self.relative[v, 0, i], self.relative[v, 1, i] = b.p.x, b.p.y
        self.relative[v, 2, i], self.relative[v, 3, i] = b.v.x, b.v.y
