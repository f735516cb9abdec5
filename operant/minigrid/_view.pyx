"""What an agent sees: the cells ahead of it, turned to its heading, less those that are hidden.

Light starts at the agent. Each clear slot that it reaches lights its two neighbours in the row, and the three nearest
slots of the next row away. So a row is worked out at once, with a bit for each slot.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from operant.minigrid.cells cimport OPAQUE, UNSEEN, WALL, write_codes

cdef extern from *:
    uint64_t reverse_bytes "__builtin_bswap64"(uint64_t) noexcept nogil

cdef enum:
    SPAN = 7    # the widest view whose lines each fit one word
    MIDDLE = 3
    BLOCK = 64  # worlds that are looked at together

cdef const uint64_t ALL = ~0ULL
cdef const uint64_t EACH_BYTE = 0x0101010101010101ULL


cdef void write_views(const Scenes* scenes, uint8_t* images) noexcept nogil:
    cdef Cell cells[MAX_VIEW * MAX_VIEW + 8]  # which also holds a block of narrow views
    cdef Py_ssize_t count, first = 0, slots = scenes.size * scenes.size
    while first < scenes.count:
        if scenes.size <= SPAN:
            count = min(<Py_ssize_t>BLOCK, scenes.count - first)
            look_narrow(scenes, first, count, cells)
        else:
            count = 1
            look_wide(scenes, first, cells)
        write_codes(cells, count * slots, images + 3 * first * slots)
        first += count


# A view of any size, one world at a time.

cdef void look_wide(const Scenes* scenes, Py_ssize_t world, Cell* cells) noexcept nogil:
    cdef const Cell* grid = scenes.grid + world * scenes.width * scenes.height
    cdef int size = scenes.size, middle = size >> 1, direction = scenes.direction[world]
    cdef int ahead_x = (direction == 0) - (direction == 2), ahead_y = (direction == 1) - (direction == 3)
    cdef int i, j, x, y, distance
    cdef bint inside
    cdef uint64_t clear, reached, before, lit = 1ULL << middle
    for distance in range(size):
        j, clear = size - 1 - distance, 0
        for i in range(size):
            x = scenes.x[world] + distance * ahead_x - (i - middle) * ahead_y
            y = scenes.y[world] + distance * ahead_y + (i - middle) * ahead_x
            inside = 0 <= x < scenes.width and 0 <= y < scenes.height
            cells[i * size + j] = grid[x * scenes.height + y] if inside else WALL
            clear |= <uint64_t>(cells[i * size + j] & OPAQUE == 0) << i
        if scenes.see_through_walls:
            continue
        before, reached = 0, lit & clear
        while reached != before:
            before, reached = reached, (reached | reached << 1 | reached >> 1) & clear
        reached |= reached << 1 | reached >> 1
        for i in range(size):
            if (lit | reached) >> i & 1 == 0:
                cells[i * size + j] = UNSEEN
        lit = reached
    cells[middle * size + size - 1] = scenes.carrying[world]


# Views up to 7 by 7. A line of seven cells is the low bytes of a word, and a view is seven words. Once those are
# loaded there is no branch or lookup, so the work vectorizes across worlds. A smaller view is cut out of the full one.

cdef void look_narrow(const Scenes* scenes, Py_ssize_t first, Py_ssize_t count, Cell* cells) noexcept nogil:
    cdef uint64_t lines[SPAN][BLOCK]
    cdef uint64_t line[SPAN + 1]
    cdef int size = scenes.size, margin = (SPAN - size) >> 1, cut = 8 * (SPAN - size)
    cdef int64_t width = scenes.width, height = scenes.height, direction
    cdef const int* x = scenes.x + first
    cdef const int* y = scenes.y + first
    cdef const int* directions = scenes.direction + first
    cdef const Cell* carrying = scenes.carrying + first
    cdef uint64_t window = (EACH_BYTE >> 8 & ALL << cut) * (((1ULL << size) - 1) << margin)
    cdef uint64_t always_seen = ALL if scenes.see_through_walls else 0
    cdef uint64_t rows, seen
    cdef Py_ssize_t w, k

    load_columns(scenes, first, count, lines)
    for w in range(count):  # operant: independent
        direction = directions[w]
        rows = rows_in_grid(top_row(y[w], direction), height)
        for k in range(SPAN):
            line[k] = wall_off(lines[k][w], rows, first_column(x[w], direction) + k * column_step(direction), width)
        for k in range(SPAN):
            line[k] = reverse_bytes(line[k]) >> 8 if (direction == 1) | (direction == 2) else line[k]
        line[SPAN] = 0
        transpose(line, 0 if direction & 1 else ALL)
        seen = always_seen | light(clear_slots(line) & window)
        line[MIDDLE] = line[MIDDLE] & ALL >> 16 | <uint64_t>carrying[w] << 48
        for k in range(SPAN):
            lines[k][w] = (line[k] & whole_bytes(seen >> k & EACH_BYTE)) >> cut

    # Each store spills into the next line, which is then written over it.
    if size == SPAN:
        for w in range(count):
            for k in range(SPAN):
                memcpy(cells + (w * SPAN + k) * SPAN, &lines[k][w], 8)
    else:
        for w in range(count):
            for k in range(size):
                memcpy(cells + (w * size + k) * size, &lines[margin + k][w], 8)


# The view covers seven of the grid's columns. They run from far to near facing east or west, else from left to right.

cdef inline int64_t column_step(int64_t direction) noexcept nogil:
    return (direction & 2) - 1


cdef inline int64_t first_column(int64_t x, int64_t direction) noexcept nogil:
    cdef int64_t reach = (SPAN - 1) >> (direction & 1)
    return x - reach if direction & 2 else x + reach


cdef inline int64_t top_row(int64_t y, int64_t direction) noexcept nogil:
    return y - (0x6303 >> (direction << 2) & 15)  # a digit for each heading, from the right


cdef inline void load_columns(const Scenes* scenes, Py_ssize_t first, Py_ssize_t count,
                              uint64_t[BLOCK]* lines) noexcept nogil:
    """Eight bytes of each column, from the view's top row down. Those outside the world's grid are arbitrary."""
    cdef const Cell* grid = scenes.grid
    cdef Py_ssize_t height = scenes.height, area = scenes.width * height, last = scenes.count * area - 8
    cdef Py_ssize_t i, k, w, at, step, inside
    cdef unsigned int shift
    cdef uint64_t word
    for w in range(count):
        i = first + w
        direction = scenes.direction[i]
        at = i * area + first_column(scenes.x[i], direction) * height + top_row(scenes.y[i], direction)
        step = column_step(direction) * height
        if SPAN * (height + 1) <= i * area <= last - area - SPAN * (height + 1):
            for k in range(SPAN):
                memcpy(&lines[k][w], grid + at + k * step, 8)
            continue
        # Near the first or the last world, a load could leave the memory that was handed over.
        for k in range(SPAN):
            inside = min(max(at + k * step, 0), last)
            memcpy(&word, grid + inside, 8)
            shift = 8 * <unsigned int>(at + k * step - inside)
            lines[k][w] = word >> (shift & 63) | word << (-shift & 63)


cdef inline uint64_t rows_in_grid(int64_t top, int64_t height) noexcept nogil:
    return ALL << 8 * max(-top, 0) & ALL >> 8 * max(top + 8 - height, 0)


cdef inline uint64_t wall_off(uint64_t column, uint64_t rows, int64_t x, int64_t width) noexcept nogil:
    cdef uint64_t inside = rows if <uint64_t>x < <uint64_t>width else 0
    return column & inside | EACH_BYTE * WALL & ~inside


cdef inline void swap_blocks(uint64_t* line, int low, int distance, uint64_t mask) noexcept nogil:
    cdef uint64_t difference = (line[low] >> 8 * distance ^ line[low + distance]) & mask
    line[low] ^= difference << 8 * distance
    line[low + distance] ^= difference


cdef inline void transpose(uint64_t* line, uint64_t wanted) noexcept nogil:
    """Transpose eight words of eight bytes if ``wanted`` is all ones: in blocks of four, then of two, then of one."""
    cdef int k
    for k in range(4):
        swap_blocks(line, k, 4, wanted & 0x00000000FFFFFFFFULL)
    for k in range(4):
        swap_blocks(line, k + (k & 2), 2, wanted & 0x0000FFFF0000FFFFULL)
    for k in range(4):
        swap_blocks(line, 2 * k, 1, wanted & 0x00FF00FF00FF00FFULL)


cdef inline uint64_t clear_slots(const uint64_t* line) noexcept nogil:
    """A bit for each slot that lets light through. Byte j is the view's row j, and its bit i is line i."""
    cdef uint64_t opaque = 0
    cdef int i
    for i in range(SPAN):
        opaque |= (line[i] & EACH_BYTE * OPAQUE) >> 7 - i
    return ~opaque


cdef inline uint64_t light(uint64_t clear) noexcept nogil:
    """The slots that are seen. The top bit of each byte is never clear, which keeps the rows apart."""
    cdef uint64_t two_clear = clear & clear >> 1, four_clear = two_clear & two_clear >> 2
    cdef uint64_t lit = 1ULL << 8 * (SPAN - 1) + MIDDLE, seen = 0, left, right
    cdef int distance
    for distance in range(SPAN):
        left = lit & clear
        right = (clear + left) ^ clear  # the carry runs through the clear slots, and into the first that is not
        left |= clear & left >> 1
        left |= two_clear & left >> 2
        left |= four_clear & left >> 4
        reached = (right | left | left >> 1) & 0x7FULL << 8 * (SPAN - 1 - distance)
        seen |= lit | reached
        lit = reached >> 8
    return seen


cdef inline uint64_t whole_bytes(uint64_t flags) noexcept nogil:
    """From bytes that are 0 or 1 to bytes that are 0 or 255."""
    return (flags << 8) - flags
