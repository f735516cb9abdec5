# Python's /, //, % and **, for kernels, whose operators are C's. docs/mistakes.md compares the two.
#
# A hook cannot raise. So where Python would, these give what NumPy gives: 0 for an integer divided by zero,
# and an infinity or NaN for floats.

from libc.math cimport copysign, floor, fmod, pow

ctypedef fused number:
    long long
    double


cdef inline double divide(double a, double b) noexcept nogil:
    return a / b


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


cdef inline double power(double a, double b) noexcept nogil:
    return pow(a, b)
