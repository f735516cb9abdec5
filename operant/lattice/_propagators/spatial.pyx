"""The library's propagators that look at a cell's neighbours.

They write every value, so their writes are ``Incremental``, which clears nothing first.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from operant.engine cimport maths64
from operant.engine.maths32 cimport clip, fabs, maximum, sqrt
from operant.lattice.propagator cimport Propagator, Tick
from operant.lattice.stencil cimport Grid, Stencil

import math

import numpy as np

from operant._utils.validation import Boolean, Integer, OrNone, Real
from operant.engine import ConfigError
from operant.lattice._arguments import FIELD_KEY, FIELD_KEYS, NON_NEGATIVE, NUMBER
from operant.lattice._propagators.declarations import EMISSIONS, SOURCES, checked_settings

cdef const float ZERO = 0, ONE = 1
cdef const float SHORTEST = 1e-12  # a flow no longer than this is not normalized
cdef const float HUGE = 1e18, SHRINK = 2.0 ** -70  # for a flow whose square would overflow


@cython.final
@cython.internal
cdef class Gradient:
    cdef Stencil first, second

    cdef void write(self, const Tick* tick, const float* u, float* out, float sign, bint unit) noexcept nogil:
        cdef float* first = tick.spare[0]
        cdef float* second = tick.spare[1]
        cdef const float* first_count = self.first.count
        cdef const float* second_count = self.second.count
        cdef Py_ssize_t start = 0, stop = tick.cells
        cdef float x, y, scale, length
        self.first.sum(u, first)
        self.second.sum(u, second)
        for c in range(start, stop):  # operant: independent
            x, y = sign * first[c] / maximum(first_count[c], ONE), sign * second[c] / maximum(second_count[c], ONE)
            if unit:
                scale = SHRINK if maximum(fabs(x), fabs(y)) > HUGE else ONE
                x, y = x * scale, y * scale
                length = sqrt(x * x + y * y)
                length = length if length > SHORTEST else ONE
                x, y = x / length, y / length
            out[2 * c], out[2 * c + 1] = x, y


cdef Gradient gradient_on(Grid grid):
    cdef Gradient gradient = Gradient()
    gradient.first, gradient.second = grid.slope(1), grid.slope(0)
    return gradient


cdef none_if(bound, infinity):
    return None if isinstance(bound, float) and bound == infinity else bound


@cython.final
cdef class ScalarDiffusion(Propagator):
    """Diffusion, with optional decay, sources and walls.

    In each tick, a cell with the value u and n neighbours, whose mean is m, becomes
    ``u + coefficient * dt * n * (m - u)``. Then come the decay, the emissions, the sources and the clamp, in that
    order. ``dt`` may be at most ``1 / (coefficient * K)``, where K is the greatest number of neighbours that any cell
    has.

    Parameters
    ----------
    input_field, output_field : str or int
        The field to read and the field to write. They are usually the same.
    coefficient : float
        The rate of diffusion.
    decay : float
        Each tick multiplies the values by ``exp(-decay * dt)``.
    sources : list of (rank, value), or dict
        Cells that are held at a fixed value. ``space.rank(coord)`` gives a cell's rank.
    clamp_min, clamp_max : float, optional
        Bounds to which the result is clipped.
    gradient_field : str or int, optional
        A field of two components, which receives the input's gradient as from ``GradientCompute``.
    max_degree : int, optional
        Used in place of K if it is larger, to tighten the limit on ``dt``. It has no other effect.
    linear_decay : bool
        Subtract ``decay * dt * u`` in place of the exponential decay. The limit on ``dt`` is then
        ``1 / (coefficient * K + decay)``.
    walls : field, or list of fields
        A cell where one of these fields is not zero exchanges nothing with its neighbours, so nothing is lost to it.
        Its own value is 0. The gradient and the other propagators treat it like any other cell.
    emissions : dict of field to float
        A rate for each of some fields. Each tick adds ``rate * dt`` times that field, so that a scent can come from a
        nest, from food or from an agent's marker.

    Notes
    -----
    Diffusion conserves a field's total only up to float32 rounding, and the error builds up. On ``Square4(32, 32)``
    with ``coefficient=0.01`` and ``dt=1``, starting from ``np.random.default_rng(0).random(1024)``, the total falls by
    0.074% in 50,000 ticks. The size and sign of the drift depend on the space and the coefficient: ``Ring1D(256)`` at
    0.08 gains 0.16%. If a long run must conserve the total, rescale the field yourself.
    """

    cdef Stencil neighbours
    cdef Gradient gradient
    cdef float rate, keep, factor, low, high
    cdef const int[::1] source_ranks
    cdef const float[::1] source_values
    cdef Py_ssize_t num_walls           # `tick.previous` has the input, then the walls, then the emitting fields
    cdef const float[::1] emitted       # [emitting field]: its rate times dt

    def __init__(self, input_field, output_field, coefficient=0.0, decay=0.0, sources=(), clamp_min=None,
                 clamp_max=None, gradient_field=None, max_degree=None, *, linear_decay=False, walls=(), emissions=()):
        settings = checked_settings(
            input_field=(input_field, FIELD_KEY), output_field=(output_field, FIELD_KEY),
            coefficient=(coefficient, NON_NEGATIVE), decay=(decay, NON_NEGATIVE), sources=(sources, SOURCES),
            clamp_min=(none_if(clamp_min, -math.inf), OrNone(NUMBER)),
            clamp_max=(none_if(clamp_max, math.inf), OrNone(NUMBER)),
            gradient_field=(gradient_field, OrNone(FIELD_KEY)), max_degree=(max_degree, OrNone(Integer(0, 2**32))),
            linear_decay=(linear_decay, Boolean()))
        low, high = settings["clamp_min"], settings["clamp_max"]
        if low is not None and high is not None and low > high:
            raise ConfigError(f"clamp_min must not exceed clamp_max, but they are {low} and {high}")
        extras = checked_settings(walls=(walls, FIELD_KEYS), emissions=(emissions, EMISSIONS))
        settings |= {name: value for name, value in extras.items() if value}  # stored digests lack empty ones
        reads = [input_field, *extras["walls"], *[field for field, _ in extras["emissions"]]]
        writes = [(output_field, "Incremental")]
        if gradient_field is not None:
            writes.append((gradient_field, "Incremental", 2))
        super().__init__(reads_previous=reads, writes=writes, can_fail=False, settings=settings)

    @property
    def walls(self):
        """The fields that were given as ``walls``, as a tuple."""
        return self._settings.get("walls", ())

    @property
    def emissions(self):
        """The (field, rate) pairs that were given as ``emissions``, as a tuple."""
        return self._settings.get("emissions", ())

    def max_dt(self, space):
        self.check_sources(space)
        loss = self.coefficient * max(space.max_degree, self.max_degree or 0)
        if self.linear_decay:
            loss += self.decay
        return 1 / loss if loss else math.inf

    cdef int check_sources(self, space) except -1:
        for k, (rank, _) in enumerate(self._settings["sources"]):
            if rank >= space.cell_count:
                raise ConfigError(f"sources[{k}] has rank {rank}, but {space} has {space.cell_count} cells")
        return 0

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.check_sources(grid.space)
        self.neighbours = grid.neighbours()
        self.gradient = gradient_on(grid) if len(self.writes) == 2 else None
        self.rate = self.coefficient * dt
        self.keep = 1 - self.decay * dt if self.linear_decay else 1
        self.factor = 1 if self.linear_decay else maths64.exp(-self.decay * dt)
        self.low = -INFINITY if self.clamp_min is None else self.clamp_min
        self.high = INFINITY if self.clamp_max is None else self.clamp_max
        self.source_ranks = np.array([rank for rank, _ in self._settings["sources"]], np.intc)
        self.source_values = np.array([value for _, value in self._settings["sources"]], np.float32)
        self.num_walls = len(self.walls)
        self.emitted = np.array([rate * dt for _, rate in self.emissions], np.float32)
        return 0

    def _constants(self):
        """What ``prepare`` worked out, for ``group_diffusion.pxd``, which must give the same bits as ``apply``."""
        return self.rate, self.keep, self.factor, self.low, self.high, self.source_ranks, self.source_values

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* u = tick.previous[0]
        cdef const float* count = self.neighbours.count
        cdef float* total = tick.spare[0]
        cdef float* out = tick.writes[0]
        cdef float rate = self.rate, keep = self.keep, factor = self.factor, low = self.low, high = self.high
        cdef Py_ssize_t k, start = 0, stop = tick.cells
        if self.num_walls:
            self.sum_open_neighbours(tick, total, tick.spare[1])
            count = tick.spare[1]
        else:
            self.neighbours.sum(u, total)
        if self.emitted.shape[0]:
            for c in range(start, stop):  # operant: independent
                out[c] = ((keep - rate * count[c]) * u[c] + rate * total[c]) * factor
            self.emit_and_clamp(tick, out)
        else:
            for c in range(start, stop):  # operant: independent
                out[c] = clip(((keep - rate * count[c]) * u[c] + rate * total[c]) * factor, low, high)
        for k in range(self.source_ranks.shape[0]):
            out[self.source_ranks[k]] = clip(self.source_values[k], low, high)
        if self.num_walls:
            self.clear_walls(tick, out)
        if self.gradient is not None:
            self.gradient.write(tick, u, tick.writes[1], 1, False)

    cdef void clear_walls(self, const Tick* tick, float* values) noexcept nogil:
        cdef const float* wall
        cdef Py_ssize_t k, start = 0, stop = tick.cells
        cdef float value
        for k in range(self.num_walls):
            wall = tick.previous[1 + k]
            for c in range(start, stop):  # operant: independent
                value = values[c]
                values[c] = value if wall[c] == 0 else ZERO

    cdef void sum_open_neighbours(self, const Tick* tick, float* total, float* count) noexcept nogil:
        """The input's sum over the neighbours that are not walls, and their number."""
        cdef float* masked = tick.spare[2]
        cdef Py_ssize_t start = 0, stop = tick.cells
        memcpy(masked, tick.previous[0], stop * sizeof(float))
        self.clear_walls(tick, masked)
        self.neighbours.sum(masked, total)
        for c in range(start, stop):  # operant: independent
            masked[c] = ONE
        self.clear_walls(tick, masked)
        self.neighbours.sum(masked, count)

    cdef void emit_and_clamp(self, const Tick* tick, float* out) noexcept nogil:
        cdef const float* emitter
        cdef float amount, low = self.low, high = self.high
        cdef Py_ssize_t k, start = 0, stop = tick.cells
        for k in range(self.emitted.shape[0]):
            emitter, amount = tick.previous[1 + self.num_walls + k], self.emitted[k]
            for c in range(start, stop):  # operant: independent
                out[c] += amount * emitter[c]
        for c in range(start, stop):  # operant: independent
            out[c] = clip(out[c], low, high)


@cython.final
cdef class GradientCompute(Propagator):
    """Computes the gradient of a scalar field.

    Parameters
    ----------
    input_field : str or int
        The scalar field.
    output_field : str or int
        A field of two components, which receives the slope along coordinate 1 and then the slope along coordinate 0.

    Notes
    -----
    On ``Square4`` a slope is the central difference, and a cell on the border uses its own value for a neighbour that
    it lacks. On other spaces it is the change in value divided by the change in that coordinate, averaged over the
    neighbours that differ in the coordinate. That is not the Cartesian gradient: away from the border of ``Hex2D``, the
    field u = q gives (−0.5, 1).
    """

    cdef Gradient gradient

    def __init__(self, input_field, output_field):
        super().__init__(
            settings=checked_settings(input_field=(input_field, FIELD_KEY), output_field=(output_field, FIELD_KEY)),
            reads_previous=[input_field], writes=[(output_field, "Incremental", 2)], can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.gradient = gradient_on(grid)
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        self.gradient.write(tick, tick.previous[0], tick.writes[0], 1, False)


@cython.final
cdef class FlowField(Propagator):
    """Computes the direction downhill, which is minus the gradient that ``GradientCompute`` gives.

    Parameters
    ----------
    potential_field : str or int
        The scalar field to descend.
    flow_field : str or int
        A field of two components, which receives the direction.
    normalize : bool
        Scale it to length 1, except where the potential is flat.
    """

    cdef Gradient gradient
    cdef bint unit

    def __init__(self, potential_field, flow_field, normalize=True):
        super().__init__(
            settings=checked_settings(potential_field=(potential_field, FIELD_KEY), flow_field=(flow_field, FIELD_KEY),
                                      normalize=(normalize, Boolean())),
            reads_previous=[potential_field], writes=[(flow_field, "Incremental", 2)], can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.gradient, self.unit = gradient_on(grid), self.normalize
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        self.gradient.write(tick, tick.previous[0], tick.writes[0], -1, self.unit)


@cython.final
cdef class MorphologicalOp(Propagator):
    """Dilates or erodes the area in which a field is above a threshold. It writes 1 inside the result and 0 outside.

    Parameters
    ----------
    input_field, output_field : str or int
        The field to read and the field to write. They may be the same.
    dilate : bool
        If true, a cell gets 1 if any cell within ``radius`` is above the threshold. If false, all of them must be. The
        border of the space does not erode the area.
    radius : int
        The greatest number of moves from one neighbour to the next.
    threshold : float
        The value that a cell must exceed.
    """

    cdef Stencil neighbours
    cdef float level, above
    cdef int hops

    def __init__(self, input_field, output_field, dilate=True, radius=1, threshold=0.5):
        super().__init__(
            settings=checked_settings(
                input_field=(input_field, FIELD_KEY), output_field=(output_field, FIELD_KEY),
                dilate=(dilate, Boolean()), radius=(radius, Integer(1, 2**31 - 1)), threshold=(threshold, NUMBER)),
            reads_previous=[input_field], writes=[(output_field, "Incremental")], can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.neighbours, self.level, self.above, self.hops = grid.neighbours(), self.threshold, self.dilate, self.radius
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        # To erode is to dilate the cells that are not above the threshold.
        cdef const float* u = tick.previous[0]
        cdef float* reached = tick.spare[0]
        cdef float* total = tick.spare[1]
        cdef float* out = tick.writes[0]
        cdef float level = self.level, above = self.above, below = ONE - self.above, now
        cdef Py_ssize_t start = 0, stop = tick.cells
        cdef int hops = self.hops, grew = True
        for c in range(start, stop):  # operant: independent
            reached[c] = above if u[c] > level else below
        while hops and grew:
            hops, grew = hops - 1, False
            self.neighbours.sum(reached, total)
            for c in range(start, stop):  # operant: independent
                now = ONE if reached[c] + total[c] > 0 else ZERO
                grew |= now != reached[c]
                reached[c] = now
        for c in range(start, stop):  # operant: independent
            out[c] = above if reached[c] > 0 else below


@cython.final
cdef class WavePropagation(Propagator):
    """A damped wave, in which each cell is pulled towards the mean of its neighbours.

    With that mean as m, each tick does ``v += (wave_speed**2 * (m - u) - damping * v) * dt`` and then ``u += v * dt``.
    ``dt`` may be at most ``1 / (wave_speed * sqrt(K))``, where K is the greatest number of neighbours that any cell
    has. Also, ``(wave_speed * dt)**2 + damping * dt`` may be at most 2.

    Parameters
    ----------
    displacement_field, velocity_field : str or int
        The fields u and v.
    wave_speed : float
        The square root of the pull's strength.
    damping : float
        The rate at which the velocity decays.
    """

    cdef Stencil neighbours
    cdef float stiffness, friction

    def __init__(self, displacement_field, velocity_field, wave_speed=1.0, damping=0.0):
        fields = [displacement_field, velocity_field]
        super().__init__(
            settings=checked_settings(
                displacement_field=(displacement_field, FIELD_KEY), velocity_field=(velocity_field, FIELD_KEY),
                wave_speed=(wave_speed, Real(0, 1e19, positive=True)), damping=(damping, NON_NEGATIVE)),
            reads_previous=fields, writes=[(field, "Incremental") for field in fields], can_fail=False)

    def max_dt(self, space):
        speed, damping = self.wave_speed, self.damping
        root = 4 / (damping + math.hypot(damping, math.sqrt(8) * speed))
        # So that a dt which meets the bound exactly passes, whichever way the root was rounded.
        nearby = [root + k * math.ulp(root) for k in range(-4, 5)]
        damped = max([dt for dt in nearby if (speed * dt) ** 2 + damping * dt <= 2], default=root)
        return min(damped, 1 / (speed * math.sqrt(space.max_degree))) if space.max_degree else damped

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.neighbours = grid.neighbours()
        self.stiffness, self.friction = self.wave_speed * self.wave_speed, self.damping
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* u = tick.previous[0]
        cdef const float* v = tick.previous[1]
        cdef const float* count = self.neighbours.count
        cdef float* total = tick.spare[0]
        cdef float* new_u = tick.writes[0]
        cdef float* new_v = tick.writes[1]
        cdef float stiffness = self.stiffness, friction = self.friction, dt = tick.dt, mean, velocity
        cdef Py_ssize_t start = 0, stop = tick.cells
        self.neighbours.sum(u, total)
        for c in range(start, stop):  # operant: independent
            mean = (total[c] if count[c] > 0 else u[c]) / maximum(count[c], ONE)
            velocity = v[c] + (stiffness * (mean - u[c]) - friction * v[c]) * dt
            new_u[c], new_v[c] = u[c] + velocity * dt, velocity
