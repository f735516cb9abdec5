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
    that word one-hot. With ``continuous_actions`` an action is the message itself, as four values from 0 to 1. A
    message affects the observations and rewards of the same step, and the next one replaces it.
    Observations: Eve has Alice's message (4 values). Bob has the key and then Alice's message (8). Alice has the secret
    and then the key (8).
    Reward: an agent's error is the squared distance from its message to the secret, or 0 if the message is all zeros.
    Eve earns minus her error. Alice and Bob each earn Eve's error minus Bob's.
    Start: the secret and the key are each drawn from (1, 0, 0, 0) and (0, 1, 0, 0), and stay the same for the episode.
    The messages are zeros.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25) and ``continuous_actions`` (False).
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

    Actions: ``agent_0`` and ``agent_1`` each have ``Discrete(50)``. Action a makes the move ``a % 5`` (stay, left,
    right, down or up) and says the word ``a // 5``, whose message is one-hot. With ``continuous_actions`` an action is
    15 values from 0 to 1: five for the moves, and then the message. Nothing collides. docs/environments/mpe/index.md
    describes the physics.
    Observations: 21 values. They are the agent's velocity, the relative positions of the landmarks, the colour of the
    landmark that the other should reach, and the other's message from this step. The colour of landmark k is three
    values, with 0.75 at index k and 0.25 elsewhere.
    Reward: an agent's cost is the distance from the other agent to the landmark that it should reach. It earns
    −``local_ratio`` × its own cost − (1 − ``local_ratio``) × the mean of the two costs.
    Start: the agents are at rest, and each coordinate of each agent and landmark is uniform in [−1, 1]. The messages
    are zeros. Each goal is a random landmark, so both may be the same.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``local_ratio`` (0.5) is from 0 to 1, and may differ between the environments of a batch. There are also
    ``max_cycles`` (25) and ``continuous_actions`` (False).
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
    ``listener_0`` has ``Discrete(5)``: stay, left, right, down and up. With ``continuous_actions`` the speaker gives
    the message itself as three values from 0 to 1, and the listener gives five, one for each move. Nothing collides.
    docs/environments/mpe/index.md describes the physics.
    Observations: the speaker has the goal's colour. For landmark k that is three values, with 0.65 at index k and 0.15
    elsewhere. The listener has 11 values: its velocity, the relative positions of the landmarks, and the message from
    this step.
    Reward: both earn minus the squared distance from the listener to the goal.
    Start: the agents are at rest, and each coordinate of each agent and landmark is uniform in [−1, 1]. The message is
    zeros, and the goal is a random landmark.
    Ending: truncated after ``max_cycles`` steps, and never terminated.
    Parameters: ``max_cycles`` (25) and ``continuous_actions`` (False).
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
