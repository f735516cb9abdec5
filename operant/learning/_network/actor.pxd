cimport cython

from operant.engine.random cimport word
from operant.learning._network.distributions cimport Distribution
from operant.learning._network.layers cimport Block, Network

# An array [step, world, ...]. One with a single step serves every step.
cdef struct Series:
    char* data                      # null if there is none
    Py_ssize_t step_bytes

# The first row at which a thread's outputs were not finite.
cdef struct Failure:
    bint happened
    Py_ssize_t step, row
    char* observation               # a copy


@cython.final
cdef class Actor:
    cdef Network network
    cdef Distribution distribution
    cdef int threads
    cdef int agent                  # the index of every row, unless there are `agents`
    cdef public bint is_uniform     # whether continuous actions are drawn evenly from their bounds
    cdef Py_ssize_t action_bytes
    cdef Py_ssize_t steps           # of the rollout
    cdef word* streams[2]           # [world], a row for each word; null for the most likely actions
    cdef Failure* failures          # [thread]
    cdef Series observations, masks, agents, active, finals, terminated, truncated, departed  # read
    cdef Series actions, raw_actions, log_probs, values, next_values                          # written
    cdef float* state               # [world, state size], read and written; null without memory
    cdef Series final_turns         # whose move it was in `finals`; null unless agents take turns
    cdef int turn                   # this agent's number there
    cdef object arrays              # keeps those pointers valid

    cdef void act_on(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil
    cdef void forget(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil
    cdef void act_on_block(self, Py_ssize_t step, int thread) noexcept nogil
    cdef void pad(self, Py_ssize_t i, Py_ssize_t step) noexcept nogil
    cdef void hold_values(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step) noexcept nogil
    cdef void bootstrap_on(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil
    cdef void evaluate(self, const unsigned char* chosen, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step,
                       int thread) noexcept nogil
    cdef void forward(self, const char* observations, Py_ssize_t step, int thread) noexcept nogil
    cdef void write_values(self, const Block* block, float* values) noexcept nogil


cdef inline char* at(Series series, Py_ssize_t step) noexcept nogil:
    return NULL if series.data == NULL else series.data + step * series.step_bytes
