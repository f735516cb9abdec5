"""What the kit cannot do from Python."""

from cpython.object cimport PyObject, PyTypeObject
from cpython.type cimport PyType_Modified

from operant.engine.kernel cimport Kernel

from operant.engine.kernel import layout_of

cdef extern from "Python.h":
    void Py_SET_TYPE(PyObject* instance, PyTypeObject* kind)


cdef class Loaded(type):
    """The metaclass of what a loaded file defines. Pickle lets nothing else say how a class travels."""


def mark_loaded(cls):
    """A ``cdef class`` cannot name a metaclass, but may be given one that adds no storage."""
    if type(cls) is type:
        Py_SET_TYPE(<PyObject*>cls, <PyTypeObject*>Loaded)
        PyType_Modified(cls)


def call_hook(Kernel kernel not None, str hook, Py_ssize_t i):
    """Run one hook on one world, with none of the engine's bookkeeping."""
    layout_of(kernel).check_index(i)
    if hook == "reset":
        kernel.reset(i)
    elif hook == "step":
        kernel._clock += 1
        kernel.step(i, i + 1)
        kernel._clock -= 1
    elif hook == "observe":
        kernel.observe(i, i + 1)
    elif hook == "derive":
        kernel.derive(i, i + 1)
    else:
        raise ValueError(f"there is no hook named {hook!r}")
