"""The kernel of a task whose agents meet walls, block each other or change the fields."""

cimport cython
from libc.string cimport memcpy

from operant.engine.commands cimport Write
from operant.engine.draws cimport shuffle
from operant.engine.random cimport word
from operant.lattice._runtime.task_kernel cimport MAX_AGENTS, MAX_GUESSES, TaskKernel
from operant.lattice.propagator cimport Tick

import numpy as np

from operant.lattice._runtime.interaction_tables import compile_interactions

cdef enum:  # as `EffectKind` in interaction_tables.py
    EAT
    DEPOSIT
    PICK_UP
    DROP

cdef enum:
    NONE = -1
    MAX_PLACEMENTS = 32  # tries at placing all the agents, since some can take the only cells that another may use

# The C form of `EffectRow` in interaction_tables.py.
cdef struct Effect:
    int kind, field, load, on, carrying, not_carrying
    float amount, capacity, reward

# The C form of `AgentRules` in interaction_tables.py.
cdef struct Rules:
    const int* walls            # their ids
    int num_walls
    bint solid
    int start_field, goal_field
    const Effect* effects
    const int* first_effect     # [action + 2]: where its effects begin; then those of every step, and the end


@cython.final
cdef class InteractionKernel(TaskKernel):
    cdef object interactions
    cdef Rules* rules                   # [agent]
    cdef const int[::1] placing_order   # the agents, from the one with the fewest start cells
    cdef int num_solid, num_loads
    cdef int emptied_field, emptied_load  # those of `ends_when_empty`
    # Set only if `num_loads` is not zero.
    cdef float[:, :, ::1] loads         # [world, agent, load]
    cdef float[:, :, ::1] carried       # [agent, load, world]

    cdef tuple declare_agents(self):
        task = self.task
        agents = dict(zip(self.names, task.agents, strict=True))
        self.interactions = compile_interactions(
            agents, task.lattice.fields, task.lattice.propagators, task.ends_when_empty)
        self.declare_rules({"interactions": self.interactions})
        self.compile_rules()
        carried = self.interactions.carried
        self.num_loads, self.emptied_field = len(carried), self.interactions.ends_when_empty
        self.emptied_load = carried.index(self.emptied_field) if self.emptied_field in carried else <int>NONE
        if not carried:
            return ()
        most = max([row.capacity for rules in self.interactions.agents for row in rules.effects])
        self.loads = self.state("agent_loads", shape=(len(agents), len(carried)), low=0, high=most, world_major=True)
        self.carried = self.output("carried", shape=len(carried), low=0, high=most, by_agent=True)
        return ("carried",)

    cdef int compile_rules(self) except -1:
        cdef Rules* rules = <Rules*>self.allocate(self.num_agents * sizeof(Rules))
        cdef Effect* effect
        cdef list choices = []
        self.rules = rules
        for given, tables in zip(self.interactions.agents, self.tables, strict=True):
            rules.walls, rules.num_walls = <const int*>self.own(np.array(given.walls, np.intc)), len(given.walls)
            rules.solid, rules.start_field, rules.goal_field = given.solid, given.start_field, given.goal_field
            moves = tables.moves.shape[1] - len(given.actions)
            counts = [0] * moves + [len(action) for action in given.actions] + [len(given.every_step)]
            rules.first_effect = <const int*>self.own(np.cumsum([0, *counts], dtype=np.intc))
            effect = <Effect*>self.allocate(sum(counts) * sizeof(Effect))
            rules.effects = effect
            for row in given.effects:
                effect[0] = row._asdict()
                effect += 1
            self.num_solid += rules.solid
            choices.append(len(tables.starts) - (rules.start_field != NONE))  # a field counts as fewer than all
            rules += 1
        self.placing_order = np.argsort(choices, kind="stable").astype(np.intc)
        return 0

    def _scene(self, i):
        scene, names, agents = super()._scene(i), self.geometry.fields, self.interactions.agents
        fields, effects = scene["fields"], [row for rules in agents for row in rules.effects]

        def take(ids):
            return {names[k]: fields.pop(names[k]) for k in sorted(set(ids)) if k != NONE and names[k] in fields}

        walls = take([k for rules in agents for k in rules.walls])
        goals = take([rules.goal_field for rules in agents])
        scene["walls"] = {name: np.flatnonzero(values) for name, values in walls.items()}
        scene["goals"] |= {name: np.flatnonzero(values) for name, values in goals.items()}
        scene["items"] = take([row.field for row in effects if row.kind != <int>DEPOSIT])
        fields.update(take([row.on for row in effects]))  # a place such as a nest is drawn over the scents
        if self.num_loads:
            scene["carrying"] = np.asarray(self.loads)[i].any(axis=1)
        return scene

    # Where agents may be.

    cdef inline bint is_wall(self, Py_ssize_t i, int a, int cell) noexcept nogil:
        cdef int k
        for k in range(self.rules[a].num_walls):
            if self.values(i, self.rules[a].walls[k])[cell] != 0:
                return True
        return False

    cdef bint may_start(self, Py_ssize_t i, int turn, int cell) noexcept nogil:
        """For the agent at this place in ``placing_order``, with those before it already on their cells."""
        cdef int k, b, apart, a = self.placing_order[turn], field = self.rules[a].start_field
        if (field != NONE and self.values(i, field)[cell] == 0) or self.is_wall(i, a, cell):
            return False
        for k in range(turn):
            b = self.placing_order[k]
            apart = self.agents[max(a, b)].min_distance
            if cell == self.cell[i, b] and self.rules[a].solid and self.rules[b].solid:
                return False
            if apart and self.distance(cell, self.cell[i, b]) < apart:
                return False
        return True

    cdef int draw_free_start(self, Py_ssize_t i, int turn) noexcept nogil:
        """Uniform among the cells where that agent may start; or NONE."""
        cdef int k, cell, count = 0, a = self.placing_order[turn], num_starts = self.agents[a].num_starts
        cdef const int* starts = self.agents[a].starts
        for _ in range(<int>MAX_GUESSES):
            cell = starts[self.integer(i, 0, num_starts)]
            if self.may_start(i, turn, cell):
                return cell
        cell = NONE
        for k in range(num_starts):  # reservoir sampling
            if self.may_start(i, turn, starts[k]):
                count += 1
                if self.integer(i, 0, count) == 0:
                    cell = starts[k]
        return cell

    cdef bint place_agents(self, Py_ssize_t i) noexcept nogil:
        cdef int turn, cell
        for turn in range(self.num_agents):
            cell = self.draw_free_start(i, turn)
            if cell == NONE:
                return False
            self.cell[i, self.placing_order[turn]] = cell
        return True

    cdef void block(self, const int* cells, const int* order, int* moved) noexcept nogil:
        """Take back the moves of the solid agents that others stop. Of those that want one cell, the first may go."""
        cdef int agent[MAX_AGENTS]  # these three list the solid agents in that order
        cdef int origin[MAX_AGENTS]
        cdef int wanted[MAX_AGENTS]
        cdef int held[MAX_AGENTS]   # the cells of those that stay, which have yet to stop the agents behind them
        cdef int j, k, cell, count = 0, num_held = 0
        cdef bint stays
        for k in range(self.num_agents):
            if self.rules[order[k]].solid:
                agent[count], origin[count], wanted[count] = order[k], cells[order[k]], moved[order[k]]
                count += 1
        for k in range(count):
            stays = wanted[k] == origin[k]
            for j in range(count):
                stays |= (j < k) & (wanted[j] == wanted[k])
                stays |= (wanted[j] == origin[k]) & (wanted[k] == origin[j])
            if stays:
                moved[agent[k]] = held[num_held] = origin[k]
                num_held += 1
        while num_held:
            num_held -= 1
            cell = held[num_held]
            for k in range(count):
                if wanted[k] == cell and moved[agent[k]] != origin[k]:
                    moved[agent[k]] = held[num_held] = origin[k]
                    num_held += 1

    # What agents do to the fields.

    cdef float apply_effect(self, Py_ssize_t i, int a, const Effect* effect) noexcept nogil:
        """Return the amount that it moved."""
        cdef int cell = self.cell[i, a]
        cdef float amount = effect.amount
        cdef float* value = NULL if effect.field == NONE else self.values(i, effect.field) + cell
        cdef float* load = NULL if effect.load == NONE else &self.loads[i, a, effect.load]
        if ((effect.on != NONE and self.values(i, effect.on)[cell] == 0)
                or (effect.carrying != NONE and self.loads[i, a, effect.carrying] == 0)
                or (effect.not_carrying != NONE and self.loads[i, a, effect.not_carrying] != 0)):
            return 0
        if effect.kind == DEPOSIT:
            value[0] += amount
        elif effect.kind == DROP:
            amount = min(amount, load[0])
            load[0] -= amount
            if value != NULL:
                value[0] += amount
        else:
            if effect.kind == PICK_UP:
                amount = min(amount, effect.capacity - load[0])
            if not (value[0] > 0 and amount > 0):
                return 0
            amount = min(amount, value[0])
            value[0] -= amount
            if effect.kind == PICK_UP:
                load[0] = min(load[0] + amount, effect.capacity)
        return amount

    cdef inline float apply_effects(self, Py_ssize_t i, int a, int action) noexcept nogil:
        """Return what they earn. The number after the last action stands for the effects of every step."""
        cdef const Rules* rules = &self.rules[a]
        cdef float earned = 0
        cdef int k
        for k in range(rules.first_effect[action], rules.first_effect[action + 1]):
            earned += rules.effects[k].reward * self.apply_effect(i, a, &rules.effects[k])
        return earned

    cdef bint is_empty(self, Py_ssize_t i) noexcept nogil:
        cdef const float* values = self.values(i, self.emptied_field)
        cdef Py_ssize_t c
        cdef int a, left = 0
        for c in range(self.cells):
            left |= values[c] > 0
        if self.emptied_load != NONE:
            for a in range(self.num_agents):
                left |= self.loads[i, a, self.emptied_load] > 0
        return not left

    # The hooks.

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef Tick tick
        cdef Write writes[MAX_AGENTS]
        cdef int a, k
        for a in range(self.num_agents):
            self.cell[i, a] = 0
            for k in range(self.num_loads):
                self.loads[i, a, k] = 0
        self.restore_initial(i)
        if not (self.run_on_reset(i) and self.warm_up(i, &tick)):
            return
        for _ in range(<int>MAX_PLACEMENTS):
            if self.place_agents(i):
                self.run_tick(i, &tick, writes, self.write_markers(&self.cell[i, 0], 1, writes), NULL, False)
                return
        self.fail(i, "an agent has no start cell that is free of walls and solid agents, and keeps each min_distance")

    cdef bint begin_step(self, Py_ssize_t i, Tick* tick, bint in_group, int* order) noexcept nogil:
        cdef int moved[MAX_AGENTS]
        cdef word stream[2]
        cdef const int* cells = &self.cell[i, 0]
        cdef int a
        memcpy(stream, self.stream(i), sizeof(stream))
        for a in range(self.num_agents):
            order[a] = a
            moved[a] = self.target(i, a)
            if self.is_wall(i, a, moved[a]):
                moved[a] = cells[a]
        shuffle(self.stream(i), order, self.num_agents)
        if self.num_solid > 1:
            self.block(cells, order, moved)
        if not self.move_and_tick(i, tick, moved, in_group):
            memcpy(self.stream(i), stream, sizeof(stream))
            return False
        return True

    cdef void end_step(self, Py_ssize_t i, const int* order) noexcept nogil:
        cdef float earned[MAX_AGENTS]
        cdef const int* cells = &self.cell[i, 0]
        cdef int a, k
        for k in range(self.num_agents):
            a = order[k]
            earned[a] = self.apply_effects(i, a, self.action[a, i])
            earned[a] += self.apply_effects(i, a, self.agents[a].num_actions)
        self.pay(i, i + 1)
        for a in range(self.num_agents):
            if self.rules[a].goal_field != NONE and self.values(i, self.rules[a].goal_field)[cells[a]] != 0:
                earned[a] += self.agents[a].goal_reward
                self.terminated[i] = True
            self.rewards[a, i] += earned[a]
        if self.emptied_field != NONE and self.is_empty(i):
            self.terminated[i] = True

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int a, k
        for a in range(self.num_agents):
            for k in range(self.num_loads):
                for i in range(start, stop):
                    self.carried[a, k, i] = self.loads[i, a, k]
