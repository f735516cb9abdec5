"""`operant baselines`. Most tests run its jobs in this process, on settings that train in an instant."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import operant
from operant.cli import main
from operant.cli._baselines import campaign, measuring
from operant.cli._baselines.records import Failure, Score, Side, read_tasks
from operant.cli._baselines.scripted import SCRIPTS
from operant.cli._baselines.table import shortfalls, table
from operant.cli._workers import attempt
from operant.learning import _settings

from support import ROOT, python

SAMPLE = Path(__file__).with_name("samples") / "baselines-version-1"
FRESH = operant.RunOptions(seeds=range(10**9, 10**9 + 1000))
TINY = {"steps": 2048, "num_envs": 16, "horizon": 16, "minibatch": 128, "hidden": [8]}
FOLDER = Path("runs/baselines")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Workshop:
    """Notes each run that is trained, and raises in those that ``faults`` names."""

    def __init__(self, monkeypatch):
        self.trained, self.faults, self._train = [], {}, operant.train
        self.presets = dict.fromkeys(operant.list_envs(), TINY)
        monkeypatch.setattr(_settings, "_presets", lambda: self.presets)
        monkeypatch.setattr(operant, "train", self.train)
        monkeypatch.setattr(campaign, "run_jobs", self.run_jobs)

    def train(self, env, seed, threads):
        self.trained.append((env.removeprefix("operant/"), seed))
        if self.trained[-1] in self.faults:
            raise self.faults[self.trained[-1]]
        return self._train(env, seed=seed, threads=threads)

    def run_jobs(self, jobs, listen, workers):
        for index, job in enumerate(jobs):
            listen(index, outcome := attempt(cloudpickle.dumps(job), print))
            if outcome.stopped:
                raise KeyboardInterrupt

    def runs_of(self, line, status=0):
        self.trained.clear()
        assert main(["baselines", *line.split()]) == status
        return self.trained


@pytest.fixture
def workshop(monkeypatch):
    return Workshop(monkeypatch)


def rows(text):
    """The cells of each row of the tables, by its first."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| `")]
    return {name.replace("`", ""): cells for name, *cells in lines}


def written():
    return rows((FOLDER / "table.md").read_text())


@pytest.mark.slow
def test_a_worker_trains_with_the_default_settings():
    assert main(["baselines", "Acrobot-v1", "--seeds", "3"]) == 0
    expected = operant.run(operant.train("Acrobot-v1", seed=3).policy, "Acrobot-v1", FRESH).mean_reward
    assert read_tasks(FOLDER)["operant/Acrobot-v1"].runs[0].scores[0].mean == pytest.approx(expected)


@pytest.mark.slow
def test_the_table_has_the_scores_of_train_and_run(workshop, capsys):
    workshop.runs_of("Pendulum-v1 --seeds 3:7")
    policies = [operant.train("Pendulum-v1", seed=seed, threads=1).policy for seed in range(3, 7)]
    means = [operant.run(policy, "Pendulum-v1", FRESH).mean_reward for policy in policies]
    random = operant.run(operant.RandomModel(), "Pendulum-v1", FRESH)

    (task,) = read_tasks(FOLDER).values()
    assert {run.seed: run.scores[0].mean for run in task.runs} == pytest.approx(dict(enumerate(means, 3)))
    assert task.sides[0].random == Score(pytest.approx(random.mean_reward), pytest.approx(random.reward_stderr), None)
    assert all(run.cpu_seconds > 0 and run.curve_steps[-1] == run.steps for run in task.runs)
    assert written() == rows(capsys.readouterr().out)
    shown_random, _, trained, extremes, *_ = written()["Pendulum-v1"]
    assert (shown_random, trained) == (f"{random.mean_reward:,.0f}", f"{stats.trim_mean(means, 0.25):,.0f}")
    assert extremes == f"{min(means):,.0f} to {max(means):,.0f}" and np.ptp(means) > 1
    colours = np.array(Image.open(FOLDER / "baselines-classic.png").convert("RGB"), int)
    assert (colours[..., 2] > colours[..., 0] + 100).sum() > 200  # a blue line


@pytest.mark.slow
def test_only_what_is_missing_changed_or_forced_is_trained(workshop):
    both = "CartPole-v1 Pendulum-v1 --seeds"
    assert len(workshop.runs_of(f"{both} 0:2")) == 4
    assert workshop.runs_of(f"{both} 0:2") == []
    assert workshop.runs_of(f"{both} 0:3") == [("CartPole-v1", 2), ("Pendulum-v1", 2)]
    workshop.presets["operant/Pendulum-v1"] = TINY | {"gamma": 0.9}
    assert workshop.runs_of(f"{both} 0:2") == [("Pendulum-v1", 0), ("Pendulum-v1", 1)]
    assert workshop.runs_of(f"{both} 2") == [("Pendulum-v1", 2)]
    assert workshop.runs_of("cartpole --seeds 0,1 --force") == [("CartPole-v1", 0), ("CartPole-v1", 1)]
    assert list(written()) == ["CartPole-v1", "Pendulum-v1"]
    assert workshop.runs_of("pendulum --seeds 0:3") == []
    assert list(written()) == ["Pendulum-v1"]  # the other lacks a seed


@pytest.mark.slow
def test_it_continues_after_a_stop(workshop, capsys):
    workshop.faults["CartPole-v1", 1] = KeyboardInterrupt()
    workshop.runs_of("CartPole-v1 --seeds 0:3", 130)
    assert "The same command continues" in capsys.readouterr().err
    workshop.faults.clear()
    assert workshop.runs_of("CartPole-v1 --seeds 0:3") == [("CartPole-v1", 1), ("CartPole-v1", 2)]


@pytest.mark.slow
def test_a_seed_that_raises_is_shown_and_tried_again(workshop):
    workshop.faults["CartPole-v1", 1] = RuntimeError("a | b\n<i>\x1b")
    assert len(workshop.runs_of("CartPole-v1 --seeds 0:3", 1)) == 3
    *figures, faults = written()["CartPole-v1"]
    assert len(figures) == 6 and all(figures)
    assert "raised in 1 of 3: RuntimeError: a &#124; b" in faults and not set(faults) & set("<\x1b")
    workshop.faults.clear()
    assert workshop.runs_of("CartPole-v1 --seeds 0:3") == [("CartPole-v1", 1)]
    assert "raised" not in written()["CartPole-v1"][-1]


@pytest.mark.slow
def test_a_task_that_cannot_be_set_up_is_shown_and_loses_no_run(workshop):
    workshop.runs_of("CartPole-v1 --seeds 0")
    workshop.presets |= dict.fromkeys(["operant/CartPole-v1", "operant/Acrobot-v1"], TINY | {"gamma": 2})
    assert workshop.runs_of("cartpole acrobot pendulum --seeds 0", 1) == [("Pendulum-v1", 0)]
    for name in "CartPole-v1", "Acrobot-v1":
        *figures, faults = written()[name]
        assert not any(figures) and re.match(r"\*\*raised: .*gamma", faults)
    workshop.presets["operant/CartPole-v1"] = TINY
    assert workshop.runs_of("cartpole --seeds 0") == []


@pytest.mark.slow
def test_each_side_of_a_game_meets_random_play_and_a_team_plays_together(workshop):
    workshop.runs_of("HexPursuit-v0 SimpleSpread --seeds 0")
    assert list(written()) == ["HexPursuit-v0 predator", "HexPursuit-v0 prey", "MPE-SimpleSpread-v4"]
    game, team = read_tasks(FOLDER).values()
    match = {"predator": operant.RandomModel(), "prey": workshop.train(game.id, 0, 1).policies["prey"]}
    assert game.runs[0].scores[1].mean == pytest.approx(operant.run(match, game.id, FRESH).mean_reward["prey"])
    assert game.runs[0].curves_against_random and not team.runs[0].curves_against_random
    together = operant.run(workshop.train(team.id, 0, 1).policy, team.id, FRESH)
    assert team.runs[0].scores[0].mean == pytest.approx(together.columns["reward"].mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ("MPE-Simple-v3", {"": 1}),
        ("MPE-SimpleReference-v3", {"": 2}),
        ("MPE-SimpleSpeakerListener-v4", {"": 2}),
        ("MPE-SimpleAdversary-v3", {"adversary": 1, "agent": 2}),
        ("MPE-SimpleCrypto-v3", {"eve": 1, "bob, alice": 2}),
        ("MPE-SimplePush-v3", {"adversary": 1, "agent": 1}),
        ("MPE-SimpleTag-v4", {"adversary": 3, "agent": 1}),
        ("MPE-SimpleWorldComm-v3", {"leadadversary, adversary": 4, "agent": 2}),
        ("TicTacToe-v3", {"player_1": 1, "player_2": 1}),
    ],
)
def test_the_sides_are_those_of_the_rules(env, expected):
    result = operant.run(operant.RandomModel(), env, FRESH)
    sides = measuring.find_sides(measuring.Arena(env).names, result.columns["reward"].reshape(1000, -1))
    assert {name: len(agents) for name, agents in sides.items()} == expected


@pytest.mark.parametrize(
    ("means", "scripted", "expected"),
    [
        ([15.1, 90, 90], None, []),  # the standard error of a difference is 5
        ([15, 90, -3], None, ["no better than random in 2 of 3"]),
        ([20, 84, 84, 84, 500], 100, ["below scripted in 4 of 5"]),
        ([86] * 3, 100, []),  # within three standard errors
        ([960] * 3, 1000, []),  # within 5%
        ([940] * 3, 1000, ["below scripted in 3 of 3"]),
        ([100, 100, 50, 100, 100], 100, ["below scripted in 1 of 5"]),  # which the interquartile mean drops
        ([0, 50, 50], 100, ["below scripted in 2 of 3", "no better than random in 1 of 3"]),
    ],
)
def test_the_marks_follow_the_manuals_rules(means, scripted, expected):
    side = Side("", [], Score(0, 3, None), scripted and Score(scripted, 3, None))
    assert shortfalls(side, [Score(mean, 4, None) for mean in means]) == expected


def test_a_policy_that_beats_random_play_without_solving_the_task_is_marked():
    """Such as one that stands still among obstacles, or guesses which of two doors is right."""
    side = Side("", [], Score(-1, 0.01, 0), None)
    scores = [Score(0, 0, 0), Score(0.5, 0.01, 0.52), Score(0.6, 0.01, 0.67), Score(-1, 0, 0)]
    assert shortfalls(side, scores) == ["few successes in 2 of 4", "no better than random in 1 of 4"]


# Published optima and thresholds, or else a score that is far above random play's.
LEAST = {"Acrobot-v1": -100, "CartPole-v1": 475, "MountainCar-v0": -122, "MountainCarContinuous-v0": 90}
LEAST |= {"Pendulum-v1": -165, "Blackjack-v1": -0.043, "CliffWalking-v1": -13, "CliffWalkingSlippery-v1": -65}
LEAST |= {"FrozenLake-v1": 0.74, "FrozenLake8x8-v1": 0.85, "Taxi-v4": 7.93, "HeatSeeker-v0": 89}
LEAST |= {"MPE-Simple-v3": -9, "MPE-SimpleSpread-v4": -9}


@pytest.mark.slow
@pytest.mark.parametrize("name", LEAST)
def test_a_scripted_player_is_good(name):
    env_id, episodes = f"operant/{name}", 20_000 if name == "Blackjack-v1" else 300
    result = operant.run(SCRIPTS[env_id].make(env_id), env_id, operant.RunOptions(episodes=episodes))
    returns = result.columns["reward"].reshape(episodes, -1).mean(axis=1)
    assert returns.mean() + 3 * stats.sem(returns) >= LEAST[name]


def test_every_script_is_for_a_registered_id():
    assert set(SCRIPTS) <= set(operant.list_envs())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "newline"), [("Put <!-- baselines --> and <!-- end --> on lines.\nMine\n", "\n"), ("\ufeff", "\r\n")]
)
def test_a_page_gets_the_table_and_the_pictures_between_its_markers(workshop, before, newline):
    page = Path("manual/page.md")
    page.parent.mkdir()
    template = before + "<!-- baselines -->\n{}\n<!-- end -->\nAfter\n<!-- end -->\n"
    page.write_text(template.format("stale"), "utf-8", newline=newline)
    for _ in range(2):
        workshop.runs_of("CartPole-v1 --seeds 0 --page manual/page.md")
        report = (FOLDER / "table.md").read_text().replace("(baselines-", "(images/baselines-")
        assert page.read_bytes() == template.format(f"\n{report}").replace("\n", newline).encode()
    assert Path("manual/images/baselines-classic.png").read_bytes() == (FOLDER / "baselines-classic.png").read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("CartPole-v1 Nothing-v0", "no id or family matches 'Nothing-v0'"),
        ("--page plain.md", "must have a line <!-- baselines -->"),
        ("--page missing.md", "missing.md"),
        ("-o plain.md", "it is not a folder"),
        ("-o .", "has a table.md but no baselines.json"),
    ],
)
def test_bad_input_is_refused_before_any_work(workshop, capsys, line, message):
    for name in "plain.md", "table.md":
        Path(name).write_text("mine")
    assert workshop.runs_of(line, 2) == []
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"plain.md": "mine", "table.md": "mine"}


def test_the_first_format_still_opens():
    tasks = list(read_tasks(SAMPLE).values())
    assert rows(table(tasks)) == rows((SAMPLE / "table.md").read_text()) != {}
    assert "raised in 1 of 3" in table([replace(tasks[0], failures=[Failure(9, "no")])])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.update(version=2), "it has version 2"),
        (lambda data: data.pop("tasks"), "tasks must be"),
        (lambda data: data["tasks"][0]["runs"][1].update(steps="many"), "tasks[0].runs[1].steps must be"),
        (lambda data: data["tasks"][0]["runs"][0]["curves"][0].pop(), "lacks a score or a whole curve"),
        (lambda data: data["tasks"][0]["sides"].clear(), "neither a side nor a failure"),
    ],
)
def test_damaged_results_are_refused_by_name_and_left_alone(workshop, capsys, damage, message):
    shutil.copytree(SAMPLE, FOLDER)
    damage(data := json.loads((FOLDER / "baselines.json").read_text()))
    (FOLDER / "baselines.json").write_text(json.dumps(data))
    assert workshop.runs_of("CartPole-v1", 2) == []
    error = capsys.readouterr().err
    assert message in error and "baselines.json" in error
    assert json.loads((FOLDER / "baselines.json").read_text()) == data


@pytest.mark.slow
def test_the_manual_has_a_row_for_every_built_in_id():
    page = ROOT / "docs/environments/baselines.md"
    listed = {name.split()[0] for name in rows(page.read_text().partition("## Results")[2])}
    built_in = python("import operant; print(*operant.list_envs())").stdout.split()
    assert listed == {name.removeprefix("operant/") for name in built_in}, f"see the command in {page}"
