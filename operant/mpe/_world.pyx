"""Discs that steer, push each other and speak."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memcpy

from operant.engine.maths32 cimport clip, exp, fabs, fma, maximum, minimum, sqrt

import numpy as np

from operant._utils.validation import Boolean
from operant.engine import ConfigError
from operant.engine.arguments import whole_number
from operant.mpe._drawing import draw_plane

cdef enum:
    MOVES = 5

cdef const float DT = 0.1
cdef const float VELOCITY_KEPT = 0.75
cdef const float CONTACT_FORCE = 0.1
cdef const float CONTACT_SHARPNESS = 1000
cdef const float ZERO = 0
cdef const float ONE = 1
cdef const float TWO = 2
cdef const float NEGLIGIBLE = 17
cdef float UNLIMITED = float("inf")


cdef inline float softplus(float x) noexcept nogil:
    """ln(1 + exp(x)), without overflow.

    That is max(x, 0) + ln(1 + e), with e = exp(-|x|), which is lost in a sum with 1 from |x| = 17 on. The logarithm is
    2 artanh(s), with s = e / (2 + e). As s is at most 1/3, seven terms of its series are exact in float32.
    """
    cdef float e = exp(-minimum(fabs(x), NEGLIGIBLE))
    cdef float s = e / (TWO + e), z = s * s, series = 0
    for k in range(6, -1, -1):
        series = fma(series, z, TWO / <float>(2 * k + 1))
    return maximum(x, 0) + (s * series if fabs(x) < NEGLIGIBLE else ZERO)


cdef inline (float, float) contact_force(Vectors body, Vectors other, float reach, Py_ssize_t i) noexcept nogil:
    """The push on ``body``, where ``reach`` is the sum of the two radii."""
    dx, dy = offset(other, body, i)
    cdef float d = sqrt(dx * dx + dy * dy)
    cdef float per_length = CONTACT_FORCE * softplus(CONTACT_SHARPNESS * (reach - d)) / d
    per_length = per_length if d > ZERO else ZERO
    return per_length * dx, per_length * dy


cdef Rows rows_of(float[:, ::1] field) except *:
    return Rows(&field[0, 0], field.shape[1])


cdef class ParticleWorld(Kernel):
    """The base of the scenarios, which add their bodies, ``observe`` and ``give_rewards``.

    Parameters
    ----------
    agents : sequence of Agent
        Those that speak come first, and have equally many words.
    landmarks : sequence of Landmark
    goals : sequence of str
        A label for each goal, of which there are no more than agents. Each episode draws a landmark for each.
    """

    render_fps = 10

    def __init__(self, num_worlds, agents, landmarks, max_cycles, continuous_actions, goals=()):
        max_cycles = whole_number(max_cycles, "max_cycles", 1, 2**62, ConfigError)
        continuous = Boolean().check(continuous_actions, "continuous_actions", ConfigError)
        super().__init__(num_worlds, {agent.name: agent.action_space(continuous) for agent in agents},
                         max_episode_steps=max_cycles, owns_time_limit=True, tile_size=TILE_SIZE,
                         flush_subnormals=True)  # an idle agent's velocity decays into them
        self.agents, self.landmarks, self.goal_labels = tuple(agents), tuple(landmarks), tuple(goals)
        self.num_agents, self.num_bodies, self.num_goals = len(agents), len(agents) + len(landmarks), len(goals)
        self.num_speakers, self.num_words = sum([agent.words > 0 for agent in agents]), agents[0].words
        self.continuous, self.has_motion = continuous, any([agent.moves for agent in agents])
        self.declare_rules({"landmarks": [landmark.kind for landmark in landmarks]})
        self.reserve_workspace((1 + 2 * self.num_agents) * SCRATCH_PITCH * sizeof(float))

        if self.has_motion:
            self.position = self.state("position", shape=(self.num_bodies, 2))
            self.velocity = self.state("velocity", shape=(self.num_agents, 2))
        if self.num_speakers:
            self.message = self.state("message", shape=(self.num_speakers, self.num_words), low=0, high=1)
        if self.num_goals:
            self.goal = self.state("goal", np.intc, self.num_goals, low=0, high=len(landmarks) - 1)

        self.bodies = <Body*>PyMem_Calloc(self.num_bodies, sizeof(Body))
        if self.bodies == NULL:
            raise MemoryError
        cdef Body* body
        for number, described in enumerate(self.agents + self.landmarks):
            body = &self.bodies[number]
            body.radius, body.start_range, body.solid = described.radius, described.start_range, described.solid

        cdef const int[::1] choice
        observations = [f"{agent.name}_observation" for agent in agents]
        for number, agent in enumerate(self.agents):
            body = &self.bodies[number]
            body.moves, body.gain, body.speed_limit = agent.moves, agent.gain, agent.speed_limit
            if continuous:
                body.controls = rows_of(self.actions(agent.name))
            else:
                choice = self.actions(agent.name)
                body.choice = &choice[0]
            body.observation = rows_of(self.output(observations[number], shape=agent.observation_length))
            self.observes(observations[number], agent=agent.name)
        self.global_state(*observations)
        self.expose(steps="tick")

    def __dealloc__(self):
        PyMem_Free(self.bodies)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        if self.has_motion:
            for body in range(self.num_bodies):
                limit = self.bodies[body].start_range
                self.position[body, 0, i] = self.uniform(i, -limit, limit)
                self.position[body, 1, i] = self.uniform(i, -limit, limit)
            for agent in range(self.num_agents):
                self.velocity[agent, 0, i] = self.velocity[agent, 1, i] = 0
        for agent in range(self.num_speakers):
            for word in range(self.num_words):
                self.message[agent, word, i] = 0
        for goal in range(self.num_goals):
            self.goal[goal, i] = self.integer(i, 0, self.num_bodies - self.num_agents)

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for agent in range(self.num_speakers):
            self.speak(agent, start, stop)
        for agent in range(self.num_agents):
            if self.bodies[agent].moves:
                self.steer(agent, start, stop)
        for agent in range(self.num_agents):
            for other in range(agent + 1, self.num_bodies):
                if self.bodies[agent].solid and self.bodies[other].solid:
                    self.collide(agent, other, start, stop)
        for agent in range(self.num_agents):
            if self.bodies[agent].moves:
                self.move(agent, start, stop)
        self.give_rewards(start, stop)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        pass

    cdef void speak(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Body body = self.bodies[agent]
        cdef int word, lowest, actions_per_word = MOVES if body.moves else 1
        cdef bint chosen
        for word in range(self.num_words):
            if self.continuous:
                said = body.controls.first + (word + (MOVES if body.moves else 0)) * body.controls.pitch
                for i in range(start, stop):  # operant: independent
                    self.message[agent, word, i] = clip(said[i], 0, 1)
            else:
                lowest = word * actions_per_word
                for i in range(start, stop):  # operant: independent
                    chosen = (body.choice[i] >= lowest) & (body.choice[i] < lowest + actions_per_word)
                    self.message[agent, word, i] = ONE if chosen else ZERO

    cdef void steer(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Body body = self.bodies[agent]
        cdef Vectors force = self.scratch_vectors(agent, start)
        cdef const float* left
        cdef const float* right
        cdef const float* down
        cdef const float* up
        cdef unsigned int move
        if self.continuous:
            take_row(&body.controls)  # the value for no move has no effect
            left = take_row(&body.controls)
            right = take_row(&body.controls)
            down = take_row(&body.controls)
            up = take_row(&body.controls)
            for i in range(start, stop):  # operant: independent
                force.x[i - start] = body.gain * (clip(right[i], 0, 1) - clip(left[i], 0, 1))
                force.y[i - start] = body.gain * (clip(up[i], 0, 1) - clip(down[i], 0, 1))
        else:
            for i in range(start, stop):  # operant: independent
                move = <unsigned int>body.choice[i] % <unsigned int>MOVES
                force.x[i - start] = (body.gain if move == 2 else ZERO) - (body.gain if move == 1 else ZERO)
                force.y[i - start] = (body.gain if move == 4 else ZERO) - (body.gain if move == 3 else ZERO)

    cdef void collide(self, Py_ssize_t agent, Py_ssize_t other, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors here = self.centre(agent), there = self.centre(other)
        cdef Vectors force = self.scratch_vectors(agent, start), reaction
        cdef float push_x, push_y, reach = self.bodies[agent].radius + self.bodies[other].radius
        if self.bodies[other].moves:
            reaction = self.scratch_vectors(other, start)
            for i in range(start, stop):  # operant: independent
                push_x, push_y = contact_force(here, there, reach, i)
                force.x[i - start] += push_x
                force.y[i - start] += push_y
                reaction.x[i - start] -= push_x
                reaction.y[i - start] -= push_y
        else:
            for i in range(start, stop):  # operant: independent
                push_x, push_y = contact_force(here, there, reach, i)
                force.x[i - start] += push_x
                force.y[i - start] += push_y

    cdef void move(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors force = self.scratch_vectors(agent, start)
        cdef float vx, vy, scale, limit = self.bodies[agent].speed_limit
        for i in range(start, stop):  # operant: independent
            vx, vy = self.velocity[agent, 0, i], self.velocity[agent, 1, i]
            self.position[agent, 0, i] += DT * vx  # by the old velocity, as in mpe2
            self.position[agent, 1, i] += DT * vy
            self.velocity[agent, 0, i] = VELOCITY_KEPT * vx + DT * force.x[i - start]
            self.velocity[agent, 1, i] = VELOCITY_KEPT * vy + DT * force.y[i - start]
        if limit < UNLIMITED:
            for i in range(start, stop):  # operant: independent
                vx, vy = self.velocity[agent, 0, i], self.velocity[agent, 1, i]
                scale = limit / maximum(sqrt(vx * vx + vy * vy), limit)
                self.velocity[agent, 0, i], self.velocity[agent, 1, i] = scale * vx, scale * vy

    cdef Vectors locate_goal(self, Py_ssize_t goal, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        # Choosing among all the landmarks vectorizes, which indexing by the goal would not.
        cdef Vectors found = self.scratch_vectors(goal, start), candidate = self.centre(self.num_agents)
        cdef int landmark
        cdef bint is_goal
        memcpy(found.x, candidate.x + start, (stop - start) * sizeof(float))
        memcpy(found.y, candidate.y + start, (stop - start) * sizeof(float))
        for landmark in range(1, self.num_bodies - self.num_agents):
            candidate = self.centre(self.num_agents + landmark)
            for i in range(start, stop):  # operant: independent
                x, y, old_x, old_y = candidate.x[i], candidate.y[i], found.x[i - start], found.y[i - start]
                is_goal = self.goal[goal, i] == landmark
                found.x[i - start], found.y[i - start] = (x if is_goal else old_x), (y if is_goal else old_y)
        return found

    cdef const float* least_squared_distance(self, Vectors point, Py_ssize_t first, Py_ssize_t last,
                                             Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef float* least = self.scratch_row(start)
        cdef Vectors centre = self.centre(first)
        for i in range(start, stop):  # operant: independent
            least[i - start] = squared_distance(point, centre, i)
        for body in range(first + 1, last):
            centre = self.centre(body)
            for i in range(start, stop):  # operant: independent
                least[i - start] = minimum(least[i - start], squared_distance(point, centre, i))
        return least

    cdef void share_reward(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for agent in range(first + 1, last):
            for i in range(start, stop):  # operant: independent
                self.rewards[agent, i] = self.rewards[first, i]

    cdef void put_constant(self, Cursor* out, float value) noexcept nogil:
        cdef float* row = take_row(&out.rest)
        for i in range(out.start, out.stop):  # operant: independent
            row[i] = value

    cdef void put_row(self, Cursor* out, const float* values) noexcept nogil:
        cdef float* row = take_row(&out.rest)
        for i in range(out.start, out.stop):  # operant: independent
            row[i] = values[i]

    cdef void put_position(self, Cursor* out) noexcept nogil:
        self.put_row(out, &self.position[out.agent, 0, 0])
        self.put_row(out, &self.position[out.agent, 1, 0])

    cdef void put_velocity(self, Cursor* out, Py_ssize_t agent) noexcept nogil:
        self.put_row(out, &self.velocity[agent, 0, 0])
        self.put_row(out, &self.velocity[agent, 1, 0])

    cdef void put_offset(self, Cursor* out, Vectors point) noexcept nogil:
        cdef Vectors observer = self.centre(out.agent)
        cdef float* x = take_row(&out.rest)
        cdef float* y = take_row(&out.rest)
        for i in range(out.start, out.stop):  # operant: independent
            x[i], y[i] = offset(observer, point, i)

    cdef void put_landmarks(self, Cursor* out) noexcept nogil:
        for landmark in range(self.num_agents, self.num_bodies):
            self.put_offset(out, self.centre(landmark))

    cdef void put_others(self, Cursor* out) noexcept nogil:
        for other in range(self.num_agents):
            if other != out.agent:
                self.put_offset(out, self.centre(other))

    cdef void put_message(self, Cursor* out, Py_ssize_t speaker) noexcept nogil:
        for word in range(self.num_words):
            self.put_row(out, &self.message[speaker, word, 0])

    cdef void put_one_hot(self, Cursor* out, const int* index, int count, float on, float off) noexcept nogil:
        cdef int place
        for place in range(count):
            row = take_row(&out.rest)
            for i in range(out.start, out.stop):  # operant: independent
                row[i] = on if index[i] == place else off

    def render(self, i):
        goals = list(zip(self.goal_labels, self.view("goal")[i].tolist())) if self.num_goals else []
        messages = self.view("message")[i].tolist() if self.num_speakers else []
        return draw_plane(self.agents, self.landmarks, self.view("position")[i].tolist(), goals, messages)
