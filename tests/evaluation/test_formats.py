import csv
import dataclasses
import io
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from evaluation.toys import idle, run

from operant import RunResult
from operant.evaluation._result.episodes import COLUMNS
from operant.evaluation._result.infos import InfoColumn, objects
from operant.evaluation._result.telemetry import Timing

SAMPLES = Path(__file__).with_name("samples")
AWKWARD = '=1+1,@SUM(A1);"-2"\t+3\r\n# version: 9 %2C \u2028 é \ud800'


def sample(agents=("=red", "blue,é")):
    """An incomplete run, with every kind of value. The files in samples/ hold it as version 1."""
    rewards = np.array([[0.1, -1 / 3], [1e-320, -0.0], [math.inf, 2], [math.nan, 1e300], [5, -math.inf]])
    columns = {
        "index": [0, 1, 3, 4, 6],
        "seed": [-(2**63), 2**63 - 1, 0, 7, 7],
        "trial": [10, 11, 13, 14, 16],
        "steps": [1, 2, 3, 4, 5],
        "reward": rewards if agents else rewards[:, 0],
        "terminated": [1, 0, 0, 0, 0],
        "truncated": [0, 1, 1, 1, 1],
        "success": [1, 0, -1, -1, 0],
        "end_reason": range(5),
        **dict.fromkeys(["duration_s", "predict_ms", "step_ms"], np.arange(1, 6) / 7),
    }
    return RunResult(
        columns={name: np.array(columns[name], dtype) for name, dtype in COLUMNS.items()},
        env="@Duel",
        agents=agents,
        requested=9,
        workflow_edition="2026.06",
        execution_horizon=4,
        prefetch_lead=1,
        max_episode_steps=3,
        instruction=AWKWARD,
        duration_s=1.25,
        telemetry={"step": Timing(15, 0.5, 0.25, 1.0, 2.0)},
        advisories=("a, b",),
    )


def sample_2(agents=("=red", "blue,é")):
    """The same with what version 2 adds. The files in samples/ hold it too."""
    present = np.array([True, False, True, True, True])
    infos = {
        "=mixed,é": objects([AWKWARD, None, {"$": [math.inf, None]}, -1.5, True]),
        "big": np.array([2**64 - 1, 0, 1, 2, 3], np.uint64),
        "loss": np.array([0.1, 0, -math.inf, 1234, 0], np.float32),
        "mask": np.array([[1, 2], [0, 0], [3, 4], [5, 6], [-7, 8]], np.int8),
        "won": np.array([True, False, False, True, False]),
    }
    return dataclasses.replace(
        sample(agents),
        params={"gravity": 1.625, "speed": math.inf, AWKWARD: ["-1|=2", {"$x": None}]},
        model=dict.fromkeys(map(str, agents), "=cmd|' /C calc'!A0") or "+balance",
        operant_version="0.6.0",
        info_columns={name: InfoColumn(values, present) for name, values in infos.items()},
    )


def assert_whole(found, expected):
    assert found == expected
    for name, column in expected.columns.items():
        np.testing.assert_array_equal(found.columns[name], column, strict=True)
    for name in "agents", "duration_s", "telemetry", "advisories", "complete", "params", "model", "operant_version":
        assert getattr(found, name) == getattr(expected, name)
    assert list(found.info_columns) == list(expected.info_columns)
    for name, column in expected.info_columns.items():
        for ours, theirs in zip(found.info_columns[name], column, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_result_loads_back_whole(tmp_path, suffix):
    played = run(idle, episodes=0), run(idle, "Pendulum-v1", episodes=300)
    for result in sample(), sample_2(), sample_2(()), sample_2((0, 1)), *played:
        result.save(path := tmp_path / f"a result.{suffix}")
        assert_whole(RunResult.load(path), result)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["json", "csv"])
@pytest.mark.parametrize(("version", "make"), [(1, sample), (2, sample_2)])
def test_each_version_keeps_loading(suffix, version, make):
    assert_whole(RunResult.load(SAMPLES / f"version-{version}.{suffix}"), make())


def test_the_json_is_strict_and_has_a_summary():
    stored = json.loads(sample_2(()).to_json(), parse_constant=pytest.fail)
    assert stored["summary"]["mean_reward"] == 0.05 and stored["summary"]["complete"] is False
    assert stored["episodes"]["success"] == [True, False, None, None, False]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_text_becomes_a_formula_in_a_spreadsheet(delimiter):
    text = sample_2(()).to_csv() + sample_2().to_csv() + sample().to_csv()
    for row in csv.reader(io.StringIO(text), delimiter=delimiter):
        assert len(row) == 1 or not row[0].startswith("#")
        for cell in row:
            if cell.startswith(("=", "@", "+", "-")):
                float(cell)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")])
def test_a_file_that_a_spreadsheet_has_sorted_and_saved(tmp_path, delimiter, encoding):
    rows = list(csv.reader(io.StringIO(sample().to_csv().replace("True", "TRUE"))))
    rows[-5:] = rows[:-6:-1]
    with (tmp_path / "saved.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(row + [""] * (13 - len(row)) for row in [*rows, []])
    assert_whole(RunResult.load(tmp_path / "saved.csv"), sample())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# version: 1", "# version: 3", "version is 3, but this Operant reads 1 and 2"),
        ("# format", "# form", "format 'operant.run'"),
        ("# rows: 5", "# rows: 6", "should have 6 rows, but its column index has 5"),
        ("# requested: 9", "# requested: -9", "requested must be a non-negative integer, but is -9"),
        ("# requested: 9", "# requested: 6", "each index must be below 6"),
        ("9223372036854775807", "9.22E+18", r"seed in row 1 of the episodes is '9.22E\+18'"),
        ("skipped", "bored", "end_reason in row 4 .* 'bored'"),
        (",skipped", "", "row 4 of the episodes has 12 cells"),
        ("\n4,7", "\n3,7", "given once"),
    ],
)
def test_a_damaged_file_is_refused_with_the_place(tmp_path, old, new, message):
    (path := tmp_path / "damaged.csv").write_text(sample().to_csv().replace(old, new, 1))
    with pytest.raises(ValueError, match=f"damaged.csv: .*{message}"):
        RunResult.load(path)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (path := tmp_path / "kept.json").write_text("precious")
    with pytest.raises(TypeError):
        dataclasses.replace(sample(), instruction=object()).save(path)
    with pytest.raises(ValueError, match="must end in .json or .csv"):
        sample().save(tmp_path / "kept.txt")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        sample().save(tmp_path / "nowhere/a.csv")
    assert path.read_text() == "precious" and list(tmp_path.iterdir()) == [path]


ODD = [None, True, -1, 0, 1.5, 10**30, 10**400, math.nan, math.inf, "", "x", "\ud800", [], [[]], [None], {}, {"a": 1}]


def mangled_text(text, rng):
    start = rng.randrange(len(text))
    filler = rng.choice([*'",;\t\n\r#{}[]:-.e0\0\\%', "", "9" * 5000, "[" * 5000, json.dumps(rng.choice(ODD))])
    return text[:start] + filler + text[start + rng.choice([0, 1, 1, 5, 50, len(text)]) :]


def mangled_tree(tree, rng):
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.2:
        return rng.choice(ODD)
    tree, key = tree.copy(), rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.1:
        del tree[key]
    else:
        tree[key] = mangled_tree(tree[key], rng)
    return tree


@pytest.mark.slow
@pytest.mark.parametrize("make", [sample, sample_2])
def test_fuzzed_files_are_refused_or_load_as_usable_results(make):
    rng, loaded = random.Random(7), 0
    as_json, as_csv = make().to_json(), make().to_csv()
    for _ in range(750):
        tree = mangled_tree(json.loads(as_json), rng)
        for text in mangled_text(as_json, rng), mangled_text(as_csv, rng), json.dumps(tree):
            try:
                result = RunResult.loads(text)
            except ValueError:
                continue
            loaded += 1
            assert str(result) and repr(result) and len(list(result.episodes)) <= 5
            assert RunResult.loads(result.to_json()) == RunResult.loads(result.to_csv()) == result
    assert 100 < loaded < 2000
