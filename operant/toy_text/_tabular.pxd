from operant.engine.kernel cimport Kernel


cdef class Tabular(Kernel):
    cdef int[::1] current, action                # [world]
    cdef double[::1] prob                        # [world]

    cdef const unsigned short[::1] starts
    cdef const unsigned short[::1] next_state    # [entry], which is (state * num_actions + action) * branches + branch
    cdef const unsigned char[::1] outcome        # [entry]
    cdef const double[::1] outcome_prob          # [outcome]
    cdef const float[::1] outcome_reward         # [outcome]
    cdef const short[::1] outcome_terminated     # [outcome]
    cdef int num_actions, branches
    cdef long long second_branch, third_branch   # the least draws that take them

    cdef object model
