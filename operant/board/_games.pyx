"""Two players take turns to place a piece, and the first with a line wins.

Each player's pieces are one word, in which a cell is the bit ``row * columns + column``.
"""

from libc.stdint cimport int8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from operant.engine.kernel cimport Kernel

import numpy as np
from gymnasium.spaces import Discrete

from operant.board._cells import board_attribute
from operant.board._drawing import draw_connect_four, draw_tic_tac_toe
from operant.engine import ArgumentError, ConfigError

# Compilers vectorize the plain loop over cells only for some CPUs, so this names the vector type.
cdef extern from * nogil:
    """
    typedef uint16_t eight_cells __attribute__((vector_size(16), aligned(2), may_alias));
    typedef uint16_t sixteen_cells __attribute__((vector_size(32), aligned(2), may_alias));

    /* A cell's two planes are the two bytes of one lane. */
    #define WRITE_CELLS(name, type, ...) \\
        static inline void name(uint16_t first, uint16_t second, int8_t *first_sees, int8_t *second_sees) { \\
            const type bits = {__VA_ARGS__}; \\
            type is_first = (type)((bits & first) == bits), is_second = (type)((bits & second) == bits); \\
            *(type *)first_sees = (is_first & 1) | (is_second & 256); \\
            *(type *)second_sees = (is_second & 1) | (is_first & 256); \\
        }
    WRITE_CELLS(write_eight, eight_cells, 1, 2, 4, 8, 16, 32, 64, 128)
    WRITE_CELLS(write_sixteen, sixteen_cells, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384,
                32768)
    """
    void write_eight(uint16_t first, uint16_t second, int8_t* first_sees, int8_t* second_sees) noexcept
    void write_sixteen(uint16_t first, uint16_t second, int8_t* first_sees, int8_t* second_sees) noexcept

cdef struct Rules:
    int columns, line
    uint64_t board          # every cell
    uint64_t supported      # the cells that need no piece below them
    uint64_t first_choice   # the cells that action 0 may fill; action k has those k places further
    int strides[4]          # from one cell of a line to the next, in each direction
    uint64_t starts[4]      # the cells from which such a line stays on the board


cdef inline bint has_line(uint64_t pieces, const Rules* rules) noexcept nogil:
    """Two pairs make a line of four, and two that overlap make a line of three."""
    cdef uint64_t pairs, lines = 0
    for k in range(4):
        pairs = pieces & pieces >> rules.strides[k]
        lines |= pairs & pairs >> (rules.line - 2) * rules.strides[k] & rules.starts[k]
    return lines != 0


# What `observe` reads and writes, by agent. A game gives its sizes as constants, and covers its cells and its actions
# with stretches that may overlap. Each stretch is then a few instructions.
cdef struct Views:
    Py_ssize_t cells, actions
    const uint64_t* pieces[2]
    const int* to_play
    int8_t* planes[2]
    int8_t* masks[2]
    int8_t* legal


cdef inline void write_planes(const Views* views, Py_ssize_t i, Py_ssize_t at, Py_ssize_t count) noexcept nogil:
    """For 8 or 16 cells."""
    cdef uint16_t first = views.pieces[0][i] >> at, second = views.pieces[1][i] >> at
    cdef Py_ssize_t place = 2 * (i * views.cells + at)
    if count == 16:
        write_sixteen(first, second, views.planes[0] + place, views.planes[1] + place)
    else:
        write_eight(first, second, views.planes[0] + place, views.planes[1] + place)


cdef inline void write_masks(const Views* views, Py_ssize_t i, Py_ssize_t at) noexcept nogil:
    """For 4 actions. One is legal if the cell of its number is empty."""
    cdef uint32_t empty = ~(views.pieces[0][i] | views.pieces[1][i]) >> at & 15
    cdef uint32_t flags = empty * 0x00204081 & 0x01010101  # a byte for each bit
    cdef uint32_t second = flags * views.to_play[i], first = flags - second
    memcpy(views.masks[0] + i * views.actions + at, &first, 4)
    memcpy(views.masks[1] + i * views.actions + at, &second, 4)
    memcpy(views.legal + 2 * i * views.actions + at, &first, 4)
    memcpy(views.legal + (2 * i + 1) * views.actions + at, &second, 4)


cdef class LineGame(Kernel):
    cdef Rules rules
    cdef uint64_t[:, ::1] pieces  # [agent, world]
    cdef int[::1] to_play, truncated
    cdef int[:, ::1] action  # [agent, world]
    cdef int8_t[:, :, :, ::1] first_planes, second_planes  # [world, row, column, plane]
    cdef int8_t[:, :, ::1] legal  # [world, agent, action]
    cdef int8_t[:, ::1] first_mask, second_mask  # the same by agent, from which observations are copied faster

    render_fps = 2

    def __init__(self, num_worlds, agents, rows, columns, line, gravity, /):
        def cells(chosen):
            return sum([1 << bit for bit, cell in enumerate(np.ndindex(rows, columns)) if chosen(*cell)])

        if len(set(agents)) != 2 or line not in (3, 4) or not (line <= rows <= 7 and line <= columns <= 7):
            raise ConfigError(f"a game needs two agents, a line of 3 or 4, and sides from that up to 7, but has "
                              f"{agents!r:.80}, a line of {line} and {rows}×{columns} cells")
        super().__init__(num_worlds, dict.fromkeys(agents, Discrete(columns if gravity else rows * columns)))
        self.rules.columns, self.rules.line = columns, line
        self.rules.board = (1 << rows * columns) - 1
        self.rules.supported = cells(lambda row, column: row == rows - 1 or not gravity)
        self.rules.first_choice = cells(lambda row, column: column == 0) if gravity else 1
        for k, (down, right) in enumerate([(0, 1), (1, -1), (1, 0), (1, 1)]):
            self.rules.strides[k] = down * columns + right
            self.rules.starts[k] = cells(lambda row, column: 0 <= column + right * (line - 1) < columns)

        self.pieces = self.state("pieces", np.uint64, 2, low=0, high=self.rules.board, on_set=self._check_pieces)
        self.to_play, self.truncated, self.action = self.turns(), self.truncations(), self.actions()
        self.legal = self.action_mask(pettingzoo_info=False, world_major=True)
        self.first_mask, self.second_mask = [
            self.output(f"mask_{k}", np.int8, self.legal.shape[2], low=0, high=1, world_major=True) for k in range(2)
        ]
        self.first_planes, self.second_planes = [
            self.output(f"planes_{k}", np.int8, (rows, columns, 2), low=0, high=1, world_major=True) for k in range(2)
        ]
        for k, agent in enumerate(agents):
            self.observes({"observation": f"planes_{k}", "action_mask": f"mask_{k}"}, agent=agent)
        self.global_state("planes_0", "to_play")
        self.expose(board=board_attribute(rows * columns))

    def _check_pieces(self, chosen):
        first, second = np.asarray(self.pieces)[:, :self.num_worlds]
        filled = first | second
        floating = filled & ~(filled >> np.uint64(self.rules.columns) | np.uint64(self.rules.supported))
        for faults, problem in (first & second, "both players on one cell"), (floating, "a piece above an empty cell"):
            if (faults[chosen] != 0).any():
                raise ArgumentError(f"pieces must be a position, but world {np.argmax(chosen & (faults != 0))} "
                                    f"has {problem}")

    cdef void reset(self, Py_ssize_t i) noexcept nogil:
        self.pieces[0, i], self.pieces[1, i], self.to_play[i] = 0, 0, 0

    cdef void step(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Rules rules = self.rules
        cdef uint64_t first, second, filled, move
        cdef int mover, action, illegal, won, mover_earns
        for i in range(start, stop):
            mover, first, second = self.to_play[i], self.pieces[0, i], self.pieces[1, i]
            first_action, second_action = self.action[0, i], self.action[1, i]
            action, filled = second_action if mover else first_action, first | second
            move = ~filled & (filled >> rules.columns | rules.supported) & rules.first_choice << action
            first, second = first | (0 if mover else move), second | (move if mover else 0)
            illegal = move == 0
            won = has_line(second if mover else first, &rules) & (move != 0)
            mover_earns = won - illegal
            self.pieces[0, i], self.pieces[1, i], self.to_play[i] = first, second, 0 if illegal else 1 - mover
            self.rewards[0, i], self.rewards[1, i] = -won if mover else mover_earns, mover_earns if mover else -won
            self.terminated[i], self.truncated[i] = won | illegal | (first | second == rules.board), illegal

    cdef inline Views views(self, Py_ssize_t cells, Py_ssize_t actions) noexcept nogil:
        cdef Views views
        views.cells, views.actions, views.to_play, views.legal = cells, actions, &self.to_play[0], &self.legal[0, 0, 0]
        views.pieces[0], views.pieces[1] = &self.pieces[0, 0], &self.pieces[1, 0]
        views.planes[0], views.planes[1] = &self.first_planes[0, 0, 0, 0], &self.second_planes[0, 0, 0, 0]
        views.masks[0], views.masks[1] = &self.first_mask[0, 0], &self.second_mask[0, 0]
        return views


cdef class ConnectFour(LineGame):
    """Two players drop pieces into a grid of 6 rows and 7 columns, and four in a line wins.

    Actions: ``player_0`` and ``player_1`` take turns to choose a column. A column is legal if it is not full.
    Observations: a Dict of int8 arrays. ``observation`` has the shape (6, 7, 2), with row 0 at the top, the player's
    own pieces in plane 0 and the opponent's in plane 1. ``action_mask`` marks the legal columns for the player whose
    turn it is, and is all zeros for the other. ``state()`` gives ``player_0``'s planes, flattened, and then whose turn
    it is.
    Reward: 1 for the winner and -1 for the loser. An illegal move costs its player 1, and pays the other nothing.
    Start: the grid is empty, and ``player_0`` moves first.
    Ending: terminated by a line or a full grid. An illegal move both terminates and truncates. There is no time limit.
    Parameters: none.
    Fields: ``pieces`` has a 64-bit integer for each player, in which the bit ``7 * row + column`` is set for each of
    their pieces. ``to_play`` is 0 or 1.
    Source: the rules and interface of PettingZoo's ``connect_four_v3``.
    Versions: v3 follows PettingZoo 1.28.
    """

    def __init__(self, num_worlds):
        super().__init__(num_worlds, ["player_0", "player_1"], 6, 7, 4, True)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Views views = self.views(42, 7)
        for i in range(start, stop):
            write_planes(&views, i, 0, 16)
            write_planes(&views, i, 16, 16)
            write_planes(&views, i, 26, 16)
            write_masks(&views, i, 0)
            write_masks(&views, i, 3)

    def render(self, i):
        return draw_connect_four(self.view("pieces")[i].tolist())


cdef class TicTacToe(LineGame):
    """Two players mark the cells of a 3×3 grid, and three in a line wins.

    Actions: ``player_1`` and ``player_2`` take turns to choose a cell, as ``3 * row + column``. A cell is legal if it
    is empty.
    Observations: a Dict of int8 arrays. ``observation`` has the shape (3, 3, 2), with the player's own marks in plane 0
    and the opponent's in plane 1. ``action_mask`` marks the empty cells for the player whose turn it is, and is all
    zeros for the other. ``state()`` gives ``player_1``'s planes, flattened, and then whose turn it is.
    Reward: 1 for the winner and -1 for the loser. An illegal move costs its player 1, and pays the other nothing.
    Start: the grid is empty, and ``player_1``, who has the crosses, moves first.
    Ending: terminated by a line or a full grid. An illegal move both terminates and truncates. There is no time limit.
    Parameters: none.
    Fields: ``pieces`` has a 64-bit integer for each player, in which the bit ``3 * row + column`` is set for each of
    their marks. ``to_play`` is 0 or 1.
    Source: the rules and interface of PettingZoo's ``tictactoe_v3``.
    Versions: v3 follows PettingZoo 1.28.
    """

    def __init__(self, num_worlds):
        super().__init__(num_worlds, ["player_1", "player_2"], 3, 3, 3, False)

    cdef void observe(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Views views = self.views(9, 9)
        for i in range(start, stop):
            write_planes(&views, i, 0, 8)
            write_planes(&views, i, 1, 8)
            write_masks(&views, i, 0)
            write_masks(&views, i, 4)
            write_masks(&views, i, 5)

    def render(self, i):
        return draw_tic_tac_toe(self.view("pieces")[i].tolist())
