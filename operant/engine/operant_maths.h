/* Branch-free elementary functions that vectorize and give the same bits on every CPU.
 *
 * They use only +, -, *, /, sqrt, fma and bit operations, which IEEE 754 defines exactly. A target
 * without an fma instruction (x86 before 2013) calls libm for it: the same bits, but scalar.
 * The polynomials are Chebyshev fits (mpmath.chebyfit) of the function and range named
 * beside each. docs/reference/cython.md#maths lists the error bounds that the tests hold them to.
 */
#ifndef OPERANT_MATHS_H
#define OPERANT_MATHS_H

#include <stdint.h>
#include <string.h>

#define OPERANT_INLINE static inline __attribute__((always_inline, unused))

#define REAL float
#define BITS uint32_t
#define NAME(name) operant_##name##32
#define BUILTIN(name) __builtin_##name##f
#define MANTISSA 23
#define BIAS 127
#define EXP_LIMIT 105
#define HALF_PI_PARTS 0x1.921fb6p+0f, -0x1.777a5cp-25f
#define LN2_PARTS 0x1.62ep-1f, 0x1.0bfbe8p-15f
/* (sin r / r - 1) / z and (cos r - 1 + z/2) / z^2, for z = r^2 <= (1.01 pi/4)^2 */
#define SIN_FIT -0.16666664f, 0.008332725f, -0.00019582831f
#define COS_FIT 0.041666664f, -0.0013888279f, 2.4542871e-05f
/* (exp r - 1 - r) / r^2, for |r| <= ln(2)/2 */
#define EXP_FIT 0.5f, 0.16666667f, 0.041666463f, 0.0083333105f, 0.0013933674f, 0.00019891017f
/* (2 atanh s / s - 2) / z, for z = s^2 <= (3 - 2 sqrt 2)^2 */
#define LOG_FIT 0.66666687f, 0.39988777f, 0.29580045f
/* (atan t / t - 1) / z, for z = t^2 <= tan(pi/8)^2 */
#define ATAN_FIT -0.3333333f, 0.1999954f, -0.14263953f, 0.10743705f, -0.064518414f
#include "operant_maths_body.h"

#define REAL double
#define BITS uint64_t
#define NAME(name) operant_##name##64
#define BUILTIN(name) __builtin_##name
#define MANTISSA 52
#define BIAS 1023
#define EXP_LIMIT 746
#define HALF_PI_PARTS 0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54
#define LN2_PARTS 0x1.62e42ffp-1, -0x1.718432a1b0e26p-35
#define SIN_FIT -0.16666666666666666, 0.0083333333333307, -0.00019841269836385435, \
    2.7557315910939e-06, -2.5051092308431318e-08, 1.5915309183057952e-10
#define COS_FIT 0.041666666666666664, -0.0013888888888887241, 2.480158729853226e-05, \
    -2.7557317151858866e-07, 2.0876121534608454e-09, -1.1380868171449914e-11
#define EXP_FIT 0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, \
    0.0013888888888883737, 0.00019841269874873975, 2.480158732558584e-05, 2.755725533255441e-06, \
    2.7557273594799413e-07, 2.510524515390137e-08, 2.0914707069612355e-09
#define LOG_FIT 0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726, \
    0.18182889433757515, 0.15331711346672997, 0.14616576421644387
#define ATAN_FIT -0.3333333333333333, 0.19999999999995519, -0.14285714284666184, \
    0.11111111015227572, -0.09090904576954117, 0.07692183163650894, -0.06664511064599371, \
    0.05858145587628202, -0.050854323376990765, 0.0392311556198723, -0.01917627151752634
#include "operant_maths_body.h"

#endif
