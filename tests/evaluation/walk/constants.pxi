cdef float DECAY = 0.9
cdef int LENGTH = 20
