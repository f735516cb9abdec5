"""The folder that holds a run's files. Each is replaced atomically, and one run at a time may write."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from operant._utils.agents import agent_text
from operant._utils.files import FilePath, atomic_path
from operant.engine import ConfigError
from operant.learning._playing.player import Lineup
from operant.learning._policy import Policy
from operant.learning._run.checkpoint import Checkpoint
from operant.learning._run.history import Columns, write_csv
from operant.learning._run.settings_file import check_settings, write_settings
from operant.learning._train_result import Policies, distinct

POLICY, AGENTS_POLICIES = "policy.safetensors", "policy-*.safetensors"
HISTORY, CURVE, SETTINGS, CHECKPOINT = "history.csv", "curve.png", "settings.json", "checkpoint.safetensors"
TENSORBOARD, ANIMATION = "tensorboard", "policy.gif"  # only the command line makes the animation


def run_files(folder: Path) -> list[Path]:
    """Those of a run's files that are there."""
    patterns = POLICY, AGENTS_POLICIES, HISTORY, CURVE, SETTINGS, CHECKPOINT, TENSORBOARD, ANIMATION
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


@contextlib.contextmanager
def created(folder: Path) -> Iterator[None]:
    """Make the folder and its parents, and at the end remove those of them that are new and still empty."""
    missing = list(itertools.takewhile(lambda path: not os.path.lexists(path), (folder, *folder.parents)))
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, ValueError) as cause:
            reason = "it is not a folder" if isinstance(cause, FileExistsError) else getattr(cause, "strerror", cause)
            raise ConfigError(f"cannot write a run to {str(folder)!r}: {reason}") from None
        yield
    finally:
        for path in missing:
            with contextlib.suppress(OSError, ValueError):
                path.rmdir()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out. The system lets go if the process dies, so no lock is ever stale."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"another run is writing to {str(folder)!r}") from None
        except OSError:  # some network file systems cannot lock a folder
            pass
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # forked workers share the descriptor
        os.close(descriptor)


def check_unused(folder: Path) -> None:
    if found := run_files(folder):
        raise ConfigError(
            f"{str(folder)!r} already holds a run's {found[0].name}. Resume that run, or choose another folder."
        )
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ConfigError(f"cannot write a run to {str(folder)!r}: Permission denied")


def check_resumable(folder: Path) -> None:
    if not folder.is_dir():
        raise ConfigError(f"cannot resume {str(folder)!r}: it must be a run's folder, but there is no such folder")
    if not (folder / CHECKPOINT).exists():
        raise ConfigError(f"cannot resume {str(folder)!r}: it has no {CHECKPOINT}{_run_inside(folder)}")


def _run_inside(folder: Path) -> str:
    """A hint for a folder of runs, such as a sweep's."""
    found = min(folder.glob(f"*/{CHECKPOINT}"), default=None)
    return "" if found is None else f". Did you mean {str(found.parent)!r}?"


def read_run(folder: Path) -> Checkpoint:
    check_resumable(folder)
    checkpoint = Checkpoint.read(folder / CHECKPOINT)
    check_settings(folder / SETTINGS, checkpoint.experiment)
    return checkpoint


def write_run(folder: Path, checkpoint: Checkpoint, policies: Mapping[Any, Policy]) -> None:
    """The checkpoint goes first, as it matters most. A finished one goes last, so that it implies the other files."""
    if not checkpoint.finished:
        checkpoint.write(folder / CHECKPOINT)
    write_settings(folder / SETTINGS, checkpoint.experiment)
    for name, policy in _policy_files(policies, checkpoint.experiment.roles.names).items():
        policy.save(folder / name)
    if len(checkpoint.history):
        columns = checkpoint.history.columns()
        with (
            atomic_path(folder / HISTORY) as draft,
            draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            write_csv(columns, file)
        _write_curve(folder / CURVE, columns, checkpoint.experiment.environment)
    if checkpoint.finished:
        checkpoint.write(folder / CHECKPOINT)


def _write_curve(path: Path, columns: Columns, title: str) -> None:
    from operant.learning._run.curve import draw_curve  # which imports Pillow

    with atomic_path(path) as draft:
        draw_curve(columns, title).save(draft, compress_level=3)


def _policy_files(policies: Mapping[Any, Policy], names: Mapping[str, str]) -> dict[str, Policy]:
    """Each different policy, under its own name, or else that of the first agent that plays it."""
    if len(distinct(policies)) == 1:
        return {POLICY: next(iter(policies.values()))}
    by_stem: dict[str, Policy] = {}
    for agent, policy in policies.items():
        if policy not in by_stem.values():
            stem = re.sub(r"[^A-Za-z0-9_-]", "_", names.get(agent_text(agent), str(agent)))[:60]
            while stem.lower() in map(str.lower, by_stem):
                stem += f"-{len(by_stem) + 1}"
            by_stem[stem] = policy
    return {AGENTS_POLICIES.replace("*", stem): policy for stem, policy in by_stem.items()}


def load_policies(path: FilePath) -> Policies:
    """The policy in a file, or what ``train`` returned for a run's folder."""
    path = Path(path)
    if not path.is_dir():
        return Policy.load(path)
    if (path / POLICY).exists():
        return Policy.load(path / POLICY)
    policies = {}
    for file in sorted(path.glob(AGENTS_POLICIES)):
        policy = Policy.load(file)
        agents = policy.trained_on.get("agents")
        if not isinstance(agents, list) or not all(isinstance(agent, str | int) for agent in agents):
            raise ConfigError(f"{str(file)!r} does not say which agents it plays")
        for agent in agents:
            if agent in policies:
                raise ConfigError(f"{str(path)!r} has more than one policy for the agent {agent!r:.80}")
            policies[agent] = policy
    if not policies:
        raise ConfigError(
            f"{str(path)!r} must be a policy's file or a run's folder, but it has no {POLICY}{_run_inside(path)}"
        )
    return policies


def load_lineup(path: FilePath) -> Lineup:
    """As ``load_policies``, but a run that had opponents gives them too, so that its whole game can be played."""
    trained = load_policies(path)
    first = trained if isinstance(trained, Policy) else next(iter(trained.values()))
    if "opponents" not in first.trained_on or not (checkpoint := Path(path) / CHECKPOINT).exists():
        return trained
    by_agent = dict.fromkeys(first.trained_on["agents"], first) if isinstance(trained, Policy) else trained
    opponents = Checkpoint.read(checkpoint).experiment.roles.opponents
    return {**{agent_text(agent): policy for agent, policy in by_agent.items()}, **opponents}
