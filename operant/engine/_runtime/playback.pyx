"""The action source of ``simulate``."""

cimport cython
from cpython.object cimport PyObject

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._runtime.actions cimport ActionLoader
from operant.engine._runtime.sources cimport ActionSource

import numpy as np

from operant.engine._runtime.turns import turn_of

cnp.import_array()

cdef frozenset LOADABLE = frozenset(map(np.dtype, ["int64", "int32", "float64", "float32", "uint8", "bool"]))

# One agent's actions.
cdef struct Rows:
    const char* data        # [step, world, component]
    Py_ssize_t step_bytes


@cython.final
cdef class ActionTable(ActionSource):
    """Each step's actions from the caller's arrays, loaded as ``step`` loads them."""

    cdef PyObject** loaders         # [thread, agent], since each thread is at its own step
    cdef Rows* rows                 # [agent]
    cdef Py_ssize_t agents, num_worlds
    cdef char* refused              # [step]: an action that counts was invalid, and was replaced
    cdef bytearray refusals
    cdef tuple memory, given
    cdef list own_loaders

    def __init__(self, layout, int threads):
        super().__init__(layout)
        self.agents, self.num_worlds = len(layout.actions), layout.num_worlds
        self.own_loaders = [
            ActionLoader(field, layout.action_spaces[agent], "", layout.name, turn_of(layout, agent))
            for _ in range(threads) for agent, field in layout.actions.items()]
        self.memory = (np.array([id(loader) for loader in self.own_loaders], np.uintp),
                       np.zeros(self.agents * sizeof(Rows), np.uint8))
        self.loaders, self.rows = <PyObject**>address(self.memory[0]), <Rows*>address(self.memory[1])

    def bind(self, arrays):
        """Take each agent's actions, which have the right shape. Return whether all are valid, whoever is to play."""
        cdef Py_ssize_t k, steps = len(arrays[0])
        cdef ActionLoader loader
        cdef bint bad = False
        self.refusals = bytearray(steps)
        self.refused = self.refusals
        self.given = tuple([loadable(array) for array in arrays])
        for k, loader in enumerate(self.own_loaders):
            loader.bind(self.given[k % self.agents][0], True)
            loader.given = None
        for k, array in enumerate(self.given):
            self.rows[k].data, self.rows[k].step_bytes = <const char*>address(array), array.nbytes // steps
        with nogil:
            for k in range(self.agents):
                bad |= self.any_invalid(k, steps)
        return not bad

    cdef bint any_invalid(self, Py_ssize_t agent, Py_ssize_t steps) noexcept nogil:
        cdef PyObject* loader = self.loaders[agent]
        cdef const Rows* rows = &self.rows[agent]
        if (<ActionLoader>loader).source_code == c"f" and (<ActionLoader>loader).target_code != c"i":
            return any_not_finite(<const unsigned int*>rows.data, steps * rows.step_bytes // 4)
        for step in range(steps):
            (<ActionLoader>loader).source = rows.data + step * rows.step_bytes
            if (<ActionLoader>loader).load_all(0, self.num_worlds):
                return True
        return False

    def release(self):
        """Let go of the arrays. Return the first step that had an invalid action, or None."""
        step, self.given = self.refusals.find(1), ()
        return None if step < 0 else step

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef PyObject* loader
        for k in range(self.agents):
            loader = self.loaders[thread * self.agents + k]
            (<ActionLoader>loader).source = self.rows[k].data + step * self.rows[k].step_bytes
            if (<ActionLoader>loader).load(start, stop):
                self.refused[step] = True
                make_harmless(<ActionLoader>loader, start, stop)


cdef bint any_not_finite(const unsigned int* floats, Py_ssize_t count) noexcept nogil:
    """Infinity and NaN have the largest exponent, so only for them does adding 1 to it carry into the top bit."""
    cdef unsigned int exponent = 0x7F800000, one = 0x00800000, sums = 0
    for k in range(count):  # operant: independent
        sums |= (floats[k] & exponent) + one
    return sums >> 31


cdef object loadable(array):
    if array.dtype not in LOADABLE:
        with np.errstate(over="ignore"):
            array = array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64)
    return array if cnp.PyArray_ISCARRAY_RO(array) else np.array(array, order="C")


cdef void make_harmless(ActionLoader loader, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """A kernel may index with a discrete action, so it must never see one that is out of range."""
    if loader.target_code != c"i":
        return
    for k in range(loader.width):
        for i in range(start, stop):
            (<int*>loader.target)[k * loader.pitch + i] = <int>loader.low[k]
