cdef extern from "operant_maths.h" nogil:
    # From `operant.engine.maths32`, in float32, to use in place of `libc.math`. Angles are in radians. `sincos`
    # writes both the sine and the cosine, and `wrap_angle` gives the same angle from -pi to pi. `fma` is
    # `x * y + z`, rounded once. `minimum`, `maximum` and `clip` return NaN if their first argument is NaN.
    void sincos "operant_sincos32"(float x, float* sine, float* cosine) noexcept
    float sin "operant_sin32"(float x) noexcept
    float cos "operant_cos32"(float x) noexcept
    float asin "operant_asin32"(float x) noexcept
    float acos "operant_acos32"(float x) noexcept
    float wrap_angle "operant_wrap_angle32"(float x) noexcept
    float exp "operant_exp32"(float x) noexcept
    float expm1 "operant_expm132"(float x) noexcept
    float log "operant_log32"(float x) noexcept
    float log1p "operant_log1p32"(float x) noexcept
    float tanh "operant_tanh32"(float x) noexcept
    float sqrt "operant_sqrt32"(float x) noexcept
    float fabs "operant_fabs32"(float x) noexcept
    float floor "operant_floor32"(float x) noexcept
    float atan2 "operant_atan232"(float y, float x) noexcept
    float minimum "operant_minimum32"(float x, float y) noexcept
    float maximum "operant_maximum32"(float x, float y) noexcept
    float clip "operant_clip32"(float x, float low, float high) noexcept
    float fma "operant_fma32"(float x, float y, float z) noexcept
