# The operators in a kernel are C's: `1 / 2` is 0, and with `a = -1`, `a % 5` is -1. `operant.load` warns of each line
# where that can differ from Python. `operant.engine.arithmetic` has functions with Python's meaning.
#
# A hook cannot raise an exception. So where Python would raise one or give a complex number, these give NumPy's
# answer: 0 for an integer's `//` or `%` by zero, and otherwise an infinity or NaN.

from libc.math cimport copysign, floor, fmod, pow

# The type of `floor_divide` and `modulo`: `long long` if both arguments are integers, and otherwise `double`.
ctypedef fused number:
    long long
    double


# Python's `a / b`. `divide(-7, 2)` is -3.5, where C gives -3. It works in doubles, which round beyond `2**53`.
cdef inline double divide(double a, double b) noexcept nogil:
    return a / b


# Python's `a // b`, which rounds down. `floor_divide(-7, 2)` is -4, where C gives -3.
cdef inline number floor_divide(number a, number b) noexcept nogil:
    cdef number rest, quotient
    if number is double:
        if b == 0:
            return a / b
        rest = fmod(a, b)
        quotient = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))  # whole, but for rounding
        if quotient == 0:
            return copysign(0, a / b)
        return floor(quotient) + (quotient - floor(quotient) > 0.5)
    else:
        if b == 0:
            return 0
        if b == -1:  # the most negative number wraps around, where C's division would trap
            return <long long>(0ULL - <unsigned long long>a)
        quotient, rest = a // b, a % b
        return quotient - ((rest != 0) & ((rest < 0) != (b < 0)))


# Python's `a % b`, which has the sign of `b`. `modulo(-7, 5)` is 3, where C gives -2.
cdef inline number modulo(number a, number b) noexcept nogil:
    cdef number rest
    if number is double:
        rest = fmod(a, b)
        if rest == 0:
            return copysign(0, b)
    else:
        if b == 0 or b == -1:
            return 0
        rest = a % b
    return rest + b if (rest != 0) & ((rest < 0) != (b < 0)) else rest


# Python's `a ** b`. `power(2, -1)` is 0.5, where integers in C give 0. It works in doubles, and calls the C library's
# `pow`, whose last bit may differ between machines.
cdef inline double power(double a, double b) noexcept nogil:
    return pow(a, b)
