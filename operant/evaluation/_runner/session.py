"""One run in this process: checks everything, plays, and puts everything away whatever happens."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from operant._utils.callers import warn
from operant.adapters.internal import is_native, registered_name, resolve
from operant.evaluation._hooks import RunCancelled, RunContext, RunHooks, overridden
from operant.evaluation._inference.action_queue import (
    ActionQueue,
    ActorQueue,
    ChunkQueue,
    PlannerQueue,
    PolicyQueue,
    Prefetcher,
    PrefetchQueue,
)
from operant.evaluation._inference.adapter import SpecAdapter, check_inputs
from operant.evaluation._inference.bound import bind, kernel_policy, planner_of, refuse_emulated
from operant.evaluation._inference.context import AgentSlot, ContextSource
from operant.evaluation._inference.memory import forget
from operant.evaluation._inference.model import BaseModel, bare_policy, end_callback
from operant.evaluation._inference.predictor import Predictor
from operant.evaluation._inference.sb3 import Sb3Predict
from operant.evaluation._options import RunOptions, View, as_view
from operant.evaluation._result.result import RunResult
from operant.evaluation._result.telemetry import Telemetry
from operant.evaluation._rollout.ahead import AheadLoop
from operant.evaluation._rollout.loop import Cancelled, EpisodeLoop
from operant.evaluation._rollout.sources import BatchRequest, Cleanup, is_built, open_worlds
from operant.evaluation._rollout.worlds import NativeWorlds, Worlds
from operant.evaluation._runner.agent_models import AgentModels
from operant.evaluation._runner.provenance import provenance
from operant.evaluation._viewer.progress import ProgressBar
from operant.evaluation._workflow import choose_rules
from operant.evaluation.spec import ModelSpec
from operant.learning import Policy
from operant.learning.internal import BoundPolicy, make_player
from operant.vector.internal import engine_of

_ONE_AT_A_TIME = (
    "the model keeps an episode's memory in its own attributes, so it plays one episode at a time. "
    "To play a whole batch, keep that memory in context.state and remove the model's reset."
)


@dataclass(frozen=True)
class RunArguments:
    """The arguments of ``run``."""

    model: Any
    env: Any
    options: RunOptions
    num_envs: int | None = None
    threads: int | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = False
    first: int = 0  # the index of a shard's first episode

    def close_env(self) -> None:
        """Close the caller's environment, if the options ask for that."""
        if self.options.close_env and is_built(self.env):
            self.env.close()


class FirstError:
    """The first error of a run. It is raised once all the cleanup has run."""

    def __init__(self) -> None:
        self.error: BaseException | None = None

    def attempt(self, *calls: Callable[[], object]) -> None:
        for call in calls:
            try:
                call()
            except BaseException as error:
                if self.error is None:
                    self.error = error

    def return_or_raise(self, result: RunResult) -> RunResult:
        error, self.error = self.error, None
        if error is None:
            return result
        if isinstance(error, Cancelled):
            raise RunCancelled(result)
        with contextlib.suppress(AttributeError, TypeError):
            error.partial_result = result  # type: ignore[attr-defined]
        raise error


def emit_warning(advisory: str) -> None:
    if advisory.startswith("trial_index_base"):  # it still sets the seeds, so this is for the log alone
        logging.getLogger("operant").warning(advisory)
        return
    warn(advisory, skipped=("operant.evaluation", "contextlib"))


class Advisories(list[str]):
    """A run's warnings, each given once. Kept apart from the session, since a cycle would hold on to its arrays."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit

    def add(self, advisory: str) -> None:
        if advisory not in self:
            self.append(advisory)
            self._emit(advisory)


class Session:
    """Making one checks the arguments, and resets nothing. ``play`` may then be called once."""

    def __init__(self, arguments: RunArguments, emit: Callable[[str], None] = emit_warning) -> None:
        self._arguments, self._options = arguments, arguments.options
        self.telemetry = Telemetry()
        self._advisories = Advisories(emit)
        self._warn = self._advisories.add
        self._built: list[Cleanup] = []  # how to close what the run has made, oldest first
        try:
            self._prepare()
        except BaseException:
            FirstError().attempt(*reversed(self._built))
            raise

    def _prepare(self) -> None:
        arguments, options = self._arguments, self._options
        self._players = players = AgentModels(arguments.model, self._built)
        self._rules = choose_rules(options.workflow_edition, [model.workflow_edition for model in players.models])
        check_inputs(players.models, options)
        self._view = as_view(options.view)
        frames = self._view is not None and self._view.source == "render"
        policy = None if players.by_agent else bare_policy(players.models[0])
        plans = bool(players.planners)
        request = BatchRequest(
            episodes=options._count,
            by_agent=players.by_agent,
            num_envs=arguments.num_envs,
            threads=arguments.threads,
            params=arguments.params,
            frames=frames,
            policy=policy,
            one_at_a_time=players.one_at_a_time,
            plans=plans,
        )
        # Saved scores of toy-text ids are of Gymnasium's tasks, in which a seed gives another episode than in ours.
        self.env = resolve(arguments.env, prefer_gymnasium=policy is None and not plans)
        our_id = registered_name(arguments.env)
        if plans:
            refuse_emulated(self.env, players.planners[0])
        worlds = open_worlds(self.env, request, self._built)
        if plans:  # a function has now made it
            refuse_emulated(worlds.envs, players.planners[0])
        if our_id and not isinstance(worlds, NativeWorlds):
            self._warn(
                f"{arguments.env} is Gymnasium's here, so that a seed gives the same episode as in Gymnasium. "
                f"{our_id} is Operant's: it has the same rules and is far faster, but a seed gives another episode."
            )
        if isinstance(worlds, NativeWorlds):
            self._built.append(worlds.wrapping.start_scoring())
            if worlds.wrapping.lacks_statistics:
                self._warn(
                    "a run freezes Normalize, which has no statistics, so the model sees raw observations. "
                    "If it was trained on normalized ones, pass "
                    "Normalize(env, statistics=operant.wrappers.get_statistics(envs))."
                )
        given = players.given_for(worlds.agents)
        if self._view and not frames and self._view.source not in worlds.frame_sources():
            raise ValueError(f"view.source must be one of {worlds.frame_sources()}, but is {self._view.source!r:.80}")

        self._provenance = provenance(worlds.envs, self.env, our_id, arguments.params, given)
        worlds.name = self._provenance["env"]

        playing = players.assign(given, self._warn)
        self._loop = loop = self._new_loop(worlds, playing)
        loop.end_callbacks = [callback for model in players.models if (callback := end_callback(model))]
        if players.one_at_a_time:
            loop.width = 1
            if arguments.num_envs != 1:  # the score is right, so this is a note and no warning
                self._advisories.append(_ONE_AT_A_TIME)
        loop.prefetcher = Prefetcher(self.telemetry["wait"]) if options.prefetch_lead else None
        self._horizon = 1
        for index, (agent, model) in enumerate(zip(given, playing, strict=True)):
            slot = AgentSlot(agent, index, worlds.action_spaces[index], self._rules)
            loop.queues.append(self._action_queue(model, slot))
        self._warn_of_unused(worlds)

    def _warn_of_unused(self, worlds: Worlds) -> None:
        """Settings that are valid, but can have no effect in this run."""
        if self._options.trial_index_base and not worlds.takes_trial:
            self._warn(
                "trial_index_base is not 0, but the environment is not told its trial number, "
                "since it has no reset option trial_index"
            )
        if self._arguments.threads and isinstance(worlds, NativeWorlds) and not is_native(self.env):
            self._warn("threads has no effect on a batch that the function env makes. Pass it to operant.make there.")
        if (view := self._view) is None:
            return
        for name in "port", "format", "quality":
            is_set = getattr(view, name) != getattr(View, name)
            if is_set and view.backend == "terminal":
                self._warn(f"view.{name} has no effect, since only the http backend uses it")
            elif is_set and name == "quality" and view.format == "png":
                self._warn("view.quality has no effect, since only a JPEG has one")

    def _new_loop(self, worlds: Worlds, models: list[BaseModel]) -> EpisodeLoop:
        """``models`` has one for each agent."""
        common = self._options, self._rules, self.telemetry, self._arguments.first
        if not isinstance(worlds, NativeWorlds) or self._needs_each_step(models):
            return EpisodeLoop(worlds, *common)
        policies: list[Any] = [bare_policy(model) for model in models]
        by_agent = dict(zip(worlds.agents, policies, strict=True)) if worlds.agents else policies[0]
        return AheadLoop(worlds, *common, make_player(worlds.envs, by_agent))

    def _needs_each_step(self, models: list[BaseModel]) -> bool:
        """Whether any Python has to run between one step and the next."""
        options = self._options
        if self._view is not None or options.max_episode is not None:
            return True
        events = "on_episode_start", "on_step", "on_episode_end"
        if options.hooks is not None and any(overridden(options.hooks, RunHooks, event) for event in events):
            return True
        policies = [bare_policy(model) for model in models]
        is_compiled = all(policy is not None and not overridden(policy, Policy, "__call__") for policy in policies)
        return not is_compiled or any(map(end_callback, models))

    def _action_queue(self, model: BaseModel, slot: AgentSlot) -> ActionQueue:
        loop, worlds, options = self._loop, self._loop.worlds, self._options
        slices = worlds.observation_slices[slot.index], worlds.action_slices[slot.index]
        policy, scripted, planner = bare_policy(model), kernel_policy(model), planner_of(model)
        # One of these is checked against the worlds, so it needs no spec.
        is_bound = policy is not None or scripted is not None or planner is not None
        adapter = SpecAdapter(model, *slices, worlds.tagged and not is_bound, options.instruction)
        latency, lead = self.telemetry["predict"], options.prefetch_lead
        predictor = Predictor(model, adapter, slot.action_space, options.execution_horizon, latency, self._warn)
        horizon = predictor.horizon
        self._horizon = max(self._horizon, horizon)
        if worlds.takes_turns and (horizon > 1 or lead):
            raise ValueError(
                f"the agents of {worlds.name} take turns, so a model must see each reply before it moves again. "
                "Leave execution_horizon at 1 and prefetch_lead at 0."
            )
        method = predictor.method
        if planner is not None and lead:
            raise ValueError(f"prefetch_lead is {lead}, but must be 0 for a planner, which reads the present worlds")
        if is_bound and lead:
            kind = "Policy" if scripted is None else "policy that reads the kernel"
            raise ValueError(f"prefetch_lead is {lead}, but must be 0 for a {kind}, which predicts no action chunks")
        is_told = not is_bound and (method.takes_context or method.feedback)
        feedback = worlds.feedback_reader(slot.index) if is_told else None
        contexts = ContextSource(slot, loop.episode, loop.seed, feedback, method.takes_context and policy is None)
        if policy is not None:
            return PolicyQueue(predictor, contexts, BoundPolicy(worlds.envs, slot.index, policy), latency)
        if scripted is not None:
            return ActorQueue(predictor, contexts, bind(scripted, worlds.envs, slot.agent), latency)
        if planner is not None:
            from operant.planning.internal import EpisodePlayer

            engine = engine_of(worlds.envs, type(planner).__name__, needs_reset=False)
            player = EpisodePlayer(planner, engine, slot.index, self._arguments.threads)
            return PlannerQueue(predictor, contexts, player, loop.seed, latency)
        if isinstance(method.function, Sb3Predict) and not isinstance(model.spec, ModelSpec):
            method.function.fit(worlds.observation_spaces, worlds.action_spaces, slot.index)
        if loop.prefetcher is None:
            return (ChunkQueue if horizon > 1 else ActionQueue)(predictor, contexts)
        if lead >= horizon:
            self._warn(
                f"prefetch_lead is {lead}, which is not below the execution_horizon of {horizon}, so each chunk after "
                "the first is predicted from an observation that is a whole chunk old"
            )
        return PrefetchQueue(predictor, contexts, lead, loop.prefetcher)

    def play(self) -> RunResult:
        loop, errors = self._loop, FirstError()
        began = time.perf_counter()
        running: list[Cleanup] = [loop.prefetcher.close] if loop.prefetcher else []
        try:
            errors.attempt(lambda: self._play(running))
            errors.attempt(*running)
            errors.attempt(*loop.pending_end_callbacks())
            result = self._result(time.perf_counter() - began)
            errors.attempt(lambda: loop.hooks.on_run_end(result))
        finally:
            errors.attempt(*reversed(self._built))
            errors.attempt(self._arguments.close_env)
        return errors.return_or_raise(result)

    def _play(self, running: list[Cleanup]) -> None:
        loop, worlds, options = self._loop, self._loop.worlds, self._options
        url = None
        if self._view is not None and loop.total:
            from operant.evaluation._viewer.viewer import Viewer

            viewer = Viewer(self._view, worlds, options.instruction, self._warn)
            running.append(viewer.close)
            url = viewer.open()
            loop.watchers.append(viewer.watch)
        if self._arguments.progress and (self._view is None or self._view.backend == "http"):
            progress = ProgressBar(loop.total)
            running.append(progress.close)
            loop.watchers.append(lambda loop: progress.show(loop.finished))
        if options.hooks is not None:
            context = RunContext(
                env=worlds.name,
                observation_space=worlds.observation_space,
                action_space=worlds.action_space,
                agents=worlds.agents,
                roles=tuple(dict.fromkeys(role for slices in worlds.observation_slices for role in slices)),
                frame_sources=worlds.frame_sources(),
                num_envs=worlds.count,
                episodes=loop.total,
                view_url=url,
                read=worlds.read,
            )
            options.hooks.on_run_start(context)
        if self._arguments.first and self._players.one_at_a_time:  # in one process, an episode would have just ended
            for model in self._players.models:
                forget(model)
        loop.play()

    def _result(self, seconds: float) -> RunResult:
        loop = self._loop
        return RunResult(
            columns=loop.columns(),
            info_columns=loop.final_infos(),
            **self._provenance,
            agents=loop.worlds.agents,
            requested=loop.total,
            workflow_edition=self._rules.name,
            execution_horizon=self._horizon,
            prefetch_lead=self._options.prefetch_lead,
            max_episode_steps=loop.step_cap,
            instruction=self._options.instruction,
            duration_s=seconds,
            telemetry=self.telemetry.timings(),
            advisories=tuple(self._advisories),
        )
