"""The choice of the first move, by sequential halving (Karnin, Koren and Somekh, 2013). All of it is inline.

The leading candidates share the simulations equally, and their number is halved from time to time. One that has been
left out comes back if a leader turns out to be worse.

That needs estimates that do not drift with effort, as those from playouts do not. If a function scores the leaves and
leaves out some of the rewards to come, a deeper subtree is worth more, or less, for its depth alone. Candidates are
then compared only after equally many visits, and none comes back.
"""

from operant.engine.random cimport word
from operant.planning._tree cimport Edge, Tree, edge_value

cdef struct Root:
    Tree tree
    int* candidates     # best first, once all have been tried
    int num_candidates
    int num_leaders     # the first of them, which get the simulations
    int next_halving    # once no more than this many remain
    int remaining       # simulations not yet begun
    int running         # lanes
    int* allowed        # [action]: room to list them
    double* earlier     # [action]: its value before its latest visit, or null if there are playouts
    word key


cdef inline int tries_of(const Root* root, int action) noexcept nogil:
    return root.tree.edges[action].visits + root.tree.edges[action].pending


cdef inline int least_tried(const Root* root) noexcept nogil:
    cdef int k, best = root.candidates[0]
    for k in range(1, root.num_leaders):
        if tries_of(root, root.candidates[k]) < tries_of(root, best):
            best = root.candidates[k]
    return best


cdef inline void note_visit(Root* root, int action) noexcept nogil:
    """Call it before a visit is backed up."""
    if root.earlier != NULL:
        root.earlier[action] = edge_value(&root.tree, action)[root.tree.nodes[0].player]


cdef inline double compared_value(const Root* root, int action, int fewest) noexcept nogil:
    """No leader has more than one visit beyond the ``fewest``."""
    cdef const Edge* edge = &root.tree.edges[action]
    if root.earlier != NULL and edge.visits > fewest and not edge.is_settled:
        return root.earlier[action]
    return edge_value(&root.tree, action)[root.tree.nodes[0].player]


cdef inline bint is_better(const Root* root, int action, int other, int fewest) noexcept nogil:
    cdef double value = compared_value(root, action, fewest), other_value = compared_value(root, other, fewest)
    if value != other_value:
        return value > other_value
    return root.tree.edges[action].is_settled and not root.tree.edges[other].is_settled


cdef inline void rank(Root* root, int count) noexcept nogil:
    """Best first. Equals keep their order, which began at random."""
    cdef int k, at, action, fewest = tries_of(root, least_tried(root))
    for k in range(1, count):
        at, action = k, root.candidates[k]
        while at and is_better(root, action, root.candidates[at - 1], fewest):
            root.candidates[at] = root.candidates[at - 1]
            at -= 1
        root.candidates[at] = action


cdef inline void begin_phase(Root* root) noexcept nogil:
    """Share the remaining simulations equally among the halvings to come."""
    cdef int phases = 1
    while 1 << phases < root.num_leaders:
        phases += 1
    root.next_halving = root.remaining - max(root.num_leaders, root.remaining // phases)


cdef inline void narrow(Root* root) noexcept nogil:
    """Choose the leaders of the next round."""
    if not root.remaining:  # the best is yet to be picked from the leaders that have played
        return
    if root.num_leaders > 2 and root.remaining <= root.next_halving:
        if root.earlier != NULL:
            rank(root, root.num_leaders)
        root.num_leaders -= root.num_leaders // 2
        begin_phase(root)
    if root.earlier == NULL and root.num_leaders < root.num_candidates:
        rank(root, root.num_candidates)
