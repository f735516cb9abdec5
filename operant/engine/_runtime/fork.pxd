# Whether a forked child may use OpenMP, which has no call that says so.
#
# OpenMP finds a thread's team through its thread-local variables. While those are as a new thread has them, there is
# no team, whoever else uses the library. This only reads them, and knows nothing of their layout. In doubt it says
# that there may be a team.

cdef extern from * nogil:
    """
    #if defined(_OPENMP) && defined(__linux__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
    #include <link.h>
    #include <omp.h>
    #include <pthread.h>
    #include <stdint.h>

    extern void *__tls_get_addr(size_t *module_and_offset);  /* of the ELF ABI */

    typedef struct {
        size_t module, size, initial_size;
        const char *initial;  /* the rest start as zeros */
        uint64_t settings;    /* a bit for each word that changes when a thread's settings do */
    } operant_locals;

    static int operant_find_openmp(struct dl_phdr_info *library, size_t size, void *found) {
        ElfW(Addr) function = (ElfW(Addr))&omp_get_level;
        operant_locals locals = {0, 0, 0, NULL, 0};
        int is_openmp = 0;
        for (int k = 0; k < library->dlpi_phnum; k++) {
            const ElfW(Phdr) *segment = &library->dlpi_phdr[k];
            ElfW(Addr) start = library->dlpi_addr + segment->p_vaddr;
            is_openmp |= segment->p_type == PT_LOAD && start <= function && function < start + segment->p_memsz;
            if (segment->p_type == PT_TLS) {
                locals.module = library->dlpi_tls_modid;
                locals.size = segment->p_memsz;
                locals.initial_size = segment->p_filesz;
                locals.initial = (const char *)start;
            }
        }
        if (is_openmp) *(operant_locals *)found = locals;
        return is_openmp;
    }

    /* A bit for each word of the calling thread's variables that no longer has its first value. */
    static uint64_t operant_changed_words(const operant_locals *locals) {
        size_t module_and_offset[2] = {locals->module, 0};
        const char *values = (const char *)__tls_get_addr(module_and_offset);
        uint64_t words = 0;
        for (size_t k = 0; k < locals->size; k++)
            if (values[k] != (k < locals->initial_size ? locals->initial[k] : 0)) words |= (uint64_t)1 << k / 8;
        return words;
    }

    static void *operant_find_settings(void *locals) {
        omp_set_num_threads(1);
        ((operant_locals *)locals)->settings = operant_changed_words((operant_locals *)locals);
        return NULL;
    }

    static operant_locals operant_openmp;

    static void operant_locate_openmp(void) {
        dl_iterate_phdr(operant_find_openmp, &operant_openmp);
    }

    static int operant_may_have_team(void) {
        operant_locals locals = operant_openmp;
        pthread_t scratch;
        if (!locals.module || !locals.size || locals.size > 64 * 8) return 1;
        uint64_t changed = operant_changed_words(&locals);
        /* Merely importing PyTorch changes the settings. A new thread shows which words that accounts for. */
        if (changed && !pthread_create(&scratch, NULL, operant_find_settings, &locals)) pthread_join(scratch, NULL);
        return (changed & ~locals.settings) != 0;
    }
    #else
    #define operant_locate_openmp()
    #define operant_may_have_team() 1
    #endif
    """
    # Call it once, at import. It takes a lock of the loader's that a forked child may find held for ever.
    void locate_openmp "operant_locate_openmp"()
    bint may_have_team "operant_may_have_team"()  # of the calling thread
