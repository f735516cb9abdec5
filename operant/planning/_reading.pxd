"""How a search reads the masks and the state of any kernel. All of it is inline."""

from operant.engine.random cimport word

cdef struct Player:
    int* actions        # the kernel's, [world]
    int first_action, num_actions
    const char* mask    # if it is not null, a nonzero item allows an action
    Py_ssize_t world_stride, action_stride, item_size  # of the mask, in bytes

# A field, in either layout.
cdef struct Numbers:
    const char* data
    Py_ssize_t count, world_stride, stride, item_size
    char kind           # of its dtype
    bint is_feature


cdef inline word bits_at(const char* item, Py_ssize_t size) noexcept nogil:
    if size == 1:
        return (<const unsigned char*>item)[0]
    if size == 2:
        return (<const unsigned short*>item)[0]
    return (<const unsigned int*>item)[0] if size == 4 else (<const word*>item)[0]


cdef inline double number_at(const char* item, Py_ssize_t size, char kind) noexcept nogil:
    cdef Py_ssize_t unused = 64 - 8 * size
    if kind == c"f":
        return (<const float*>item)[0] if size == 4 else (<const double*>item)[0]
    if kind == c"u":
        return bits_at(item, size)
    return <long long>(bits_at(item, size) << unused) >> unused


cdef inline int list_allowed(const Player* player, Py_ssize_t i, int* allowed) noexcept nogil:
    """List the actions that the mask allows, or all if it allows none, and return how many there are."""
    cdef int action, count = 0
    cdef const char* mask
    if player.mask != NULL:
        mask = player.mask + i * player.world_stride
        for action in range(player.num_actions):
            allowed[count] = action
            count += bits_at(mask + action * player.action_stride, player.item_size) != 0
    if count:
        return count
    for action in range(player.num_actions):
        allowed[action] = action
    return player.num_actions
