"""The one place that writes a user's files, so that a reader, or a crash, never meets half of one."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]

_ACL = "system.posix_acl_access"
_MAX_SUFFIX = 32  # characters, so that a draft's name is never too long
_MAX_LINKS = 40
_READER_WAIT_S = 3.0


@contextlib.contextmanager
def atomic_path(path: FilePath, *, follow_symlinks: bool = True, overwrite: bool = True) -> Iterator[Path]:
    """A path to write to, with the suffix of ``path``. It replaces ``path`` if the block ends without an error.

    An older file passes on its permissions and, as far as the system allows, its owner and group. One that may not
    be written is refused. A device or a pipe is never replaced: it is sent the contents once they are complete.
    """
    suffix = Path(path).suffix
    name = f".operant-{os.urandom(8).hex()}{suffix if len(suffix) <= _MAX_SUFFIX else ''}"
    if not overwrite and os.path.lexists(path):
        raise _error(errno.EEXIST, path)
    if follow_symlinks and _is_stream(path):
        with tempfile.TemporaryDirectory(prefix="operant-") as folder, _naming(path, draft := Path(folder, name)):
            yield draft
            with draft.open("rb") as contents, open(_open_stream(path), "wb") as stream:
                shutil.copyfileobj(contents, stream)
        return

    target = Path(os.path.realpath(path)) if follow_symlinks else Path(path).absolute()
    draft = target.parent / name
    try:
        with _naming(path, draft, target):
            if _older_file(target) is not None:
                draft.touch(0o600, exist_ok=False)
            yield draft
            _put_in_place(draft, target, overwrite)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_bytes(path: FilePath, data: bytes, *, follow_symlinks: bool = True, overwrite: bool = True) -> None:
    """``atomic_path``, for contents that are at hand."""
    with atomic_path(path, follow_symlinks=follow_symlinks, overwrite=overwrite) as draft:
        draft.write_bytes(data)


def check_writable(path: FilePath) -> None:
    """Raise now what ``atomic_path`` would raise for this path, before any work is spent on its contents."""
    if not _is_stream(path):
        target = Path(os.path.realpath(path))
        with _naming(path, target):
            _older_file(target)
        if not os.access(target.parent, os.W_OK | os.X_OK):
            raise _error(errno.EACCES if target.parent.is_dir() else errno.ENOENT, path)


class LogFile:
    """A file that is read while it grows. It appears with its header, and each write is added whole or not at all."""

    def __init__(self, path: FilePath, header: bytes = b"") -> None:
        self._path, self._is_stream = path, _is_stream(path)
        self._file: BinaryIO
        with contextlib.ExitStack() as on_failure:
            with contextlib.nullcontext(_open_stream(path)) if self._is_stream else atomic_path(path) as place:
                self._file = on_failure.enter_context(open(place, "wb", buffering=0))
                self.write(header)
            on_failure.pop_all()

    def write(self, data: bytes) -> None:
        written = 0
        with _naming(self._path):
            try:
                while written < len(data):
                    written += self._file.write(data[written:])
            except OSError:
                if not self._is_stream:
                    self._file.truncate(self._file.seek(-written, os.SEEK_CUR))
                raise

    def flush(self) -> None:
        """Nothing is ever held back. This is for callers that take any file."""

    def close(self) -> None:
        self._file.close()


def _error(number: int, path: FilePath) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


@contextlib.contextmanager
def _naming(path: FilePath, *aliases: Path) -> Iterator[None]:
    """Make errors name the caller's path, and not a file that the caller never heard of."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (error.filename is not None and str(error.filename) not in map(str, aliases)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _older_file(target: Path) -> os.stat_result | None:
    """The status of the regular file that is to be replaced, if there is one."""
    try:
        older = target.lstat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(older.st_mode):
        raise _error(errno.EISDIR, target)
    if not stat.S_ISREG(older.st_mode):
        return None
    if not os.access(target, os.W_OK, effective_ids=True):
        raise _error(errno.EROFS if os.statvfs(target).f_flag & os.ST_RDONLY else errno.EACCES, target)
    return older


def _put_in_place(draft: Path, target: Path, overwrite: bool) -> None:
    _sync(draft)  # or a power cut could leave an empty file in the older one's place
    if not overwrite:
        try:
            os.link(draft, target)
        except OSError:  # the name is taken, or this file system has no hard links
            target.touch(exist_ok=False)
            draft.replace(target)
    else:
        if (older := _older_file(target)) is not None:
            _copy_permissions(target, older, draft)
        draft.replace(target)
    with contextlib.suppress(OSError):  # a folder may be writable without being readable
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)  # which is also where a network file system reports a full disk
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)


def _copy_permissions(target: Path, older: os.stat_result, draft: Path) -> None:
    """At no moment may the draft be open to somebody to whom the older file was not."""
    with contextlib.suppress(OSError):
        os.chown(draft, -1, older.st_gid)
    same_group = draft.stat().st_gid == older.st_gid
    mode = older.st_mode & 0o777
    if not same_group:  # its members, and those of the old group, get only what both had
        shared = mode >> 3 & mode & 0o7
        mode = mode & 0o700 | shared << 3 | shared
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            os.removexattr(draft, _ACL)  # the folder's default
        with contextlib.suppress(OSError):
            for name in os.listxattr(target):
                if name.startswith("user.") or name == "security.selinux" or (name == _ACL and same_group):
                    with contextlib.suppress(OSError):
                        os.setxattr(draft, name, os.getxattr(target, name))
    with contextlib.suppress(OSError):  # some file systems have one mode for all their files
        draft.chmod(mode)
    with contextlib.suppress(OSError):  # only root can give a file away
        os.chown(draft, older.st_uid, -1)


def _descriptor(path: FilePath) -> int | None:
    """Which of this process's open files the path leads to, as ``/dev/stdout`` does."""
    folders = "/dev/fd", os.path.realpath("/proc/self/fd")
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) in folders:
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def _is_stream(path: FilePath) -> bool:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    return not stat.S_ISDIR(mode) and (not stat.S_ISREG(mode) or _descriptor(path) is not None)


def _open_stream(path: FilePath) -> int:
    """A plain ``open`` would wait for ever for somebody to read a named pipe."""
    if (descriptor := _descriptor(path)) is not None:
        return os.dup(descriptor)
    deadline = time.monotonic() + _READER_WAIT_S
    while True:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            if error.errno != errno.ENXIO or not Path(path).is_fifo():
                raise
            if time.monotonic() > deadline:
                raise OSError(errno.ENXIO, "Nothing is reading from this pipe", os.fspath(path)) from None
            time.sleep(0.01)
        else:
            os.set_blocking(descriptor, True)
            return descriptor
