"""Each line on which C may differ from Python says so, and nothing else may be reported."""

cimport cython
from libc.math cimport fabs
from shared cimport column, half

from operant.engine.arithmetic cimport divide, floor_divide, modulo, power
from operant.engine.draws cimport bernoulli, binomial, categorical, poisson
from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport clip

from gymnasium.spaces import Discrete

include "part.pxi"

cdef const int WIDTH = 7

cdef enum:
    SIDE = 4
    CELLS = SIDE * SIDE


def of_integers(long long a, long long b):
    return divide(a, b), floor_divide(a, b), modulo(a, b), power(a, b)


def of_floats(double a, double b):
    return divide(a, b), floor_divide(a, b), modulo(a, b), power(a, b)


def of_mixed(int n, float x, unsigned char u, Py_ssize_t i):
    cdef int whole = modulo(n - 1, 4) + floor_divide(n, u) + modulo(i, n)
    return whole, modulo(x, 2), modulo(n, 2.5), floor_divide(x, n), floor_divide(n, x), modulo(x, x)


def unknown(int a, int b, unsigned int u, size_t s, double x, thing):
    cdef long r = a / b  # differs: /
    r = u / 2  # differs: /
    r /= 3  # differs: /
    x = 1 / 2  # differs: /
    r = a // 2  # differs: //
    r = 5 % b  # differs: %
    r = b ** a  # differs: **
    r = 2 ** -1  # differs: **
    r = <int>u % 3  # differs: %
    r = (abs(a) - 1) % 3  # differs: %
    r = a % 2 == 1  # differs: %
    r = (s - 1) % 5  # differs: %
    r = (s + a) // 4  # differs: //
    r = (s - 1) % 4 + (s + 5 - 1) % 5 + modulo(a, 7) // 2 + floor_divide(abs(a), 2) % 3
    r = a / b  # operant: c-arithmetic
    r = <int>(a / b) + u % 3 + s // 2 + a ** 2 + a ** u + abs(a) % 3 + (a * a + 1) // 2 + (a & 7) % 3 + 6 / 3
    r = max(a, 0) % 3 + (a % 2 == 0) + (a % 5 + 5) % 5 + (not a % 3) + -7 // 2
    if a % 3:
        r = thing / 2 + thing % 3 + thing // 2 + thing ** -1
    return r, x, wrapped(a), half(a), "%d" % a


def floats(double x, float y, int n):
    cdef double r = x % 2  # differs: %
    r = x // 0.1  # differs: //
    r = x / n + n / 2.0 + <double>n / n + x ** n + y ** 2 + x ** 0.5 + fabs(x) % 2 + x // 2 + clip(y, 0, 1) % 0.3
    return r


@cython.cdivision(False)
def by_pythons_rules(int a, int b):
    return a / b, a // b, a % b


def flow(int a, int n):
    cdef int k, r = 0, down = 3, up = 0, pointed = 1
    cdef int* pointer = &pointed
    cdef int[3] row = [1, 2, 3]
    pointer[0] = -1
    r = pointed % 2  # differs: %
    r = row[-1]  # differs: []
    for k in range(n):
        r = k % 3 + up // 2
        r = down % 2  # differs: %
        up, down = up + k, down - 1
    for k in range(n, -1, -1):
        r = k % 3
    for k in range(-2, 3):
        r = k % 3  # differs: %
    if a > 0:
        r = (a - 1) % 3
    else:
        r = a % 3  # differs: %
    while n > 0:
        r += n % 10
        n //= 10
    try:
        k = 1
        k = int(str(a))
    finally:
        r = k % 2  # differs: %
    assert k >= 0
    r = k % 2
    if a < 0:
        a = -a
    return r + a % 3


cdef int row_of(int cell) noexcept nogil:
    return cell // WIDTH


cdef int either(int n) noexcept nogil:
    return n // WIDTH  # differs: //


cdef class Grid(Kernel):
    cdef int[::1] cell, heading, free, action
    cdef float[::1] x
    cdef int size, unchecked

    def __init__(self, num_worlds, size=5, unchecked=5):
        super().__init__(num_worlds, Discrete(9))
        if size < 1:
            raise ValueError(size)
        self.size, self.unchecked = size, unchecked
        self.cell, self.heading = self.state("cell", "i4", low=0, high=48), self.state("heading", "i4", low=0)
        self.free, self.x = self.state("free", "i4"), self.state("x")
        self.action = self.actions()

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.cell[i] = (self.integer(i, 0, 100) + i) % CELLS

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):
            self.x[i] = self.tick(i) % 3 + self.action[i] // 3 + i % self.size + self.x.shape[0] // 2
            self.x[i] = row_of(self.cell[i]) % 2 + column(self.cell[i]) + (self.cell[i] - 1 + WIDTH) % WIDTH
            self.x[i] = either(self.cell[i]) + either(self.free[i])
            self.x[i] = i % self.unchecked  # differs: %
            self.x[i] = self.free[i] % 4  # differs: %
            self.x[i] = (self.cell[i] - 1) % 4  # differs: %
            self.x[i] = self.x[-1]  # differs: []
            self.x[i] //= 2  # differs: //
            self.x[i] /= 2
            self.free[i] /= 2  # differs: /
            self.reward[i] = self.cell[i] / 48  # differs: /
            self.cell[i] = self.cell[i] + self.free[i]
            self.heading[i] -= 1
            self.heading[i] %= 4  # differs: %


cdef class Game(Kernel):
    cdef int[::1] to_play

    def __init__(self, num_worlds):
        super().__init__(num_worlds, {"first": Discrete(2), "second": Discrete(2)})
        self.to_play = self.turns()

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float[4] weights = [1, 1, 1, 1]
        for i in range(start, stop):
            self.to_play[i] = (self.to_play[i] + 1) % 2
            self.reward[i] = categorical(self.stream(i), weights, 4) // 2 + poisson(self.stream(i), 3) % 2
            self.reward[i] = (binomial(self.stream(i), 5, 0.5) + bernoulli(self.stream(i), 0.5)) % 3
