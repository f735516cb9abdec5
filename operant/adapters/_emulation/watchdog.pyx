"""Ends a worker whose parent has died, even while an environment is stuck and holds the GIL."""

from libc.signal cimport SIGKILL
from posix.signal cimport kill
from posix.unistd cimport _exit, getpgrp, getpid, getppid, sleep


cdef extern from "<poll.h>" nogil:
    struct pollfd:
        int fd
        short events
    enum: POLLIN
    int poll(pollfd* watched, unsigned long count, int milliseconds)


def exit_after_parent(int sentinel, int parent, unsigned grace):
    """Never returns. Other children of the parent can keep ``sentinel`` open, so its id is watched too."""
    cdef pollfd watched = pollfd(sentinel, POLLIN)
    with nogil:
        while poll(&watched, 1, 250) <= 0 and getppid() == parent:
            pass
        sleep(grace)
        if getpgrp() == getpid():  # it leads a group, which holds its children
            kill(0, SIGKILL)
        _exit(1)
