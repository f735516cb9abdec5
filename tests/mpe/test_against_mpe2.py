"""Each scenario beside mpe2's: transitions from identical states, whole episodes, and how episodes start."""

import importlib
import itertools
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import operant
from operant.testing import compare

pytestmark = pytest.mark.slow

pytest.importorskip("mpe2")
stats = pytest.importorskip("scipy.stats")

# Positions up to 2.6 round by 1e-7. The contact force multiplies that by 10, and the boundary penalty by 20.
TOLERANCE = {"rtol": 1e-6, "atol": 3e-6}
EDGE = 1e-6  # bodies that are this close to touching may touch in one precision and not in the other
TRANSITIONS = 250

SOLID = {"agents collide"}
PURSUIT = SOLID | {"speed limit", "below the limit", "catch", "no penalty", "linear", "exponential", "capped"}
WORLD = PURSUIT | {"food"}
FORESTS = {"hidden", "seen in a forest", "seen in the open", "seen by the leader alone"}
OBSTACLES = {"obstacle collision"}

# The id, its arguments, and the events that its transitions must include.
CASES = [
    ("Simple-v3", {}, set()),
    ("SimpleAdversary-v3", {}, set()),
    ("SimpleAdversary-v3", {"N": 1}, set()),
    ("SimpleAdversary-v3", {"N": 4}, set()),
    ("SimpleCrypto-v3", {}, set()),
    ("SimplePush-v3", {}, SOLID),
    ("SimpleReference-v3", {}, set()),
    ("SimpleReference-v3", {"local_ratio": 0.2}, set()),
    ("SimpleSpeakerListener-v4", {}, set()),
    ("SimpleSpread-v4", {}, SOLID | {"agents touch"}),
    ("SimpleSpread-v4", {"N": 1, "local_ratio": 0.0}, set()),
    ("SimpleSpread-v4", {"N": 5, "local_ratio": 0.8}, SOLID | {"agents touch"}),
    ("SimpleTag-v4", {}, PURSUIT | OBSTACLES),
    ("SimpleTag-v4", {"num_good": 3, "num_adversaries": 2, "num_obstacles": 0}, PURSUIT),
    ("SimpleTag-v4", {"num_good": 2, "num_adversaries": 1, "num_obstacles": 3}, PURSUIT | OBSTACLES),
    ("SimpleWorldComm-v3", {}, WORLD | OBSTACLES | FORESTS),
    ("SimpleWorldComm-v3", {"num_adversaries": 1, "num_obstacles": 0, "num_food": 1, "num_forests": 0}, WORLD),
    (
        "SimpleWorldComm-v3",
        {"num_good": 3, "num_adversaries": 2, "num_obstacles": 2, "num_food": 3, "num_forests": 3},
        WORLD | OBSTACLES | FORESTS,
    ),
    ("SimpleWorldComm-v3", {"num_good": 1, "num_adversaries": 2, "num_forests": 1}, WORLD | OBSTACLES | FORESTS),
]
NAMES = list(dict.fromkeys(name for name, _, _ in CASES))
each_case = pytest.mark.parametrize(
    ("name", "arguments", "wanted"),
    CASES,
    ids=["-".join([name, *map(str, given.values())]) for name, given, _ in CASES],
)
each_action_type = pytest.mark.parametrize("continuous", [False, True], ids=["discrete", "continuous"])


def make_reference(name, **arguments):
    module = re.sub(r"(?<=.)(?=[A-Z])|-", "_", name).lower()
    return importlib.import_module(f"mpe2.{module}").parallel_env(**arguments)


def fields_of(name, reference):
    """The reference's state, as the kernel's fields."""
    world = reference.unwrapped.world
    fields = {}
    if messages := [agent.state.c for agent in world.agents if not agent.silent]:
        fields["message"] = messages
    if name == "SimpleCrypto-v3":
        alice = world.agents[2]
        fields |= {"secret": np.argmax(alice.goal_a.color), "key": np.argmax(alice.key)}
    else:
        fields["position"] = [body.state.p_pos for body in world.agents + world.landmarks]
        fields["velocity"] = [agent.state.p_vel for agent in world.agents]
    if name in ("SimpleAdversary-v3", "SimplePush-v3"):
        fields["goal"] = [world.landmarks.index(world.agents[0].goal_a)]
    elif name in ("SimpleReference-v3", "SimpleSpeakerListener-v4"):
        fields["goal"] = [world.landmarks.index(agent.goal_b) for agent in world.agents if not agent.silent]
    return {field: np.array(value) for field, value in fields.items()}


def rounded(values):
    return np.float32(values).astype(np.float64)


def stage(world, rng):
    """Give the reference a state that float32 holds exactly, and in which rare events are common."""
    bodies = world.agents + world.landmarks
    for agent in world.agents:
        agent.state.p_pos = agent.state.p_pos * rng.choice([1, 1.2, 2.5])
        if agent.movable:
            agent.state.p_vel = rounded(rng.uniform(-1.2, 1.2, 2) * rng.choice([0.2, 1]))
        if not agent.silent:
            agent.state.c = rounded(rng.random(world.dim_c))
    for agent in reversed(world.agents):
        if rng.random() < 0.4:  # put it at about touching distance from another body
            other = rng.choice([body for body in bodies if body is not agent])
            gap, angle = (agent.size + other.size) * rng.uniform(0.2, 1.2), rng.uniform(0, 2 * np.pi)
            agent.state.p_pos = other.state.p_pos + gap * np.array([np.cos(angle), np.sin(angle)])
    for body in bodies:
        body.state.p_pos = rounded(body.state.p_pos)


def random_action(space, rng):
    if isinstance(space, Discrete):
        return rng.integers(space.n)
    low, high = [(0, 1), (0, 1), (-0.5, 1.5), (-1, 0), (0, 0)][rng.integers(5)]
    return rng.uniform(low, high, space.shape).astype(np.float32)


def gap(a, b):
    """The space between two bodies, which is negative if they touch."""
    return np.linalg.norm(a.state.p_pos - b.state.p_pos) - a.size - b.size


def pairs(world):
    return [*itertools.combinations(world.agents, 2), *itertools.product(world.agents, world.landmarks)]


def events_before(world, actions):
    for a, b in pairs(world):
        if a.collide and b.collide and gap(a, b) < 0:
            yield "agents collide" if b in world.agents else "obstacle collision"
    for agent, action in actions.items():
        if np.ndim(action) and ((action < 0) | (action > 1)).any():
            yield "out of range"
        if np.ndim(action) and agent in ("eve_0", "bob_0") and (action <= 0).all():
            yield f"{agent} says zeros"


def events_after(world):
    for a, b in itertools.combinations(world.agents, 2):
        if a.collide and gap(a, b) < 0:
            yield "catch" if a.name.startswith(("adv", "lead")) and b.name.startswith("agent") else "agents touch"
    for agent in (agent for agent in world.agents if agent.max_speed is not None):
        yield "speed limit" if np.linalg.norm(agent.state.p_vel) > agent.max_speed - 1e-9 else "below the limit"
        if not agent.adversary:
            for piece in np.digitize(abs(agent.state.p_pos), [0.9, 1, 1 + np.log(10) / 2]):
                yield ("no penalty", "linear", "exponential", "capped")[piece]
            yield from ("food" for food in getattr(world, "food", []) if gap(agent, food) < 0)
    if forests := getattr(world, "forests", []):
        inside = {agent: {forest for forest in forests if gap(agent, forest) < 0} for agent in world.agents}
        for a, b in itertools.permutations(world.agents, 2):
            if inside[a] & inside[b]:
                yield "seen in a forest"
            elif inside[a] | inside[b]:
                yield "seen by the leader alone" if a.leader else "hidden"
            else:
                yield "seen in the open"


@each_action_type
@each_case
def test_transitions_from_identical_states(name, arguments, wanted, continuous, record_property):
    reference = make_reference(name, continuous_actions=continuous, **arguments)
    world, agents = reference.unwrapped.world, reference.possible_agents
    rng, events, columns = np.random.default_rng(0), Counter(), defaultdict(list)
    for seed in range(TRANSITIONS):
        reference.reset(seed=seed)
        stage(world, rng)
        actions = {agent: random_action(reference.action_space(agent), rng) for agent in agents}
        before, seen = fields_of(name, reference), Counter(events_before(world, actions))
        observations, rewards, *_ = reference.step({agent: np.copy(action)[()] for agent, action in actions.items()})
        if any(abs(gap(a, b)) < EDGE for a, b in pairs(world)):
            events["on an edge"] += 1
            continue
        events += seen + Counter(events_after(world))
        row = {"before": before, "action": actions, "observation": observations, "reward": rewards}
        for part, values in (row | {"after": fields_of(name, reference), "state": {"": reference.state()}}).items():
            for key, value in values.items():
                columns[part, key].append(value)

    def batch(wanted_part):
        return {key: np.array(values) for (part, key), values in columns.items() if part == wanted_part}

    count = TRANSITIONS - events["on an edge"]
    envs = operant.make_multi(f"MPE-{name}", count, seed=0, continuous_actions=continuous, **arguments)
    envs.reset()
    for field, values in batch("before").items():
        envs.engine.set_field(field, values)
    observations, rewards, terminated, truncated, _ = envs.step(batch("action"))
    after = {field: envs.engine.field(field) for field in batch("after")}
    ours = {"after": after, "observation": observations, "reward": rewards, "state": {"": envs.state()}}
    for part, values in ours.items():
        for key, expected in batch(part).items():
            np.testing.assert_allclose(values[key], expected, err_msg=f"{part} {key}", **TOLERANCE)
    assert not any(flags.any() for flags in [*terminated.values(), *truncated.values()])

    if continuous:
        wanted = wanted | {"out of range"} | ({"eve_0 says zeros", "bob_0 says zeros"} if "Crypto" in name else set())
    record_property("events", dict(events))
    assert {event: events[event] for event in wanted if events[event] < 3} == {}
    assert events["on an edge"] <= 2


@each_action_type
@each_case
def test_agents_and_spaces(name, arguments, wanted, continuous):
    reference = make_reference(name, continuous_actions=continuous, **arguments)
    env = operant.parallel_env(f"MPE-{name}", continuous_actions=continuous, **arguments)
    assert env.possible_agents == reference.possible_agents
    assert env.state_space == reference.state_space
    for agent in env.possible_agents:
        assert env.action_space(agent) == reference.action_space(agent)
        assert env.observation_space(agent) == reference.observation_space(agent)
    assert env.reset(seed=0)[1] == reference.reset(seed=0)[1]


@each_action_type
@pytest.mark.parametrize("name", NAMES)
def test_whole_episodes(name, continuous):
    """The discrete ones have the default length, and the continuous ones another."""
    arguments = {"continuous_actions": True, "max_cycles": 10} if continuous else {}
    found = compare(
        f"MPE-{name}",
        lambda: make_reference(name, **arguments),
        steps=50,
        num_envs=1,
        sync=lambda world, reference: world.update(fields_of(name, reference)),
        sync_each_step=True,
        state=lambda reference: fields_of(name, reference),
        rtol=1e-6,
        atol=1e-5,  # the reference's states are not rounded to float32 here, and the contact force is stiff
        **arguments,
    )
    assert (found.truncated, found.terminated) == (5 if continuous else 2, 0)
    assert {"observation", "reward", "terminated", "truncated"} <= set(found.compared)


@pytest.mark.parametrize(
    ("name", "agent", "other"),
    [
        ("SimpleSpread-v4", 0, 2),
        ("SimpleTag-v4", 3, 1),
        ("SimpleWorldComm-v3", 4, 1),
        ("SimpleWorldComm-v3", 4, 7),  # food
        ("SimpleWorldComm-v3", 4, 9),  # a forest
    ],
)
def test_touching_begins_at_the_same_distance(name, agent, other):
    reference, env = make_reference(name), operant.parallel_env(f"MPE-{name}")
    bodies = reference.unwrapped.world.agents + reference.unwrapped.world.landmarks
    results = []
    for space in -EDGE, EDGE:
        reference.reset(seed=0)
        env.reset(seed=0)
        for number, body in enumerate(bodies):
            body.state.p_pos = np.array([number + 1.0, 3.0])
        bodies[agent].state.p_pos = np.zeros(2)
        bodies[other].state.p_pos = rounded([bodies[agent].size + bodies[other].size + space, 0])
        env.engine.set_field("position", fields_of(name, reference)["position"])
        actions = dict.fromkeys(env.agents, 0)
        ours, theirs = (
            np.hstack([*observations.values(), *rewards.values()])
            for observations, rewards, *_ in (env.step(actions), reference.step(actions))
        )
        np.testing.assert_allclose(ours, theirs, **TOLERANCE)
        results.append(ours)
    assert abs(results[0] - results[1]).max() > 0.49


@pytest.mark.parametrize("name", NAMES)
def test_episodes_start_in_the_same_distribution(name):
    reference, starts = make_reference(name), []
    for seed in range(1000):
        reference.reset(seed=seed)
        starts.append(fields_of(name, reference))
    theirs = {field: np.array([start[field] for start in starts]) for field in starts[0]}
    envs = operant.make_multi(f"MPE-{name}", 4000, seed=0)
    envs.reset()
    envs.action_space.seed(0)
    for _ in range(25):  # so that these starts are restarts, which must clear what went before
        envs.step(envs.action_space.sample())
    ours = {field: envs.engine.field(field) for field in theirs}

    for field in theirs.keys() & {"velocity", "message"}:
        assert not ours[field].any() and not theirs[field].any()
    if "position" in theirs:
        for body in range(theirs["position"].shape[1]):
            a, b = ours["position"][:, body], theirs["position"][:, body]
            assert stats.ks_2samp(a.ravel(), b.ravel()).pvalue > 1e-4
            assert stats.ks_2samp(abs(a).ravel(), abs(b).ravel()).pvalue > 1e-4
            assert stats.ks_2samp(0.9 * abs(a).ravel(), abs(b).ravel()).pvalue < 1e-6  # a wrong range would show
            np.testing.assert_allclose([a.min(0), a.max(0)], [b.min(0), b.max(0)], atol=0.02)
    if drawn := sorted(theirs.keys() & {"goal", "secret", "key"}):
        a, b = (Counter(map(tuple, np.column_stack([side[field] for field in drawn]))) for side in (ours, theirs))
        assert a.keys() == b.keys()
        assert stats.chi2_contingency([[a[value], b[value]] for value in a]).pvalue > 1e-4
    varying = np.column_stack([ours[field].reshape(4000, -1) for field in ours.keys() - {"velocity", "message"}])
    assert abs(np.corrcoef(varying.T) - np.eye(varying.shape[1])).max() < 0.07


@each_action_type
@pytest.mark.parametrize("name", NAMES)
def test_policies_for_our_spaces_play_the_reference(name, continuous):
    arguments = {"continuous_actions": continuous, "max_cycles": 3}
    small = {"steps": 1, "num_envs": 4, "horizon": 4, "hidden": (8,)}
    policy = operant.train(f"MPE-{name}", params=arguments, threads=1, preset=False, **small).policy
    result = operant.run(policy, make_reference(name, **arguments), operant.RunOptions(episodes=2))
    assert result.total_steps == 6 and np.isfinite(result.columns["reward"]).all()


@pytest.mark.parametrize(("name", "steps"), [("SimpleSpread-v4", 2_000_000), ("SimpleSpeakerListener-v4", 600_000)])
def test_a_trained_policy_scores_the_same_in_the_reference(name, steps):
    def score(model, env, episodes):
        returns = operant.run(model, env, operant.RunOptions(episodes=episodes)).columns["reward"].mean(axis=1)
        return returns.mean(), stats.sem(returns)

    settings = {"horizon": 16, "hidden": (32, 32), "gamma": 0.9}
    policy = operant.train(f"MPE-{name}", steps=steps, threads=1, preset=False, **settings).policy
    ours, our_error = score(policy, f"MPE-{name}", 4000)
    real, real_error = score(policy, lambda: make_reference(name), 120)
    assert abs(real - ours) < 4 * np.hypot(our_error, real_error)
    assert real > score(operant.RandomModel(), f"MPE-{name}", 4000)[0] + 8 * real_error
