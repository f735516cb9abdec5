"""The C that the guards call. It runs on any thread, with or without the GIL."""

from __future__ import annotations

from Cython.Compiler.Code import UtilityCode

from operant.kit._compiling.passes.nodes import Writer

_PROTOTYPES = """
#define OPERANT_COLD static __attribute__((unused, cold, noinline))
OPERANT_COLD void operant_raise(PyObject *kind, const char *format, ...);
OPERANT_COLD void operant_unassigned(PyObject *kernel, const char *name, const char *place, int report);
OPERANT_COLD void operant_report(PyObject *kernel, const char *function, int line, const char *file);

/* Whether this thread has an exception set. No other thread writes that, so it needs no GIL. */
static CYTHON_INLINE int operant_raised(void) {
    PyThreadState *state = PyGILState_GetThisThreadState();
#if PY_VERSION_HEX >= 0x030C0000
    return state && state->current_exception;
#else
    return state && state->curexc_type;
#endif
}

/* These two are for the middle of an expression, so they go on with a value that does no harm. */
static CYTHON_INLINE Py_ssize_t operant_index(Py_ssize_t index, Py_ssize_t size, int wraps, const char *format) {
    if (likely(index >= (wraps ? -size : 0) && index < size)) return index;
    operant_raise(PyExc_IndexError, format, index, size);
    return 0;
}

static CYTHON_INLINE long long operant_divisor(long long divisor, const char *message) {
    if (likely(divisor)) return divisor;
    if (message) operant_raise(PyExc_ZeroDivisionError, "%s", message);
    return operant_raised();
}
"""

_DEFINITIONS = """
OPERANT_COLD void operant_raise(PyObject *kind, const char *format, ...) {
    va_list values;
    PyGILState_STATE gil = PyGILState_Ensure();
    va_start(values, format);
    if (!PyErr_Occurred()) PyErr_FormatV(kind, format, values);
    va_end(values);
    PyGILState_Release(gil);
}

/* Give the exception to the kernel's engine, or to sys.unraisablehook if there is no kernel. */
OPERANT_COLD void operant_report(PyObject *kernel, const char *function, int line, const char *file) {
    PyObject *kind, *error, *trace, *module, *done = NULL;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyErr_Fetch(&kind, &error, &trace);
    PyObject *name = PyUnicode_FromString(function);
    PyErr_Restore(kind, error, trace);
    if (line) __Pyx_AddTraceback(function, 0, line, file);
    if (kernel) {
        PyErr_Fetch(&kind, &error, &trace);
        PyErr_NormalizeException(&kind, &error, &trace);
        if (trace) PyException_SetTraceback(error, trace);
        module = PyImport_ImportModule("operant.engine._mistakes");
        if (module) done = PyObject_CallMethod(module, "hook_raised", "OO", kernel, error);
        Py_XDECREF(module); Py_XDECREF(kind); Py_XDECREF(error); Py_XDECREF(trace);
    }
    if (!done) PyErr_WriteUnraisable(name);
    Py_XDECREF(done); Py_XDECREF(name);
    PyGILState_Release(gil);
}

OPERANT_COLD void operant_unassigned(PyObject *kernel, const char *name, const char *place, int report) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyErr_Occurred() ? NULL : PyImport_ImportModule("operant.engine._mistakes");
    if (module) Py_XDECREF(PyObject_CallMethod(module, "refuse_unassigned", "Oss", kernel, name, place));
    Py_XDECREF(module);
    if (report) operant_report(kernel, name, 0, NULL);
    PyGILState_Release(gil);
}
"""

# Python makes a state for one of OpenMP's threads when it takes the GIL, and deletes it, exception and all, when
# it gives the GIL back. One more hold on the state keeps it.
_KEEP_EXCEPTIONS = """
static __attribute__((unused)) void operant_release_gil(PyGILState_STATE gil) {
    if (gil == PyGILState_UNLOCKED && PyErr_Occurred() && PyThreadState_Get()->gilstate_counter == 1)
        PyGILState_Ensure();
    PyGILState_Release(gil);
}
#define PyGILState_Release operant_release_gil
"""

_RUNTIME = UtilityCode(proto=_KEEP_EXCEPTIONS + _PROTOTYPES, impl=_DEFINITIONS, name="OperantGuards")


def write(code: Writer, line: str) -> None:
    """Write a line of C that may call these functions."""
    code.globalstate.use_utility_code(_RUNTIME)
    code.putln(line)
