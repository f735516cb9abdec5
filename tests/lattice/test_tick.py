import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from lattice_kit import engine_of, noise, observed, stepped, still

from operant import ArgumentError, BatchedEngine, BusyError, ConfigError, StepError, TooLargeError, WorldConfig
from operant.lattice import (
    Field,
    FlowField,
    Hex2D,
    IdentityCopy,
    Lattice,
    Line1D,
    NoiseInjection,
    Propagator,
    PythonPropagator,
    Reason,
    ReplayWriter,
    ScalarDiffusion,
    SetField,
    SetFields,
    Square4,
    Square8,
    verify_replay,
)

from support import assert_same, python

FIELDS = [Field("heat"), Field("mark"), Field("kept", "Sparse"), Field("wall", "Static", initial=4)]
ROOM = Lattice(Line1D(3), [*FIELDS, Field("wind", "Sparse", 2)], [ScalarDiffusion("heat", "heat", 0.25)], dt=1)


def values(engine, *names, world=0):
    return [engine.field(name)[world].tolist() for name in names]


def brief(receipts):
    return [(receipt.command_index, receipt.reason_code.name, receipt.accepted) for receipt in receipts]


def test_f1_a_command_on_a_written_field_takes_effect_in_the_same_tick():
    engine = engine_of(ROOM)
    engine.step_all([[SetField("heat", 1, 8)]])
    assert values(engine, "heat") == [[2, 4, 2]]


def test_other_commands_are_observed_now_and_read_next_tick():
    engine = engine_of(replace(ROOM, propagators=[ScalarDiffusion("mark", "heat")]))
    engine.step_all([[SetField("mark", 0, 1), SetField("kept", 2, 3), SetField("wall", 0, 0)]])
    assert values(engine, "heat", "mark", "kept", "wall") == [[0, 0, 0], [1, 0, 0], [0, 0, 3], [4, 4, 4]]
    engine.step_all([[]])
    assert values(engine, "heat", "mark", "kept", "wall") == [[1, 0, 0], [0, 0, 0], [0, 0, 3], [4, 4, 4]]


def test_f3_reset_restores_the_initial_values():
    grid = np.arange(6).reshape(2, 3)
    engine = stepped(Lattice(Hex2D(2, 3), [Field("u", initial=grid)], [ScalarDiffusion(0, 0, 1)]), 2, worlds=2)
    engine.reset_world(1, 5)
    assert engine.field("u")[1].tolist() == list(range(6)) != engine.field("u")[0].tolist()
    assert [engine.world_tick(i) for i in range(3)] == [2, 0, None] and engine.world_seed(1) == 5


def test_f4_a_command_names_a_component():
    engine = engine_of(ROOM)
    result = engine.step_all([[SetField("wind", 1, 5), SetField("wind", 2, 6, 1), SetField("wind", 0, 7, 2)]])
    assert values(engine, "wind") == [[[0, 0], [5, 0], [0, 6]]]
    assert result.receipts[0][2].reason_code == Reason.NotApplied


def test_receipts_come_refused_then_expired_then_in_order():
    engine = stepped(replace(ROOM, queue_capacity=9))
    commands = [
        SetField("kept", 0, 1, priority_class=1),
        SetField("kept", 0, 2, expires_after_tick=2),
        "move",
        SetField("kept", 1, 3, expires_after_tick=1, priority_class=9),
        SetField("nothing", 0, 1),
        SetField("wall", 0, 1),
        SetField("kept", 3, 1),
        SetField("kept", -1, 1),
        SetField("kept", (0, 0), 1),
        SetField("kept", 2, 1, expires_after_tick=0),
    ]
    result = engine.step_all([commands])
    engine.step_all([[SetField("mark", 0, 1)]])  # receipts are read late, and must still be that step's
    assert brief(result.receipts[0]) == [
        *[(9, "QueueFull", False), (3, "Stale", True), (1, "Applied", True), (2, "UnsupportedCommand", False)],
        *[(k, "NotApplied", False) for k in range(4, 9)],
        (0, "Applied", True),
    ]
    assert [receipt.applied_tick_id for receipt in result.receipts[0]] == [0, 0, 2, *[0] * 6, 2]
    assert values(engine, "kept") == [[1, 0, 0]] and result.metrics[0].queue_full_rejections == 1


def test_the_default_queue_admits_1024():
    engine = engine_of(ROOM)
    engine.step_all([[SetField("kept", 0, k) for k in range(1030)]])
    assert engine.field("kept")[0, 0] == 1023


@pytest.mark.parametrize("seed", range(5))
def test_commands_sort_by_priority_source_sequence_and_place(seed):
    rng, last = np.random.default_rng(seed), 99
    keys = [(int(rng.integers(-1, 2)), *rng.choice([0, 1, None], 2)) for _ in range(60)]
    commands = [SetField("kept", 0, k, priority_class=p, source_id=i, source_seq=s) for k, (p, i, s) in enumerate(keys)]
    ranks = [(p, last, last) if i is None else (p, i, last if s is None else s) for p, i, s in keys]
    wanted, engine = sorted(range(60), key=ranks.__getitem__), engine_of(ROOM)
    assert [receipt.command_index for receipt in engine.step_all([commands]).receipts[0]] == wanted
    assert engine.field("kept")[0, 0] == wanted[-1]


def test_set_fields_equals_lists_of_commands():
    rng, shape = np.random.default_rng(0), (4, 30)
    names = "component", "expires_after_tick", "priority_class", "source_id", "source_seq"
    fields, coords, numbers = rng.integers(-1, 6, shape), rng.integers(-1, 4, (*shape, 1)), noise(shape)
    options = {name: rng.integers(0, 3, shape) for name in names}
    columns = SetFields(fields, coords, numbers, **options)
    lists = [
        [SetField(fields[i, k], coords[i, k], numbers[i, k], **{n: options[n][i, k] for n in names}) for k in range(30)]
        for i in range(4)
    ]
    a, b = (engine_of(replace(ROOM, queue_capacity=25), 4) for _ in "ab")
    assert a.step_all(columns).receipts[:] == b.step_all(lists).receipts[:]
    assert_same(a.get_state(), b.get_state())
    assert columns.for_world(2) == lists[2] == pickle.loads(pickle.dumps(lists[2])) and a.field("kept").any()


def test_what_a_python_propagator_reads_and_writes():
    seen = []

    def first(reads, previous, writes, tick, dt, cells):
        seen.append([array.tolist() for array in (*reads, *previous, *writes)] + [tick, dt, cells])
        for array in (*reads, *previous, *writes):
            array += 10

    fields = [Field(name, "Sparse" if name == "c" else "PerTick", initial=k) for k, name in enumerate("abcde", 1)]
    stages = [
        PythonPropagator("first", first, ["a", "d"], ["b"], [("a", "Full"), ("b", "incremental"), "c"]),
        PythonPropagator("second", first, reads=["a", "e"], reads_previous=["a"], writes=["d"]),
    ]
    engine = stepped(Lattice(Line1D(1), fields, stages, dt=0.5))
    assert seen == [[[1], [4], [2], [0], [2], [3], 1, 0.5, 1], [[10], [5], [1], [0], 1, 0.5, 1]]
    assert values(engine, *"abcde") == [[10], [12], [13], [10], [0]]


def heat_first_cell(reads, previous, writes, *_):
    writes[0][0] = 5


@pytest.mark.parametrize(
    ("mutability", "mode", "next_tick"),
    [("PerTick", "Full", 0), ("PerTick", "Incremental", 7), ("Sparse", "Full", 7), ("Sparse", "Incremental", 7)],
)
def test_a_command_stays_on_a_cell_that_the_writer_leaves_alone(mutability, mode, next_tick):
    heater = PythonPropagator("heater", heat_first_cell, writes=[("u", mode)])
    engine = engine_of(Lattice(Line1D(2), [Field("other"), Field("u", mutability, 2)], [heater]), 2)
    commands = [SetField("u", 0, 9), SetField("u", 1, 3, 1), SetField("u", 1, 7, 1), SetField("other", 1, 4)]
    result = engine.step_all([commands, []])
    assert {receipt.reason_code for receipt in result.receipts[0]} == {Reason.Applied}
    assert engine.field("u").tolist() == [[[5, 0], [0, 7]], [[5, 0], [0, 0]]]
    engine.step_all(None)
    assert values(engine, "u") == [[[5, 0], [0, next_tick]]]


@pytest.mark.parametrize("reading", ["reads", "reads_previous"])
def test_a_full_writer_that_reads_its_field_counts_a_command_once(reading):
    def carry(reads, previous, writes, *_):
        writes[0][1:] += (reads + previous)[0][:-1]

    engine = engine_of(replace(ROOM, propagators=[PythonPropagator("carry", carry, **{reading: [0]}, writes=[0])]))
    engine.step_all([[SetField("heat", 0, 1), SetField("heat", 1, 2)]])
    assert values(engine, "heat") == [[0, 1, 2]]


def test_a_failed_tick_undoes_a_command_under_a_full_writer():
    engine = engine_of(Lattice(Line1D(2), [Field("u", initial=3)], [PythonPropagator("p", divmod, writes=["u"])]))
    with pytest.raises(StepError):
        engine.step_all([[SetField("u", 1, 7)]])
    assert values(engine, "u") == [[3, 3]]


def fuse(reads, previous, writes, *_):
    """Fails while the field ``kept`` is negative on cell 0."""
    writes[0][:] += 1
    if previous[0][0] < 0:
        raise KeyError("blown")


FRAGILE = replace(
    ROOM,
    propagators=[*ROOM.propagators, NoiseInjection("wind"), PythonPropagator("fuse", fuse, [], ["kept"], ["kept"])],
)
BLOW = [SetField("heat", 0, 3), SetField("heat", 0, 5), SetField("mark", 1, 1), SetField("kept", 0, -1)]


def test_f2_f9_a_failed_world_rolls_back_and_the_others_step():
    engine, untroubled = (engine_of(FRAGILE, 4, ["heat"]) for _ in "ab")
    for each in engine, untroubled:
        each.step_all([[SetField("mark", 2, 6), SetField("heat", 1, 2)]] * 4)
    before, output, mask = engine.snapshot_hash(1), np.full(12, 7, np.float32), np.full(12, 7, np.uint8)
    with pytest.raises(StepError, match=r"world 1 .*so did 2.*KeyError: 'blown'") as caught:
        engine.step_and_observe([[], [*BLOW, "x"], BLOW, []], output, mask)
    error = caught.value
    assert error.worlds == (1, 2) and isinstance(error.__cause__, KeyError)
    assert error.result.tick_ids.tolist() == [2, 1, 1, 2] and engine.snapshot_hash(1) == before
    assert brief(error.result.receipts[1])[3:] == [(3, "TickRollback", True), (4, "UnsupportedCommand", False)]
    assert (output == 7).all() and (mask == 7).all()
    untroubled.step_all(None)
    assert engine.snapshot_hash(3) == untroubled.snapshot_hash(3)
    engine.step_all(None)
    assert engine.snapshot_hash(1) == untroubled.snapshot_hash(1)  # the noise too


def test_three_failures_in_a_row_disable_a_world_until_it_is_reset():
    engine = engine_of(FRAGILE)

    def fail(commands, message="blown"):
        with pytest.raises(StepError, match=message) as caught:
            engine.step_all([commands])
        return caught.value.result

    fail(BLOW), fail(BLOW), engine.step_all(None), fail(BLOW), fail(BLOW), fail(BLOW)
    result = fail(BLOW[:2], "disabled")
    assert brief(result.receipts[0]) == [(0, "TickDisabled", False), (1, "TickDisabled", False)]
    counts = result.metrics[0]
    assert (counts.rollback_events, counts.tick_disabled_transitions, counts.tick_disabled_rejections) == (5, 1, 2)
    engine.reset_world(0, 0)
    assert engine.step_all(None).metrics[0].rollback_events == 0


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda engine, writes: writes.__setitem__(0, np.ones(3)), TypeError),
        (lambda engine, writes: writes.clear(), TypeError),
        (lambda engine, writes: writes[0].resize(2, refcheck=False), ValueError),
        (lambda engine, writes: engine.step_all(None), BusyError),
    ],
)
def test_a_python_propagator_that_misbehaves_fails_its_tick(function, cause):
    stage = PythonPropagator("odd", lambda reads, previous, writes, *_: function(engine, writes), writes=["heat"])
    engine = engine_of(replace(ROOM, propagators=[stage]))
    with pytest.raises(StepError) as caught:
        engine.step_all(None)
    assert isinstance(caught.value.__cause__, cause)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit])
def test_an_interrupt_in_a_python_propagator_undoes_the_whole_step(kind):
    calls = []

    def interrupt(*_):
        assert np.float32(1e-38) / np.float32(10) > 0  # Python runs with subnormal numbers
        calls.append(None)
        if len(calls) == 2:
            raise kind

    room = replace(FRAGILE, propagators=[*FRAGILE.propagators, PythonPropagator("stop", interrupt)], queue_capacity=4)
    engine, file = engine_of(room, 5), io.BytesIO()
    before, commands = engine.get_state(), [[SetField("heat", 1, 2)] * 5, BLOW, [], [], []]
    with ReplayWriter(file, engine) as log:
        with pytest.raises(kind):
            engine.step_all(commands)
        log.record(commands)
        assert len(calls) == 2
        assert_same(before, engine.get_state())

        commands[1] = []
        metrics = engine.step_all(commands).metrics
        log.record(commands)
    assert [(each.queue_full_rejections, each.rollback_events) for each in metrics] == [(1, 0), *[(0, 0)] * 4]
    assert str(verify_replay(io.BytesIO(file.getvalue()), room)) == "1 tick reproduced"


def test_times_need_profile():
    plain, timed = (engine_of(FRAGILE, 2, profile=profile).step_all(None).metrics[1] for profile in (False, True))
    assert (plain.total_us, plain.propagator_us, plain.command_processing_us) == (None, None, None)
    assert [name for name, _ in timed.propagator_us] == ["ScalarDiffusion", "NoiseInjection", "fuse"]
    parts = [timed.command_processing_us, timed.snapshot_publish_us, *dict(timed.propagator_us).values()]
    assert 0 < sum(parts) <= timed.total_us and plain.memory_bytes >= 6 * 3 * 4


def variant(k):
    space = Square8(17, 19, "Wrap")
    stages = [ScalarDiffusion("u", "u", 0.01 * (k % 7)), FlowField("u", "flow"), NoiseInjection("v")][: 1 + k % 3]
    fields = [Field("u", initial=noise(space.shape, k % 5)), Field("v"), Field("flow", components=2)]
    return Lattice(space, fields, stages, dt=1 / (1 + k % 2))


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2, 3, 7])
def test_a_world_in_a_batch_equals_that_world_alone(threads):
    def run(worlds, threads):
        engine = BatchedEngine([WorldConfig(variant(k), seed=k) for k in worlds], ["u", "v", "flow"], threads=threads)
        output, mask = observed(engine)
        for tick in range(30):
            engine.step_and_observe([[SetField("u", (k % 17, tick % 19), k)] for k in worlds], output, mask)
        return output[:, 0]

    together = run(range(41), threads)
    for k in 0, 5, 19, 40:
        assert_same(together[k], run([k], 1)[0])
    assert_same(together[::-1], run(range(40, -1, -1), 1))


def test_snapshots_and_pickles_continue_bit_for_bit():
    engine = BatchedEngine([WorldConfig(variant(k), seed=k) for k in range(3)])
    engine.step_all(None)
    copy = pickle.loads(pickle.dumps(engine))
    engine.step_all(None), copy.step_all(None)
    assert_same(engine.get_state(), copy.get_state())
    with pytest.raises(ArgumentError, match="tables"):
        engine_of(variant(1), 3).set_state(engine.get_state())


def test_a_snapshot_fits_only_worlds_with_the_same_functions_in_the_same_places():
    def engine(*functions):
        rooms = [replace(ROOM, propagators=[PythonPropagator("p", each, writes=["heat"])]) for each in functions]
        return BatchedEngine([WorldConfig(room) for room in rooms])

    state = engine(fuse, heat_first_cell, fuse).get_state()
    engine(fuse, heat_first_cell, fuse).set_state(state)
    for other in engine(heat_first_cell, fuse, heat_first_cell), engine(fuse, heat_first_cell, heat_first_cell):
        with pytest.raises(ArgumentError, match="snapshot"):
            other.set_state(state)
    assert state["environment"] == "Lattice"


def test_the_snapshot_hash_sees_bits_and_places_but_no_tick_or_seed():
    hashes = [engine_of(still(Line1D(2), u)).snapshot_hash(0) for u in ([0, 1], [-0.0, 1], [1, 0])]
    assert len(set(hashes)) == 3
    assert stepped(still(Line1D(2), [0, 1]), 3, worlds=2).snapshot_hash(1) == hashes[0]


def test_a_field_may_be_named_reward():
    room = Lattice(Line1D(2), [Field("reward", initial=[1, 2])], [IdentityCopy("reward")])
    assert values(stepped(room), "reward") == [[1, 2]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: replace(ROOM, fields=[]), "fields must have from 1"),
        (lambda: replace(ROOM, propagators=[]), "propagators must have from 1"),
        (lambda: replace(ROOM, propagators=[fuse]), r"propagators\[0\] must be a Propagator"),
        (lambda: replace(ROOM, propagators=[IdentityCopy(0), IdentityCopy("heat")]), "one writer"),
        (lambda: replace(ROOM, fields=[Field("heat")] * 2), "2 are named 'heat'"),
        (lambda: replace(ROOM, fields=[Field("heat", initial=[1, 2])]), r"shape \(3,\), not \(2,\)"),
        (lambda: replace(ROOM, space=None), "space must be a space"),
        *(
            (lambda dt=dt: replace(ROOM, dt=dt), "dt must be a finite number above 0")
            for dt in (0, np.inf, np.nan, "1")
        ),
        (lambda: Field("heat", "Sticky"), "unknown mutability"),
        (lambda: Field("heat", components=0), "components must be"),
        (lambda: Field("kind", categories=3, initial=[0, 3]), r"initial\[1\] is 3.0, but .* from 0 to 2,"),
        (lambda: PythonPropagator("p", None), "step_fn must be a function"),
        (lambda: PythonPropagator("p", fuse, writes=[("heat", "Half")]), "unknown write mode"),
        (lambda: BatchedEngine([WorldConfig(ROOM, dt=2)]), "take no parameters"),
        (lambda: BatchedEngine([]), "at least one"),
    ],
)
def test_a_bad_world_is_refused_when_building(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    "odd",
    [
        replace(ROOM, space=Line1D(3, "Wrap")),
        replace(ROOM, space=Line1D(4)),
        replace(ROOM, fields=FIELDS),
        replace(ROOM, fields=[*FIELDS, Field("wind", "PerTick", 2)]),
        "CartPole-v1",
    ],
)
def test_a_mismatched_batch_names_the_first_odd_world(odd):
    with pytest.raises(ConfigError, match="world 2 "):
        BatchedEngine([WorldConfig(env) for env in (ROOM, replace(ROOM, dt=0.5), odd, odd)])


def test_a_batch_too_large_for_memory_is_refused():
    with pytest.raises(TooLargeError):
        BatchedEngine.from_env(replace(ROOM, space=Square4(8000, 8000)), 100_000)


SET = [[SetField("heat", 0, 1)]] * 2
OUTPUT, MASK = np.zeros(6, np.float32), np.zeros(6, np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine: engine.step_all(SET[:1]), "each of 2 worlds, but there are 1"),
        (lambda engine: engine.step_all([SET[0], SET[0][0]]), r"commands\[1\] must be a list"),
        (lambda engine: engine.step_all(3), "commands must be"),
        (lambda engine: engine.step_all(SetFields("heat", [[0]] * 3, 1)), "a row for each of 2 worlds"),
        (lambda engine: engine.step_all(SetFields("heat", [[0], [0]], 1, worlds=[0, 2])), r"worlds\[1\] is 2"),
        (lambda engine: engine.step_all(SetFields("heat", [[0.5], [0]], 1)), "coords must be integers"),
        (lambda engine: engine.step_all(SetFields("heat", [[0], [0]], [1, 2, 3])), "values must be one value or"),
        (lambda engine: engine.step_all([[SetField("heat", 0.5, 1)], []]), "each coordinate must be an integer"),
        (lambda engine: engine.step_all([[SetField("heat", 0, None)], []]), "value must be a number"),
        (lambda engine: engine.step_and_observe(SET, OUTPUT[:5], MASK), "output must hold at least 6"),
        (lambda engine: engine.step_and_observe(SET, OUTPUT, MASK[:5]), "mask must hold at least 6"),
        (lambda engine: engine.step_and_observe(SET, OUTPUT.astype(float), MASK), "dtype float64"),
        (lambda engine: engine.reset_world(2, 0), "index must be"),
        (lambda engine: engine.reset_all([1]), "one seed for each"),
        (lambda engine: engine_of(ROOM, 2).step_and_observe(SET, OUTPUT, MASK), "needs an obs_spec"),
    ],
)
def test_a_refused_call_moves_no_world(call, message):
    engine = engine_of(ROOM, 2, ["heat"])
    engine.step_all(SET)
    before = engine.get_state()
    with pytest.raises(ArgumentError, match=message):
        call(engine)
    assert_same(before, engine.get_state())


def test_a_propagator_must_be_initialized_once():
    with pytest.raises(TypeError, match="must call super"):
        replace(ROOM, propagators=[Propagator.__new__(Propagator)])
    with pytest.raises(RuntimeError, match="already run"):
        ROOM.propagators[0].__init__("mark", "mark")


@pytest.mark.slow
def test_no_misuse_crashes_the_interpreter():
    python("""
        import contextlib, copy, numpy as np, operant
        from operant.engine.commands import CommandQueue
        from operant.lattice import *
        from operant.lattice._runtime.lattice_kernel import LatticeKernel
        from operant.lattice._runtime.task_kernel import TaskKernel
        from operant.lattice.stencil import Grid, Stencil

        room = Lattice(Square4(4, 4), [Field("u")], [ScalarDiffusion(0, 0, 1, sources=[(15, 1)])])
        engine = operant.BatchedEngine.from_env(room, 2, obs_spec=[operant.ObsEntry(0, AgentDisk(1))])
        kinds = CommandQueue, TaskKernel, LatticeKernel, Grid, Stencil, SetField, SetFields, Propagator, FlowField
        things = [engine.kernel, engine.kernel.commands, *copy.deepcopy([room, room.space]), room.propagators[0]]
        for kind in (*kinds, PythonPropagator, ScalarDiffusion):
            with contextlib.suppress(TypeError):
                things.append(kind.__new__(kind))
        for thing in things:
            for name in ["__init__", "__repr__", "__hash__", *(name for name in dir(thing) if name[0] != "_")]:
                for count in range(8):
                    with contextlib.suppress(Exception):
                        getattr(thing, name)(*[None] * count)
            for use in engine.step_all, lambda thing: Lattice(Ring1D(2), [Field("u")], [thing]).build_kernel(1):
                with contextlib.suppress(Exception):
                    use(thing)
        room.space.__init__(900, 900)
        buffers = np.empty(18, np.float32), np.empty(18, np.uint8)
        with contextlib.suppress(operant.ArgumentError):
            engine.step_and_observe(None, *buffers, centres=[[[800, 800]]] * 2)
        room.space.__init__(1, 1)
        with contextlib.suppress(operant.ConfigError):
            operant.BatchedEngine.from_env(room, 1).step_all(None)
        commands = SetFields("u", np.zeros((2, 900, 2), int), 1)
        commands.values.shape = (900, 2)
        with contextlib.suppress(ValueError):
            engine.step_all(commands)
        engine.step_all(None)
    """)
