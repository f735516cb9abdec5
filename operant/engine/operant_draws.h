/* Draws from distributions, on a stream of operant_random.h. draws.pxd describes them.
 *
 * They use only operant_maths.h, so they give the same bits everywhere. Any change to their arithmetic, or to the
 * order in which they take numbers from the stream, changes users' trajectories.
 *
 * Hormann (1993a), The transformed rejection method for generating Poisson random variables,
 *     Insurance: Mathematics and Economics 12.
 * Hormann (1993b), The generation of binomial random variates, J. Statistical Computation and Simulation 46.
 * Loader (2000), Fast and accurate computation of binomial probabilities.
 * Marsaglia and Tsang (2000), A simple method for generating gamma variables, ACM Trans. Mathematical Software 26.
 * Durstenfeld (1964), Algorithm 235: Random permutation, Communications of the ACM 7.
 */
#ifndef OPERANT_DRAWS_H
#define OPERANT_DRAWS_H

#include <Python.h>
#include <float.h>

#include "operant_random.h"

#define OPERANT_CALLED static __attribute__((noinline, unused))

/* Each try succeeds more often than not, so only a stream that was never seeded uses them up. */
#define OPERANT_TRIES 200
#define OPERANT_UNSEEDED " got a stream that is stuck. Was it given to seed_stream?"
/* Hormann's constants hold from this mean up. Below it, a search from zero is short. */
#define OPERANT_LARGE_MEAN 10
#define OPERANT_LARGEST_RATE 0x1p62

/* Bad arguments. A hook can neither raise nor wait for the GIL, so the main thread is asked to warn when it can. */

static char operant_warning_waits __attribute__((unused));

OPERANT_CALLED int operant_issue_warning(void *message) {
    __atomic_clear(&operant_warning_waits, __ATOMIC_RELAXED);
    return PyErr_WarnEx(PyExc_RuntimeWarning, (const char *)message, 1);
}

OPERANT_CALLED __attribute__((cold)) int operant_refuse(const char *message) {
    if (!__atomic_test_and_set(&operant_warning_waits, __ATOMIC_RELAXED)
        && Py_AddPendingCall(operant_issue_warning, (void *)message) != 0)
        __atomic_clear(&operant_warning_waits, __ATOMIC_RELAXED);
    return -1;
}

/* The messages are literals, so Python shows each once, however many worlds and steps repeat the mistake. */
#define OPERANT_REFUSE(wanted, x, given) operant_refuse( \
    (x) < 0 ? wanted ", but got a negative one, and gave " given \
    : (x) > 0 ? wanted ", but got a larger one, and gave " given : wanted ", but got NaN, and gave " given)

/* A number strictly between 0 and 1: the middle of one of 2^52 equal parts. */
OPERANT_INLINE double operant_open_unit(operant_word *stream) {
    return operant_unit(operant_draw(stream)) + 0x1p-53;
}

/* These two have no branch and no call, so that a loop with them vectorizes. */

OPERANT_INLINE int operant_bernoulli(operant_word *stream, double p) {
    return (operant_open_unit(stream) < p) - (p != p);
}

OPERANT_INLINE double operant_exponential(operant_word *stream, double scale) {
    double draw = -operant_log64(operant_open_unit(stream)) * scale;
    return ((scale >= 0) & (scale <= DBL_MAX)) ? draw : __builtin_nan("");
}

/* x log(x / mean) - gap, where gap is x - mean, without the cancellation of that formula (Loader). */
OPERANT_CALLED double operant_deviance(double x, double mean, double gap) {
    double v = gap / (x + mean), series = 0;
    if (operant_fabs64(v) >= 0.1) return x * operant_log64(x / mean) - gap;
    for (int j = 17; j > 1; j -= 2) series = (series + 1.0 / j) * (v * v);
    return v * (gap + 2 * x * series);
}

/* log(k!) less Stirling's approximation of it, for k from 1. */
OPERANT_INLINE double operant_stirling_error(long long k) {
    static const double exact[] = {
        0.08106146679532726, 0.0413406959554093, 0.02767792568499834, 0.020790672103765093,
        0.016644691189821193, 0.013876128823070748, 0.01189670994589177, 0.010411265261972096,
        0.009255462182712733, 0.00833056343336287, 0.007573675487951841, 0.00694284010720953,
        0.006408994188004207, 0.0059513701127588475, 0.005554733551962801,
    };
    if (k <= 15) return exact[k - 1];
    double r = 1 / (double)k, s = r * r;
    return r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188))));
}

/* The log of a Poisson probability (Loader). The caller gives gap = k - mean, which doubles lose above 2^53. */
OPERANT_CALLED double operant_log_poisson(long long k, double mean, double gap) {
    if (k == 0) return -mean;
    return -operant_stirling_error(k) - operant_deviance((double)k, mean, gap)
           - 0.5 * operant_log64(6.283185307179586 * (double)k);
}

/* Inversion, for a count with P(0) = first and P(k + 1) / P(k) = (top - k * fall) * factor / (k + 1). */
OPERANT_INLINE long long operant_search(operant_word *stream, double first, double top, double fall, double factor) {
    for (int tries = 0; tries < OPERANT_TRIES; tries++) {
        double left = operant_open_unit(stream), mass = first;
        /* Rounding may leave the masses a little short of 1. Then they run out, and we draw again. */
        for (int k = 0; mass > 0; k++) {
            if (left < mass) return k;
            left -= mass;
            mass *= (top - k * fall) * factor / (k + 1);
        }
    }
    return operant_refuse("a draw" OPERANT_UNSEEDED);
}

/* Transformed rejection. A uniform u in (-0.5, 0.5), which is `edge` from the nearer end, proposes the count
 * mean + shift + (2 a / edge + b) u. Over it stands a hat of height / (a / edge^2 + b). Where edge >= 0.07,
 * the share `sure` of the hat lies under the distribution, and is accepted without a test. */
typedef struct { double a, b, shift, height, sure; } operant_hat;

/* With the usual constants, the hat is up to 0.6% too low and `sure` 0.6% too high. The last factors mend that. */
OPERANT_INLINE operant_hat operant_poisson_hat(double rate) {
    double b = 0.931 + 2.53 * operant_sqrt64(rate);
    operant_hat hat = {
        -0.059 + 0.02483 * b, b, 0.43, (1.1239 + 1.1328 / (b - 3.4)) * 1.01, (0.9277 - 3.6224 / (b - 2)) * 0.98};
    return hat;
}

/* Its height is relative to the probability of the mode. */
OPERANT_INLINE operant_hat operant_binomial_hat(long long n, double p) {
    double deviation = operant_sqrt64((double)n * p * (1 - p)), b = 1.15 + 2.53 * deviation;
    operant_hat hat = {-0.0873 + 0.0248 * b + 0.01 * p, b, 0.5, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b};
    return hat;
}

/* Algorithm PTRS (Hormann 1993a). A count is the rate's whole part plus an offset, so its last digits are random. */
OPERANT_CALLED long long operant_poisson(operant_word *stream, double rate) {
    if (!(rate >= 0 && rate <= OPERANT_LARGEST_RATE))
        return OPERANT_REFUSE("poisson needs a rate from 0 to 2**62", rate, "-1");
    if (rate < OPERANT_LARGE_MEAN) return operant_search(stream, operant_exp64(-rate), 1, 0, rate);

    double whole = operant_floor64(rate), fraction = rate - whole;
    operant_hat hat = operant_poisson_hat(rate);
    for (int tries = 0; tries < OPERANT_TRIES; tries++) {
        double u = operant_open_unit(stream) - 0.5, v = operant_open_unit(stream), edge = 0.5 - operant_fabs64(u);
        double offset = operant_floor64((2 * hat.a / edge + hat.b) * u + fraction + hat.shift);
        if (offset < -whole || offset >= 0x1p62) continue;
        long long k = (long long)whole + (long long)offset;
        if (edge >= 0.07 && v <= hat.sure) return k;
        double height = v * hat.height / (hat.a / (edge * edge) + hat.b);
        if (operant_log64(height) <= operant_log_poisson(k, rate, offset - fraction)) return k;
    }
    return operant_refuse("poisson" OPERANT_UNSEEDED);
}

/* The log of a binomial probability, but for a constant: that of k successes and n - k failures, were both Poisson. */
OPERANT_INLINE double operant_log_binomial(long long k, long long n, double p, double gap) {
    return operant_log_poisson(k, (double)n * p, gap) + operant_log_poisson(n - k, (double)n * (1 - p), -gap);
}

/* Algorithm BTRS (Hormann 1993b), for p up to a half. */
OPERANT_INLINE long long operant_large_binomial(operant_word *stream, long long n, double p) {
    /* The mean as whole + fraction. Each part of n fits a double, and fma gives what the product rounds away. */
    double high = (double)(n & ~1023LL), product = high * p, rounded = operant_floor64(product);
    double rest = (product - rounded) + operant_fma64(high, p, -product) + (double)(n & 1023) * p;
    long long whole = (long long)rounded + (long long)operant_floor64(rest);
    double fraction = rest - operant_floor64(rest);
    int to_mode = fraction + p >= 1;

    operant_hat hat = operant_binomial_hat(n, p);
    for (int tries = 0; tries < OPERANT_TRIES; tries++) {
        double u = operant_open_unit(stream) - 0.5, v = operant_open_unit(stream), edge = 0.5 - operant_fabs64(u);
        double offset = operant_floor64((2 * hat.a / edge + hat.b) * u + fraction + hat.shift);
        if (operant_fabs64(offset) >= 0x1p62) continue;
        long long k = whole + (long long)offset;
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && v <= hat.sure) return k;
        double height = v * hat.height / (hat.a / (edge * edge) + hat.b);
        double peak = operant_log_binomial(whole + to_mode, n, p, to_mode - fraction);
        if (operant_log64(height) <= operant_log_binomial(k, n, p, offset - fraction) - peak) return k;
    }
    return operant_refuse("binomial" OPERANT_UNSEEDED);
}

OPERANT_CALLED long long operant_binomial(operant_word *stream, long long n, double p) {
    if (n < 0) return operant_refuse("binomial needs an n of 0 or more, but got a negative one, and gave -1");
    if (!(p >= 0 && p <= 1)) return OPERANT_REFUSE("binomial needs a p from 0 to 1", p, "-1");
    double rare = p > 0.5 ? 1 - p : p, trials = (double)n;
    long long k = trials * rare < OPERANT_LARGE_MEAN
        ? operant_search(stream, operant_exp64(trials * operant_log1p64(-rare)), trials, 1, rare / (1 - rare))
        : operant_large_binomial(stream, n, rare);
    return p > 0.5 && k >= 0 ? n - k : k;
}

/* Marsaglia and Tsang, for a shape of 1 or more. Their 1 - v + log(v) is a deviance, which keeps large shapes right. */
OPERANT_INLINE double operant_standard_gamma(operant_word *stream, double shape) {
    double d = shape - 1.0 / 3, c = 1 / (3 * operant_sqrt64(d));
    for (int tries = 0; tries < OPERANT_TRIES; tries++) {
        double x = operant_normal(stream), t = c * x;
        if (t <= -1) continue;
        double v = (1 + t) * (1 + t) * (1 + t), u = operant_open_unit(stream);
        if (u < 1 - 0.0331 * (x * x) * (x * x)) return d * v;
        if (operant_log64(u) < 0.5 * x * x - d * operant_deviance(1, v, -t * (3 + t * (3 + t)))) return d * v;
    }
    operant_refuse("gamma" OPERANT_UNSEEDED);
    return __builtin_nan("");
}

OPERANT_CALLED double operant_gamma(operant_word *stream, double shape, double scale) {
    if (!(shape >= 0 && shape <= DBL_MAX)) {
        OPERANT_REFUSE("gamma needs a finite shape of 0 or more", shape, "NaN");
        return __builtin_nan("");
    }
    if (!(scale >= 0 && scale <= DBL_MAX)) {
        OPERANT_REFUSE("gamma needs a finite scale of 0 or more", scale, "NaN");
        return __builtin_nan("");
    }
    if (shape == 0) return 0;
    double draw = operant_standard_gamma(stream, shape < 1 ? shape + 1 : shape);
    if (shape >= 1) return draw * scale;
    /* The factor u^(1 / shape) may underflow where its product with the scale does not. */
    return draw * operant_exp64(operant_log64(operant_open_unit(stream)) / shape + operant_log64(scale));
}

/* Weight number k, of any C integer or floating type. The caller's type is a constant, so one branch remains. */
OPERANT_INLINE double operant_weight(const void *weights, Py_ssize_t k, size_t size, int is_real, int is_signed) {
    const char *place = (const char *)weights + k * size;
#define OPERANT_READ(type) ({ type value; memcpy(&value, place, sizeof value); (double)value; })
    if (is_real) return size == 4 ? OPERANT_READ(float) : OPERANT_READ(double);
    if (size == 1) return is_signed ? OPERANT_READ(int8_t) : OPERANT_READ(uint8_t);
    if (size == 2) return is_signed ? OPERANT_READ(int16_t) : OPERANT_READ(uint16_t);
    if (size == 4) return is_signed ? OPERANT_READ(int32_t) : OPERANT_READ(uint32_t);
    return is_signed ? OPERANT_READ(int64_t) : OPERANT_READ(uint64_t);
#undef OPERANT_READ
}

/* Inversion. The last pass adds the same numbers in the same order as the total, so it ends on a weight above 0. */
OPERANT_INLINE Py_ssize_t operant_choose(operant_word *stream, const void *weights, Py_ssize_t count,
                                         Py_ssize_t stride, size_t size, int is_real, int is_signed) {
    if (count < 1 || stride < 1)
        return operant_refuse("categorical needs a count and a stride of 1 or more, but got less, and gave -1");
    double total = 0, scale = 1;
    for (Py_ssize_t k = 0; k < count; k++) {
        double weight = operant_weight(weights, k * stride, size, is_real, is_signed);
        if (!(weight >= 0 && weight <= DBL_MAX))
            return OPERANT_REFUSE("categorical needs finite weights of 0 or more", weight, "-1");
        total += weight;
    }
    if (total == 0) return operant_refuse("categorical needs a weight above 0, but got none, and gave -1");
    if (total > DBL_MAX || total < 0x1p-900) { /* it has overflowed, or a share of it would lose digits */
        scale = total > 1 ? 0x1p-200 : 0x1p200;
        total = 0;
        for (Py_ssize_t k = 0; k < count; k++)
            total += scale * operant_weight(weights, k * stride, size, is_real, is_signed);
    }
    double target = operant_open_unit(stream) * total, sum = 0;
    for (Py_ssize_t k = 0; k < count - 1; k++) {
        sum += scale * operant_weight(weights, k * stride, size, is_real, is_signed);
        if (target < sum) return k;
    }
    return count - 1;
}

OPERANT_INLINE void operant_permute(operant_word *stream, char *items, uint32_t count, size_t step, size_t size) {
    for (; count > 1; count--) {
        char *last = items + (count - 1) * step, *other = items + operant_below(operant_draw(stream), count) * step;
        for (size_t done = 0; done < size; done += 8) {
            size_t part = size - done < 8 ? size - done : 8;
            char a[8], b[8];
            memcpy(a, last + done, part), memcpy(b, other + done, part);
            memcpy(last + done, b, part), memcpy(other + done, a, part);
        }
    }
}

/* Durstenfeld. It must stay a call: a loop over worlds that shuffles a local array is wrong if it is vectorized. */
OPERANT_CALLED void operant_shuffle_bytes(
    operant_word *stream, void *items, Py_ssize_t count, Py_ssize_t stride, size_t size) {
    size_t step = (size_t)stride * size;
    if (count < 0 || (unsigned long long)count > UINT32_MAX || stride < 1)
        operant_refuse("shuffle needs a count from 0 to 2**32 - 1 and a stride of 1 or more, and moved nothing");
    /* A size that the compiler knows makes each copy one instruction. */
    else if (size == 1) operant_permute(stream, (char *)items, (uint32_t)count, step, 1);
    else if (size == 2) operant_permute(stream, (char *)items, (uint32_t)count, step, 2);
    else if (size == 4) operant_permute(stream, (char *)items, (uint32_t)count, step, 4);
    else if (size == 8) operant_permute(stream, (char *)items, (uint32_t)count, step, 8);
    else operant_permute(stream, (char *)items, (uint32_t)count, step, size);
}

/* Macros, because they see the type of an element where Cython sees `void*`, and can have an optional stride. */
#define OPERANT_FIFTH(a, b, c, d, fifth, ...) fifth

/* The array in the size is never made. It stops the compiler at weights that are wider than a double. */
#define operant_categorical_strided(stream, weights, count, stride) operant_choose( \
    stream, weights, count, stride, sizeof(char[sizeof *(weights) <= 8 ? (int)sizeof *(weights) : -1]), \
    (__typeof__(*(weights)))0.5 * 2 == 1, (__typeof__(*(weights)))-1 < 1)
#define operant_categorical_packed(stream, weights, count) operant_categorical_strided(stream, weights, count, 1)
#define operant_categorical(...) \
    OPERANT_FIFTH(__VA_ARGS__, operant_categorical_strided, operant_categorical_packed, )(__VA_ARGS__)

/* The assignment is never run. It stops the compiler at items that are const, or whose type is unknown. */
#define operant_shuffle_strided(stream, items, count, stride) \
    operant_shuffle_bytes(stream, items, count, stride, sizeof((items)[0] = (items)[0]))
#define operant_shuffle_packed(stream, items, count) operant_shuffle_strided(stream, items, count, 1)
#define operant_shuffle(...) OPERANT_FIFTH(__VA_ARGS__, operant_shuffle_strided, operant_shuffle_packed, )(__VA_ARGS__)

#endif
