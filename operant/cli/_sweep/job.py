"""One seed's run, as a worker does it."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from operant._utils.files import write_bytes
from operant.cli._scoring import RANDOM_PLAY, Scores, score
from operant.cli._sweep.record import DONE, SeedResult
from operant.cli._workers import Report
from operant.engine import ConfigError
from operant.learning import NotFiniteError, TrainResult
from operant.learning.internal import CHECKPOINT, TrainRequest, prepared, read_run

_REPORT_PERIOD_S = 0.25


@dataclass(frozen=True)
class SeedJob:
    """Begins the run in ``folder``, or continues it, and scores it. It reports the steps taken so far."""

    load: Callable[[], Any]  # the environment
    request: TrainRequest  # without an environment or a folder
    folder: Path

    def __call__(self, report: Report) -> SeedResult:
        env, due = self.load(), 0.0

        def on_update(row: Mapping[str, float]) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due:
                due = now + _REPORT_PERIOD_S
                report(int(row["steps"]))

        resume = self.folder if (self.folder / CHECKPOINT).exists() else None
        with prepared(replace(self.request, env=env, output=self.folder, resume=resume)) as trainer:
            trainer.listeners.append(on_update)
            result = trainer.run(None)
            scores = score(trainer, trainer.ppo.envs if trainer.has_other_parameters else env, self.request.threads)
        return _seed_result(result, scores)


def _seed_result(result: TrainResult, scores: Scores) -> SeedResult:
    matches = dict(scores.against)
    trained = matches.pop(RANDOM_PLAY, scores.trained)  # in self-play, the return against itself says nothing
    if not all(np.isfinite(returns).all() for returns in (trained, scores.random, *matches.values())):
        raise NotFiniteError("the policy is trained, but a return in its scoring is not finite")
    return SeedResult(
        status=DONE,
        steps=result.steps,
        seconds=result.seconds,
        score=float(trained.mean()),
        random=float(scores.random.mean()),
        agents={str(agent): float(trained[:, k].mean()) for k, agent in enumerate(scores.agents)},
        against={name: float(returns.mean()) for name, returns in matches.items()},
    )


@dataclass(frozen=True)
class Files:
    """The contents of a run's folder, by relative path."""

    contents: Mapping[Path, bytes]
    steps: int  # of its checkpoint, or 0 if it has none that can be read

    @staticmethod
    def read(folder: Path) -> Files:
        try:
            steps = read_run(folder).progress.steps
        except (ConfigError, OSError):
            steps = 0
        paths = (path for path in folder.rglob("*") if path.is_file())
        return Files({path.relative_to(folder): path.read_bytes() for path in paths}, steps)

    def write(self, folder: Path) -> None:
        """The checkpoint goes last, since a finished one vouches for the other files."""
        for path in sorted(self.contents, key=lambda path: path.name == CHECKPOINT):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / path, self.contents[path])


@dataclass(frozen=True)
class RemoteJob:
    """A job for a machine that cannot see its folder. It also reports the ``Files``, whenever the run was saved."""

    job: SeedJob
    files: Files

    def __call__(self, report: Report) -> SeedResult:
        with tempfile.TemporaryDirectory(prefix="operant-") as name:
            folder = Path(name, "run")
            self.files.write(folder)
            sent = _saved_at(folder)

            def send_files() -> None:
                nonlocal sent
                if (saved := _saved_at(folder)) != sent:
                    sent = saved
                    report(Files.read(folder))

            def send(steps: int) -> None:
                send_files()
                report(steps)

            try:
                return replace(self.job, folder=folder)(send)
            except Exception as error:
                notes = getattr(error, "__notes__", [])
                notes[:] = [note.replace(repr(str(folder)), repr(str(self.job.folder))) for note in notes]
                raise
            finally:
                sent = None  # the TensorBoard log may have grown without the checkpoint
                send_files()


def _saved_at(folder: Path) -> int | None:
    path = folder / CHECKPOINT
    return path.stat().st_mtime_ns if path.exists() else None
