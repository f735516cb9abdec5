ctypedef void (*Share)(void* work, int thread, int team) noexcept nogil

cdef int start_team(int wanted) except -1
cdef void run_on_team(int team, Share share, void* work) noexcept nogil
