from operant.orbital._physics.stages cimport Fleet, Stage


# A stage that judges the step just taken. A game's also writes both fleets' rewards.
cdef class ScoringStage(Stage):
    cdef Fleet guards, bandits  # read, except for their rewards
    cdef short[::1] ended  # [world]: zero before the step, and only ever raised

    # The least squared distance between a guard and a bandit, before the step or now, at out[i - start].
    cdef void nearest_pair(self, bint before, Py_ssize_t start, Py_ssize_t stop, double* out) noexcept nogil
