/* The functions of operant_maths.h, which includes this file once for each precision. */

#define C(x) ((REAL)(x))
#define SIGN_SHIFT (8 * sizeof(BITS) - 1)
#define TWO_TO_MANTISSA C((BITS)1 << MANTISSA)
/* Adding this rounds to a whole number and leaves that number in the low bits. */
#define ROUNDER (C(1.5) * TWO_TO_MANTISSA)
#define FMA BUILTIN(fma)
#define INF BUILTIN(inf)()
#define PI 3.14159265358979323846
#define FIT(x, coefficients) \
    NAME(horner)(x, (const REAL[]){coefficients}, sizeof((const REAL[]){coefficients}) / sizeof(REAL))

OPERANT_INLINE BITS NAME(to_bits)(REAL x) { BITS b; memcpy(&b, &x, sizeof b); return b; }
OPERANT_INLINE REAL NAME(from_bits)(BITS b) { REAL x; memcpy(&x, &b, sizeof x); return x; }

OPERANT_INLINE REAL NAME(horner)(REAL x, const REAL *c, int n) {
    REAL y = c[n - 1];
#pragma GCC unroll 16
    for (int k = n - 2; k >= 0; k--) y = FMA(y, x, c[k]);
    return y;
}

OPERANT_INLINE REAL NAME(sqrt)(REAL x) { return BUILTIN(sqrt)(x); }
OPERANT_INLINE REAL NAME(fabs)(REAL x) { return BUILTIN(fabs)(x); }
OPERANT_INLINE REAL NAME(fma)(REAL x, REAL y, REAL z) { return FMA(x, y, z); }
/* These three pass on a NaN in their first argument. */
OPERANT_INLINE REAL NAME(minimum)(REAL x, REAL y) { return y < x ? y : x; }
OPERANT_INLINE REAL NAME(maximum)(REAL x, REAL y) { return y > x ? y : x; }
OPERANT_INLINE REAL NAME(clip)(REAL x, REAL low, REAL high) { return NAME(minimum)(NAME(maximum)(x, low), high); }

OPERANT_INLINE REAL NAME(floor)(REAL x) {
    REAL shift = BUILTIN(copysign)(TWO_TO_MANTISSA, x), nearest = (x + shift) - shift;
    REAL below = nearest - (nearest > x ? C(1) : C(0));
    return NAME(fabs)(x) < TWO_TO_MANTISSA ? below : x;
}

/* x less a whole number of quarter turns. */
OPERANT_INLINE REAL NAME(reduce)(REAL x, REAL quarters) {
    const REAL part[] = {HALF_PI_PARTS};
    return FMA(quarters, -part[1], FMA(quarters, -part[0], x));
}

OPERANT_INLINE REAL NAME(less_whole_turns)(REAL x) {
    return NAME(reduce)(x, C(4) * (FMA(x, C(0.5 / PI), ROUNDER) - ROUNDER));
}

/* Twice, because far out the first count of turns can be off by one. */
OPERANT_INLINE REAL NAME(wrap_angle)(REAL x) {
    return NAME(clip)(NAME(less_whole_turns)(NAME(less_whole_turns)(x)), C(-PI), C(PI));
}

/* Within an eighth of a turn of zero. */
OPERANT_INLINE REAL NAME(small_sin)(REAL r) { REAL z = r * r; return FMA(r * z, FIT(z, SIN_FIT), r); }
OPERANT_INLINE REAL NAME(small_cos)(REAL r) { REAL z = r * r; return FMA(z, FMA(z, FIT(z, COS_FIT), C(-0.5)), C(1)); }

OPERANT_INLINE void NAME(sincos)(REAL x, REAL *sine, REAL *cosine) {
    REAL rounded = FMA(x, C(2 / PI), ROUNDER), r = NAME(reduce)(x, rounded - ROUNDER);
    /* Where x is too large to mean an angle, this keeps the results within +-1. */
    r = NAME(fabs)(x) > C(0.5) * TWO_TO_MANTISSA ? x - x : r;
    BITS quadrant = NAME(to_bits)(rounded);
    BITS s = NAME(to_bits)(NAME(small_sin)(r)), c = NAME(to_bits)(NAME(small_cos)(r));
    BITS half_turn = quadrant << (SIGN_SHIFT - 1), odd = quadrant << SIGN_SHIFT, sign = (BITS)1 << SIGN_SHIFT;
    *sine = NAME(from_bits)((odd ? c : s) ^ (half_turn & sign));
    *cosine = NAME(from_bits)((odd ? s : c) ^ (half_turn & sign) ^ odd);
}

/* The compiler merges sin(x) and cos(x) of one angle into one evaluation. */
OPERANT_INLINE REAL NAME(sin)(REAL x) { REAL s, c; NAME(sincos)(x, &s, &c); return s; }
OPERANT_INLINE REAL NAME(cos)(REAL x) { REAL s, c; NAME(sincos)(x, &s, &c); return c; }

/* Reducing an angle below pi/4 changes nothing, and takes half the time. */
static inline void NAME(sincos_each)(const REAL *__restrict x, long count, REAL *__restrict sines,
                                     REAL *__restrict cosines) {
    BITS large = 0;
    for (long k = 0; k < count; k++) large |= NAME(to_bits)(C(0.78)) - NAME(to_bits)(NAME(fabs)(x[k]));
    if (large >> SIGN_SHIFT)
        for (long k = 0; k < count; k++) NAME(sincos)(x[k], sines + k, cosines + k);
    else
        for (long k = 0; k < count; k++) sines[k] = NAME(small_sin)(x[k]), cosines[k] = NAME(small_cos)(x[k]);
}

OPERANT_INLINE REAL NAME(two_to)(REAL k) {
    return NAME(from_bits)((NAME(to_bits)(k + ROUNDER) + BIAS) << MANTISSA);
}

/* Finds k, and returns e, such that exp(x) = 2^k (1 + e). */
OPERANT_INLINE REAL NAME(exp_parts)(REAL x, REAL *k) {
    const REAL part[] = {LN2_PARTS};
    *k = FMA(x, C(1.4426950408889634), ROUNDER) - ROUNDER;
    REAL r = FMA(*k, -part[1], FMA(*k, -part[0], x));
    return FMA(r * r, FIT(r, EXP_FIT), r);
}

OPERANT_INLINE REAL NAME(exp)(REAL x) {
    REAL k, e = NAME(exp_parts)(NAME(clip)(x, C(-EXP_LIMIT), C(EXP_LIMIT)), &k);
    REAL half = (k * C(0.5) + ROUNDER) - ROUNDER; /* two factors reach infinity and the subnormals */
    return (C(1) + e) * NAME(two_to)(half) * NAME(two_to)(k - half);
}

OPERANT_INLINE REAL NAME(expm1)(REAL x) {
    REAL k, e = NAME(exp_parts)(NAME(clip)(x, C(-40), C(EXP_LIMIT)), &k);
    REAL half = (k * C(0.5) + ROUNDER) - ROUNDER;
    return (e + (C(1) - NAME(two_to)(-NAME(minimum)(k, C(100))))) * NAME(two_to)(half) * NAME(two_to)(k - half);
}

OPERANT_INLINE REAL NAME(tanh)(REAL x) {
    REAL e = NAME(expm1)(C(2) * NAME(minimum)(NAME(fabs)(x), C(20)));
    return BUILTIN(copysign)(e / (e + C(2)), x);
}

OPERANT_INLINE REAL NAME(log)(REAL x) {
    const REAL part[] = {LN2_PARTS};
    const BITS root_half = NAME(to_bits)(C(0.70710678118654752)), fraction = ((BITS)1 << MANTISSA) - 1;
    REAL smallest_normal = NAME(from_bits)(fraction + 1);
    /* x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
    REAL normal = x * (x < smallest_normal ? TWO_TO_MANTISSA : C(1));
    BITS bits = NAME(to_bits)(normal) + (NAME(to_bits)(C(1)) - root_half);
    REAL k = (NAME(from_bits)(NAME(to_bits)(ROUNDER) + (bits >> MANTISSA)) - ROUNDER)
             - (x < smallest_normal ? C(BIAS + MANTISSA) : C(BIAS));
    REAL f = NAME(from_bits)((bits & fraction) + root_half) - C(1);
    REAL s = f / (C(2) + f), z = s * s;
    REAL y = k * part[0] + (f - (s * (f - z * FIT(z, LOG_FIT)) - k * part[1]));
    y = x < INF ? y : x;
    y = x == 0 ? -INF : y;
    return x < 0 ? BUILTIN(nan)("") : y;
}

OPERANT_INLINE REAL NAME(log1p)(REAL x) {
    /* The quotient gives back what rounding 1 + x lost. */
    REAL u = C(1) + x, lost = (x - (u - C(1))) / u;
    return NAME(log)(u) + (NAME(fabs)(lost) < C(1) ? lost : C(0));
}

OPERANT_INLINE REAL NAME(atan2)(REAL y, REAL x) {
    REAL ax = NAME(fabs)(x), ay = NAME(fabs)(y);
    REAL t = (ay > ax ? ax : ay) / (ay > ax ? ay : ax);
    t = ax == ay ? (ax == 0 ? C(0) : C(1)) : t; /* 0/0 and inf/inf */
    REAL turned = (t - C(1)) / (t + C(1)), base = t > C(0.41421356237309503) ? C(PI / 4) : C(0);
    t = t > C(0.41421356237309503) ? turned : t;
    REAL z = t * t, angle = base + (t + t * z * FIT(z, ATAN_FIT));
    angle = ay > ax ? C(PI / 2) - angle : angle;
    angle = BUILTIN(copysign)(C(1), x) < 0 ? C(PI) - angle : angle;
    return BUILTIN(copysign)(angle, y);
}

OPERANT_INLINE REAL NAME(asin)(REAL x) { return NAME(atan2)(x, NAME(sqrt)((C(1) - x) * (C(1) + x))); }
OPERANT_INLINE REAL NAME(acos)(REAL x) { return NAME(atan2)(NAME(sqrt)((C(1) - x) * (C(1) + x)), x); }

#undef C
#undef SIGN_SHIFT
#undef TWO_TO_MANTISSA
#undef ROUNDER
#undef FMA
#undef INF
#undef PI
#undef FIT
#undef REAL
#undef BITS
#undef NAME
#undef BUILTIN
#undef MANTISSA
#undef BIAS
#undef EXP_LIMIT
#undef HALF_PI_PARTS
#undef LN2_PARTS
#undef SIN_FIT
#undef COS_FIT
#undef EXP_FIT
#undef LOG_FIT
#undef ATAN_FIT
