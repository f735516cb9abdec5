import copy
import pickle
import tracemalloc
from collections import Counter
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from lattice_kit import SPACES, Model, engine_of, observed, still

import operant
from operant import ArgumentError, BatchedEngine, ConfigError, ObsEntry, ObserveError, StepError, WorldConfig
from operant.lattice import (
    Agent,
    AgentDisk,
    Field,
    Lattice,
    LatticeTask,
    Line1D,
    NoiseInjection,
    PythonPropagator,
    ResourceField,
    Reward,
    Ring1D,
    ScalarDiffusion,
    SetField,
    tasks,
)

from support import assert_same

# The goal's rank, the actions, the cost of a step, the time limit and the fields' sums after a reset.
SEEKERS = {
    "HeatSeeker-v0": (238, 5, 1, 200, [100.6774]),
    "CrystalNav-v0": (219, 13, 0.5, 300, [250.7157, 126.4337]),
    "LayeredHex-v0": (107, 9, 0.5, 200, [64.9273]),
}


def cells_of(envs):
    return envs.engine.field("agent_cells").copy()


@pytest.mark.slow
@pytest.mark.parametrize("task", [*SEEKERS, "HexPursuit-v0"])
def test_it_keeps_the_kernel_contract(task):
    operant.check(task, steps=40)


@pytest.mark.slow
@pytest.mark.parametrize("task", SEEKERS)
def test_gymnasium_accepts_it(task):
    check_env(gym.make(f"operant/{task}", render_mode="rgb_array").unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize("task", SEEKERS)
def test_moves_rewards_and_endings(task):
    goal, actions, cost, limit, sums = SEEKERS[task]
    envs, rng = operant.make(task, 200, seed=0), np.random.default_rng(0)
    space, worlds = envs.engine.kernel.geometry.space, np.arange(200)
    model, moves = Model(space), np.array([(0,) * len(space.sizes), *space.offsets])
    fields = envs.reset()[0].reshape(200, -1, space.cell_count)
    np.testing.assert_allclose(fields.sum(axis=2, dtype=float), [[*sums, 1]] * 200, rtol=2e-6)
    assert envs.single_action_space.n == actions and envs.engine.max_episode_steps == limit
    arrivals = 0
    for _ in range(30):
        before, chosen = cells_of(envs)[:, 0], rng.integers(actions, size=200)
        after = np.array(
            [model.rank.get(tuple(space.cells[c] + moves[a]), c) for c, a in zip(before, chosen, strict=True)]
        )
        *_, reward, terminated, _, info = envs.step(chosen)
        *scents, marker = info["final_obs"].reshape(fields.shape).swapaxes(0, 1)
        np.testing.assert_array_equal(marker, np.eye(space.cell_count)[after])
        np.testing.assert_array_equal(terminated, after == goal)
        value = (scents[0] - sum(scents[1:]))[worlds, after]
        np.testing.assert_allclose(reward, 0.1 * value - cost + 100 * terminated, atol=1e-5)
        arrivals += terminated.sum()
    assert arrivals


@pytest.mark.parametrize(
    ("task", "wanted"),
    [("HeatSeeker-v0", range(256)), ("CrystalNav-v0", {*range(256)} - {219}), ("LayeredHex-v0", range(0, 108, 3))],
)
def test_starts_are_uniform_over_their_cells(task, wanted):
    counts = Counter(BatchedEngine.from_env(task, 6000, seed=0).field("agent_cells")[:, 0].tolist())
    assert set(counts) == set(wanted)
    mean = 6000 / len(wanted)
    assert sum((n - mean) ** 2 / mean for n in counts.values()) < len(wanted) + 4 * np.sqrt(2 * len(wanted))


def test_a_task_is_its_lattice_after_the_warm_up():
    engine, plain = BatchedEngine.from_env("CrystalNav-v0", 1, seed=4), engine_of(tasks.crystal_nav().lattice)
    engine.step_all([0])
    cell = plain.kernel.geometry.space.cells[engine.field("agent_cells")[0, 0]]
    for _ in range(80 + 1 + 1):
        plain.step_all([[SetField("agent_pos", cell, 1)]])
    assert plain.snapshot_hash(0) == engine.snapshot_hash(0)


def test_arriving_at_the_limit_sets_both_flags():
    engine = BatchedEngine.from_env("HeatSeeker-v0", 1, seed=0)
    engine.set_field("agent_cells", 237)
    results = [engine.step_all([action]) for action in [0] * 199 + [4]]
    assert [(r.terminated[0], r.truncated[0]) for r in results[-2:]] == [(False, False), (True, True)]


def test_hex_pursuit_follows_its_rules():
    envs, rng = operant.make_multi("HexPursuit-v0", 300, seed=0), np.random.default_rng(0)
    space, moves = envs.engine.kernel.geometry.space, [(1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1), (0, 0)]
    window = np.moveaxis(np.mgrid[-3:4, -3:4], 0, -1).reshape(49, 2)
    in_disk, catches = np.array([Model(space).length(offset) <= 3 for offset in window.tolist()]), 0
    envs.reset()
    assert space.distance(*space.cells[cells_of(envs).T]).min() == 4
    for _ in range(40):
        chosen = rng.integers(7, size=(300, 2))
        after = (space.cells[cells_of(envs)] + np.array(moves)[chosen]).clip(0, 11)
        _, rewards, terminated, _, info = envs.step(chosen)
        gap = space.distance(after[:, 0], after[:, 1])
        assert rewards["predator"].tolist() == (50 * (gap == 0) - gap).tolist() == (-rewards["prey"]).tolist()
        assert terminated["prey"].tolist() == (gap == 0).tolist()
        for k, agent in enumerate(envs.agents):
            shown = after[:, k, None] + window
            valid = in_disk & ((shown >= 0) & (shown < 12)).all(axis=2)
            markers = [valid & (shown == after[:, other, None]).all(axis=2) for other in (0, 1)]
            np.testing.assert_array_equal(info["final_obs"][agent], np.hstack(markers))
            np.testing.assert_array_equal(info.get("final_info", info)["obs_mask"][:, k], np.hstack([valid, valid]))
        assert envs.engine.field("prey").sum() == envs.engine.field("predator").sum() == 300
        catches += (gap == 0).sum()
    assert catches


def test_swapping_cells_is_no_catch_and_the_engine_gives_the_mask():
    engine = BatchedEngine.from_env("HexPursuit-v0", 1, seed=0)
    engine.set_field("agent_cells", [0, 1])
    result = engine.step_all([[0, 1]])
    assert result.rewards.tolist() == [[-1, 1]] and not result.terminated[0]
    assert observed(engine)[1].ravel().tolist() == engine.field("obs_mask").ravel().tolist()


def test_the_mask_follows_another_spec():
    envs = operant.make_multi("HexPursuit-v0", 2, seed=0, obs_spec=[ObsEntry("prey", AgentDisk(1))])
    observations, info = envs.reset()
    assert info["obs_mask"].shape == (2, 2, 9) and observations["prey"][:, 4].all()
    unlike = [Agent(), Agent(observes=[ObsEntry("u", AgentDisk(1))])]
    with pytest.raises(ObserveError, match="equally many"):
        operant.make_multi(LatticeTask(still(Ring1D(5), 0), unlike, report_mask=True))


@pytest.mark.slow
@pytest.mark.parametrize("space", SPACES[::3] + SPACES[-4:], ids=repr)
def test_moves_and_distances_on_any_space(space):
    agents = [Agent(reward=Reward(distance=1)) for _ in range(3)]
    engine, model = BatchedEngine.from_env(LatticeTask(still(space, 0), agents), 20, seed=0), Model(space)
    before = engine.field("agent_cells").tolist()
    rewards = engine.step_all(np.random.default_rng(0).integers(1 + len(space.offsets), size=(20, 3))).rewards
    for old, new, reward in zip(before, engine.field("agent_cells").tolist(), rewards, strict=True):
        assert all(b in (a, *model.neighbours[a]) for a, b in zip(old, new, strict=True))
        gaps = [[model.distance(model.cells[a], model.cells[b]) for b in new] for a in new]
        assert reward.tolist() == [sorted(row)[1] for row in gaps]


def test_a_rare_start_is_found_and_an_impossible_one_reported():
    def starts(distance):
        task = LatticeTask(still(Line1D(300), 0), [Agent(starts=[0]), Agent(min_distance=distance)])
        return BatchedEngine.from_env(task, 200, seed=0).field("agent_cells")[:, 1]

    assert set(starts(297).tolist()) == {297, 298, 299}
    with pytest.raises(StepError, match="min_distance"):
        starts(300)


WARM = Lattice(Line1D(9), [Field("u"), Field("me", "Sparse")], [ScalarDiffusion(0, 0, 0.3, sources=[(0, 1)])], dt=1)


def test_a_warm_up_that_never_differs_is_paid_for_once(monkeypatch):
    steps, step_all = [], BatchedEngine.step_all
    monkeypatch.setattr(BatchedEngine, "step_all", lambda *given: steps.append(step_all(*given)))
    task = LatticeTask(WARM, [Agent("me")], warmup=7)
    for _ in range(2):
        operant.make(task, 50).reset()
    assert len(steps) == 7


def test_a_warm_up_with_noise_or_python_runs_in_each_reset():
    noisy = LatticeTask(replace(WARM, propagators=[NoiseInjection("u", scale=1)]), [Agent("me")], warmup=99)
    assert BatchedEngine.from_env(noisy, 500, seed=0).field("u").std(axis=0) == pytest.approx(10, rel=0.15)
    ticks = []
    counting = replace(WARM, propagators=[PythonPropagator("count", lambda *given: ticks.append(given[3]))])
    engine = BatchedEngine.from_env(LatticeTask(counting, [Agent("me")], warmup=2), 1)
    engine.step_all([0]), engine.reset_all()
    assert ticks == [1, 2, 3, 4, 1, 2, 3]


def test_a_failed_tick_leaves_the_agent_where_it_was():
    fragile = replace(WARM, propagators=[PythonPropagator("fuse", lambda *given: 1 / (given[3] - 3), writes=["u"])])
    engine = BatchedEngine.from_env(LatticeTask(fragile, [Agent("me", starts=[4])]), 1)
    engine.step_all([2])
    with pytest.raises(StepError, match="ZeroDivisionError"):
        engine.step_all([2])
    assert engine.field("agent_cells")[0, 0] == 5 and np.flatnonzero(engine.field("me")).tolist() == [5]


def test_tasks_in_a_batch_may_differ_in_their_propagators():
    def task(rate, **changes):
        stages = [ScalarDiffusion(0, 0, rate, sources=[(0, 1)])]
        return LatticeTask(replace(WARM, propagators=stages), [Agent("me")], **{"warmup": 5, **changes})

    rates = 0.1, 0.4, 0.1
    engine = pickle.loads(pickle.dumps(BatchedEngine([WorldConfig(task(rate), seed=1) for rate in rates])))
    for world, rate in enumerate(rates):
        assert_same(observed(engine)[0][world], observed(BatchedEngine([WorldConfig(task(rate), seed=1)]))[0][0])
    with pytest.raises(ConfigError, match="warmup, but world 1"):
        BatchedEngine([WorldConfig(task(0.1)), WorldConfig(task(0.1, warmup=6))])


def test_python_rewards_and_endings():
    task = LatticeTask(
        WARM,
        [Agent("me", starts=[4], reward=Reward(step=0.5))],
        reward_fn=lambda fields, cells: fields["me"].argmax(axis=1),
        terminated_fn=lambda fields, cells: cells[:, 0] == 3,
    )
    result = BatchedEngine.from_env(task, 2).step_all([1, 2])
    assert result.rewards.tolist() == [3.5, 5.5] and result.terminated.tolist() == [True, False]
    engine = BatchedEngine.from_env(replace(task, reward_fn=lambda fields, cells: [1, 2, 3]), 2)
    with pytest.raises(ArgumentError, match=r"reward_fn must return shape \(2,\)"):
        engine.step_all([1, 2])
    assert engine.field("agent_cells").tolist() == [[4], [4]]


def test_a_marker_survives_a_full_writer():
    lattice = Lattice(Line1D(5), [Field("me")], [PythonPropagator("idle", lambda *_: None, writes=["me"])])
    engine = BatchedEngine.from_env(LatticeTask(lattice, [Agent("me", starts=[2])]), 1)
    assert engine.field("me").tolist() == [[0, 0, 1, 0, 0]]
    engine.step_all([2])
    assert engine.field("me").tolist() == [[0, 0, 0, 1, 0]]


def test_a_warm_up_may_leave_categories_with_any_values():
    def farm(rate):
        fields = [Field("crop", "Sparse", categories=2, initial=1), Field("here")]
        lattice = Lattice(Line1D(2), fields, [ResourceField("crop", "here", regrowth_rate=rate, capacity=9)], dt=1)
        return LatticeTask(lattice, [Agent()], warmup=3)

    for rates in [0.5], [0.5, 0.25]:
        engine = pickle.loads(pickle.dumps(BatchedEngine([WorldConfig(farm(rate)) for rate in rates])))
        engine.reset_all()
        assert engine.field("crop")[:, 0].tolist() == [1 + 4 * rate for rate in rates]


WAYS_TO_KEEP = {
    "itself": lambda fields: fields,
    "index": lambda fields: {"me": fields["me"]},
    "get": lambda fields: {"me": fields.get("me")},
    "setdefault": lambda fields: {"me": fields.setdefault("me")},
    "pop": lambda fields: {"me": fields.pop("me")},
    "popitem": lambda fields: dict([fields.popitem()]),
    "items": lambda fields: dict(fields.items()),
    "values": lambda fields: dict(zip(fields, fields.values(), strict=True)),
    "dict": dict,
    "unpack": lambda fields: {**fields},
    "or": lambda fields: fields | {},
    "copy": lambda fields: fields.copy(),
    "copy.copy": copy.copy,
}


@pytest.mark.parametrize("callback", ["reward_fn", "terminated_fn"])
@pytest.mark.parametrize("way", WAYS_TO_KEEP)
def test_what_a_callback_keeps_never_changes(callback, way):
    kept = []

    def keep(fields, cells):
        kept.append((WAYS_TO_KEEP[way](fields), cells))
        return [0]

    engine = BatchedEngine.from_env(LatticeTask(WARM, [Agent("me", starts=[0])], **{callback: keep}), 1)
    for _ in range(3):
        engine.step_all([2])
    engine.reset_all()
    assert [(fields["me"].argmax(), cells.item()) for fields, cells in kept] == [(1, 1), (2, 2), (3, 3)]
    assert not kept[0][0]["me"].flags.writeable and not kept[0][1].flags.writeable


def test_a_field_that_no_callback_reads_is_not_copied():
    lattice = replace(WARM, fields=[*WARM.fields, Field("large", components=2**16)])
    task = LatticeTask(lattice, [Agent(observes=["u"])], reward_fn=lambda fields, cells: fields["u"][:, 0])
    engine = BatchedEngine.from_env(task, 1)
    engine.step_all([0])
    tracemalloc.start()
    try:
        engine.step_all([0])
        assert tracemalloc.get_traced_memory()[1] < engine.field("large").nbytes / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("callback", "value"),
    [
        *(("reward_fn", value) for value in (np.nan, -np.inf, 1e39, 3e38, np.float32(3e38))),
        *(("terminated_fn", value) for value in (np.nan, np.inf)),
    ],
)
def test_a_callback_must_be_finite_in_live_worlds(callback, value):
    answer = np.zeros(2, type(value))
    agent = Agent("me", starts=[1], goals=[0], reward=Reward(step=1e38))
    engine = BatchedEngine.from_env(LatticeTask(WARM, [agent], **{callback: lambda *_: answer}), 2)
    before, answer[1] = engine.get_state(), value
    with pytest.raises(ArgumentError, match=rf"{callback}\(...\)\[1"):
        engine.step_all([2, 1])
    assert_same(before, engine.get_state())
    answer[1] = 0
    assert engine.step_all([2, 1]).terminated.tolist() == [False, True]
    answer[1] = value
    assert engine.step_all([0, 0]).rewards.tolist() == [np.float32(1e38), 0]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize(("call", "calls_before"), [("step", 1), ("step", 5), ("reset", 1), ("reset", 5)])
def test_an_interrupt_undoes_a_step_or_reset_with_its_warm_up(kind, call, calls_before):
    calls, armed = [], []

    def count(reads, previous, writes, *_):
        writes[0] += 1
        calls.append(None)
        if armed and len(calls) > calls_before:
            raise armed.pop()

    lattice = replace(WARM, propagators=[PythonPropagator("count", count, writes=[("u", "Incremental")])])
    envs = operant.make(LatticeTask(lattice, [Agent("me")], warmup=2, max_episode_steps=2), 3, seed=0)
    envs.reset()
    envs.step([1, 2, 1])  # so the next step ends each episode, and warms up the next
    before = envs.engine.get_state()
    calls.clear()
    armed.append(kind)
    with pytest.raises(kind):
        envs.step([1, 2, 1]) if call == "step" else envs.reset(seed=5)
    assert len(calls) == calls_before + 1
    assert_same(before, envs.engine.get_state())
    assert envs.step([1, 2, 1])[3].all()


def walk(scale=1, rate=1, agent=None, **changes):
    """A task whose functions are new each time."""
    drip = PythonPropagator("drip", lambda reads, previous, writes, *_: writes[0].fill(rate), writes=["u"])
    agents = [Agent(**{"marker": "me", "goals": [1], **(agent or {})}), Agent()]
    options = {"reward_fn": lambda fields, cells: scale * cells, **changes}
    return BatchedEngine.from_env(LatticeTask(replace(WARM, propagators=[drip]), agents, **options), 2)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"agent": {"goals": [8]}}, "goals"),
        ({"agent": {"starts": [3]}}, "starts"),
        ({"agent": {"min_distance": 2}}, "starts"),
        ({"agent": {"moves": [0, 1, -1]}}, "moves"),
        ({"agent": {"marker": None}}, "markers"),
        ({"agent": {"reward": Reward(goal=1)}}, "rewards"),
        ({"agent": {"reward": Reward(fields={"u": 1})}}, "rewards"),
        ({"warmup": 1}, "warmup"),
        ({"meeting_ends": True}, "meeting_ends"),
        ({"scale": 2}, "reward_fn"),
        ({"terminated_fn": lambda fields, cells: [0, 0]}, "terminated_fn"),
        ({"rate": 2}, "propagators"),
    ],
)
def test_a_snapshot_of_another_task_is_refused(changes, rule):
    state = walk().get_state()
    with pytest.raises(ArgumentError, match=f"from LatticeTask .* in {rule}$"):
        walk(**changes).set_state(state)


def test_a_snapshot_fits_the_same_rules_however_they_are_written():
    engine, state = walk(agent={"marker": 1, "goals": [1, 1], "observes": ["u"]}), walk().get_state()
    engine.set_state(state)
    assert_same(state, engine.get_state())


def test_a_frame_shows_the_agent_move():
    env = gym.make("operant/HeatSeeker-v0", render_mode="rgb_array")
    env.reset(seed=0)
    spots = []
    for cell in 0, 255:
        env.unwrapped.engine.set_field("agent_cells", cell)
        frame = env.render().astype(int)[:480]  # the legend is below
        spots.append(np.argwhere(frame[..., 2] > frame[..., 0] + 100).mean(axis=0) / len(frame))
    np.testing.assert_allclose(spots, [[0.05, 0.05], [0.95, 0.95]], atol=0.02)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LatticeTask(WARM, []), "agents must have from 1 to 64"),
        (lambda: LatticeTask(None, [Agent()]), "must be a Lattice"),
        (lambda: LatticeTask(WARM, [Agent("you")]), "marker uses an unknown field 'you'"),
        (lambda: LatticeTask(WARM, [Agent(goals=[3, 9])]), r"goals\[1\] is \(9,\), which is not a cell"),
        (lambda: LatticeTask(WARM, [Agent(starts=[])]), "at least one cell"),
        (lambda: LatticeTask(WARM, [Agent(moves=[(0, 1)])]), "has 1 coordinates"),
        (lambda: LatticeTask(WARM, [Agent(reward=Reward(fields={"v": 1}))]), "reward uses an unknown field"),
        (lambda: LatticeTask(WARM, [Agent(name="a"), Agent(name="a")]), "its own name"),
        (lambda: LatticeTask(WARM, [Agent()], warmup=-1), "warmup must be"),
        (lambda: LatticeTask(WARM, [Agent()], reward_fn=3), "must be a function"),
        (lambda: Reward(step=np.nan), "step reward must be a finite"),
        (lambda: Agent(bounds=(1, 0)), "high bound must be"),
    ],
)
def test_a_bad_task_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize("misplaced", [False, True])
@pytest.mark.parametrize(("worlds", "threads"), [(40, 1), (1030, 1), (4100, 1), (2070, 2)])
def test_observations_are_the_fields_at_sizes_that_are_written_past_the_cache(worlds, threads, misplaced):
    envs = operant.make("HeatSeeker-v0", worlds, seed=0, threads=threads)
    held = operant.make("HeatSeeker-v0", worlds, seed=0, autoreset_mode="Disabled")
    envs.reset(), held.reset()
    for each in envs, held:
        each.engine.set_field("agent_cells", 237, mask=np.arange(worlds) % 19 == 0)  # beside the goal
    memory = np.empty(512 * worlds + 32, np.float32)
    out = memory[-memory.ctypes.data % 64 // 4 + misplaced :][: 512 * worlds].reshape(worlds, 512)
    observations, _, terminated, _, info = envs.step(np.full(worlds, 4), out=out)
    assert terminated[::19].all()
    np.testing.assert_array_equal(info["final_obs"], held.step(np.full(worlds, 4))[0])
    np.testing.assert_array_equal(observations, np.hstack([envs.engine.field(name) for name in ("heat", "agent_pos")]))
