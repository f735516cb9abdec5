# The matrix product.

from operant.learning._network.sizes cimport padded

cdef extern from "../learning/_network/operant_matrix.h" nogil:
    ctypedef struct Product "operant_product":
        Py_ssize_t rows, columns, depth
        const float* a
        Py_ssize_t a_row, a_step
        const float* b
        Py_ssize_t b_pitch
        float* c
        Py_ssize_t c_pitch
        const float* start
        Py_ssize_t start_pitch
        bint rectify
        const float* gate

    void multiply "operant_multiply"(const Product* product) noexcept
    void add_rows "operant_add_rows"(float* total, const float* matrix, Py_ssize_t rows, Py_ssize_t columns,
                                     Py_ssize_t pitch) noexcept


cdef inline Product product_of(Py_ssize_t rows, Py_ssize_t columns, Py_ssize_t depth, const float* a, Py_ssize_t a_row,
                               Py_ssize_t a_step, const float* b, float* c) noexcept nogil:
    """``c = a b``, where the rows of ``b`` and ``c`` are padded."""
    cdef Product p
    p.rows, p.columns, p.depth, p.a, p.a_row, p.a_step = rows, columns, depth, a, a_row, a_step
    p.b, p.b_pitch, p.c, p.c_pitch = b, padded(columns), c, padded(columns)
    p.start, p.start_pitch, p.rectify, p.gate = NULL, 0, False, NULL
    return p


cdef inline void copy_rows(const float* source, Py_ssize_t source_pitch, float* target, Py_ssize_t target_pitch,
                           Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(rows):
        for j in range(columns):  # operant: independent
            target[i * target_pitch + j] = source[i * source_pitch + j]


cdef inline void transpose(const float* source, Py_ssize_t source_pitch, float* target, Py_ssize_t target_pitch,
                           Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """``rows`` and ``columns`` are the source's."""
    cdef Py_ssize_t i, j
    if rows < columns:
        for i in range(rows):
            for j in range(columns):  # operant: independent
                target[j * target_pitch + i] = source[i * source_pitch + j]
    else:
        for j in range(columns):
            for i in range(rows):  # operant: independent
                target[j * target_pitch + i] = source[i * source_pitch + j]
