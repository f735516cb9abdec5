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

# A narrow view covers seven of the grid's columns, from far to near facing east or west, and else from left to right.
# These say where they start, from the agent, for each heading.
cdef int[4] FIRST_COLUMN = [6, 3, -6, -3]
cdef int[4] TOP_ROW = [-3, 0, -3, -6]

# All of it is words, so that one vector holds the same worlds of each member.
cdef struct Block:
    uint64_t lines[SPAN][BLOCK]     # at first each column from the top row down, where it lies in the grid
    uint64_t rows[BLOCK]            # all ones in the bytes of those rows that the grid has
    int64_t column[BLOCK]           # the first
    int64_t direction[BLOCK]
    uint64_t carrying[BLOCK]
    # A bit for each slot. Byte j is the view's row j, and its bit i is line i.
    uint64_t clear[BLOCK]           # the top bit of a byte is never set, which keeps the rows apart
    uint64_t lit[BLOCK]             # in the next row, from the one before it
    uint64_t seen[BLOCK]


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
    cdef Block block
    cdef uint64_t line[SPAN + 1]
    cdef int size = scenes.size, margin = (SPAN - size) >> 1, cut = 8 * (SPAN - size)
    cdef uint64_t window = (EACH_BYTE >> 8 & ALL << cut) * (((1ULL << size) - 1) << margin)
    cdef uint64_t always_seen = ALL if scenes.see_through_walls else 0
    cdef int64_t direction, width = scenes.width
    cdef Py_ssize_t w, k

    load_block(scenes, first, count, &block)
    for w in range(count):
        direction = block.direction[w]
        for k in range(SPAN):
            line[k] = wall_off(block.lines[k][w], block.rows[w], block.column[w] + k * column_step(direction), width)
        for k in range(SPAN):
            line[k] = reverse_bytes(line[k]) >> 8 if (direction + 1) & 2 else line[k]  # facing south or west
        line[SPAN] = 0
        transpose(line, 0 if direction & 1 else ALL)
        block.clear[w], block.lit[w] = clear_slots(line) & window, 1ULL << 8 * (SPAN - 1) + MIDDLE
        block.seen[w] = always_seen
        line[MIDDLE] = line[MIDDLE] & ALL >> 16 | block.carrying[w] << 48
        for k in range(SPAN):
            block.lines[k][w] = line[k]
    if not scenes.see_through_walls:
        for k in range(SPAN):  # each row waits for the last, so the worlds go inside
            for w in range(count):
                light_row(&block, w, 0x7FULL << 8 * (SPAN - 1 - k))
    for w in range(count):
        for k in range(SPAN):
            block.lines[k][w] = (block.lines[k][w] & whole_bytes(block.seen[w] >> k & EACH_BYTE)) >> cut

    # Each store spills into the next line, which is then written over it.
    if size == SPAN:
        for w in range(count):
            for k in range(SPAN):
                memcpy(cells + (w * SPAN + k) * SPAN, &block.lines[k][w], 8)
    else:
        for w in range(count):
            for k in range(size):
                memcpy(cells + (w * size + k) * size, &block.lines[margin + k][w], 8)


cdef inline int64_t column_step(int64_t direction) noexcept nogil:
    return (direction & 2) - 1


cdef inline void load_block(const Scenes* scenes, Py_ssize_t first, Py_ssize_t count, Block* block) noexcept nogil:
    cdef const Cell* grid = scenes.grid
    cdef Py_ssize_t height = scenes.height, area = scenes.width * height, last = scenes.count * area - 8
    cdef Py_ssize_t i, k, w, direction, column, top, at, step, inside
    cdef unsigned int shift
    cdef uint64_t word
    for w in range(count):
        i = first + w
        direction = scenes.direction[i]
        column, top = scenes.x[i] + FIRST_COLUMN[direction], scenes.y[i] + TOP_ROW[direction]
        block.direction[w], block.column[w], block.carrying[w] = direction, column, scenes.carrying[i]
        block.rows[w] = ALL << 8 * max(-top, 0) & ALL >> 8 * max(top + 8 - height, 0)
        at, step = i * area + column * height + top, column_step(direction) * height
        if SPAN * (height + 1) <= i * area <= last - area - SPAN * (height + 1):
            for k in range(SPAN):
                memcpy(&block.lines[k][w], grid + at + k * step, 8)
            continue
        # Near the first or the last world, a load could leave the memory that was handed over.
        for k in range(SPAN):
            inside = min(max(at + k * step, 0), last)
            memcpy(&word, grid + inside, 8)
            shift = 8 * <unsigned int>(at + k * step - inside)
            block.lines[k][w] = word >> (shift & 63) | word << (-shift & 63)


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
    cdef uint64_t opaque = 0
    cdef int i
    for i in range(SPAN):
        opaque |= (line[i] & EACH_BYTE * OPAQUE) >> 7 - i
    return ~opaque


cdef inline void light_row(Block* block, Py_ssize_t w, uint64_t row) noexcept nogil:
    cdef uint64_t clear = block.clear[w], lit = block.lit[w]
    cdef uint64_t two_clear = clear & clear >> 1, four_clear = two_clear & two_clear >> 2
    cdef uint64_t left = lit & clear
    cdef uint64_t right = (clear + left) ^ clear  # the carry runs through the clear slots, and into the next
    left |= clear & left >> 1
    left |= two_clear & left >> 2
    left |= four_clear & left >> 4
    cdef uint64_t reached = (right | left | left >> 1) & row
    block.seen[w] |= lit | reached
    block.lit[w] = reached >> 8


cdef inline uint64_t whole_bytes(uint64_t flags) noexcept nogil:
    """From bytes that are 0 or 1 to bytes that are 0 or 255."""
    return (flags << 8) - flags
