import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import operant
from operant.cli import main
from operant.cli._gif import write_gif
from operant.engine.internal import family_of

from support import ROOT


@pytest.mark.slow
def test_list(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sorted(line.split()[0] for line in lines if line.startswith(" ")) == operant.list_envs()
    families = [line for line in lines[1:] if line[:1].strip()]
    assert families == ["board", "classic", "lattice", "minigrid", "mpe", "orbital", "toy_text"]
    cartpole = [line.split() for line in lines].index(["operant/CartPole-v1", "Box(4)", "Discrete(2)", "500"])
    assert lines.index("classic") < cartpole < lines.index("lattice")


@pytest.mark.parametrize(("text", "count"), [("toy text", 6), ("doorKEY", 4), ("door*8x8", 2), ("operant/Taxi-v4", 1)])
def test_list_takes_a_filter(capsys, text, count):
    assert main(["list", text]) == 0
    assert capsys.readouterr().out.count("operant/") == count


def test_list_says_when_nothing_matches_or_an_id_is_broken(capsys, own_ids):
    assert main(["list", "atari"]) == 2
    assert "no id or family matches 'atari'. The families are board, classic" in capsys.readouterr().err
    operant.register("lab/CartPoleGone-v0", "gone.module:Task")
    assert main(["list", "cartpole"]) == 0
    assert re.search(r"(?s)operant/CartPole-v1.*\nlab\n.*No module named 'gone'", capsys.readouterr().out)


@pytest.mark.slow
def test_plain_bench_has_one_id_of_each_family(capsys):
    assert main(["bench", "-n", "8", "-s", "0.002"]) == 0
    names = re.findall(r"(?m)^\S+-v\d", capsys.readouterr().out.partition("Steps a second")[2])
    assert sorted(map(family_of, names)) == sorted(set(map(family_of, operant.list_envs())))
    assert main(["bench", "CartPole-v1", "--all"]) == 2


@pytest.mark.slow
def test_info_through_the_module():
    text = subprocess.check_output([sys.executable, "-m", "operant", "info"], text=True)
    assert re.search(r"Compiler +\S.*\nFlags +-O3 -ffp-contract=off.*CPU +\S.*Threads +(up to )?\d", text, re.DOTALL)


@pytest.mark.parametrize(("name", "form"), [("CartPole-v1", "NumPy vector"), ("operant/Pendulum-v1", "SyncVectorEnv")])
def test_bench(capsys, name, form):
    assert main(["bench", name, "-n", "8", "--threads", "1", "--seconds", "0.01"]) == 0
    rate = r"[\d.]+( [kMG])?"
    assert re.search(rf"-v1 +1 +{rate} +{rate} +[\d,]+x +{form}\n", capsys.readouterr().out)


@pytest.mark.slow
def test_bench_gives_each_hooks_share(capsys):
    assert main(["bench", f"{ROOT}/tests/kernels/faulty.pyx:SlowObserver", "-n", "512", "-s", "0.1"]) == 0
    _, _, parts, row, *_ = (line.split() for line in capsys.readouterr().out.splitlines())
    shares = dict(zip(parts[1:], row[-8:], strict=True))
    assert list(shares) == ["step", "observe", "reset", "derive", "callbacks", "wrappers", "outputs", "other"]
    assert shares["derive"] == shares["callbacks"] == shares["wrappers"] == "-"
    numbers = {part: int(share.strip("<%")) for part, share in shares.items() if share != "-"}
    assert numbers["observe"] > numbers["step"] and 97 <= sum(numbers.values()) <= 105


@pytest.mark.slow
def test_bench_and_check_take_a_description_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "task.py").write_text("from operant.wrappers import *\nenv = FrameStack('CartPole-v1', 2)\nother = 3\n")
    assert main(["bench", f"{tmp_path}/task.py:env", "-n", "8", "--seconds", "0.01"]) == 0
    assert capsys.readouterr().out.count("task.py:env") == 2
    assert main(["check", f"{tmp_path}/task.py:env", "--steps", "10"]) == 0
    assert "wrappers" in capsys.readouterr().out
    assert main(["check", f"{tmp_path}/task.py:other"]) == 2
    assert "but this is 3" in capsys.readouterr().err


def test_show(tmp_path):
    path = tmp_path / "a pole.gif"
    assert main(["show", "Pendulum-v1", "-o", str(path), "--steps", "5"]) == 0
    with Image.open(path) as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(5)
        assert (gif.n_frames, gif.size) == (6, (500, 500))
        assert (np.array(gif.convert("RGB")) != first).any()


def test_a_gif_holds_each_frame_though_it_stores_only_what_changed(tmp_path):
    frames = np.zeros((5, 9, 12, 3), np.uint8)
    frames[1:4, 2:4, 5:11, 0] = frames[3:, 8, 0, 2] = 255
    write_gif(tmp_path / "a.gif", frames, fps=25)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.info["duration"], gif.info["loop"]) == (40, 0)
        np.testing.assert_array_equal([gif.seek(k) or gif.convert("RGB") for k in range(gif.n_frames)], frames)


def test_a_failure_to_render_keeps_the_old_gif(tmp_path, monkeypatch, capsys):
    frames = iter([np.zeros((4, 4, 3), np.uint8), np.zeros((4, 4))])
    monkeypatch.setattr(operant.Canvas, "frame", lambda canvas: next(frames))
    (tmp_path / "kept.gif").write_text("precious")
    assert main(["show", "Pendulum-v1", "-o", str(tmp_path / "kept.gif")]) == 1
    assert "render must give uint8" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_show_takes_the_environments_arguments(tmp_path):
    def shown(*arguments):
        assert main(["show", "Pendulum-v1", "-o", str(tmp_path / "a.gif"), "--steps", "2", *arguments]) == 0
        return (tmp_path / "a.gif").read_bytes()

    assert shown() == shown("-p", "g=10") != shown("-p", "g=50")


def test_bench_takes_the_environments_arguments_and_then_has_no_peer(capsys):
    assert main(["bench", "CartPole-v1", "-n", "8", "-s", "0.01", "-p", "gravity=3", "-p", "max_episode_steps=5"]) == 0
    assert capsys.readouterr().out.split()[-2:] == ["-", "-"]


@pytest.mark.slow
def test_check_takes_the_environments_arguments(capsys):
    assert main(["check", f"{ROOT}/tests/kernels/faulty.pyx:Sound", "--steps", "20", "-p", "gain=1.0"]) == 1
    assert "within its space" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench CartPol", "Did you mean 'CartPole-v1'"),
        ("bench -n 0", "from 1 to"),
        ("bench -s nan", "above 0"),
        ("bench CartPole-v1 -n 1000000000000", "GiB"),
        ("show CartPole-v1 -o out.png", "must end in .gif"),
        ("show CartPole-v1 -o nowhere/out.gif", "does not exist"),
        ("show CartPole-v1 -o kept.gif -p gravty=1", "Did you mean 'gravity'"),
        ("show CartPole-v1 -o kept.gif --seed 99999999999999999999", "fits 64 bits"),
        ("show python_envs:Trouble -o kept.gif", "no render method"),
        ("bench CartPole-v1 -p gravty=1", "Did you mean 'gravity'"),
        ("bench -p gravity=1", "so name it"),
        ("check CartPole-v1 -p steps=1", "unknown CartPole parameter 'steps'"),
        ("check CartPole-v1 -p gravity", "NAME=VALUE"),
        ("show Nothing -o kept.gif", "unknown environment"),
        ("", "required"),
    ],
)
def test_bad_input_exits_2_and_keeps_files(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "kept.gif").write_text("precious")
    with pytest.raises(SystemExit) as exit_:
        sys.exit(main(arguments.split()))
    assert exit_.value.code == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
