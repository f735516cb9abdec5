"""A propagator written in Python."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from operant.engine.float_mode cimport enter_float_mode, leave_float_mode
from operant.lattice.propagator cimport Propagator, Tick
from operant.lattice.stencil cimport Grid

import numpy as np

from operant._utils.validation import must_be
from operant.engine import ConfigError
from operant.lattice._arguments import FUNCTION
from operant.lattice._propagators.declarations import declared_uses


cdef list copies(const float** fields, list sizes):
    cdef list arrays = [np.empty(size, np.float32) for size in sizes]
    cdef float[::1] array
    for k in range(len(arrays)):
        array = arrays[k]
        memcpy(&array[0], fields[k], array.shape[0] * sizeof(float))
    return arrays


cdef list any_components(list entries):
    return [(*entry, None) for entry in entries]


cdef class PythonPropagator(Propagator):
    """A propagator that calls a Python function, for trying out a rule before you compile it.

    The function is called for each world in each tick, on one thread. It sets no limit on ``dt``.

    Parameters
    ----------
    name : str
        The name by which errors and metrics refer to it.
    step_fn : callable
        Called as ``step_fn(reads, reads_previous, writes, tick_id, dt, cell_count)``. The first three are lists of flat
        float32 arrays, which are copies of the fields. It must fill the arrays of ``writes`` in place.
    reads, reads_previous, writes : list
        The fields, as in ``operant.lattice.Propagator``, except that they may have any number of components.

    Notes
    -----
    An exception fails the tick of that world, as described in ``operant.lattice.Lattice``. ``KeyboardInterrupt`` and
    ``SystemExit`` do not count as failures. They undo the whole step or reset in every world, and are then raised
    unchanged.

    Examples
    --------
    >>> from operant import BatchedEngine
    >>> from operant.lattice import Field, Lattice, Line1D, PythonPropagator
    >>> def grow(reads, reads_previous, writes, tick_id, dt, cell_count):
    ...     (moss,) = reads_previous
    ...     writes[0][:] = moss + dt * moss * (1 - moss)
    >>> growth = PythonPropagator("grow", grow, reads_previous=["moss"], writes=["moss"])
    >>> engine = BatchedEngine.from_env(Lattice(Line1D(3), [Field("moss", initial=0.5)], [growth], dt=1.0), 1)
    >>> result = engine.step_all(None)
    >>> engine.field("moss").tolist()
    [[0.75, 0.75, 0.75]]
    """

    cdef list sizes  # the values in each field of its reads, reads_previous and writes

    def __init__(self, name, step_fn, reads=(), reads_previous=(), writes=()):
        if not isinstance(name, str) or not name:
            raise ConfigError(must_be("name", "a non-empty string", name))
        FUNCTION.check(step_fn, "step_fn", ConfigError)
        reads = [(use.field,) for use in declared_uses(reads, "reads")]
        reads_previous = [(use.field,) for use in declared_uses(reads_previous, "reads_previous")]
        writes = [(use.field, use.mode) for use in declared_uses(writes, "writes")]
        super().__init__(
            settings=dict(name=name, step_fn=step_fn, reads=reads, reads_previous=reads_previous, writes=writes),
            reads=any_components(reads), reads_previous=any_components(reads_previous), writes=any_components(writes),
            calls_python=True)

    @property
    def name(self):
        return self._settings.get("name", "PythonPropagator")

    cdef int prepare(self, Grid grid, double dt) except -1:
        self.sizes = [[grid.space.cell_count * grid.components(use.field) for use in uses]
                      for uses in (self.reads, self.reads_previous, self.writes)]
        return 0

    cdef void apply(self, Tick* tick) noexcept nogil:
        cdef uint64_t mode = enter_float_mode(False)
        with gil:
            try:
                if (<object>tick.kernel).is_interrupted():  # the engine is going to undo the whole call
                    tick.failure = ""
                else:
                    self.call(tick)
            except BaseException as error:
                tick.failure = ""
                (<object>tick.kernel).fail_with(tick.world, error)
        leave_float_mode(mode, False)

    cdef int call(self, const Tick* tick) except -1:
        cdef list writes = copies(<const float**>tick.writes, self.sizes[2])
        cdef list given = writes.copy()
        cdef float[::1] field
        self.step_fn(copies(tick.reads, self.sizes[0]), copies(tick.previous, self.sizes[1]), given, tick.id, tick.dt,
                     tick.cells)
        for k in range(len(writes)):
            if k >= len(given) or given[k] is not writes[k]:
                raise TypeError(f"{self.name} replaced writes[{k}], but must fill it in place: writes[{k}][:] = ...")
            field = <float[:<Py_ssize_t>self.sizes[2][k]]>tick.writes[k]
            np.asarray(field)[:] = writes[k].reshape(-1)
        return 0
