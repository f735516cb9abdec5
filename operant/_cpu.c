/* What this CPU can run, and what the build asked for. Compiled for the baseline target. */
#include <Python.h>
#include "operant_toolchain.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

static PyObject *feature_words(PyObject *module, PyObject *unused) {
#if defined(__x86_64__) || defined(__i386__)
    unsigned a, b, c, d, basic_c = 0, b7 = 0, c7 = 0, d7 = 0, a71 = 0, extended_c = 0, saved = 0;
    __get_cpuid(1, &a, &b, &basic_c, &d);
    __get_cpuid_count(7, 0, &a, &b7, &c7, &d7);
    __get_cpuid_count(7, 1, &a71, &b, &c, &d);
    __get_cpuid(0x80000001, &a, &b, &extended_c, &d);
    if (basic_c >> 27 & 1) /* the registers that the operating system saves */
        __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
#ifdef __APPLE__
    /* Darwin saves a thread's AVX-512 registers only once it has used them, so we ask whether it would. */
    int would_save = 0;
    size_t size = sizeof would_save;
    if (sysctlbyname("hw.optional.avx512f", &would_save, &size, NULL, 0) == 0 && would_save) saved |= 0xe0;
#endif
    return Py_BuildValue("{sIsIsIsIsIsIsI}", "1c", basic_c, "7b", b7, "7c", c7, "7d", d7, "7.1a", a71,
                         "extended", extended_c, "xcr0", saved);
#elif defined(__aarch64__) && defined(__linux__)
    return Py_BuildValue("{sksk}", "hwcap", getauxval(AT_HWCAP), "hwcap2", getauxval(AT_HWCAP2));
#else
    return PyDict_New();
#endif
}

static PyObject *architecture(PyObject *module, PyObject *unused) {
#if defined(__x86_64__)
    return PyUnicode_FromString("x86_64");
#elif defined(__aarch64__)
    return PyUnicode_FromString("aarch64");
#else
    return PyUnicode_FromString("other");
#endif
}

static PyObject *toolchain(PyObject *module, PyObject *unused) {
    return PyUnicode_FromString(OPERANT_TOOLCHAIN);
}

static PyMethodDef methods[] = {
    {"feature_words", feature_words, METH_NOARGS, "The CPU's feature registers, by name."},
    {"architecture", architecture, METH_NOARGS, "x86_64, aarch64 or other."},
    {"toolchain", toolchain, METH_NOARGS, "The build's compiler and flags, as JSON."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "operant._cpu", NULL, 0, methods};

PyMODINIT_FUNC PyInit__cpu(void) { return PyModuleDef_Init(&definition); }
