import dataclasses
import json
import os
import re
import shlex
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from cli.sweeps import SMALL, command
from learning.small_runs import FILES, UPDATE, Doors, assert_same_policy, contents, train
from PIL import Image

import operant
from operant.cli import _progress, _scoring, main
from operant.cli._options import shell_path
from operant.cli.train import _run_name
from operant.learning import Settings
from operant.learning._ppo.algorithm import PPO

from support import ROOT, python

SHORT = "-p max_episode_steps=6"
FRESH = "1000000000:1000001000"
DOORS = "learning.small_runs:Doors"


class Unseen(Doors):
    def render(self):
        raise RuntimeError("no display\x1b[2J")


class Failing(Doors):
    def step(self, action):
        self.log.append("step")
        if len(self.log) > 40:
            raise KeyError("the lost\nkey")
        return super().step(action)


SEEN = []


class Watched(Doors):
    def reset(self, *, seed=None, options=None):
        SEEN.append(seed)
        return super().reset(seed=seed)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setitem(sys.modules, "these", sys.modules[__name__])


def scores(out, agent=""):
    """The trained and the random mean."""
    found = re.search(rf"^{agent} +(\S+) ± \S+ +(\S+) ± \S+$", out, re.M)
    return [float(number.replace(",", "")) for number in found.groups()]


@pytest.mark.slow
def test_the_whole_command_trains_scores_and_draws_with_the_base_install(tmp_path):
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["torch", "matplotlib", "pygame", "tensorboard", "scipy"]))
        from operant.cli import main
        sys.exit(main(["train", "CartPole-v1"]))
    """
    done = python(code, cwd=tmp_path)
    assert re.search(r"100%.*, return \d.*steps/s", done.stderr)
    trained, random = scores(done.stdout)
    assert 21 < random < 24 < 400 < trained
    assert "over 1,000 fresh seeds" in done.stdout
    written = sorted(done.stdout.partition("Wrote\n")[2].split())
    assert written == sorted(f"runs/CartPole-v1/{name}" for name in [*FILES, "policy.gif"])
    with Image.open("runs/CartPole-v1/policy.gif") as gif:
        assert 20 < gif.n_frames <= 61


@pytest.mark.slow
def test_flags_are_the_functions_arguments_and_runs_are_numbered(capsys):
    assert command(f"train operant/Pendulum-v1 {SMALL} {SHORT}") == 0
    first = contents(Path("runs/Pendulum-v1"))
    flags = "--seed 1_000 --hidden '4, 4' --steps 1.28e2 --learning-rate 1e-3 --no-preset -t 1 -p g=3"
    capsys.readouterr()
    assert command(f"train Pendulum-v1 {SMALL} {SHORT} {flags}") == 0
    trained, random = scores(capsys.readouterr().out)
    assert contents(Path("runs/Pendulum-v1")) == first

    params = {"max_episode_steps": 6, "g": 3}
    same = train("Pendulum-v1", seed=1000, hidden=(4, 4), steps=128, learning_rate=1e-3, preset=False, params=params)
    assert_same_policy(operant.Policy.load("runs/Pendulum-v1-2/policy.safetensors"), same.policy)
    for model, printed in (
        ("runs/Pendulum-v1-2", trained),
        ("runs/Pendulum-v1-2/policy.safetensors", trained),
        ("random", random),
    ):
        assert command(f"run {model} Pendulum-v1 {SHORT} -p g=3 --seeds {FRESH} --json") == 0
        assert json.loads(capsys.readouterr().out)["summary"]["mean_reward"] == pytest.approx(printed, abs=0.05)


def test_every_setting_has_a_flag(capsys):
    assert command("train --help") == 0
    text = capsys.readouterr().out
    assert all(f"--{field.name.replace('_', '-')} " in text for field in dataclasses.fields(Settings))


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ("yours/Maze-v0", "Maze-v0"),
        ("module:Maze-v0", "Maze-v0"),
        ("../a b/my maze.pyx:Maze", "my_maze"),
        ("envs/maze.py:make", "maze"),
        ("..", "run"),
    ],
)
def test_a_run_is_named_after_the_id_or_the_file(env, name):
    assert _run_name(env) == name


def test_random_play_keeps_to_the_masks_and_so_do_run_and_show(capsys):
    assert command(f"train {DOORS} {SMALL} -p length=40") == 0
    out = capsys.readouterr().out
    trained, random = scores(out)
    assert trained >= 0
    assert 17 < random < 23  # half of 40 steps, with a standard error of 0.56
    assert "over 32 fresh seeds" in out
    policy = operant.Policy.load("runs/Doors/policy.safetensors")
    policy.parameters["action.bias"] = [90, 60, 30, 0]  # without the mask it would always take the first
    policy.save("eager.safetensors")
    assert command(f"run eager.safetensors {DOORS} --json") == 0
    assert json.loads(capsys.readouterr().out)["summary"]["mean_reward"] == 0
    assert command(f"show {DOORS} --policy eager.safetensors -o doors.gif --steps 8") == 0
    with Image.open("doors.gif") as gif:
        shades = [gif.seek(k) or gif.convert("RGB").getpixel((0, 0))[0] for k in range(gif.n_frames)]
    assert shades == [255 - 16 * age for age in (0, 1, 2, 3, 4, 5, 0, 1, 2)]


def test_no_training_seed_is_scored():
    SEEN.clear()
    assert command(f"train these:Watched {SMALL} --seed 999,999,999") == 0
    seeds = [seed for seed in SEEN if seed is not None]
    assert seeds[:8] == list(range(10**9 - 1, 10**9 + 7))
    assert set(seeds[8:]) == set(range(2 * 10**9, 2 * 10**9 + 32))


def test_a_task_without_a_time_limit_is_cut_and_says_so(capsys, monkeypatch):
    monkeypatch.setattr(_scoring, "STEP_CAP", 7)
    assert command(f"train Pendulum-v1 {SMALL} -p max_episode_steps=-1") == 0
    assert "no time limit, so episodes are cut after 7 steps, as 1,000 of" in capsys.readouterr().out


def test_it_says_when_no_episode_reached_the_cut(capsys):
    assert command(f"train CartPole-v1 {SMALL} -p max_episode_steps=-1") == 0
    assert "steps. None of the policy's lasted that long." in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "agent"), [(f"HexPursuit-v0 {SHORT}", "prey"), ("learning.small_runs:Unequal", r"=1\+1,\\n")]
)
def test_a_game_is_scored_by_agent_and_its_folder_can_be_run(capsys, env, agent):
    assert command(f"train {env} {SMALL} -o game") == 0
    trained, _ = scores(capsys.readouterr().out, agent)
    assert Path("game/policy.gif").exists() == (agent == "prey")
    assert command(f"run game {env} --seeds {FRESH}") == 0
    mean = re.search(rf"Reward of {agent} +(\S+)", capsys.readouterr().out)[1]
    assert float(mean) == pytest.approx(trained, rel=0.01)


def test_a_policy_for_both_sides_plays_the_whole_of_a_one_sided_id(capsys):
    train(operant.make_multi("LadyBanditGuard-v0", 8), output="game")
    assert command("show LadyBanditGuard-v0 --policy game -o game.gif --steps 1") == 0
    assert command("run game LadyBanditGuard-v0") == 0
    assert "Reward of bandit_0" in capsys.readouterr().out


def test_a_failure_to_render_does_not_lose_the_run(capsys):
    assert command(f"train these:Unseen {SMALL}") == 0
    out, err = capsys.readouterr()
    assert "rendering failed: RuntimeError: no display\\x1b[2J\n" in err
    assert "runs/Unseen/policy.safetensors" in out
    assert list(contents(Path("runs/Unseen"))) == FILES


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_and_prints_the_command_that_resumes(capsys, monkeypatch, stop, status):
    update, handler = PPO.update, signal.getsignal(signal.SIGTERM)

    def signalled(ppo):
        if ppo.steps == 3 * UPDATE:
            os.kill(os.getpid(), stop)
        return update(ppo)

    with monkeypatch.context() as patch:
        patch.setattr(PPO, "update", signalled)
        assert command(f'train CartPole-v1 {SMALL} {SHORT} "--output=-it\'s $HOME"') == status
    assert signal.getsignal(signal.SIGTERM) == handler
    resume = capsys.readouterr().err.splitlines()[-1].strip()
    assert shlex.split(resume) == ["operant", "train", "CartPole-v1", "--resume", "./-it's $HOME"]
    assert command(resume.removeprefix("operant")) == 0
    assert os.listdir() == ["-it's $HOME"]
    unbroken = train(params={"max_episode_steps": 6})
    assert_same_policy(operant.Policy.load("-it's $HOME/policy.safetensors"), unbroken.policy)


def test_a_run_on_an_id_resumes_without_it(capsys):
    train(output="run", params={"max_episode_steps": 6}, callback=lambda state: True)
    assert command("train --resume run") == 0
    assert "Trained on CartPole-v1 for 384 steps" in capsys.readouterr().out


def test_control_codes_in_a_command_are_escaped():
    assert shell_path("a\x1b'é") == r"$'a\x1b\x27\xc3\xa9'"


def test_resuming_a_python_environment_warns_in_one_line(capsys):
    train(Doors, output="run", callback=lambda state: True)
    assert command("train --resume run") == 2
    assert "name the environment again" in capsys.readouterr().err
    assert command(f"train {DOORS} --resume run") == 0
    assert capsys.readouterr().err.startswith("operant: warning: Doors is a Python environment")


def test_a_failure_in_training_exits_1_with_one_line(capsys):
    assert command(f"train these:Failing {SMALL}") == 1
    err = capsys.readouterr().err
    assert re.search(r"\noperant: error: .*KeyError.*the lost.*key.*saved in 'runs/Failing', at step \d+\.\n$", err)
    assert "Traceback" not in err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "name the environment"),
        ("train CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("train missing.pyx", "missing.pyx"),
        ("train missing.py:make", "cannot be loaded"),
        ("train CartPole-v1 -p gravty=1", "Did you mean 'gravity'"),
        ("train FrozenLake-v1 -p map_name=9x9", "unknown map_name '9x9'"),
        ("train gymnasium:FrozenLake-v1 -p map_name=9x9", "KeyError: '9x9'"),
        ("train CartPole-v1 -p seed=1", "must not include 'seed'"),
        ("train CartPole-v1 --steps 0", "steps must be"),
        ("train CartPole-v1 --steps 1,5", "must be a whole number"),
        ("train CartPole-v1 --steps 1.55e1", "must be a whole number"),
        ("train CartPole-v1 --gamma 0,9", "must be a number"),
        ("train CartPole-v1 --gamma nan", "gamma must be"),
        ("train CartPole-v1 --hidden 64x64", "must look like 64,64"),
        ("train CartPole-v1 --num-envs 2e9", "GiB"),
        ("train CartPole-v1 --lr 3", "unrecognized arguments: --lr 3"),
        ("train CartPole-v1 -o kept", "already holds a run's policy.safetensors"),
        ("train CartPole-v1 -o ''", "is empty"),
        ("train CartPole-v1 --resume kept", "has no checkpoint"),
        ("run kept CartPole-v1", "cannot load 'kept/policy.safetensors'"),
        ("run . CartPole-v1", "has no policy.safetensors"),
        ("run lost.safetensors CartPole-v1", "a run's folder that exists"),
        ("show CartPole-v1 --policy kept -o a.gif", "cannot load"),
        ("show CartPole-v1 --policy lost -o a.gif", "No such file"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(capsys, arguments, message):
    Path("kept").mkdir()
    Path("kept/policy.safetensors").write_text("precious")
    assert command(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (os.listdir(), contents(Path("kept"))) == (["kept"], {"policy.safetensors": b"precious"})


@pytest.mark.parametrize("arguments", ["run run Acrobot-v1", "show Acrobot-v1 --policy run -o a.gif"])
def test_a_policy_for_other_spaces_is_bad_input(capsys, arguments):
    train(output="run")
    assert command(arguments) == 2
    assert "the policy's observation space is" in capsys.readouterr().err


def test_the_bar_is_drawn_on_a_terminal_without_a_size(monkeypatch):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        _progress.TrainingBar(250, 1000).close()
        assert b"250/1.00k" in shown.read(1000)


def test_the_bar_shows_the_mean_over_the_episodes_since_it_was_drawn(capsys, monkeypatch):
    clock = iter([0, 1, 2, 11])
    monkeypatch.setattr(_progress, "monotonic", lambda: next(clock))
    bar = _progress.TrainingBar(0, 1000)
    for steps, episodes, mean in (100, 3, 1.0), (200, 0, np.nan), (300, 1, 5.0):
        bar.add({"steps": steps, "episodes": episodes, "mean_return/red": mean, "mean_return/blue": -mean})
    assert re.search(r"30%.*return red 2, blue -2", capsys.readouterr().err)
    bar.close()


@pytest.mark.slow
def test_a_resumed_run_is_scored_with_its_checkpoints_parameters(capsys):
    train(operant.make("Pendulum-v1", 8, g=2.0), output="light", callback=lambda state: True)
    assert command("train Pendulum-v1 --resume light") == 0
    policy = operant.Policy.load("light/policy.safetensors")
    options = operant.RunOptions(seeds=range(10**9, 10**9 + 1000))
    light, usual = (operant.run(policy, "Pendulum-v1", options, params={"g": g}).mean_reward for g in (2.0, 10.0))
    assert scores(capsys.readouterr().out)[0] == pytest.approx(light, abs=0.06) != usual
    assert Path("light/policy.gif").exists()


@pytest.mark.slow
def test_show_says_that_a_kernel_cannot_draw(capsys):
    assert command(f"show {ROOT}/tests/kernels/lessons.pyx:Cycle -o a.gif") == 2
    assert "has no render method" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Corridor", "TicTacToe"])
def test_nested_observations_and_turns_work_in_every_command(name, capsys):
    env = f"{ROOT / 'tests/kernels/games.pyx'}:{name}"
    assert command(f"train {env} {SMALL} -o out") == 0
    assert ("against random moves" in capsys.readouterr().out) == (name == "TicTacToe")
    for text in f"show {env} --policy out -o a.gif", f"show {env} -o b.gif --steps 5", f"bench {env} -n 8 -s 0.01":
        assert not command(text)
    for model in "out", "random":
        assert not command(f"run {model} {env} --episodes 4")
    if name == "TicTacToe":  # five random moves are all legal
        with Image.open("b.gif") as animation:
            animation.seek(5)
            assert np.count_nonzero(np.array(animation.convert("L"))) == 5


def test_the_command_scores_random_play_on_what_it_trained_on(tmp_path, capsys):
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert main(["train", "Blackjack-v1", "--steps", "2000", "-t", "1", "-o", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert "Random" in printed.out and "could not" not in printed.err
