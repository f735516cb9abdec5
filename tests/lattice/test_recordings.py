import json
from pathlib import Path

import numpy as np
import pytest
from lattice_kit import observed, stepped

from operant import BatchedEngine, ObsEntry, ObsSpec, WorldConfig, lattice
from operant.lattice import Field, Lattice, NoiseInjection, Pool, SetField, SetFields, Square4

RECORDINGS = sorted(Path(__file__).with_name("recordings").glob("*.npz"))


def space_of(config):
    arguments = {key: value for key, value in config.items() if key != "type"}
    if "components" in arguments:
        arguments["components"] = [space_of(part) for part in arguments["components"]]
    return getattr(lattice, config["type"])(**arguments)


def entry_of(config):
    given = config["region_params"]
    arguments = {"All": [], "AgentDisk": given, "AgentRect": [given]}[config["region"]]
    region, pool = getattr(lattice, config["region"])(*arguments), config["pool"] and Pool(**config["pool"])
    return ObsEntry(config["field"], region, pool=pool, normalize=config["normalize"])


def engine_for(data, config):
    propagators = [getattr(lattice, stage["type"])(**stage["params"]) for stage in config["propagators"]]
    configs = []
    for world in range(config["worlds"]):
        fields = [
            Field(**field, initial=data[f"field_{k}"][0, world] if k in config["initial_fields"] else None)
            for k, field in enumerate(config["fields"])
        ]
        configs.append(WorldConfig(Lattice(space_of(config["space"]), fields, propagators, config["dt"]), seed=0))
    return BatchedEngine(configs, ObsSpec(map(entry_of, config["obs"])))


def play(engine, data, step, columnar):
    for world in data["resets"][data["resets"][:, 0] == step, 1]:
        engine.reset_world(world, 0)
    now = data["cmd_step"] == step
    worlds, *columns, expiries = (data[f"cmd_{key}"][now] for key in ("world", "field", "coord", "value", "expires"))
    commands = [[] for _ in range(engine.num_worlds)]
    for world, expiry, *row in zip(worlds, expiries, *columns, strict=True):
        commands[world].append(SetField(*row, expires_after_tick=expiry))
    result = engine.step_all(SetFields(*columns, worlds=worlds, expires_after_tick=expiries) if columnar else commands)
    for world, receipts in enumerate(result.receipts):
        rows = np.flatnonzero(now)[worlds == world]
        assert len(receipts) == len(rows)
        for position, receipt in enumerate(receipts):
            wanted = [data[f"receipt_{key}"][rows[receipt.command_index]] for key in RECEIPT]
            assert [receipt.accepted, receipt.reason_code, receipt.applied_tick_id, position] == wanted


RECEIPT = "accepted", "reason", "tick", "position"


def test_all_the_recordings_are_here():
    assert len(RECORDINGS) == 20


@pytest.mark.slow
@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_a_recording_replays(path, columnar):
    data = dict(np.load(path))
    config = json.loads(str(data["config"]))
    engine, frames, history = engine_for(data, config), data["frame_step"].tolist(), []
    np.testing.assert_array_equal(space_of(config["space"]).cells, data["cells"])
    centres = np.stack([data["centres"]] * engine.num_worlds) if len(data["centres"]) else None
    for step in range(config["steps"] + 1):
        if step:
            play(engine, data, step, columnar)
        if step not in frames:
            continue
        frame, (output, mask) = frames.index(step), observed(engine, centres)
        assert [engine.world_tick(i) for i in range(engine.num_worlds)] == data["tick"][frame].tolist()
        np.testing.assert_array_equal(mask, data["mask"][frame])
        history.append([engine.field(k).copy() for k in range(len(config["fields"]))])
        if path.stem != "noise":
            np.testing.assert_allclose(output, data["obs"][frame], rtol=1e-5, atol=1e-5)
            for k, field in enumerate(config["fields"]):
                wanted, slack = data[f"field_{k}"][frame], 1e-4 if field["name"] == "unit_flow" else 1e-5
                np.testing.assert_allclose(engine.field(k).reshape(wanted.shape), wanted, rtol=1e-5, atol=slack)
    if path.stem == "noise":
        for k, stage in enumerate(config["propagators"]):
            check_noise(np.array(history)[:, k], stage["params"]["noise_type"], stage["params"]["scale"])


def check_noise(frames, kind, scale):
    steps = np.diff(frames.astype(float), axis=0)
    n = steps.size
    if kind == "salt_pepper":
        assert set(np.unique(frames)) == {0, 1}
        assert abs(np.mean(steps != 0) - scale / 2) <= 4 * np.sqrt(scale / 2 * (1 - scale / 2) / n)
        return
    sigma = scale if kind == "gaussian" else scale / np.sqrt(3)
    assert abs(steps.mean()) <= 4 * sigma / np.sqrt(n)
    assert abs(steps.std() / sigma - 1) <= 4 / np.sqrt(2 * n)
    assert kind == "gaussian" or abs(steps).max() <= scale + 1e-5


@pytest.mark.parametrize("kind", ["gaussian", "uniform", "salt_pepper"])
def test_noise_on_a_large_world(kind):
    room = Lattice(Square4(300, 301), [Field("u", components=3)], [NoiseInjection("u", kind, 0.3)])
    frames = np.array([stepped(room, ticks).field("u") for ticks in range(4)])
    check_noise(frames, kind, 0.3)
    if kind == "gaussian":  # its shape too, and no link between neighbours or ticks
        z = np.diff(frames, axis=0).reshape(3, -1) / 0.3
        assert np.mean(z**4) == pytest.approx(3, abs=4 * np.sqrt(96 / z.size))
        assert max(abs(np.mean(z[0] * z[1])), abs(np.mean(z[0, 1:] * z[0, :-1]))) < 4 / np.sqrt(z[0].size)
