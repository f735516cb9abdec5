from operant.engine.random cimport draw_bits
from operant.toy_text._draws cimport MAX_TILE, to_level
from operant.toy_text._tabular cimport Tabular

import numpy as np

from operant._utils.validation import Boolean, Integer, Real, check_elements
from operant.engine import ArgumentError, Attribute, ConfigError
from operant.engine.arguments import real_array
from operant.toy_text._drawing import draw_taxi
from operant.toy_text._model import thresholds
from operant.toy_text._rules import taxi_model

cdef enum:
    NUM_ACTIONS = 6
    STATES_PER_CELL = 20
    FIRST_ABOARD = 16  # among a cell's states, the passenger is aboard from this one on


cdef class Taxi(Tabular):
    """Drive a taxi to a passenger, pick them up, and drop them off at their destination.

    Grid: it has 5 rows and 5 columns, with row 0 at the top, and a cell is numbered ``5 * row + column``. There are
    walls to the right of the cells 1, 6, 15, 17, 20 and 22. The stops 0 to 3 (red, green, yellow and blue) are the
    cells 0, 4, 20 and 23.
    Actions: 0 drives down, 1 up, 2 right and 3 left, unless a wall or the edge is in the way. 4 picks up, which
    succeeds on the cell where the passenger waits. 5 drops off, which succeeds at any stop with the passenger aboard,
    who then waits there. ``info["action_mask"]`` has six int8 values, with 1 for each move that is not blocked and for
    a pick-up or drop-off that would succeed. The other actions are allowed too.
    Observations: ``20 * cell + 4 * passenger + destination``, which is the field ``state``. ``destination`` is a stop,
    and ``passenger`` is a stop or 4 when aboard. ``info["prob"]`` is the probability of the transition that was taken,
    and 1 after a reset.
    Reward: 20 for the delivery, -10 for a pick-up or drop-off that fails, and -1 for any other step.
    Start: the taxi is on any cell, and the passenger waits at a stop other than the destination. All 300 such states
    are equally likely.
    Ending: terminated by the delivery, and truncated after 200 steps.
    Parameters: with ``is_rainy`` (False), a move goes ahead with ``rainy_probability`` (0.8), and otherwise to the
    driver's left or right, equally often. If the way ahead is blocked, the taxi stays put. With ``fickle_passenger``
    (False), the destination changes to one of the other three stops with ``fickle_probability`` (0.3). That happens the
    first time that the taxi changes cell with the passenger aboard. All environments of a batch share these four
    arguments.
    Fields: with a fickle passenger, ``fickle_shift`` holds what will be added to the destination, modulo 4.
    Attributes: ``env.unwrapped.P[state][action]`` lists (probability, next state, reward, terminated). For a move in
    the rain, the entries are ahead, left and right. Neither it nor ``info["prob"]`` includes a change of destination.
    ``initial_state_distrib`` has the starting probabilities. Both are read-only, and ``copy.deepcopy`` gives copies to
    edit. ``encode(taxi_row, taxi_col, pass_loc, dest_idx)`` gives a state, and ``decode(state)`` gives those four.
    Both take integers or arrays.
    Source: Dietterich (2000), with the rules of Gymnasium's Taxi-v4.
    Versions: v4 follows Gymnasium's v4.
    """

    cdef signed char[:, ::1] mask
    cdef const unsigned char[::1] allowed  # [state], with a bit for each action
    cdef bint is_fickle
    cdef int[::1] fickle_shift
    cdef const long long[::1] shift_thresholds

    def __init__(self, num_worlds, is_rainy=False, rainy_probability=0.8, fickle_passenger=False,
                 fickle_probability=0.3):
        is_rainy = Boolean().check(is_rainy, "is_rainy", ConfigError)
        rainy_probability = Real(0, 1).check(rainy_probability, "rainy_probability", ConfigError)
        fickle_passenger = Boolean().check(fickle_passenger, "fickle_passenger", ConfigError)
        fickle_probability = Real(0, 1).check(fickle_probability, "fickle_probability", ConfigError)
        model = taxi_model(is_rainy, rainy_probability)
        super().__init__(num_worlds, model, max_episode_steps=200)
        # The mask marks just those actions that change the state when they go as intended.
        changes = model.next_state[:, :, 0] != np.arange(len(model.next_state))[:, None]
        self.allowed = self.table("allowed", np.packbits(changes, axis=1, bitorder="little").ravel())
        self.mask = self.action_mask()
        self.is_fickle = fickle_passenger and fickle_probability > 0
        if self.is_fickle:
            self.fickle_shift = self.state("fickle_shift", np.intc, low=0, high=3)
            chances = [1 - fickle_probability] + 3 * [fickle_probability / 3]
            self.shift_thresholds = self.table("shift_thresholds", thresholds(chances), np.longlong)
        self.expose("encode", "decode", locs=Attribute.constant(((0, 0), (0, 4), (4, 0), (4, 3))),
                    max_row=Attribute.constant(4), max_col=Attribute.constant(4))

    def encode(self, taxi_row, taxi_col, pass_loc, dest_idx):
        """The state with the taxi in this row and column, and this passenger and destination."""
        cell = 5 * checked(taxi_row, "taxi_row", 4) + checked(taxi_col, "taxi_col", 4)
        return 20 * cell + 4 * checked(pass_loc, "pass_loc", 4) + checked(dest_idx, "dest_idx", 3)

    def decode(self, state):
        """The taxi's row and column, the passenger and the destination."""
        state = checked(state, "state", 499)
        return state // 100, state // 20 % 5, state // 4 % 5, state % 4

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        cdef long long level
        cdef int shift = 0
        Tabular.reset(self, i)
        if self.is_fickle:
            level = to_level(draw_bits(self.stream(i)))
            for k in range(3):
                shift += level >= self.shift_thresholds[k]
            self.fickle_shift[i] = shift

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef unsigned int[MAX_TILE] origins
        cdef unsigned int origin, state, shift, moved, aboard
        if not self.is_fickle:
            Tabular.step(self, start, stop)
            return
        for i in range(start, stop):  # operant: independent
            origins[i - start] = self.current[i]
        Tabular.step(self, start, stop)
        for i in range(start, stop):  # operant: independent
            origin, state = origins[i - start], self.current[i]
            moved = origin // STATES_PER_CELL != state // STATES_PER_CELL
            aboard = state % STATES_PER_CELL >= FIRST_ABOARD
            shift = self.fickle_shift[i] * (moved & aboard)
            self.current[i] = (state & ~3) | ((state + shift) & 3)  # the destination is the lowest two bits
            self.fickle_shift[i] -= shift

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef unsigned char[MAX_TILE] allowed
        cdef int action
        for i in range(start, stop):  # operant: independent
            allowed[i - start] = self.allowed[self.current[i]]
        for i in range(start, stop):  # operant: independent
            for action in range(NUM_ACTIONS):
                self.mask[action, i] = allowed[i - start] >> action & 1

    def render(self, i):
        return draw_taxi(*self.decode(self.view("state")[i]))


cdef object checked(values, str name, high):
    """An integer from 0 to ``high``, or an array of them."""
    if np.isscalar(values):
        return Integer(0, high).check(values, name, ArgumentError)
    array = real_array(values, name)
    if array.dtype.kind not in "iu":
        raise ArgumentError(f"{name} must hold integers, but has dtype {array.dtype}")
    check_elements((array >= 0) & (array <= high), array, name, f"from 0 to {high}", ArgumentError)
    return array.astype(np.int64)
