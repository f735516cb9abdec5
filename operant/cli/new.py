"""Write a small working environment to edit."""

from __future__ import annotations

import argparse
import os
import re
import string
import unicodedata
from importlib.resources import files
from pathlib import Path

from operant._utils.files import write_bytes
from operant._utils.terminal import printable
from operant.cli._options import check_output, shell_path

_TEMPLATES = ("continuous", "grid", "multi-agent")
_COMMENT_OR_STRING = re.compile(r'""".*?"""|"[^"\n]*"|#[^\n]*', re.DOTALL)
_KEYWORDS = {"False", "None", "True", "NULL", "DEF", "IF", "ELIF", "ELSE"}


def _pyx_path(text: str) -> Path:
    path = Path(text.removesuffix(".pyx") + ".pyx")
    if path.name.startswith("."):
        raise argparse.ArgumentTypeError(f"must be a name such as maze, but is {text!r}")
    if not os.path.lexists(path):  # which has a message of its own
        check_output(path)
    return path


def _class_name(stem: str, template: str) -> str:
    taken = _KEYWORDS | set(re.findall(r"\w+", _COMMENT_OR_STRING.sub("", template)))
    letters = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", letters))
    return f"World{name}" if not name or name in taken or name[0].isdigit() else name


def configure(parser: argparse.ArgumentParser) -> None:
    text = "the name of the file and its class: maze writes maze.pyx, with the class Maze"
    parser.add_argument("path", type=_pyx_path, metavar="NAME", help=text)
    text = (
        "the kind of environment: continuous is a boat with Box actions, grid a maze with an action mask, and "
        "multi-agent two robots that cooperate (default: a puck with four discrete actions)"
    )
    parser.add_argument("--template", choices=_TEMPLATES, help=text)


def run(arguments: argparse.Namespace) -> None:
    resource = f"_template_{arguments.template}.txt" if arguments.template else "_template.txt"
    template = files("operant.kit").joinpath(resource).read_text("utf-8")
    path, name = arguments.path, _class_name(arguments.path.stem, template)
    try:
        write_bytes(path, string.Template(template).substitute(name=name).encode(), overwrite=False)
    except FileExistsError:
        raise FileExistsError(f"{path} already exists. Choose another name, or remove it first.") from None
    quoted = shell_path(path)
    print(f"Wrote {printable(str(path))}, with the class {name}. Edit it, then:\n")
    print(f"  operant check {quoted}\n  operant train {quoted}\n  operant bench {quoted}\n")
    make = "make_multi" if arguments.template == "multi-agent" else "make"
    print(f"In Python: envs = operant.{make}(operant.load_kernel({str(path)!r}), num_envs=4096)")
