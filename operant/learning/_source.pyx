"""Policies as the source of actions for tiles that run ahead."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject

from operant._utils.arrays cimport address
from operant.engine.internal cimport ActionSource
from operant.learning._actor cimport Actor, at

import numpy as np

cnp.import_array()

ctypedef fused given:
    long long
    float
    double

ctypedef fused stored:
    int
    float
    double

cdef struct Agent:
    PyObject* actor
    const unsigned char* departed   # [world]; null if no agent can leave
    void* actions                   # the kernel's, [component, world]
    Py_ssize_t pitch
    char code                       # of their dtype, as in the struct module


cdef inline void copy_actions(const given* source, stored* target, Py_ssize_t size, Py_ssize_t pitch, Py_ssize_t start,
                              Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t c, i
    for c in range(size):
        for i in range(start, stop):  # operant: independent
            target[c * pitch + i] = <stored>source[i * size + c]


cdef void hand_over(const Agent* agent, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil:
    """Copy the actor's actions to the kernel."""
    cdef const char* source = at((<Actor>agent.actor).actions, step)
    cdef char code = (<Actor>agent.actor).distribution.code
    cdef Py_ssize_t size = (<Actor>agent.actor).distribution.size
    if agent.code == c"i":
        copy_actions(<const long long*>source, <int*>agent.actions, size, agent.pitch, start, stop)
    elif code == c"f" and agent.code == c"f":
        copy_actions(<const float*>source, <float*>agent.actions, size, agent.pitch, start, stop)
    elif code == c"f":
        copy_actions(<const float*>source, <double*>agent.actions, size, agent.pitch, start, stop)
    elif agent.code == c"f":
        copy_actions(<const double*>source, <float*>agent.actions, size, agent.pitch, start, stop)
    else:
        copy_actions(<const double*>source, <double*>agent.actions, size, agent.pitch, start, stop)


@cython.final
cdef class PolicySource(ActionSource):
    """An ``Actor`` for each agent, in the layout's order. The caller binds them to what the tiles write."""

    cdef Agent* agents
    cdef Py_ssize_t count
    cdef const unsigned char* ended
    cdef const int* to_play  # null unless the agents take turns
    cdef tuple memory

    def __init__(self, layout, actors):
        super().__init__(layout)
        self.count, self.ended = len(actors), <const unsigned char*>address(layout.internals["ended"].storage)
        self.memory = np.zeros(self.count * sizeof(Agent), np.uint8), tuple(actors)
        self.agents = <Agent*>address(self.memory[0])
        if layout.turns is not None:
            self.to_play = <const int*>address(layout.turns.storage)
        cdef Agent* agent = self.agents
        for k, field in enumerate(layout.actions.values()):
            agent.actor, agent.actions = <PyObject*><Actor?>actors[k], address(field.storage)
            agent.pitch, agent.code = field.storage.shape[field.storage.ndim - 1], ord(field.dtype.char)
            if "departed" in layout.internals:
                agent.departed = <const unsigned char*>address(layout.internals["departed"].storage[k])
            agent += 1

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef const unsigned char* ended = self.ended
        cdef const unsigned char* departed
        cdef const int* to_play = self.to_play
        cdef unsigned char* active
        for k in range(self.count):
            active = <unsigned char*>at((<Actor>self.agents[k].actor).active, step)
            departed = ended if self.agents[k].departed == NULL else self.agents[k].departed
            for i in range(start, stop):  # operant: independent
                active[i] = (ended[i] | departed[i]) == 0
            if to_play != NULL:
                for i in range(start, stop):  # operant: independent
                    active[i] &= to_play[i] == k
            (<Actor>self.agents[k].actor).act_on(start, stop, step, thread)
            hand_over(&self.agents[k], start, stop, step)
        self.silence_waiting(start, stop)

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        for k in range(self.count):
            if (<Actor>self.agents[k].actor).next_values.data != NULL:
                (<Actor>self.agents[k].actor).bootstrap_on(start, stop, step, thread)
