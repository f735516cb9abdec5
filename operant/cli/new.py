"""Write a small working environment to edit."""

from __future__ import annotations

import argparse
import re
import shlex
import string
import unicodedata
from importlib.resources import files
from pathlib import Path

from operant.cli._options import check_folder

# A class cannot take these names.
_TEMPLATE_NAMES = {"Canvas", "DT", "Discrete", "Kernel", "NEAR"}
_KEYWORDS = {"False", "None", "True", "NULL", "DEF", "IF", "ELIF", "ELSE"}


def _pyx_path(text: str) -> Path:
    path = Path(text.removesuffix(".pyx") + ".pyx")
    if path.name.startswith("."):
        raise argparse.ArgumentTypeError(f"must be a name such as maze, but is {text!r}")
    check_folder(path)
    return path


def _class_name(stem: str) -> str:
    letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", letters))
    return f"World{name}" if not name or name in _TEMPLATE_NAMES | _KEYWORDS or name[0].isdigit() else name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=_pyx_path, metavar="NAME", help="maze writes maze.pyx, with the class Maze")


def run(arguments: argparse.Namespace) -> None:
    path, name = arguments.path, _class_name(arguments.path.stem)
    template = string.Template(files("operant.kit").joinpath("_template.txt").read_text("utf-8"))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.substitute(name=name))
    except FileExistsError:
        raise FileExistsError(f"{path} already exists. Choose another name, or remove it first.") from None
    quoted = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))
    print(f"Wrote {path}, with the class {name}. Edit it, then:\n")
    print(f"  operant check {quoted}\n  operant bench {quoted}\n")
    print(f"In Python: envs = operant.make(operant.load({str(path)!r}).{name}, num_envs=4096)")
