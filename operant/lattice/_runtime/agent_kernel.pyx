"""The kernel of a ``LatticeTask``: agents that move on lattice worlds, their rewards and the ending."""

from libc.stdlib cimport abs

from operant.engine.commands cimport Write
from operant.lattice._runtime.lattice_kernel cimport LatticeWorlds
from operant.lattice.propagator cimport Tick

from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine import ConfigError

cdef enum:
    MOST_AGENTS = 64
    GUESSES = 32  # at a start cell that is far enough from the others, before they are all counted

cdef struct Player:
    const int* targets          # [cell, action]
    int actions
    const int* starts
    int num_starts, min_distance
    const unsigned char* goals  # [cell]; null if it has none
    int marker                  # a field's id, or -1
    float step, distance, goal, meeting
    const int* fields
    const float* weights
    int num_fields


cdef class LatticeGame(LatticeWorlds):
    """``rules`` has a ``Rules`` for each agent. The worlds start as their lattices are after ``skipped`` ticks."""

    cdef Player* players
    cdef int agents
    cdef bint meeting_ends, measures
    cdef long long skipped, warmup
    cdef int[:, ::1] cell, action
    cdef const int[:, ::1] coords, norms
    cdef const int[::1] periods     # [coordinate]: its size if it wraps, else 0

    def __init__(self, num_worlds, lattices, rules, skipped, warmup, meeting_ends, max_episode_steps):
        if not 1 <= len(rules) <= MOST_AGENTS:
            raise ConfigError(f"a task has from 1 to {<int>MOST_AGENTS} agents, but this has {len(rules)}")
        spaces = {own.name: Discrete(own.targets.shape[1]) for own in rules}
        super().__init__(num_worlds, lattices, spaces if len(rules) > 1 else spaces[rules[0].name], max_episode_steps)
        self.agents, self.skipped, self.warmup, self.meeting_ends = len(rules), skipped, warmup, meeting_ends
        self.cell = self.state("agent_cells", np.intc, self.agents, low=0, high=self.cells - 1, world_major=True)
        self.geometry = replace(self.geometry, centres="agent_cells")
        self.action = np.atleast_2d(self.actions())
        cdef Player* player = <Player*>self.keep(np.zeros(self.agents * sizeof(Player), np.uint8))
        self.players, self.measures = player, self.agents > 1
        for own in rules:
            player.targets, player.actions = <const int*>self.keep(own.targets), own.targets.shape[1]
            player.starts, player.num_starts = <const int*>self.keep(own.starts), len(own.starts)
            if own.goals is not None:
                player.goals = <const unsigned char*>self.keep(own.goals)
            player.fields, player.weights = <const int*>self.keep(own.fields), <const float*>self.keep(own.weights)
            player.num_fields, player.marker, player.min_distance = len(own.fields), own.marker, own.min_distance
            player.step, player.distance, player.goal, player.meeting = own.rewards
            player += 1
        if self.measures:
            space = self.geometry.space
            self.coords, self.norms = space.cells, np.array(space.norms, np.intc)
            self.periods = np.where(np.equal(space.edges, "Wrap"), space.sizes, 0).astype(np.intc)

    cdef int distance(self, int a, int b) noexcept nogil:
        """Between two cells, as ``Space.distance``."""
        cdef int n, delta, largest, total, signed_total, axis = 0, twice = 0
        for n in range(self.norms.shape[0]):
            largest = total = signed_total = 0
            for _ in range(self.norms[n, 0]):
                delta = self.coords[b, axis] - self.coords[a, axis]
                if self.periods[axis]:
                    delta = min(abs(delta), self.periods[axis] - abs(delta))
                largest, total, signed_total = max(largest, abs(delta)), total + abs(delta), signed_total + delta
                axis += 1
            twice += max(self.norms[n, 1] * largest, self.norms[n, 2] * total, self.norms[n, 3] * abs(signed_total))
        return twice // 2

    cdef int nearest(self, int cell, const int* others, int count, int itself) noexcept nogil:
        """The distance from a cell to the nearest of ``others``, leaving out the one numbered ``itself``."""
        cdef int k, least = 2**31 - 1
        for k in range(count):
            if k != itself:
                least = min(least, self.distance(cell, others[k]))
        return least

    cdef int draw_start(self, Py_ssize_t i, int agent, const int* placed) noexcept nogil:
        """Uniform among the start cells that are far enough from the earlier agents; or -1 if none is."""
        cdef const Player* player = &self.players[agent]
        cdef int k, cell, count = 0
        for _ in range(<int>GUESSES):
            cell = player.starts[self.integer(i, 0, player.num_starts)]
            if not player.min_distance or self.nearest(cell, placed, agent, -1) >= player.min_distance:
                return cell
        for k in range(player.num_starts):
            count += self.nearest(player.starts[k], placed, agent, -1) >= player.min_distance
        count = self.integer(i, 0, count)
        for k in range(player.num_starts):
            count -= self.nearest(player.starts[k], placed, agent, -1) >= player.min_distance
            if count < 0:
                return player.starts[k]
        return -1

    cdef inline int mark(self, const int* cells, float value, Write* writes) noexcept nogil:
        """Write each agent's marker on these cells, and return the number of writes."""
        cdef int k
        for k in range(self.agents):
            writes[k].field, writes[k].index, writes[k].value = self.players[k].marker, cells[k], value
        return self.agents

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef Tick tick
        cdef Write writes[MOST_AGENTS]
        cdef int* cells = &self.cell[i, 0]
        cdef int agent, cell
        self.restore(i)
        for agent in range(self.agents):
            cell = self.draw_start(i, agent, cells)
            cells[agent] = max(cell, 0)
            if cell < 0:
                self.fail(i, "no start cell of an agent is its min_distance away from the agents before it")
        self.begin(i, &tick)
        tick.id = self.skipped + 1
        while tick.id <= self.warmup:
            if not self.advance(i, &tick, NULL, 0, NULL):
                return
            tick.id += 1
        self.advance(i, &tick, writes, self.mark(cells, 1, writes), NULL)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Tick tick
        cdef Py_ssize_t i = start
        self.begin(start, &tick)
        while i < stop:
            self.play(i, &tick)
            i += 1

    cdef void play(self, Py_ssize_t i, Tick* tick) noexcept nogil:
        cdef Write writes[2 * MOST_AGENTS]
        cdef int moved[MOST_AGENTS]
        cdef int* cells = &self.cell[i, 0]
        cdef const Player* player
        cdef int agent, k, gap, count
        cdef float reward
        for agent in range(self.agents):
            player = &self.players[agent]
            moved[agent] = player.targets[<Py_ssize_t>cells[agent] * player.actions + self.action[agent, i]]
        count = self.mark(cells, 0, writes)
        count += self.mark(moved, 1, writes + count)
        tick.id = self.warmup + 1 + self.tick(i)
        if not self.advance(i, tick, writes, count, NULL):
            return

        for agent in range(self.agents):
            player, cells[agent], reward = &self.players[agent], moved[agent], 0
            for k in range(player.num_fields):
                reward += player.weights[k] * self.values(i, player.fields[k])[moved[agent]]
            reward += player.step
            if player.goals != NULL and player.goals[moved[agent]]:
                reward += player.goal
                self.terminated[i] = True
            if self.measures:
                gap = self.nearest(moved[agent], moved, self.agents, agent)
                reward += player.distance * gap + (player.meeting if gap == 0 else 0)
                self.terminated[i] |= self.meeting_ends and gap == 0
            self.rewards[agent, i] = reward
