# The physics that all scenarios share, and the parts from which they build observations and rewards.
#
# Bodies are numbered with the agents first, then the landmarks. Loops over bodies go outside and the loop over
# worlds inside, where it vectorizes. That loop says `# operant: independent`, because the build infers that
# neither for methods that other modules can call nor where the workspace is used.

from operant.engine.kernel cimport Kernel
from operant.engine.maths32 cimport sqrt


cdef enum:
    TILE_SIZE = 512
    SCRATCH_PITCH = TILE_SIZE + 16  # keeps rows of the workspace out of each other's cache sets


# An array that is indexed [component, world], from one of its rows on.
cdef struct Rows:
    float* first
    Py_ssize_t pitch                 # from one row to the next, in floats


# A vector for each world. World i has x[i - start] and y[i - start].
cdef struct Vectors:
    float* x
    float* y
    Py_ssize_t start


# What is the same in all worlds. _bodies.py has the Python side.
cdef struct Body:
    float radius, start_range
    bint solid
    # The rest is for agents. Their actions and observations differ in shape, so each has fields of its own.
    bint moves
    float gain, speed_limit
    const int* choice                # [world]: its discrete action,
    Rows controls                    # or else its continuous one
    Rows observation


# Where `observe` has got to in one agent's observation of one tile.
cdef struct Cursor:
    Rows rest
    Py_ssize_t agent, start, stop


cdef inline float* take_row(Rows* rows) noexcept nogil:
    """The first row, which is then dropped from ``rows``."""
    cdef float* row = rows.first
    rows.first += rows.pitch
    return row


cdef inline (float, float) offset(Vectors origin, Vectors point, Py_ssize_t i) noexcept nogil:
    return point.x[i - point.start] - origin.x[i - origin.start], point.y[i - point.start] - origin.y[i - origin.start]


cdef inline float squared_distance(Vectors a, Vectors b, Py_ssize_t i) noexcept nogil:
    dx, dy = offset(a, b, i)
    return dx * dx + dy * dy


cdef inline float distance(Vectors a, Vectors b, Py_ssize_t i) noexcept nogil:
    return sqrt(squared_distance(a, b, i))


cdef class ParticleWorld(Kernel):
    # State. A scenario in which nobody moves, speaks or has a goal lacks those fields.
    cdef float[:, :, ::1] position   # [body, axis, world]
    cdef float[:, :, ::1] velocity   # [agent, axis, world]
    cdef float[:, :, ::1] message    # [agent, word, world]; the agents that speak come first
    cdef int[:, ::1] goal            # [goal, world]: a landmark, counted from the first

    # Fixed by __init__.
    cdef Body* bodies
    cdef Py_ssize_t num_agents, num_bodies, num_speakers, num_words, num_goals
    cdef bint continuous, has_motion
    cdef tuple agents, landmarks, goal_labels  # for drawing

    # A scenario overrides this and `observe`. It runs once the bodies have moved, and the rewards start at zero.
    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # The stages of `step`. The forces on agent a are in scratch_vectors(a).
    cdef void speak(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void steer(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void collide(self, Py_ssize_t agent, Py_ssize_t other, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void move(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # Where a goal is. It is written to scratch_vectors(goal).
    cdef Vectors locate_goal(self, Py_ssize_t goal, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # From `point` to the nearest of the bodies from `first` up to `last`. It is written to scratch_row.
    cdef const float* least_squared_distance(self, Vectors point, Py_ssize_t first, Py_ssize_t last,
                                             Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    # Give the agents after `first`, up to `last`, the reward that `first` has.
    cdef void share_reward(self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t stop) noexcept nogil

    # Each of these appends to an observation. Together they must fill the agent's observation_length exactly.
    cdef void put_constant(self, Cursor* out, float value) noexcept nogil
    cdef void put_row(self, Cursor* out, const float* values) noexcept nogil
    cdef void put_position(self, Cursor* out) noexcept nogil
    cdef void put_velocity(self, Cursor* out, Py_ssize_t agent) noexcept nogil
    cdef void put_offset(self, Cursor* out, Vectors point) noexcept nogil  # from the observer
    cdef void put_landmarks(self, Cursor* out) noexcept nogil
    cdef void put_others(self, Cursor* out) noexcept nogil
    cdef void put_message(self, Cursor* out, Py_ssize_t speaker) noexcept nogil
    # `count` values: `on` in the place that `index` has for the world, and `off` in the others.
    cdef void put_one_hot(self, Cursor* out, const int* index, int count, float on, float off) noexcept nogil

    cdef inline Cursor begin_observation(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        return Cursor(self.bodies[agent].observation, agent, start, stop)

    cdef inline Vectors centre(self, Py_ssize_t body) noexcept nogil:
        return Vectors(&self.position[body, 0, 0], &self.position[body, 1, 0], 0)

    cdef inline bint touch(self, Py_ssize_t a, Py_ssize_t b, Py_ssize_t i) noexcept nogil:
        cdef float reach = self.bodies[a].radius + self.bodies[b].radius
        return squared_distance(self.centre(a), self.centre(b), i) < reach * reach

    # The workspace holds one row, which is indexed by i - start, and then a vector for each agent.
    cdef inline float* scratch_row(self, Py_ssize_t start) noexcept nogil:
        return <float*>self.workspace(start)

    cdef inline Vectors scratch_vectors(self, Py_ssize_t number, Py_ssize_t start) noexcept nogil:
        cdef float* x = self.scratch_row(start) + (1 + 2 * number) * SCRATCH_PITCH
        return Vectors(x, x + SCRATCH_PITCH, start)
