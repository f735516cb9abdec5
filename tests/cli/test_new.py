import warnings

import pytest

import operant
from operant.cli import main

from support import line_of


@pytest.mark.slow
def test_new_then_check_bench_and_show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "maze"]) == 0
    assert "operant check maze.pyx" in capsys.readouterr().out
    assert main(["check", "maze.pyx", "--steps", "100"]) == 0
    assert "in Maze.step" in capsys.readouterr().out
    assert main(["bench", "maze.pyx", "--seconds", "0.02"]) == 0
    assert "maze.pyx" in capsys.readouterr().out
    assert main(["show", "maze.pyx", "-o", "maze.gif", "--steps", "3"]) == 0
    assert (tmp_path / "maze.gif").read_bytes().startswith(b"GIF89a")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "make", "score"),
    [("continuous", "make", 1.5), ("grid", "make", 0.6), ("multi-agent", "make_multi", 1.5)],
)
def test_each_template_passes_check_renders_and_is_learned(tmp_path, capsys, template, make, score):
    """Random play scores about 0, 0.2 and 0."""
    assert main(["new", str(tmp_path / "task"), "--template", template]) == 0
    assert f"operant.{make}(" in capsys.readouterr().out
    with warnings.catch_warnings(action="error"):
        kernel = operant.load(tmp_path / "task.pyx").Task
    operant.check(kernel, steps=50)
    envs = getattr(operant, make)(kernel, 2, seed=0, render_mode="rgb_array")
    envs.reset()
    first, second = envs.render()
    assert (first != second).any()
    policy = operant.train(kernel, steps=500_000, seed=0).policy
    assert operant.run(policy, kernel, operant.RunOptions(episodes=200)).columns["reward"].mean() > score


def test_an_unknown_template_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["new", str(tmp_path / "task"), "--template", "maze"])
    assert "multi-agent" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("template", "name", "expected"),
    [("continuous", "box", "WorldBox"), ("grid", "MAP", "WorldMAP"), ("grid", "box", "Box"), ("grid", "walk", "Walk")],
)
def test_a_class_avoids_the_names_in_its_templates_code(tmp_path, template, name, expected):
    assert main(["new", str(tmp_path / name), "--template", template]) == 0
    assert f"cdef class {expected}(Kernel):" in next(tmp_path.iterdir()).read_text()


@pytest.mark.parametrize(
    ("name", "expected"),
    [("two words", "TwoWords"), ("2d-café.pyx", "World2dCafe"), ("kernel", "WorldKernel"), ("迷路", "World")],
)
def test_any_name_gives_a_class_name(tmp_path, name, expected):
    assert main(["new", str(tmp_path / name)]) == 0
    assert f"cdef class {expected}(Kernel):" in next(tmp_path.iterdir()).read_text()


def test_an_existing_file_is_kept(tmp_path, capsys):
    (tmp_path / "maze.pyx").write_text("mine")
    assert main(["new", str(tmp_path / "maze")]) == 2
    assert "already exists" in capsys.readouterr().err
    assert (tmp_path / "maze.pyx").read_text() == "mine"


def test_a_file_that_is_named_without_its_suffix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["new", "maze"]) == 0
    for command in "check", "train":
        assert main([command, "maze"]) == 2
        assert "For the file, write maze.pyx." in capsys.readouterr().err
    assert main(["check", "haze"]) == 2
    assert ".pyx" not in capsys.readouterr().err


@pytest.mark.slow
def test_an_error_names_its_line_in_a_file_of_another_folder(tmp_path, capsys):
    assert main(["new", str(tmp_path / "maze")]) == 0
    assert main(["check", str(tmp_path / "maze.pyx"), "-p", "drag=-1"]) == 2
    line = line_of(tmp_path / "maze.pyx", 'self.parameter("drag"')
    assert f"(maze.pyx, line {line}, in Maze.__init__; " in capsys.readouterr().err
