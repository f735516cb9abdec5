"""Walls, solid agents and effects, against a slow model of the rules."""

import itertools
import pickle
import runpy
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from lattice_kit import SPACES, Model, diffused
from pettingzoo.test import parallel_api_test

import operant
from operant import ArgumentError, BatchedEngine, ConfigError, StepError, WorldConfig
from operant._utils.fingerprint import settings_of
from operant.lattice import (
    Agent,
    Deposit,
    Drop,
    Eat,
    Field,
    IdentityCopy,
    Lattice,
    LatticeTask,
    Line1D,
    Move,
    PickUp,
    PythonPropagator,
    Reward,
    Ring1D,
    ScalarDiffusion,
    Scatter,
    Square4,
)
from operant.wrappers import ActionRepeat, FrameStack, Normalize

from support import ROOT, assert_same

STAY, LEFT, RIGHT = range(3)


def ground(space, **initial):
    """Fields that keep their values."""
    fields = [Field(name, "Sparse", initial=values) for name, values in {"wall": 0, "food": 0, **initial}.items()]
    return Lattice(space, fields, [IdentityCopy("wall")])


def batch(lattice, agents, worlds=1, **options):
    return BatchedEngine.from_env(LatticeTask(lattice, agents, **options), worlds, seed=0)


def is_even(counts, outcomes):
    """Whether each of that many outcomes is within five deviations of its share."""
    mean = sum(counts.values()) / outcomes
    return len(counts) == outcomes and all(abs(n - mean) < 5 * np.sqrt(mean) for n in counts.values())


# The model.


def settled(cells, wanted, solid, order):
    """Where the agents end: moves are taken back until no two solid ones share a cell."""
    ends, rivals = list(wanted), [a for a in order if solid[a]]
    for a, b in itertools.combinations(rivals, 2):
        if wanted[a] == wanted[b]:
            ends[b] = cells[b]
        if (wanted[a], wanted[b]) == (cells[b], cells[a]):
            ends[a], ends[b] = cells[a], cells[b]
    while clashes := [a for a, b in itertools.permutations(rivals, 2) if cells[a] != ends[a] == ends[b]]:
        ends[clashes[0]] = cells[clashes[0]]
    return ends


def colony_step(model, fields, cells, loads, targets, deeds, order):
    """One step of `mixed_colony` in which the agents have this order."""
    wanted = [to if not fields["wall"][to] or a == 3 else cells[a] for a, to in enumerate(targets)]
    cells = settled(cells, wanted, [True, True, True, False], order)
    trail = diffused(model, fields["trail"], 0.04, 0.1, fields["wall"], 0.5 * fields["nest"])
    food, store, loads, rewards = fields["food"].copy(), fields["store"].copy(), list(loads), [-0.25] * 4
    for a in order:
        here = cells[a]
        if deeds[a] == "eat":
            bite = min(0.75, food[here])
            food[here] -= bite
            rewards[a] += 2 * bite
        elif deeds[a] == "pick":
            taken = min(1, food[here], 1.5 - loads[a])
            food[here] -= taken
            loads[a] += taken
        elif deeds[a] == "drop" and fields["nest"][here]:
            store[here] += loads[a]
            rewards[a] += 4 * loads[a]
            loads[a] = 0
        elif deeds[a] == "spill":
            spilt = min(0.5, loads[a])
            food[here] += spilt
            loads[a] -= spilt
        elif deeds[a] == "mark" and not loads[a]:
            trail[here] += 2
            rewards[a] -= 2
        if loads[a]:
            trail[here] += 0.25
    return np.concatenate([cells, loads, rewards, food, store, trail])


def mixed_colony(space):
    """Three solid agents that walls stop, and one that passes through all."""
    walls = (space.cell_count - 3) // 4
    lattice = Lattice(
        space,
        [
            Field("wall", "Static"),
            Field("nest", "Static"),
            *(Field(name, "Sparse") for name in ("food", "store", "trail")),
        ],
        [ScalarDiffusion("trail", "trail", 0.04, 0.1, walls="wall", emissions={"nest": 0.5})],
        dt=1,
        on_reset=[Scatter("wall", walls), Scatter("nest", probability=0.5), Scatter("food", value=2, probability=0.7)],
    )
    actions = [
        Eat("food", 0.75, reward=2),
        PickUp("food", capacity=1.5),
        Drop("food", into="store", on="nest", reward=4),
        Drop("food", 0.5, into="food"),
        [Move(space.offsets[0]), Deposit("trail", 2, reward=-1, not_carrying="food")],
    ]
    ghost = Agent(reward=Reward(step=-0.25), actions=actions, every_step=[Deposit("trail", 0.25, carrying="food")])
    return LatticeTask(lattice, [replace(ghost, walls="wall", solid=True)] * 3 + [ghost])


@pytest.mark.slow
@pytest.mark.parametrize("space", [space for space in SPACES if 4 <= space.cell_count <= 60], ids=repr)
def test_a_step_is_the_models_for_some_order_of_the_agents(space):
    engine, model = BatchedEngine.from_env(mixed_colony(space), 3, seed=0), Model(space)
    rng = np.random.default_rng(0)
    moves = [np.arange(space.cell_count), *map(space.moved, space.offsets)]
    choices = [(move, None) for move in moves] + [(moves[0], deed) for deed in ("eat", "pick", "drop", "spill")]
    choices.append((moves[1], "mark"))
    odds = np.array([1 / len(moves)] * len(moves) + [0.15, 0.4, 0.15, 0.1, 0.2]) / 2
    names = "wall", "nest", "food", "store", "trail", "agent_cells", "agent_loads"
    for _ in range(25):
        before = {name: engine.field(name).copy() for name in names}
        actions = rng.choice(len(choices), (3, 4), p=odds)
        rewards = engine.step_all(actions).rewards
        for world in range(3):
            old = {name: values[world] for name, values in before.items()}
            cells, loads = old["agent_cells"].tolist(), old["agent_loads"].ravel()
            assert len({*cells[:3]}) == 3 and not old["wall"][cells[:3]].any()
            reached = [choices[action][0][cell] for action, cell in zip(actions[world], cells, strict=True)]
            targets = np.where(np.less(reached, 0), cells, reached).tolist()
            deeds = [choices[action][1] for action in actions[world]]
            new = {name: engine.field(name)[world].ravel() for name in names}
            found = np.concatenate(
                [new["agent_cells"], new["agent_loads"], rewards[world], new["food"], new["store"], new["trail"]]
            )
            possible = (
                colony_step(model, old, cells, loads, targets, deeds, order)
                for order in itertools.permutations(range(4))
            )
            assert any(np.allclose(found, outcome, rtol=1e-5, atol=1e-7) for outcome in possible)


# Solid agents.


def after_moves(space, cells, actions, worlds=1):
    engine = batch(ground(space), [Agent(solid=True, starts=[cell]) for cell in cells], worlds)
    engine.step_all([actions] * worlds)
    return Counter(map(tuple, engine.field("agent_cells").tolist()))


@pytest.mark.parametrize(
    ("space", "cells", "actions", "ends"),
    [
        pytest.param(Line1D(5), [1, 2], [RIGHT, LEFT], (1, 2), id="no swap"),
        pytest.param(Line1D(5), [1, 2], [RIGHT, STAY], (1, 2), id="who stays keeps the cell"),
        pytest.param(Line1D(5), [0, 1, 2], [RIGHT] * 3, (1, 2, 3), id="a queue advances"),
        pytest.param(Line1D(5), [2, 3, 4], [RIGHT] * 3, (2, 3, 4), id="a queue stops at the border"),
        pytest.param(Line1D(5), [0, 1, 2], [RIGHT, RIGHT, LEFT], (0, 1, 2), id="a queue stops at a swap"),
        pytest.param(Ring1D(3), [0, 1, 2], [RIGHT] * 3, (1, 2, 0), id="a ring turns"),
        pytest.param(Line1D(64), range(64), [RIGHT] * 64, tuple(range(64)), id="the longest queue"),
    ],
)
def test_solid_agents(space, cells, actions, ends):
    assert after_moves(space, cells, actions, 50) == {ends: 50}


def test_one_of_those_that_want_a_cell_gets_it_with_equal_odds():
    ends = after_moves(Square4(3, 3), [(0, 1), (2, 1), (1, 0), (1, 2)], [2, 1, 4, 3], 4000)
    assert set(ends) == {(4, 7, 3, 5), (1, 4, 3, 5), (1, 7, 4, 5), (1, 7, 3, 4)} and is_even(ends, 4)


def test_an_agent_behind_the_loser_waits_too():
    ends = after_moves(Line1D(5), [0, 1, 3, 4], [RIGHT, RIGHT, LEFT, LEFT], 2000)
    assert set(ends) == {(1, 2, 3, 4), (0, 1, 2, 3)} and is_even(ends, 2)


# Starts and endings.


def test_starts_are_uniform_over_the_free_cells_of_a_field():
    nest, wall = np.isin(np.arange(300), [3, 4, 150, 299]), np.arange(300) == 4
    agents = [Agent(starts="nest", walls="wall", solid=True)] * 2
    cells = batch(ground(Line1D(300), nest=nest, wall=wall), agents, 1200).field("agent_cells")
    counts = Counter(map(tuple, cells.tolist()))
    assert set(counts) == set(itertools.permutations([3, 150, 299], 2)) and is_even(counts, 6)


def test_no_agent_takes_the_only_start_of_another():
    agents = [Agent(solid=True)] * 19 + [Agent(solid=True, starts=[7])]
    cells = batch(ground(Line1D(20)), agents, 100).field("agent_cells")
    assert (np.sort(cells) == np.arange(20)).all() and (cells[:, -1] == 7).all()


def test_min_distance_holds_among_walls():
    agents = [Agent(walls="wall"), Agent(min_distance=3, starts=[0, 1])]
    cells = batch(ground(Line1D(5), wall=[0, 0, 0, 0, 1]), agents, 50).field("agent_cells")
    assert cells.tolist() == [[3, 0]] * 50


def test_too_few_free_cells_are_reported():
    with pytest.raises(StepError, match="no start cell that is free"):
        batch(ground(Line1D(3), wall=[0, 1, 1]), [Agent(walls="wall", solid=True)] * 2)


def test_a_goal_may_be_drawn_for_each_episode():
    lattice = replace(ground(Ring1D(4)), on_reset=[Scatter("food", 1)])
    engine = batch(lattice, [Agent(starts=[0], goals="food", reward=Reward(step=-1, goal=5))], 60)
    result, reached = engine.step_all([RIGHT] * 60), engine.field("food")[:, 1] == 1
    assert 0 < reached.sum() < 60
    assert result.terminated.tolist() == reached.tolist() and result.rewards.tolist() == (5 * reached - 1).tolist()


def test_an_episode_ends_when_the_last_food_is_delivered():
    agent = Agent(starts=[0], actions=[PickUp("food"), Drop("food", on="nest", reward=3)])
    engine = batch(ground(Line1D(2), food=[1, 0], nest=[0, 1]), [agent], ends_when_empty="food")
    results = [engine.step_all([action]) for action in (STAY, 3, 4, RIGHT, 4)]
    assert [(r.rewards[0], r.terminated[0]) for r in results] == [(0, False)] * 4 + [(3, True)]


# Effects.


def test_food_that_two_reach_together_is_paid_for_once_and_to_either():
    agents = [Agent(starts=[cell], every_step=[Eat("food", reward=10)]) for cell in (0, 2)]
    engine = batch(ground(Line1D(3), food=[0, 1, 0]), agents, 2000)
    paid = Counter(map(tuple, engine.step_all([[RIGHT, LEFT]] * 2000).rewards.tolist()))
    assert set(paid) == {(10, 0), (0, 10)} and is_even(paid, 2)
    assert not engine.step_all([[STAY, STAY]] * 2000).rewards.any() and not engine.field("food").any()


@pytest.mark.parametrize("value", [0, -1, np.nan])
def test_nothing_is_taken_from_a_cell_that_has_nothing(value):
    agent = Agent(every_step=[Eat("food", reward=1), PickUp("food", reward=1)])
    engine = batch(ground(Line1D(1), food=value), [agent])
    assert engine.step_all([STAY]).rewards[0] == 0 == engine.field("agent_loads").item()
    np.testing.assert_array_equal(engine.field("food"), [[value]])


def test_each_agent_sees_its_own_loads_which_a_reset_empties():
    actions = [PickUp("stone", 2), PickUp("food")]
    task = LatticeTask(ground(Line1D(1), food=9, stone=9), [Agent(actions=actions)] * 2, max_episode_steps=2)
    envs = operant.make_multi(task, seed=0)
    envs.reset()
    seen = envs.step([[3, 4]])[0]
    assert seen["agent_0"].tolist() == [[0, 8, 7, 0, 2]] and seen["agent_1"].tolist() == [[0, 8, 7, 1, 0]]
    seen, *_, info = envs.step([[4, 4]])
    assert info["final_obs"]["agent_0"].tolist() == [[0, 7, 7, 1, 2]] and seen["agent_0"].tolist() == [[0, 9, 9, 0, 0]]


def test_agents_may_have_different_actions():
    agents = [Agent(moves=[0], actions=[Eat("food", 2, reward=1)]), Agent(actions=[[], Deposit("food", 5, reward=1)])]
    envs = operant.make_multi(LatticeTask(ground(Line1D(1), food=3), agents), seed=0)
    envs.reset()
    assert_same({"agent_0": np.float32([2]), "agent_1": np.float32([0])}, envs.step([[1, 3]])[1])
    assert_same({"agent_0": np.float32([0]), "agent_1": np.float32([5])}, envs.step([[0, 4]])[1])


def test_a_wall_that_an_agent_builds_stops_it_from_coming_back():
    engine = batch(ground(Line1D(3)), [Agent(starts=[0], walls="wall", actions=[Deposit("wall")])])
    for action, cell in (3, 0), (RIGHT, 1), (LEFT, 1):
        engine.step_all([action])
        assert engine.field("agent_cells").item() == cell


def test_a_deposit_in_a_per_tick_field_lasts_one_step():
    lattice = Lattice(Line1D(1), [Field("call"), Field("u")], [IdentityCopy("u")])
    engine = batch(lattice, [Agent(actions=[Deposit("call", 2)])])
    for action, heard in (3, 2), (3, 2), (STAY, 0):
        engine.step_all([action])
        assert engine.field("call").item() == heard


def test_a_failed_tick_changes_nothing():
    fuse = PythonPropagator("fuse", lambda *given: 1 / (given[3] - 2))
    lattice = replace(ground(Line1D(4), food=5), propagators=[fuse])
    engine = batch(lattice, [Agent(solid=True, every_step=[PickUp("food")])] * 2)
    before = engine.get_state()
    with pytest.raises(StepError, match="ZeroDivisionError"):
        engine.step_all([[LEFT, RIGHT]])
    assert_same(before, engine.get_state())


# The colony of the example, through every interface.


@pytest.fixture(scope="module")
def colony():
    return replace(runpy.run_path(str(ROOT / "examples/forage.py"))["colony"], max_episode_steps=30)


def played(envs, steps=40):
    actions = np.random.default_rng(0).integers(9, size=(steps, 1, 6)).repeat(envs.num_envs, axis=1)
    return [envs.step(action)[:4] for action in actions]


def started(task, worlds=8, **options):
    envs = operant.make_multi(task, worlds, seed=0, **options)
    envs.reset()
    return envs


@pytest.mark.slow
def test_the_colony_continues_from_a_snapshot_or_a_pickle(colony):
    envs = started(colony)
    envs.engine.set_field("agent_loads", 1)
    played(envs, 5)
    restored, unpickled = started(pickle.loads(pickle.dumps(colony)), threads=2), pickle.loads(pickle.dumps(envs))
    restored.engine.set_state(envs.engine.get_state())
    wanted = played(envs)
    assert_same(wanted, played(restored))
    assert_same(wanted, played(unpickled))


def test_a_copied_colony_continues_alike_and_a_seeded_copy_draws_its_own_layout(colony):
    envs, copies, seeded = started(colony), started(colony, 3), started(colony, 3)
    envs.engine.set_field("agent_loads", 1)
    played(envs, 5)
    copies.copy_worlds(envs, src=6)
    seeded.copy_worlds(envs, src=6, seed=1)
    for each in envs, copies, seeded:
        played(each, 40)
    for name in "agent_cells", "agent_loads", "rock", "food", "trail":
        assert_same(envs.engine.field(name)[[6, 6, 6]], copies.engine.field(name).copy())
    assert len({rocks.tobytes() for rocks in seeded.engine.field("rock")}) == 3


def test_a_colony_does_not_depend_on_its_batch(colony):
    engines = [BatchedEngine([WorldConfig(colony, seed=seed) for seed in seeds]) for seeds in ([7], [1, 2, 3, 4, 7])]
    for actions in np.random.default_rng(0).integers(9, size=(20, 6)):
        for engine in engines:
            engine.step_all([actions] * engine.num_worlds)
    assert engines[0].snapshot_hash(0) == engines[1].snapshot_hash(4) != engines[1].snapshot_hash(3)


def test_the_colony_takes_wrappers(colony):
    plain, wrapped = started(colony), started(Normalize(FrameStack(ActionRepeat(colony, 2), 3)))
    for actions in np.random.default_rng(0).integers(9, size=(10, 8, 6)):
        plain.step(actions), plain.step(actions)
        assert wrapped.step(actions)[0]["agent_0"].shape == (8, 3, 55)
    for name in "agent_cells", "agent_loads", "food", "trail":
        assert_same(plain.engine.field(name), wrapped.engine.field(name))


@pytest.mark.filterwarnings("ignore:.*unknown reset option")
def test_pettingzoo_accepts_the_colony(colony):
    parallel_api_test(operant.parallel_env(colony), num_cycles=40)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [{"walls": ()}, {"solid": False}, {"starts": "food"}, {"goals": "food"}, {"every_step": [Deposit("trail", 2)]}],
    ids=str,
)
def test_a_snapshot_of_other_interactions_is_refused(colony, changes):
    other = replace(colony, agents=[replace(colony.agents[0], **changes), *colony.agents[1:]])
    with pytest.raises(ArgumentError, match="in interactions$"):
        started(other).engine.set_state(started(colony).engine.get_state())


def test_unused_arguments_stay_out_of_stored_digests(colony):
    plain = LatticeTask(ground(Line1D(3)), [Agent()])
    added = {"ends_when_empty", "on_reset", "walls", "solid", "actions", "every_step"}
    for task, wanted in (plain, set()), (colony, added):
        assert {*settings_of(task), *settings_of(task.lattice), *settings_of(task.agents[0])} & added == wanted


# Mistakes.

FIELDS = [Field("rock", "Static"), Field("food", "Sparse"), Field("blank"), Field("me"), Field("wind", "Sparse", 2)]
YARD = Lattice(Line1D(4), FIELDS, [IdentityCopy("food")])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Agent(walls="rocks"), "agent_0's walls uses an unknown field 'rocks'. Did you mean 'rock'"),
        (lambda: Agent(walls=[(0, 1)]), r"walls\[0\] must be a field's name or id"),
        (lambda: Agent(walls=["rock"] * 65), "may list 64 fields"),
        (lambda: Agent(walls="wind"), "components=1"),
        (lambda: Agent(walls="blank"), "'blank', which each tick clears"),
        (lambda: Agent(starts="blank"), "starts uses 'blank', which each tick clears"),
        (lambda: Agent(goals="exit"), "goals uses an unknown field"),
        (lambda: Agent(solid=1), "solid must be True or False"),
        (lambda: Agent(actions=[Eat("blank")]), "Eat uses 'blank', which each tick clears"),
        (lambda: Agent(actions=[Eat("rock")]), "Eat changes 'rock', which is Static"),
        (lambda: Agent("me", actions=[Deposit("me")]), "which is an agent's marker"),
        (lambda: Agent(actions=[Drop("food")]), "agent_0 has no PickUp of it"),
        (lambda: Agent(actions=[Eat("food", carrying="food")]), "agent_0 has no PickUp of it"),
        (lambda: Agent(actions=[PickUp("food", carrying="food", not_carrying=1)]), "can never act"),
        (lambda: Agent(actions=[PickUp("food"), Drop("food", into="rock")]), "Drop changes 'rock'"),
        (lambda: Agent(actions=[PickUp("food"), Drop("food", into="blank")]), "Drop uses 'blank', which each tick"),
        (lambda: Agent(actions=Eat("food")), "actions must be a list"),
        (lambda: Agent(actions=["eat"]), r"actions\[0\] must be an Eat or"),
        (lambda: Agent(actions=[Eat("food")] * 1025), "may have 1,024 entries"),
        (lambda: Agent(actions=[[Eat("food"), Move(1)]]), "one Move, which comes first"),
        (lambda: Agent(actions=[Move((1, 0))]), "has 1 coordinates"),
        (lambda: Agent(every_step=[Move(1)]), r"every_step\[0\] must be an Eat or"),
        (lambda: Agent(every_step=[Eat("food")] * 65), "may have 64 effects"),
        (lambda: Eat("food", 0), "Eat's amount must be a finite number above 0"),
        (lambda: PickUp("food", capacity=-1), "PickUp's capacity must be"),
        (lambda: Deposit("food", reward=np.nan), "Deposit's reward must be"),
        (lambda: Drop(None), "Drop's field must be a field's name or id"),
    ],
)
def test_a_bad_agent_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        LatticeTask(YARD, [make()])


def test_a_stock_that_the_first_tick_would_clear_is_refused_though_agents_add_to_it():
    lattice = replace(YARD, fields=[*FIELDS, Field("seeds", initial=5)])
    with pytest.raises(ConfigError, match="PickUp uses 'seeds', which each tick clears"):
        LatticeTask(lattice, [Agent(actions=[PickUp("seeds"), Deposit("seeds")])])


def test_an_ending_on_a_field_that_is_always_empty_is_refused():
    with pytest.raises(ConfigError, match="ends_when_empty uses 'blank', which each tick clears"):
        LatticeTask(YARD, [Agent()], ends_when_empty="blank")


def test_an_ending_on_a_field_that_never_changes_is_refused():
    with pytest.raises(ConfigError, match="ends_when_empty is 'rock', which is Static"):
        LatticeTask(YARD, [Agent()], ends_when_empty="rock")


@pytest.mark.parametrize(
    "using",
    [
        lambda field: ScalarDiffusion("food", "food", walls=field),
        lambda field: ScalarDiffusion("food", "food", emissions={field: 1}),
        lambda field: Scatter("food", within=field),
        lambda field: Scatter("food", avoid=field),
    ],
)
def test_a_propagator_is_refused_a_layout_that_each_tick_clears(using):
    for kept in "rock", "me":
        LatticeTask(replace(YARD, propagators=[using(kept)]), [Agent("me")])
    with pytest.raises(ConfigError, match=r"propagators\[0\] \(\w+\) uses 'blank', which each tick clears"):
        LatticeTask(replace(YARD, propagators=[using("blank")]), [Agent("me")])


def test_diffusion_has_its_walls_and_emissions_as_attributes_even_if_empty():
    plain, full = ScalarDiffusion("u", "u"), ScalarDiffusion("u", "u", walls="rock", emissions={"nest": 2})
    assert (plain.walls, plain.emissions, full.walls, full.emissions) == ((), (), ("rock",), (("nest", 2),))
