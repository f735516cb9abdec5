"""The scenarios in which slow adversaries chase fast good agents around obstacles."""

from operant.engine.maths32 cimport exp, fabs, maximum, minimum, sqrt
from operant.mpe._world cimport Cursor, ParticleWorld, Vectors, offset, take_row

from operant.mpe._arguments import check_count, check_other_arguments
from operant.mpe._bodies import Agent, Landmark

cdef enum:
    LEADER = 0
    LEADER_WORDS = 4

cdef const float ZERO = 0
cdef const float ONE = 1
cdef const float TWO = 2
cdef const float EDGE_START = 0.9
cdef const float EDGE_SLOPE = 10
cdef const float FOOD_REWARD = 2
cdef const float FOOD_DISTANCE_COST = 0.05
cdef const float PREY_DISTANCE_COST = 0.1

OBSTACLE = Landmark("obstacle", solid=True, radius=0.2, start_range=0.9)
FOOD = Landmark("food", radius=0.03, start_range=0.9)
FOREST = Landmark("forest", radius=0.3, start_range=0.9)


cdef object make_adversary(name, observation_length, words=0):
    return Agent(name, observation_length, adversary=True, words=words, solid=True, radius=0.075, gain=3, speed_limit=1)


cdef object make_good_agent(name, observation_length, radius):
    return Agent(name, observation_length, solid=True, radius=radius, gain=4, speed_limit=1.3)


cdef inline float boundary_penalty(float coordinate) noexcept nogil:
    cdef float u = fabs(coordinate)
    cdef float near = maximum(EDGE_SLOPE * (u - EDGE_START), 0), far = minimum(exp(TWO * u - TWO), 10)
    return near if u < ONE else far


cdef class _Pursuit(ParticleWorld):
    """The rewards that both scenarios have. The adversaries are the first agents, and the rest are good."""

    cdef Py_ssize_t num_adversaries

    cdef void reward_catches(self, float worth, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Each touching pair costs its good agent ``worth``, and earns that for every adversary. Call it first."""
        for good in range(self.num_adversaries, self.num_agents):
            for adversary in range(self.num_adversaries):
                for i in range(start, stop):  # operant: independent
                    caught = worth if self.touch(adversary, good, i) else ZERO
                    self.rewards[0, i] += caught
                    self.rewards[good, i] -= caught
        self.share_reward(0, self.num_adversaries, start, stop)

    cdef void penalize_leaving(self, float weight, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for good in range(self.num_adversaries, self.num_agents):
            for i in range(start, stop):  # operant: independent
                x, y = self.position[good, 0, i], self.position[good, 1, i]
                self.rewards[good, i] -= weight * (boundary_penalty(x) + boundary_penalty(y))


cdef class SimpleTag(_Pursuit):
    """Slow adversaries chase fast good agents around obstacles.

    Actions: the agents are ``adversary_0`` and the other adversaries, then ``agent_0`` and the other good agents. Each
    has ``Discrete(5)``: stay, left, right, down and up. With ``continuous_actions`` an action is five values from 0 to
    1, one for each move.
    Physics: agents collide with each other and with the obstacles, whose radius is 0.2. An adversary has radius 0.075,
    gain 3 and a top speed of 1. A good agent has radius 0.05, gain 4 and a top speed of 1.3.
    docs/environments/mpe/index.md has the equations.
    Observations: the agent's velocity, its position, the relative positions of the obstacles and then of the other
    agents, and the velocities of the good agents other than itself. By default that is 16 values for an adversary and
    14 for a good agent.
    Reward: every adversary earns 10 for each pair of an adversary and a good agent that overlap. A good agent loses 10
    for each adversary that it overlaps. For straying, it also loses b(|x|) + b(|y|) at its position (x, y). Here b(u)
    is 0 below 0.9, 10(u − 0.9) from there to 1, and beyond that exp(2u − 2), up to at most 10.
    Start: the agents are at rest. Each coordinate is uniform in [−1, 1] for an agent, and in [−0.9, 0.9] for an
    obstacle. They may overlap.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``num_good`` (1) and ``num_adversaries`` (3) are from 1 to 256, and ``num_obstacles`` (2) from 0 to 256.
    There are also ``max_cycles`` (25) and ``continuous_actions`` (False).
    Source: predator-prey in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v4 follows mpe2's ``simple_tag_v4``, which with these parameters is also its v3. Bodies with the same
    centre do not push each other, where mpe2 gives NaN.
    """

    def __init__(self, num_worlds, *, num_good=1, num_adversaries=3, num_obstacles=2, max_cycles=25,
                 continuous_actions=False, **others):
        check_other_arguments(others, "num_good", "num_adversaries", "num_obstacles")
        num_good = check_count(num_good, "num_good")
        num_adversaries = check_count(num_adversaries, "num_adversaries")
        num_obstacles = check_count(num_obstacles, "num_obstacles", low=0)
        length = 2 + 2 * (num_adversaries + num_good + num_obstacles) + 2 * num_good
        agents = [make_adversary(f"adversary_{k}", length) for k in range(num_adversaries)]
        agents += [make_good_agent(f"agent_{k}", length - 2, 0.05) for k in range(num_good)]
        super().__init__(num_worlds, agents, [OBSTACLE] * num_obstacles, max_cycles, continuous_actions)
        self.num_adversaries = num_adversaries

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out
        for agent in range(self.num_agents):
            out = self.begin_observation(agent, start, stop)
            self.put_velocity(&out, agent)
            self.put_position(&out)
            self.put_landmarks(&out)
            self.put_others(&out)
            for good in range(self.num_adversaries, self.num_agents):
                if good != agent:
                    self.put_velocity(&out, good)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        self.reward_catches(10, start, stop)
        self.penalize_leaving(1, start, stop)


cdef class SimpleWorldComm(_Pursuit):
    """Adversaries chase good agents, who seek food and hide in forests. Their leader sees everyone, and can speak.

    Actions: the agents are ``leadadversary_0``, then ``adversary_0`` and the other adversaries, then ``agent_0`` and
    the other good agents. All but the leader have ``Discrete(5)``: stay, left, right, down and up. The leader has
    ``Discrete(20)``, where action a makes the move ``a % 5`` and says the word ``a // 5``, whose message is one-hot.
    With ``continuous_actions`` an action is five values from 0 to 1, one for each move, and the leader adds four for
    the message.
    Physics: agents collide with each other and with the obstacles. An adversary has radius 0.075, gain 3 and a top
    speed of 1. A good agent has radius 0.045, gain 4 and a top speed of 1.3. Obstacles have radius 0.2, food 0.03 and
    forests 0.3. docs/environments/mpe/index.md has the equations.
    Observations: each begins with the agent's velocity, its position, and the relative positions of the obstacles, the
    food, the forests and the other agents. An adversary or the leader then has the good agents' velocities, a flag for
    each forest, and the leader's message from this step, which is 34 values by default. A good agent has the flags and
    then the other good agents' velocities, which is 28. A flag is 1 if the agent overlaps that forest, and otherwise
    −1.
    Visibility: one agent sees another if both are in the same forest, or neither is in any. The leader sees everyone.
    The position and velocity of an unseen agent are given as zeros.
    Reward: every adversary earns 5 for each pair of an adversary and a good agent that overlap, and loses 0.1 × its own
    distance to the nearest good agent, seen or not. A good agent earns 2 for each piece of food that it overlaps, which
    is never used up. It loses 5 for each adversary that it overlaps, and 0.05 × its distance to the nearest food. For
    straying, it also loses 2b(|x|) + 2b(|y|) at its position (x, y). Here b(u) is 0 below 0.9, 10(u − 0.9) from there
    to 1, and beyond that exp(2u − 2), up to at most 10.
    Start: the agents are at rest, and the message is zeros. Each coordinate is uniform in [−1, 1] for an agent, and in
    [−0.9, 0.9] for the other bodies. They may overlap.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``num_good`` (2), ``num_adversaries`` (4, including the leader) and ``num_food`` (2) are from 1 to 256.
    ``num_obstacles`` (1) and ``num_forests`` (2) are from 0 to 256. There are also ``max_cycles`` (25) and
    ``continuous_actions`` (False).
    Source: the environments released with Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_world_comm_v3``. Bodies with the same centre do not push each other, where mpe2
    gives NaN.
    """

    cdef Py_ssize_t first_food, first_forest, num_forests
    # [agent, region, world]. The regions are the forests and then the open, which is for an agent in no forest.
    cdef int[:, :, ::1] in_region

    def __init__(self, num_worlds, *, num_good=2, num_adversaries=4, num_obstacles=1, num_food=2, num_forests=2,
                 max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others, "num_good", "num_adversaries", "num_obstacles", "num_food", "num_forests")
        num_good = check_count(num_good, "num_good")
        num_adversaries = check_count(num_adversaries, "num_adversaries")
        num_obstacles = check_count(num_obstacles, "num_obstacles", low=0)
        num_food = check_count(num_food, "num_food")
        num_forests = check_count(num_forests, "num_forests", low=0)
        landmarks = [OBSTACLE] * num_obstacles + [FOOD] * num_food + [FOREST] * num_forests
        length = 2 + 2 * (num_adversaries + num_good + len(landmarks)) + 2 * num_good + num_forests
        agents = [make_adversary("leadadversary_0", length + LEADER_WORDS, LEADER_WORDS)]
        agents += [make_adversary(f"adversary_{k}", length + LEADER_WORDS) for k in range(num_adversaries - 1)]
        agents += [make_good_agent(f"agent_{k}", length - 2, 0.045) for k in range(num_good)]
        super().__init__(num_worlds, agents, landmarks, max_cycles, continuous_actions)
        self.num_adversaries, self.num_forests = num_adversaries, num_forests
        self.first_food = self.num_agents + num_obstacles
        self.first_forest = self.first_food + num_food
        self.in_region = self.output("in_region", bool, (self.num_agents, num_forests + 1))

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out
        for agent in range(self.num_agents):
            self.find_regions(agent, start, stop)
        for agent in range(self.num_agents):
            out = self.begin_observation(agent, start, stop)
            self.put_velocity(&out, agent)
            self.put_position(&out)
            self.put_landmarks(&out)
            self.put_seen_others(&out)
            if agent < self.num_adversaries:
                self.put_seen_velocities(&out)
                self.put_forest_flags(&out)
                self.put_message(&out, LEADER)
            else:
                self.put_forest_flags(&out)
                self.put_seen_velocities(&out)

    cdef void find_regions(self, Py_ssize_t agent, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int* in_open = &self.in_region[agent, self.num_forests, 0]
        cdef int inside
        for i in range(start, stop):  # operant: independent
            in_open[i] = 1
        for forest in range(self.num_forests):
            for i in range(start, stop):  # operant: independent
                inside = self.touch(agent, self.first_forest + forest, i)
                self.in_region[agent, forest, i] = inside
                in_open[i] &= 1 - inside

    cdef const float* sees(self, Py_ssize_t agent, Py_ssize_t other, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Above zero where the two share a region, or the observer is the leader. It is written to scratch_row."""
        cdef float* seen = self.scratch_row(start)
        for i in range(start, stop):  # operant: independent
            seen[i - start] = ONE if agent == LEADER else ZERO
        if agent != LEADER:
            for region in range(self.num_forests + 1):
                for i in range(start, stop):  # operant: independent
                    seen[i - start] += <float>(self.in_region[agent, region, i] & self.in_region[other, region, i])
        return seen

    cdef void put_seen_others(self, Cursor* out) noexcept nogil:
        cdef Vectors observer = self.centre(out.agent), there
        cdef bint is_seen
        for other in range(self.num_agents):
            if other != out.agent:
                seen, there = self.sees(out.agent, other, out.start, out.stop), self.centre(other)
                x = take_row(&out.rest)
                y = take_row(&out.rest)
                for i in range(out.start, out.stop):  # operant: independent
                    dx, dy = offset(observer, there, i)
                    is_seen = seen[i - out.start] > ZERO
                    x[i], y[i] = (dx if is_seen else ZERO), (dy if is_seen else ZERO)

    cdef void put_seen_velocities(self, Cursor* out) noexcept nogil:
        cdef bint is_seen
        for good in range(self.num_adversaries, self.num_agents):
            if good != out.agent:
                seen = self.sees(out.agent, good, out.start, out.stop)
                x = take_row(&out.rest)
                y = take_row(&out.rest)
                for i in range(out.start, out.stop):  # operant: independent
                    vx, vy = self.velocity[good, 0, i], self.velocity[good, 1, i]
                    is_seen = seen[i - out.start] > ZERO
                    x[i], y[i] = (vx if is_seen else ZERO), (vy if is_seen else ZERO)

    cdef void put_forest_flags(self, Cursor* out) noexcept nogil:
        for forest in range(self.num_forests):
            row = take_row(&out.rest)
            for i in range(out.start, out.stop):  # operant: independent
                row[i] = ONE if self.in_region[out.agent, forest, i] else -ONE

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t first_good = self.num_adversaries
        cdef const float* nearest
        self.reward_catches(5, start, stop)
        self.penalize_leaving(2, start, stop)
        for adversary in range(self.num_adversaries):
            nearest = self.least_squared_distance(self.centre(adversary), first_good, self.num_agents, start, stop)
            for i in range(start, stop):  # operant: independent
                self.rewards[adversary, i] -= PREY_DISTANCE_COST * sqrt(nearest[i - start])
        for good in range(first_good, self.num_agents):
            nearest = self.least_squared_distance(self.centre(good), self.first_food, self.first_forest, start, stop)
            for i in range(start, stop):  # operant: independent
                self.rewards[good, i] -= FOOD_DISTANCE_COST * sqrt(nearest[i - start])
            for food in range(self.first_food, self.first_forest):
                for i in range(start, stop):  # operant: independent
                    self.rewards[good, i] += FOOD_REWARD if self.touch(good, food, i) else ZERO
