from operant.engine.commands cimport Write
from operant.lattice._runtime.lattice_kernel cimport LatticeKernel
from operant.lattice.propagator cimport Tick

cdef enum:
    MAX_AGENTS = 64
    MAX_GUESSES = 32  # random tries at a start cell, before the search goes through all of them

# The C form of `AgentTables` in agent_tables.py.
cdef struct CompiledAgent:
    int marker                  # a field's id, or -1
    const int* moves            # [cell, action]: where the action leads
    int num_actions
    const int* starts           # the cells where it may start
    int num_starts, min_distance
    const unsigned char* goals  # [cell]; null if it has none
    float step_reward, distance_reward, goal_reward, meeting_reward
    const int* fields           # the ids of those that it is rewarded for
    const float* weights        # one for each of them
    int num_fields


cdef class TaskKernel(LatticeKernel):
    cdef object task
    cdef list names                     # each agent's
    cdef list tables                    # each agent's `AgentTables`
    cdef object agent_cells             # [world, agent]
    cdef int[:, ::1] cell               # the same memory
    cdef int[:, ::1] action             # [agent, world]
    cdef CompiledAgent* agents
    cdef int num_agents
    cdef bint meeting_ends
    cdef bint needs_gaps                # a reward or the ending depends on the distance between agents
    cdef bint steps_together            # a group's step is only moves, markers, diffusion and `pay`
    cdef long long skipped, warmup
    # For distances, and so set only if there are several agents.
    cdef const int[:, ::1] coords       # [cell, coordinate]
    cdef const int[:, ::1] norms        # a row for each `Norm` of the space
    cdef const int[::1] periods         # [coordinate]: its size if it wraps, else 0
    cdef const short* distances         # [cell, cell]; null unless the space is small

    cdef tuple declare_agents(self)
    cdef int compile_tables(self) except -1
    cdef int measure(self, int a, int b) noexcept nogil
    cdef int draw_start(self, Py_ssize_t i, int a, const int* placed) noexcept nogil
    cdef bint warm_up(self, Py_ssize_t i, Tick* tick) noexcept nogil
    cdef void pay(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void step_together(self, Py_ssize_t start, Py_ssize_t stop, const Tick* tick) noexcept nogil
    cdef void step_in_turn(self, Py_ssize_t start, Py_ssize_t stop, Tick* tick, bint in_group) noexcept nogil
    # A step's two halves, between which its group is finished. `order` has room for a number for each agent, which
    # the first may leave for the second. If the first returns false, the world is as it was and the second is skipped.
    cdef bint begin_step(self, Py_ssize_t i, Tick* tick, bint in_group, int* order) noexcept nogil
    cdef void end_step(self, Py_ssize_t i, const int* order) noexcept nogil

    cdef inline int distance(self, int a, int b) noexcept nogil:
        return self.measure(a, b) if self.distances == NULL else self.distances[a * self.cells + b]

    cdef inline int nearest(self, int cell, const int* others, int count, int itself) noexcept nogil:
        """The distance from a cell to the nearest of ``others``, leaving out the one numbered ``itself``."""
        cdef int k, least = 2**31 - 1
        for k in range(count):
            if k != itself:
                least = min(least, self.distance(cell, others[k]))
        return least

    cdef inline int write_markers(self, const int* cells, float value, Write* writes) noexcept nogil:
        """Write each agent's marker on these cells, and return the number of writes."""
        cdef int k
        for k in range(self.num_agents):
            writes[k].field, writes[k].index, writes[k].value = self.agents[k].marker, cells[k], value
        return self.num_agents

    cdef inline int target(self, Py_ssize_t i, int a) noexcept nogil:
        """The cell to which an agent's action leads."""
        return self.agents[a].moves[<Py_ssize_t>self.cell[i, a] * self.agents[a].num_actions + self.action[a, i]]

    cdef inline bint move_and_tick(self, Py_ssize_t i, Tick* tick, const int* moved, bint in_group) noexcept nogil:
        """Run a step's tick, and put the agents on these cells. If it fails, nothing has changed."""
        cdef Write writes[2 * MAX_AGENTS]
        cdef int* cells = &self.cell[i, 0]
        cdef int a, count = self.write_markers(cells, 0, writes)
        count += self.write_markers(moved, 1, writes + count)
        tick.id = self.warmup + 1 + self.tick(i)
        if not self.run_tick(i, tick, writes, count, NULL, in_group):
            return False
        for a in range(self.num_agents):
            cells[a] = moved[a]
        return True
