"""The scenarios in which silent agents make for landmarks."""

from operant.engine.maths32 cimport sqrt
from operant.mpe._world cimport Cursor, ParticleWorld, Vectors, distance, squared_distance

from operant.mpe._arguments import check_count, check_local_ratio, check_other_arguments
from operant.mpe._bodies import Agent, Landmark

cdef enum:
    ADVERSARY = 0
    FIRST_GOOD = 1

cdef const float ZERO = 0
cdef const float ONE = 1


cdef class Simple(ParticleWorld):
    """One agent moves to a landmark. It is the smallest particle world, and a first test for a learner.

    Actions: ``agent_0`` has ``Discrete(5)``: stay, left, right, down and up. With ``continuous_actions`` an action is
    five values from 0 to 1, one for each move. docs/environments/mpe/index.md describes the physics.
    Observations: 4 values, which are the agent's velocity and the landmark's position relative to the agent.
    Reward: minus the squared distance to the landmark.
    Start: the agent is at rest, and each coordinate of the agent and of the landmark is uniform in [−1, 1].
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25) and ``continuous_actions`` (False).
    Source: Mordatch and Abbeel (2017) and Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_v3``.
    """

    def __init__(self, num_worlds, *, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others)
        super().__init__(num_worlds, [Agent("agent_0", 4)], [Landmark()], max_cycles, continuous_actions)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out = self.begin_observation(0, start, stop)
        self.put_velocity(&out, 0)
        self.put_landmarks(&out)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors agent = self.centre(0), landmark = self.centre(1)
        for i in range(start, stop):  # operant: independent
            self.rewards[0, i] = -squared_distance(agent, landmark, i)


cdef class SimpleAdversary(ParticleWorld):
    """``N`` good agents must reach the goal among ``N`` landmarks, without giving it away to an adversary.

    Actions: the agents are ``adversary_0``, then ``agent_0`` and the other good agents. Each has ``Discrete(5)``: stay,
    left, right, down and up. With ``continuous_actions`` an action is five values from 0 to 1, one for each move.
    Nothing collides. docs/environments/mpe/index.md describes the physics.
    Observations: positions relative to the observer. The adversary sees the landmarks and then the other agents, which
    is 4N values. A good agent sees the goal before these, which is 4N + 2.
    Reward: the adversary earns minus its distance to the goal. Each good agent earns the adversary's distance to the
    goal, minus the distance of the good agent that is nearest to it.
    Start: the agents are at rest, and each coordinate of each agent and landmark is uniform in [−1, 1]. The goal is a
    random landmark.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``N`` (2) is from 1 to 256. There are also ``max_cycles`` (25) and ``continuous_actions`` (False).
    Source: physical deception in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_adversary_v3``.
    """

    def __init__(self, num_worlds, *, N=2, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others, "N")
        N = check_count(N, "N")
        agents = [Agent("adversary_0", 4 * N, adversary=True), *[Agent(f"agent_{k}", 4 * N + 2) for k in range(N)]]
        super().__init__(num_worlds, agents, [Landmark()] * N, max_cycles, continuous_actions, goals=["goal"])

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors goal = self.locate_goal(0, start, stop)
        cdef Cursor out
        for agent in range(self.num_agents):
            out = self.begin_observation(agent, start, stop)
            if agent != ADVERSARY:
                self.put_offset(&out, goal)
            self.put_landmarks(&out)
            self.put_others(&out)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors goal = self.locate_goal(0, start, stop), adversary = self.centre(ADVERSARY)
        cdef const float* nearest = self.least_squared_distance(goal, FIRST_GOOD, self.num_agents, start, stop)
        for i in range(start, stop):  # operant: independent
            adversary_distance = distance(adversary, goal, i)
            self.rewards[ADVERSARY, i] = -adversary_distance
            self.rewards[FIRST_GOOD, i] = adversary_distance - sqrt(nearest[i - start])
        self.share_reward(FIRST_GOOD, self.num_agents, start, stop)


cdef class SimplePush(ParticleWorld):
    """An agent makes for the goal among two landmarks, and an adversary, who is not told which it is, pushes it away.

    Actions: ``adversary_0`` and ``agent_0`` each have ``Discrete(5)``: stay, left, right, down and up. With
    ``continuous_actions`` an action is five values from 0 to 1, one for each move.
    Physics: the two agents are discs of radius 0.05, which collide with each other. docs/environments/mpe/index.md has
    the equations.
    Observations: positions are relative to the observer. The adversary has 8 values: its velocity, the landmarks and
    the agent. The agent has 19: its velocity, the goal, the goal's colour, the landmarks, the constants (0.1, 0.9, 0.1,
    0.1, 0.1, 0.9) and the adversary. The colour is (0.25, 0.75, 0.25) for landmark 0, and (0.25, 0.25, 0.75) for
    landmark 1.
    Reward: the agent earns minus its distance to the goal. The adversary earns the agent's distance to the goal, minus
    its own.
    Start: the agents are at rest, and each coordinate of each agent and landmark is uniform in [−1, 1]. The goal is a
    random landmark.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25) and ``continuous_actions`` (False).
    Source: keep-away in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_push_v3``. Bodies with the same centre do not push each other, where mpe2 gives
    NaN.
    """

    def __init__(self, num_worlds, *, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others)
        agents = [Agent("adversary_0", 8, adversary=True, solid=True), Agent("agent_0", 19, solid=True)]
        super().__init__(num_worlds, agents, [Landmark()] * 2, max_cycles, continuous_actions, goals=["goal"])

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out = self.begin_observation(ADVERSARY, start, stop)
        self.put_velocity(&out, ADVERSARY)
        self.put_landmarks(&out)
        self.put_others(&out)

        out = self.begin_observation(FIRST_GOOD, start, stop)
        self.put_velocity(&out, FIRST_GOOD)
        self.put_offset(&out, self.locate_goal(0, start, stop))
        self.put_constant(&out, 0.25)
        self.put_one_hot(&out, &self.goal[0, 0], 2, 0.75, 0.25)
        self.put_landmarks(&out)
        for landmark in range(2):  # their colours: green, then blue
            for channel in range(3):
                self.put_constant(&out, 0.9 if channel == landmark + 1 else 0.1)
        self.put_others(&out)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors goal = self.locate_goal(0, start, stop)
        cdef Vectors adversary = self.centre(ADVERSARY), agent = self.centre(FIRST_GOOD)
        for i in range(start, stop):  # operant: independent
            agent_distance = distance(agent, goal, i)
            self.rewards[ADVERSARY, i] = agent_distance - distance(adversary, goal, i)
            self.rewards[FIRST_GOOD, i] = -agent_distance


cdef class SimpleSpread(ParticleWorld):
    """``N`` agents spread out to cover ``N`` landmarks, without running into each other.

    Actions: ``agent_0`` and the others each have ``Discrete(5)``: stay, left, right, down and up. With
    ``continuous_actions`` an action is five values from 0 to 1, one for each move.
    Physics: the agents are discs of radius 0.15, which collide with each other. docs/environments/mpe/index.md has the
    equations.
    Observations: 6N values. They are the agent's velocity, its position, the relative positions of the landmarks and
    then of the other agents, and 2(N − 1) zeros.
    Reward: there are two costs. The shared cost is the sum, over the landmarks, of the distance to the nearest agent.
    An agent's local cost is the number of other agents that it overlaps. It earns −(1 − ``local_ratio``) × the shared
    cost − ``local_ratio`` × its local cost.
    Start: the agents are at rest, and each coordinate of each agent and landmark is uniform in [−1, 1]. They may
    overlap.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``N`` (3) is from 1 to 256. ``local_ratio`` (0.5) is from 0 to 1, and may differ between the
    environments of a batch. There are also ``max_cycles`` (25) and ``continuous_actions`` (False).
    Source: cooperative navigation in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v4 follows mpe2's ``simple_spread_v4``, which with these parameters is also its v3. Bodies with the same
    centre do not push each other, where mpe2 gives NaN.
    """

    cdef float[::1] local_ratio

    def __init__(self, num_worlds, *, N=3, local_ratio=0.5, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others, "N", "local_ratio")
        N = check_count(N, "N")
        check_local_ratio(local_ratio)
        agents = [Agent(f"agent_{k}", 6 * N, solid=True, radius=0.15) for k in range(N)]
        super().__init__(num_worlds, agents, [Landmark()] * N, max_cycles, continuous_actions)
        self.local_ratio = self.parameter("local_ratio", local_ratio, low=0, high=1)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out
        for agent in range(self.num_agents):
            out = self.begin_observation(agent, start, stop)
            self.put_velocity(&out, agent)
            self.put_position(&out)
            self.put_landmarks(&out)
            self.put_others(&out)
            for _ in range(2 * (self.num_agents - 1)):  # the others' messages, but they are silent
                self.put_constant(&out, 0)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const float* nearest
        for landmark in range(self.num_agents, self.num_bodies):
            nearest = self.least_squared_distance(self.centre(landmark), 0, self.num_agents, start, stop)
            for i in range(start, stop):  # operant: independent
                self.rewards[0, i] -= (ONE - self.local_ratio[self.parameter_row(i, start)]) * sqrt(nearest[i - start])
        self.share_reward(0, self.num_agents, start, stop)
        for agent in range(self.num_agents):
            for other in range(agent + 1, self.num_agents):
                for i in range(start, stop):  # operant: independent
                    local_ratio = self.local_ratio[self.parameter_row(i, start)]
                    penalty = local_ratio if self.touch(agent, other, i) else ZERO
                    self.rewards[agent, i] -= penalty
                    self.rewards[other, i] -= penalty
