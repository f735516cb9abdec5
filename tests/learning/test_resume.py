import copy
import functools
import itertools
import json
import pickle
import random
import re
import shutil

import gymnasium as gym
import numpy as np
import pytest
from learning.small_runs import (
    FILES,
    SAMPLES,
    UPDATE,
    Doors,
    assert_same_policy,
    assert_same_run,
    contents,
    stop_at,
    train,
)

import operant
from operant.classic.cartpole import CartPole
from operant.learning import NotFiniteError
from operant.learning._files.tensor_file import read_tensors, write_tensors
from operant.learning._ppo.algorithm import PPO
from operant.learning._ppo.learner import Learner
from operant.learning._run import checkpoint as _checkpoint
from operant.learning._run import trainer as _trainer

from support import assert_same


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    train(output=folder, seed=5, params={"gravity": 5.0}, callback=stop_at(2 * UPDATE))
    return folder


@pytest.fixture
def folder(stopped, tmp_path):
    """Of a run that has had two of its six updates."""
    return shutil.copytree(stopped, tmp_path / "run")


@pytest.fixture(scope="module")
def unbroken():
    return train(seed=5, params={"gravity": 5.0})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "params"),
    [
        ("CartPole-v1", {"gravity": np.linspace(5, 12, 8), "max_episode_steps": 11}),
        ("Pendulum-v1", {}),
        ("GetOffMyLawn-v0", {}),
        ("HeatSeeker-v0", {}),
        ("HexPursuit-v0", {}),
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, env, params):
    whole = train(env, params=params, threads=1, output=tmp_path / "whole")
    first = train(env, params=params, threads=1, output=tmp_path / "parts", callback=stop_at(UPDATE))
    operant.train(env, resume=tmp_path / "parts", threads=2, callback=lambda state: True)
    resumed = operant.train(env, resume=tmp_path / "parts")
    assert first.steps < whole.steps
    assert first.seconds < resumed.seconds
    assert_same_run(resumed, whole)
    for name in "policy.safetensors", "history.csv", "curve.png", "settings.json":
        assert contents(tmp_path / "parts")[name] == contents(tmp_path / "whole")[name]


def test_a_batch_of_the_callers_can_be_resumed(tmp_path):
    game = functools.partial(operant.make_multi, "LadyBanditGuard-v0", 8)
    train(game(), output=tmp_path, callback=stop_at(UPDATE))
    assert_same_run(operant.train(game(), resume=tmp_path), train(game()))


def test_a_batch_with_other_parameters_gets_the_checkpoints_with_a_warning(tmp_path):
    train("Pendulum-v1", params={"g": 3.0}, output=tmp_path, callback=stop_at(UPDATE))
    envs = operant.make("Pendulum-v1", 8, g=20.0)
    with pytest.warns(UserWarning, match=r"other values of \['g'\]") as caught:
        operant.train(envs, resume=tmp_path)
    assert caught[0].filename == __file__
    assert (envs.engine.field("g") == 3).all()


def test_python_objects_in_a_snapshot_pass_through_the_file(tmp_path):
    snapshot = {"version": 2, "code": "", "name": "é", "total": np.nan, "memory": np.array([b"[1]", b"", b'["a",2]'])}
    write_tensors(tmp_path / "file", "test", 1, _checkpoint._snapshot_tensors(snapshot), {})
    assert_same(_checkpoint._take_snapshot(read_tensors(tmp_path / "file", "test", 1)[0]), snapshot)


def curriculum(state):
    state.envs.set_params(gravity=state.steps / 20)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["returns", "raises before", "raises after"])
@pytest.mark.parametrize("at", [2 * UPDATE, 6 * UPDATE])
def test_a_curriculum_resumes_however_its_callback_stops(tmp_path, how, at):
    def stop(state):
        if state.steps < at or how != "raises before":
            curriculum(state)
        if state.steps == at and how != "returns":
            raise KeyboardInterrupt
        return state.steps == at

    if how == "returns":
        train(output=tmp_path, callback=stop)
    else:
        with pytest.raises(KeyboardInterrupt):
            train(output=tmp_path, callback=stop)
    assert operant.Policy.load(tmp_path / "policy.safetensors").trained_on["steps"] == at
    assert_same_run(operant.train("CartPole-v1", resume=tmp_path, callback=curriculum), train(callback=curriculum))


@pytest.mark.slow
@pytest.mark.parametrize(("work_per_copy", "saved"), [(0, 3 * UPDATE), (1e9, 0)])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_stop_in_the_middle_of_an_update_saves_a_whole_state(tmp_path, monkeypatch, work_per_copy, saved, error):
    calls, update = itertools.count(1), Learner.update

    def half_done(learner, *arguments):
        losses = update(learner, *arguments)
        if next(calls) == 4:
            learner.policy.parameters["action.bias"] = np.nan
            raise error
        return losses

    monkeypatch.setattr(Learner, "update", half_done)
    monkeypatch.setattr(_trainer, "WORK_PER_COPY", work_per_copy)
    with pytest.raises(error) as caught:
        train(output=tmp_path, callback=curriculum)
    assert caught.value.__notes__ == [f"The run is saved in {str(tmp_path)!r}, at step {saved}."]
    assert_same_run(operant.train("CartPole-v1", resume=tmp_path, callback=curriculum), train(callback=curriculum))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [4 * UPDATE, 6 * UPDATE])
@pytest.mark.parametrize("file", FILES)
def test_ctrl_c_at_each_attempt_to_save_a_file_leaves_a_run_that_resumes(folder, unbroken, monkeypatch, stop, file):
    replace = type(folder).replace

    def interrupted(draft, target):
        if target.name == file:
            raise KeyboardInterrupt
        return replace(draft, target)

    def callback(state):
        if state.steps == stop:
            monkeypatch.setattr(type(folder), "replace", interrupted)
        return state.steps == stop

    with pytest.raises(KeyboardInterrupt):
        operant.train("CartPole-v1", resume=folder, callback=callback)
    monkeypatch.undo()
    assert list(contents(folder)) == FILES
    assert_same_run(operant.train("CartPole-v1", resume=folder), unbroken)
    assert_same_policy(operant.Policy.load(folder / "policy.safetensors"), unbroken.policy)
    assert len((folder / "history.csv").read_text().splitlines()) == 1 + 6


def test_a_finished_run_is_only_returned(folder, unbroken):
    finished = operant.train("CartPole-v1", resume=folder, output=folder, seed=5, hidden=[8], params={"gravity": 5})
    written = {path: path.stat().st_ino for path in folder.iterdir()}
    again = operant.train("CartPole-v1", resume=folder, callback=pytest.fail)
    assert_same_run(again, unbroken)
    assert again.seconds == finished.seconds
    assert {path: path.stat().st_ino for path in folder.iterdir()} == written


def test_a_run_can_go_on_in_another_folder(folder, unbroken, tmp_path):
    before = contents(folder)
    assert_same_run(operant.train(CartPole, resume=folder, output=tmp_path / "next"), unbroken)
    assert (contents(folder), list(contents(tmp_path / "next"))) == (before, FILES)
    with pytest.raises(operant.ConfigError, match="already holds"):
        operant.train("CartPole-v1", resume=folder, output=tmp_path / "next")


class Heavy(CartPole):
    def after_step(self, live):
        pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": 0}, "seed is 0, which conflicts with the run's 5"),
        ({"steps": 10**6}, "steps is 1000000"),
        ({"hidden": [8, 8]}, r"hidden is \(8, 8\)"),
        ({"learning_rat": 1}, "unknown setting"),
        ({"preset": False}, "preset is False"),
        ({"params": {"gravity": 6}}, "'gravity' is 6, which differs from the 5.0"),
        ({"params": {"force": 6}}, "'force' is given, but the run began without it"),
        ({"env": "Acrobot-v1"}, "trained on 'CartPole-v1', but the environment is Acrobot-v1"),
        ({"env": operant.make("Acrobot-v1", 8)}, "Acrobot, whose agents or spaces differ"),
        ({"env": operant.make("CartPole-v1", 4)}, "num_envs is 4"),
        ({"env": operant.make("CartPole-v1", 8, max_episode_steps=9)}, "max_episode_steps is 500"),
        ({"env": Heavy}, "environment is 'operant/CartPole-v1', but this engine's is 'Heavy'"),
        ({"env": lambda: gym.make("CartPole-v1")}, "the native environment 'CartPole-v1', but this is a Python one"),
    ],
)
def test_a_conflict_is_refused_by_name_and_changes_nothing(folder, arguments, message):
    before = contents(folder)
    with pytest.raises(operant.ConfigError, match=f"cannot resume .*run.*{message}"):
        operant.train(**{"env": "CartPole-v1", "resume": folder, **arguments})
    assert contents(folder) == before


def test_an_edited_kernel_is_resumed_with_a_warning(tmp_path):
    train(Heavy, output=tmp_path, callback=stop_at(UPDATE))
    edited = type("Heavy", (CartPole,), {"after_step": lambda self, live: self.view("reward").fill(2)})
    with pytest.warns(UserWarning, match="the code of Heavy has changed"):
        assert operant.train(edited, resume=tmp_path).steps == 6 * UPDATE


def test_a_python_environment_restarts_with_a_warning(tmp_path):
    def pay():
        return 2.0

    first = train(Doors, output=tmp_path, params={"length": 3, "reward": pay}, callback=stop_at(2 * UPDATE))
    with pytest.raises(operant.ConfigError, match="'reward' was not stored, .* so it must be given again"):
        operant.train(Doors, resume=tmp_path)
    with pytest.raises(operant.ConfigError, match="trained on 'Doors', but the environment is Gates"):
        operant.train(type("Gates", (Doors,), {}), resume=tmp_path, params={"reward": pay})
    with pytest.warns(UserWarning, match="Doors is a Python environment.*restart") as caught:
        resumed = operant.train(Doors, resume=tmp_path, params={"reward": pay})
    assert caught[0].filename == __file__
    assert_same(resumed.history["entropy"][:2], first.history["entropy"])
    assert resumed.history["mean_return"].tolist() == [6] * 6


def test_a_run_that_met_a_bad_reward_has_saved_its_last_good_state(tmp_path, monkeypatch):
    monkeypatch.setattr(_trainer, "WORK_PER_COPY", 0)
    states = []
    params = {"reward": lambda: np.inf if len(states) == 2 else 1.0}
    with pytest.raises(NotFiniteError, match="is inf"):
        train(Doors, output=tmp_path, params=params, callback=states.append)
    assert_same_policy(operant.Policy.load(tmp_path / "policy.safetensors"), states[-1].policy)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"seed": 5', '"seed": 6', "settings.seed is 6, but the checkpoint's is 5"),
        ('"seed": 5', '"seed": 6, "seed": 5', "'seed' occurs twice"),
        ('"seed": 5', '"seed": 5, "speed": 1', "has settings.speed"),
        ('"seed": 5', '"seed": five', "not valid JSON.*line"),
        ('"gravity": 5.0', "", "lacks params.gravity"),
        ('"version": 1', '"version": 2', "version is 2"),
    ],
)
def test_an_edited_settings_file_is_refused(folder, old, new, message):
    path = folder / "settings.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(operant.ConfigError, match=f"settings.json.*{message}"):
        operant.train("CartPole-v1", resume=folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", None])
def test_a_settings_file_may_be_saved_again_or_deleted(folder, encoding):
    path = folder / "settings.json"
    text = path.read_text()
    path.unlink()
    if encoding:
        path.write_text(json.dumps(json.loads(text), indent="\t", sort_keys=True), encoding, newline="\r\n")
    operant.train("CartPole-v1", resume=folder)
    assert path.read_text() == text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["checkpoint.safetensors", "settings.json"])
def test_a_damaged_file_is_refused_by_name(folder, name):
    path, draws = folder / name, random.Random(0)
    whole = path.read_bytes()
    damaged = [b"", b"[]", b"[" * 10**5, (folder / "policy.safetensors").read_bytes(), pickle.dumps({})]
    damaged += [whole[: draws.randrange(len(whole) - 1)] for _ in range(30)]
    for place in draws.sample(range(len(whole)), 100):
        damaged.append(whole[:place] + bytes([whole[place] ^ draws.choice([1, 64, 128])]) + whole[place + 1 :])
    for data in damaged:
        path.write_bytes(data)
        with pytest.raises(operant.ConfigError, match=name):
            operant.train("CartPole-v1", resume=folder)


@pytest.mark.slow
def test_a_checkpoint_with_a_true_checksum_and_wrong_contents_is_refused(folder):
    path, draws = folder / "checkpoint.safetensors", random.Random(0)
    tensors, header = read_tensors(path, "checkpoint", 2)
    del header["sha256"]
    (folder / "settings.json").unlink()
    cases = [(tensors, header | {name: [[1]]}) for name in header]
    cases += [(tensors, header | {"settings": {"hidden": [10**9]}}), (tensors | {"extra": np.zeros(1)}, header)]
    cases += [(tensors, header | {"params": {"gravity": 3}}), (tensors, header | {"steps": 1})]
    cases += [(tensors | {"learner/0/parameters": tensors["learner/0/parameters"] * np.nan}, header)]
    # The engine lets a kernel's name, code or arguments differ.
    for name in (name for name in tensors if not re.match("worlds/text/(environment|code|arguments)", name)):
        wrong = draws.choice([np.ones((3, 5), np.uint8), np.ones((1, 1, 0), np.float16), np.full(7, -1)])
        cases.append((tensors | {name: wrong}, header))
    for changed, fields in cases:
        write_tensors(path, "checkpoint", 2, changed, fields | {"sha256": _checkpoint.checksum(changed, fields)})
        with pytest.raises(operant.ConfigError, match="cannot (load|resume) .*run"):
            operant.train("CartPole-v1", resume=folder)


def test_the_stored_run_resumes(tmp_path, monkeypatch):
    stored, update, first = SAMPLES / "run-version-1", PPO.update, []
    monkeypatch.setattr(PPO, "update", lambda ppo: first.append(copy.deepcopy(ppo.policies)) or update(ppo))
    states = []
    resumed = operant.train("CartPole-v1", resume=stored, output=tmp_path, callback=states.append)
    assert_same_policy(first[0]["agent_0"], operant.Policy.load(stored / "policy.safetensors"))
    assert (resumed.steps, resumed.settings.seed, len(states)) == (6 * UPDATE, 3, 3)
    assert states[0].envs.engine.field("gravity").tolist() == [5] * 8
    assert (tmp_path / "history.csv").read_text().startswith((stored / "history.csv").read_text())
