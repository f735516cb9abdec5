cimport cython

# A run of like values in an observation.
cdef struct Segment:
    char code                   # of their dtype, as in the struct module
    bint categorical
    Py_ssize_t offset           # in the observation, in bytes
    Py_ssize_t place, count     # among the numbers, or among the categorical cells

# The statistics that standardize numbers, [number], in each precision.
cdef struct Scaling:
    double* mean
    double* factor              # 1 / deviation
    float* mean32
    float* factor32
    float limit


@cython.final
cdef class Encoder:
    cdef Segment* segments
    cdef Py_ssize_t num_segments, row_bytes
    cdef Py_ssize_t num_numbers, num_cells
    cdef Py_ssize_t pitch               # of the rows of numbers that it writes
    cdef const long long* low           # [cell]: its first category,
    cdef const long long* counts        # and how many it has
    cdef Scaling scaling
    cdef tuple memory                   # keeps those pointers valid

    cdef void load(self, const double* mean, const double* deviation, double limit) noexcept nogil
    cdef void encode(self, const char* observations, const Py_ssize_t* rows, int count, float* numbers,
                     int* categories, Py_ssize_t categories_pitch) noexcept nogil
