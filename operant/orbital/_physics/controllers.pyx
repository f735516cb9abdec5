"""The scripted policies' control laws. Each takes its settings from its class in ``policies``."""

cimport cython
from libc.math cimport INFINITY

from operant.engine.maths64 cimport exp, maximum, minimum, sqrt
from operant.engine.random cimport hash_bits, to_below, word
from operant.orbital._physics.noise cimport gaussian
from operant.orbital._physics.stages cimport TILE, Rows, Stage
from operant.orbital._physics.vectors cimport Body, Vec, add, along, capped, dot, norm, pick, square, sub, times, unit

cdef enum:
    COAST, TRANSFER, HOLD, COMMIT

# One body in each world of a tile.
cdef struct Targets:
    double c[6][TILE]


cdef inline Body target_at(const Targets* t, Py_ssize_t j) noexcept nogil:
    return Body(Vec(t.c[0][j], t.c[1][j], t.c[2][j]), Vec(t.c[3][j], t.c[4][j], t.c[5][j]))


cdef inline void set_target(Targets* t, Py_ssize_t j, Body b) noexcept nogil:
    t.c[0][j], t.c[1][j], t.c[2][j], t.c[3][j], t.c[4][j], t.c[5][j] = b.p.x, b.p.y, b.p.z, b.v.x, b.v.y, b.v.z


@cython.final
cdef class ViewRows:
    """Where vehicle v finds object k in ``rows``, [row, component, world]: at row ``first + v * stride + k``."""

    cdef const double[:, :, ::1] rows
    cdef Py_ssize_t first, stride, half

    def __init__(self, rows, first, stride):
        self.rows, self.first, self.stride, self.half = rows, first, stride, rows.shape[1] // 2

    # `depth` is 1, or 0 to drop z.
    cdef inline Body get(self, Py_ssize_t v, Py_ssize_t k, Py_ssize_t i, double depth) noexcept nogil:
        cdef Py_ssize_t r = self.first + v * self.stride + k, h = self.half
        return Body(Vec(self.rows[r, 0, i], self.rows[r, 1, i], depth * self.rows[r, h - 1, i]),
                    Vec(self.rows[r, h, i], self.rows[r, h + 1, i], depth * self.rows[r, 2 * h - 1, i]))


cdef class Controller(Stage):
    """Writes ``command``, [vehicle, 3, world]."""

    cdef ViewRows own, others
    cdef Rows command
    cdef Py_ssize_t opponents
    cdef double limit, depth

    def __init__(self, policy, ViewRows own not None, ViewRows others not None, opponents, command):
        self.own, self.others, self.opponents, self.command = own, others, opponents, command
        self.limit, self.depth = policy.max_dv_mps, own.half - 2
        self.configure(policy)

    def configure(self, policy):
        pass

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        for v in range(self.command.shape[0]):
            self.steer(v, start, stop)

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef inline void put(self, Py_ssize_t v, Py_ssize_t i, Vec u) noexcept nogil:
        self.command[v, 0, i], self.command[v, 1, i], self.command[v, 2, i] = u.x, u.y, u.z

    @cython.final
    cdef void find_nearest(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, double depth,
                           Targets* found) noexcept nogil:
        cdef double least[TILE]
        cdef Py_ssize_t k
        for i in range(start, stop):  # operant: independent
            other = self.others.get(v, 0, i, depth)
            set_target(found, i - start, other)
            least[i - start] = square(sub(other.p, self.own.get(v, 0, i, depth).p))
        for k in range(1, self.opponents):
            for i in range(start, stop):  # operant: independent
                j = i - start
                other, best = self.others.get(v, k, i, depth), target_at(found, j)
                gap, smallest = square(sub(other.p, self.own.get(v, 0, i, depth).p)), least[j]
                set_target(found, j, Body(pick(gap < smallest, other.p, best.p), pick(gap < smallest, other.v, best.v)))
                least[j] = minimum(smallest, gap)


@cython.final
cdef class LeadIntercept(Controller):
    cdef double dt

    def configure(self, policy):
        self.dt = policy.dt

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double limit = self.limit, depth = self.depth, dt = self.dt
        for i in range(start, stop):  # operant: independent
            other = self.others.get(v, 0, i, depth)
            aim = sub(along(other.p, dt, other.v), self.own.get(v, 0, i, depth).p)
            self.put(v, i, times(limit / (norm(aim) + 1e-9), aim))


@cython.final
cdef class OrthogonalEvasion(Controller):
    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double limit = self.limit, depth = self.depth
        cdef Vec radial = Vec(1, 0, 0), track = Vec(0, 1, 0)
        for i in range(start, stop):  # operant: independent
            closing = sub(self.others.get(v, 0, i, depth).v, self.own.get(v, 0, i, depth).v)
            w = pick(square(closing) > 1e-18, unit(closing), track)
            aside = along(track, -w.y, w)
            self.put(v, i, times(limit, unit(pick(square(aside) > 1e-12, aside, along(radial, -w.x, w)))))


@cython.final
cdef class SunTracking(Controller):
    cdef Vec sun

    def configure(self, policy):
        x, y, z = policy.sun_dir_rtn
        self.sun = unit(Vec(x, y, z))

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double limit = self.limit, depth = self.depth
        cdef Vec sun = self.sun
        for i in range(start, stop):  # operant: independent
            ahead = dot(sub(self.others.get(v, 0, i, depth).p, self.own.get(v, 0, i, depth).p), sun)
            self.put(v, i, times(-limit if ahead < -1e-9 else limit, sun))


@cython.final
cdef class Feedback(Controller):
    """A 3 by 6 gain on the error from the nearest opponent, or from the lady."""

    cdef Body gain[3]
    cdef bint to_origin

    def configure(self, policy):
        self.to_origin = policy.to_origin
        for k, row in enumerate(policy.gain):
            self.gain[<int>k] = Body(Vec(row[0], row[1], row[2]), Vec(row[3], row[4], row[5]))

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Targets targets
        cdef double limit = self.limit, depth = self.depth
        cdef Body x = self.gain[0], y = self.gain[1], z = self.gain[2]
        if self.to_origin:
            for i in range(start, stop):  # operant: independent
                set_target(&targets, i - start, Body(Vec(0, 0, 0), Vec(0, 0, 0)))
        else:
            self.find_nearest(v, start, stop, depth, &targets)
        for i in range(start, stop):  # operant: independent
            own, target = self.own.get(v, 0, i, depth), target_at(&targets, i - start)
            p, w = sub(target.p, own.p), sub(target.v, own.v)
            u = Vec(dot(x.p, p) + dot(x.v, w), dot(y.p, p) + dot(y.v, w), dot(z.p, p) + dot(z.v, w))
            self.put(v, i, capped(u, limit))


# A glideslope's approach speed at distance d is the least of d * rate + arrival, sqrt(d * braking) and top.
cdef struct Slope:
    double rate, arrival, braking, top


cdef inline Vec glide(Slope slope, Body own, Body target) noexcept nogil:
    cdef Vec error = sub(own.p, target.p)
    cdef double d = norm(error)
    cdef double speed = minimum(minimum(d * slope.rate + slope.arrival, sqrt(d * slope.braking)), slope.top)
    return along(sub(target.v, own.v), -speed / maximum(d, 1e-9), error)


cdef class Glideslope(Controller):
    cdef Slope slope

    def configure(self, policy):
        cdef double push = self.limit / policy.dt, n = policy.mean_motion
        self.slope = Slope(1 / policy.slope_s, policy.arrival_mps, 2 * policy.brake_fraction * push,
                           policy.hcw_fraction * push / (2 * n) if n else INFINITY)


@cython.final
cdef class GlideToOpponent(Glideslope):
    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Targets targets
        cdef Slope slope = self.slope
        cdef double limit = self.limit
        self.find_nearest(v, start, stop, 0, &targets)
        for i in range(start, stop):  # operant: independent
            self.put(v, i, capped(glide(slope, self.own.get(v, 0, i, 0), target_at(&targets, i - start)), limit))


cdef class GlideToLady(Glideslope):
    cdef double avoidance, falloff

    def configure(self, policy):
        Glideslope.configure(self, policy)
        sigma = policy.avoidance_sigma_m
        self.avoidance, self.falloff = policy.avoidance_gain_mps, -0.5 / sigma / sigma

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double away[2][TILE]
        cdef Slope slope = self.slope
        cdef double limit = self.limit, avoidance = self.avoidance, falloff = self.falloff
        for i in range(start, stop):  # operant: independent
            away[0][i - start] = away[1][i - start] = 0
        if avoidance:
            for k in range(self.opponents):
                for i in range(start, stop):  # operant: independent
                    gap = sub(self.own.get(v, 0, i, 0).p, self.others.get(v, k, i, 0).p)
                    push = avoidance * exp(falloff * square(gap)) / (norm(gap) + 1e-9)
                    away[0][i - start] += push * gap.x
                    away[1][i - start] += push * gap.y
        for i in range(start, stop):  # operant: independent
            u = glide(slope, self.own.get(v, 0, i, 0), Body(Vec(0, 0, 0), Vec(0, 0, 0)))
            self.put(v, i, capped(add(u, Vec(away[0][i - start], away[1][i - start], 0)), limit))


@cython.final
cdef class Phased(GlideToLady):
    """``phase`` and ``timer`` are [vehicle, world], and are advanced in place."""

    cdef long long[:, ::1] phase
    cdef double[:, ::1] timer
    cdef double dt, n, standoff, near, slow, coast_time, transfer_time, hold_time

    def __init__(self, policy, own, others, opponents, command, phase, timer):
        Controller.__init__(self, policy, own, others, opponents, command)
        self.phase, self.timer = phase, timer
        self.dt, self.n, self.standoff = policy.dt, policy.mean_motion, policy.standoff_m
        self.near, self.slow = policy.settle_tol_m, policy.settle_tol_mps
        self.coast_time, self.transfer_time, self.hold_time = policy.t_coast_s, policy.t_transfer_max_s, policy.t_hold_s

    cdef void steer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef long long settled[TILE]
        cdef long long phases = 0, phase, leaves
        cdef double timer, dt = self.dt, coast = self.coast_time, transfer = self.transfer_time, hold = self.hold_time
        for i in range(start, stop):  # operant: independent
            phases |= <long long>(self.phase[v, i] == TRANSFER) | <long long>(self.phase[v, i] == COMMIT) << 1
            settled[i - start] = 0
        if phases & 2:
            GlideToLady.steer(self, v, start, stop)
        for i in range(start, stop):  # operant: independent
            u = Vec(self.command[v, 0, i], self.command[v, 1, i], 0)
            self.put(v, i, pick(self.phase[v, i] == COMMIT, u, Vec(0, 0, 0)))
        if phases & 1:
            self.transfer(v, start, stop, settled)
        for i in range(start, stop):  # operant: independent
            phase, timer = self.phase[v, i], self.timer[v, i] + dt
            leaves = ((phase == COAST) & (timer >= coast) | (phase == HOLD) & (timer >= hold)
                      | (phase == TRANSFER) & ((settled[i - start] != 0) | (timer >= transfer)))
            self.phase[v, i], self.timer[v, i] = phase + leaves, 0 if leaves else timer

    cdef void transfer(self, Py_ssize_t v, Py_ssize_t start, Py_ssize_t stop, long long* settled) noexcept nogil:
        cdef Slope slope = self.slope
        cdef double limit = self.limit, a = self.standoff, n = self.n, near = self.near, slow = self.slow
        slope.arrival = 0
        for i in range(start, stop):  # operant: independent
            own = self.own.get(v, 0, i, 0)
            bearing = Vec(own.p.x, own.p.y / 2, 0)
            size = norm(bearing)
            bearing = pick(size < 1e-6, Vec(1, 0, 0), times(1 / size, bearing))
            ring = Body(Vec(a * bearing.x, 2 * a * bearing.y, 0), Vec(n * a * bearing.y, -2 * n * a * bearing.x, 0))
            u, kept = capped(glide(slope, own, ring), limit), Vec(self.command[v, 0, i], self.command[v, 1, i], 0)
            self.put(v, i, pick(self.phase[v, i] == TRANSFER, u, kept))
            settled[i - start] = (square(sub(own.p, ring.p)) < near * near) & (square(sub(own.v, ring.v)) < slow * slow)


@cython.final
cdef class Jitter(Stage):
    """Adds noise from ``seeds[i] + salt`` to the first ``width`` components of a command, or to zero if ``fresh``."""

    cdef Rows command
    cdef const word[::1] seeds
    cdef Py_ssize_t width
    cdef double sigma
    cdef word salt
    cdef bint fresh

    def __init__(self, command, width, sigma, seeds, salt, fresh=False):
        self.command, self.width, self.sigma = command, width, sigma
        self.seeds, self.salt, self.fresh = seeds, salt, fresh

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double sigma = self.sigma
        cdef word salt = self.salt
        for v in range(self.command.shape[0]):
            for k in range(self.width):
                if self.fresh:
                    for i in range(start, stop):  # operant: independent
                        self.command[v, k, i] = 0
                for i in range(start, stop):  # operant: independent
                    self.command[v, k, i] += sigma * gaussian(self.seeds[i] + salt, 3 * v + k)


@cython.final
cdef class DrawRow(Stage):
    """Commands for each vehicle a row of ``burns``, drawn from ``seeds[i] + salt``."""

    cdef Rows command
    cdef const double[:, ::1] burns
    cdef const word[::1] seeds
    cdef word salt

    def __init__(self, command, burns, seeds, salt):
        self.command, self.burns, self.seeds, self.salt = command, burns, seeds, salt

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef unsigned int row, count = self.burns.shape[0]
        for v in range(self.command.shape[0]):
            for i in range(start, stop):
                row = to_below(hash_bits(self.seeds[i] + self.salt, v), count)
                for k in range(self.burns.shape[1]):
                    self.command[v, k, i] = self.burns[row, k]
