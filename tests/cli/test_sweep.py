import contextlib
import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli import sweeps
from cli.sweeps import SAMPLE, SMALL, assert_as_single_runs, command, policy, record, statuses
from evaluation.toys import wait_for
from learning.small_runs import FILES, assert_same_policy, contents, stop_at, train
from PIL import Image
from scipy.stats import trim_mean

import operant
from operant.cli import _parse, _workers
from operant.cli._sweep.job import Files
from operant.cli._sweep.record import Record
from operant.cli._sweep.run import _Bookkeeper
from operant.cli._train_flags import _FIRST_FLAGS, given_settings
from operant.learning._settings import _presets
from operant.learning.internal import load_policies

from support import ROOT, SEARCH_PATH


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(_workers, "usable_cpus", lambda: 2)


def table(path):
    with open(path) as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, np.array(rows, float).T, strict=True))


def everything(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_each_seed_is_an_ordinary_run_and_the_summary_is_of_those(capsys):
    seeds, params = range(2, 12, 2), {"g": 3, "max_episode_steps": 6}
    assert command(f"train Pendulum-v1 {SMALL} -p g=3 -p max_episode_steps=6 --seeds 2:12:2") == 0
    out, sweep = capsys.readouterr().out, Path("runs/Pendulum-v1")
    assert set(os.listdir(sweep)) == {"sweep.json", "curve.csv", "curve.png", *(f"seed-{seed}" for seed in seeds)}
    assert list(contents(sweep / "seed-2")) == FILES
    assert_as_single_runs(sweep, seeds, "Pendulum-v1", params=params)

    options = operant.RunOptions(seeds=range(10**9, 10**9 + 1000))
    scores = [operant.run(policy(sweep, seed), "Pendulum-v1", options, params=params).mean_reward for seed in seeds]
    stored = record(sweep)
    for row, seed, score in zip(stored["seeds"], seeds, scores, strict=True):
        assert (row["seed"], row["steps"], row["score"]) == (seed, 384, pytest.approx(score)) and row["seconds"] > 0
        assert re.search(rf"^ +{seed} +384 +\S+ +{score:.2f} ", out, re.M)
    iqm, low, high = stored["score"].values()
    assert min(scores) <= low < iqm == pytest.approx(trim_mean(scores, 0.25)) and iqm < high <= max(scores)
    assert f"over 5 seeds: {iqm:.2f} (95% confidence interval {low:.2f} to {high:.2f})" in out

    curve, returns = table(sweep / "curve.csv"), [table(sweep / f"seed-{k}/history.csv")["mean_return"] for k in seeds]
    assert curve["steps"].tolist() == list(range(64, 385, 64)) and set(curve["seeds"]) == {5}
    np.testing.assert_allclose(curve["iqm"], trim_mean(returns, 0.25))
    assert (curve["low"] < curve["iqm"]).all() and (curve["iqm"] < curve["high"]).all()
    with Image.open(sweep / "curve.png") as picture:
        assert picture.size == (720, 440)


@pytest.mark.slow
def test_a_kernels_file_is_swept_and_one_seed_has_no_interval(games, capsys):
    assert command(f"train {ROOT}/tests/kernels/games.pyx:Corridor {SMALL} --seeds 7 -o out") == 0
    assert "(one seed gives no interval)" in capsys.readouterr().out
    assert record("out")["score"]["low"] is None
    assert_as_single_runs("out", [7], games.Corridor)


@pytest.mark.slow
def test_self_play_is_drawn_and_scored_against_random_play():
    assert command(f"train HexPursuit-v0 {SMALL} -p max_episode_steps=6 --self-play --seeds 5 -o out") == 0
    history = table("out/seed-5/history.csv")
    known = np.isfinite(history["vs_random"])
    assert known.any() and table("out/curve.csv")["iqm"][known].tolist() == history["vs_random"][known].tolist()
    (row,), options = record("out")["seeds"], operant.RunOptions(seeds=range(10**9, 10**9 + 1000))
    policies = load_policies("out/seed-5")
    for k, (agent, score) in enumerate(row["agents"].items()):
        own = policies[agent] if isinstance(policies, dict) else policies
        models = dict.fromkeys(row["agents"], operant.RandomModel()) | {agent: own}
        played = operant.run(models, "HexPursuit-v0", options, params={"max_episode_steps": 6})
        assert score == pytest.approx(played.columns["reward"][:, k].mean())
    assert len(row["agents"]) == 2 and row["score"] == pytest.approx(np.mean(list(row["agents"].values())))


@pytest.mark.slow
def test_a_sweep_keeps_its_opponents_and_names_for_the_seeds_that_begin_later(capsys):
    env, params = "MPE-SimpleSpread-v4", {"N": 4}
    fixed = train(env, params=params, output="fixed").policy
    roles = "--opponent agent_0=fixed --opponent agent_1=random --policy agent_2=a --policy agent_3=b"
    assert command(f"train {env} {SMALL} -p N=4 {roles} --seeds 1 -o out") == 0
    assert re.search(r"Random play +agent_2 +agent_3\n", capsys.readouterr().out)
    first = load_policies("out/seed-1")
    for lost in "fixed", "out/seed-1":
        shutil.rmtree(lost)
    assert command("train --resume out") == 0
    roles = {"opponents": {"agent_0": fixed, "agent_1": "random"}, "policies": {"agent_2": "a", "agent_3": "b"}}
    for agent, expected in train(env, seed=1, params=params, **roles).policies.items():
        assert_same_policy(first[agent], expected)
        assert_same_policy(load_policies("out/seed-1")[agent], expected)


@pytest.mark.slow
def test_failed_seeds_cost_no_other_and_can_be_tried_again(tmp_path, capsys):
    env = sweeps.write_moody(tmp_path)
    Path("refuse-0").touch()
    Path("fail-20").touch()
    assert command(f"train {env} {SMALL} -p length=4 --seeds 0,20,40 -o out") == 1
    out, err = capsys.readouterr()
    assert statuses("out") == {0: "failed", 20: "failed", 40: "done"} and "over 1 seed of 3" in out
    assert re.search(r"error: seed 20: .*KeyError.*failed.*moody.py.*saved in 'out/seed-20'", err)
    assert "refused" in record("out")["seeds"][0]["error"] and "Traceback" not in err
    done = everything("out/seed-40")

    os.remove("refuse-0")
    os.remove("fail-20")
    assert command(err.splitlines()[-1].strip().removeprefix("operant")) == 0
    assert "warning: Moody is a Python environment" in capsys.readouterr().err
    assert set(statuses("out").values()) == {"done"} and everything("out/seed-40") == done
    for seed in 0, 40:
        assert command(f"train {env} {SMALL} -p length=4 --seed {seed} -o {seed}") == 0
        assert_same_policy(policy("out", seed), policy(str(seed)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kill", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 143), (os.kill, signal.SIGKILL, -9)],
)
def test_a_signal_stops_every_worker_with_its_run_saved(tmp_path, kill, number, status):
    workers = 2 if number == signal.SIGINT else 1
    code = f"import sys, operant.cli._workers as w; w.usable_cpus = lambda: {workers}; from operant.cli import main"
    arguments = f"train {sweeps.write_moody(tmp_path)} {SMALL} --steps 1e6 --seeds 0:3 -o out".split()
    Path("crawl").touch()
    with subprocess.Popen(
        [sys.executable, "-c", f"{code}; sys.exit(main())", *arguments],
        env=os.environ | {"PYTHONPATH": SEARCH_PATH},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            wait_for(lambda: len(sweeps.pids(tmp_path)) == workers)
            at_start = [sweeps.saved_seconds("out", seed) for seed in range(workers)]
        finally:
            kill(process.pid, number)
        assert process.wait(60) == status
        assert number == signal.SIGKILL or all(map(sweeps.is_gone, sweeps.pids(tmp_path)))
        err = process.stderr.read()  # which ends with the last worker
    assert "Traceback" not in err and (number == signal.SIGKILL or err.endswith("Moody --resume out\n"))
    assert set(statuses("out").values()) == {"unfinished"} and not Path(f"out/seed-{workers}").exists()
    assert all(sweeps.saved_seconds("out", seed) > at_start[seed] for seed in range(workers))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the code of CartPole-v1 has changed")
def test_the_stored_sweep_is_finished_as_if_unbroken(capsys, monkeypatch):
    monkeypatch.setitem(_presets(), "operant/CartPole-v1", {"gamma": 0.5})  # as in a later release
    shutil.copytree(SAMPLE, "out")
    assert command("train --resume out --seeds 1,3,4 --hidden 8 -p gravity=5.0 -t 2") == 0
    assert statuses("out") == {3: "done", 1: "done", 4: "done"}
    assert record("out")["seeds"][0] == record(SAMPLE)["seeds"][0]
    settings = record("out")["settings"]
    assert_as_single_runs("out", [1, 4], params=sweeps.SAMPLE_PARAMS, **settings)
    first, files = capsys.readouterr().out, everything("out")
    assert command("train --resume out") == 0
    assert (capsys.readouterr().out, everything("out")) == (first, files)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CartPole-v1 --seeds 0:2 --seed 0", "Give only one"),
        ("CartPole-v1 --seeds 3:3", "must give 1 to 1,000 seeds"),
        ("CartPole-v1 --seeds ''", "must give 1 to 1,000 seeds"),
        (f"CartPole-v1 --seeds 0:{10**30}", "must give 1 to 1,000 seeds"),
        ("CartPole-v1 --seeds 1,2,1", "gives 1 2 times"),
        ("CartPole-v1 --seeds=-1:2", "but gives -1"),
        (f"CartPole-v1 --seeds 0,{2**63},1", f"but gives {2**63}"),
        ("CartPole-v1 --seeds 0:4:0", "must look like 3,1,4"),
        ("CartPole-v1 --seeds 0:2 --gamma 2", "gamma must be"),
        ("CartPole-v1 --seeds 0:2 -p gravty=1", "Did you mean 'gravity'"),
        ("CartPol-v1 --seeds 0:2", "Did you mean 'CartPole-v1'"),
        ("CartPole-v1 --ray", "needs --seeds"),
        ("CartPole-v1 --seeds 0:2 --ray head", "an address such as"),
        ("CartPole-v1 --seeds 0:2 --ray ''", "is empty"),
        ("--seeds 0:2 --ray CartPole-v1", "took 'CartPole-v1' as its address"),
        ("CartPole-v1 --seeds 0:2 --ray", "pip install ray"),
        ("CartPole-v1 --seeds 0:2 -o kept", "already holds a sweep's"),
        ("CartPole-v1 -o kept", "already holds a sweep's"),
        ("CartPole-v1 --seeds 0:2 -o kept/seed-3", "already holds a run's"),
        ("--resume kept/seed-1 --seeds 0:2", "has no sweep.json"),
        ("--resume kept --seed 1", "Give only one"),
        ("--resume kept --seeds 0:3", "conflicts with the sweep's [1, 3, 4]"),
        ("--resume kept --steps 9", "steps is 9, which conflicts"),
        ("--resume kept --no-preset", "preset is False, which conflicts"),
        ("--resume kept --opponent a=random", "--opponent is"),
        ("--resume kept -p gravity=6", "differs from the 5.0"),
        ("--resume kept -o other", "in its own folder"),
        ("MountainCar-v0 --resume kept", "it trains on 'CartPole-v1', but the environment is MountainCar-v0"),
        ("CartPole-v1 --categorical-keys 0=maybe", "must look like image,fuel=no"),
        ("CartPole-v1 --categorical-keys 0 --categorical-keys 0=no", "more than once"),
        ("CartPole-v1 --categorical-keys 0 --no-categorical", "cannot go with"),
        ("CartPole-v1 --policy red", "must look like AGENT=NAME"),
        ("CartPole-v1 --opponent a=random --opponent a=random", "more than once"),
        ("CartPole-v1 --opponent a=kept", "Did you mean 'kept/seed-1'?"),
        ("CartPole-v1 --opponent a=lost", "the path of one that was saved"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(capsys, monkeypatch, arguments, message):
    monkeypatch.setitem(sys.modules, "ray", None)
    before = everything(shutil.copytree(SAMPLE, "kept"))
    assert command(f"train {arguments}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (os.listdir(), everything("kept")) == (["kept"], before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"seeds": []}, "seeds must be"),
        ({"seeds": [{"seed": "../up"}]}, "seeds[0].seed must be"),
        ({"seeds": [{"seed": 1, "status": "done", "agents": {}, "against": {}}]}, "lacks its steps"),
        ({"seeds": [{"seed": 1, "status": "failed", "agents": {}, "against": {}}] * 2}, "the seed 1 twice"),
        ({"settings": {"gamma": 2}}, "gamma must be"),
        ({"params": {"g": 3}}, "params['g'] must be"),
        ({"id": "os:system"}, "name the environment again"),
    ],
)
def test_a_damaged_record_is_refused(capsys, change, message):
    Path("out").mkdir()
    Path("out/sweep.json").write_text(json.dumps(record(SAMPLE) | change))
    assert command("train --resume out") == 2
    assert message in capsys.readouterr().err


def test_a_sweep_in_place_of_a_run_is_answered_with_one_of_its_runs(capsys):
    shutil.copytree(SAMPLE, "out")
    assert command("run out CartPole-v1") == 2
    assert "has no policy.safetensors. Did you mean 'out/seed-1'?" in capsys.readouterr().err
    with pytest.raises(operant.ConfigError, match=r"has no checkpoint\.safetensors\. Did you mean 'out/seed-1'"):
        operant.train("CartPole-v1", resume="out")


def test_categorical_is_given_for_all_keys_or_for_some():
    for flags, expected in [
        ("--categorical", True),
        ("--no-categorical", False),
        ("--categorical-keys image,fuel=no --categorical-keys a.b=yes", {"image": True, "fuel": False, "a.b": True}),
    ]:
        assert given_settings(_parse(["train", *flags.split()])) == {"categorical": expected}


@pytest.mark.slow
def test_abbreviations_keep_their_meaning():
    flags = [flag for flag in _FIRST_FLAGS.split() if flag != "--help"]
    values = {"--param": ["a=1"], "--tensorboard": [], "--no-preset": []}
    for flag in flags:
        own = (flag[:end] for end in range(3, len(flag)))
        shortest = next(start for start in own if sum(other.startswith(start) for other in _FIRST_FLAGS.split()) == 1)
        whole, *others = (
            vars(_parse(["train", word, *values.get(flag, ["1"])])) | {"refuse": None}
            for word in (flag, shortest, flag[:-1])
        )
        assert others == [whole, whole]


def test_a_seed_that_starts_over_leaves_its_further_checkpoint_alone(tmp_path):
    shutil.copytree(SAMPLE, out := tmp_path / "out")
    for steps in 64, 192, 256:
        train(seed=4, output=tmp_path / str(steps), callback=stop_at(steps))
    with contextlib.closing(_Bookkeeper(out, Record.read(out), [4])) as keeper:
        for sent, kept in (192, 192), (64, 192), (256, 256):
            keeper(0, Files.read(tmp_path / str(sent)))
            assert contents(out / "seed-4") == contents(tmp_path / str(kept))
