import dataclasses
import json
import signal
import subprocess
import sys

import pytest
from evaluation.toys import run, wait_for, wobble

import operant
from operant import RunResult
from operant.cli import main

from support import ROOT

MINE = """
import pathlib, time
import gymnasium, numpy as np, operant
from evaluation.toys import Counter
from evaluation.watching import Lamp
from operant.evaluation.spec import Custom, ModelSpec, Text

print("loading")

def wobble(rows):
    return rows[:, 2] > 0

def failing(rows, context):
    return np.zeros((len(rows), 1)) if 2 not in context.episode_id else 1 / 0

def stuck(rows, context):
    if 2 in context.episode_id:
        pathlib.Path("stuck").touch()
        time.sleep(0.01)
    return np.zeros((len(rows), 1))

class Reader(operant.Model):
    spec = ModelSpec((Text(), Custom("numpy:sum")))

    def predict_chunk(self, inputs):
        return [[len(inputs[0])]] * 4

class Loud(operant.RunHooks):
    def on_run_start(self, context):
        print("hooked", context.num_envs, context.view_url is not None)

built = Lamp()
built.close = lambda: print("closed")
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "broken.py").write_text("\nundefined")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield tmp_path
    sys.modules.pop("mine", None)


def operant_run(text):
    try:
        return main(["run", *text.split()])
    except SystemExit as stop:
        return stop.code


def test_random_prints_a_summary(capsys):
    assert operant_run("random CartPole-v1 --episodes 1,000") == 0
    expected = run(operant.RandomModel(), "CartPole-v1", episodes=1000)
    assert capsys.readouterr().out.splitlines()[:3] == str(expected).splitlines()[:3]


@pytest.mark.parametrize("model", ["mine.py:wobble", "mine:wobble"])
def test_json_is_the_whole_result_whatever_the_model_prints(capsys, model):
    assert operant_run(f"{model} CartPole-v1 --seeds 5:9 -p half_length=0.7 -n 2 -t 1 --json -o out.csv") == 0
    expected = run(wobble, "CartPole-v1", seeds=range(5, 9), params={"half_length": 0.7})
    assert RunResult.loads(capsys.readouterr().out) == RunResult.load("out.csv") == expected


def test_every_option_has_a_flag_that_works(capsys):
    flags = (
        "--episodes 2 --seeds 3,9 --max-episode-steps 5 --max-episode 600 --hooks mine.py:Loud --instruction go "
        "--view http:0 --close-env --trust-entrypoints --execution-horizon 4 --prefetch-lead 1 "
        "--workflow-edition 2026.06 --trial-index-base 30 --cancel-after 600"
    )
    assert all(f"--{field.name.replace('_', '-')}" in flags for field in dataclasses.fields(operant.RunOptions))
    assert operant_run(f"mine.py:Reader mine.py:built {flags} --view-pace 1000 --json") == 0
    out, err = capsys.readouterr()
    result = RunResult.loads(out)
    assert [(e.seed, e.trial, e.steps, e.reward) for e in result.episodes] == [(3, 30, 3, 6), (9, 31, 5, 10)]
    assert (result.execution_horizon, result.prefetch_lead, result.instruction) == (4, 1, "go")
    assert err.count("loading") == 1 and "hooked 1 True\nclosed" in err
    assert operant_run("random mine.py:Counter --max-episode 1e-9") == 0
    assert "1 time_cap" in capsys.readouterr().out


def test_one_model_plays_every_agent_of_a_kernel_file(capsys):
    assert main(["run", "random", f"{ROOT}/tests/kernels/probes.pyx:Party", "-e", "5", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["summary"]["mean_reward"]) == ["zoe", "max", "ada"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("random CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("clever CartPole-v1", "MODEL must be random, MODULE:NAME or FILE.py:NAME"),
        ("mine.py:wible CartPole-v1", "defines no wible"),
        ("absent.py:policy CartPole-v1", "No such file"),
        ("broken.py:policy CartPole-v1", "broken.py, line 2"),
        ("mine.py:Reader mine.py:Counter --instruction go", "trust_entrypoints"),
        ("random CartPole-v1 -e -1", "episodes must be an integer from 0"),
        ("random CartPole-v1 -e 1.5", "whole number"),
        ("random CartPole-v1 -e 3 --seeds 1,2", "there are 2 seeds"),
        ("random CartPole-v1 --seeds 1-3", "3,1,4 or 100:200"),
        ("random CartPole-v1 --seeds 0:1000000000000000", "GiB"),
        ("random CartPole-v1 --max-episode nan", "max_episode"),
        ("random CartPole-v1 --instruction go", "no spec with a Text input"),
        ("random CartPole-v1 -p half_lenght=1", "half_length"),
        ("random CartPole-v1 -p mass", "NAME=VALUE"),
        ("random CartPole-v1 --view-fps 0", "view.fps"),
        ("random CartPole-v1 --ray --view", "view cannot be used with ray"),
        ("random CartPole-v1 --hooks mine.py:wobble", "hooks must be"),
        ("random FrozenLake-v1 -p map_name=9x9", "9x9"),
        (f"random CartPole-v1 -o {'x' * 300}.json", "too long"),
        ("random CartPole-v1 -o out.txt", ".json or .csv"),
        ("random CartPole-v1 -o nowhere/out.csv", "folder"),
    ],
)
def test_bad_input_exits_2_and_keeps_files(capsys, folder, arguments, message):
    (folder / "kept.json").write_text("precious")
    assert operant_run(f"-o kept.json {arguments}") == 2
    assert message in capsys.readouterr().err and (folder / "kept.json").read_text() == "precious"


def test_a_failure_exits_1_with_its_traceback_and_what_had_finished(capsys):
    assert operant_run("mine.py:failing mine.py:Counter --seeds 1,2,3 -n 1") == 1
    out, err = capsys.readouterr()
    assert "2 of 3, INCOMPLETE" in out and "in failing" in err and "ZeroDivisionError" in err


def test_a_failure_outside_the_users_code_is_one_line(capsys):
    assert operant_run("random gymnasium.envs.classic_control:PendulumEnv -p g=heavy") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("operant: error:") and "seed 0" in line


def test_cancel_after_exits_124(capsys):
    assert operant_run("mine.py:stuck mine.py:Counter --seeds 1,2,0 --cancel-after 0.05") == 124
    assert "INCOMPLETE" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_prints_the_partial_result(folder, monkeypatch, stop, status):
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}:{ROOT / 'tests'}")
    start = (
        "import signal, sys, operant.cli; signal.signal(2, signal.default_int_handler); sys.exit(operant.cli.main())"
    )
    arguments = "run mine.py:stuck mine.py:Counter --seeds 1,2,0 -n 1 -o out.json"
    command = [sys.executable, "-c", start, *arguments.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for((folder / "stuck").exists)
        finally:
            process.send_signal(stop)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (status, "") and "2 of 3, INCOMPLETE" in out
    assert RunResult.load("out.json").total_steps == 3
