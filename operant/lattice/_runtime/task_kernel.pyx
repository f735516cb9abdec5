"""The kernel of a ``LatticeTask``: agents that move on lattice worlds, their rewards and the ending."""

from libc.stdlib cimport abs

from operant.engine.commands cimport Write
from operant.lattice._runtime.lattice_kernel cimport GROUP, LatticeKernel
from operant.lattice.propagator cimport Tick

import weakref
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Discrete

from operant.engine import ConfigError
from operant.lattice._runtime.agent_tables import compile_agents
from operant.lattice._runtime.callbacks import FieldCopies, add_rewards, add_terminations, read_only_copy
from operant.lattice._runtime.digest import digest
from operant.lattice.drawing import draw

cdef enum:
    MAX_TABLED_CELLS = 256  # so that a table of all distances stays in cache


cdef inline void mark(float* values, Py_ssize_t size, const int* cells, int agents, Py_ssize_t start, Py_ssize_t stop,
                      float value) noexcept nogil:
    """Set one agent's cell of a field, in each of these worlds."""
    cdef Py_ssize_t i
    for i in range(start, stop):
        values[i * size + cells[i * agents]] = value


cdef dict rules_of(task, agents):
    """All that decides a task's trajectories, besides its lattice and time limit."""
    return {
        "markers": [agent.marker for agent in agents],
        "moves": [digest(agent.moves.tobytes()) for agent in agents],
        "starts": [(digest(agent.starts.tobytes()), agent.min_distance) for agent in agents],
        "goals": [None if agent.goals is None else digest(agent.goals.tobytes()) for agent in agents],
        "rewards": [(agent.rewards, agent.reward_fields, agent.reward_weights) for agent in agents],
        "warmup": task.warmup,
        "meeting_ends": task.meeting_ends,
        "reward_fn": task.reward_fn,
        "terminated_fn": task.terminated_fn,
    }


cdef class TaskKernel(LatticeKernel):
    """A task's worlds, whose lattices start as they are after ``skipped`` ticks of the warm-up."""

    render_fps = 10

    def __init__(self, num_worlds, task, lattices, skipped):
        first = next(iter(lattices))
        agents = compile_agents(task.agents, first.space, first.fields)
        if not 1 <= len(agents) <= MAX_AGENTS:
            raise ConfigError(f"a task has from 1 to {<int>MAX_AGENTS} agents, but this has {len(agents)}")
        action_space = {name: Discrete(tables.moves.shape[1]) for name, tables in agents.items()}
        if len(agents) == 1:
            (action_space,) = action_space.values()
        super().__init__(num_worlds, lattices, action_space, task.max_episode_steps)
        self.task, self.names, self.tables, self.num_agents = task, list(agents), list(agents.values()), len(agents)
        self.skipped, self.warmup, self.meeting_ends = skipped, task.warmup, task.meeting_ends
        storage = self.state("agent_cells", np.intc, self.num_agents, low=0, high=self.cells - 1, world_major=True)
        self.cell, self.agent_cells = storage, storage[:self.num_worlds]
        self.geometry = replace(self.geometry, centres="agent_cells")
        self.action = np.atleast_2d(self.actions())
        self.compile_tables()
        self.steps_together = type(self) is TaskKernel and self.grouped != NULL and not self.grouped.num_instructions
        self.declare_rules(rules_of(task, self.tables))
        everything = self.geometry.fields + self.declare_agents()
        for name, agent in zip(agents, task.agents, strict=True):
            low, high = agent.bounds or (None, None)
            entries = agent.observes or everything
            self.observes(*entries, agent=name if len(agents) > 1 else None, low=low, high=high)
        if task.report_mask:
            self.report_obs_mask()

    cdef tuple declare_agents(self):
        """For a subclass to declare more of the agents' state. It returns the names to observe by default."""
        return ()

    cdef int compile_tables(self) except -1:
        cdef CompiledAgent* agent = <CompiledAgent*>self.allocate(self.num_agents * sizeof(CompiledAgent))
        cdef short* distances
        cdef int a, b
        self.agents = agent
        for tables in self.tables:
            agent.marker, agent.min_distance = tables.marker, tables.min_distance
            agent.moves, agent.num_actions = <const int*>self.own(tables.moves), tables.moves.shape[1]
            agent.starts, agent.num_starts = <const int*>self.own(tables.starts), len(tables.starts)
            if tables.goals is not None:
                agent.goals = <const unsigned char*>self.own(tables.goals)
            agent.step_reward, agent.distance_reward, agent.goal_reward, agent.meeting_reward = tables.rewards
            agent.fields, agent.num_fields = <const int*>self.own(tables.reward_fields), len(tables.reward_fields)
            agent.weights = <const float*>self.own(tables.reward_weights)
            agent += 1
        if self.num_agents > 1:
            rewards = [each.reward for each in self.task.agents]
            self.needs_gaps = self.meeting_ends or any([reward.distance or reward.meeting for reward in rewards])
            space = self.geometry.space
            self.coords, self.norms = space.cells, np.array(space.norms, np.intc)
            self.periods = np.where(np.equal(space.edges, "Wrap"), space.sizes, 0).astype(np.intc)
            if self.needs_gaps and self.cells <= MAX_TABLED_CELLS:
                distances = <short*>self.allocate(self.cells * self.cells * sizeof(short))
                for a in range(self.cells):
                    for b in range(self.cells):
                        distances[a * self.cells + b] = self.measure(a, b)
                self.distances = distances
        return 0

    @property
    def after_step(self):
        """``None`` without callbacks, which spares each step a copy of the state."""
        if self.task.reward_fn is None and self.task.terminated_fn is None:
            return None
        return self._run_callbacks

    def _run_callbacks(self, live):
        fields, cells = FieldCopies(self.arrays), read_only_copy(self.agent_cells)
        reference = weakref.ref(fields)
        try:
            if self.task.reward_fn is not None:
                add_rewards(self.view("reward"), self.task.reward_fn(fields, cells), live)
            if self.task.terminated_fn is not None:
                add_terminations(self.view("terminated"), self.task.terminated_fn(fields, cells), live)
        finally:
            del fields
            if (kept := reference()) is not None:  # a callback kept the dict, whose arrays are about to change
                kept.copy_all()

    def render(self, i):
        return draw(self.geometry.space, **self._scene(i))

    def _scene(self, i):
        """The arguments of ``draw`` for world i."""
        markers = {agent.marker for agent in self.tables}
        goals = [np.flatnonzero(agent.goals) for agent in self.tables if agent.goals is not None]
        return {
            "fields": {name: array[i] for k, (name, array) in enumerate(self.arrays.items()) if k not in markers},
            "agents": dict(zip(self.names, self.agent_cells[i].tolist(), strict=True)),
            "goals": {"goal": np.concatenate(goals)} if goals else {},
        }

    cdef int measure(self, int a, int b) noexcept nogil:
        """The distance between two cells, as ``Space.distance``."""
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
        return twice // 2  # operant: c-arithmetic

    cdef int draw_start(self, Py_ssize_t i, int a, const int* placed) noexcept nogil:
        """Uniform among the start cells that are far enough from the earlier agents; or -1 if none is."""
        cdef const CompiledAgent* agent = &self.agents[a]
        cdef int k, cell, count = 0
        for _ in range(<int>MAX_GUESSES):
            cell = agent.starts[self.integer(i, 0, agent.num_starts)]
            if not agent.min_distance or self.nearest(cell, placed, a, -1) >= agent.min_distance:
                return cell
        for k in range(agent.num_starts):
            count += self.nearest(agent.starts[k], placed, a, -1) >= agent.min_distance
        count = self.integer(i, 0, count)  # how many of them to pass over
        for k in range(agent.num_starts):
            count -= self.nearest(agent.starts[k], placed, a, -1) >= agent.min_distance
            if count < 0:
                return agent.starts[k]
        return -1

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef Tick tick
        cdef Write writes[MAX_AGENTS]
        cdef int* cells = &self.cell[i, 0]
        cdef int a, cell
        self.restore_initial(i)
        if not self.run_on_reset(i):
            return
        for a in range(self.num_agents):
            cell = self.draw_start(i, a, cells)
            cells[a] = max(cell, 0)
            if cell < 0:
                self.fail(i, "an agent has no start cell that is at least its min_distance from the agents before it")
        if self.warm_up(i, &tick):
            self.run_tick(i, &tick, writes, self.write_markers(cells, 1, writes), NULL, False)

    cdef bint warm_up(self, Py_ssize_t i, Tick* tick) noexcept nogil:
        """Run what is left of the warm-up, and leave ``tick`` ready for the next. Return false if a tick fails."""
        self.init_tick(i, tick)
        tick.id = self.skipped + 1
        while tick.id <= self.warmup:
            if not self.run_tick(i, tick, NULL, 0, NULL, False):
                return False
            tick.id += 1
        return True

    cdef void pay(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Write the terms of each agent's ``Reward``, and end the episode on a fixed goal or a meeting."""
        cdef const int* cells = &self.cell[0, 0]
        cdef const float* values
        cdef float* rewards
        cdef CompiledAgent agent
        cdef Py_ssize_t i, size = self.cells
        cdef int a, k, gap, agents = self.num_agents
        cdef float weight
        for a in range(agents):
            agent, rewards = self.agents[a], &self.rewards[a, 0]
            for i in range(start, stop):
                rewards[i] = 0
            for k in range(agent.num_fields):
                values, weight = self.values(0, agent.fields[k]), agent.weights[k]
                for i in range(start, stop):
                    rewards[i] += weight * values[i * size + cells[i * agents + a]]
            for i in range(start, stop):
                rewards[i] += agent.step_reward
            if agent.goals != NULL:
                for i in range(start, stop):
                    if agent.goals[cells[i * agents + a]]:
                        rewards[i] += agent.goal_reward
                        self.terminated[i] = True
            if self.needs_gaps:
                for i in range(start, stop):
                    gap = self.nearest(cells[i * agents + a], cells + i * agents, agents, a)
                    rewards[i] += agent.distance_reward * gap + (agent.meeting_reward if gap == 0 else 0)
                    self.terminated[i] |= self.meeting_ends and gap == 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Tick tick
        cdef Py_ssize_t end
        self.init_tick(start, &tick)
        while start < stop:
            end = min(start + <Py_ssize_t>GROUP, stop)
            if self.steps_together and self.is_group(end - start):
                self.step_together(start, end, &tick)
            else:
                self.step_in_turn(start, end, &tick, self.is_group(end - start))
            start = end

    cdef void step_together(self, Py_ssize_t start, Py_ssize_t stop, const Tick* tick) noexcept nogil:
        """As ``step_in_turn``, with each part done for the whole group before the next."""
        cdef Py_ssize_t worlds[GROUP]
        cdef int* cells = &self.cell[0, 0]
        cdef const int* actions
        cdef CompiledAgent agent
        cdef Py_ssize_t i
        cdef int a, agents = self.num_agents
        self.fade(self.grouped, start, stop)
        for a in range(agents):
            agent, actions = self.agents[a], &self.action[a, 0]
            if agent.marker >= 0 and not self.grouped.fields[agent.marker].fades:
                mark(self.values(0, agent.marker), self.cells, cells + a, agents, start, stop, 0)
            for i in range(start, stop):
                cells[i * agents + a] = agent.moves[<Py_ssize_t>cells[i * agents + a] * agent.num_actions + actions[i]]
        for a in range(agents):  # only now, since agents may share a marker
            if self.agents[a].marker >= 0:
                mark(self.values(0, self.agents[a].marker), self.cells, cells + a, agents, start, stop, 1)
        for i in range(stop - start):
            worlds[i] = start + i
        self.finish_group(worlds, stop - start, tick)
        self.pay(start, stop)

    cdef void step_in_turn(self, Py_ssize_t start, Py_ssize_t stop, Tick* tick, bint in_group) noexcept nogil:
        """Step at most GROUP worlds."""
        cdef Py_ssize_t begun[GROUP]
        cdef int orders[GROUP][MAX_AGENTS]
        cdef int k, count = 0
        while start < stop:
            begun[count] = start
            count += self.begin_step(start, tick, in_group, orders[count])
            start += 1
        if in_group:
            self.finish_group(begun, count, tick)
        for k in range(count):
            self.end_step(begun[k], orders[k])

    cdef bint begin_step(self, Py_ssize_t i, Tick* tick, bint in_group, int* order) noexcept nogil:
        cdef int moved[MAX_AGENTS]
        cdef int a
        for a in range(self.num_agents):
            moved[a] = self.target(i, a)
        return self.move_and_tick(i, tick, moved, in_group)

    cdef void end_step(self, Py_ssize_t i, const int* order) noexcept nogil:
        self.pay(i, i + 1)
