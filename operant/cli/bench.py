"""Measure steps a second, beside Gymnasium's version of the same task."""

from __future__ import annotations

import argparse

import gymnasium

import operant
from operant.cli._options import (
    ENV_HELP,
    add_params,
    count,
    environment,
    make_any,
    print_row,
    refusing,
    seconds,
    with_params,
)
from operant.cli._timing import rates, readable, vector_runner
from operant.cli.info import cpu_name
from operant.kit.internal import names_a_file

# Gymnasium's Python loop gains nothing from a larger batch, and would take minutes over one.
_MAX_LOOPED = 64


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ENV", help=f"{ENV_HELP} (default: every id)")
    parser.add_argument("-n", "--num-envs", type=count(10**12), default=4096, help="worlds (default: 4096)")
    parser.add_argument("-t", "--threads", type=count(4096), help="default: chosen while it runs")
    parser.add_argument("-s", "--seconds", type=seconds(3600), default=0.5, help="for each rate (default: 0.5)")
    add_params(parser.add_argument)


def _gymnasium_peer(name: str, num_envs: int) -> tuple[gymnasium.vector.VectorEnv, str] | None:
    spec = gymnasium.registry.get(name)
    if spec is None or "/" in name:
        return None
    if spec.vector_entry_point:
        return gymnasium.make_vec(name, num_envs), "NumPy vector"
    return gymnasium.make_vec(name, min(num_envs, _MAX_LOOPED), vectorization_mode="sync"), "SyncVectorEnv"


def run(arguments: argparse.Namespace) -> None:
    if arguments.param and not arguments.id:
        raise operant.ConfigError("-p gives the arguments of one environment, so name it")
    chosen = [arguments.id] if arguments.id else operant.list_envs()
    names = [name if names_a_file(name) else name.removeprefix("operant/") for name in chosen]
    widths = -max(11, *map(len, names)), 7, 9, 9, 8, 0
    for name in names:
        with refusing():
            entry = with_params(environment(name), dict(arguments.param))
            envs = make_any(entry, arguments.num_envs, threads=arguments.threads)
        if name == names[0]:
            print(f"Steps a second for {arguments.num_envs:,} worlds, with random actions and resets")
            print(f"{cpu_name()}\n")
            print_row(("Environment", "Threads", "Operant", "Gymnasium", "Ratio", "Gymnasium's form"), widths)
        peer = None if arguments.param else _gymnasium_peer(name, arguments.num_envs)  # which would not have them
        runners = {"ours": vector_runner(envs)} | ({"theirs": vector_runner(peer[0])} if peer else {})
        rate = rates(runners, arguments.seconds)
        beside = ("-", "-", "")
        if peer:
            beside = readable(rate["theirs"]), f"{rate['ours'] / rate['theirs']:,.0f}x", peer[1]
        print_row((name, envs.engine.threads, readable(rate["ours"]), *beside), widths)
