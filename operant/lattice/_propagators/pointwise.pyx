"""The library's propagators that treat each cell on its own. They change their fields in place."""

cimport cython

from operant.engine.maths32 cimport clip, cos, log, sqrt
from operant.engine.random cimport hash_bits, to_below, to_unit, word
from operant.lattice.propagator cimport Propagator, Tick
from operant.lattice.stencil cimport Grid

import math

from operant._utils.validation import Boolean, Choice, Integer, OrNone, Real
from operant.engine import ConfigError
from operant.lattice._arguments import FIELD_KEY, FIELD_KEYS, NON_NEGATIVE, POSITIVE
from operant.lattice._propagators.declarations import NUMBER_OR_RANGE, checked_settings

cdef const float ZERO = 0, HALF = 0.5, ONE = 1, MINUS_TWO = -2, TURN = 6.283185307179586
cdef const float PER_23_BITS = 2.0 ** -23, PER_24_BITS = 2.0 ** -24, PER_31_BITS = 2.0 ** -31

cdef enum Noise:
    GAUSSIAN
    UNIFORM
    SALT_PEPPER

cdef tuple NOISE_TYPES = ("gaussian", "uniform", "salt_pepper")
cdef object NOISE_TYPE = Choice(NOISE_TYPES, ignore="_")


@cython.final
cdef class AgentEmission(Propagator):
    """Emits a fixed amount in each tick on the cells where agents are.

    Parameters
    ----------
    presence_field : str or int
        It emits wherever this field is not zero. This is usually an agent's marker.
    emission_field : str or int
        The field to write.
    intensity : float
        The amount in each tick, whatever ``dt`` is.
    additive : bool
        Add it to the old values. Otherwise they are replaced, by zero where nothing emits.
    """

    cdef float amount
    cdef bint adds

    def __init__(self, presence_field, emission_field, intensity=1.0, additive=True):
        super().__init__(
            settings=checked_settings(
                presence_field=(presence_field, FIELD_KEY), emission_field=(emission_field, FIELD_KEY),
                intensity=(intensity, POSITIVE), additive=(additive, Boolean())),
            reads_previous=[presence_field], writes=[(emission_field, "Incremental")], can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.amount, self.adds = self.intensity, self.additive
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* presence = tick.previous[0]
        cdef float* emission = tick.writes[0]
        cdef float amount = self.amount, old
        cdef bint adds = self.adds
        cdef Py_ssize_t start = 0, stop = tick.cells
        for c in range(start, stop):  # operant: independent
            old = emission[c]
            emission[c] = (old if adds else ZERO) + (amount if presence[c] != 0 else ZERO)


@cython.final
cdef class ResourceField(Propagator):
    """A stock that is consumed where agents are, and then regrows. It stays between 0 and ``capacity``.

    Parameters
    ----------
    field : str or int
        The stock.
    presence_field : str or int
        It is consumed wherever this field is not zero. This is usually an agent's marker.
    consumption_rate : float
        Each tick takes ``consumption_rate * dt`` from those cells.
    regrowth_rate : float
        Each tick then adds ``regrowth_rate * dt`` to every cell.
    capacity : float
        The most that a cell can hold.
    logistic : bool
        Multiply the regrowth by ``x * (1 - x / capacity)``, where x is the cell's stock. An empty cell then stays
        empty.
    """

    cdef float consumed, growth, limit
    cdef bint saturates

    def __init__(self, field, presence_field, consumption_rate=1.0, regrowth_rate=0.1, capacity=1.0, logistic=False):
        super().__init__(
            settings=checked_settings(
                field=(field, FIELD_KEY), presence_field=(presence_field, FIELD_KEY),
                consumption_rate=(consumption_rate, NON_NEGATIVE), regrowth_rate=(regrowth_rate, NON_NEGATIVE),
                capacity=(capacity, POSITIVE), logistic=(logistic, Boolean())),
            reads_previous=[presence_field], writes=[(field, "Incremental")], can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.consumed, self.growth = self.consumption_rate * dt, self.regrowth_rate * dt
        self.limit, self.saturates = self.capacity, self.logistic
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef const float* presence = tick.previous[0]
        cdef float* stock = tick.writes[0]
        cdef float consumed = self.consumed, growth = self.growth, limit = self.limit, x, gain
        cdef bint saturates = self.saturates
        cdef Py_ssize_t start = 0, stop = tick.cells
        for c in range(start, stop):  # operant: independent
            x, gain = stock[c] - (consumed if presence[c] != 0 else ZERO), growth
            if saturates:
                gain = growth * x * (ONE - x / limit)
                gain = gain if x > 0 else ZERO
            stock[c] = clip(x + gain, ZERO, limit)


@cython.final
cdef class IdentityCopy(Propagator):
    """Carries a field into the next tick unchanged, so that a ``"PerTick"`` field is not cleared.

    Parameters
    ----------
    field : str or int
        The field, which may have any number of components.
    """

    def __init__(self, field):
        super().__init__(settings=checked_settings(field=(field, FIELD_KEY)), writes=[(field, "Incremental", None)],
                         can_fail=False)


@cython.final
cdef class NoiseInjection(Propagator):
    """Adds independent noise to each value of a field in each tick, whatever ``dt`` is.

    In a lattice's ``on_reset``, it gives each episode random initial values.

    Parameters
    ----------
    field : str or int
        The field, which may have any number of components.
    noise_type : str
        ``"gaussian"`` adds a normal draw with standard deviation ``scale``, and ``"uniform"`` adds a draw between
        ``-scale`` and ``scale``. ``"salt_pepper"`` replaces the value by 0 or 1 with probability ``scale``.
    scale : float
        The size of the noise.
    seed_offset : int
        The noise follows from the world's seed, the field and this number. Change it to get other noise from the same
        seed.
    """

    cdef Noise kind
    cdef float size
    cdef word offset, chance
    cdef Py_ssize_t values

    def __init__(self, field, noise_type="gaussian", scale=0.1, seed_offset=0):
        kind = NOISE_TYPE.check(noise_type, "noise_type", ConfigError)
        super().__init__(
            settings=checked_settings(
                field=(field, FIELD_KEY), noise_type=(kind, NOISE_TYPE),
                scale=(scale, Real(0, 1) if kind == "salt_pepper" else NON_NEGATIVE),
                seed_offset=(seed_offset, Integer(0, 2**64 - 1))),
            writes=[(field, "Incremental", None)], random=True, can_fail=False)

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.kind = <Noise>NOISE_TYPES.index(self.noise_type)
        self.size, self.offset = self.scale, self.seed_offset
        self.chance = int(math.ldexp(min(self.scale, 1), 63))
        self.values = grid.space.cell_count * grid.components(self.writes[0].field)
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef float* u = tick.writes[0]
        cdef word bits, key = hash_bits(tick.key, self.offset), chance = self.chance
        cdef float size = self.size, radius, old, new
        cdef Py_ssize_t start = 0, stop = self.values
        if self.kind == GAUSSIAN:  # Box and Muller's transform, from two parts of one hash
            for k in range(start, stop):  # operant: independent
                bits = hash_bits(key, k)
                radius = sqrt(MINUS_TWO * log((<float><int>(bits >> 33) + HALF) * PER_31_BITS))
                u[k] += size * (radius * cos(TURN * PER_24_BITS * <float><int>(bits & 0xffffff)))
        elif self.kind == UNIFORM:
            for k in range(start, stop):  # operant: independent
                u[k] += size * (<float><int>(hash_bits(key, k) >> 40) * PER_23_BITS - ONE)
        else:
            for k in range(start, stop):  # operant: independent
                bits = hash_bits(key, k)
                old, new = u[k], <float><int>(bits & 1)
                u[k] = new if bits >> 1 < chance else old


@cython.final
cdef class Scatter(Propagator):
    """Sets random cells of a field to a value, and leaves the others as they are.

    In a lattice's ``on_reset`` it lays out each episode. Among the ordinary propagators it acts in every tick. Nothing
    ensures that scattered walls leave a path between two cells.

    Parameters
    ----------
    field : str or int
        The field to write.
    count : int, optional
        How many different cells to choose from those allowed, all equally likely. By default, or if fewer are allowed,
        it chooses them all.
    value : float or (float, float)
        The value to set. A range (low, high) gives each cell its own uniform draw.
    probability : float
        The chance that each chosen cell is set.
    within : field, or list of fields
        Allow only cells where none of these fields is zero.
    avoid : field, or list of fields
        Allow only cells where all of these fields are zero.

    Notes
    -----
    Some common layouts, for ``on_reset``:

    - ``Scatter("food", count=5, avoid="rock")`` gives five cells off the rocks.
    - ``Scatter("rock", probability=0.1)`` gives each cell a chance of 10%.
    - ``Scatter("grass", value=(0, 1))`` gives each cell a uniform value.
    - ``Scatter("patch", count=3)``, then ``MorphologicalOp("patch", "patch", radius=2)``, then
      ``Scatter("food", within="patch")`` gives three patches.

    Among the ordinary propagators, ``Scatter("food", count=1, probability=0.05)`` brings new food about every 20 ticks.
    """

    cdef Py_ssize_t wanted, num_within, num_masks
    cdef double chance, low, spread

    def __init__(self, field, count=None, value=1.0, *, probability=1.0, within=(), avoid=()):
        settings = checked_settings(
            field=(field, FIELD_KEY), count=(count, OrNone(Integer(0, 2**31 - 1))), value=(value, NUMBER_OR_RANGE),
            probability=(probability, Real(0, 1)), within=(within, FIELD_KEYS), avoid=(avoid, FIELD_KEYS))
        super().__init__(settings=settings, reads_previous=settings["within"] + settings["avoid"],
                         writes=[(field, "Incremental")], random=True, can_fail=False)

    def max_dt(self, space):
        if (self.count or 0) > space.cell_count:
            raise ConfigError(f"Scatter's count is {self.count:,}, but {space} has {space.cell_count:,} cells")
        return math.inf

    cdef int prepare(self, Grid grid, double dt) except -1:
        low, high = self.value if isinstance(self.value, tuple) else (self.value, self.value)
        self.chance, self.low, self.spread = self.probability, low, high - low
        self.wanted = grid.space.cell_count if self.count is None else self.count
        self.num_within, self.num_masks = len(self.within), len(self.reads_previous)
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef int* allowed = <int*>tick.spare[0]
        cdef float* out = tick.writes[0]
        cdef Py_ssize_t c, k, other, count = 0
        cdef bint fits
        for c in range(tick.cells):
            fits = True
            for k in range(self.num_masks):
                fits &= (tick.previous[k][c] != 0) == (k < self.num_within)
            allowed[count] = c
            count += fits
        for k in range(min(self.wanted, count)):  # the start of a Fisher-Yates shuffle
            other = k + to_below(hash_bits(tick.key, 3 * k), count - k)
            c, allowed[other] = allowed[other], allowed[k]
            if to_unit(hash_bits(tick.key, 3 * k + 1)) < self.chance:
                out[c] = <float>(self.low + self.spread * to_unit(hash_bits(tick.key, 3 * k + 2)))
