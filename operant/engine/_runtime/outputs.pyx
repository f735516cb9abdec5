"""The arrays that a call fills, each by name. Every result of every interface is written through these."""

cimport cython
cimport numpy as cnp

from operant._utils.arrays cimport address
from operant.engine._observe.plan cimport Plan

import numpy as np

from operant.engine.errors import ArgumentError, unknown

cnp.import_array()


@cython.final
cdef class Output:
    """One array of results. It comes from a pool, unless the caller has given memory of its own for this call."""

    cpdef int write_to(self, array, valid=None) except -1:
        """Use this memory, and ``valid`` for which values are. The caller has checked their sizes."""
        self.array, self.valid = array, valid
        self.buffer.valid = NULL if valid is None else <unsigned char*>address(valid)
        return 0

    cdef int bind(self, bint final) except -1:
        if self.array is None:
            self.array = self.pool.take()
        self.buffer.data = <char*>cnp.PyArray_DATA(<cnp.ndarray>self.array)
        if final:
            self.final_array = self.final_pool.take()
            self.buffer.final = <char*>cnp.PyArray_DATA(<cnp.ndarray>self.final_array)
        return 0


cdef inline void forget(Output output) noexcept:
    if output is not None and output.array is not None:
        output.array = output.final_array = output.valid = None
        output.buffer.valid = NULL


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
        If false, the planned outputs of a batch of one have no batch axis.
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
            if name in plans:
                output.plan, output.final_pool = plans[name], ArrayPool(shape, dtype, not copy)
                output.buffer.plan = <PyObject*><Plan?>output.plan
        if missing := set(recorded) - set(self.by_name):
            raise ArgumentError(unknown("output", min(missing), self.by_name))
        self.planned = tuple([self.by_name[name] for name in plans])
        self.reward, self.terminated, self.truncated = self["reward"], self["terminated"], self["truncated"]
        self.restarted, self.departed = self["restarted"], self.by_name.get("departed")

    def __getitem__(self, name):
        return self.by_name[name]

    cdef int bind_observations(self) except -1:
        for output in self.planned:
            (<Output>output).bind(False)
        return 0

    cdef int bind_step(self, Mode mode) except -1:
        for output in self.planned:
            (<Output>output).bind(mode == SAME_STEP)
        self.reward.bind(False)
        self.terminated.bind(False)
        self.truncated.bind(False)
        if mode == SAME_STEP or mode == NEXT_STEP:
            self.restarted.bind(False)
        if self.departed is not None:
            self.departed.bind(False)
        return 0

    cdef void release(self) noexcept:
        """Let go of this call's arrays, so that a pool sees when the caller has too."""
        for output in self.planned:
            forget(<Output>output)
        forget(self.reward)
        forget(self.terminated)
        forget(self.truncated)
        forget(self.restarted)
        forget(self.departed)
