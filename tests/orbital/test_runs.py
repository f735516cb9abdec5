"""Runs in HDF5 files: ours, orbitalgym's, and those that must not be trusted."""

import os
import sys
from collections import namedtuple
from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbital.scenarios import commands, under
from orbital.test_json import SAVED, played, sample

from operant import orbital
from operant.orbital import OrbitalGymEnv, SingleAgentView, load_run, make_pursuit_evasion, save_run
from operant.orbital._files import runs
from operant.orbital._scenario.tree import leaves


@pytest.fixture
def path(tmp_path):
    """A good file to spoil."""
    (tmp_path / "run.h5").write_bytes((SAVED / "operant-2.h5").read_bytes())
    return tmp_path / "run.h5"


def assert_holds(arrays, traj):
    wanted = {name[1:]: leaf for name, leaf in leaves(traj).items() if name != ".controlled_side"}
    assert arrays.keys() == wanted.keys()
    for name, array in arrays.items():
        assert type(array) is np.ndarray
        assert_array_equal(array, np.asarray(wanted[name]), strict=True)


def with_policy_state(traj, state):
    return traj.replace(sides=traj.sides.replace(guard=traj.sides.guard.replace(policy_state=state)))


@pytest.mark.parametrize(
    ("config", "seed"),
    [(sample(), 0), (make_pursuit_evasion(**under("j2_eci")), [1, 2]), (make_pursuit_evasion(**under("hcw_rt")), 3)],
)
def test_a_run_comes_back_whole(config, seed, path):
    traj = played(config, seed)
    save_run(path, config, traj)
    loaded, arrays = load_run(str(path))
    assert loaded == config
    assert_holds(arrays, traj)
    with h5py.File(path) as file:
        assert dict(file.attrs) == {"config": config.to_json(), "schema_version": "2"} and list(file) == ["trajectory"]
        assert all(data.compression == ("gzip" if data.shape else None) for data in file["trajectory"].values())
    assert os.listdir(path.parent) == ["run.h5"]


def test_the_stored_sample_opens():
    config, arrays = load_run(SAVED / "operant-2.h5")
    assert config == sample()
    assert_holds(arrays, played(config))


@pytest.mark.parametrize("name", ["phased", "lqr"])
def test_orbitalgyms_runs_replay_from_their_own_configs(name, path):
    config, arrays = load_run(SAVED / f"orbitalgym-{name}.h5")
    env = OrbitalGymEnv(config)
    state, bandit, memory = env.reset(0)[0], SingleAgentView(env).opponent_policy, None
    for fleet in "guards", "bandits":
        rows = {key: arrays[f"env_state.{fleet}.{key}"][0] for key in vars(getattr(state, fleet))}
        assert_allclose(getattr(state, fleet).rtn, rows["rtn"], atol=1e-5)  # which needs the drift converted
        state = state.replace(**{fleet: getattr(state, fleet).replace(**rows)})
    for t in range(6):
        command, memory = bandit(memory, arrays["sides.bandit.obs"][t], 0, state.t)
        assert_allclose(command.dv, arrays["sides.bandit.action.dv"][t], atol=1e-12)
        step = env.step(0, state, commands(env, arrays["sides.guard.action.dv"][t], command.dv))
        assert_allclose(step.outputs.guard.reward, arrays["sides.guard.reward"][t], atol=1e-7)
        state = step.state
    assert_allclose(state.bandits.rtn, arrays["final_state.bandits.rtn"], atol=1e-7)

    save_run(path, config, played(config, steps=6))
    shapes = {name: array.shape for name, array in arrays.items() if not name.endswith("s.applied_dv")}
    assert {name: array.shape for name, array in load_run(path)[1].items()} == shapes


def test_orbitalgyms_nested_parts_are_read():
    config = load_run(SAVED / "orbitalgym-phased.h5")[0]
    own = orbital.make_lady_bandit_guard().termination_fn
    assert config.termination_fn == orbital.AnyOfTermination([own, orbital.MaxDistanceTermination(3000)])
    assert config.ic_sampler.validators == (orbital.MinSeparation(10, "cross"), orbital.MaxRange(9000, "bandits"))
    assert config.guard_observation_fn.constituents == (
        orbital.OnboardGPSObservation(sigma_gps=0.3),
        orbital.RangeLimitedObservation(sensor_range_m=500, sigma_range=2),
    )


def test_a_policys_state_is_saved_by_its_keys(path):
    pair = namedtuple("Pair", "left right")(np.ones(3, np.float32), None)
    state = {"é": (np.zeros((3, 0)), pair), "plan": np.zeros((300, 10_000))}
    save_run(path, sample(), with_policy_state(played(sample()), state))
    found = {name.partition("guard.policy_state.")[2]: array.shape for name, array in load_run(path)[1].items()}
    assert found.keys() == {"", "é.[0]", "é.[1].left", "plan"} and found["é.[0]"] == (3, 0)


def test_a_refused_save_leaves_the_older_file(path):
    config, before = sample(), path.read_bytes()
    traj = played(config)
    for arguments, message in (
        ((traj, config), "config must be ScenarioConfig"),
        ((config, {}), "trajectory must be Trajectory"),
        ((make_pursuit_evasion(), traj), r"guards have states of shape \(1, 6\), but has \(2, 6\)"),
        ((replace(config, reward_fn=print), traj), "reward_fn cannot be saved"),
        ((config, with_policy_state(traj, np.array([print] * 3))), "sides.guard.policy_state cannot be saved"),
        ((config, with_policy_state(traj, {"m/s": 1})), "m/s' cannot be saved"),
        ((config, with_policy_state(traj, {1: 1, "1": 2})), "unique"),
        ((config, with_policy_state(traj, [0] * 4096)), "fewer than 4,096 arrays"),
    ):
        with pytest.raises(ValueError, match=message):
            save_run(path, *arguments)
    assert path.read_bytes() == before and os.listdir(path.parent) == ["run.h5"]
    with pytest.raises(FileNotFoundError, match="nowhere"):
        save_run(path.parent / "nowhere" / "run.h5", config, traj)


def virtual(file, other):
    layout = h5py.VirtualLayout((3,), float)
    layout[:] = h5py.VirtualSource(other, "x", (3,))
    file["trajectory"].create_virtual_dataset("x", layout)


def plugin(file, other):
    data = file.create_dataset("trajectory/x", (1,), "u1", chunks=(1,), compression=32015, allow_unknown_filter=True)
    data.id.write_direct_chunk((0,), b"x")


def many_names(file, other):
    data = file.create_dataset("zeros", data=np.zeros(2**20), compression="gzip")
    for k in range(100):
        file[f"trajectory/{k}"] = data


def put(name, make):
    def spoil(file, other):
        file.pop(name, None)
        file[name] = make(file, other)

    return spoil


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file, _: file.attrs.pop("config"), "attribute 'config'"),
        (lambda file, _: file.attrs.pop("schema_version"), "attribute 'schema_version'"),
        (lambda file, _: file.attrs.update(schema_version="3"), "schema_version must be '2', but is '3'"),
        (lambda file, _: file.attrs.update(config=[1, 2]), "config must be one string"),
        (lambda file, _: file.attrs.update(config="{"), "not valid JSON"),
        (lambda file, _: file.pop("trajectory"), "group 'trajectory'"),
        (lambda file, _: file["trajectory"].clear(), "group 'trajectory'"),
        (put("trajectory", lambda *_: [1]), "group 'trajectory'"),
        (put("trajectory", lambda _, other: h5py.ExternalLink(other, "/")), "trajectory must be stored in place"),
        (put("trajectory/x", lambda _, other: h5py.ExternalLink(other, "x")), "trajectory/x must be stored in place"),
        (put("notes/x", lambda _, other: h5py.ExternalLink(other, "x")), "notes/x must be stored in place"),
        (put("trajectory/x", lambda *_: h5py.SoftLink("/elsewhere")), "trajectory/x must be stored in place"),
        (virtual, "another file"),
        (lambda file, other: file.create_dataset("trajectory/x", (3,), "u1", external=[(other, 0, 3)]), "another file"),
        (put("trajectory/x", lambda file, _: file["trajectory"]), "at most 4,096 arrays and groups"),
        (put("trajectory/x/y", lambda *_: 1), "trajectory/x must be an array of numbers"),
        (put("trajectory/x", lambda *_: "text"), "trajectory/x must be an array of numbers"),
        (put("trajectory/x", lambda *_: h5py.Empty("f8")), "trajectory/x must be an array of numbers"),
        (plugin, "filter 32015"),
        (lambda file, _: file.create_dataset("trajectory/x", (2**40,), float), "lacks some of its values"),
        (lambda file, _: file.create_dataset("trajectory/x", (2**40,), float, chunks=(1,)), "lacks some of its values"),
        (many_names, "cannot hold"),
    ],
)
def test_a_spoilt_file_is_refused(spoil, message, path):
    with h5py.File(path.with_name("other.h5"), "w") as other:
        other["x"] = np.ones(3)
    with h5py.File(path, "r+") as file:
        spoil(file, str(path.with_name("other.h5")))
    with pytest.raises(ValueError, match=f"run.h5' cannot be read as a saved run: .*{message}"):
        load_run(path)


def test_what_is_no_run_is_refused(path):
    whole = path.read_bytes()
    for contents in b"", sample().to_json().encode(), whole[: len(whole) // 2]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged, or is not HDF5"):
            load_run(path)
    os.mkfifo(path.with_name("pipe"))
    for name in path.parent, path.with_name("pipe"):
        with pytest.raises(ValueError, match="not a regular file"):
            load_run(name)
    with pytest.raises(FileNotFoundError):
        load_run(path.with_name("absent.h5"))
    with pytest.raises(ValueError, match="path must be"):
        load_run(0)


def test_a_run_beyond_memory_is_refused(path, monkeypatch):
    monkeypatch.setattr(runs, "usable_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="not enough memory"):
        load_run(path)


def test_a_users_notes_and_fixed_strings_do_no_harm(path):
    with h5py.File(path, "r+") as file:
        file["notes/author"] = "me"
        file.attrs.update({name: np.bytes_(value) for name, value in file.attrs.items()})
    assert load_run(path)[0] == sample()


def test_without_h5py_the_error_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    for call in lambda: load_run(path), lambda: save_run(path, sample(), played(sample())):
        with pytest.raises(ImportError, match=r"operant-engine\[hdf5\]"):
            call()
