"""The memory of a kernel's C attributes, which Python cannot see."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.object cimport PyObject

from operant.engine.kernel cimport Kernel

cdef Py_ssize_t VIEW_BYTES = 26 * sizeof(void*)  # a memoryview: two pointers, and three arrays of eight sizes


def is_compiled(cls):
    return "__pyx_vtable__" in vars(cls)


def attribute_bytes(Kernel kernel not None):
    """What the kernel's class adds to ``Kernel``."""
    cdef Py_ssize_t base = Kernel.__basicsize__
    return PyBytes_FromStringAndSize(<char*><PyObject*>kernel + base, (<PyObject*>kernel).ob_type.tp_basicsize - base)


def view_is_assigned(Kernel kernel not None, Py_ssize_t offset):
    """Whether the memoryview at this offset in the object has data, which is its second pointer."""
    return (<void**>(<char*><PyObject*>kernel + offset))[1] != NULL


def compiled_hooks(Kernel kernel not None):
    """The names of the hooks that the kernel's classes override."""
    cdef Kernel base = Kernel.__new__(Kernel)
    overridden = {
        "reset": <void*>kernel.reset != <void*>base.reset,
        "step": <void*>kernel.step != <void*>base.step,
        "observe": <void*>kernel.observe != <void*>base.observe,
        "derive": <void*>kernel.derive != <void*>base.derive,
    }
    return {name for name in overridden if overridden[name]}


def check_initialised(Kernel kernel not None):
    """Refuse a Python subclass that went round a compiled ``__init__``: its hooks would follow null pointers."""
    kind = type(kernel)
    if is_compiled(kind):
        return
    compiled = [cls for cls in kind.__mro__ if issubclass(cls, Kernel) and is_compiled(cls)]
    blank, actual = attribute_bytes(compiled[0].__new__(compiled[0])), attribute_bytes(kernel)
    for cls, base in zip(compiled, compiled[1:]):
        own = slice(base.__basicsize__ - Kernel.__basicsize__, cls.__basicsize__ - Kernel.__basicsize__)
        if "__init__" in vars(cls) and len(blank[own]) >= VIEW_BYTES and actual[own] == blank[own]:
            raise TypeError(f"{kind.__name__}.__init__ must first call super().__init__(num_worlds, ...), "
                            f"but {cls.__name__}.__init__ has not run")
