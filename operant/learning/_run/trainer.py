"""The loop around the algorithm: it calls back, keeps the history, and saves the run."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from operant._utils.agents import stored_name
from operant._version import __version__
from operant.adapters import EmulatedVectorEnv
from operant.learning._playing.player import Lineup
from operant.learning._ppo.algorithm import PPO
from operant.learning._run.checkpoint import Checkpoint, Experiment, Progress
from operant.learning._run.folder import write_run
from operant.learning._run.history import History
from operant.learning._train_result import TrainResult, distinct, one_or_by_agent
from operant.learning._train_state import PolicyCopies, TrainState

Callback = Callable[[TrainState], object]

SAVE_PERIOD_S = 30.0
WORK_PER_COPY = 50  # seconds of training for each second of copying or saving its state


def _is_true(answer: Any) -> bool:
    """NumPy's and PyTorch's ``True`` count too. A number does not, since a callback may end in ``file.write(...)``."""
    if getattr(answer, "shape", None) == () and hasattr(answer, "item"):
        answer = answer.item()
    return answer is True


@dataclass(frozen=True)
class _RestorePoint:
    progress: Progress
    rows: int  # of the history


class Trainer:
    """Drives a ``PPO`` that has been started or restored.

    An update that raises, by Ctrl-C too, leaves a half-done state. So a run with a folder keeps a restore point
    in memory, and saves that. Resuming plays the few lost updates again, to the same bits.

    Attributes
    ----------
    experiment : Experiment
    params : dict
        The arguments that the worlds were built with.
    has_other_parameters : bool
        Whether a checkpoint has given the worlds other parameters than those arguments do.
    folder : Path or None
    listeners : list of functions
        Each is given every new row of the history.
    """

    def __init__(
        self,
        ppo: PPO,
        experiment: Experiment,
        params: Mapping[str, Any],
        folder: Path | None,
        earlier: Checkpoint | None,
        seconds: float,
    ) -> None:
        """``seconds`` have been spent on the run so far."""
        self.ppo, self.experiment, self.params, self.folder = ppo, experiment, params, folder
        self.history = earlier.history if earlier else History()
        self.listeners: list[Callable[[Mapping[str, float]], None]] = []
        self.has_other_parameters = False
        self._seconds = seconds
        self._callback_due = earlier.progress.callback_due if earlier else False
        self._between_updates = True
        self._point: _RestorePoint | None = None
        self._point_due = self._save_due = 0.0
        self._label_policies()

    def run(self, callback: Callback | None) -> TrainResult:
        """Train until the steps are taken or the callback says to stop, and save however it ends."""
        try:
            if self.has_work:
                self._loop(callback)
                self.save()
        except BaseException as error:
            self._save_after(error)
            raise
        self._label_policies()
        ppo, policies, columns = self.ppo, self.ppo.policies, self.history.columns()
        return TrainResult(one_or_by_agent(policies), ppo.steps, self._seconds, ppo.settings, columns, policies)

    @property
    def lineup(self) -> Lineup:
        """What plays the whole game: the trained policies, and any opponents."""
        return self.ppo.lineup if self.ppo.opponents else one_or_by_agent(self.ppo.policies)

    @property
    def has_work(self) -> bool:
        return self._callback_due or self.ppo.steps < self.experiment.settings.steps

    def _loop(self, callback: Callback | None) -> None:
        ppo, total, clock = self.ppo, self.experiment.settings.steps, time.perf_counter()
        while True:
            stop = self._callback_due and callback is not None and self._call(callback)
            self._callback_due = False
            now = time.perf_counter()
            self._seconds, clock = self._seconds + now - clock, now
            if stop or ppo.steps >= total:
                return
            if self.folder is not None and now >= self._point_due:
                self._keep_restore_point(now)
            self._between_updates = False
            row = ppo.update()
            self.history.append(row)
            for listener in self.listeners:
                listener(row)
            self._callback_due = True
            self._between_updates = True

    def _call(self, callback: Callback) -> bool:
        ppo = self.ppo
        copies = PolicyCopies(ppo.policies, ppo.steps)
        answer = callback(TrainState(ppo.envs, ppo.steps, self.experiment.settings, self.history.last(), copies))
        copies.write_back()
        return _is_true(answer)

    def _progress(self) -> Progress:
        envs = self.ppo.envs
        worlds = {} if isinstance(envs, EmulatedVectorEnv) else envs.engine.get_state()
        return Progress(self.ppo.steps, self._seconds, self.ppo.get_state(), worlds, self._callback_due)

    def _keep_restore_point(self, now: float) -> None:
        self._point = _RestorePoint(self._progress(), len(self.history))
        self._point_due = now + WORK_PER_COPY * (time.perf_counter() - now)
        if now >= self._save_due:
            self._write(self._point.progress)

    def save(self) -> None:
        if self.folder is not None:
            self._write(self._progress())

    def _write(self, progress: Progress) -> None:
        assert self.folder is not None
        began = time.perf_counter()
        for policy in distinct(self.ppo.policies):
            policy._check()
        self._label_policies()
        write_run(self.folder, Checkpoint(self.experiment, progress, self.history), self.ppo.policies)
        self._save_due = began + max(SAVE_PERIOD_S, WORK_PER_COPY * (time.perf_counter() - began))

    def _save_after(self, error: BaseException) -> None:
        if self.folder is None:
            return
        try:
            if self._between_updates:
                self.save()
            else:
                assert self._point is not None
                self.ppo.set_state(self._point.progress.learner)
                self.history.truncate(self._point.rows)
                self._write(replace(self._point.progress, seconds=self._seconds))
        except Exception as failure:  # the first error is the one to raise
            error.add_note(f"The run could not be saved in {str(self.folder)!r}: {failure}")
        else:
            error.add_note(f"The run is saved in {str(self.folder)!r}, at step {self.ppo.steps:,}.")

    def _label_policies(self) -> None:
        policies = self.ppo.policies
        for policy in distinct(policies):
            policy.trained_on.update(
                self.experiment.describe(),
                agents=[stored_name(agent) for agent, own in policies.items() if own is policy],
                steps=self.ppo.steps,
                operant_version=__version__,
            )
