"""Chooses the thread count from measured step times.

On a busy machine a step on two threads can wait a whole time slice for the second one, so more
threads are kept only while they save time. The tuner climbs a ladder of counts, and compares each rung
with the one below: time saved adds to a credit, time lost spends it, and when it is gone
the tuner steps down. It then waits until the loss is a small share of the run before it tries again.
"""

cdef const double TOO_QUICK = 4e-6       # waking a thread costs more than such a step
cdef const double FIRST_WAIT = 1e-3      # of stepping, to learn a rung's cost
cdef const double STARTING_CREDIT = 3e-4  # covers starting a thread and moving data between caches
cdef const double MAX_CREDIT = 2e-2     # outlasts one slow step, but runs out soon on a busy machine
cdef const double MIN_PATIENCE = 50    # seconds to wait for each second lost: a loss of 2%
cdef const double MAX_PATIENCE = 400
cdef const double PROBE_INTERVAL = 2e-2
cdef const double PROBE_LENGTH = 1e-4
cdef const int CALLS_BETWEEN_PROBES = 100
cdef const int COLD_STEPS = 2            # after a switch, while caches refill


cdef class ThreadTuner:
    """Picks ``threads`` from 1 to ``most``. If not ``adaptive``, it keeps to ``most``."""

    def __init__(self, int most, bint adaptive):
        self.adaptive = adaptive and most > 1
        self.counts[0] = 1
        while self.counts[self.top] < most and self.top < 15:
            self.top += 1
            self.counts[self.top] = min(most, 2 * self.counts[self.top - 1])
        self.patience = MIN_PATIENCE
        self.move(0 if self.adaptive else self.top, FIRST_WAIT)

    cdef void move(self, int rung, double wait) noexcept:
        self.rung, self.threads, self.wait = rung, self.counts[rung], wait
        self.steps, self.spent, self.net, self.cold_steps = 0, 0, 0, COLD_STEPS
        self.since_probe, self.calls_to_probe = 0, CALLS_BETWEEN_PROBES
        self.credit = STARTING_CREDIT + self.cost[rung - 1] if rung else 0

    cpdef void record(self, double seconds, long long steps) noexcept:
        """Take the time of a call that ran ``steps`` on ``threads``, and choose for the next."""
        cdef double saved, below
        if not self.adaptive:
            return
        cdef bint warm = steps > self.cold_steps
        self.cold_steps = max(self.cold_steps - steps, 0)
        if self.threads != self.counts[self.rung]:
            if warm:
                self.probe(seconds, steps)
            return
        if warm:
            self.steps += steps
            self.spent += seconds

        if self.rung:
            below = self.cost[self.rung - 1] * steps
            saved = below - seconds
            self.net += saved
            self.credit = min(self.credit + saved, MAX_CREDIT + 2 * below)
            if self.credit < 0:
                self.move(self.rung - 1, FIRST_WAIT + self.patience * max(-self.net, 0))
                self.patience = min(2 * self.patience, MAX_PATIENCE)
                return
            if self.credit > MAX_CREDIT:
                self.patience = MIN_PATIENCE
            self.since_probe += seconds
            self.calls_to_probe = max(self.calls_to_probe - 1, 0)
            if self.since_probe > PROBE_INTERVAL and not self.calls_to_probe:
                self.threads, self.probe_steps, self.probe_spent = self.counts[self.rung - 1], 0, 0
                self.cold_steps = COLD_STEPS
                return

        if self.rung < self.top and self.steps >= 3 and self.spent >= self.wait:
            self.cost[self.rung] = self.spent / self.steps
            if self.cost[self.rung] * steps > TOO_QUICK:
                self.move(self.rung + 1, FIRST_WAIT)
            else:
                self.steps, self.spent = 0, 0

    cdef void probe(self, double seconds, long long steps) noexcept:
        """Refresh the cost of the rung below, which changes with the machine's load."""
        cdef double old = self.cost[self.rung - 1], new
        self.probe_steps += steps
        self.probe_spent += seconds
        if self.probe_steps >= 2 and self.probe_spent >= PROBE_LENGTH:
            # A rise is capped, so that one interrupted probe does not make slow threads look fast.
            new = self.probe_spent / self.probe_steps
            self.cost[self.rung - 1] = (old + min(new, 1.5 * old)) / 2
            self.threads, self.since_probe, self.calls_to_probe = self.counts[self.rung], 0, CALLS_BETWEEN_PROBES
