"""A .pyx file together with the files that it includes, read once and then fixed."""

from __future__ import annotations

import codecs
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from operant._utils.modules import picklable
from operant.engine import ConfigError

PACKAGE = Path(__file__).resolve().parents[2]
MAX_BYTES = 2**24

_NAMED_FILE = re.compile(r"""^[ \t]*(?:include|cdef[ \t]+extern[ \t]+from|#[ \t]*include)[ \t]*["'<](.+?)["'>]""", re.M)
_CIMPORT = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?cimport\b[ \t]*(\([^)]*|[^\n#]*)", re.M)
_SETTING = re.compile(r"^#[ \t]*distutils:[ \t]*(\w+)[ \t]*=[ \t]*\[?(.*?)\]?[ \t]*$", re.M)


@picklable
@dataclass(frozen=True)
class Sources:
    """All it takes to compile one module, here or on another machine.

    Attributes
    ----------
    origin : str
        The absolute path that the .pyx file had.
    files : dict
        Contents by path relative to that file's folder, the file itself first.
    module : str or None
        The name that the module has in an installed package, if it is in one.
    """

    origin: str
    files: Mapping[str, bytes]
    module: str | None = None

    @classmethod
    def read(cls, path: str | os.PathLike[str], module: str | None = None) -> Sources:
        main = Path(os.path.abspath(os.path.expanduser(path)))
        if main.suffix != ".pyx":
            raise ConfigError(f"a kernel's file ends in .pyx, in lower case, but this is {os.fspath(path)!r:.200}")
        files: dict[str, bytes] = {}
        waiting = [main, *filter(Path.is_file, [main.with_suffix(".pxd")])]
        while waiting:
            file = waiting.pop(0)
            if (name := os.path.relpath(file, main.parent)) not in files:
                files[name] = _contents(file)
                folders = [file.parent, main.parent, *(main.parent / d for d in _include_folders(files[main.name]))]
                waiting += _found(_mentioned(files[name]), folders)
        return cls(str(main), files, module)

    @property
    def file_name(self) -> str:
        return next(iter(self.files))

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.module, list(self.files.items()))).encode()).hexdigest()

    @property
    def name(self) -> str:
        """The module's name. It follows the contents, since a process can never unload a compiled module."""
        stem = re.sub(r"\W+", "_", Path(self.file_name).stem, flags=re.ASCII).lstrip("_0123456789")[:40]
        return self.module or f"{stem or 'kernel'}_{self.digest[:12]}"

    @property
    def search_path(self) -> list[str]:
        """Where other packages' .pxd files are looked for."""
        own_root = [Path(self.origin).parents[self.module.count(".")]] if self.module else []
        return [os.path.abspath(folder) for folder in map(str, (PACKAGE.parent, *own_root, *sys.path))]

    def installed_files(self) -> dict[Path, bytes]:
        """The .pxd files and headers, of Operant or another package, that these files reach on this machine."""
        roots = [PACKAGE / "engine", *map(Path, self.search_path)]
        names = [name for text in self.files.values() for name in _mentioned(text) if name not in self.files]
        waiting = list(_found(names, roots))
        files: dict[Path, bytes] = {}
        while waiting:
            if (file := waiting.pop(0)) not in files:
                files[file] = _contents(file)
                waiting += _found(_mentioned(files[file]), [file.parent, *roots])
        return files

    def stage(self, root: Path) -> Path:
        """Write the files under ``root``, and return the folder of the .pyx file."""
        folder = root.joinpath(*Path(self.origin).parent.parts[1:])
        files = dict(self.files)
        if not self.module and (own := f"{Path(self.file_name).stem}.pxd") in files:
            files[f"{self.name}.pxd"] = files[own]  # Cython looks for it by the module's name
        for name, text in files.items():
            target = Path(os.path.normpath(folder / name))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(text)
        return folder

    def relative(self, file: str) -> str:
        """The key in ``files`` of a path as Cython prints it, if there is one."""
        folder = os.path.dirname(self.origin)
        tidy = os.path.relpath(file, folder) if os.path.isabs(file) else os.path.normpath(file)
        if tidy == f"{self.name}.pxd" and not self.module:
            return f"{Path(self.file_name).stem}.pxd"
        alike = (name for name in self.files if os.path.basename(name) == os.path.basename(tidy))
        return tidy if tidy in self.files else next(alike, file)

    def line(self, file: str, number: int) -> str:
        """A line of one of the files, or nothing if there is no such line."""
        lines = self.files.get(file, b"").decode(errors="replace").split("\n")
        return lines[number - 1] if 0 < number <= len(lines) else ""

    def quote(self, file: str, line: int) -> str:
        return self.line(file, line).strip()


def _contents(path: Path) -> bytes:
    """The file without a byte-order mark and with Unix line ends, so that an editor's habits change nothing."""
    if path.exists() and not path.is_file():
        raise ConfigError(f"a source must be an ordinary file, but {path} is not")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ConfigError(f"a source file may hold {MAX_BYTES >> 20} MiB, but {path} is larger")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _listed(data: bytes, *settings: str) -> Iterator[str]:
    """The values of ``# distutils: setting = ...`` comments."""
    for setting, values in _SETTING.findall(data.decode(errors="replace")):
        if setting in settings:
            yield from shlex.split(values.replace(",", " "))


def _include_folders(data: bytes) -> list[str]:
    """A flag's folder counts if it is relative, since the compiler works on a copy of the files."""
    flags = "\n".join(_listed(data, "extra_compile_args"))
    flagged = re.findall(r"^-(?:I|iquote|isystem|idirafter)\n?([^/\n].*)", flags, re.M)
    return [*_listed(data, "include_dirs"), *flagged]


def _mentioned(data: bytes) -> Iterator[str]:
    """Paths that the text may refer to. One too many is harmless, so comments and strings are not told apart."""
    text = data.decode(errors="replace").replace("\\\n", " ")
    yield from _NAMED_FILE.findall(text)
    yield from _listed(data, "sources", "depends")
    for package, listed in _CIMPORT.findall(text):
        names = re.findall(r"(?:^|[,(])\s*([\w.]+)", listed)
        upwards = "../" * (len(package) - len(package.lstrip(".")) - 1)
        for module in (package, *(f"{package}.{name}" for name in names)):
            if stem := module.strip(".").replace(".", "/"):
                yield f"{upwards}{stem}.pxd"
                yield f"{upwards}{stem}/__init__.pxd"


def _found(names: Iterable[str], folders: Sequence[Path]) -> Iterator[Path]:
    for name in names:
        paths = (os.path.normpath(folder / name) for folder in folders)
        if path := next(filter(os.path.isfile, paths), None):
            yield Path(path)
