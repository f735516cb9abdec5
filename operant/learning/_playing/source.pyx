"""Policies as the source of actions for tiles that run ahead."""

cimport cython
from cpython.object cimport PyObject

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.internal cimport ActionSource
from operant.learning._network.actor cimport Actor, at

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

# An actor in a range of worlds.
cdef struct ActorRange:
    PyObject* actor
    Py_ssize_t start, stop
    int agent
    const unsigned char* departed   # [world]; null if no agent can leave
    void* actions                   # the kernel's, [component, world]; null for a critic
    Py_ssize_t pitch
    char code                       # of their dtype, as in the struct module


cdef inline void copy_actions(const given* source, stored* target, Py_ssize_t size, Py_ssize_t pitch, Py_ssize_t start,
                              Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t c, i
    for c in range(size):
        for i in range(start, stop):  # operant: independent
            target[c * pitch + i] = <stored>source[i * size + c]


cdef void copy_to_kernel(const ActorRange* own, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil:
    """Copy the actor's actions to the kernel."""
    cdef const char* source = at((<Actor>own.actor).actions, step)
    cdef char code = (<Actor>own.actor).distribution.code
    cdef Py_ssize_t size = (<Actor>own.actor).distribution.size
    if own.code == c"i":
        copy_actions(<const long long*>source, <int*>own.actions, size, own.pitch, start, stop)
    elif code == c"f" and own.code == c"f":
        copy_actions(<const float*>source, <float*>own.actions, size, own.pitch, start, stop)
    elif code == c"f":
        copy_actions(<const float*>source, <double*>own.actions, size, own.pitch, start, stop)
    elif own.code == c"f":
        copy_actions(<const double*>source, <float*>own.actions, size, own.pitch, start, stop)
    else:
        copy_actions(<const double*>source, <double*>own.actions, size, own.pitch, start, stop)


@cython.final
cdef class PolicySource(ActionSource):
    """Plays each ``ActorSlot`` in its worlds. The caller binds their actors to what the tiles write."""

    cdef ActorRange* ranges
    cdef Py_ssize_t count
    cdef const unsigned char* ended
    cdef const int* to_play  # null unless the agents take turns
    cdef tuple memory

    def __init__(self, layout, slots):
        super().__init__(layout)
        self.count = sum([len(slot.worlds) for slot in slots])
        self.ended = <const unsigned char*>address(layout.internals["ended"].storage)
        self.memory = np.zeros(self.count * sizeof(ActorRange), np.uint8), tuple([slot.actor for slot in slots])
        self.ranges = <ActorRange*>address(self.memory[0])
        if layout.turns is not None:
            self.to_play = <const int*>address(layout.turns.storage)
        cdef ActorRange* own = self.ranges
        fields = list(layout.actions.values())
        for slot in slots:
            field = fields[slot.place]
            for worlds in slot.worlds:
                own.actor, own.agent = <PyObject*><Actor?>slot.actor, slot.place
                own.start, own.stop = worlds.start, worlds.stop
                if not slot.is_critic:
                    own.actions, own.code = address(field.storage), ord(field.dtype.char)
                    own.pitch = field.storage.shape[field.storage.ndim - 1]
                if "departed" in layout.internals:
                    own.departed = <const unsigned char*>address(layout.internals["departed"].storage[slot.place])
                own += 1

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef const ActorRange* own
        for k in range(self.count):
            own = &self.ranges[k]
            if own.start < stop and start < own.stop:
                self.act_in(own, max(start, own.start), min(stop, own.stop), step, thread)
        self.silence_waiting(start, stop)

    cdef void act_in(self, const ActorRange* own, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step,
                     int thread) noexcept nogil:
        cdef const unsigned char* ended = self.ended
        cdef const unsigned char* departed = ended if own.departed == NULL else own.departed
        cdef const int* to_play = self.to_play
        cdef unsigned char* active = <unsigned char*>at((<Actor>own.actor).active, step)
        cdef int agent = own.agent
        for i in range(start, stop):  # operant: independent
            active[i] = (ended[i] | departed[i]) == 0
        if to_play != NULL:
            for i in range(start, stop):  # operant: independent
                active[i] &= to_play[i] == agent
        (<Actor>own.actor).act_on(start, stop, step, thread)
        if own.actions != NULL:
            copy_to_kernel(own, start, stop, step)

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef const ActorRange* own
        for k in range(self.count):
            own = &self.ranges[k]
            if (<Actor>own.actor).next_values.data != NULL:
                (<Actor>own.actor).bootstrap_on(max(start, own.start), min(stop, own.stop), step, thread)
