"""The draws of operant.engine.random, many at a time and in a kernel."""

from operant.engine.kernel cimport Kernel
from operant.engine.random cimport (
    bernoulli, binomial, categorical, exponential, gamma, poisson, seed_stream, shuffle, word
)

import numpy as np
from gymnasium.spaces import Discrete

cdef extern from "operant_draws.h":
    cpdef double log_poisson "operant_log_poisson"(long long k, double mean, double gap)

    ctypedef struct Hat "operant_hat":
        double a, b, shift, height, sure

    cpdef Hat poisson_hat "operant_poisson_hat"(double rate)
    cpdef Hat binomial_hat "operant_binomial_hat"(long long n, double p)

cdef struct Card:
    int rank, suit, owner


cdef begin(word* stream, seed):
    if isinstance(seed, tuple):
        stream[0], stream[1] = seed
    else:
        seed_stream(seed, stream)


def sample(str name, Py_ssize_t size, double a, double b=0, long long n=0, seed=0):
    cdef word[2] stream
    cdef long long[::1] counts = np.zeros(size, np.longlong)
    cdef double[::1] reals = np.zeros(size)
    cdef int which = ["bernoulli", "poisson", "binomial", "exponential", "gamma"].index(name)
    begin(stream, seed)
    with nogil:
        for k in range(size):
            if which == 0:
                counts[k] = bernoulli(stream, a)
            elif which == 1:
                counts[k] = poisson(stream, a)
            elif which == 2:
                counts[k] = binomial(stream, n, a)
            elif which == 3:
                reals[k] = exponential(stream, a)
            else:
                reals[k] = gamma(stream, a, b)
    return np.asarray(counts) if which < 3 else np.asarray(reals)


# Fused types would be shorter, but take twice as long to compile.
def choose(weights, Py_ssize_t size, Py_ssize_t count, Py_ssize_t stride=1, seed=0):
    cdef word[2] stream
    cdef long long[::1] chosen = np.zeros(size, np.longlong)
    cdef size_t first = weights.ctypes.data
    cdef char code = ord(weights.dtype.char)
    begin(stream, seed)
    for k in range(size):
        if code == b"f":
            chosen[k] = categorical(stream, <const float*>first, count, stride)
        elif code == b"d":
            chosen[k] = categorical(stream, <const double*>first, count, stride)
        elif code == b"b":
            chosen[k] = categorical(stream, <const signed char*>first, count, stride)
        elif code == b"B":
            chosen[k] = categorical(stream, <const unsigned char*>first, count, stride)
        elif code == b"h":
            chosen[k] = categorical(stream, <const short*>first, count, stride)
        elif code == b"H":
            chosen[k] = categorical(stream, <const unsigned short*>first, count, stride)
        elif code == b"i":
            chosen[k] = categorical(stream, <const int*>first, count, stride)
        elif code == b"I":
            chosen[k] = categorical(stream, <const unsigned int*>first, count, stride)
        elif code == b"q":
            chosen[k] = categorical(stream, <const long long*>first, count, stride)
        elif code == b"Q":
            chosen[k] = categorical(stream, <const unsigned long long*>first, count, stride)
    return np.asarray(chosen)


def shuffle_rows(rows, Py_ssize_t count, Py_ssize_t stride=1):
    cdef word[2] stream
    cdef size_t first
    cdef char code = ord(rows.dtype.char)
    seed_stream(0, stream)
    for first in range(rows.ctypes.data, rows.ctypes.data + rows.nbytes, rows.strides[0]):
        if code == b"B":
            shuffle(stream, <unsigned char*>first, count, stride)
        elif code == b"h":
            shuffle(stream, <short*>first, count, stride)
        elif code == b"i":
            shuffle(stream, <int*>first, count, stride)
        elif code == b"d":
            shuffle(stream, <double*>first, count, stride)


def shuffle_cards():
    cdef word[2] stream
    cdef Card[9] cards = [Card(k, 10 + k, 20 + k) for k in range(9)]
    seed_stream(0, stream)
    shuffle(stream, cards, 9)
    return [(card.rank, card.suit, card.owner) for card in cards]


cdef class Casino(Kernel):
    """Chooses from and shuffles the same four values, wherever a kernel may keep them."""

    cdef const double[::1] shared
    cdef float[:, ::1] row, column
    cdef int[:, ::1] chosen, order
    cdef double[::1] rate
    cdef long long[::1] guests

    def __init__(self, num_worlds, rate=3.0):
        super().__init__(num_worlds, Discrete(1))
        self.shared = self.table("shared", [1.0, 0, 2, 5])
        self.row = self.state("row", shape=4, world_major=True)
        self.column = self.state("column", shape=4)
        self.chosen = self.state("chosen", np.intc, 4)
        self.order = self.state("order", np.intc, 4)
        self.guests = self.state("guests", np.int64)
        self.rate = self.parameter("rate", rate, np.float64)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef float[4] local = [1, 0, 2, 5]
        for k in range(4):
            self.row[i, k] = self.column[k, i] = self.order[k, i] = <int>local[k]
        self.chosen[0, i] = categorical(self.stream(i), local, 4)
        self.chosen[1, i] = categorical(self.stream(i), &self.shared[0], self.shared.shape[0])
        self.chosen[2, i] = categorical(self.stream(i), &self.row[i, 0], 4)
        self.chosen[3, i] = categorical(self.stream(i), &self.column[0, i], 4, self.column.shape[1])
        self.guests[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int[4] local
        for i in range(start, stop):
            for k in range(4):
                local[k] = self.order[k, i]
            shuffle(self.stream(i), local, 4)
            for k in range(4):
                self.order[k, i] = local[k]
            shuffle(self.stream(i), &self.row[i, 0], 4)
            shuffle(self.stream(i), &self.column[0, i], 4, self.column.shape[1])
            self.guests[i] = poisson(self.stream(i), self.rate[i])


cdef class Queue(Kernel):
    cdef double[::1] wait

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(1))
        self.wait = self.state("wait", np.float64)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.wait[i] = 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            arrives = bernoulli(self.stream(i), 0.3)
            self.wait[i] += arrives * exponential(self.stream(i), 2)
