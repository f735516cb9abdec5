"""One run in this process: checks everything, plays, and puts everything away whatever happens."""

from __future__ import annotations

import contextlib
import itertools
import logging
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from operant.evaluation._hooks import RunCancelled, RunContext
from operant.evaluation._inference.action_queue import ChunkPlanner, Planner, Prefetcher, PrefetchPlanner
from operant.evaluation._inference.adapter import Adapter, check_inputs
from operant.evaluation._inference.context import Seat
from operant.evaluation._inference.predictor import Predictor
from operant.evaluation._model import Model, end_callback, own_methods
from operant.evaluation._options import RunOptions, as_view
from operant.evaluation._result.result import RunResult
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.loop import Cancelled, Loop
from operant.evaluation._rollout.sources import AgentsError, Wanted, is_built, open_worlds, registered_name
from operant.evaluation._viewer.progress import Progress
from operant.evaluation._workflow import choose_edition


@dataclass(frozen=True)
class Job:
    """The arguments of ``run``."""

    model: Any
    env: Any
    options: RunOptions
    num_envs: int | None = None
    threads: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = False
    first: int = 0  # the index of a shard's first episode

    @property
    def models(self) -> list[Any]:
        return list(self.model.values()) if isinstance(self.model, Mapping) else [self.model]

    @property
    def closing(self) -> list[Callable[[], object]]:
        """What ``close_env`` asks for."""
        return [self.env.close] if self.options.close_env and is_built(self.env) else []


class Outcome:
    """The first error of a run. It is raised once every duty has had its turn."""

    def __init__(self) -> None:
        self.error: BaseException | None = None

    def attempt(self, duties: Iterable[Callable[[], object]]) -> None:
        for duty in duties:
            try:
                duty()
            except BaseException as error:
                if self.error is None:
                    self.error = error

    def deliver(self, result: RunResult) -> RunResult:
        error, self.error = self.error, None
        if error is None:
            return result
        if isinstance(error, Cancelled):
            raise RunCancelled(result)
        with contextlib.suppress(AttributeError, TypeError):
            error.partial_result = result  # type: ignore[attr-defined]
        raise error


def announce(advisory: str) -> None:
    if advisory.startswith("trial_index_base"):  # it still sets the seeds, so this is for the log alone
        logging.getLogger("operant").warning(advisory)
    else:
        packages = (frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = list(itertools.takewhile(lambda package: f"{package}.".startswith("operant.evaluation."), packages))
        warnings.warn(advisory, stacklevel=len(ours) + 1)  # at the caller's line


class Advisories(list[str]):
    """A run's warnings, each given once. Kept apart from the session, since a cycle would hold on to its arrays."""

    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce

    def add(self, advisory: str) -> None:
        if advisory not in self:
            self.append(advisory)
            self._announce(advisory)


class Session:
    """Making one checks the job, and resets nothing. ``play`` may then be called once."""

    def __init__(self, job: Job, announce: Callable[[str], None] = announce) -> None:
        self._job, self._options = job, job.options
        self.telemetry = Telemetry()
        self._advisories = Advisories(announce)
        self._advise = self._advisories.add
        self._built: list[Callable[[], object]] = []  # how to close what the run has made, oldest first
        try:
            self._prepare()
        except BaseException:
            Outcome().attempt(reversed(self._built))
            raise

    def _as_model(self, given: Any) -> Model:
        made = given() if isinstance(given, type) else given
        model = made if isinstance(made, Model) else Model(made)
        if made is not given:
            self._built.append(model.close)
        own_methods(model)
        return model

    def _prepare(self) -> None:
        job, options = self._job, self._options
        by_agent = isinstance(job.model, Mapping)
        models = {key: self._as_model(given) for key, given in {id(given): given for given in job.models}.items()}
        self._edition = choose_edition(options.workflow_edition, models.values())
        check_inputs(list(models.values()), options)
        self._view = as_view(options.view)
        frames = self._view is not None and self._view.source == "render"
        wanted = Wanted(options._count, by_agent, job.num_envs, job.threads, job.params, frames)
        worlds = open_worlds(job.env, wanted, self._built.append)
        worlds.name = registered_name(job.env) or worlds.name
        if worlds.agents and not by_agent:
            raise AgentsError(worlds.agents)
        if by_agent and (not worlds.agents or set(job.model) != set(worlds.agents)):
            needed = f"a dict with the agents {list(worlds.agents)}" if worlds.agents else "one model"
            raise ValueError(f"model must be {needed}, but is a dict with the keys {list(job.model)!r:.200}")
        if self._view and not frames and self._view.source not in worlds.frame_sources():
            raise ValueError(f"view.source must be one of {worlds.frame_sources()}, but is {self._view.source!r:.80}")

        self._loop = loop = Loop(worlds, options, self._edition, self.telemetry, job.first)
        loop.end_callbacks = [callback for model in models.values() if (callback := end_callback(model))]
        loop.prefetcher = Prefetcher(self.telemetry["wait"]) if options.prefetch_lead else None
        self._horizon = 1
        for place, agent in enumerate(worlds.agents or [None]):
            model = models[id(job.model[agent] if by_agent else job.model)]
            loop.planners.append(self._planner(model, Seat(agent, place, worlds.action_spaces[place], self._edition)))
        if options.trial_index_base and not worlds.takes_trial:
            self._advise(
                "trial_index_base is not 0, but the environment has no reset option trial_index to learn it by"
            )

    def _planner(self, model: Model, seat: Seat) -> Planner:
        loop, worlds, options = self._loop, self._loop.worlds, self._options
        adapter = Adapter(model, worlds.seen[seat.place], worlds.acted[seat.place], worlds.tagged, options.instruction)
        watch, lead = self.telemetry["predict"], options.prefetch_lead
        predictor = Predictor(model, adapter, seat.action_space, options.execution_horizon, watch, self._advise)
        self._horizon = max(self._horizon, horizon := predictor.horizon)
        arguments = predictor, seat, loop.episode, loop.seed
        if loop.prefetcher is None:
            return (ChunkPlanner if horizon > 1 else Planner)(*arguments)
        if lead >= horizon:
            self._advise(
                f"prefetch_lead is {lead}, which is not below the horizon of {horizon}, so each plan after the first "
                "is made from an observation a whole chunk old"
            )
        return PrefetchPlanner(lead, loop.prefetcher, *arguments)

    def play(self) -> RunResult:
        loop, outcome = self._loop, Outcome()
        began = time.perf_counter()
        running: list[Callable[[], object]] = [loop.prefetcher.close] if loop.prefetcher else []
        try:
            outcome.attempt([lambda: self._play(running)])
            outcome.attempt(running)
            outcome.attempt(loop.farewells())
            result = self._result(time.perf_counter() - began)
            outcome.attempt([lambda: loop.hooks.on_run_end(result)])
        finally:
            outcome.attempt(reversed(self._built))
            outcome.attempt(self._job.closing)
        return outcome.deliver(result)

    def _play(self, running: list[Callable[[], object]]) -> None:
        loop, worlds, options = self._loop, self._loop.worlds, self._options
        url = None
        if self._view is not None and loop.total:
            from operant.evaluation._viewer.viewer import Viewer

            viewer = Viewer(self._view, worlds, options.instruction, self._advise)
            running.append(viewer.close)
            url = viewer.open()
            loop.watchers.append(viewer.watch)
        if self._job.progress and (self._view is None or self._view.backend == "http"):
            progress = Progress(loop.total)
            running.append(progress.close)
            loop.watchers.append(lambda loop: progress.show(loop.finished))
        if options.hooks is not None:
            context = RunContext(
                env=worlds.name,
                observation_space=worlds.observation_space,
                action_space=worlds.action_space,
                agents=worlds.agents,
                roles=tuple(dict.fromkeys(role for roles in worlds.seen for role in roles)),
                frame_sources=worlds.frame_sources(),
                num_envs=worlds.count,
                episodes=loop.total,
                view_url=url,
                read=worlds.read,
            )
            options.hooks.on_run_start(context)
        loop.play()

    def _result(self, seconds: float) -> RunResult:
        loop = self._loop
        return RunResult(
            columns=loop.columns(),
            env=loop.worlds.name,
            agents=loop.worlds.agents,
            requested=loop.total,
            workflow_edition=self._edition.name,
            execution_horizon=self._horizon,
            prefetch_lead=self._options.prefetch_lead,
            max_episode_steps=loop.step_cap,
            instruction=self._options.instruction,
            duration_s=seconds,
            telemetry=self.telemetry.timings(),
            advisories=tuple(self._advisories),
        )
