"""The scenarios in which one agent knows what another needs to be told."""

from operant.mpe._world cimport Cursor, ParticleWorld, Vectors, distance, squared_distance

import numpy as np

from operant.mpe._arguments import check_local_ratio, check_other_arguments
from operant.mpe._bodies import Agent, Landmark
from operant.mpe._drawing import draw_crypto

cdef enum:
    EVE = 0
    BOB = 1
    ALICE = 2
    CRYPTO_WORDS = 4

cdef enum:
    SPEAKER = 0
    LISTENER = 1

cdef const float ZERO = 0
cdef const float HALF = 0.5
cdef const float ONE = 1


cdef class SimpleCrypto(ParticleWorld):
    """Alice must get a secret to Bob, with whom she shares a key, while Eve listens in. Nobody moves.

    Actions: ``eve_0``, ``bob_0`` and ``alice_0`` each say one of four words, as ``Discrete(4)``, and the message is
    that word one-hot. With ``continuous_actions`` each has four values, which are clipped to [0, 1] and are the
    message. It shows in the observations and rewards of the same step, and the next replaces it.
    Observations: Eve has Alice's message (4 values). Bob has the key, then Alice's message (8). Alice has the secret,
    then the key (8). ``state()`` joins all three.
    Reward: an agent's error is the squared distance from its message to the secret, or 0 if the message is all zeros.
    Eve earns minus her error. Alice and Bob each earn Eve's error minus Bob's.
    Start: the secret and the key are each (1, 0, 0, 0) or (0, 1, 0, 0), independently and with equal chances, and
    stay for the episode. The messages are zeros.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25), ``continuous_actions`` (False).
    Source: covert communication in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_crypto_v3``.
    """

    cdef int[::1] secret, key  # the place of the 1

    def __init__(self, num_worlds, *, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others)
        agents = [
            Agent("eve_0", 4, adversary=True, moves=False, words=CRYPTO_WORDS),
            Agent("bob_0", 8, moves=False, words=CRYPTO_WORDS),
            Agent("alice_0", 8, moves=False, words=CRYPTO_WORDS),
        ]
        super().__init__(num_worlds, agents, [], max_cycles, continuous_actions)
        self.secret = self.state("secret", np.intc, low=0, high=1)
        self.key = self.state("key", np.intc, low=0, high=1)

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        ParticleWorld.reset(self, i)
        self.secret[i] = self.integer(i, 0, 2)
        self.key[i] = self.integer(i, 0, 2)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out = self.begin_observation(EVE, start, stop)
        self.put_message(&out, ALICE)

        out = self.begin_observation(BOB, start, stop)
        self.put_one_hot(&out, &self.key[0], CRYPTO_WORDS, 1, 0)
        self.put_message(&out, ALICE)

        out = self.begin_observation(ALICE, start, stop)
        self.put_one_hot(&out, &self.secret[0], CRYPTO_WORDS, 1, 0)
        self.put_one_hot(&out, &self.key[0], CRYPTO_WORDS, 1, 0)

    cdef inline float error(self, Py_ssize_t agent, Py_ssize_t i) noexcept nogil:
        cdef float total = 0, squares = 0
        cdef int word
        for word in range(CRYPTO_WORDS):
            said = self.message[agent, word, i]
            miss = said - (ONE if self.secret[i] == word else ZERO)
            total += said
            squares += miss * miss
        return squares if total > ZERO else ZERO  # no value of a message is negative

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        for i in range(start, stop):  # operant: independent
            eve_error, bob_error = self.error(EVE, i), self.error(BOB, i)
            self.rewards[EVE, i] = -eve_error
            self.rewards[BOB, i] = self.rewards[ALICE, i] = eve_error - bob_error

    def render(self, i):
        return draw_crypto(self.agents, self.view("message")[i].tolist(), self.view("secret")[i], self.view("key")[i])


cdef class SimpleReference(ParticleWorld):
    """Each of two agents knows which of three landmarks the other should reach, and has to tell it.

    Actions: ``agent_0`` and ``agent_1`` each have ``Discrete(50)``. Action a makes move a mod 5 (stay, left, right,
    down, up) and says word ⌊a / 5⌋ of ten, whose message is one-hot. With ``continuous_actions`` each has 15 values,
    which are clipped to [0, 1]: a₀ to a₄ give the direction (a₂ − a₁, a₄ − a₃), and the other ten are the message.
    A step adds 0.1 × the old velocity to the position, and the velocity becomes 0.75 × itself + 0.5 × the direction.
    There are no walls or collisions.
    Observations: 21 values: the agent's velocity (x, y), the landmarks' positions minus its own, the colour of its
    goal, and the other's message of this step. Landmark k's colour is three values, 0.75 in place k and 0.25 in the
    others. ``state()`` joins both observations.
    Reward: an agent's cost is the distance from its goal to the other agent. It earns
    −``local_ratio`` × its own cost − (1 − ``local_ratio``) × the mean of the two costs.
    Start: at rest, with each coordinate of each body uniform in [−1, 1], and messages of zeros. Each agent's goal is
    any landmark with equal chances, so both may have the same.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``local_ratio`` (0.5, from 0 to 1, and may differ by world), ``max_cycles`` (25),
    ``continuous_actions`` (False).
    Source: Mordatch and Abbeel (2017), with the rules of mpe2 1.2.
    Versions: v3 follows mpe2's ``simple_reference_v3``.
    """

    cdef float[::1] local_ratio

    def __init__(self, num_worlds, *, local_ratio=0.5, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others, "local_ratio")
        check_local_ratio(local_ratio)
        agents = [Agent(f"agent_{k}", 21, words=10) for k in range(2)]
        goals = ["goal for agent_1", "goal for agent_0"]  # each agent knows the one that is for the other
        super().__init__(num_worlds, agents, [Landmark()] * 3, max_cycles, continuous_actions, goals)
        self.local_ratio = self.parameter("local_ratio", local_ratio, low=0, high=1)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out
        for agent in range(2):
            out = self.begin_observation(agent, start, stop)
            self.put_velocity(&out, agent)
            self.put_landmarks(&out)
            self.put_one_hot(&out, &self.goal[agent, 0], 3, 0.75, 0.25)
            self.put_message(&out, 1 - agent)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors goal_0 = self.locate_goal(0, start, stop), goal_1 = self.locate_goal(1, start, stop)
        cdef Vectors agent_0 = self.centre(0), agent_1 = self.centre(1)
        for i in range(start, stop):  # operant: independent
            local_ratio = self.local_ratio[self.parameter_row(i, start)]
            cost_0, cost_1 = distance(agent_1, goal_0, i), distance(agent_0, goal_1, i)
            shared = (ONE - local_ratio) * HALF * (cost_0 + cost_1)
            self.rewards[0, i] = -local_ratio * cost_0 - shared
            self.rewards[1, i] = -local_ratio * cost_1 - shared


cdef class SimpleSpeakerListener(ParticleWorld):
    """A speaker, who cannot move, tells a listener, who cannot speak, which of three landmarks is the goal.

    Actions: ``speaker_0`` says one of three words, as ``Discrete(3)``, and the message is that word one-hot.
    ``listener_0`` has ``Discrete(5)``: stay, left, right, down, up. With ``continuous_actions`` all values are clipped
    to [0, 1]. The speaker's three are the message, and the listener's a₀ to a₄ give the direction (a₂ − a₁, a₄ − a₃).
    A step adds 0.1 × the old velocity to the position, and the velocity becomes 0.75 × itself + 0.5 × the direction.
    There are no walls or collisions.
    Observations: the speaker has the goal's colour, which for landmark k is three values, 0.65 in place k and 0.15 in
    the others. The listener has 11 values: its velocity (x, y), the landmarks' positions minus its own, and the
    message of this step. ``state()`` joins both observations.
    Reward: both earn minus the squared distance from the listener to the goal.
    Start: at rest, with each coordinate of each body uniform in [−1, 1], and a message of zeros. Every landmark is as
    likely to be the goal.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25), ``continuous_actions`` (False).
    Source: cooperative communication in Lowe et al. (2017), with the rules of mpe2 1.2.
    Versions: v4 follows mpe2's ``simple_speaker_listener_v4``.
    """

    def __init__(self, num_worlds, *, max_cycles=25, continuous_actions=False, **others):
        check_other_arguments(others)
        agents = [Agent("speaker_0", 3, moves=False, words=3), Agent("listener_0", 11)]
        super().__init__(num_worlds, agents, [Landmark()] * 3, max_cycles, continuous_actions, goals=["goal"])

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Cursor out = self.begin_observation(SPEAKER, start, stop)
        self.put_one_hot(&out, &self.goal[0, 0], 3, 0.65, 0.15)

        out = self.begin_observation(LISTENER, start, stop)
        self.put_velocity(&out, LISTENER)
        self.put_landmarks(&out)
        self.put_message(&out, SPEAKER)

    cdef void give_rewards(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Vectors goal = self.locate_goal(0, start, stop), listener = self.centre(LISTENER)
        for i in range(start, stop):  # operant: independent
            self.rewards[SPEAKER, i] = self.rewards[LISTENER, i] = -squared_distance(listener, goal, i)
