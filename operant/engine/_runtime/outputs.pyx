"""The arrays that a call fills, each by name. Every result of every interface is written through these."""

cimport cython
from cpython.object cimport PyObject

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._observe.plan cimport Plan

import numpy as np

from operant.engine.errors import ArgumentError, unknown

cnp.import_array()

# As in cpython.tuple, but Cython counts no reference around these calls.
cdef extern from "Python.h":
    Py_ssize_t tuple_size "PyTuple_GET_SIZE"(PyObject* items)
    PyObject* tuple_item "PyTuple_GET_ITEM"(PyObject* items, Py_ssize_t k)


@cython.final
cdef class Output:
    """One array of results. It comes from a pool, unless the caller has given memory of its own for this call."""

    @property
    def array(self):
        return self.value(False)

    @property
    def final_array(self):
        return self.value(True)

    cpdef int write_to(self, array, valid=None) except -1:
        """Use this memory, and ``valid`` for which values are. The caller has checked their sizes."""
        self.buffer.data = <char*>address(array)
        self.buffer.valid = NULL if valid is None else <unsigned char*>address(valid)
        self.given, self.valid, self.current = array, valid, <PyObject*>array
        return 0

    def keep_last_finals(self, array):
        """From now on, write each step's final rows over the last one's, in this memory of the right size."""
        self.buffer.final, self.buffer.final_step_bytes = <char*>address(array), 0
        self.fixed_finals, self.current_final = array, <PyObject*>array

    cdef inline int bind(self, bint final) except -1:
        if self.given is None:
            self.current = self.pool.borrow()
            self.buffer.data = <char*>cnp.PyArray_DATA(<cnp.ndarray>self.current)
        if final and self.fixed_finals is None:
            self.current_final = self.final_pool.borrow()
            self.buffer.final = <char*>cnp.PyArray_DATA(<cnp.ndarray>self.current_final)
        return 0


@cython.final
cdef class Outputs:
    """The outputs of one kind of call. Their arrays can be read until the scheduler's lock is released.

    All have ``reward``, ``terminated``, ``truncated`` and ``restarted``, and ``departed`` if agents can leave.

    Parameters
    ----------
    layout : Layout
    plans : dict of Plan by name
        The further outputs.
    copy : bool
        If false, every call fills the same arrays.
    batched : bool
        If false, the planned outputs of a batch of one have no batch axis, and the others are always the same arrays.
    by_agent : bool
        Whether the rewards have an axis of agents, which comes before the batch axis.
    steps : int
    recorded : collection of names
        The outputs that keep each of ``steps`` steps, along a first axis. The others keep the last.
    """

    def __init__(self, layout, plans, *, bint copy=True, bint batched=True, bint by_agent=False, Py_ssize_t steps=1,
                 recorded=()):
        n, agents = layout.num_worlds, len(layout.agents)
        forms = {
            "reward": ((agents, n) if by_agent or agents > 1 else (n,), np.float32),
            **dict.fromkeys(["terminated", "truncated", "restarted"], ((n,), bool)),
            "departed": ((agents, n), bool),
        }
        for name, plan in plans.items():
            if name in forms:
                raise ArgumentError(f"each output needs its own name, but {name!r} is taken")
            forms[name] = ((n, *plan.shape) if batched else plan.shape), plan.dtype
        memory = np.zeros(len(forms) * sizeof(OutputBuffer), np.uint8)
        self.buffers, self.count, self.steps, self.by_name = <OutputBuffer*>address(memory), len(forms), steps, {}
        cdef Output output
        cdef Py_ssize_t place
        for place, (name, (shape, dtype)) in enumerate(forms.items()):
            if name == "departed" and name not in layout.internals:
                continue
            output = self.by_name[name] = Output.__new__(Output)
            output.name, output.memory, output.buffer = name, memory, &self.buffers[place]
            shape = (steps, *shape) if name in recorded else shape
            output.pool = ArrayPool(shape, dtype, not copy)
            output.buffer.step_bytes = output.pool.nbytes // steps if name in recorded else 0
            output.buffer.final_step_bytes = output.buffer.step_bytes
            if name in plans:
                output.plan, output.final_pool = plans[name], ArrayPool(shape, dtype, not copy)
                output.buffer.plan = <PyObject*><Plan?>output.plan
        if missing := set(recorded) - set(self.by_name):
            raise ArgumentError(unknown("output", min(missing), self.by_name))
        self.planned = tuple([self.by_name[name] for name in plans])
        self.members, self.batched = tuple(self.by_name.values()), batched
        self.reward, self.terminated, self.truncated = self["reward"], self["terminated"], self["truncated"]
        self.restarted, self.departed = self["restarted"], self.by_name.get("departed")

    def __getitem__(self, name):
        return self.by_name[name]

    cdef int bind_observations(self) except -1:
        for k in range(tuple_size(<PyObject*>self.planned)):
            (<Output>tuple_item(<PyObject*>self.planned, k)).bind(False)
        return 0

    cdef int bind_step(self, Mode mode) except -1:
        for k in range(tuple_size(<PyObject*>self.planned)):
            (<Output>tuple_item(<PyObject*>self.planned, k)).bind(mode == SAME_STEP)
        if self.batched or self.reward.current == NULL:
            self.terminated.bind(False)
            self.truncated.bind(False)
            if self.departed is not None:
                self.departed.bind(False)
            self.reward.bind(False)
        if mode == SAME_STEP or mode == NEXT_STEP:
            self.restarted.bind(False)
        return 0

    cdef void release(self) noexcept:
        """Let go of the caller's memory."""
        for k in range(tuple_size(<PyObject*>self.members)):
            if (<Output>tuple_item(<PyObject*>self.members, k)).given is not None:
                forget_given(<Output>tuple_item(<PyObject*>self.members, k))


cdef void forget_given(Output output) noexcept:
    output.current, output.buffer.valid = NULL, NULL
    output.given = output.valid = None
