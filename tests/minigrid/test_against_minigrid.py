"""Every id beside the real MiniGrid, which is only run and never read."""

from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import operant
from operant.minigrid import decode, encode

pytestmark = pytest.mark.slow

pytest.importorskip("minigrid.envs")  # this folder alone would pass for `minigrid`

IDS = [name.removeprefix("operant/") for name in operant.list_envs() if name.startswith("operant/MiniGrid-")]
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
EMPTY, WALL, DOOR, KEY, BALL, BOX, GOAL, LAVA = 1, 2, 4, 5, 6, 7, 8, 9
NAMES = {KEY: "key", BALL: "ball", BOX: "box"}

# What must happen in the comparison of each id that starts with this name.
KEYS = "pick up key", "drop key", "locked out", "unlock"
EVENTS = {
    "Empty": ["success"],
    "Dynamic-Obstacles": ["success", "hit wall", "hit ball", "blocked by a new ball"],
    "DoorKey": [*KEYS, "close", "open", "success"],
    "FourRooms": ["success"],
    "Lava": ["lava", "success"],
    "SimpleCrossing": ["success"],
    "DistShift": ["lava", "success"],
    "Unlock-": [*KEYS, "success"],
    "UnlockPickup": [*KEYS, "close", "open", "destroy", "full hands", "pick up box", "success"],
    "KeyCorridor": [*KEYS, "close", "open", "full hands", "pick up ball", "success"],
    "MultiRoom": ["open", "close", "in a door", "success"],
    "Memory": ["success", "failure", "cannot pick up"],
    "RedBlueDoors": ["open", "close", "success", "failure"],
}


def test_the_ids_are_fifty_of_the_references():
    assert len(IDS) == 50 and set(IDS) <= set(gym.registry)
    for name in IDS:  # and they are ours, though it has registered them too
        assert operant.run(operant.RandomModel(), name, operant.RunOptions(episodes=1)).env == f"operant/{name}"


def carried(reference):
    return reference.carrying.encode() if reference.carrying else (EMPTY, 0, 0)


def copy_state(reference, env):
    (x, y), engine = reference.agent_pos, env.engine
    fields = {"grid": decode(reference.grid.encode()), "x": x, "y": y, "direction": reference.agent_dir}
    fields |= {"carrying": decode(carried(reference)), "mission": env.metadata["missions"].index(reference.mission)}
    if hasattr(reference, "obstacles"):
        fields["balls"] = [ball.cur_pos for ball in reference.obstacles]
    for name, value in fields.items():
        engine.set_field(name, value)


def face_something(reference, rng):
    """Random play would seldom reach the rare events, so move the agent to where they are near."""
    grid = reference.grid.encode()
    types = grid[..., 0]
    kinds = 3 * types + grid[..., 2]
    thing = rng.choice(np.argwhere(kinds == rng.choice(np.unique(kinds[types > WALL]))))
    distance = rng.choice([1, 1, 1, 2])
    for direction in rng.permutation(4).tolist():
        x, y = (thing - distance * HEADINGS[direction]).tolist()
        if 0 < x < reference.width - 1 and 0 < y < reference.height - 1 and kinds[x, y] in (3 * EMPTY, 3 * DOOR):
            reference.agent_pos, reference.agent_dir = (x, y), direction
            return


class Replay:
    """Stands in for the reference's generator. A ball that may not go where ours went leaves it without numbers."""

    def __init__(self, before, after):
        self.numbers = []
        for old, new in zip(before.tolist(), after.tolist(), strict=True):
            # To stay, a ball must find all its neighbours taken, in all the reference's 101 tries.
            around = [(old[0] + k % 3 - 1, old[1] + k // 3 % 3 - 1) for k in range(101)]
            self.numbers += [number for cell in (around if old == new else [new]) for number in cell]
        self.faults = []

    def integers(self, low, high):
        if not self.numbers or not low <= self.numbers[0] < high:
            self.faults.append((low, high, self.numbers[:1]))
        return self.numbers.pop(0)


def step_both(env, reference, action):
    if not hasattr(reference, "obstacles"):
        return env.step(action), reference.step(action)
    before, generator = env.engine.field("balls")[0].copy(), reference.np_random
    ours = env.step(action)
    reference.np_random = replay = Replay(before, env.engine.field("balls")[0])
    theirs = reference.step(action)
    reference.np_random = generator
    assert not replay.numbers and not replay.faults
    return ours, theirs


def events_of(action, ahead, held, after, now_held, moved, reward, terminated):
    kind, changed = ahead[0], tuple(ahead) != tuple(after)
    happened = {
        "success": reward > 0,
        "failure": terminated and reward == 0,
        "lava": terminated and kind == LAVA,
        "hit wall": reward < 0 and kind == WALL,
        "hit ball": reward < 0 and kind == BALL,
        "blocked by a new ball": action == 2 and kind == EMPTY and not moved and not terminated,
        f"pick up {NAMES.get(kind)}": action == 3 and now_held != held,
        "full hands": action == 3 and kind in NAMES and held != EMPTY,
        "cannot pick up": action == 3 and kind in NAMES and held == now_held == EMPTY,
        f"drop {NAMES.get(held)}": action == 4 and now_held != held,
        "destroy": action == 5 and kind == BOX and changed,
        "in a door": kind == DOOR and moved,
        "locked out": action == 5 and kind == DOOR and not changed,
    }
    if kind == DOOR and changed:
        happened[("close", "open", "unlock")[ahead[2]]] = True
    return [name for name, is_so in happened.items() if is_so]


def compare(name, steps, wanted, **arguments):
    """Play at least ``steps`` steps, and on until each wanted event has come twice."""
    env = gym.make(f"operant/{name}", mission_text=True, **arguments).unwrapped
    reference, rng, counts = gym.make(name, **arguments).unwrapped, np.random.default_rng(0), Counter()
    assert env.action_space == reference.action_space and env.max_steps == reference.max_steps
    for key in "image", "direction":
        assert env.observation_space[key] == reference.observation_space[key]
    weights = np.array([1, 1, 4, 3, 1.5, 3, 0.3])[: env.action_space.n]
    ended = True
    for step in range(20_000):
        if step >= steps and all(counts[event] >= 2 for event in wanted):
            break
        if ended:
            env.reset(seed=step), reference.reset(seed=step)
            copy_state(reference, env)
        if rng.random() < 0.3:
            face_something(reference, rng)
            copy_state(reference, env)
        action = int(rng.choice(len(weights), p=weights / weights.sum()))
        front, position = tuple(reference.front_pos), tuple(reference.agent_pos)
        ahead, held = encode(env.engine.field("grid")[0][front]), carried(reference)[0]

        ours, theirs = step_both(env, reference, action)
        grid = reference.grid.encode()
        assert ours[0].keys() == theirs[0].keys()
        for key, value in theirs[0].items():
            assert np.array_equal(ours[0][key], value), (key, step)
        assert (ours[1], *ours[2:]) == (np.float32(theirs[1]), *theirs[2:]), step
        assert np.array_equal(encode(env.engine.field("grid")[0]), grid), step
        assert (env.engine.field("x")[0], env.engine.field("y")[0]) == tuple(reference.agent_pos)

        moved, ended = tuple(reference.agent_pos) != position, ours[2] or ours[3]
        counts.update(events_of(action, ahead, held, grid[front], carried(reference)[0], moved, *ours[1:3]))
        counts.update(["truncated"] * ours[3] + ["both"] * (ours[2] and ours[3]))
    assert all(counts[event] >= 2 for event in wanted), counts


@pytest.mark.parametrize("name", IDS)
def test_transitions(name):
    (wanted,) = (events for start, events in EVENTS.items() if name.startswith(f"MiniGrid-{start}"))
    compare(name, 300, wanted)


@pytest.mark.parametrize("name", ["MiniGrid-LavaGapS5-v0", "MiniGrid-Dynamic-Obstacles-5x5-v0"])
def test_max_steps_sets_the_limit_and_the_reward(name):
    compare(name, 300, ["success", "truncated", "both"], max_steps=4)


@pytest.mark.parametrize("size", [3, 5, 9, 15])
@pytest.mark.parametrize("name", ["KeyCorridorS3R3", "MultiRoom-N6", "DistShift1"])
def test_other_views(name, size):
    compare(f"MiniGrid-{name}-v0", 150, [], agent_view_size=size)


@pytest.mark.parametrize("size", [3, 5, 7, 9])
def test_visibility_among_scattered_walls(size):
    """In a batch, without a border, and from every cell, so that views leave the grid and its memory on all sides."""
    from minigrid.core.grid import Grid

    count, rng = 150, np.random.default_rng(size)
    envs = operant.make("MiniGrid-Unlock-v0", count, agent_view_size=size, seed=0)
    reference = gym.make("MiniGrid-Unlock-v0", agent_view_size=size).unwrapped
    envs.reset(), reference.reset(seed=0)
    things = np.array([(1, 0, 0), (2, 5, 0), (4, 1, 0), (4, 2, 1), (4, 3, 2), (5, 4, 0), (7, 5, 0), (9, 0, 0)])
    grids = things[rng.choice(8, (count, 11, 6), p=[0.5, 0.2, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05])]
    places = {"x": rng.integers(11, size=count), "y": rng.integers(6, size=count)}
    places["direction"] = rng.integers(4, size=count)
    grids[np.arange(count), places["x"], places["y"]] = things[0]
    for name, values in {"grid": decode(grids), **places}.items():
        envs.engine.set_field(name, values)
    images = envs.step_no_reset(np.full(count, 6))[0]["image"]
    for k, image in enumerate(images):
        reference.grid, reference.agent_dir = Grid.decode(grids[k])[0], places["direction"][k]
        reference.agent_pos = places["x"][k], places["y"][k]
        assert np.array_equal(image, reference.gen_obs()["image"]), k
    assert (images[..., 0] == 0).any(axis=(1, 2)).sum() > 20  # views with something hidden


@pytest.mark.parametrize("name", ["MiniGrid-UnlockPickup-v0", "MiniGrid-MultiRoom-N2-S4-v0"])
def test_the_fully_observed_image(name):
    from minigrid.wrappers import FullyObsWrapper

    env, reference = gym.make(f"operant/{name}", fully_observed=True).unwrapped, FullyObsWrapper(gym.make(name))
    assert env.observation_space["image"] == reference.observation_space["image"]
    rng, carrying = np.random.default_rng(0), 0
    for step in range(300):
        if step % 30 == 0:
            env.reset(), reference.reset(seed=step)
        face_something(reference.unwrapped, rng)
        copy_state(reference.unwrapped, env)
        action = int(rng.choice([0, 1, 3, 4]))
        ours, theirs = env.step(action), reference.step(action)
        assert np.array_equal(ours[0]["image"], theirs[0]["image"])
        carrying += reference.unwrapped.carrying is not None
        if ours[2]:
            env.reset(), reference.reset(seed=step)
    assert carrying or "MultiRoom" in name


# Distributions.


def features(grids, x, y, direction, mission):
    """Small numbers for each starting state: every cell, the agent, and what depends on several draws at once."""
    count, rows = len(grids), np.arange(len(grids))
    cells = decode(grids) if grids.ndim == 4 else grids
    kinds, colours = cells & 15, cells >> 4 & 7
    front = np.stack([x, y], 1) + HEADINGS[direction]
    found = [kinds.reshape(count, -1).T, [x, y, direction, mission, kinds[rows, *front.T]]]
    for kind in np.arange(2, 13):
        where = kinds == kind
        place = np.unravel_index(where.reshape(count, -1).argmax(1), kinds.shape[1:])
        last = where.reshape(count, -1)[:, ::-1].argmax(1)
        colour, last_colour = colours[rows, *place], colours.reshape(count, -1)[:, ::-1][rows, last]
        found.append([where.sum((1, 2)), place[0] - x, place[1] - y, colour - mission, colour, colour - last_colour])
    return np.concatenate(found).astype(np.int64)


def smallest_p(ours, theirs):
    """Of Fisher's exact tests on how often each feature has each value, corrected for their number."""
    pairs = []
    for our, their in zip(ours, theirs, strict=True):
        low = min(our.min(), their.min())
        size = max(our.max(), their.max()) - low + 1
        pairs += zip(np.bincount(our - low, minlength=size), np.bincount(their - low, minlength=size), strict=True)
    a, b = np.array(list(set(pairs))).T
    total = ours.shape[1] + theirs.shape[1]
    spread = stats.hypergeom(total, a + b, theirs.shape[1])
    return 2 * len(a) * min(spread.cdf(b).min(), spread.sf(b - 1).min())


def our_starts(name, count=8000, **arguments):
    envs = operant.make(name, count, seed=0, **arguments)
    envs.reset()
    return features(*map(envs.engine.field, ["grid", "x", "y", "direction", "mission"]))


def their_starts(name, count=600):
    reference, missions = gym.make(name, agent_view_size=3).unwrapped, operant.make(name).metadata["missions"]
    states = []
    for seed in range(count):
        reference.reset(seed=seed)
        states.append((reference.grid.encode(), *reference.agent_pos, reference.agent_dir, reference.mission))
    *columns, texts = map(np.array, zip(*states, strict=True))
    return features(*columns, np.array([missions.index(text) for text in texts]))


@pytest.mark.parametrize("name", IDS)
def test_starting_states(name):
    assert smallest_p(our_starts(name), their_starts(name)) > 1e-4


@pytest.mark.parametrize(
    ("name", "change"),
    [("MultiRoom-N4-S5-v1", {"max_room_size": 6}), ("MemoryS13Random-v0", {"random_length": False})],
)
def test_other_layouts_would_be_noticed(name, change):
    name = f"MiniGrid-{name}"
    assert smallest_p(our_starts(name, **change), their_starts(name, 200)) < 1e-9


def test_the_moves_of_the_balls():
    """From one crowded state, in which each ball's move changes the next one's choices."""
    name, count = "MiniGrid-Dynamic-Obstacles-6x6-v0", 20_000
    reference, envs = gym.make(name, agent_view_size=3).unwrapped, operant.make(name, count, seed=0)

    def crowd():
        return np.ptp([ball.cur_pos for ball in reference.obstacles], axis=0).max()

    seed = next(seed for seed in range(1000) if reference.reset(seed=seed) and crowd() == 1)
    envs.reset()
    copy_state(reference, envs)
    envs.step(np.zeros(count, int))
    theirs = []
    for k in range(1500):
        reference.reset(seed=seed)
        reference.np_random = np.random.default_rng(k)
        reference.step(0)
        theirs.append([ball.cur_pos for ball in reference.obstacles])

    def places(balls):
        cells = (np.asarray(balls) @ [6, 1]).T
        return np.concatenate([cells, 36 * cells + np.roll(cells, 1, axis=0)])

    assert smallest_p(places(envs.engine.field("balls")), places(theirs)) > 1e-4
    assert len(np.unique(theirs, axis=0)) > 20


# Its wrappers.


@pytest.mark.parametrize(
    ("wrapper", "needs_text"),
    [
        ("ImgObsWrapper", False),
        ("OneHotPartialObsWrapper", False),
        ("FlatObsWrapper", True),
        ("DictObservationSpaceWrapper", True),
    ],
)
def test_its_wrappers_work_on_ours(wrapper, needs_text):
    from minigrid import wrappers

    name, wrap = "MiniGrid-UnlockPickup-v0", getattr(wrappers, wrapper)
    env, reference = wrap(gym.make(f"operant/{name}", mission_text=needs_text)), wrap(gym.make(name))
    assert env.reset(seed=0)[0] in env.observation_space
    reference.reset(seed=1)
    copy_state(reference.unwrapped, env.unwrapped)
    for action in [0, 2, 3, 1, 1, 2, 5] * 3:
        ours, theirs = env.step(action)[0], reference.step(action)[0]
        if wrapper == "OneHotPartialObsWrapper":
            ours["mission"] = env.metadata["missions"][ours["mission"]]
        np.testing.assert_equal(ours, theirs)
