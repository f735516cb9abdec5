"""Keeps the actions of an agent that is waiting for its turn from reaching the kernel."""

cimport cython

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address

import numpy as np

from operant._utils.spaces import idle_action

cnp.import_array()

ctypedef fused stored:
    int
    float
    double


cdef inline void overwrite(stored* actions, double idle, const int* to_play, int agent, Py_ssize_t start,
                           Py_ssize_t stop) noexcept nogil:
    cdef stored given, filler = <stored>idle
    for i in range(start, stop):  # operant: independent
        given = actions[i]
        actions[i] = given if to_play[i] == agent else filler


@cython.final
cdef class Turn:
    """One agent of a kernel that has declared ``turns``."""

    def __init__(self, layout, agent):
        field = layout.actions[agent]
        self.to_play_field, self.agent = layout.turns, layout.agents.index(agent)
        self.idle = idle_action(layout.action_spaces[agent])
        self.idle_components = np.array(self.idle, float).ravel()
        self.to_play, self.actions = <const int*>address(layout.turns.storage), <char*>address(field.storage)
        self.code, self.width = ord(field.dtype.char), field.size
        self.pitch = field.storage.shape[field.storage.ndim - 1]

    cdef void silence(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef double idle
        for k in range(self.width):
            idle = self.idle_components[k]
            if self.code == c"i":
                overwrite(<int*>self.actions + k * self.pitch, idle, self.to_play, self.agent, start, stop)
            elif self.code == c"f":
                overwrite(<float*>self.actions + k * self.pitch, idle, self.to_play, self.agent, start, stop)
            else:
                overwrite(<double*>self.actions + k * self.pitch, idle, self.to_play, self.agent, start, stop)


def turn_of(layout, agent):
    """The agent's ``Turn``, or ``None`` if all agents act at once."""
    return None if layout.turns is None else Turn(layout, agent)
