"""Keeps OpenMP from hanging after a fork, ending the process, or confining it to one CPU."""

from cython.parallel cimport parallel, prange
from libc.stdlib cimport calloc, free

from operant.engine._runtime.fork cimport locate_openmp, may_have_team
from operant.engine._runtime.system cimport HAS_OPENMP, stay_scalar

import os
import re
from threading import get_native_id

from operant._utils.machine import affinity, may_have_lost_threads, openmp_binds, usable_cpus

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_attr_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    int pthread_attr_init(pthread_attr_t*)
    int pthread_attr_setstacksize(pthread_attr_t*, size_t)
    int pthread_attr_destroy(pthread_attr_t*)
    int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)
    int pthread_mutex_init(pthread_mutex_t*, const void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_mutex_destroy(pthread_mutex_t*)

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_num_places() 0
    #define omp_get_place_num_procs(place) 0
    #define omp_get_place_proc_ids(place, ids)
    #endif
    static __thread int operant_last_team = 1;
    """
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)
    void omp_get_place_proc_ids(int place, int* ids)
    int last_team "operant_last_team"  # of several that the calling thread led. OpenMP keeps only those.

cdef const int SPARE_THREADS = 2  # their stacks' room is left for OpenMP's own needs

locate_openmp()

# GNU OpenMP keeps a team for each thread that has led one. If the thread that forked had a team, be it ours or
# PyTorch's, the child would wait for members that are not there. That thread is the child's first.
cdef bint lost_team = may_have_lost_threads() and (get_native_id() != os.getpid() or may_have_team())


def _note_fork():
    global lost_team
    lost_team = may_have_team()


os.register_at_fork(after_in_child=_note_fork)


def is_forked():
    """Whether a fork has left this process unable to run threads."""
    return lost_team


def default_threads():
    """The most threads that ``threads=None`` will use."""
    return usable_cpus() if HAS_OPENMP and not lost_team else 1


cdef set cpus_of_place(int place):
    cdef int count = omp_get_place_num_procs(place)
    cdef int* ids = <int*>calloc(count + 1, sizeof(int))
    if ids == NULL:
        raise MemoryError
    omp_get_place_proc_ids(place, ids)
    cpus = {ids[k] for k in range(count)}
    free(ids)
    return cpus


def unbind(cpus):
    """Give this thread back its ``cpus``, or all of OpenMP's if another library has already had it bound."""
    if cpus is None or not openmp_binds():
        return
    places = [cpus_of_place(place) for place in range(omp_get_num_places())]
    if places and cpus == places[0]:
        cpus = cpus.union(*places)
    os.sched_setaffinity(0, cpus)


def stack_size():
    """The bytes that OpenMP has been told to give each thread, or 0."""
    text = os.environ.get("OMP_STACKSIZE") or os.environ.get("GOMP_STACKSIZE") or ""
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*([BKMG]?)\s*", text.upper())
    return int(found[1]) << 10 * "BKMG".index(found[2] or "K") if found else 0


cdef void* wait_for(void* mutex) noexcept nogil:
    pthread_mutex_lock(<pthread_mutex_t*>mutex)
    pthread_mutex_unlock(<pthread_mutex_t*>mutex)
    return NULL


cdef int startable_threads(int wanted, size_t stack) noexcept nogil:
    """How many of these threads can be alive at once."""
    cdef pthread_t* threads = <pthread_t*>calloc(wanted, sizeof(pthread_t))
    cdef pthread_attr_t attributes
    cdef pthread_mutex_t gate
    cdef int started = 0
    if threads == NULL:
        return 0
    pthread_attr_init(&attributes)
    if stack:
        pthread_attr_setstacksize(&attributes, stack)
    pthread_mutex_init(&gate, NULL)
    pthread_mutex_lock(&gate)
    while started < wanted and pthread_create(&threads[started], &attributes, wait_for, &gate) == 0:
        started += 1
    pthread_mutex_unlock(&gate)
    for k in range(started):
        pthread_join(threads[k], NULL)
    pthread_mutex_destroy(&gate)
    pthread_attr_destroy(&attributes)
    free(threads)
    return started


cdef int start_team(int wanted) except -1:
    """How many of the ``wanted`` threads the calling thread can have.

    OpenMP ends the process if it cannot start a thread, so a team's growth is first tried with plain ones.
    """
    global last_team
    if lost_team or not HAS_OPENMP:
        return 1
    if wanted <= last_team:
        last_team = wanted
        return wanted
    cdef int needed = wanted - last_team + SPARE_THREADS
    cdef int started = startable_threads(needed, stack_size())
    if started < needed:  # take half of what is left, so that the rest of the program can go on
        wanted = min(wanted, last_team + max(started - SPARE_THREADS, 0) // 2)
    cpus = affinity()
    with nogil, parallel(num_threads=wanted):
        stay_scalar()  # any statement that the compiler must keep
    if cpus != affinity():  # OpenMP binds a thread when it first leads a team
        os.sched_setaffinity(0, cpus)
    last_team = wanted
    return wanted


cdef void run_on_team(int team, Share share, void* work) noexcept nogil:
    """Call ``share`` once on each thread of a team that ``start_team`` gave.

    Other packages call this, and never OpenMP itself. A wheel brings its own runtime, and a module that was loaded
    after PyTorch would be bound to PyTorch's instead, of whose threads ``lost_team`` knows nothing.
    """
    cdef int thread
    if team == 1:
        share(work, 0, 1)
    else:
        for thread in prange(team, num_threads=team, schedule="static"):
            share(work, thread, team)
