cdef extern from "shared/turnstile.h" nogil:
    void pass_turnstile() noexcept
