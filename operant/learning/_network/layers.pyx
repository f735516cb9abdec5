"""The forward and backward passes of a policy's layers, on blocks of rows that stay in the first-level cache."""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.string cimport memcpy, memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.maths32 cimport tanh
from operant.learning._network.embedding cimport gather, scatter
from operant.learning._network.encoder cimport Categories
from operant.learning._network.matrix cimport Product, add_rows, copy_rows, multiply, product_of, transpose
from operant.learning._network.recurrence cimport advance, differentiate
from operant.learning._network.sizes cimport padded

import numpy as np

cnp.import_array()


cdef inline bint all_finite(const float* values, Py_ssize_t count) noexcept nogil:
    cdef int bad = 0
    for k in range(count):
        bad |= values[k] - values[k] != 0
    return not bad


cdef inline bint all_above(const double* values, Py_ssize_t count, double low) noexcept nogil:
    cdef int good = 1
    for k in range(count):
        good &= (values[k] > low) & (values[k] < INFINITY)
    return good


cdef inline float* take(float** free, Py_ssize_t width) noexcept:
    """The next ``width`` floats for each row of a block."""
    free[0] += BLOCK * width
    return free[0] - BLOCK * width


@cython.final
cdef class Network:
    """A copy of a policy's weights, laid out for the matrix product, with this many of ``Block``."""

    def __init__(self, architecture, int blocks):
        widths, head = architecture.widths, architecture.head
        self.encoder, self.memory = Encoder(architecture.inputs), []
        self.num_layers, self.num_outputs = len(widths) - 1, widths[len(widths) - 1]
        self.uses_tanh, self.has_agents = architecture.activation == "tanh", len(architecture.agents) > 0
        self.num_cells = self.encoder.num_cells + self.has_agents + architecture.inputs.num_seen
        self.num_embeddings, self.first_agent = architecture.num_embeddings, architecture.inputs.num_categories
        self.first_seen = self.first_agent + len(architecture.agents)
        self.num_deviations = head.size if head.kind == "gaussian" else 0
        self.state_size = architecture.state_size
        self.num_matrices = self.num_layers + (self.state_size > 0)

        cdef Layer* layer
        cdef Py_ssize_t k, transposed = 0
        for k in range(self.num_matrices):
            layer = &self.layers[k]
            if k < self.num_layers:
                layer.inputs, layer.outputs = widths[k], widths[k + 1]
            else:
                layer.inputs, layer.outputs = self.state_size, 2 * self.state_size
            layer.weight, layer.bias = self.size, self.size + layer.outputs * padded(layer.inputs)
            self.size = layer.bias + padded(layer.outputs)
            transposed += layer.inputs * padded(layer.outputs)
        self.embedding = self.size
        self.log_deviation = self.embedding + self.num_embeddings * padded(self.layers[0].outputs)
        self.size = self.log_deviation + padded(self.num_deviations)
        self.weights = <float*>self.allocate(4 * (self.size + transposed))
        cdef float* free = self.weights + self.size
        for k in range(self.num_matrices):
            self.layers[k].transposed = free
            free += self.layers[k].inputs * padded(self.layers[k].outputs)
        self.blocks = <Block**>self.allocate(blocks * sizeof(Block*))
        for k in range(blocks):
            self.blocks[k] = self.new_block(head.size)

    cdef Block* new_block(self, Py_ssize_t components) except NULL:
        cdef Py_ssize_t k, widest = 0, floats = self.encoder.pitch, state = padded(self.state_size)
        for k in range(self.num_layers):
            widest, floats = max(widest, padded(self.layers[k].outputs)), floats + padded(self.layers[k].outputs)
        floats += 2 * (self.num_outputs + widest + state) + 5 * components + padded(2 * self.state_size)
        floats += self.num_cells
        cdef float* free = <float*>self.allocate(4 * BLOCK * floats + sizeof(Block))
        cdef Block* block = <Block*>(free + BLOCK * floats)
        block.activations[0] = take(&free, self.encoder.pitch)
        for k in range(self.num_layers):
            block.activations[k + 1] = take(&free, padded(self.layers[k].outputs))
        block.outputs, block.weights = take(&free, self.num_outputs), take(&free, self.num_outputs)
        block.choices = take(&free, components)
        block.noise, block.totals = take(&free, 2 * components), take(&free, 2 * components)
        block.deltas[0], block.deltas[1] = take(&free, widest), take(&free, widest)
        block.states, block.recalled = take(&free, state), take(&free, state)
        block.gates = take(&free, padded(2 * self.state_size))
        block.categories = <int*>take(&free, self.num_cells)
        return block

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        """Zeroed bytes that start a cache line, and live as long as this does."""
        memory = np.zeros(size + 128, np.uint8)
        self.memory.append(memory)
        return <void*>((<size_t>address(memory) + 63) & ~<size_t>63)

    cdef bint load(self, const float* parameters, const double* statistics) noexcept nogil:
        """Take a policy's two vectors, and say whether all is finite and each scale is above 0."""
        cdef const Layer* layer
        cdef const float* source = parameters
        for k in range(self.num_matrices):
            layer = &self.layers[k]
            copy_rows(source, layer.inputs, self.weights + layer.weight, padded(layer.inputs), layer.outputs,
                      layer.inputs)
            transpose(source, layer.inputs, layer.transposed, padded(layer.outputs), layer.outputs, layer.inputs)
            source += layer.outputs * layer.inputs
            memcpy(self.weights + layer.bias, source, 4 * layer.outputs)
            source += layer.outputs
        cdef Py_ssize_t width = self.layers[0].outputs, numbers = self.encoder.num_numbers
        copy_rows(source, width, self.weights + self.embedding, padded(width), self.num_embeddings, width)
        source += self.num_embeddings * width
        memcpy(self.weights + self.log_deviation, source, 4 * self.num_deviations)

        self.encoder.load(statistics, statistics + numbers, statistics[2 * numbers])
        self.value_mean, self.value_deviation = statistics[2 * numbers + 1], statistics[2 * numbers + 2]
        self.action_statistics = statistics + 2 * numbers + 3
        cdef bint valid = all_finite(parameters, source + self.num_deviations - parameters)
        valid &= all_above(statistics, 2 * numbers + 3 + 2 * self.num_deviations, -INFINITY)
        valid &= all_above(statistics + numbers, numbers + 1, 0) and self.value_deviation > 0
        return valid and all_above(self.action_statistics + self.num_deviations, self.num_deviations, 0)

    cdef void unpad(self, const float* padded_vector, float* vector) noexcept nogil:
        """From the layout of ``weights`` to that of a policy's parameters."""
        cdef const Layer* layer
        for k in range(self.num_matrices):
            layer = &self.layers[k]
            copy_rows(padded_vector + layer.weight, padded(layer.inputs), vector, layer.inputs, layer.outputs,
                      layer.inputs)
            vector += layer.outputs * layer.inputs
            memcpy(vector, padded_vector + layer.bias, 4 * layer.outputs)
            vector += layer.outputs
        cdef Py_ssize_t width = self.layers[0].outputs
        copy_rows(padded_vector + self.embedding, padded(width), vector, width, self.num_embeddings, width)
        memcpy(vector + self.num_embeddings * width, padded_vector + self.log_deviation, 4 * self.num_deviations)

    cdef bint forward(self, Block* block, const char* observations, const int* agents, int agent) noexcept nogil:
        """Write ``block.outputs``, and say whether all are finite. An invalid observation makes its row NaN.

        ``agents`` has each row's index. If it is null, all have ``agent``.
        """
        cdef const Layer* layer
        cdef Product p
        cdef float* result = NULL
        cdef Py_ssize_t k, n, count = block.count, cells = self.num_cells
        cdef Py_ssize_t declared = self.encoder.num_cells
        for n in range(count):
            block.lengths[n] = declared + self.has_agents
        self.encoder.encode(observations, block.rows, count, block.activations[0],
                            Categories(block.categories, cells, &block.lengths[0], self.first_seen))
        if self.has_agents:
            for n in range(count):
                agent = agents[block.rows[n]] if agents else agent
                block.categories[n * cells + declared] = self.first_agent + agent
        for k in range(self.num_layers):
            layer, result = &self.layers[k], block.activations[k + 1]
            p = product_of(count, layer.outputs, layer.inputs, block.activations[k], padded(layer.inputs), 1,
                           layer.transposed, result)
            if k == 1 and self.state_size:
                self.recall(block)
                p.a = block.recalled
            p.start, p.rectify = self.weights + layer.bias, k + 1 < self.num_layers and not self.uses_tanh
            if k == 0 and cells:
                self.embed(block)
                p.start, p.start_pitch = result, p.c_pitch
            multiply(&p)
            if k + 1 < self.num_layers and self.uses_tanh:
                for n in range(count * p.c_pitch):
                    result[n] = tanh(result[n])
        transpose(result, padded(self.num_outputs), block.outputs, BLOCK, count, self.num_outputs)
        cdef bint finite = True
        for k in range(self.num_outputs):
            finite &= all_finite(block.outputs + k * BLOCK, count)
            for n in range(count, BLOCK):  # the distributions work on whole blocks
                block.outputs[k * BLOCK + n] = 0
        return finite

    cdef void embed(self, Block* block) noexcept nogil:
        """Start the first layer's sums from its bias and each cell's embedding."""
        cdef Py_ssize_t n, k, pitch = padded(self.layers[0].outputs)
        cdef float* row
        cdef const int* listed
        cdef bint valid
        for n in range(block.count):
            row, valid = block.activations[1] + n * pitch, True
            listed = block.categories + n * self.num_cells
            for k in range(self.encoder.num_cells):
                valid &= listed[k] >= 0
            if not valid:
                block.lengths[n] = 0
            gather(row, self.weights + self.layers[0].bias, self.weights + self.embedding, pitch, listed,
                   block.lengths[n])
            if not valid:
                row[0] = NAN

    cdef void recall(self, Block* block) noexcept nogil:
        """The recurrent layer, between the first two. Only its last part goes a row at a time."""
        cdef const Layer* layer = &self.layers[self.num_layers]
        cdef Py_ssize_t n, pitch = padded(self.state_size)
        cdef const float* inputs = block.activations[1]
        cdef Product p = product_of(block.count, layer.outputs, layer.inputs, inputs, pitch, 1, layer.transposed,
                                    block.gates)
        p.start = self.weights + layer.bias
        multiply(&p)
        for n in range(block.count):
            advance(block.gates + n * p.c_pitch, inputs + n * pitch, block.before[n], block.states + n * pitch,
                    block.recalled + n * pitch, self.state_size)

    cdef void backward(self, Block* block, float* gradient, float* by_state) noexcept nogil:
        """After ``forward``, add to ``gradient`` what follows from the derivatives in ``block.outputs``.

        With memory, ``by_state`` has those by the last row's state, and is left with those by the first row's before.
        """
        cdef const Layer* layer
        cdef const float* inputs
        cdef Product p
        cdef float* delta = block.deltas[0]  # [row, output]: the derivatives of this layer's sums
        cdef float* spare = block.deltas[1]
        cdef Py_ssize_t k, n, pitch = padded(self.num_outputs), count = block.count
        cdef bint recalls
        transpose(block.outputs, BLOCK, delta, pitch, self.num_outputs, count)
        for k in range(self.num_layers - 1, -1, -1):
            layer, pitch = &self.layers[k], padded(self.layers[k].outputs)
            inputs = block.activations[k]
            recalls = k == 1 and self.state_size > 0
            self.add_gradient(layer, block.recalled if recalls else inputs, delta, count, gradient)
            if k == 0:
                break
            p = product_of(count, layer.inputs, layer.outputs, delta, pitch, 1, self.weights + layer.weight, spare)
            if recalls:
                multiply(&p)
                layer = &self.layers[self.num_layers]
                pitch = padded(layer.outputs)
                for n in range(count - 1, -1, -1):
                    differentiate(block.gates + n * pitch, spare + n * p.c_pitch, by_state, self.state_size)
                    if not block.follows[n]:
                        memset(by_state, 0, 4 * self.state_size)
                self.add_gradient(layer, inputs, block.gates, count, gradient)
                p = product_of(count, layer.inputs, layer.outputs, block.gates, pitch, 1, self.weights + layer.weight,
                               spare)
                p.start, p.start_pitch = p.c, p.c_pitch
            p.gate = NULL if self.uses_tanh else inputs
            multiply(&p)
            if self.uses_tanh:
                for n in range(count * p.c_pitch):  # operant: independent
                    spare[n] *= 1 - inputs[n] * inputs[n]
            delta, spare = spare, delta
        if self.num_cells:
            for n in range(count):
                scatter(delta + n * pitch, gradient + self.embedding, pitch, block.categories + n * self.num_cells,
                        block.lengths[n])

    cdef void add_gradient(self, const Layer* layer, const float* inputs, const float* delta, int count,
                           float* gradient) noexcept nogil:
        """That of one layer's weights and biases, given the derivatives by its sums."""
        cdef Py_ssize_t pitch = padded(layer.outputs)
        cdef Product p = product_of(layer.outputs, layer.inputs, count, delta, 1, pitch, inputs,
                                    gradient + layer.weight)
        p.start, p.start_pitch = p.c, p.c_pitch
        multiply(&p)
        add_rows(gradient + layer.bias, delta, count, layer.outputs, pitch)
