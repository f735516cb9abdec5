from operant.toy_text._draws cimport MAX_TILE
from operant.toy_text._tabular cimport Tabular

import numpy as np

from operant._utils.validation import Boolean, Choice, OrNone, Real
from operant.engine import ArgumentError, ConfigError
from operant.toy_text._drawing import draw_lake
from operant.toy_text._maps import NAMED_MAPS, draw_holes, has_path, map_with_holes, read_map
from operant.toy_text._rules import lake_model, read_reward_schedule


cdef class FrozenLake(Tabular):
    """Cross a frozen lake to the goal without falling into a hole, on ice that may send you sideways.

    Actions: 0 moves left, 1 down, 2 right and 3 up. A move off the edge stays put. On slippery ice the move goes
    as intended with probability ``success_rate``, and otherwise at a right angle to that, either way equally often.
    Observations: the cell, ``row * ncol + column``, with row 0 at the top. It is the field ``state``.
    ``info["prob"]`` is the probability of the entry of ``P`` that the step took, and 1 after a reset.
    Reward: by default 1 for reaching a goal, and otherwise 0.
    Start: on one of the map's ``S`` cells, each equally likely.
    Ending: terminated on a goal or in a hole; truncated after 100 steps, or 200 in ``FrozenLake8x8-v1``.
    Parameters: ``desc`` is a map of your own, such as ``["SFF", "FHG"]``, with up to 256 rows and 256 columns of ``S``
    (start), ``F`` (frozen), ``H`` (hole) and ``G`` (goal). Without it, ``map_name`` picks ``"4x4"`` (SFFF, FHFH, FFFH,
    HFFG) or ``"8x8"`` (SFFFFFFF, FFFFFFFF, FFFHFFFF, FFFFFHFF, FFFHFFFF, FHHFFFHF, FHFFHFHF, FFFHFFFG).
    ``is_slippery`` is True and ``success_rate`` 1/3 by default. ``reward_schedule``, by default (1, 0, 0), pays for a
    step that ends on a goal, in a hole and anywhere else. All worlds of a batch share these, and they are fixed.
    Randomness: if ``desc`` and ``map_name`` are both None, one 8 by 8 map is drawn when the batch is built, whatever
    the seed. It leads from the top left to the bottom right, and each other cell is a hole with probability 0.2,
    given that a path exists. Copies, pickles and snapshots carry it along in the parameter ``holes``, whose bit k is
    set if cell k is a hole. To build that lake again, pass its ``desc``.
    Attributes: ``env.unwrapped.P[state][action]`` lists (probability, next state, reward, terminated): on slippery ice
    for the directions ``action - 1``, ``action`` and ``action + 1``, modulo 4. On a goal or in a hole it has only
    (1, state, 0, True). ``initial_state_distrib`` has the starting probabilities, ``desc`` the map as an array of
    bytes, and ``nrow`` and ``ncol`` its size. All are read-only; ``copy.deepcopy`` gives copies to edit.
    Source: the rules of Gymnasium's FrozenLake-v1 and FrozenLake8x8-v1.
    Versions: v1 follows Gymnasium's v1.
    """

    cdef object letters, settings

    # A copy is built again from the arguments, which say nothing of a random map. So its tables are those of a lake
    # without holes, and the holes are a parameter, which snapshots restore.
    cdef bint is_random
    cdef long long[::1] holes
    cdef long long modelled_holes  # those that `letters` and `model` show
    cdef float hole_reward

    def __init__(self, num_worlds, desc=None, map_name="4x4", is_slippery=True, success_rate=1.0 / 3.0,
                 reward_schedule=(1, 0, 0)):
        map_name = OrNone(Choice(NAMED_MAPS, exact=True)).check(map_name, "map_name", ConfigError)
        is_slippery = Boolean().check(is_slippery, "is_slippery", ConfigError)
        success_rate = Real(0, 1).check(success_rate, "success_rate", ConfigError)
        reward_schedule = read_reward_schedule(reward_schedule)
        self.is_random = desc is None and map_name is None
        if self.is_random:
            self.letters = map_with_holes(0)
        else:
            self.letters = read_map(NAMED_MAPS[map_name] if desc is None else desc)
        self.settings = is_slippery, success_rate, reward_schedule
        super().__init__(num_worlds, lake_model(self.letters, *self.settings), max_episode_steps=100)
        if self.is_random:
            self.holes = self.parameter("holes", draw_holes(np.random.default_rng()), np.longlong, low=0)
            self.hole_reward = reward_schedule[1]
        self.declare_rules({"random map": self.is_random})
        self.expose("desc", "nrow", "ncol")

    def check_params(self, **params):
        if not self.is_random:
            return
        holes = params["holes"]
        if (holes != holes[0]).any():
            world = np.argmax(holes != holes[0])
            raise ArgumentError(f"the worlds of a batch share one map, but world {world} has other holes than world 0")
        if not has_path(int(holes[0])):
            raise ArgumentError(f"holes must leave a path from the start to the goal, but {holes[0]:#x} leaves none")

    cdef void follow_holes(self):
        if self.is_random and self.holes[0] != self.modelled_holes:
            self.letters = map_with_holes(self.holes[0])
            self.model = lake_model(self.letters, *self.settings)
            self.modelled_holes = self.holes[0]

    cdef object current_model(self):
        self.follow_holes()
        return self.model

    @property
    def desc(self):
        """The map, as a read-only array of one-byte letters with shape (nrow, ncol)."""
        self.follow_holes()
        return self.letters

    @property
    def nrow(self):
        return self.letters.shape[0]

    @property
    def ncol(self):
        return self.letters.shape[1]

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.is_random:
            self.step_among_holes(start, stop)
        else:
            Tabular.step(self, start, stop)

    cdef void step_among_holes(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef int[MAX_TILE] origins
        cdef int origin, cell, was_in_hole, falls
        cdef float reward, hole_reward = self.hole_reward
        cdef double prob
        for i in range(start, stop):  # operant: independent
            origins[i - start] = self.current[i]
        Tabular.step(self, start, stop)
        for i in range(start, stop):  # operant: independent
            origin, cell, reward, prob = origins[i - start], self.current[i], self.reward[i], self.prob[i]
            was_in_hole, falls = self.holes[i] >> origin & 1, self.holes[i] >> cell & 1
            reward = hole_reward if falls else reward
            self.current[i] = origin if was_in_hole else cell
            self.reward[i] = 0 if was_in_hole else reward
            self.prob[i] = 1 if was_in_hole else prob
            self.terminated[i] |= was_in_hole | falls

    def render(self, i):
        return draw_lake(self.desc, int(self.view("state")[i]))
