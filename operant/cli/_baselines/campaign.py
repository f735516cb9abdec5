"""Runs the jobs that a folder still lacks, and keeps each result as it arrives."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from operant._utils.terminal import printable
from operant.cli._baselines.measuring import survey, train_and_score
from operant.cli._baselines.records import Failure, Task, read_tasks, write_tasks
from operant.cli._workers import Job, Outcome, run_jobs, share_cpus
from operant.engine.internal import family_of


class Campaign:
    def __init__(self, folder: Path) -> None:
        self.folder, self.tasks = folder, read_tasks(folder)

    def survey(self, ids: Sequence[str], *, force: bool) -> None:
        """Score the fixed players, and drop the runs whose settings are no longer the defaults."""

        def keep(index: int, outcome: Outcome) -> None:
            env_id = ids[index]
            if outcome.error is None:
                self.tasks[env_id] = outcome.value
                return
            task = self.tasks.setdefault(env_id, Task(env_id, family_of(env_id), {}, None, [], [], []))
            task.failures = [Failure(None, outcome.error)]
            _log(f"{task.name} failed: {outcome.error}")

        if force:  # drop them all first, so that an interrupted run can continue without --force
            self.tasks = {env_id: task for env_id, task in self.tasks.items() if env_id not in ids}
            write_tasks(self.folder, self.tasks.values())
        _log(f"Setting up {len(ids):,} of the registered tasks, and scoring their random and scripted players")
        self._run([partial(survey, env_id, self.tasks.get(env_id)) for env_id in ids], keep)

    def train(self, ids: Sequence[str], seeds: Sequence[int]) -> None:
        tasks = [self.tasks[env_id] for env_id in ids if not self.tasks[env_id].failures]
        lacking = [(task, seed) for task in tasks for seed in seeds if all(run.seed != seed for run in task.runs)]
        finished = 0

        def keep(index: int, outcome: Outcome) -> None:
            nonlocal finished
            finished += 1
            task, seed = lacking[index]
            if outcome.error is None:
                task.runs.append(run := outcome.value)
                news = f"{', '.join(f'{score.mean:.4g}' for score in run.scores)} after {run.cpu_seconds:.1f} s"
            else:
                task.failures.append(Failure(seed, outcome.error))
                news = f"failed: {outcome.error}"
            _log(f"[{finished:,}/{len(lacking):,}] {task.name}, seed {seed}: {news}")

        _log(f"Runs to train: {len(lacking):,}. Kept from before: {len(tasks) * len(seeds) - len(lacking):,}.")
        self._run([partial(train_and_score, task.id, task.sides, seed) for task, seed in lacking], keep)

    def _run(self, jobs: Sequence[Job], keep: Callable[[int, Outcome], None]) -> None:
        def listen(index: int, outcome: Outcome) -> None:
            if not outcome.stopped:
                keep(index, outcome)
                write_tasks(self.folder, self.tasks.values())

        run_jobs(jobs, listen, share_cpus(len(jobs), 1)[0])


def _log(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
