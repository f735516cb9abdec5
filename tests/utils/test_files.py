import ast
import contextlib
import errno
import os
import re
import stat
from types import SimpleNamespace
from unittest import mock

import pytest

from operant._utils import files
from operant._utils.files import LogFile, atomic_path, write_bytes

from support import ROOT, file_size_limit


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    target = tmp_path / "a.gif"
    with atomic_path(target) as draft:
        draft.write_text("whole")
        assert (draft.suffix, target.exists()) == (".gif", False)
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_an_error_names_the_callers_path_and_never_the_draft(tmp_path):
    target, other = tmp_path / "missing" / "a.json", tmp_path / "other"
    with pytest.raises(FileNotFoundError) as caught, atomic_path(target) as draft:
        draft.write_text("")
    assert caught.value.filename == str(target)
    with pytest.raises(FileNotFoundError) as caught, atomic_path(target):
        other.read_text()
    assert caught.value.filename == str(other)


@pytest.mark.parametrize("follow", [False, True])
def test_a_link_is_followed_only_on_request(tmp_path, follow):
    link = tmp_path / "link"
    link.symlink_to(tmp_path / "real")
    with atomic_path(link, follow_symlinks=follow) as draft:
        draft.write_text("new")
    assert (link.read_text(), link.is_symlink()) == ("new", follow)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o755], ids=oct)
def test_permissions_are_kept_and_the_draft_is_private(tmp_path, mode):
    (target := tmp_path / "a").touch()
    target.chmod(mode)
    with atomic_path(target) as draft:
        draft.write_text("new")
        assert mode_of(draft) == 0o600
    assert (target.read_text(), mode_of(target)) == ("new", mode)


def test_a_new_file_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write_bytes(tmp_path / "a", b"")
    finally:
        os.umask(before)
    assert mode_of(tmp_path / "a") == 0o640


def test_the_owner_and_group_are_kept(tmp_path):
    (target := tmp_path / "a").touch()
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), max([os.getegid(), *os.getgroups()]))
    os.chown(target, *owner)
    write_bytes(target, b"new")
    assert (target.stat().st_uid, target.stat().st_gid) == owner


def test_a_group_that_cannot_be_kept_gains_nothing(tmp_path):
    (target := tmp_path / "a").touch()
    (draft := tmp_path / "draft").touch(0o600)
    older = SimpleNamespace(st_mode=0o664, st_uid=os.geteuid(), st_gid=os.getegid() + 1)
    with mock.patch("os.chown", side_effect=PermissionError):
        files._copy_permissions(target, older, draft)
    assert mode_of(draft) == 0o644


def test_a_read_only_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("older")
    (tmp_path / "a").chmod(0o444)
    if os.geteuid() == 0:  # who may write anything
        monkeypatch.setattr(os, "access", lambda *_, **__: False)
    with pytest.raises(PermissionError):
        write_bytes(tmp_path / "a", b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


@pytest.mark.parametrize("name", ["x" * 255, "a." + "x" * 253])
def test_the_longest_names(tmp_path, name):
    write_bytes(tmp_path / name, b"new")
    with pytest.raises(OSError, match="too long"):
        write_bytes(tmp_path / f"{name}x", b"new")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_pipe_is_written_to_and_never_replaced_or_waited_for(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "a.json")
    monkeypatch.setattr(files, "_READER_WAIT_S", 0)
    with pytest.raises(OSError, match="Nothing is reading"):
        write_bytes(pipe, b"lost")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_bytes(pipe, b"new")
        assert reader.read() == b"new" and pipe.is_fifo()


def test_a_link_to_an_open_file_continues_it(tmp_path):
    with open(tmp_path / "out", "wb", buffering=0) as out:
        (tmp_path / "link").symlink_to(f"/dev/fd/{out.fileno()}")
        out.write(b"before ")
        write_bytes(tmp_path / "link", b"new")
        out.write(b" after")
    assert (tmp_path / "out").read_text() == "before new after"


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(FileExistsError), atomic_path(tmp_path / "a", overwrite=False) as draft:
        draft.write_text("new")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_failure_to_reach_the_disk_keeps_the_older_file(tmp_path):
    (tmp_path / "a").write_text("older")
    with mock.patch("os.fsync", side_effect=OSError(errno.EDQUOT, "quota")), pytest.raises(OSError, match="quota"):
        write_bytes(tmp_path / "a", b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]


def test_a_log_has_only_whole_records(tmp_path):
    (path := tmp_path / "log").write_text("older")
    with file_size_limit(10), pytest.raises(OSError, match="log"):
        LogFile(path, b"a header that is too long")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
    with contextlib.closing(LogFile(path, b"head ")) as log:
        with file_size_limit(10), pytest.raises(OSError, match="log"):
            log.write(b"a long record")
        assert path.read_text() == "head "
        log.write(b"next")
    assert path.read_text() == "head next"


# Those that write only to a temporary folder of their own, to memory, or to nothing.
WRITES_ELSEWHERE = {
    "_build/toolchain.py:_compile_probe",
    "_build/cython_sample.py:translate_sample",
    "adapters/_emulation",
    "cli/_baselines/pictures.py:draw_family",
    "cli/_streams.py",
    "evaluation/_viewer/web.py:do_GET",
    "kit/_checking/worker.py",
    "kit/_compiling/cache.py:_lock",
    "kit/_compiling/loader.py:_execute",
    "kit/_compiling/sources.py:stage",
    "kit/_compiling/worker.py",
    "_utils/files.py",
}
WRITERS = r"\.(write_text|write_bytes|touch|tofile|savefig|saving)|(np|numpy|torch)\.save\w*|save_file"
MOVERS = r"shutil\.(copy\w*|move)|os\.(rename|replace|truncate)|\.rename"


def writes(call):
    name, arguments = ast.unparse(call.func), [*call.args, *(keyword.value for keyword in call.keywords)]
    if re.search(r"(\b|fd)open$", name):
        modes = (ast.unparse(argument) for argument in arguments)
        return any(re.search(r"^'[rbt]*[wax+][bt+]*'$|O_WRONLY|O_RDWR|O_CREAT|^mode$", mode) for mode in modes)
    saves_a_picture = name.endswith(").save") and bool(arguments)
    return saves_a_picture or bool(re.search(f"({WRITERS}|{MOVERS})$", name))


def direct_writes(text):
    """The functions that write to anything but a draft."""
    for function in ast.walk(ast.parse(text)):
        if isinstance(function, ast.FunctionDef):
            for call in (node for node in ast.walk(function) if isinstance(node, ast.Call) and writes(node)):
                has_draft = re.search(r"atomic_path\(.*\) as draft\b", ast.unparse(function))
                if not (has_draft and "draft" in ast.unparse(call)):
                    yield function.name


@pytest.mark.slow
def test_no_other_code_opens_a_file_for_writing():
    found = {
        f"{path.relative_to(ROOT / 'operant')}:{function}"
        for path in (ROOT / "operant").rglob("*.py")
        if re.search(rf"open\(|\.save\(|{WRITERS}|{MOVERS}", path.read_text())
        for function in direct_writes(path.read_text())
    }
    assert {place for place in found if not place.startswith(tuple(WRITES_ELSEWHERE))} == set()
    compiled = "\n".join(path.read_text() for path in (ROOT / "operant").rglob("*.pyx"))
    assert not re.search(rf"(?<![.\w])(?<!def )(?<!\w )f?open\(|({WRITERS.replace('touch|', '')})\(", compiled)


@pytest.mark.parametrize(
    "line", ["open(p, 'w')", "p.open(mode='ab')", "p.write_text('')", "np.savez(p)", "f().save(p)"]
)
def test_that_search_finds_a_direct_write(line):
    assert list(direct_writes(f"def save(p): {line}; open(p, 'rb')")) == ["save"]
