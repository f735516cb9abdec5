# The part of NumPy's C API that we use. ``cimport numpy`` would add a sixth of a second to each module's build.
# A module that calls any of its functions but PyArray_DATA must call ``import_array()`` first.

cdef extern from "Python.h":
    void Py_INCREF(object)

cdef extern from "numpy/arrayobject.h":
    ctypedef Py_ssize_t npy_intp

    enum NPY_TYPES:
        NPY_BOOL, NPY_UINT8, NPY_INT32, NPY_INT64, NPY_LONGLONG, NPY_FLOAT32, NPY_FLOAT64

    ctypedef enum NPY_ORDER:
        NPY_CORDER

    ctypedef class numpy.dtype [object PyArray_Descr, check_size ignore]:
        cdef int type_num

        @property
        cdef inline npy_intp itemsize(self) noexcept nogil:
            return PyDataType_ELSIZE(self)

    ctypedef class numpy.ndarray [object PyArrayObject, check_size ignore]:
        @property
        cdef inline int ndim(self) noexcept nogil:
            return PyArray_NDIM(self)

        @property
        cdef inline npy_intp* shape(self) noexcept nogil:
            return PyArray_DIMS(self)

        @property
        cdef inline npy_intp* strides(self) noexcept nogil:
            return PyArray_STRIDES(self)

        @property
        cdef inline npy_intp size(self) noexcept nogil:
            return PyArray_SIZE(self)

        @property
        cdef inline char* data(self) noexcept nogil:
            return <char*>PyArray_DATA(self)

    int import_array "_import_array"() except -1

    npy_intp PyDataType_ELSIZE(dtype) nogil

    bint PyArray_Check(object)
    bint PyArray_CheckExact(object)
    bint PyArray_ISCARRAY_RO(ndarray) nogil
    bint PyArray_ISWRITEABLE(ndarray) nogil
    bint PyArray_IS_C_CONTIGUOUS(ndarray) nogil
    bint PyArray_SAMESHAPE(ndarray, ndarray) nogil

    void* PyArray_DATA(ndarray) nogil
    int PyArray_TYPE(ndarray) nogil
    int PyArray_NDIM(ndarray) nogil
    npy_intp PyArray_DIM(ndarray, size_t) nogil
    npy_intp* PyArray_DIMS(ndarray) nogil
    npy_intp* PyArray_STRIDES(ndarray) nogil
    npy_intp PyArray_SIZE(ndarray) nogil
    npy_intp PyArray_NBYTES(ndarray) nogil

    object PyArray_EMPTY(int ndim, npy_intp* shape, int type_num, int fortran)
    object PyArray_SimpleNewFromData(int ndim, npy_intp* shape, int type_num, void* data)
    object PyArray_NewCopy(ndarray, NPY_ORDER)
    object PyArray_ToScalar(void* data, ndarray)
    void PyArray_ScalarAsCtype(object, void* data)
    int PyArray_SetBaseObject(ndarray, object) except -1  # it takes over a reference


cdef inline int set_array_base(ndarray array, object base) except -1:
    Py_INCREF(base)
    return PyArray_SetBaseObject(array, base)
