"""Turns rows of observations into standardized numbers, and into the indices of embeddings."""

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport NAN, ldexp

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.maths32 cimport clip
from operant.learning._network.embedding cimport differing, lowest_bit, prefetch
from operant.learning._network.sizes cimport BLOCK, padded

import numpy as np

from operant.learning._model import treatment

cnp.import_array()

cdef int NUMBER = treatment.NUMBER, DECLARED = treatment.DECLARED, SEEN = treatment.SEEN

cdef struct half:
    unsigned short bits

ctypedef fused number:
    half
    float
    double
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long long
    unsigned long long

# What to do with one segment of some rows. Unused targets are null.
cdef struct Job:
    const char* observations
    Py_ssize_t row_bytes
    const Py_ssize_t* rows
    int count
    float* numbers              # [row, number], standardized
    double* exact               # [row, number], as they are
    Py_ssize_t pitch
    Categories categories
    double* unknown             # [seen cell]: a value that the vocabulary lacks
    Py_ssize_t first_category   # the row of the next declared cell's first embedding


cdef inline double from_half(unsigned short bits) noexcept nogil:
    cdef int exponent = bits >> 10 & 31, fraction = bits & 1023
    cdef double size = ldexp(1024 + fraction, exponent - 25) if exponent else ldexp(fraction, -24)
    if exponent == 31:
        return NAN
    return -size if bits >> 15 else size


cdef inline double as_double(number value) noexcept nogil:
    if number is half:
        return from_half(value.bits)
    else:
        return <double>value


cdef inline float standardized(number value, const Scaling* scaling, Py_ssize_t k) noexcept nogil:
    """NaN for a value that is not finite, which the limit must not hide."""
    cdef float narrow, scaled
    cdef double wide
    if number is float or sizeof(number) < 4:
        narrow = <float>as_double(value)
        scaled = (narrow - scaling.mean32[k]) * scaling.factor32[k]
        return clip(scaled, -scaling.limit, scaling.limit) + (narrow - narrow)
    else:
        wide = as_double(value)
        scaled = <float>((wide - scaling.mean[k]) * scaling.factor[k])
        return clip(scaled, -scaling.limit, scaling.limit) + <float>(wide - wide)


cdef inline void write_numbers(const number* first, Py_ssize_t width, Py_ssize_t place, Scaling scaling,
                               const Job* job) noexcept nogil:
    cdef const number* values
    cdef float* numbers
    cdef Py_ssize_t n, k
    for n in range(job.count):
        values = <const number*>(<const char*>first + job.rows[n] * job.row_bytes)
        numbers = job.numbers + n * job.pitch + place
        for k in range(width):  # operant: independent
            numbers[k] = standardized(values[k], &scaling, place + k)


cdef inline void list_bytes(const unsigned char* first, Vocabulary known, const Segment* s, Job job) noexcept nogil:
    """As ``list_seen``, with a table, and many cells at a time past those that have their usual value."""
    cdef const unsigned char* values
    cdef const unsigned char* usual = known.usual_bytes + s.place
    cdef const int* entries = known.byte_entries + s.place
    cdef int* listed
    cdef unsigned long long unusual
    cdef Py_ssize_t n, k, chunk, count, width = s.count
    cdef int entry
    for n in range(job.count):
        values, listed = first + job.rows[n] * job.row_bytes, job.categories.rows + n * job.categories.pitch
        count = job.categories.counts[n]
        for chunk in range(0, width, 64):
            unusual = differing(values + chunk, usual + chunk, min(64, width - chunk))
            while unusual:
                k = chunk + lowest_bit(unusual)
                entry = entries[values[k] * known.cells + k]
                if entry >= 0:  # nearly always, so a branch is faster than a count that waits for the table
                    listed[count] = job.categories.first_seen + entry
                    count += 1
                unusual &= unusual - 1
        job.categories.counts[n] = count


cdef inline void list_seen(const number* first, Vocabulary known, const Segment* s, Job job) noexcept nogil:
    """Add the embeddings of these cells to each row's list, or else note the values that have none of their own."""
    cdef const number* values
    cdef Py_ssize_t n, k, slot
    cdef int* listed
    cdef double value
    for n in range(job.count):
        values = <const number*>(<const char*>first + job.rows[n] * job.row_bytes)
        for k in range(s.place, s.place + s.count):
            value, slot = as_double(values[k - s.place]), k * known.slots
            if value == known.usual[k]:
                continue
            while value > known.limits[slot]:
                slot += 1
            if job.unknown != NULL:
                job.unknown[k] = job.unknown[k] if value == known.values[slot] else value
            elif known.entries[slot] >= 0:
                listed = job.categories.rows + n * job.categories.pitch
                listed[job.categories.counts[n]] = job.categories.first_seen + known.entries[slot]
                job.categories.counts[n] += 1


cdef void write_segment(const number* first, Encoder self, const Segment* s, Job* job) noexcept nogil:
    """``first`` addresses the segment in row 0."""
    cdef const number* values
    cdef Py_ssize_t n, k, start = 0
    cdef double index
    cdef int* listed
    if s.kind == NUMBER and job.numbers != NULL:
        write_numbers(first, s.count, s.place, self.scaling, job)
        return
    if s.kind == SEEN:
        if sizeof(number) == 1 and job.categories.rows != NULL:
            list_bytes(<const unsigned char*>first, self.vocabulary, s, job[0])
        elif job.categories.rows != NULL or job.unknown != NULL:
            list_seen(first, self.vocabulary, s, job[0])
        return
    for n in range(job.count):
        values = <const number*>(<const char*>first + job.rows[n] * job.row_bytes)
        if s.kind == NUMBER and job.exact != NULL:
            for k in range(s.count):
                job.exact[n * job.pitch + s.place + k] = as_double(values[k])
        elif s.kind == DECLARED and job.categories.rows != NULL:
            start, listed = job.first_category, job.categories.rows + n * job.categories.pitch
            for k in range(s.place, s.place + s.count):
                index = as_double(values[k - s.place]) - self.low[k]
                listed[k] = start + <int>index if 0 <= index < self.counts[k] else -1
                start += self.counts[k]
    if s.kind == DECLARED:
        job.first_category = start


cdef void write_segments(Encoder self, Job* job) noexcept nogil:
    cdef const Segment* s
    cdef const char* first
    for k in range(self.num_segments):
        s = &self.segments[k]
        first = job.observations + s.offset
        if s.code == c"f":
            write_segment(<const float*>first, self, s, job)
        elif s.code == c"d":
            write_segment(<const double*>first, self, s, job)
        elif s.code == c"e":
            write_segment(<const half*>first, self, s, job)
        elif s.code == c"b":
            write_segment(<const signed char*>first, self, s, job)
        elif s.code == c"B" or s.code == c"?":
            write_segment(<const unsigned char*>first, self, s, job)
        elif s.code == c"h":
            write_segment(<const short*>first, self, s, job)
        elif s.code == c"H":
            write_segment(<const unsigned short*>first, self, s, job)
        elif s.code == c"i":
            write_segment(<const int*>first, self, s, job)
        elif s.code == c"I":
            write_segment(<const unsigned int*>first, self, s, job)
        elif s.code >= c"a":  # signed integers have lower-case codes
            write_segment(<const long long*>first, self, s, job)
        else:
            write_segment(<const unsigned long long*>first, self, s, job)


@cython.final
cdef class Encoder:
    """Reads the rows of an ``InputLayout``."""

    def __init__(self, inputs):
        self.inputs, self.num_segments, self.row_bytes = inputs, len(inputs.segments), inputs.row_bytes
        self.num_numbers, self.num_cells = inputs.num_numbers, len(inputs.category_counts)
        self.pitch = padded(self.num_numbers)
        segments = np.zeros(self.num_segments * sizeof(Segment), np.uint8)
        wide, narrow = np.zeros(2 * self.num_numbers), np.zeros(2 * self.num_numbers, np.float32)
        self.memory = segments, wide, narrow, inputs.category_low, inputs.category_counts
        self.low = <const long long*>address(inputs.category_low)
        self.counts = <const long long*>address(inputs.category_counts)
        self.scaling.mean, self.scaling.mean32 = <double*>address(wide), <float*>address(narrow)
        self.scaling.factor = self.scaling.mean + self.num_numbers
        self.scaling.factor32 = self.scaling.mean32 + self.num_numbers
        cdef Segment* s = <Segment*>address(segments)
        self.segments, places = s, {NUMBER: 0, DECLARED: 0, SEEN: 0}
        for code, s.offset, s.count, s.kind in inputs.segments:
            s.code, s.place = ord(code), places[s.kind]
            places[s.kind] += s.count
            s += 1

    cdef int load_vocabulary(self, statistics) except -1:
        """From a policy's vector. It must come before any encoding."""
        if not self.inputs.num_seen:
            return 0
        lookup, for_bytes = self.lookups = self.inputs.lookups(statistics)
        self.vocabulary = Vocabulary(
            len(lookup.usual), lookup.values.shape[1], <const double*>address(lookup.values),
            <const double*>address(lookup.limits), <const int*>address(lookup.entries),
            <const double*>address(lookup.usual), <const unsigned char*>address(for_bytes.usual),
            <const int*>address(for_bytes.entries))
        return 0

    cdef void load(self, const double* mean, const double* deviation, double limit) noexcept nogil:
        for k in range(self.num_numbers):
            self.scaling.mean[k], self.scaling.factor[k] = mean[k], 1 / deviation[k]
            self.scaling.mean32[k], self.scaling.factor32[k] = <float>mean[k], <float>min(1 / deviation[k], FLT_MAX)
        self.scaling.limit = <float>min(limit, FLT_MAX)

    cdef void encode(self, const char* observations, const Py_ssize_t* rows, int count, float* numbers,
                     Categories categories) noexcept nogil:
        """Write a row of numbers and a row of categories for each of these rows of the observations."""
        cdef Job job = Job(observations, self.row_bytes, rows, count, numbers, NULL, self.pitch, categories, NULL, 0)
        if self.vocabulary.cells:  # shuffled rows miss the cache, and the search's branches would wait for each
            for n in range(count):
                for offset in range(0, min(self.row_bytes, 512) + 63, 64):
                    prefetch(observations + rows[n] * self.row_bytes + offset)
        write_segments(self, &job)

    def new_values(self, statistics, cnp.ndarray observations not None, const Py_ssize_t[::1] rows not None):
        """For each seen cell, a value in these rows that this policy's vocabulary lacks, or NaN."""
        self.load_vocabulary(statistics)
        found = np.full(self.inputs.num_seen, np.nan)
        cdef Job job = Job(<const char*>address(observations), self.row_bytes, &rows[0], rows.shape[0], NULL, NULL, 0,
                           Categories(NULL, 0, NULL, 0), <double*>address(found), 0)
        write_segments(self, &job)
        return found

    def moments(self, cnp.ndarray observations not None, const Py_ssize_t[::1] rows not None):
        """The mean and the variance of each number, over these rows of contiguous observations."""
        cdef Py_ssize_t width = self.num_numbers, start, n, k
        results = np.zeros((3 + BLOCK, width))
        cdef double* origin = <double*>address(results)  # the first row, which keeps the sums small
        cdef double* sums = origin + width
        cdef double* squares = sums + width
        cdef double offset
        cdef Job job = Job(<const char*>address(observations), self.row_bytes, NULL, 0, NULL, squares + width, width,
                           Categories(NULL, 0, NULL, 0), NULL, 0)
        for start in range(0, rows.shape[0], BLOCK):
            job.rows, job.count = &rows[start], min(BLOCK, rows.shape[0] - start)
            write_segments(self, &job)
            if start == 0:
                results[0] = results[3]
            for n in range(job.count):
                for k in range(width):  # operant: independent
                    offset = job.exact[n * width + k] - origin[k]
                    sums[k] += offset
                    squares[k] += offset * offset
        for k in range(width):
            offset = sums[k] / rows.shape[0]
            sums[k], squares[k] = origin[k] + offset, max(squares[k] / rows.shape[0] - offset * offset, 0)
        return results[1], results[2]
