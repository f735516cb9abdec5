"""Small tasks whose best actions are known. They are all Python callbacks, and draw from a noise key."""

import numpy as np
from gymnasium.spaces import Discrete

import operant
from operant._utils.hashing import splitmix, unit_floats


def worlds(env, count, seed=0, **params):
    """A batch in which each world has a key of its own."""
    engine = operant.BatchedEngine.from_env(env, count, seed=seed, **params)
    engine.copy_worlds(seed=seed)
    return engine


class Scripted(operant.Kernel):
    """``play(t, action, draw)`` gives a step's rewards and ends, from uniform draws of shape (2, worlds)."""

    def __init__(self, num_worlds, action_space, **settings):
        super().__init__(num_worlds, action_space, **settings)
        self.state("key", np.uint64, noise_key=True)
        self.state("t", np.intc)
        self.actions()

    def after_step(self, live):
        t = self.view("t")
        draw = unit_floats(splitmix(self.view("key"), [2 * t, 2 * t + 1]))
        self.view("reward")[...], self.view("terminated")[...] = self.play(t.copy(), self.view("action"), draw)
        t += 1


class Guess(Scripted):
    """Call a coin that is flipped in the same step."""

    def __init__(self, num_worlds):
        super().__init__(num_worlds, Discrete(2), max_episode_steps=4)

    def play(self, t, action, draw):
        return action == (draw[0] < 0.5), False


class Gamble(Scripted):
    """Action 0 takes 0.75 at once. Action 1 plays on, to call a coin for 1.

    If the coin is ``shown`` first, playing on is worth 1, but only 0.5 to a search that is blind to outcomes. If not,
    it is worth 0.5, but 1 to a search that fixes the outcome. With ``continuous``, no outcome comes twice.
    """

    def __init__(self, num_worlds, shown=True, continuous=False, scale=1.0, offset=0.0, tile_size=512):
        super().__init__(num_worlds, Discrete(2), tile_size=tile_size)
        self.state("coin", np.float64)
        self.state("weather", np.float64)
        self.shown, self.continuous, self.scale, self.offset = shown, continuous, scale, offset

    def play(self, t, action, draw):
        heads = (self.view("coin") if self.shown else draw[0]) >= 0.5
        self.view("coin")[...] = draw[0] if self.continuous else draw[0] >= 0.5
        self.view("weather")[...] = 1000 * draw[1] * self.continuous
        ends = (t == 1) | (action == 0)
        return ends * (self.offset + self.scale * np.where(t == 0, 0.75, action == heads)), ends


class Lock(Scripted):
    """Action 0 at the start takes 0.5. Otherwise the ``CODE`` pays 1, which random play finds once in 16 tries.

    ``kept`` says where the actions so far are: in a "field", beside "noise" that never repeats, or in "objects".
    """

    CODE = 0b10110

    def __init__(self, num_worlds, kept="field"):
        super().__init__(num_worlds, Discrete(2))
        self.state("typed", np.intc)
        self.state("noise", np.float64)
        self.kept = kept
        self.held = self.objects("held", int) if kept == "objects" else None
        self.observes("typed")

    def play(self, t, action, draw):
        typed = self.view("typed") if self.held is None else self.held
        typed[...] = 2 * typed + action
        self.view("noise")[...] = draw[0] * (self.kept == "noise")
        leaves = (t == 0) & (action == 0)
        return 0.5 * leaves + (typed == self.CODE), leaves | (t == 4)


class RandomTask(Scripted):
    """Four steps among six states, with three actions from -1, of which a mask may forbid one."""

    STEPS = 4

    def __init__(self, num_worlds, number=0):
        super().__init__(num_worlds, Discrete(3, start=-1), max_episode_steps=self.STEPS)
        self.state("place", np.intc)
        self.action_mask()
        random = np.random.default_rng(number)
        self.odds, self.pays = random.dirichlet([0.3] * 6, (6, 3)), random.normal(size=(6, 3))
        self.allowed = np.arange(3) != random.integers(6, size=(6, 1))
        self.pays[~self.allowed] = 100

    def after_reset(self, restarted):
        self.view("place")[...] = np.arange(self.num_worlds) % 6
        self.view("action_mask")[...] = self.allowed[self.view("place")]

    def play(self, t, action, draw):
        place = self.view("place")
        rewards = self.pays[place, action + 1]
        place[...] = (draw[0, :, None] > self.odds[place, action + 1].cumsum(axis=1)[:, :-1]).sum(axis=1)
        self.view("action_mask")[...] = self.allowed[place]
        return rewards, False

    def action_values(self, gamma):
        values = np.zeros((6, 3))
        for _ in range(self.STEPS):
            values = np.where(self.allowed, self.pays + gamma * self.odds @ values.max(axis=1), -np.inf)
        return values


class Council(operant.Kernel):
    """Three players with 2, 3 and 4 actions move four times in an order of the game's own, and each is paid its own.

    A world's ``game`` picks the order and the payoffs.
    """

    GAMES, SIZES = 24, (2, 3, 4)
    ORDER = np.random.default_rng(0).integers(3, size=(GAMES, 5))
    PAYS = np.random.default_rng(1).normal(size=(GAMES, 4**4, 3)).astype(np.float32)

    def __init__(self, num_worlds):
        spaces = {agent: Discrete(size, start=size) for agent, size in zip("abc", self.SIZES, strict=True)}
        super().__init__(num_worlds, spaces)
        for name in "game", "moves", "t":
            self.state(name, np.intc)
        self.turns()
        self.chosen = [self.actions(agent=agent) for agent in "abc"]
        self.observes("game", "moves", "t")

    def after_reset(self, restarted):
        self.view("game")[...] = np.arange(self.num_worlds) % self.GAMES
        self.view("to_play")[...] = self.ORDER[self.view("game"), 0]

    def after_step(self, live):
        game, moves, t, mover = (self.view(name) for name in ("game", "moves", "t", "to_play"))
        actions = np.choose(mover, [row[: self.num_worlds] for row in self.chosen]) - np.choose(mover, self.SIZES)
        moves[...], t[...] = (4 * moves + actions) % 4**4, np.minimum(t + 1, 4)
        self.view("reward")[...] = self.PAYS[game, moves] * (t == 4)[:, None]
        self.view("terminated")[...], mover[...] = t == 4, self.ORDER[game, t]

    @classmethod
    def solve(cls, game, moves=0, t=0):
        """By backward induction, the best action and what each player then gets."""
        if t == 4:
            return None, cls.PAYS[game, moves]
        mover = cls.ORDER[game, t]
        results = [cls.solve(game, 4 * moves + k, t + 1)[1] for k in range(cls.SIZES[mover])]
        best = max(range(len(results)), key=lambda k: results[k][mover])
        return cls.SIZES[mover] + best, results[best]
