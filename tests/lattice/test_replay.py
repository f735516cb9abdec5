import contextlib
import copy
import io
import json
import random
import struct
import time
import tracemalloc
import zlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from lattice_kit import engine_of

from operant import ArgumentError, BatchedEngine, StepError, WorldConfig
from operant.cli import main
from operant.lattice import (
    Field,
    FlowField,
    Hex2D,
    Lattice,
    MorphologicalOp,
    NoiseInjection,
    ProductSpace,
    PythonPropagator,
    ReplayError,
    ReplayWriter,
    Ring1D,
    ScalarDiffusion,
    SetField,
    SetFields,
    verify_replay,
)

SAMPLE = Path(__file__).with_name("recordings") / "version1.replay"
ROOM = Lattice(
    ProductSpace([Hex2D(2, 3), Ring1D(2)]),
    [Field("u", initial=np.arange(12)), Field("v", "Sparse", initial=1), Field("flow", components=2), Field("hot")],
    [
        ScalarDiffusion("u", "u", 0.1, 0.01, [(3, 2)]),
        NoiseInjection("v"),
        FlowField("u", "flow"),
        MorphologicalOp("u", "hot", threshold=7),
    ],
    dt=0.5,
    queue_capacity=5,
)


def commands_of(tick):
    cell = tick % 3, 1, 0
    return [
        SetField("u", cell, tick, priority_class=1),
        SetField(0, cell, -1, source_id=4, source_seq=2),
        "unsupported",
        SetField("v", cell, 0.1, expires_after_tick=3),
        SetField("nowhere", (1,), 0, component=1),
        SetField("v", (0, 0, 0), 5),
    ][: 2 + tick]


def recorded(lattice=ROOM, ticks=6, meddle=None):
    """The log of the second of two worlds, and the engine."""
    engine, file = BatchedEngine([WorldConfig(replace(lattice, dt=0.1)), WorldConfig(lattice, seed=-5)]), io.BytesIO()
    with ReplayWriter(file, engine, world=1) as log:
        for tick in range(1, ticks + 1):
            commands = [[], commands_of(tick)] if tick != 2 else SetFields("v", [[0, 0, 0], [1, 1, 1]], [8, 9])
            engine.step_all(commands)
            if tick == meddle:
                engine.set_field("hot", np.where(np.arange(12) == 7, 3, engine.field("hot")))
            log.record(commands)
    return file.getvalue(), engine


def verified(data, lattice=None):
    return verify_replay(io.BytesIO(data), lattice)


def blocks_of(data):
    blocks, at = [], 12
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at)
        blocks.append(data[at + 8 : at + 8 + length])
        at += length + 12
    return blocks


def sealed(data):
    return data + struct.pack("<I", zlib.crc32(data))


def joined(blocks):
    """A log with correct checksums, whatever its blocks hold."""
    return SAMPLE.read_bytes()[:12] + b"".join(
        sealed(struct.pack("<I", len(block))) + sealed(block) for block in blocks
    )


def test_a_log_is_reproduced_from_the_file_alone():
    data, engine = recorded()
    report = verified(data)
    assert (report.ok, report.ticks, str(report)) == (True, 6, "6 ticks reproduced")
    assert report.differences({name: engine.field(name)[1] for name in report.fields}) == []


NANS = np.uint32([0xFFC00000, 0x7FC00000, 0x7FC00123]).view(np.float32)  # x86's, Arm's, and one with a payload


def with_nan(nan):
    """A lattice that has the same configuration whichever NaN it computes, as on two CPUs."""
    cpu = SimpleNamespace(nan=nan)

    def step(reads, reads_previous, writes, tick, dt, cell_count):
        writes[0][:] = 1, cpu.nan

    return Lattice(Ring1D(2), [Field("u")], [PythonPropagator("divide", step, writes=[("u", "Full")])])


def one_tick(lattice):
    engine, file = engine_of(lattice), io.BytesIO()
    with ReplayWriter(file, engine) as log:
        engine.step_all([[]])
        log.record([[]])
    return file.getvalue(), engine


def test_a_log_verifies_on_a_cpu_with_other_nans():
    runs = [one_tick(with_nan(nan)) for nan in NANS]
    assert len({engine.snapshot_hash(0) for _, engine in runs}) == 3
    assert all(verified(data, with_nan(nan)).ok for data, _ in runs for nan in NANS)
    assert verified(runs[0][0], with_nan(NANS[1])).differences({"u": runs[0][1].field("u")[0]}) == []
    assert verified(runs[0][0], with_nan(np.inf)).first_difference == 1
    with pytest.raises(ArgumentError, match="equal_nan"):
        runs[0][1].snapshot_hash(0, equal_nan="no")


@pytest.mark.parametrize(("written", "replayed"), [(0, 0), (0, 1), (1, 1), (2, 2)])
def test_an_older_log_with_the_exact_bits_of_a_nan_verifies(written, replayed):
    data, engine = one_tick(with_nan(NANS[written]))
    older = joined([blocks_of(data)[0], struct.pack("<QQ", 1, engine.snapshot_hash(0))])
    assert verified(older, with_nan(NANS[replayed])).ok


def test_the_stored_sample_keeps_loading(capsys):
    assert main(["replay", str(SAMPLE)]) == 0
    assert "6 ticks reproduced" in capsys.readouterr().out
    assert verify_replay(SAMPLE, ROOM).ok


def test_the_first_tick_that_differs_is_named(tmp_path, capsys):
    (tmp_path / "log").write_bytes(recorded(meddle=4)[0])
    assert main(["replay", str(tmp_path / "log")]) == 1
    assert "tick 4 differs" in capsys.readouterr().out
    report, engine = verify_replay(tmp_path / "log"), recorded(ticks=4, meddle=4)[1]
    assert (report.ticks, report.first_difference) == (3, 4)
    state = {name: engine.field(name)[1] for name in report.fields}
    assert report.differences(state) == [("hot", 7, 3, report.fields["hot"][7])]


def test_a_start_that_was_changed_is_tick_0():
    engine, file = engine_of(ROOM), io.BytesIO()
    engine.set_field("u", 1)
    ReplayWriter(file, engine).close()
    assert verified(file.getvalue()).first_difference == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"dt": 0.25},
        {"queue_capacity": 6},
        {"space": ProductSpace([Hex2D(3, 2), Ring1D(2)])},
        {"propagators": [ScalarDiffusion("u", "u", 0.11, 0.01, [(3, 2)]), *ROOM.propagators[1:]]},
        {"propagators": ROOM.propagators[:3]},
        {"fields": [*ROOM.fields[:3], Field("hot", "Sparse")]},
        {"fields": [*ROOM.fields[:3], Field("hot", initial=1)]},
    ],
)
def test_f13_another_configuration_is_refused_before_replaying(changes):
    with pytest.raises(ReplayError, match="another lattice"):
        verify_replay(SAMPLE, replace(ROOM, **changes))


SCRIPT = """
from operant.lattice import *
RATE = 2.0
def grow(reads, previous, writes, tick, dt, cells):
    if writes[0][0] < 0:
        raise ValueError("negative")
    writes[0] += RATE * dt
room = Lattice(Ring1D(3), [Field("u", "Sparse")], [PythonPropagator("grow", grow, writes=["u"])])
"""


def test_a_lattice_with_its_own_code_must_be_given(tmp_path, capsys):
    exec(SCRIPT, script := {})
    engine, path = engine_of(script["room"]), tmp_path / "log"
    with ReplayWriter(path, engine) as log:
        for value in 1, -1, 2:  # the second tick fails, and leaves no frame
            with contextlib.suppress(StepError):
                engine.step_all(commands := [[SetField("u", 0, value)]])
            log.record(commands)
    for text, option, status, said in [
        (SCRIPT, None, 2, "does not hold its lattice"),
        (SCRIPT, "room", 0, "2 ticks reproduced"),
        (SCRIPT, "rooms", 2, "Did you mean 'room'"),
        (SCRIPT.replace("2.0", "3.0"), "room", 2, "another lattice"),
        (SCRIPT.replace("+=", "-="), "room", 2, "another lattice"),
    ]:
        (tmp_path / "world.py").write_text(text)
        assert (
            main(["replay", str(path), *(["--lattice", f"{tmp_path}/world.py:{option}"] if option else [])]) == status
        )
        assert said in "".join(capsys.readouterr())


def test_a_log_tells_apart_functions_that_differ_only_in_a_slice():
    def header(function):
        file = io.BytesIO()
        ReplayWriter(file, engine_of(Lattice(Ring1D(3), [Field("u")], [PythonPropagator("p", function)]))).close()
        return file.getvalue()

    assert header(lambda *given: given[:1]) == header(lambda *given: given[:1]) != header(lambda *given: given[:2])


def test_a_log_from_before_commands_outlasted_a_full_writer_still_verifies():
    room = Lattice(Ring1D(3), [Field("u")], [PythonPropagator("idle", lambda *_: None, writes=["u"])])
    engine, file = engine_of(room), io.BytesIO()
    cleared = engine.snapshot_hash(0)
    with ReplayWriter(file, engine) as log:
        engine.step_all(commands := [[SetField("u", 2, 9)]])
        log.record(commands)
    assert verified(file.getvalue(), room).fields["u"].tolist() == [0, 0, 9]

    header, frame = blocks_of(file.getvalue())
    header = {key: value for key, value in json.loads(header).items() if key != "keeps_commands"}
    report = verified(joined([json.dumps(header).encode(), frame[:8] + struct.pack("<Q", cleared) + frame[16:]]), room)
    assert (report.ok, report.ticks, report.fields["u"].tolist()) == (True, 1, [0, 0, 0])


def test_a_step_that_fails_in_the_replay_is_a_difference():
    broken = []
    room = replace(ROOM, propagators=[PythonPropagator("p", lambda *given: given[3] == 3 and broken and 1 / 0)])
    data = recorded(room)[0]
    broken.append(True)
    assert "tick 3 differs: world 0" in str(verified(data, room))


def test_the_writer_refuses_misuse():
    engine = engine_of(ROOM)
    log = ReplayWriter(io.BytesIO(), engine)
    engine.step_all(None)
    for call, message in [
        (lambda: ReplayWriter(io.BytesIO(), engine), "starts at tick 0"),
        (lambda: ReplayWriter(io.StringIO(), engine_of(ROOM)), "binary file"),
        (lambda: ReplayWriter(io.BytesIO(), engine, 1), "world must be"),
        (lambda: ReplayWriter(io.BytesIO(), BatchedEngine.from_env("HeatSeeker-v0", 1)), "Lattice worlds"),
        (lambda: log.record([SetField("u", (0, 0, 0), 1)]), "the commands that the step was given"),
        (lambda: (log.close(), log.record(None)), "closed"),
        (lambda: (engine.step_all(None), log.record(None)), "next tick is 1, but world 0 is at tick 2"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            call()


@pytest.mark.slow
def test_a_log_may_end_between_frames_and_nowhere_else():
    data = SAMPLE.read_bytes()
    ends = (12 + np.cumsum([len(block) + 12 for block in blocks_of(data)])).tolist()
    assert [verified(data[:end]).ticks for end in ends] == list(range(7))
    for end in {*range(30), *range(0, len(data), 23), *range(ends[0] - 5, ends[0] + 30), len(data) - 1} - set(ends):
        with pytest.raises(ReplayError, match="cut off" if end else "is empty"):
            verified(data[:end])


def with_header(change):
    header, *frames = blocks_of(SAMPLE.read_bytes())
    change(header := json.loads(header))
    return joined([json.dumps(header).encode(), *frames])


def with_lattice(**parts):
    return with_header(lambda header: header["lattice"].update(parts))


WIDE = {"name": "u", "mutability": "PerTick", "components": 65536, "categories": None, "initial": None}
COPY = {"type": "IdentityCopy", "settings": {"field": 0}}
SLOW = {"type": "MorphologicalOp", "settings": {"input_field": 0, "output_field": 0, "radius": 10**9}}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"PK\x03\x04" + bytes(100), "not an Operant replay log"),
        (lambda: joined([])[:8] + struct.pack("<I", 2), "format version 2"),
        (lambda: joined([]) + sealed(b"\xff" * 4), "claims 4,294,967,295 bytes"),
        (lambda: SAMPLE.read_bytes() + sealed(b"\xff" * 4), "tick 7: it claims"),
        (lambda: joined([b"[" * 100_000]), "not JSON"),
        (lambda: joined([b"[" + b"[]," * 500_000 + b"0]"]), "more than 524,288 items"),
        (lambda: joined([b"[]"]), "not a JSON object"),
        (lambda: joined(blocks_of(SAMPLE.read_bytes())[::2]), "says that it is tick 2"),
        (lambda: with_header(lambda header: header.update(seed=2**64)), "its seed is"),
        (lambda: with_lattice(space={"type": "Square4", "rows": 10**7, "cols": 10**7}), "may multiply to"),
        (lambda: with_lattice(space={"type": "Ring1D", "length": 2**26}, fields=[WIDE], propagators=[COPY]), "values"),
        (
            lambda: with_lattice(
                space={"type": "Ring1D", "length": 2**21}, fields=[WIDE | {"components": 1}], propagators=[SLOW]
            ),
            "may visit",
        ),
        (lambda: with_lattice(propagators=[{"type": "os.system", "settings": {}}]), "malformed"),
        (lambda: with_lattice(propagators=[{"type": "PythonPropagator", "settings": {}}]), "malformed"),
        (lambda: with_lattice(fields=[WIDE] * 4000), "more than 256 fields"),
        (lambda: with_lattice(dt=0.25), "another lattice"),
    ],
)
def test_a_bad_file_gets_a_quick_error_in_bounded_memory(make, message, tmp_path):
    (tmp_path / "log").write_bytes(make())
    began = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(ReplayError, match=message):
            verify_replay(tmp_path / "log")
        assert tracemalloc.get_traced_memory()[1] < 2**22 and time.process_time() - began < 1
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_fuzz_any_changed_byte_is_noticed():
    rng, data = random.Random(0), SAMPLE.read_bytes()
    for _ in range(300):
        changed, at = bytearray(data), rng.randrange(len(data))
        changed[at] ^= rng.randrange(1, 256)
        with pytest.raises(ReplayError):
            verified(changed)


@pytest.mark.slow
def test_fuzz_frames_with_good_checksums_are_replayed_or_refused():
    rng, outcomes = random.Random(1), set()
    for _ in range(300):
        blocks, k = blocks_of(SAMPLE.read_bytes()), rng.randrange(1, 7)
        at = rng.randrange(len(blocks[k]))
        blocks[k] = blocks[k][:at] + rng.randbytes(n := rng.randrange(9)) + blocks[k][at + rng.choice([n, n, 0, 50]) :]
        try:
            outcomes.add(verified(joined(blocks)).ok)
        except ReplayError:
            outcomes.add("refused")
    assert outcomes == {True, False, "refused"}


@pytest.mark.slow
def test_fuzz_headers_with_good_checksums_are_replayed_or_refused():
    junk = [None, True, -1, 0, 3, 2**70, 10**400, 1e308, float("nan"), "", "u", "Fcc12", [], [[]], [0, 1], {}, {"a": 1}]
    rng, refused = random.Random(2), 0

    def spoil(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if node[key] and isinstance(node[key], dict | list) and rng.random() < 0.85:
            spoil(node[key])
        elif rng.random() < 0.15:
            del node[key]
        else:
            node[key] = copy.deepcopy(rng.choice(junk))

    for turn in range(1500):
        try:
            verified(with_header(lambda header, turn=turn: spoil(header["lattice"] if turn % 9 else header)))
        except ReplayError:
            refused += 1
    assert refused > 1200
