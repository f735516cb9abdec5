from operant.engine.random cimport draw_bits
from operant.toy_text._draws cimport MAX_TILE, to_level

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine import ObsLeaf


cdef class Tabular(Kernel):
    """Steps a ``Model`` by looking its transitions up. The field ``state`` is also the observation."""

    render_fps = 4

    def __init__(self, num_worlds, model, max_episode_steps=None):
        tables = model.tables()
        num_states, num_actions, branches = tables.next_state.shape
        super().__init__(num_worlds, Discrete(num_actions), max_episode_steps=max_episode_steps)
        self.model, self.num_actions, self.branches = model, num_actions, branches
        self.current = self.state("state", np.intc, low=0, high=num_states - 1)
        self.prob = self.info("prob", np.float64)
        self.action = self.actions()
        self.starts = self.table("starts", model.starts, np.uint16)
        self.next_state = self.table("next_state", tables.next_state.ravel())
        self.outcome = self.table("outcome", tables.outcome.ravel())
        self.outcome_prob = self.table("outcome_prob", tables.probability)
        self.outcome_reward = self.table("outcome_reward", tables.reward)
        self.outcome_terminated = self.table("outcome_terminated", tables.terminated)
        self.second_branch, self.third_branch, _ = self.table("thresholds", tables.thresholds)
        self.declare_rules({})  # the tables say everything, however the arguments were spelt
        self.observes(ObsLeaf("state"))
        self.expose("P", "initial_state_distrib", s="state")

    @property
    def P(self):
        """``P[state][action]`` lists (probability, next state, reward, terminated). It is read-only."""
        return self.model.transitions

    @property
    def initial_state_distrib(self):
        """The probability of starting in each state, as a read-only float64 array."""
        return self.model.start_probabilities

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef int choice = 0
        if self.starts.shape[0] > 1:
            choice = self.integer(i, 0, self.starts.shape[0])
        self.current[i] = self.starts[choice]
        self.prob[i] = 1

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int[MAX_TILE] entries
        cdef int branch, entry, outcome
        cdef long long level
        if self.branches == 1:
            for i in range(start, stop):  # operant: independent
                entries[i - start] = self.current[i] * self.num_actions + self.action[i]
        else:
            for i in range(start, stop):  # operant: independent
                level = to_level(draw_bits(self.stream(i)))
                branch = (level >= self.second_branch) + (level >= self.third_branch)
                entries[i - start] = (self.current[i] * self.num_actions + self.action[i]) * self.branches + branch
        for i in range(start, stop):  # operant: independent
            entry = entries[i - start]
            outcome = self.outcome[entry]
            self.current[i] = self.next_state[entry]
            self.prob[i] = self.outcome_prob[outcome]
            self.reward[i] = self.outcome_reward[outcome]
            self.terminated[i] = self.outcome_terminated[outcome]
