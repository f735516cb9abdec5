cdef extern from "operant_maths.h" nogil:
    # From `operant.engine.maths64`: the functions of `operant.engine.maths32`, in float64.
    void sincos "operant_sincos64"(double x, double* sine, double* cosine) noexcept
    double sin "operant_sin64"(double x) noexcept
    double cos "operant_cos64"(double x) noexcept
    double asin "operant_asin64"(double x) noexcept
    double acos "operant_acos64"(double x) noexcept
    double wrap_angle "operant_wrap_angle64"(double x) noexcept
    double exp "operant_exp64"(double x) noexcept
    double expm1 "operant_expm164"(double x) noexcept
    double log "operant_log64"(double x) noexcept
    double log1p "operant_log1p64"(double x) noexcept
    double tanh "operant_tanh64"(double x) noexcept
    double sqrt "operant_sqrt64"(double x) noexcept
    double fabs "operant_fabs64"(double x) noexcept
    double floor "operant_floor64"(double x) noexcept
    double atan2 "operant_atan264"(double y, double x) noexcept
    double minimum "operant_minimum64"(double x, double y) noexcept
    double maximum "operant_maximum64"(double x, double y) noexcept
    double clip "operant_clip64"(double x, double low, double high) noexcept
    double fma "operant_fma64"(double x, double y, double z) noexcept
