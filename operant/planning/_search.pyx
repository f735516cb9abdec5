"""Tree search as a source of actions: simulations descend their trees and play out inside the tiles.

A search goes in rounds. In each, every tree has some neighbouring worlds, its lanes, which start as copies of its root
and play one simulation each. Only one thread touches a tree, and it takes the lanes in order.
"""

cimport cython
from libc.string cimport memset

from operant._utils cimport ndarray as cnp
from operant._utils.arrays cimport address
from operant.engine.internal cimport ActionSource
from operant.engine.random cimport draw_bits, hash_bits, seed_stream, to_below, word
from operant.planning._reading cimport Numbers, Player, bits_at, list_allowed, number_at
from operant.planning._root cimport Root, begin_phase, least_tried, narrow, note_visit, rank
from operant.planning._tree cimport (
    MAX_FEATURES,
    NONE,
    Bounds,
    Edge,
    Link,
    Node,
    Outcome,
    Rules,
    Tree,
    add_node,
    add_playout,
    add_visit,
    clear,
    expand,
    known_link,
    new_link,
    prefetch_edges,
    select,
)

import numpy as np

cnp.import_array()

MAX_INDEX = 2**31 - 1  # of a node, an edge or a link

cdef enum:
    LINKS_PER_SIMULATION = 16  # one may link many nodes that others made. Past this, new outcomes are played out.

cdef enum Stage:
    DESCENDING
    PLAYING_OUT
    AT_LEAF     # it waits for a value
    DONE

# One step of a simulation within the tree.
cdef struct Move:
    int node, edge, link
    bint ended          # nothing follows it

cdef struct Lane:
    Stage stage
    int node            # where it is, or where it left the tree; NONE if that has no node
    int depth           # its moves
    double discount     # of the playout's next reward
    word stream[2]
    Move* moves
    float* rewards      # [move, player]
    double* returns     # [player]: from where it left the tree


cdef dict array_sizes(simulations, lanes, depth, players, actions, fields):
    """The bytes of each array that one tree needs. Any whole numbers may be given, however large."""
    nodes, features = simulations + 1, count_features(fields)
    return {
        "nodes": nodes * sizeof(Node),
        "edges": nodes * actions * sizeof(Edge),
        "links": simulations * min(depth, <object>LINKS_PER_SIMULATION) * sizeof(Link),
        "slots": (2 << simulations.bit_length()) * sizeof(int),
        "features": nodes * features * sizeof(float),
        "node_values": nodes * 2 * players * sizeof(double),
        "edge_values": nodes * actions * 2 * players * sizeof(double),
        "bounds": players * sizeof(Bounds),
        "candidates": actions * sizeof(int),
        "earlier": actions * sizeof(double),
        "allowed": actions * sizeof(int),
        "moves": lanes * depth * sizeof(Move),
        "rewards": lanes * depth * players * sizeof(float),
    }


def tree_bytes(simulations, lanes, depth, players, actions, fields):
    return sum(array_sizes(simulations, lanes, depth, players, actions, fields).values())


cdef object count_features(fields):
    return min(sum([field.size for field in fields if field.kind != "info"]), <object>MAX_FEATURES)


@cython.final
cdef class Search(ActionSource):
    """A tree for each ``lanes`` worlds of a batch.

    Parameters
    ----------
    layout : Layout
    fields : list of Field
        Those that tell one state from another.
    masks : list of Field or None
        By player.
    shares_nodes : bool
        Whether equal fields mean an equal future. If not, no two paths share a node.
    plays_out : bool
        If not, a simulation stops at its leaf, and ``back_up`` is given the values.

    Attributes
    ----------
    rewards : float32 array, shape (players, worlds)
        Where the tiles must write them.
    in_tiles : bool
        Whether no tree's lanes lie in two tiles. If some do, the tiles must take one step in each call, and the trees
        are worked on in between, by ``begin_call`` and ``end_call``.
    """

    cdef Rules rules
    cdef Root* roots
    cdef Lane* lanes
    cdef Player* players
    cdef Numbers* fields
    cdef const int* to_play         # null for one player
    cdef unsigned char* ended       # setting it halts a world
    cdef const float* step_rewards
    cdef int num_fields, width, max_depth, horizon, simulations, max_root_actions
    cdef Py_ssize_t num_worlds, num_trees
    cdef Py_ssize_t steps           # that this round took in earlier calls
    cdef bint shares_nodes, plays_out
    cdef double[:, ::1] returns     # [world, player]
    cdef list memory                # keeps those pointers valid
    cdef readonly object rewards
    cdef readonly bint in_tiles

    def __init__(self, layout, fields, masks, *, int simulations, int lanes, int max_depth, int horizon,
                 int max_root_actions, double exploration, double gamma, bint shares_nodes, bint plays_out):
        super().__init__(layout)
        self.simulations, self.width, self.max_depth, self.horizon = simulations, lanes, max_depth, horizon
        self.max_root_actions, self.shares_nodes, self.plays_out = max_root_actions, shares_nodes, plays_out
        self.num_worlds, self.num_trees, self.memory = layout.num_worlds, layout.num_worlds // lanes, []
        self.in_tiles = layout.tile_size % lanes == 0 or layout.num_tiles == 1
        self.rules.players, self.rules.actions = len(masks), max([space.n for space in layout.action_spaces.values()])
        self.rules.gamma, self.rules.exploration, self.rules.features = gamma, exploration, count_features(fields)
        self.rewards = np.zeros((len(masks), self.num_worlds), np.float32)
        self.step_rewards, self.returns = <const float*>address(self.rewards), np.zeros((self.num_worlds, len(masks)))
        self.bind_fields(fields, masks)
        self.allocate(array_sizes(simulations, lanes, max_depth, len(masks), self.rules.actions, fields))

    cdef void* reserve(self, Py_ssize_t size) except NULL:
        self.memory.append(np.zeros(size + 1, np.uint8))
        return address(self.memory[len(self.memory) - 1])

    cdef int bind_fields(self, fields, masks) except -1:
        layout = self.layout
        self.ended = <unsigned char*>address(layout.internals["ended"].storage)
        if layout.turns is not None:
            self.to_play = <const int*>address(layout.turns.storage)
        self.players = <Player*>self.reserve(len(masks) * sizeof(Player))
        cdef Player* player = self.players
        for agent, mask in zip(layout.agents, masks):
            space = layout.action_spaces[agent]
            player.actions = <int*>address(layout.actions[agent].storage)
            player.first_action, player.num_actions = space.start, space.n
            if mask is not None:
                player.mask, player.item_size = <const char*>address(mask.view), mask.dtype.itemsize
                player.world_stride, player.action_stride = strides_of(mask)
            player += 1
        self.fields, self.num_fields = <Numbers*>self.reserve(len(fields) * sizeof(Numbers)), len(fields)
        cdef Numbers* numbers = self.fields
        for field in fields:
            numbers.data, numbers.count = <const char*>address(field.view), field.size
            numbers.item_size, numbers.kind = field.dtype.itemsize, ord(field.dtype.kind)
            numbers.world_stride, numbers.stride = strides_of(field)
            numbers.is_feature = field.kind != "info"
            numbers += 1
        return 0

    cdef int allocate(self, sizes) except -1:
        self.rules.max_links, self.rules.slots = sizes["links"] // sizeof(Link), sizes["slots"] // sizeof(int)
        self.roots = <Root*>self.reserve(self.num_trees * sizeof(Root))
        self.lanes = <Lane*>self.reserve(self.num_worlds * sizeof(Lane))
        cdef Move* moves = <Move*>self.reserve(self.num_trees * sizes["moves"])
        cdef float* rewards = <float*>self.reserve(self.num_trees * sizes["rewards"])
        cdef Py_ssize_t i
        for i in range(self.num_worlds):
            self.lanes[i].moves, self.lanes[i].returns = moves + i * self.max_depth, &self.returns[i, 0]
            self.lanes[i].rewards = rewards + i * self.max_depth * self.rules.players
        cdef Root* root
        for i in range(self.num_trees):
            root = &self.roots[i]
            root.candidates = <int*>self.reserve(sizes["candidates"])
            if not self.plays_out:
                root.earlier = <double*>self.reserve(sizes["earlier"])
            root.allowed = <int*>self.reserve(sizes["allowed"])
            root.tree.rules, root.tree.nodes = &self.rules, <Node*>self.reserve(sizes["nodes"])
            root.tree.edges, root.tree.links = <Edge*>self.reserve(sizes["edges"]), <Link*>self.reserve(sizes["links"])
            root.tree.bounds = <Bounds*>self.reserve(sizes["bounds"])
            root.tree.slots = <int*>self.reserve(sizes["slots"])
            root.tree.features = <float*>self.reserve(sizes["features"])
            root.tree.node_values = <double*>self.reserve(sizes["node_values"])
            root.tree.edge_values = <double*>self.reserve(sizes["edge_values"])
        return 0

    # Reading a world.

    cdef inline int player_of(self, Py_ssize_t i) noexcept nogil:
        return 0 if self.to_play == NULL else min(max(self.to_play[i], 0), self.rules.players - 1)

    cdef word key_of(self, Py_ssize_t i, word key) noexcept nogil:
        cdef const Numbers* field
        cdef const char* items
        for f in range(self.num_fields):
            field = &self.fields[f]
            items = field.data + i * field.world_stride
            for k in range(field.count):
                key = (key ^ bits_at(items + k * field.stride, field.item_size)) * 0x9e3779b97f4a7c15ULL
                key ^= key >> 32
        return hash_bits(key, 0)

    cdef void describe(self, Root* root, Py_ssize_t i, Outcome* outcome) noexcept nogil:
        """Fill in all but the key. A state with more numbers than there are features is folded onto them."""
        cdef const Numbers* field
        cdef const char* items
        cdef int at = 0
        outcome.choices = outcome.player = self.player_of(i)
        outcome.num_allowed = self.players[outcome.player].num_actions
        if self.players[outcome.player].mask != NULL:
            outcome.num_allowed = list_allowed(&self.players[outcome.player], i, root.allowed)
            for action in range(outcome.num_allowed):
                outcome.choices = hash_bits(outcome.choices, root.allowed[action])
        memset(outcome.features, 0, sizeof(outcome.features))
        for f in range(self.num_fields):
            field = &self.fields[f]
            items = field.data + i * field.world_stride
            if field.is_feature:
                for k in range(field.count):
                    outcome.features[at] += <float>number_at(items + k * field.stride, field.item_size, field.kind)
                    at = (at + 1) % MAX_FEATURES

    # A search.

    def begin(self, const word[::1] keys):
        """Start a tree for each key, from the world in its first lane. Say whether any has a choice to make."""
        cdef bint has_choice = False
        for t in range(self.num_trees):
            self.roots[t].remaining = 0
            if t < keys.shape[0]:
                self.plant(&self.roots[t], t * self.width, keys[t])
                has_choice |= self.roots[t].remaining > 0
        return has_choice

    cdef void plant(self, Root* root, Py_ssize_t i, word key) noexcept nogil:
        cdef Outcome outcome
        cdef int k, other, count = list_allowed(&self.players[self.player_of(i)], i, root.candidates)
        outcome.key, root.key = self.key_of(i, 0), key
        self.describe(root, i, &outcome)
        clear(&root.tree)
        expand(&root.tree, add_node(&root.tree, &outcome))
        root.num_leaders = root.num_candidates = min(count, self.max_root_actions, self.simulations)
        for k in range(root.num_candidates):
            other = k + to_below(hash_bits(~key, k), count - k)
            root.candidates[k], root.candidates[other] = root.candidates[other], root.candidates[k]
        root.remaining = 0 if self.ended[i] or root.num_candidates == 1 else self.simulations
        begin_phase(root)

    def begin_round(self):
        """The lanes hold fresh copies of their roots. Halt those that have nothing to do."""
        cdef Root* root
        cdef Lane* lane
        self.steps = 0
        for t in range(self.num_trees):
            root = &self.roots[t]
            root.running = min(root.remaining, self.width)
            for k in range(self.width):
                lane = &self.lanes[t * self.width + k]
                lane.stage, lane.node, lane.depth, lane.discount = DESCENDING, 0, 0, 1
                memset(lane.returns, 0, self.rules.players * sizeof(double))
                seed_stream(hash_bits(root.key, root.remaining - k), lane.stream)
                if k >= root.running:
                    lane.stage, lane.node, self.ended[t * self.width + k] = DONE, NONE, True
            root.remaining -= root.running

    @property
    def is_running(self):
        for t in range(self.num_trees):
            if self.roots[t].running:
                return True
        return False

    def leaves(self):
        """The worlds that wait for a value."""
        cdef unsigned char[::1] waiting = np.empty(self.num_worlds, np.uint8)
        for i in range(self.num_worlds):
            waiting[i] = self.lanes[i].stage == AT_LEAF
        return np.flatnonzero(waiting)

    def back_up(self, leaves, values):
        """End a round that does not play out, with the value of each leaf for each player."""
        np.asarray(self.returns)[leaves] = values
        for t in range(self.num_trees):
            self.end_round(t)

    def first_not_finite(self, Py_ssize_t count):
        """Among the first ``count`` trees, one that has met a reward that is infinite or NaN, or else None."""
        for t in range(count):
            if not self.roots[t].tree.is_finite:
                return t
        return None

    def best_actions(self, Py_ssize_t count):
        """Of the first ``count`` trees."""
        cdef long long[::1] actions = np.empty(count, np.longlong)
        cdef Root* root
        for t in range(count):
            root = &self.roots[t]
            rank(root, root.num_leaders)
            actions[t] = self.players[root.tree.nodes[0].player].first_action + root.candidates[0]
        return np.asarray(actions)

    # A round.

    def begin_call(self):
        if not self.in_tiles:
            self.choose(0, self.num_worlds)

    def end_call(self, Py_ssize_t steps):
        self.steps += steps
        if not self.in_tiles:
            self.follow(0, self.num_worlds, self.steps)

    cdef void act(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        if self.in_tiles:
            self.choose(start, stop)

    cdef void after_step(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t step, int thread) noexcept nogil:
        if self.in_tiles:
            self.follow(start, stop, self.steps + step + 1)

    cdef void choose(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """A halted world may be stepped and then undone, so it too gets a valid action."""
        cdef const Player* player
        cdef Root* root
        cdef Py_ssize_t t, i
        for p in range(self.rules.players):
            player = &self.players[p]
            for i in range(start, stop):
                player.actions[i] = player.first_action
        for t in range(start // self.width, stop // self.width):
            root = &self.roots[t]
            if root.running:
                for i in range(t * self.width, (t + 1) * self.width):
                    if self.lanes[i].stage <= PLAYING_OUT:
                        player = &self.players[self.player_of(i)]
                        player.actions[i] += self.next_action(root, player, i)
        self.silence_waiting(start, stop)

    cdef inline int next_action(self, Root* root, const Player* player, Py_ssize_t i) noexcept nogil:
        cdef Lane* lane = &self.lanes[i]
        cdef Tree* tree = &root.tree
        cdef int action, count
        if lane.stage == PLAYING_OUT and player.mask == NULL:
            return to_below(draw_bits(lane.stream), player.num_actions)
        count = list_allowed(player, i, root.allowed)
        cdef int drawn = to_below(draw_bits(lane.stream), count)
        if lane.stage == PLAYING_OUT:
            return root.allowed[drawn]
        if tree.nodes[lane.node].edges == NONE:
            expand(tree, lane.node)
        action = least_tried(root) if lane.depth == 0 else select(tree, lane.node, root.allowed, count, drawn)
        lane.moves[lane.depth] = Move(lane.node, tree.nodes[lane.node].edges + action, NONE, False)
        tree.nodes[lane.node].tries += 1
        tree.edges[lane.moves[lane.depth].edge].pending += 1
        return action

    cdef void follow(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t steps) noexcept nogil:
        """Take in a step, after which the round is ``steps`` old."""
        cdef Root* root
        cdef Lane* lane
        cdef Py_ssize_t t, i
        for t in range(start // self.width, stop // self.width):
            root = &self.roots[t]
            if not root.running:
                continue
            for i in range(t * self.width, (t + 1) * self.width):
                lane = &self.lanes[i]
                if lane.stage == DESCENDING:
                    self.descend(root, i)
                elif lane.stage == PLAYING_OUT:
                    for p in range(self.rules.players):
                        lane.returns[p] += lane.discount * self.step_rewards[p * self.num_worlds + i]
                    lane.discount *= self.rules.gamma
                else:
                    continue
                if self.ended[i] or (lane.stage == PLAYING_OUT and steps == self.horizon):
                    lane.stage = DONE
                if lane.stage > PLAYING_OUT:
                    self.ended[i] = True
                    root.running -= 1
            if self.plays_out and not root.running:
                self.end_round(t)

    cdef void descend(self, Root* root, Py_ssize_t i) noexcept nogil:
        """Find the node for what the lane's move led to. It leaves the tree at a new one, or where there is none."""
        cdef Lane* lane = &self.lanes[i]
        cdef Move* move = &lane.moves[lane.depth]
        cdef int old_nodes = root.tree.num_nodes
        cdef Outcome outcome
        for p in range(self.rules.players):
            lane.rewards[lane.depth * self.rules.players + p] = self.step_rewards[p * self.num_worlds + i]
        lane.depth += 1
        move.ended = self.ended[i] or (self.plays_out and lane.depth == self.horizon)
        if not self.ended[i] and lane.depth < self.max_depth:
            outcome.key = self.key_of(i, hash_bits(0, lane.depth if self.shares_nodes else move.edge + 1))
            move.link = known_link(&root.tree, move.edge, outcome.key)
            if move.link == NONE:
                self.describe(root, i, &outcome)
                move.link = new_link(&root.tree, move.edge, &outcome)
        lane.node = NONE if move.link == NONE else root.tree.links[move.link].child
        if lane.node == NONE or lane.node == old_nodes:
            lane.stage = PLAYING_OUT if self.plays_out else AT_LEAF
        else:
            prefetch_edges(&root.tree, lane.node)

    cdef void end_round(self, Py_ssize_t t) noexcept nogil:
        cdef Root* root = &self.roots[t]
        cdef Lane* lane
        cdef const Move* move
        cdef int depth
        if self.lanes[t * self.width].depth == 0:  # it was idle
            return
        for i in range(t * self.width, (t + 1) * self.width):
            lane = &self.lanes[i]
            if lane.node != NONE:
                add_playout(&root.tree, lane.node, lane.returns)
            if lane.depth:
                note_visit(root, lane.moves[0].edge)
            for depth in range(lane.depth - 1, -1, -1):
                move = &lane.moves[depth]
                add_visit(&root.tree, move.node, move.edge, move.link, move.ended,
                          lane.rewards + depth * self.rules.players, lane.returns)
        narrow(root)


cdef tuple strides_of(field):
    """The bytes from one world to the next, and from one of a world's items to the next."""
    inner = [stride for stride, size in zip(field.view.strides[1:], field.shape) if size > 1]
    return field.view.strides[0], min(inner, default=0)
