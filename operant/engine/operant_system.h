/* The few things the engine needs from the CPU that Cython cannot say. */
#ifndef OPERANT_SYSTEM_H
#define OPERANT_SYSTEM_H

#include <stdint.h>
#include <time.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#ifdef _OPENMP
#define OPERANT_HAS_OPENMP 1
#else
#define OPERANT_HAS_OPENMP 0
#endif

static inline double operant_now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Each thread has its own rounding and subnormal mode, and other libraries change it. Hooks always
 * run in the mode their kernel asked for, and the thread gets its own mode back afterwards. */
#if defined(__SSE2__)
#define OPERANT_MODE_BITS 0xe040u
#define OPERANT_FLUSH_BITS 0x8040u
static inline uint64_t operant_get_mode(void) { return _mm_getcsr(); }
static inline void operant_set_mode(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
#define OPERANT_MODE_BITS 0x1c00000u
#define OPERANT_FLUSH_BITS 0x1000000u
static inline uint64_t operant_get_mode(void) { uint64_t m; __asm__ volatile("mrs %0, fpcr" : "=r"(m)); return m; }
static inline void operant_set_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#define OPERANT_MODE_BITS 0u
#define OPERANT_FLUSH_BITS 0u
static inline uint64_t operant_get_mode(void) { return 0; }
static inline void operant_set_mode(uint64_t mode) { (void)mode; }
#endif

static inline uint64_t operant_enter_mode(int flush) {
    uint64_t saved = operant_get_mode();
    uint64_t wanted = (saved & ~(uint64_t)OPERANT_MODE_BITS) | (flush ? OPERANT_FLUSH_BITS : 0);
    if (wanted != saved) operant_set_mode(wanted);
    return saved;
}

static inline void operant_leave_mode(uint64_t saved, int flush) {
    if ((saved & OPERANT_MODE_BITS) != (flush ? OPERANT_FLUSH_BITS : 0)) operant_set_mode(saved);
}

/* Keeps a loop from being vectorized. For a few scattered rows, gathers are slower. */
static inline void operant_stay_scalar(void) { __asm__ volatile(""); }

#endif
