# Maintainers: these are apart from maths32.pxd and maths64.pxd because a kernel may cimport all of those, and have
# these names.

cdef extern from "operant_maths.h" nogil:
    # From `operant.engine.angles`. These write the sines and cosines of `count` angles, with the same bits as `sin`
    # and `cos`. Half of a sine's work is reducing its angle, and they skip that if every angle is below 0.78 in size.
    # Call one on the whole tile, before the loop over worlds. The three arrays must not overlap.
    void sincos_each32 "operant_sincos_each32"(const float* angles, long count, float* sines, float* cosines) noexcept
    void sincos_each64 "operant_sincos_each64"(const double* angles, long count, double* sines,
                                               double* cosines) noexcept
