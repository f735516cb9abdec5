"""Lets pickle treat loaded classes specially. A pickled Python subclass of one names this module, so it stays here."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.type cimport PyType_Modified

cdef extern from "Python.h":
    void Py_SET_TYPE(PyObject* instance, PyTypeObject* kind)


cdef class Loaded(type):
    """The metaclass of what a loaded file defines. Pickle lets nothing else say how a class travels."""


def mark_loaded(cls):
    """A ``cdef class`` cannot name a metaclass, but may be given one that adds no storage."""
    if type(cls) is type:
        Py_SET_TYPE(<PyObject*>cls, <PyTypeObject*>Loaded)
        PyType_Modified(cls)
