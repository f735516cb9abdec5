cimport cython

# A run of like values in an observation.
cdef struct Segment:
    char code                   # of their dtype, as in the struct module
    int kind                    # NUMBER, DECLARED or SEEN
    Py_ssize_t offset           # in the observation, in bytes
    Py_ssize_t place, count     # among the values of its kind

# The statistics that standardize numbers, [number], in each precision.
cdef struct Scaling:
    double* mean
    double* factor              # 1 / deviation
    float* mean32
    float* factor32
    float limit

# A Lookup and a ByteLookup.
cdef struct Vocabulary:
    Py_ssize_t cells, slots
    const double* values
    const double* limits
    const int* entries
    const double* usual
    const unsigned char* usual_bytes
    const int* byte_entries

# Where a block's categories go. Each row lists rows of the embedding: its declared cells', and later its seen ones'.
cdef struct Categories:
    int* rows                   # [row, pitch]; -1 for a declared cell whose value is out of bounds
    Py_ssize_t pitch
    int* counts                 # [row]: the length of each list, to which seen cells add
    int first_seen              # the row of the vocabulary's first entry


@cython.final
cdef class Encoder:
    cdef Segment* segments
    cdef Py_ssize_t num_segments, row_bytes
    cdef Py_ssize_t num_numbers, num_cells  # the declared ones
    cdef Py_ssize_t pitch               # of the rows of numbers that it writes
    cdef const long long* low           # [cell]: its first category,
    cdef const long long* counts        # and how many it has
    cdef Scaling scaling
    cdef Vocabulary vocabulary
    cdef object inputs
    cdef tuple memory, lookups          # keep those pointers valid

    cdef int load_vocabulary(self, statistics) except -1
    cdef void load(self, const double* mean, const double* deviation, double limit) noexcept nogil
    cdef void encode(self, const char* observations, const Py_ssize_t* rows, int count, float* numbers,
                     Categories categories) noexcept nogil
