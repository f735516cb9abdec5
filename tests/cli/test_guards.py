"""What holds for every subcommand: no traceback, no lost failure to write, and no text that drives the terminal."""

import io
import os
import re
import signal
import subprocess
import sys
import warnings

import cloudpickle
import pytest

import operant
from operant.cli import info, main
from operant.cli._options import shell_path
from operant.evaluation._viewer.progress import draw

from support import file_size_limit

CODES = "\x1b[2J\x9b\u202e\r\x07"
OWN_CODE = f"""
import gymnasium, warnings

class Broken(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self):
        warnings.warn({CODES!r})
        raise KeyError({CODES!r})

    def __del__(self):
        raise RuntimeError({CODES!r})
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delenv("OPERANT_DEBUG", raising=False)
    (tmp_path / "own.py").write_text(OWN_CODE)
    (tmp_path / "syntax.py").write_text("def (:")
    (tmp_path / "leaves.py").write_text("raise SystemExit(0)")
    (tmp_path / "loop").symlink_to("loop")
    return tmp_path


def status_of(*arguments):
    try:
        return main(arguments)
    except SystemExit as leaving:
        return leaving.code


def assert_plain(text):
    assert not re.search(f"Traceback|Exception ignored|[{re.escape(CODES.replace('[2J', ''))}]", text)


@pytest.mark.slow
@pytest.mark.parametrize("bad", [CODES, f"{CODES}.py:name", "\udcff", "x" * 300, "loop"], ids=ascii)
@pytest.mark.parametrize(
    "line",
    [
        "BAD",
        "info BAD",
        "list BAD",
        "new BAD/maze",
        "check BAD",
        "bench BAD",
        "bench CartPole-v1 -p gravity=BAD",
        "show CartPole-v1 -o BAD/a.gif",
        "show CartPole-v1 -o a.gif --policy BAD",
        "train CartPole-v1 --resume BAD",
        "train CartPole-v1 --activation BAD",
        "replay BAD",
        "run BAD CartPole-v1",
        "run random CartPole-v1 -o BAD/a.json",
    ],
)
def test_bad_arguments(capsys, line, bad):
    assert status_of(*(word.replace("BAD", bad) for word in line.split())) == 2
    out, err = capsys.readouterr()
    assert "error: " in err
    assert_plain(out + err)


@pytest.mark.parametrize("name", ["syntax.py:env", "leaves.py:env"])
@pytest.mark.parametrize("line", ["check", "bench", "train", "show -o a.gif", "run random", "replay log --lattice"])
def test_a_file_that_cannot_be_run(capsys, line, name):
    assert status_of(*line.split(), name) == 2
    assert re.fullmatch(rf"operant: error: \S+ {name} cannot be loaded: S.*\n", capsys.readouterr().err)


def test_an_error_in_the_users_code_names_its_line_and_gives_its_traceback_on_request(capsys, monkeypatch):
    assert status_of("train", "own.py:Broken") == 2
    err = capsys.readouterr().err
    assert_plain(err)
    assert "operant: warning: \\x1b[2J" in err and "own.py, line 9, in __init__; OPERANT_DEBUG=1" in err
    monkeypatch.setenv("OPERANT_DEBUG", "1")
    assert status_of("train", "own.py:Broken") == 2
    err = capsys.readouterr().err
    assert "raise KeyError" in err
    assert_plain(err.replace("Traceback", ""))


def test_only_our_drawing_and_the_users_own_prints_reach_the_terminal(capsys, monkeypatch):
    def run(arguments):
        print("\x1b[1mmine", file=sys.stderr)
        draw("\r\x1b[K")
        warnings.warn("\x1b[33mWARN: as Gymnasium words it\x1b[0m", stacklevel=1)
        exec("print(text)", {"__name__": "operant.cli.any", "text": f"a\tb{CODES}"})

    monkeypatch.setattr(info, "run", run)
    streams = sys.stdout, sys.stderr, warnings.showwarning
    assert main(["info"]) == 0
    out, err = capsys.readouterr()
    assert out == "a\tb\\x1b[2J\\x9b\\u202e\\r\\x07\n"
    assert err == "\x1b[1mmine\n\r\x1b[Koperant: warning: as Gymnasium words it\n"
    assert (sys.stdout, sys.stderr, warnings.showwarning) == streams


def test_what_the_encoding_lacks_is_spelled_out(monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["run", "random", "CartPole-v1", "-e", "3"]) == main(["new", "é\udcff"]) == 0
    said = out.buffer.getvalue().decode()
    assert " +/- " in said and r"operant check $'\xc3\xa9\xff.pyx'" in said


@pytest.mark.parametrize("name", ["a b'c\"$(d)`e`*;", "-x", "\x1b1\n\udcff\\", "é"])
def test_a_shell_reads_a_printed_path_as_it_was(name):
    read = subprocess.check_output(["bash", "-c", f"printf %s {shell_path(name)}"])
    assert os.fsdecode(read).removeprefix("./") == name and not read.startswith(b"-")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("list cartpole >&-", 2, "operant: error: cannot write to standard output: it is closed\n"),
        ("--help >/dev/full", 2, "operant: error: cannot write to standard output: No space left on device\n"),
        ("list nothing 2>/dev/full", 2, ""),
        ("run random CartPole-v1 -o a.json 2>&- >&$PIPE", 141, ""),
    ],
)
def test_an_output_that_takes_nothing(folder, line, status, said):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["bash", "-c", f'"$0" -m operant {line}', sys.executable]
    variables = os.environ | {"PYTHONUNBUFFERED": "", "PIPE": str(writer)}
    done = subprocess.run(command, env=variables, pass_fds=[writer], capture_output=True, text=True, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", said)
    assert (folder / "a.json").exists() == ("a.json" in line)


@pytest.mark.parametrize("line", ["new maze", "show CartPole-v1 -o older.gif", "run random CartPole-v1 -o older.json"])
def test_a_full_disk_changes_nothing(folder, capsys, line):
    for name in "older.gif", "older.json":
        (folder / name).write_text("older")
    before = set(folder.iterdir())
    with file_size_limit(100):
        assert main(line.split()) == 2
    assert "File too large" in capsys.readouterr().err
    assert set(folder.iterdir()) == before and {path.read_text() for path in folder.glob("older.*")} == {"older"}


def test_sigterm_leaves_no_draft(folder, monkeypatch):
    before = set(folder.iterdir())
    monkeypatch.setattr(operant.Canvas, "frame", lambda canvas: signal.raise_signal(signal.SIGTERM))
    assert main(["show", "Pendulum-v1", "-o", "a.gif"]) == 143
    assert set(folder.iterdir()) == before


def test_a_parameter_that_is_given_twice_warns(capsys):
    assert main(["run", "random", "Pendulum-v1", "-p", "g=1", "-p", "g=2"]) == 0
    assert "gives g more than once, and only the last value, 2, has effect" in capsys.readouterr().err


def test_a_failure_while_benchmarking_exits_1(folder, capsys):
    code = "from operant.classic.cartpole import CartPole\nclass Task(CartPole):\n  def after_step(self, live): 1 / 0"
    (folder / "task.py").write_text(code)
    assert main(["bench", "task.py:Task", "-n", "2"]) == 1
    assert re.search("ZeroDivisionError.*task.py, line 3, in after_step", capsys.readouterr().err)


def test_the_users_code_may_pickle_or_replace_standard_output(monkeypatch):
    def run(arguments):
        assert cloudpickle.loads(cloudpickle.dumps(sys.stdout)) is sys.stdout
        sys.stdout = io.TextIOWrapper(sys.stdout.detach(), "utf-8")

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    monkeypatch.setattr(info, "run", run)
    assert main(["info"]) == 0
