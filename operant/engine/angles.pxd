# The sines and cosines of `count` angles, with the bits that maths32 and maths64 give. docs/vectorizing.md says when
# this is faster. The three arrays must not overlap.
#
# They are apart from maths32.pxd and maths64.pxd because a kernel may cimport all of those, and have these names.

cdef extern from "operant_maths.h" nogil:
    void sincos_each32 "operant_sincos_each32"(const float* angles, long count, float* sines, float* cosines) noexcept
    void sincos_each64 "operant_sincos_each64"(const double* angles, long count, double* sines,
                                               double* cosines) noexcept
