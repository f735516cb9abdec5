"""One world's search tree. All of it is inline, so there is no module to import.

A node is a state at a depth, an edge is an action in it, and a link is one outcome of that action. Paths that reach
the same state at the same depth share its node. Values are therefore not means of sampled returns, but are worked
out from the nodes below, in proportion to how often each outcome came. The tree keeps no state to restart from:
every simulation is played from the root, with new draws.

An edge is settled if, so far, it has always led the same way to the end of the episode. Its value is then taken as it
stands, as a solver would. Chance may only have been kind, so it is still tried from time to time.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from operant.engine.maths64 cimport fabs, log, sqrt
from operant.engine.random cimport word

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address) noexcept

cdef enum:
    NONE = -1           # in place of an index
    MAX_FEATURES = 32
    TRIES_TO_WIDEN = 32  # after k² times as many, an edge may have k + 1 outcomes although none has repeated
    HALF_TRUST = 32      # the visits at which an action's own value counts as much as the mean of its node

# What all the trees of a search share.
cdef struct Rules:
    int players, actions, features
    int max_links, slots
    double gamma, exploration

cdef struct Node:
    word key            # a hash of the state and the depth
    word choices        # and one of the player and the mask
    int player
    int edges           # the first of them, one for each action; NONE until one is taken
    int tries           # of all its edges, those under way included
    int playouts        # simulations that left the tree here
    int num_allowed     # actions
    bint is_settled     # all its edges are, or one that is earns as much as anything in the tree has

cdef struct Edge:
    int visits, pending  # simulations that have been backed up, and those under way
    int first_link
    int repeats          # how often its outcome already had a link
    bint varies          # not all its visits earned the same, and then reached the same node or ended the episode
    bint is_settled

cdef struct Link:
    int child, visits, next

# Of one player's returns so far.
cdef struct Bounds:
    double low, high    # from the root
    double highest      # from any node

cdef struct Tree:
    const Rules* rules
    Node* nodes             # the root is the first
    Edge* edges
    Link* links
    int* slots              # a hash table of the nodes, by key
    float* features         # [node, feature]: the state as numbers, by which to find a similar one
    double* node_values     # [node, 2, player]: the value, and the sum of its playouts
    double* edge_values     # [edge, 2, player]: the value, and the sum of all that no linked node accounts for
    Bounds* bounds          # [player]
    bint is_finite          # every return has been
    int num_nodes, num_edges, num_links

# A state that a simulation has reached.
cdef struct Outcome:
    word key, choices
    int player, num_allowed
    float features[MAX_FEATURES]


cdef inline double* node_value(const Tree* tree, Py_ssize_t node) noexcept nogil:
    return tree.node_values + 2 * node * tree.rules.players


cdef inline double* edge_value(const Tree* tree, Py_ssize_t edge) noexcept nogil:
    return tree.edge_values + 2 * edge * tree.rules.players


cdef inline void prefetch_edges(const Tree* tree, int node) noexcept nogil:
    """A tree outgrows the cache, and the other lanes' work hides the wait."""
    cdef Py_ssize_t first = tree.nodes[node].edges, actions = min(tree.rules.actions, 16)
    if first != NONE:
        for k in range(0, actions, 3):
            prefetch(tree.edges + first + k)
        for k in range(0, 2 * actions * tree.rules.players, 8):
            prefetch(edge_value(tree, first) + k)


cdef inline void clear(Tree* tree) noexcept nogil:
    tree.num_nodes = tree.num_edges = tree.num_links = 0
    tree.is_finite = True
    for p in range(tree.rules.players):
        tree.bounds[p] = Bounds(INFINITY, -INFINITY, -INFINITY)
    memset(tree.slots, NONE, tree.rules.slots * sizeof(int))


cdef inline int* slot_of(const Tree* tree, word key) noexcept nogil:
    """The slot that holds the node with this key, or the empty one where it belongs."""
    cdef word last = tree.rules.slots - 1, at = key & last
    while tree.slots[at] != NONE and tree.nodes[tree.slots[at]].key != key:
        at = (at + 1) & last
    return &tree.slots[at]


cdef inline int add_node(Tree* tree, const Outcome* outcome) noexcept nogil:
    cdef Py_ssize_t node = tree.num_nodes
    tree.num_nodes += 1
    tree.nodes[node] = Node(outcome.key, outcome.choices, outcome.player, NONE, 0, 0, outcome.num_allowed, False)
    memset(node_value(tree, node), 0, 2 * tree.rules.players * sizeof(double))
    memcpy(tree.features + node * tree.rules.features, outcome.features, tree.rules.features * sizeof(float))
    slot_of(tree, outcome.key)[0] = node
    return node


cdef inline void expand(Tree* tree, int node) noexcept nogil:
    cdef Py_ssize_t first = tree.num_edges, actions = tree.rules.actions
    tree.nodes[node].edges = first
    tree.num_edges += actions
    for edge in range(first, first + actions):
        tree.edges[edge] = Edge(0, 0, NONE, 0, False, False)
    memset(edge_value(tree, first), 0, 2 * actions * tree.rules.players * sizeof(double))


cdef inline int select(const Tree* tree, int node, const int* allowed, int count, int offset) noexcept nogil:
    """The allowed action with the highest upper confidence bound, on the scale of the returns from the root.

    One that has never been tried comes first. Ties go to the least tried, and then to the first from ``offset``.
    """
    cdef const Node* here = &tree.nodes[node]
    cdef double spread = max(tree.bounds[here.player].high - tree.bounds[here.player].low, 0.0)
    cdef double width = tree.rules.exploration * spread * sqrt(log(here.tries + 1)), score, best_score = -INFINITY
    cdef int k, action, edge, tries, best = allowed[offset], best_tries = here.tries + 1
    for k in range(offset, offset + count):
        action = allowed[k if k < count else k - count]
        edge = here.edges + action
        tries = tree.edges[edge].visits + tree.edges[edge].pending
        if tries == 0:
            return action
        score = (edge_value(tree, edge) if tree.edges[edge].visits else node_value(tree, node))[here.player]
        if tree.edges[edge].is_settled and not here.is_settled and score >= node_value(tree, node)[here.player]:
            if 4.0 * tries * tries > here.tries:  # it would take all the visits, and they would teach nothing
                continue
        score += width / sqrt(tries)
        if score > best_score or (score == best_score and tries < best_tries):
            best, best_score, best_tries = action, score, tries
    return best


cdef inline int known_link(Tree* tree, int edge, word key) noexcept nogil:
    """The edge's link to the node with this key, or NONE."""
    cdef int link = tree.edges[edge].first_link
    while link != NONE and tree.nodes[tree.links[link].child].key != key:
        link = tree.links[link].next
    tree.edges[edge].repeats += link != NONE
    return link


cdef inline int nearest_link(const Tree* tree, int edge, const Outcome* outcome) noexcept nogil:
    """To the most similar state that offers the same choices, or NONE. Each feature counts by its own range."""
    cdef int k, link, best = NONE, count = tree.rules.features
    cdef float low[MAX_FEATURES]
    cdef float high[MAX_FEATURES]
    cdef const float* features
    cdef double distance, gap, least = INFINITY
    memcpy(low, outcome.features, count * sizeof(float))
    memcpy(high, outcome.features, count * sizeof(float))
    link = tree.edges[edge].first_link
    while link != NONE:
        features = tree.features + <Py_ssize_t>tree.links[link].child * count
        for k in range(count):
            low[k], high[k] = min(low[k], features[k]), max(high[k], features[k])
        link = tree.links[link].next
    link = tree.edges[edge].first_link
    while link != NONE:
        features, distance = tree.features + <Py_ssize_t>tree.links[link].child * count, 0
        for k in range(count):
            if high[k] > low[k]:
                gap = (<double>features[k] - outcome.features[k]) / (<double>high[k] - low[k])
                distance += gap * gap
        if distance < least and tree.nodes[tree.links[link].child].choices == outcome.choices:
            best, least = link, distance
        link = tree.links[link].next
    return best


cdef inline bint is_crowded(const Tree* tree, int edge) noexcept nogil:
    """Whether it has all the outcomes that it should for now.

    Under continuous noise no state comes twice, so a node for each would never be visited again, and the tree would
    stay one action deep. So an edge gets two new outcomes for each that did repeat, and otherwise ever more slowly.
    """
    cdef const Edge* here = &tree.edges[edge]
    cdef double unearned = -2.0 * here.repeats
    cdef int link = here.first_link
    while link != NONE:
        unearned, link = unearned + 1, tree.links[link].next
    return unearned > 0 and <int>TRIES_TO_WIDEN * unearned * unearned > here.visits + here.pending


cdef inline int new_link(Tree* tree, int edge, const Outcome* outcome) noexcept nogil:
    """The link for an outcome that this edge has not had, or NONE if the tree is full."""
    cdef int link = NONE, child = slot_of(tree, outcome.key)[0]
    if child == NONE and is_crowded(tree, edge):
        link = nearest_link(tree, edge, outcome)
    if link != NONE or tree.num_links == tree.rules.max_links:
        return link
    link = tree.num_links
    tree.num_links += 1
    tree.links[link] = Link(add_node(tree, outcome) if child == NONE else child, 0, tree.edges[edge].first_link)
    tree.edges[edge].first_link = link
    return link


cdef inline void revalue_edge(Tree* tree, int edge) noexcept nogil:
    cdef int p, players = tree.rules.players, link = tree.edges[edge].first_link
    cdef double* value = edge_value(tree, edge)
    cdef const double* below
    for p in range(players):
        value[p] = value[players + p]
    tree.edges[edge].is_settled = not tree.edges[edge].varies and (
        link == NONE or tree.nodes[tree.links[link].child].is_settled)
    while link != NONE:
        below = node_value(tree, tree.links[link].child)
        for p in range(players):
            value[p] += tree.rules.gamma * tree.links[link].visits * below[p]
        link = tree.links[link].next
    for p in range(players):
        value[p] /= tree.edges[edge].visits


cdef inline void estimate(Tree* tree, int node, int first, int stop) noexcept nogil:
    """Value a node by its playouts and its edges.

    Their mean is dragged down by the actions that were only tried, and their maximum is lifted by luck. So it is the
    mean, moved towards the best edge as far as that edge's visits warrant.
    """
    cdef int p, edge, best = NONE, player = tree.nodes[node].player, players = tree.rules.players
    cdef double* value = node_value(tree, node)
    cdef double total = tree.nodes[node].playouts, visits, trust, gain, best_gain = 0, best_trust = 0
    for p in range(players):
        value[p] = value[players + p]
    for edge in range(first, stop):
        total += tree.edges[edge].visits
        for p in range(players):
            value[p] += tree.edges[edge].visits * edge_value(tree, edge)[p]
    for p in range(players):
        value[p] /= total
    for edge in range(first, stop):
        visits = tree.edges[edge].visits
        trust = visits / (visits + <int>HALF_TRUST)
        gain = trust * (edge_value(tree, edge)[player] - value[player])
        if gain > best_gain:
            best, best_gain, best_trust = edge, gain, trust
    if best != NONE:
        for p in range(players):
            value[p] += best_trust * (edge_value(tree, best)[p] - value[p])


cdef inline void revalue_node(Tree* tree, int node) noexcept nogil:
    """It is worth its best settled edge, unless its estimate promises its player more."""
    cdef Node* here = &tree.nodes[node]
    cdef int edge, best = NONE, num_settled = 0, stop = here.edges + (0 if here.edges == NONE else tree.rules.actions)
    cdef double assured = -INFINITY
    for edge in range(here.edges, stop):
        if tree.edges[edge].is_settled:
            num_settled += 1
            if best == NONE or edge_value(tree, edge)[here.player] > assured:
                best, assured = edge, edge_value(tree, edge)[here.player]
    cdef bint is_unbeaten = best != NONE and assured >= tree.bounds[here.player].highest
    here.is_settled = is_unbeaten or num_settled == here.num_allowed
    if not here.is_settled:
        estimate(tree, node, here.edges, stop)
    if here.is_settled or (best != NONE and assured >= node_value(tree, node)[here.player]):
        memcpy(node_value(tree, node), edge_value(tree, best), tree.rules.players * sizeof(double))


cdef inline void add_playout(Tree* tree, int node, const double* returns) noexcept nogil:
    cdef int p, players = tree.rules.players
    tree.nodes[node].playouts += 1
    for p in range(players):
        node_value(tree, node)[players + p] += returns[p]
    revalue_node(tree, node)


cdef inline void add_visit(Tree* tree, int node, int edge, int link, bint ended, const float* rewards,
                           double* returns) noexcept nogil:
    """Back up one step. ``returns`` are those after it, and become those before it."""
    cdef Bounds* bounds
    cdef int p, players = tree.rules.players
    cdef Edge* taken = &tree.edges[edge]
    if link == NONE:
        taken.varies |= not ended or taken.first_link != NONE
    else:
        taken.varies |= tree.links[link].visits != taken.visits
    for p in range(players):
        taken.varies |= edge_value(tree, edge)[players + p] != <double>rewards[p] * taken.visits
        returns[p] = rewards[p] + tree.rules.gamma * returns[p]
        edge_value(tree, edge)[players + p] += returns[p] if link == NONE else rewards[p]
        tree.is_finite &= fabs(returns[p]) < INFINITY
        bounds = &tree.bounds[p]
        bounds.highest = max(bounds.highest, returns[p])
        if node == 0:
            bounds.low, bounds.high = min(bounds.low, returns[p]), max(bounds.high, returns[p])
    taken.visits += 1
    taken.pending -= 1
    if link != NONE:
        tree.links[link].visits += 1
    revalue_edge(tree, edge)
    if node:  # nothing reads the root's
        revalue_node(tree, node)
