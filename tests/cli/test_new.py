import pytest

from operant.cli import main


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
