"""Thrust, propellant and the four dynamics."""

cimport cython
from libc.string cimport memcmp

from operant.engine.maths64 cimport expm1, fabs, log1p, maximum, minimum
from operant.engine.random cimport word
from operant.orbital._physics.orbits cimport (
    EARTH_RADIUS, J2, MU, MU_KEPLER, Transition, axes_of, body_of, drift, perigee_radius, rk4_step, to_eci, to_rtn,
    transition, turn_to_eci, turn_to_rtn)
from operant.orbital._physics.stages cimport TILE, Bodies, Fleet, Rows, Stage
from operant.orbital._physics.vectors cimport Body, Vec, add, norm, square, sub, times

# One vehicle's velocity change in each world of a tile.
cdef struct Burns:
    double x[TILE]
    double y[TILE]
    double z[TILE]


cdef inline Vec burn_at(const Burns* burns, Py_ssize_t j) noexcept nogil:
    return Vec(burns.x[j], burns.y[j], burns.z[j])


cdef inline void set_burn(Burns* burns, Py_ssize_t j, Vec dv) noexcept nogil:
    burns.x[j], burns.y[j], burns.z[j] = dv.x, dv.y, dv.z


cdef inline Body after_burn(Body b, const Burns* burns, Py_ssize_t j) noexcept nogil:
    return Body(b.p, add(b.v, burn_at(burns, j)))


# A command whose square would overflow, shortened to one that is still beyond any thruster.
cdef inline Vec without_overflow(Vec u) noexcept nogil:
    cdef double largest = maximum(maximum(fabs(u.x), fabs(u.y)), fabs(u.z))
    cdef double scale = 1e-100 if largest > 1e150 else 1.0
    return times(1e-180 if largest > 1e230 else scale, u)


# The part of a command of this size that a thruster can deliver to this mass in one step.
cdef inline double throttle(double size, double impulse, double mass) noexcept nogil:
    return minimum(impulse / (mass * maximum(size, 1e-12)), 1)


cdef class _GravityStage(Stage):
    cdef Bodies reference
    cdef double dt, mu, j2_term

    def __init__(self, Bodies reference, double dt, bint oblate):
        self.reference, self.dt = reference, dt
        self.mu = MU if oblate else MU_KEPLER
        self.j2_term = 1.5 * J2 * EARTH_RADIUS * EARTH_RADIUS if oblate else 0

    @cython.final
    cdef void coast(self, Bodies bodies, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double dt = self.dt, mu = self.mu, j2_term = self.j2_term
        for i in range(start, stop):  # operant: independent
            bodies.put(v, i, rk4_step(bodies.get(v, i), dt, mu, j2_term))


@cython.final
cdef class ReferenceMotion(_GravityStage):
    cdef Body first

    def __init__(self, Bodies reference not None, dt, oblate, orbit):
        _GravityStage.__init__(self, reference, dt, oblate)
        self.first = body_of(orbit)

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.reference.put(0, i, self.first)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        if not self.is_shared(start, stop):
            self.coast(self.reference, 0, start, stop)
            return
        self.coast(self.reference, 0, start, start + 1)
        moved = self.reference.get(0, start)
        for i in range(start, stop):  # operant: independent
            self.reference.put(0, i, moved)

    # Whether these worlds have one reference, bit for bit, as they do in a rollout or a plan until one of them ends.
    cdef inline bint is_shared(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const double* row
        for k in range(6):
            row = &self.reference.rows[0, k, start]
            if memcmp(row, row + 1, (stop - start - 1) * sizeof(double)):
                return False
        return True

    def first_inside_earth(self, Py_ssize_t num_worlds, skipped):
        """The first world whose reference orbit dips into the Earth and that is not flagged in ``skipped``, or None."""
        cdef Py_ssize_t i
        for i in range(num_worlds):
            if not perigee_radius(self.reference.get(0, i)) > EARTH_RADIUS and not skipped[i]:
                return i
        return None


@cython.final
cdef class Manoeuvre(_GravityStage):
    """Clips one fleet's commands, spends its propellant and moves it. It runs before the reference moves.

    ``command`` is [vehicle, component, world], of which ``width`` components count. ``applied``, if
    given, receives the velocity changes in the truth frame.
    """

    cdef Fleet fleet
    cdef const double[:, :, ::1] command
    cdef Rows applied
    cdef Py_ssize_t width
    cdef bint inertial_commands, records
    cdef Transition map

    def __init__(self, Fleet fleet not None, reference, dt, oblate, double mean_motion, command, width,
                 inertial_commands, applied):
        _GravityStage.__init__(self, reference, dt, oblate)
        self.fleet, self.command, self.width, self.inertial_commands = fleet, command, width, inertial_commands
        self.applied, self.records = applied, applied is not None
        self.map = transition(mean_motion, self.dt)

    cdef inline Vec requested(self, Py_ssize_t v, Py_ssize_t i, double depth) noexcept nogil:
        cdef double z = depth * self.command[v, self.width - 1, i]
        return without_overflow(Vec(self.command[v, 0, i], self.command[v, 1, i], z))

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef Burns burns
        for v in range(self.fleet.count):
            if self.fleet.has_mass:
                self.spend(v, start, stop, shift, &burns)
            else:
                self.limit(v, start, stop, shift, &burns)
            if self.inertial_commands != self.fleet.is_inertial:
                self.turn(start, stop, &burns)
            if self.records:
                for i in range(start, stop):  # operant: independent
                    dv = add(burn_at(&burns, i - start), Vec(0, 0, 0))  # no negative zeros
                    self.applied[v, 0, i], self.applied[v, 1, i], self.applied[v, 2, i] = dv.x, dv.y, dv.z
            self.move(v, start, stop, &burns)

    cdef void limit(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift,
                    Burns* burns) noexcept nogil:
        cdef double dt = self.dt, depth = self.width - 2
        for i in range(start, stop):  # operant: independent
            u = self.requested(v, i, depth)
            part = throttle(norm(u), self.fleet.thrust[i - shift] * dt, self.fleet.dry_mass[i - shift])
            set_burn(burns, i - start, times(part, u))

    cdef void spend(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift,
                    Burns* burns) noexcept nogil:
        cdef double dt = self.dt, depth = self.width - 2, fuel, left, part
        cdef double last[TILE]  # the propellant of a tank that this burn empties, else 0
        cdef long long emptied = 0
        for i in range(start, stop):  # operant: independent
            u, fuel = self.requested(v, i, depth), self.fleet.propellant[v, i]
            size, mass = norm(u), self.fleet.dry_mass[i - shift] + fuel
            part = throttle(size, self.fleet.thrust[i - shift] * dt, mass)
            part = part if fuel > 0 else 0
            left = maximum(fuel + mass * expm1(-part * size / self.fleet.exhaust_speed(i - shift)), 0)
            last[i - start] = 0 if left > 0 else fuel
            emptied |= <long long>(last[i - start] > 0)
            self.fleet.propellant[v, i] = left
            set_burn(burns, i - start, times(part, u))
        # A tank runs dry once an episode at most, so the logarithm stays out of the loop above.
        if emptied:
            for i in range(start, stop):  # operant: independent
                if last[i - start] > 0:
                    p, dv = i - shift, burn_at(burns, i - start)
                    reach = self.fleet.exhaust_speed(p) * log1p(last[i - start] / self.fleet.dry_mass[p])
                    set_burn(burns, i - start, times(throttle(norm(dv), reach, 1), dv))

    cdef void turn(self, Py_ssize_t start, Py_ssize_t stop, Burns* burns) noexcept nogil:
        if self.inertial_commands:
            for i in range(start, stop):  # operant: independent
                set_burn(burns, i - start, turn_to_rtn(axes_of(self.reference.get(0, i)), burn_at(burns, i - start)))
        else:
            for i in range(start, stop):  # operant: independent
                set_burn(burns, i - start, turn_to_eci(axes_of(self.reference.get(0, i)), burn_at(burns, i - start)))

    cdef void move(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, const Burns* burns) noexcept nogil:
        cdef Transition m = self.map
        if self.fleet.is_inertial:
            for i in range(start, stop):  # operant: independent
                self.fleet.inertial.put(v, i, after_burn(self.fleet.inertial.get(v, i), burns, i - start))
            self.coast(self.fleet.inertial, v, start, stop)
        elif self.fleet.half == 3:
            for i in range(start, stop):  # operant: independent
                self.fleet.spatial.put(v, i, drift(m, after_burn(self.fleet.spatial.get(v, i), burns, i - start)))
        else:
            for i in range(start, stop):  # operant: independent
                self.fleet.put_planar(v, i, drift(m, after_burn(self.fleet.body(v, i), burns, i - start)))


cdef inline bint differ(Body a, Body b) noexcept nogil:
    return square(sub(a.p, b.p)) + square(sub(a.v, b.v)) != 0


@cython.final
cdef class Project(Stage):
    """Brings a fleet's relative state up to date with ``inertial``, or the reverse if the relative one is the truth."""

    cdef Fleet fleet
    cdef Bodies reference, inertial

    def __init__(self, Fleet fleet not None, Bodies reference not None, inertial):
        self.fleet, self.reference, self.inertial = fleet, reference, Bodies(inertial)

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.run(i, i + 1, 0)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for v in range(self.fleet.count):
            if self.fleet.is_inertial:
                for i in range(start, stop):  # operant: independent
                    self.fleet.spatial.put(v, i, to_rtn(self.reference.get(0, i), self.inertial.get(v, i)))
            else:
                for i in range(start, stop):  # operant: independent
                    self.inertial.put(v, i, to_eci(self.reference.get(0, i), self.fleet.body(v, i)))

    def forward(self, const Py_ssize_t[::1] worlds):
        """``run`` on these worlds."""
        for k in range(worlds.shape[0]):
            self.run(worlds[k], worlds[k] + 1, 0)

    def backward(self, const Py_ssize_t[::1] worlds):
        """Make the truth follow the other frame, for each vehicle whose two frames disagree.

        It returns False if that would take a vehicle out of planar dynamics.
        """
        for k in range(worlds.shape[0]):
            i = worlds[k]
            reference = self.reference.get(0, i)
            for v in range(self.fleet.count):
                relative, inertial = self.fleet.body(v, i), self.inertial.get(v, i)
                if self.fleet.is_inertial:
                    if differ(relative, to_rtn(reference, inertial)):
                        self.inertial.put(v, i, to_eci(reference, relative))
                elif differ(inertial, to_eci(reference, relative)):
                    if self.fleet.half == 2:
                        return False
                    self.fleet.spatial.put(v, i, to_rtn(reference, inertial))
        return True
