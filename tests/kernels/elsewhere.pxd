# A base class in another module. That module does not exist, so what cimports this is compiled and never imported.

from operant.engine.kernel cimport Kernel


cdef class Remote(Kernel):
    cdef void pay(self, Py_ssize_t i) noexcept nogil
