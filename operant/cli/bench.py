"""Measure where the time of a step goes, and steps per second beside Gymnasium's version of the task."""

from __future__ import annotations

import argparse

import gymnasium

import operant
from operant.cli._loading import ANY_ENV_HELP, Files, load_env, names_an_object
from operant.cli._messages import print_error
from operant.cli._options import add_params, add_threads, count, make_any, print_row, refusing, seconds, with_params
from operant.cli._timing import rates, readable, vector_runner
from operant.cli.info import cpu_name
from operant.kit.internal import PARTS, names_a_file, percent, time_shares

# Gymnasium's Python loop gains nothing from a larger batch, and would take minutes over one.
_MAX_LOOPED = 64
_ONE_OF_EACH_FAMILY = (
    "CartPole-v1",
    "FrozenLake-v1",
    "MiniGrid-DoorKey-8x8-v0",
    "MPE-SimpleSpread-v4",
    "ConnectFour-v3",
    "LadyBanditGuard-v0",
    "HeatSeeker-v0",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("id", nargs="?", metavar="ENV", help=f"{ANY_ENV_HELP} (default: one id of each family)")
    add("--all", action="store_true", help="measure every registered id")
    add("-n", "--num-envs", type=count(10**12), default=4096, metavar="N", help="the batch size (default: 4096)")
    add_threads(add)
    add("-s", "--seconds", type=seconds(3600), default=0.5, help="how long to measure each rate (default: 0.5)")
    add_params(add)


def _gymnasium_peer(name: str, num_envs: int) -> tuple[gymnasium.vector.VectorEnv, str] | None:
    spec = gymnasium.registry.get(name)
    if spec is None or "/" in name:
        return None
    if spec.vector_entry_point:
        return gymnasium.make_vec(name, num_envs), "NumPy vector"
    return gymnasium.make_vec(name, min(num_envs, _MAX_LOOPED), vectorization_mode="sync"), "SyncVectorEnv"


def _make(name: str, arguments: argparse.Namespace, threads: int | None) -> operant.VectorEnv:
    with refusing():
        return make_any(
            with_params(load_env(name, arguments.files), dict(arguments.param)), arguments.num_envs, threads=threads
        )


def _shares(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """On a batch of its own, so that no rate pays for the timers."""
    envs = _make(name, arguments, threads=1)
    runner = vector_runner(envs)
    runner(arguments.seconds / 5)  # until caches are warm, and episodes no longer end together
    return time_shares(envs.engine, lambda: runner(arguments.seconds / 2)[1])


def _print_shares(names: list[str], width: int, arguments: argparse.Namespace) -> None:
    widths = -width, *(max(5, len(part)) for part in PARTS)
    for name in names:
        shares = _shares(name, arguments)
        if name == names[0]:
            print(f"Shares of the time for {arguments.num_envs:,} worlds, on one thread\n")
            print_row(("Environment", *PARTS), widths)
        print_row((name, *(percent(share) if share else "-" for share in shares.values())), widths)


def _print_rates(names: list[str], width: int, arguments: argparse.Namespace) -> None:
    widths = -width, 7, 9, 9, 8, 0
    print(f"Steps a second for {arguments.num_envs:,} worlds, with random actions and resets")
    print(f"{cpu_name()}\n")
    print_row(("Environment", "Threads", "Operant", "Gymnasium", "Ratio", "Gymnasium's form"), widths)
    for name in names:
        envs = _make(name, arguments, arguments.threads)
        peer = None if arguments.param else _gymnasium_peer(name, arguments.num_envs)  # which would not have them
        runners = {"ours": vector_runner(envs)} | ({"theirs": vector_runner(peer[0])} if peer else {})
        rate = rates(runners, arguments.seconds)
        beside = ("-", "-", "")
        if peer:
            beside = readable(rate["theirs"]), f"{rate['ours'] / rate['theirs']:,.0f}x", peer[1]
        print_row((name, envs.engine.threads, readable(rate["ours"]), *beside), widths)


def run(arguments: argparse.Namespace) -> int:
    if arguments.param and arguments.id is None:
        raise operant.ConfigError("-p gives the arguments of one environment, so name it")
    if arguments.all and arguments.id is not None:
        raise operant.ConfigError(f"--all measures every id, so it takes no ENV, but got {arguments.id!r:.80}")
    chosen = operant.list_envs() if arguments.all else list(_ONE_OF_EACH_FAMILY)
    if arguments.id is not None:
        chosen = [arguments.id]
    names = [name if names_a_file(name) or names_an_object(name) else name.removeprefix("operant/") for name in chosen]
    files: Files = {}
    arguments.files = files  # so that each runs once
    width = max(11, *map(len, names))
    _make(names[0], arguments, arguments.threads)  # to refuse bad input before anything is printed
    try:
        _print_shares(names, width, arguments)
        print()
        _print_rates(names, width, arguments)
    except (operant.ConfigError, OSError):
        raise
    except Exception as error:
        print_error(error)
        return 1
    return 0
