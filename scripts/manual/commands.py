"""An MkDocs hook that replaces a line such as ``::: operant train`` with that subcommand's usage and options.

They are read from its argument parser, so the manual and ``--help`` cannot differ.
"""

from __future__ import annotations

import argparse
import importlib
import re
from collections.abc import Iterator

DEFAULT_GROUPS = ("positional arguments", "options")


def parser_of(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"operant.cli.{command}").configure(parser)
    return parser


def value_of(action: argparse.Action) -> str:
    """How the usage writes an argument's value. A switch has none."""
    name = "{" + ",".join(action.choices) + "}" if action.choices else action.metavar or action.dest.upper()
    return {0: "", "?": f"[{name}]", "*": f"[{name} ...]", "+": f"{name} ..."}.get(action.nargs, name)


def forms_of(action: argparse.Action) -> list[str]:
    """Each of its flags, and after the last one its value."""
    *others, last = action.option_strings or [""]
    return [*others, f"{last} {value_of(action)}".strip()]


def usage(command: str, parser: argparse.ArgumentParser) -> str:
    words = [forms_of(action)[-1] for action in parser._actions if action.required or not action.option_strings]
    if len(words) < len(parser._actions):
        words.append("[options]")
    return " ".join(["operant", command, *words])


def as_sentence(text: str) -> str:
    """A help text as Markdown, with the flags that it mentions as code."""
    parts = (text % {}).split("`")
    parts[::2] = [re.sub(r"--[a-z][a-z-]*", r"`\g<0>`", re.sub(r"[*|]", r"\\\g<0>", part)) for part in parts[::2]]
    marked = "`".join(parts)
    return f"{marked[0].upper()}{marked[1:]}."


def table(title: str, actions: list[argparse.Action]) -> str:
    lines = [f"| {title} | Meaning |", "|---|---|"]
    for action in actions:
        forms = ", ".join(f"`{form}`{{.flag}}" for form in forms_of(action))  # docs/style.css keeps each on one line
        lines.append(f"| {forms} | {as_sentence(action.help)} |")
    return "\n".join(lines)


def paragraphs(command: str) -> Iterator[str]:
    parser = parser_of(command)
    yield f"**Usage:** `{usage(command, parser)}`"
    groups = parser._action_groups
    if general := [action for group in groups if group.title in DEFAULT_GROUPS for action in group._group_actions]:
        yield table("Argument", general)
    for group in groups:
        if group.title not in DEFAULT_GROUPS:
            yield f"**{group.title[0].upper()}{group.title[1:]}.** {group.description or ''}"
            yield table("Option", group._group_actions)


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"(?m)^::: operant (\w+)$", lambda line: "\n\n".join(paragraphs(line[1])), markdown)
