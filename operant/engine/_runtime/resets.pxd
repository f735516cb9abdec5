"""Finds and runs the form of a kernel's ``reset`` whose numbers are drawn ahead. All of it is inline."""

from posix.dlfcn cimport RTLD_LAZY, dlclose, dlopen, dlsym

from operant.engine.random cimport word

cdef extern from "<dlfcn.h>" nogil:
    const int RTLD_NOLOAD
    ctypedef struct Dl_info:
        const char* dli_fname
    int dladdr(const void* address, Dl_info* info)

cdef extern from "operant_resets.h" nogil:
    const char* RESETS_NAME "OPERANT_RESETS_NAME"
    ctypedef struct DrawnReset "operant_drawn_reset":
        void* plain
        const char* words
    void reset_drawn "operant_reset_drawn"(const DrawnReset* reset, void* kernel, word* streams, const Py_ssize_t* rows,
                                           int count) noexcept

ctypedef const DrawnReset* (*ListResets)() noexcept nogil


cdef inline const DrawnReset* find_drawn_reset(void* plain) noexcept:
    """The one that stands in for this hook, or null. The hook's module lists them, since ``Kernel`` gains no member."""
    cdef Dl_info info
    cdef void* module = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) if dladdr(plain, &info) else NULL
    if module == NULL:
        return NULL
    cdef ListResets list_resets = <ListResets>dlsym(module, RESETS_NAME)
    dlclose(module)  # Python keeps it open
    if list_resets == NULL:
        return NULL
    cdef const DrawnReset* reset = list_resets()
    while reset.plain != NULL:
        if reset.plain == plain:
            return reset
        reset += 1
    return NULL
