cimport cython

from operant.learning._network.encoder cimport Encoder
from operant.learning._network.sizes cimport BLOCK

cdef enum:
    MAX_LAYERS = 33  # the heads count as one

# Offsets are into the network's padded weights, and into any gradient of them.
cdef struct Layer:
    Py_ssize_t inputs, outputs
    Py_ssize_t weight           # [output, padded input]
    Py_ssize_t bias
    float* transposed           # [input, padded output]

# One thread's memory for up to BLOCK rows. Each row of an array [..., BLOCK] is a vector loop.
cdef struct Block:
    int count                   # of rows
    Py_ssize_t rows[BLOCK]      # where they are in the caller's arrays
    float* activations[MAX_LAYERS + 1]  # [row, padded width]: the numbers, and then what each layer gave
    int* categories             # [row, cell]: rows of the embedding, for declared cells, the agent, and seen cells
    int lengths[BLOCK]          # of those lists
    float* outputs              # [output, BLOCK], the value last. `backward` finds their derivatives here.
    float* choices              # [component, BLOCK]: the actions, in the units of the outputs
    float* noise                # [component, 2, BLOCK], uniform in [0, 1)
    float* weights              # [output, BLOCK], for the distribution's own use
    float* totals               # [component, 2, BLOCK], likewise
    float* deltas[2]            # [row, padded width]
    # With memory:
    const float* before[BLOCK]  # each row's state, which the caller sets. It may be the last row's of `states`.
    bint follows[BLOCK]         # whether it is, so that derivatives go back through it
    float* states               # [row, padded width]: after each row
    float* gates                # [row, padded 2 width]
    float* recalled             # [row, padded width]: what the second layer takes


@cython.final
cdef class Network:
    cdef Encoder encoder
    cdef Layer layers[MAX_LAYERS + 1]       # with memory, its gates come after the heads
    cdef int num_layers, num_matrices       # without those gates, and with them
    cdef Py_ssize_t state_size              # 0 without memory
    cdef bint uses_tanh, has_agents
    cdef Py_ssize_t num_outputs, num_cells  # with the value, and with the agent
    cdef Py_ssize_t num_embeddings, first_agent, first_seen
    cdef Py_ssize_t num_deviations          # of a Gaussian
    cdef float* weights                     # every parameter, in padded rows
    cdef Py_ssize_t embedding, log_deviation, size  # two offsets into those, and their length
    cdef double value_mean, value_deviation
    cdef const double* action_statistics    # those that follow the value's
    cdef Block** blocks
    cdef list memory                        # keeps those pointers valid

    cdef Block* new_block(self, Py_ssize_t components) except NULL
    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef bint load(self, const float* parameters, const double* statistics) noexcept nogil
    cdef void unpad(self, const float* padded_vector, float* vector) noexcept nogil
    cdef bint forward(self, Block* block, const char* observations, const int* agents, int agent) noexcept nogil
    cdef void embed(self, Block* block) noexcept nogil
    cdef void recall(self, Block* block) noexcept nogil
    cdef void backward(self, Block* block, float* gradient, float* by_state) noexcept nogil
    cdef void add_gradient(self, const Layer* layer, const float* inputs, const float* delta, int count,
                           float* gradient) noexcept nogil
