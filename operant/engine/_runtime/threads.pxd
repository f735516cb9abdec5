cdef int start_team(int wanted) except -1
