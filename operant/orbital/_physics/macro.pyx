"""The stages of a planner's model, in which one step holds both sides' commands for several of the game's."""

cimport cython
from libc.string cimport memset

from operant.engine.random cimport word
from operant.orbital._physics.stages cimport TILE, Fleet, Rows, Stage


def repeat(Stage stage not None, long long times):
    """Run a stage on world 0, outside an engine."""
    cdef long long _time
    with nogil:
        for _time in range(times):
            stage.run(0, 1, 0)


@cython.final
cdef class Bounds:
    """What each column of a flat state may hold. NumPy would take a tenth of a small plan's time over this."""

    cdef const double[::1] low, high
    cdef Py_ssize_t first_count  # from this column on, the values are whole numbers

    def __init__(self, low, high, first_count):
        self.low, self.high, self.first_count = low, high, first_count

    def first_outside(self, const double[:] values not None):
        """The place of the first value that is out of bounds, in states that lie end to end, or None."""
        cdef Py_ssize_t i, k = 0
        for i in range(values.shape[0]):
            if not self.low[k] <= values[i] <= self.high[k]:
                return i
            if k >= self.first_count and values[i] != <long long>values[i]:
                return i
            k = k + 1 if k + 1 < self.low.shape[0] else 0
        return None


@cython.final
cdef class MacroStep(Stage):
    """Runs ``step`` so many ``times``, and pays the fleet's discounted rewards up to the end of the episode.

    ``step`` raises the flags in ``ended``. A world that ends early moves on, but nothing reads it again.
    """

    cdef Stage step
    cdef const double[::1] earned
    cdef const long long[::1] clock
    cdef short[::1] ended, terminated
    cdef float[::1] reward
    cdef long long times, max_steps
    cdef double discount

    def __init__(self, Stage step not None, times, discount, Fleet fleet not None, ended, clock, max_steps, reward,
                 terminated):
        self.step, self.times, self.discount, self.earned = step, times, discount, fleet.reward
        self.ended, self.clock, self.max_steps = ended, clock, max_steps
        self.reward, self.terminated = reward, terminated

    cdef void reset(self, Py_ssize_t i, word* stream) noexcept nogil:
        self.step.reset(i, stream)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef double total[TILE]
        cdef long long live[TILE]
        cdef long long _time, any_live, max_steps = self.max_steps
        cdef double weight = 1, gain
        for i in range(start, stop):  # operant: independent
            total[i - start], live[i - start] = 0, 1
        for _time in range(self.times):
            memset(&self.ended[start], 0, (stop - start) * sizeof(short))
            self.step.run(start, stop, shift)
            any_live = 0
            for i in range(start, stop):  # operant: independent
                gain = weight * self.earned[i]
                total[i - start] += gain if live[i - start] else 0
                live[i - start] &= (self.ended[i] == 0) & (self.clock[i] < max_steps)
                any_live |= live[i - start]
            if not any_live:
                break
            weight *= self.discount
        for i in range(start, stop):  # operant: independent
            self.reward[i], self.terminated[i] = <float>total[i - start], <short>(1 - live[i - start])


@cython.final
cdef class GridBurns(Stage):
    """Writes a row of ``grid`` for each vehicle of ``burns``. An action's digits pick them, the last vehicle's last."""

    cdef const int[::1] actions
    cdef const double[:, ::1] grid
    cdef Rows burns

    def __init__(self, actions, grid, burns):
        self.actions, self.grid, self.burns = actions, grid, burns

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef unsigned int rest, rows = self.grid.shape[0]
        cdef Py_ssize_t v
        for i in range(start, stop):  # operant: independent
            rest = self.actions[i]
            for v in range(self.burns.shape[0] - 1, -1, -1):
                for k in range(self.grid.shape[1]):
                    self.burns[v, k, i] = self.grid[rest % rows, k]
                rest //= rows


@cython.final
cdef class JoinTeam(Stage):
    """Writes ``command``: the one burn in ``own`` for vehicle ``acting``, and those in ``team`` for the others."""

    cdef const long long[::1] acting
    cdef const double[:, :, ::1] own, team
    cdef Rows command

    def __init__(self, acting, own, team, command):
        self.acting, self.own, self.team, self.command = acting, own, team, command

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t shift) noexcept nogil:
        cdef Py_ssize_t v
        for v in range(self.command.shape[0]):
            for k in range(self.own.shape[1]):
                for i in range(start, stop):  # operant: independent
                    own, team = self.own[0, k, i], self.team[v, k, i]
                    self.command[v, k, i] = own if self.acting[i] == v else team
