"""Lets one call at a time into an emulated batch, and never leaves the batch half moved.

Python runs signal handlers and switches threads only in interpreted code. So this is compiled: nothing can come
between a check here and the assignment that follows it.
"""

cimport cython
from libc cimport signal as c_signal
from posix.signal cimport sigaction, sigaction_t

import _signal  # the functions of `signal` convert to enums, which takes longer than a small batch's step
import _thread
import os
import time
import warnings

from operant.engine.errors import BatchError, BusyError, ClosedError

cdef extern from "Python.h":
    unsigned long PyThread_get_thread_ident()

cdef object get_handler = _signal.getsignal, set_handler = _signal.signal
cdef object SIGINT = _signal.SIGINT, default_handler = _signal.default_int_handler

_GRACE_SECONDS = 0.5  # for a call to finish after Ctrl-C
_BUSY = "another call is still running on this environment. Give each thread its own."

cdef sigaction_t pythons_action  # what the system does on Ctrl-C after Python has set a handler, once that is known


cdef bint is_pythons(const sigaction_t* action) noexcept:
    return action.sa_handler == pythons_action.sa_handler and action.sa_flags == pythons_action.sa_flags


cdef int replace_handler(handler, const sigaction_t* action) except -1:
    """Set the handler that Python calls, and keep the system's ``action``.

    Compiled code may have put its own in the place of Python's, as ROS does, and ``signal.getsignal`` cannot tell.
    """
    set_handler(SIGINT, handler)
    if pythons_action.sa_handler == NULL:
        sigaction(c_signal.SIGINT, NULL, &pythons_action)
    if not is_pythons(action):
        sigaction(c_signal.SIGINT, action, NULL)
    return 0


@cython.final
@cython.internal
cdef class InterruptDelay:
    """Holds back Ctrl-C for a moment, unless it is pressed again, or the program handles it in its own way."""

    cdef object handler
    cdef object timer     # a lock whose release cancels the timer, or None
    cdef object pid
    cdef bint installed
    cdef bint delaying    # whether a call is running
    cdef bint held        # whether Ctrl-C has been pressed, and not yet raised

    def __init__(self):
        self.pid = os.getpid()

    cdef int start(self) except -1:
        cdef sigaction_t action
        if get_handler(SIGINT) is not default_handler:
            return 0
        sigaction(c_signal.SIGINT, NULL, &action)
        if pythons_action.sa_handler != NULL and not is_pythons(&action):
            return 0
        self.handler, self.held = self.on_signal, False
        try:
            replace_handler(self.handler, &action)
        except ValueError:  # this is not the main thread, so Ctrl-C will not arrive here
            self.handler = None
            return 0
        self.installed = self.delaying = True
        return 0

    cdef bint stop(self) except -1:
        """Put Python's handler back, and return whether Ctrl-C is still to be raised."""
        if not self.installed:
            return False
        self.delaying = False
        if self.timer is not None:
            self.timer.release()
            self.timer = None
        try:
            self.restore()
        except BaseException:  # from the handler of another signal, which Python runs first
            self.restore()
            raise
        finally:
            self.handler, self.installed = None, False
        return self.held

    cdef int restore(self) except -1:
        cdef sigaction_t action
        if get_handler(SIGINT) is self.handler:  # or else an environment has installed its own
            sigaction(c_signal.SIGINT, NULL, &action)
            replace_handler(default_handler, &action)
        return 0

    def on_signal(self, number, frame):
        if not self.installed or os.getpid() != self.pid:  # an environment has kept this handler, or has forked
            default_handler(number, frame)
        if self.delaying and self.timer is not None:
            self.held = False
            default_handler(number, frame)
        self.held = True
        if self.delaying:
            self.timer = _thread.allocate_lock()
            self.timer.acquire()
            _thread.start_new_thread(self.press_again, (self.timer, _thread.get_ident()))

    def press_again(self, timer, thread):
        if not timer.acquire(timeout=_GRACE_SECONDS) and self.timer is timer and self.held:
            _signal.pthread_kill(thread, SIGINT)


@cython.final
cdef class Reservation:
    """While it is entered, only its own thread may use the batch."""

    cdef Guard guard

    def __enter__(self):
        self.guard.check_free()
        if self.guard.reserved:
            raise BusyError(_BUSY)
        self.guard.reserved, self.guard.user = True, PyThread_get_thread_ident()

    def __exit__(self, *error):
        self.guard.reserved = False
        self.guard.close_if_asked()


@cython.final
cdef class Guard:
    """Guards a pool. If a call raises while the pool is ``unsettled``, some environments have moved and others
    have not, so every later call is refused."""

    cdef object pool
    cdef InterruptDelay interrupts
    cdef bint running, reserved
    cdef unsigned long user   # the thread that is running a call, or has the reservation
    cdef int waiting          # how many other threads wait to close the pool
    cdef bint close_after     # whether to close the pool once the call ends, as when a signal handler has asked
    cdef readonly bint closed

    def __init__(self, pool):
        self.pool, self.interrupts = pool, InterruptDelay()

    cdef int check_free(self) except -1:
        cdef bint holds_reservation = self.reserved and self.user == PyThread_get_thread_ident()
        cdef bint may_finish = holds_reservation and not self.pool.unsettled  # closing waits for the reservation
        if (self.closed or self.waiting) and not may_finish:
            raise ClosedError("this environment has been closed; make a new one")
        if self.running or (self.reserved and not holds_reservation):
            raise BusyError(_BUSY)
        return 0

    def reservation(self):
        cdef Reservation reservation = Reservation()
        reservation.guard = self
        return reservation

    def run(self, function, *arguments):
        """``function(*arguments)``. If Ctrl-C was held back meanwhile, the interrupt has its ``result``."""
        self.check_free()
        self.running, self.user, result = True, PyThread_get_thread_ident(), None
        try:
            self.interrupts.start()
            result = function(*arguments)
            return result
        except BaseException as error:
            result = getattr(error, "result", None)
            if self.pool.unsettled:
                self.closed = True
                self.close_after |= self.pool.has_workers  # or else the environments wait for their owner's close()
                if not isinstance(error, BatchError):
                    error.add_note("This stopped the batch in the middle of a call, so it has been closed.")
            raise
        finally:
            self.finish(result)

    cdef int finish(self, result) except -1:
        try:
            if self.interrupts.stop():
                interrupt = KeyboardInterrupt()
                interrupt.result = result
                raise interrupt
        finally:
            self.running = False
            self.close_if_asked()
        return 0

    cdef int close_if_asked(self) except -1:
        if not self.close_after or (self.reserved and not self.pool.unsettled):
            return 0
        self.close_after = False
        try:
            self.pool.close()
        except Exception as error:  # it must not take the place of the call's own result
            warnings.warn(f"closing an environment failed: {error!r}")
        return 0

    def close(self):
        """Close the pool, after any call that is running."""
        if self.running or self.reserved:
            if self.close_after:
                return
            if self.user == PyThread_get_thread_ident():
                self.closed = self.close_after = self.pool.closing = True
                return
            self.wait()
        self.closed = True
        self.pool.close()

    cdef int wait(self) except -1:
        self.waiting += 1
        self.pool.closing = True
        try:
            deadline = time.monotonic() + self.pool.close_timeout
            while self.running or self.reserved:
                if time.monotonic() > deadline:
                    raise BusyError("another thread has been in a call on this environment for "
                                    f"{self.pool.close_timeout:g} seconds, so it has not been closed. "
                                    "Close it once that call returns.")
                time.sleep(0.002)
        finally:
            self.waiting -= 1
            self.pool.closing = self.closed or self.waiting > 0
        return 0
