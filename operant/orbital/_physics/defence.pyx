"""Lady-bandit-guard: swept zones, dwell counters, the three events and the shaped rewards."""

cimport cython
from libc.limits cimport LLONG_MAX
from libc.math cimport INFINITY

from operant.engine.maths64 cimport clip, cos, fabs, log1p, maximum, minimum, sqrt
from operant.engine.random cimport word
from operant.orbital._physics.orbits cimport Transition, closest_pass, drift, transition
from operant.orbital._physics.scoring cimport ScoringStage
from operant.orbital._physics.stages cimport TILE, Fleet, Stage
from operant.orbital._physics.vectors cimport Body, Vec, norm, square, sub

cdef enum:
    CAUGHT, BREACHED, REPELLED  # the rows of `events`; the first two also index `inside`

cdef const double EVENT_REWARD = 1000

# A stranded bandit's coast is searched in at most MAX_LEGS legs, which take about 0.1 s. Each leg either skips a
# stretch that stays clear of the lady's zone, or tests LEG_STEPS steps one by one.
cdef enum:
    MAX_LEGS = 10000
    LEG_STEPS = 1024


cdef inline long long sweeps(Vec before, Vec after, double dt, double radius, double speed) noexcept nogil:
    cdef Body closest = closest_pass(before, after, dt)
    return (square(closest.p) < radius * radius) & (square(closest.v) < speed * speed)


cdef bint stays_clear(Body b, double n, double dt, long long steps, double radius) noexcept nogil:
    """True only if none of so many coasting steps can pass within ``radius`` of the lady.

    With along-track distances halved, a coast in the plane is a circle whose centre slides along the track.
    """
    cdef double time = steps * dt, size = norm(Vec(3 * b.p.x + 2 * b.v.y / n, b.v.x / n, 0))
    cdef double height = 4 * b.p.x + 2 * b.v.y / n, first = b.p.y / 2 - b.v.x / n
    cdef double last = first - 0.75 * n * height * time
    cdef double nearest = norm(Vec(height, clip(0, minimum(first, last), maximum(first, last)), 0))
    cdef double farthest = norm(Vec(height, maximum(fabs(first), fabs(last)), 0))
    cdef double hollow = size * fabs(cos(n * dt / 2))  # a step is a chord of the circle
    cdef double top_speed = n * (2 * size + 1.5 * fabs(height) + norm(Vec(b.p.z, b.v.z / n, 0)))
    cdef double gap = maximum(maximum(nearest - size, hollow - farthest), norm(b.p) - top_speed * time)
    return gap > radius + 1e-6 * size  # the margin is for rounding


cdef inline bint any_nonzero(const double[::1] values, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef long long found = 0
    for i in range(start, stop):  # operant: independent
        found |= <long long>(values[i] != 0)
    return found != 0


cdef class _ZoneStage(ScoringStage):
    cdef double[::1] breach_radius, breach_speed
    cdef double dt

    def __init__(self, guards, bandits, ended, numbers, dt):
        ScoringStage.__init__(self, guards, bandits, ended)
        self.breach_radius, self.breach_speed, self.dt = numbers["breach_radius_m"], numbers["breach_speed_mps"], dt


@cython.final
cdef class Sweep(_ZoneStage):
    """Writes ``inside``, [zone, bandit, world]: whether this step took the bandit through the zone."""

    cdef double[::1] catch_radius, catch_speed
    cdef long long[:, :, ::1] inside

    def __init__(self, guards, bandits, numbers, dt, inside):
        _ZoneStage.__init__(self, guards, bandits, None, numbers, dt)
        self.catch_radius, self.catch_speed, self.inside = numbers["catch_radius_m"], numbers["catch_speed_mps"], inside

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double dt = self.dt
        for b in range(self.bandits.count):
            for i in range(start, stop):  # operant: independent
                self.inside[<int>CAUGHT, b, i] = 0
                self.inside[<int>BREACHED, b, i] = sweeps(
                    self.bandits.position_before(b, i), self.bandits.position(b, i), dt,
                    self.breach_radius[i - shift], self.breach_speed[i - shift])
            for g in range(self.guards.count):
                for i in range(start, stop):  # operant: independent
                    self.inside[<int>CAUGHT, b, i] |= sweeps(
                        sub(self.guards.position_before(g, i), self.bandits.position_before(b, i)),
                        sub(self.guards.position(g, i), self.bandits.position(b, i)), dt,
                        self.catch_radius[i - shift], self.catch_speed[i - shift])


@cython.final
cdef class Dwell(Stage):
    """Counts each bandit's consecutive steps inside one zone. Without ``inside`` it holds the counters at 0."""

    cdef long long[:, ::1] counters, inside
    cdef bint counts

    def __init__(self, counters, inside=None):
        self.counters, self.inside, self.counts = counters, inside, inside is not None

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        for b in range(self.counters.shape[0]):
            self.counters[b, i] = 0

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        if not self.counts:
            return
        for b in range(self.counters.shape[0]):
            for i in range(start, stop):  # operant: independent
                self.counters[b, i] = (self.counters[b, i] + (self.counters[b, i] < LLONG_MAX)) & -self.inside[b, i]


@cython.final
cdef class DetectEvents(_ZoneStage):
    """Writes ``events``, [event, world], from the counters and the bandits' prospects."""

    cdef long long[:, ::1] events, in_catch, in_breach
    cdef long long[::1] catch_dwell, breach_dwell, step
    cdef double[::1] escape_radius
    cdef long long max_steps
    cdef bint repel_on_empty_tank
    cdef double mean_motion
    cdef Transition map

    def __init__(self, guards, bandits, ended, numbers, double dt, double mean_motion, max_steps, step,
                 repel_on_empty_tank, in_catch, in_breach, events):
        _ZoneStage.__init__(self, guards, bandits, ended, numbers, dt)
        self.catch_dwell, self.breach_dwell = numbers["catch_dwell_steps"], numbers["breach_dwell_steps"]
        self.escape_radius, self.repel_on_empty_tank = numbers["escape_radius_m"], repel_on_empty_tank
        self.in_catch, self.in_breach, self.events = in_catch, in_breach, events
        self.step, self.max_steps = step, max_steps
        self.mean_motion, self.map = mean_motion, transition(mean_motion, dt)

    cdef inline long long escaped(self, Py_ssize_t b, Py_ssize_t i, Py_ssize_t p) noexcept nogil:
        cdef double radius = self.escape_radius[p]
        return (radius > 0) & (square(self.bandits.position(b, i)) > radius * radius)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef int caught = CAUGHT, breached = BREACHED, repelled = REPELLED
        for i in range(start, stop):  # operant: independent
            self.events[caught, i], self.events[breached, i], self.events[repelled, i] = 0, 0, 1
        for b in range(self.bandits.count):
            for i in range(start, stop):  # operant: independent
                catch, breach = self.in_catch[b, i], self.in_breach[b, i]
                self.events[caught, i] |= (catch > 0) & (catch >= self.catch_dwell[i - shift])
                self.events[breached, i] |= (breach > 0) & (breach >= self.breach_dwell[i - shift])
                self.events[repelled, i] &= self.escaped(b, i, i - shift)
        if self.repel_on_empty_tank:
            for i in range(start, stop):  # operant: independent
                self.events[repelled, i] = self.all_harmless(i, i - shift)
        for i in range(start, stop):  # operant: independent
            self.ended[i] |= <short>(self.events[caught, i] | self.events[breached, i] | self.events[repelled, i])

    cdef bint all_harmless(self, Py_ssize_t i, Py_ssize_t p) noexcept nogil:
        for b in range(self.bandits.count):  # the cheap test first
            if self.bandits.propellant[b, i] > 0 and not self.escaped(b, i, p):
                return False
        for b in range(self.bandits.count):
            if not self.escaped(b, i, p) and self.coasts_in(self.bandits.body(b, i), self.max_steps - self.step[i], p):
                return False
        return True

    cdef bint coasts_in(self, Body body, long long steps, Py_ssize_t p) noexcept nogil:
        cdef double radius = self.breach_radius[p], speed = self.breach_speed[p]
        cdef long long _leg, _step, span
        for _leg in range(MAX_LEGS):
            span = steps
            while span > LEG_STEPS and not stays_clear(body, self.mean_motion, self.dt, span, radius):
                span = max(span // 2, <long long>LEG_STEPS)
            if span > LEG_STEPS:
                body = drift(transition(self.mean_motion, span * self.dt), body)
            else:
                for _step in range(span):
                    before, body = body.p, drift(self.map, body)
                    if sweeps(before, body.p, self.dt, radius, speed):
                        return True
            steps -= span
            if steps == 0:
                break
        return False


cdef void nearest_to_lady(Fleet fleet, bint before, Py_ssize_t start, Py_ssize_t stop, double* out) noexcept nogil:
    """The least squared distance."""
    for i in range(start, stop):  # operant: independent
        out[i - start] = INFINITY
    for v in range(fleet.count):
        if before:
            for i in range(start, stop):  # operant: independent
                out[i - start] = minimum(square(fleet.position_before(v, i)), out[i - start])
        else:
            for i in range(start, stop):  # operant: independent
                out[i - start] = minimum(square(fleet.position(v, i)), out[i - start])


@cython.final
cdef class DefenceReward(ScoringStage):
    """The rewards. A term that is zero in a whole tile is skipped, which changes no world's result."""

    cdef long long[:, ::1] events
    cdef long long[::1] step
    cdef long long max_steps
    cdef double[::1] dv_cost, scale, gain, discount, home_weight, separation, keepout, separation_cost

    def __init__(self, guards, bandits, numbers, max_steps, step, events):
        ScoringStage.__init__(self, guards, bandits, None)
        self.max_steps, self.step, self.events = max_steps, step, events
        self.dv_cost, self.home_weight = numbers["dv_cost"], numbers["home_weight"]
        self.scale, self.gain = numbers["shaping_scale_m"], numbers["shaping_gain"]
        self.discount, self.separation_cost = numbers["shaping_discount"], numbers["separation_cost"]
        self.separation, self.keepout = numbers["guard_separation_m"], numbers["lady_keepout_m"]

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double guard[2][TILE]   # the distances in each potential, after the step and before it
        cdef double bandit[2][TILE]
        cdef double future, event
        cdef long long won, lost, max_steps = self.max_steps
        self.distances(False, start, stop, shift, guard[0], bandit[0])
        self.distances(True, start, stop, shift, guard[1], bandit[1])
        for i in range(start, stop):  # operant: independent
            j, p = i - start, i - shift
            won, lost = self.events[<int>CAUGHT, i] | self.events[<int>REPELLED, i], self.events[<int>BREACHED, i]
            future, weight = self.discount[p], self.gain[p] / self.scale[p]
            future = 0 if won | lost | (self.step[i] >= max_steps) else future
            event = (EVENT_REWARD if won else 0) - (EVENT_REWARD if lost else 0)
            self.guards.reward[i] = weight * (guard[1][j] - future * guard[0][j]) + event
            self.bandits.reward[i] = weight * (bandit[1][j] - future * bandit[0][j]) - event
        if any_nonzero(self.dv_cost, start - shift, stop - shift):
            self.charge_fuel(self.guards, start, stop, shift)
            self.charge_fuel(self.bandits, start, stop, shift)
        self.charge_crowding(start, stop, shift)

    cdef void distances(self, bint before, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift, double* guard,
                        double* bandit) noexcept nogil:
        cdef double home[TILE]
        self.nearest_pair(before, start, stop, guard)
        nearest_to_lady(self.bandits, before, start, stop, bandit)
        for i in range(start, stop):  # operant: independent
            guard[i - start], bandit[i - start] = sqrt(guard[i - start]), sqrt(bandit[i - start])
        if any_nonzero(self.home_weight, start - shift, stop - shift):
            nearest_to_lady(self.guards, before, start, stop, home)
            for i in range(start, stop):  # operant: independent
                guard[i - start] += self.home_weight[i - shift] * sqrt(home[i - start])

    cdef void charge_fuel(self, Fleet fleet, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        if not fleet.has_mass:
            return
        for v in range(fleet.count):
            for i in range(start, stop):  # operant: independent
                p, left = i - shift, fleet.propellant[v, i]
                spent = fleet.exhaust_speed(p) * log1p((fleet.previous[v, 3, i] - left) / (fleet.dry_mass[p] + left))
                fleet.reward[i] -= self.dv_cost[p] * spent

    cdef void charge_crowding(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double gaps[TILE]
        cdef Py_ssize_t g, other
        for g in range(self.guards.count):
            for i in range(start, stop):  # operant: independent
                gaps[i - start] = square(self.guards.position(g, i))
            self.charge_nearness(gaps, self.keepout, start, stop, shift)
            for other in range(g):
                for i in range(start, stop):  # operant: independent
                    gaps[i - start] = square(sub(self.guards.position(g, i), self.guards.position(other, i)))
                self.charge_nearness(gaps, self.separation, start, stop, shift)

    cdef void charge_nearness(self, const double* gaps, double[::1] radii, Py_ssize_t start, Py_ssize_t stop,
                              Py_ssize_t shift) noexcept nogil:
        cdef long long any_near = 0
        cdef double depth
        for i in range(start, stop):  # operant: independent
            any_near |= <long long>(gaps[i - start] < radii[i - shift] * radii[i - shift])
        if any_near:
            for i in range(start, stop):  # operant: independent
                gap, radius = gaps[i - start], radii[i - shift]
                depth = maximum(1 - sqrt(gap) / radius, 0)
                depth = depth if gap < radius * radius else 0
                self.guards.reward[i] -= self.separation_cost[i - shift] * depth * depth
