"""The flags of ``operant train``."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from operant.cli._loading import ANY_ENV_HELP
from operant.cli._options import MAX_SEEDS, add_params, add_threads, integer, seed_list
from operant.engine import ConfigError
from operant.learning import Settings

_SHORT_FLAGS = {"num_envs": ["-n"]}
# Any abbreviation of one of these keeps its meaning, whatever flags are added.
_FIRST_FLAGS = (
    "--help --param --threads --output --resume --tensorboard --no-preset --steps --seed --num-envs --horizon "
    "--minibatch --epochs --hidden --activation --learning-rate --gamma --gae-lambda --clip --entropy --value-weight"
)


def _integer_or_exponent(text: str) -> int:
    """An integer, which may also be written as 2e6."""
    if found := re.fullmatch(r"(\d{1,20})(?:\.(\d{1,20}))?[eE]\+?(\d{1,2})", text):
        decimals = found[2] or ""
        if len(decimals) <= int(found[3]):
            return int(found[1] + decimals) * 10 ** (int(found[3]) - len(decimals))
    return integer(text)


def _real(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be a number, but is {text!r:.80}") from None


def _widths(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(\d{1,9}( *[, ] *\d{1,9})*)?", text.strip()):
        raise argparse.ArgumentTypeError(f"must look like 64,64, or be '' for no layer, but is {text!r:.80}")
    return tuple(map(int, re.findall(r"\d+", text)))


def folder_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("must be the path of a folder, but is empty")
    return Path(text)


def distinct_seeds(text: str) -> list[int]:
    seeds = list(seed_list(text)[: MAX_SEEDS + 1])
    if not 0 < len(seeds) <= MAX_SEEDS:
        raise argparse.ArgumentTypeError(f"must give 1 to {MAX_SEEDS:,} seeds, as 0:10 gives ten, but is {text!r:.80}")
    for seed, times in collections.Counter(seeds).items():
        if times > 1:
            raise argparse.ArgumentTypeError(f"must give each seed once, but gives {seed} {times} times")
        if not 0 <= seed < 2**63:
            raise argparse.ArgumentTypeError(f"must give seeds from 0 to 2**63 - 1, but gives {seed!s:.80}")
    return seeds


def _address(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("must be 'auto' or an address such as head:6379, but is empty")
    return text


class _ByAgent(argparse.Action):
    """Gathers AGENT=VALUE into a dict."""

    def __call__(self, parser: object, namespace: argparse.Namespace, text: Any, flag: str | None = None) -> None:
        agent, _, value = text.partition("=")
        given = getattr(namespace, self.dest) or {}
        if not agent or not value:
            raise argparse.ArgumentError(self, f"must look like {self.metavar}, but is {text!r:.80}")
        if agent in given:
            raise argparse.ArgumentError(self, f"names the agent {agent!r:.80} more than once")
        setattr(namespace, self.dest, {**given, agent: value})


class _Categorical(argparse.Action):
    """Gathers KEY,KEY=no into a dict."""

    def __call__(self, parser: object, namespace: argparse.Namespace, text: Any, flag: str | None = None) -> None:
        given = dict(getattr(namespace, self.dest) or {})
        for part in text.split(","):
            key, equals, answer = map(str.strip, part.partition("="))
            if not key or (equals and answer not in ("yes", "no")):
                raise argparse.ArgumentError(self, f"must look like image,fuel=no or 0,3, but is {text!r:.80}")
            if key in given:
                raise argparse.ArgumentError(self, f"names {key!r:.80} more than once")
            given[key] = answer != "no"
        setattr(namespace, self.dest, given)


_PARSERS: dict[type, tuple[Callable[[str], Any], str]] = {
    int: (_integer_or_exponent, "N"),
    float: (_real, "X"),
    tuple: (_widths, "N,N"),
    str: (str, "NAME"),
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", nargs="?", metavar="ENV", help=f"{ANY_ENV_HELP}; with --resume, a registered id may be left out")
    add_params(add)
    add_threads(add)
    text = "the folder for the run's files (default: runs/NAME, then runs/NAME-2, after the id or the file)"
    add("-o", "--output", type=folder_path, metavar="FOLDER", help=text)
    text = "continue the run or sweep in this folder, with its settings and arguments"
    add("--resume", type=folder_path, metavar="FOLDER", help=text)
    add("--tensorboard", action="store_true", help="also write logs for TensorBoard")
    text = "ignore the settings that were tuned for this id"
    add("--no-preset", dest="preset", action="store_const", const=False, help=text)

    add = parser.add_argument_group("many seeds").add_argument
    add("--seeds", type=distinct_seeds, help="train a run for each seed, in parallel: 3,1,4, or 0:10 for 0 to 9")
    text = "train the seeds on the Ray cluster at this address, or without an address on a local Ray"
    add("--ray", nargs="?", type=_address, const=True, metavar="ADDRESS", help=text)

    add = parser.add_argument_group("several agents", "Each flag may be repeated.").add_argument
    text = "name this agent's policy; agents that are given the same name share one policy"
    add("--policy", action=_ByAgent, metavar="AGENT=NAME", help=text)
    text = "do not train this agent, but play it with a policy's file, its policy in a run's folder, or `random`"
    add("--opponent", action=_ByAgent, metavar="AGENT=FILE", help=text)

    text = (
        "A tuned preset or a Python environment may have other defaults. "
        "A whole number may also be written as 2,000,000 or 2e6."
    )
    add = parser.add_argument_group("PPO settings", text).add_argument
    defaults = Settings()
    for field in dataclasses.fields(Settings):
        default = defaults[field.name]
        flags = *_SHORT_FLAGS.get(field.name, ()), "--" + field.name.replace("_", "-")
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        text = (field.metadata["help"] + ("" if default is None else f" (default: {shown})")).replace("%", "%%")
        if default is None or isinstance(default, bool):
            add(*flags, action=argparse.BooleanOptionalAction, help=text)
        else:
            parse, metavar = _PARSERS[type(default)]
            add(*flags, type=parse, metavar=metavar, help=text)
    text = "set --categorical for single keys of the observation, or indices of a flat one, as in image,fuel=no"
    add("--categorical-keys", action=_Categorical, metavar="KEY,KEY=no", help=text)
    _keep_abbreviations(parser)


def _keep_abbreviations(parser: argparse.ArgumentParser) -> None:
    """argparse looks a whole flag up first, and has no public way to add one that its help leaves out."""
    flags, actions = _FIRST_FLAGS.split(), parser._option_string_actions
    for flag in flags:
        for prefix in (flag[:length] for length in range(3, len(flag))):
            meanings = [other for other in actions if other.startswith(prefix)]
            if len(meanings) > 1 and [other for other in meanings if other in flags] == [flag]:
                actions.setdefault(prefix, actions[flag])


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Settings)}
    if arguments.categorical_keys is not None:
        if given["categorical"] is not None:
            raise ConfigError("--categorical-keys cannot go with --categorical or --no-categorical, which set all keys")
        given["categorical"] = arguments.categorical_keys
    return {name: value for name, value in given.items() if value is not None}
