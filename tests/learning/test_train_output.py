import csv
import importlib.util
import json
import math
import os
import tracemalloc

import numpy as np
import pytest
from learning.small_runs import FILES, UPDATE, Doors, Unequal, assert_same_policy, contents, stop_at, train
from PIL import Image, ImageColor

import operant
from operant._utils import plot
from operant.learning import NotFiniteError
from operant.learning._run import curve as _curve
from operant.learning._run import trainer as _trainer
from operant.learning._run.history import History
from operant.learning.internal import load_policies

from support import assert_same


def read_history(folder):
    with (folder / "history.csv").open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, float).T, strict=True))


def test_the_folder_holds_the_result_and_equal_runs_write_equal_files(tmp_path):
    folder = tmp_path / "deep" / "a run"
    result = train(output=str(folder), params={"gravity": 5})
    assert list(contents(folder)) == FILES
    assert_same_policy(operant.Policy.load(folder / "policy.safetensors"), result.policy)
    assert load_policies(folder).trained_on == result.policy.trained_on
    np.testing.assert_equal(read_history(folder), result.history)
    assert json.loads((folder / "settings.json").read_text()) == {
        "version": 1,
        "environment": "CartPole-v1",
        "params": {"gravity": 5},
        "settings": {**result.settings, "hidden": [8]},
    }
    train(output=tmp_path / "again", params={"gravity": 5}, threads=2)
    first, second = contents(folder), contents(tmp_path / "again")
    assert [name for name in FILES if first[name] != second[name]] == ["checkpoint.safetensors"]  # it has the seconds


def test_each_kind_of_agent_has_a_file_and_names_stay_text(tmp_path):
    result = train(Unequal, output=tmp_path / "run")
    assert [path.name for path in sorted(tmp_path.rglob("policy*"))] == [
        "policy-___up-2.safetensors",
        "policy-___up.safetensors",
    ]
    loaded = load_policies(tmp_path / "run")
    for agent, policy in result.policy.items():
        assert_same_policy(loaded[agent], policy)
    assert list(read_history(tmp_path / "run"))[-3:] == [f"mean_return/{agent}" for agent in Unequal.possible_agents]


@pytest.mark.parametrize("name", [*FILES, "policy-red.safetensors"])
def test_a_file_of_an_earlier_run_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("precious")
    log = []
    with pytest.raises(operant.ConfigError, match=f"already holds a run's {name}"):
        train(lambda: Doors(log=log), output=tmp_path)
    assert (contents(tmp_path), log) == ({name: b"precious"}, [])


def test_other_files_may_share_the_folder_but_it_must_be_a_folder(tmp_path):
    (tmp_path / "notes").write_text("precious")
    for output in tmp_path / "notes", tmp_path / "notes" / "run":
        with pytest.raises(operant.ConfigError, match=r"cannot write a run to .*notes.*[nN]ot a (folder|directory)"):
            train(output=output)
    train(output=tmp_path)
    assert contents(tmp_path)["notes"] == b"precious"


def test_a_folder_that_is_in_use_is_refused_even_while_it_is_empty(tmp_path):
    def refused(**arguments):
        with pytest.raises(operant.ConfigError, match="another run is writing"):
            train(**arguments)
        return True

    def doors():
        assert not os.listdir(tmp_path)
        return refused(output=tmp_path) and Doors()

    assert train(doors, output=tmp_path, callback=lambda state: refused(resume=tmp_path)).steps == UPDATE


def test_a_long_run_is_saved_as_it_goes(tmp_path, monkeypatch):
    def saved_steps(folder):
        seen = []
        train(
            output=folder, steps=3 * UPDATE, callback=lambda _: seen.append(load_policies(folder).trained_on["steps"])
        )
        return seen

    assert saved_steps(tmp_path / "short") == [0, 0, 0]
    monkeypatch.setattr(_trainer, "SAVE_PERIOD_S", 0)
    monkeypatch.setattr(_trainer, "WORK_PER_COPY", 0)
    assert saved_steps(tmp_path / "long") == [0, UPDATE, 2 * UPDATE]


def test_a_weight_that_is_not_finite_is_never_saved(tmp_path):
    def spoil(state):
        if state.steps == 2 * UPDATE:
            state.policy.parameters["action.bias"][1] = np.nan

    with pytest.raises(NotFiniteError, match=r"action.bias'\]\[1\] is nan"):
        train(output=tmp_path, callback=spoil)
    assert_same_policy(load_policies(tmp_path), train(callback=stop_at(2 * UPDATE)).policy)


def test_a_failure_to_save_does_not_hide_the_first_error(tmp_path):
    def fail(state):
        (tmp_path / "history.csv").mkdir()
        raise KeyError("the first")

    with pytest.raises(KeyError, match="the first") as caught:
        train(output=tmp_path, callback=fail)
    assert "could not be saved" in caught.value.__notes__[0]


def test_a_row_of_the_history_costs_its_numbers_alone():
    history, names = History(), ["steps", *"abcdefg"]
    tracemalloc.start()
    for k in range(5000):
        history.append(dict.fromkeys(names, k + 0.5))
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 1.2 * 5000 * 8 * 8


def columns(*returns):
    count = len(returns[0])
    named = {f"mean_return/{k}": np.array(values, float) for k, values in enumerate(returns)}
    return {"steps": np.arange(1, count + 1) * 100, "episodes": np.ones(count, int), "mean_return": returns[0], **named}


def test_the_curve_has_a_line_for_each_agent(tmp_path):
    picture = np.array(_curve.draw_curve(columns([0, np.nan, 50, 100], [100, 90, 20, 0]), "Game"))
    for colour, slope in zip(plot.COLOURS, [1, -1], strict=False):
        rows, places = np.nonzero((picture[:, :600] == ImageColor.getrgb(colour)).all(axis=2))
        assert slope * np.corrcoef(places, -rows)[0, 1] > 0.9
    train(output=tmp_path)
    with Image.open(tmp_path / "curve.png") as saved:
        assert (np.array(saved) == ImageColor.getrgb(plot.COLOURS[0])).all(axis=2).any()


@pytest.mark.parametrize("values", [[np.nan], [0, 0], [-3e35, 3e35], [1e9, 1e9 + 1e-6], [1e-44, 2e-44], [-7.25, -7.5]])
def test_any_returns_can_be_drawn_within_distinct_ticks(values):
    _curve.draw_curve(columns(values), "line\nbreak, 迷路")
    if not math.isnan(values[0]):
        ticks = plot.round_ticks(min(values), max(values))
        assert ticks[0] <= min(values) <= max(values) <= ticks[-1]
        assert 3 <= len(set(plot.tick_labels(ticks))) == len(ticks) <= 9


def test_a_long_curve_is_averaged_over_episodes():
    x, y = _curve.binned(np.arange(600), np.tile([1.0, 5.0], 300), np.tile([3, 1], 300))
    assert_same([x, y], [np.arange(0, 600, 2) + 0.25, np.full(300, 2.0)])


def test_tensorboard_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match="pip install tensorboard"):
        train(output=tmp_path / "run", tensorboard=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("from_the_start", [True, False])
def test_tensorboard_reads_each_update_once_across_a_resume(tmp_path, from_the_start):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    old = {}

    def stop_late(state):
        if state.steps == UPDATE:
            old.update(checkpoint=(tmp_path / "checkpoint.safetensors").read_bytes())
        return state.steps == 4 * UPDATE

    train(output=tmp_path, tensorboard=from_the_start, callback=stop_late)
    if from_the_start:  # as if it had been killed, with the log ahead of the checkpoint
        (tmp_path / "checkpoint.safetensors").write_bytes(old["checkpoint"])
    history = train(resume=tmp_path, tensorboard=True).history
    events = reader.EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert set(events.Tags()["scalars"]) == set(history) - {"steps"}
    for name in "entropy", "mean_return":
        known = ~np.isnan(history[name])
        expected = zip(history["steps"][known], history[name][known].astype(np.float32), strict=True)
        assert [(event.step, event.value) for event in events.Scalars(name)] == list(expected)
