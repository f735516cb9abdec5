"""Action sources: their interface, and random play."""

cimport cython
from cython cimport floating

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine._runtime.streams cimport draw_action_bits
from operant.engine._runtime.turns cimport Turn
from operant.engine.maths64 cimport clip
from operant.engine.random cimport to_below, to_unit, word

import numpy as np

from operant._utils.spaces import sampling_bounds

cnp.import_array()

# One component of one agent's action.
cdef struct Component:
    void* actions               # [world]
    char code                   # of their dtype, as in the struct module
    double low, high
    const char* mask            # if it is not null, a nonzero item allows an action
    Py_ssize_t mask_item_size
    Py_ssize_t world_stride, action_stride  # of the mask, in bytes


cdef class ActionSource:
    def __init__(self, layout):
        self.layout, self.pass_steps = layout, 1
        if layout.turns is not None:
            self.turns = tuple([Turn(layout, agent) for agent in layout.agents])
            self.turn_memory = np.array([id(turn) for turn in self.turns], np.uintp)
            self.turn_table, self.num_turns = <PyObject**>address(self.turn_memory), len(self.turns)

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        pass

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        pass

    cdef void silence_waiting(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for k in range(self.num_turns):
            (<Turn>self.turn_table[k]).silence(start, stop)


cdef void draw_integers(const Component* c, word* first, word* second, Py_ssize_t start,
                        Py_ssize_t stop) noexcept nogil:
    cdef unsigned int* actions = <unsigned int*>c.actions
    cdef unsigned int low = <unsigned int><int>c.low
    cdef unsigned int count = <unsigned int>min(c.high - c.low + 1, 4294967295.0)
    for i in range(start, stop):  # operant: independent
        actions[i] = low + to_below(draw_action_bits(first, second, i), count)


cdef void draw_reals(floating* actions, const Component* c, word* first, word* second, Py_ssize_t start,
                     Py_ssize_t stop) noexcept nogil:
    cdef double low = c.low, high = c.high, share
    for i in range(start, stop):  # operant: independent
        share = to_unit(draw_action_bits(first, second, i))
        actions[i] = <floating>clip(low * (1 - share) + high * share, low, high)


cdef inline bint is_allowed(const Component* c, Py_ssize_t i, Py_ssize_t action) noexcept nogil:
    cdef const char* item = c.mask + i * c.world_stride + action * c.action_stride
    for k in range(c.mask_item_size):
        if item[k]:
            return True
    return False


cdef int draw_allowed(const Component* c, Py_ssize_t i, word bits) noexcept nogil:
    """Uniform among the actions that the mask allows, or among all if it allows none."""
    cdef int action, count = <int>(c.high - c.low + 1), allowed = 0
    for action in range(count):
        allowed += is_allowed(c, i, action)
    cdef int rank = to_below(bits, allowed if allowed else count)
    for action in range(count):
        rank -= is_allowed(c, i, action) or not allowed
        if rank < 0:
            return action
    return 0


@cython.final
cdef class RandomActions(ActionSource):
    """Uniform actions, within any action mask. Each step makes one draw for each component of each agent."""

    cdef Component* components
    cdef Py_ssize_t count
    cdef word* first
    cdef word* second
    cdef object memory

    def __init__(self, layout):
        super().__init__(layout)
        streams = layout.internals["action_stream"].storage
        self.first, self.second = <word*>address(streams[0]), <word*>address(streams[1])
        self.count = sum([field.size for field in layout.actions.values()])
        self.memory = np.zeros((self.count + 1) * sizeof(Component), np.uint8)
        cdef Component* c = <Component*>address(self.memory)
        self.components = c
        for agent, field in layout.actions.items():
            mask, bounds = layout.action_mask(agent), sampling_bounds(layout.action_spaces[agent])
            widest = np.finfo(field.dtype).max if field.dtype.kind == "f" else np.inf
            for (column, _), low, high in zip(field.columns(), *np.clip(bounds, -widest, widest)):
                c.actions, c.code, c.low, c.high = <void*><size_t>column, ord(field.dtype.char), low, high
                if mask is not None:
                    c.mask, c.mask_item_size = <const char*>address(mask), mask.itemsize
                    c.world_stride, c.action_stride = mask.strides
                c += 1

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        cdef const Component* c
        for k in range(self.count):
            c = &self.components[k]
            if c.mask != NULL:
                for i in range(start, stop):
                    bits = draw_action_bits(self.first, self.second, i)
                    (<int*>c.actions)[i] = <int>c.low + draw_allowed(c, i, bits)
            elif c.code == c"i":
                draw_integers(c, self.first, self.second, start, stop)
            elif c.code == c"f":
                draw_reals(<float*>c.actions, c, self.first, self.second, start, stop)
            else:
                draw_reals(<double*>c.actions, c, self.first, self.second, start, stop)
        self.silence_waiting(start, stop)
