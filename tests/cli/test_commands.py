import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import operant
from operant.cli import main


def test_list(capsys):
    assert main(["list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == operant.list_envs()
    assert ["operant/CartPole-v1", "Box(4)", "Discrete(2)", "500"] in [line.split() for line in lines]


def test_info_through_the_module():
    text = subprocess.check_output([sys.executable, "-m", "operant", "info"], text=True)
    assert re.search(r"Compiler +\S.*\nFlags +-O3 -ffp-contract=off.*CPU +\S.*Threads +(up to )?\d", text, re.DOTALL)


@pytest.mark.parametrize(("name", "form"), [("CartPole-v1", "NumPy vector"), ("operant/Pendulum-v1", "SyncVectorEnv")])
def test_bench(capsys, name, form):
    assert main(["bench", name, "-n", "8", "--threads", "1", "--seconds", "0.01"]) == 0
    rate = r"[\d.]+( [kMG])?"
    assert re.search(rf"-v1 +1 +{rate} +{rate} +[\d,]+x +{form}\n", capsys.readouterr().out)


def test_show(tmp_path):
    path = tmp_path / "a pole.gif"
    assert main(["show", "Pendulum-v1", "-o", str(path), "--steps", "5"]) == 0
    with Image.open(path) as gif:
        first = np.array(gif.convert("RGB"))
        gif.seek(5)
        assert (gif.n_frames, gif.size) == (6, (500, 500))
        assert (np.array(gif.convert("RGB")) != first).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bench CartPol", "Did you mean 'CartPole-v1'"),
        ("bench -n 0", "from 1 to"),
        ("bench -s nan", "above 0"),
        ("bench CartPole-v1 -n 1000000000000", "GiB"),
        ("show CartPole-v1 -o out.png", "must end in .gif"),
        ("show CartPole-v1 -o nowhere/out.gif", "does not exist"),
        ("show Nothing -o kept.gif", "unknown environment"),
        ("", "required"),
    ],
)
def test_bad_input_exits_2_and_keeps_files(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.gif").write_text("precious")
    with pytest.raises(SystemExit) as exit_:
        sys.exit(main(arguments.split()))
    assert exit_.value.code == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
