"""Any environment as a batch of worlds that the runner starts, steps and halts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike, NDArray

from operant._utils.copying import isolated_copy
from operant._utils.trees import tree_map
from operant._utils.validation import INT64_MAX, Instance, OrNone
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import emulated_backend_of
from operant.engine import StepError
from operant.engine.internal import find_field, has_hook, layout_of, member_of, scheduler_of
from operant.evaluation._inference.batches import Rows
from operant.evaluation._inference.feedback import EmulatedInfos, Feedback, Info, NativeInfos
from operant.evaluation._inference.slices import NamedSlices, RoleReader
from operant.evaluation._options import checked
from operant.evaluation.spec import Tags
from operant.vector import MultiAgentVectorEnv, VectorEnv
from operant.vector.internal import backend_of

Mask = NDArray[np.bool_]
SpacePair = tuple[Space[Any], Space[Any]]  # one world's observation space and action space

_TAGS = OrNone(Instance(Tags, wanted="Tags, or a dict of them by agent"))


class Step(NamedTuple):
    """A batch step. The lists have an entry for each agent."""

    observations: list[Any]
    rewards: list[NDArray[Any]]
    terminated: Mask
    truncated: Mask
    info: dict[str, Any]


def _outcome(value: Any) -> int:
    number = np.asarray(value if isinstance(value, int | float | np.generic | np.ndarray) else None)
    return int(bool(number)) if number.size == 1 and number.dtype.kind in "biuf" and number == number else -1


def successes(info: Mapping[str, Any], keys: tuple[str, ...], rows: Rows) -> Any:
    """For each of these worlds, 1, 0 or -1 for unknown, from the first of ``keys`` that it reported."""
    found: Any = -1
    for key in reversed(keys):
        if key in info:
            values = info[key]
            if isinstance(values, Mapping):
                outcomes: Any = -1
            elif values.ndim == 1 and values.dtype.kind in "biuf":
                outcomes = np.where(np.isnan(values[rows]), -1, values[rows] != 0)
            else:
                outcomes = [_outcome(value) for value in values[rows]]
            found = np.where(info[f"_{key}"][rows], outcomes, found)
    return found


class Worlds:
    """What both kinds of vector environment share.

    Attributes
    ----------
    agents : tuple
        Empty for the single-agent interface.
    present : bool array, shape (agents, worlds)
        Who must act on the next step.
    """

    can_render: bool
    takes_trial: bool
    takes_turns = False
    success_from_returns: Callable[[NDArray[np.float64]], Mask] | None = None  # in place of the info

    def __init__(
        self, envs: VectorEnv | EmulatedVectorEnv, agents: Iterable[str], own_spaces: SpacePair, tags: object
    ) -> None:
        self.envs, self._backend = envs, backend_of(envs)
        self.name, self.count = self._backend.name, envs.num_envs
        self.agents: tuple[str, ...] = tuple(agents)
        self.present = np.ones((len(self.agents), self.count), bool)
        self.observation_space, self.action_space = own_spaces
        self.observation_spaces: list[Space[Any]] = self._split_agents(self.observation_space)
        self.action_spaces: list[Space[Any]] = self._split_agents(self.action_space)
        self.tagged = tags is not None
        self.observation_slices: list[NamedSlices] = []
        self.action_slices: list[NamedSlices] = []
        for index, space in enumerate(self.observation_spaces):
            own = tags.get(self.agents[index]) if self.agents and isinstance(tags, Mapping) else tags
            own = checked(own, "the environment's tags", _TAGS) or Tags()
            fields = self._field_cells(index, space)
            self.observation_slices.append(NamedSlices("observation", space, fields, own.observation))
            self.action_slices.append(NamedSlices("action", self.action_spaces[index], {}, own.action))
        self.read = RoleReader(self.agents, self.observation_slices).read
        self._seeds = np.zeros(self.count, np.uint64)
        self._started = self._keeps_infos = False
        self._latest: list[Any] = []  # the present observations, by agent

    def _split_agents(self, values: Any) -> list[Any]:
        return [values[agent] for agent in self.agents] if self.agents else [values]

    def join_agents(self, values: list[Any]) -> Any:
        """One value for each agent, as the user sees them."""
        return dict(zip(self.agents, values, strict=True)) if self.agents else values[0]

    def _field_cells(self, index: int, space: Space[Any]) -> dict[str, NDArray[np.intp]]:
        return {}

    def _observations(self, observations: Any) -> list[Any]:
        """By agent, in memory that the environment will not write again."""
        return self._split_agents(observations if self._backend.copy else tree_map(np.copy, observations))

    def _trial_options(self, rows: Rows, trials: NDArray[np.int64]) -> object:
        raise NotImplementedError

    def render(self, world: int) -> ArrayLike:
        return self._backend.render([world])[0]

    def _original_error(self, error: StepError) -> BaseException:
        return error

    def _observed(self, info: dict[str, Any]) -> Mask | bool:
        """By agent and world, who has an observation to act on."""
        return np.arange(len(self.agents))[:, None] == info["to_play"] if self.takes_turns else True

    def _keep_info(self, info: Info, restarted: Mask | None) -> None:
        """Keep a step's info, or that of a reset of the ``restarted`` worlds."""

    def _infos(self, index: int, rows: Rows) -> NativeInfos | EmulatedInfos:
        raise NotImplementedError

    def feedback_reader(self, index: int) -> Callable[[Rows], Feedback]:
        """What gives an agent's present infos and masks in some worlds. They are kept only once this is called."""
        self._keeps_infos, space = True, self.action_spaces[index]
        return lambda rows: Feedback(self._infos(index, rows), self._latest[index], rows, space, self.takes_turns)

    def call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call something that moves the worlds. If one fails, the error names its episode."""
        try:
            return method(*arguments, **keywords)
        except StepError as error:
            failure = self._original_error(error)
            if len(error.worlds):
                seed = self._seeds.view(np.int64)[error.worlds[0]]
                failure.add_note(f"It happened in the episode with seed {seed}.")
        raise failure

    def start(self, rows: Rows, seeds: NDArray[np.int64], trials: NDArray[np.int64]) -> list[Any]:
        """Reset these worlds, and return the whole batch's observations."""
        chosen = np.zeros(self.count, bool)
        chosen[rows], self._seeds[rows] = True, seeds.view(np.uint64)
        options = self._trial_options(rows, trials) if self.takes_trial else None
        if self._started:
            observations, info = self.call(self._backend.reset, chosen, self._seeds, options)
        else:
            self._seeds[~chosen] = self._seeds[0]  # the first reset must cover all, and this seed is known to be wanted
            observations, info = self.call(self.envs.reset, seed=self._seeds, options=options)
            self._started = True
            if len(rows) < self.count:
                self.envs.halt_envs(~chosen)
        if self.agents:
            self.present = np.where(chosen, self._observed(info), self.present)
        if self._keeps_infos:
            self._keep_info(info, chosen)
        self._latest = self._observations(observations)
        return self._latest

    def halt(self, rows: Rows) -> None:
        chosen = np.zeros(self.count, bool)
        chosen[rows] = True
        self.envs.halt_envs(chosen)

    def step(self, actions: list[Any]) -> Step:
        outputs = self.call(self.envs.step_no_reset, self.join_agents(actions))
        observations, rewards, terminated, truncated, info = outputs
        if self.agents:
            terminated, truncated = np.array(self._split_agents(terminated)), np.array(self._split_agents(truncated))
            left = terminated | truncated
            self.present = ~left & self._observed(info)
            terminated, truncated = terminated.all(axis=0), left.all(axis=0) & truncated.any(axis=0)
        if self._keeps_infos:
            self._keep_info(info, None)
        self._latest = self._observations(observations)
        return Step(self._latest, self._split_agents(rewards), terminated, truncated, info)

    def frame_sources(self) -> tuple[str, ...]:
        sources = ["render"] if self.can_render else []
        sources += [role for slices in self.observation_slices for role, part in slices.items() if part.is_image]
        return tuple(dict.fromkeys(sources))


def _without_observation(tags: object) -> object:
    """A kernel's tags do not describe what its wrappers make of its observation."""
    return replace(tags, observation={}) if isinstance(tags, Tags) else tags


class NativeWorlds(Worlds):
    def __init__(self, envs: VectorEnv) -> None:
        backend_of(envs).check_open()
        kernel = envs.engine.kernel
        self._scheduler, self._layout = scheduler_of(envs.engine), (layout := layout_of(kernel))
        self.wrapping = layout.wrapping
        self.limit: int = envs.engine.max_episode_steps or INT64_MAX // 2
        for field in layout.of_kind("parameter"):
            if field.name not in layout.wrapping.drawn and (field.view != field.view[:1]).any():
                raise ValueError(
                    f"the worlds of env differ in {field.name}, so an episode's result would depend on which world "
                    "was free. Evaluate each setting in a run of its own, or draw it with wrappers.Randomize."
                )
        agents = envs.agents if isinstance(envs, MultiAgentVectorEnv) else ()
        own_spaces = envs.single_observation_space, envs.single_action_space
        tags = member_of(kernel, "tags")
        if layout.wrapping.changes_observations:
            tags = tree_map(_without_observation, tags)
        super().__init__(envs, agents, own_spaces, tags)
        self.can_render, self.takes_turns = has_hook(kernel, "render"), layout.turns is not None
        self.success_from_returns = getattr(kernel, "success_from_returns", None)
        self.takes_trial = any(field.name == "trial_index" for field in layout.of_kind("option"))
        by_agent = {field.name for field in layout.of_kind("info") if field.by_agent and agents}
        self._kept = NativeInfos({}, {}, None, by_agent, 0)

    def _keep_info(self, info: Info, restarted: Mask | None) -> None:
        info = info if self._backend.copy else isolated_copy(info)
        step, reset = (info, {}) if restarted is None else (self._kept.step, info)
        self._kept = NativeInfos(step, reset, restarted, self._kept.by_agent, 0)

    def _infos(self, index: int, rows: Rows) -> NativeInfos:
        return self._kept._replace(agent=index) if index else self._kept

    def episodes_so_far(self) -> tuple[Step, NDArray[np.int64]]:
        """Each world's episode as one step, whose reward is the return, and its length. Some arrays are views."""
        internals, lengths = self._layout.internals, self._scheduler.ticks()
        info: dict[str, Any] = {}
        for field in self._layout.reported():
            info[field.name] = field.view != 0 if field.is_flag else field.view
            info[f"_{field.name}"] = np.ones(self.count, bool)
        returns = list(internals["episode_return"].view.T)
        return Step([], returns, internals["terminated"].view != 0, self._scheduler.truncated(), info), lengths

    def _field_cells(self, index: int, space: Space[Any]) -> dict[str, NDArray[np.intp]]:
        """Where each observed field lies, as long as the observation is just those fields, joined."""
        layout = self._layout
        tree = layout.observations[layout.agents[index]]
        if not tree.is_box or layout.wrapping.changes_observations:
            return {}
        entries = tree.root.spec
        fields = [find_field(layout.fields, entry.field) for entry in entries]
        if not isinstance(space, spaces.Box) or sum(field.size for field in fields) != math.prod(space.shape):
            return {}
        if any(entry.region is not None or entry.pool is not None for entry in entries):
            return {}
        cells = np.split(np.arange(math.prod(space.shape)), np.cumsum([field.size for field in fields])[:-1])
        return {field.name: own.reshape(field.shape) for field, own in zip(fields, cells, strict=True)}

    def _trial_options(self, rows: Rows, trials: NDArray[np.int64]) -> object:
        every = np.full(self.count, trials[0])
        every[rows] = trials
        return {"trial_index": every}


def _has_mask_method(env: Any) -> bool:
    """Whether it gives its masks as Stable-Baselines3's maskable models ask for them."""
    try:
        return callable(env.get_wrapper_attr("action_masks"))
    except AttributeError:
        return False


def _ask_for_mask(env: Any) -> Any:
    return isolated_copy(env.get_wrapper_attr("action_masks")())


class EmulatedWorlds(Worlds):
    """A model sees the environment's own spaces, and never the packed rows."""

    def __init__(self, envs: EmulatedVectorEnv) -> None:
        backend_of(envs).check_open()
        own_spaces = envs.unpacked_observation_space, envs.unpacked_action_space
        super().__init__(envs, envs.agents if envs.multi_agent else (), own_spaces, envs.metadata.get("tags"))
        self.can_render = envs.render_mode == "rgb_array"
        self.takes_trial = "trial_index" in envs.metadata.get("reset_options", ())
        is_packed = self.agents or not isinstance(self.observation_space, spaces.Box)
        self._unpack = envs.unpack if is_packed else None
        self._emulation, self._asks_for_masks = emulated_backend_of(envs), False

    def feedback_reader(self, index: int) -> Callable[[Rows], Feedback]:
        self._asks_for_masks = not self.agents and all(self._emulation.map(_has_mask_method))
        return super().feedback_reader(index)

    def _infos(self, index: int, rows: Rows) -> EmulatedInfos:
        asked = self._emulation.apply(_ask_for_mask, dict.fromkeys(rows.tolist(), ())) if self._asks_for_masks else {}
        return EmulatedInfos(dict(self._emulation.collector.latest_infos), self.agents[index : index + 1], asked)

    def _observations(self, observations: Any) -> list[Any]:
        if not self._backend.copy:
            observations = tree_map(np.copy, observations)
        return self._split_agents(observations if self._unpack is None else self._unpack(observations))

    def _original_error(self, error: StepError) -> BaseException:
        """What the environment itself raised."""
        original = error.__cause__ or error
        if original.__traceback__ is None:  # it came from a worker process, whose traceback is in the text
            original.add_note(str(error))
        return original

    def _observed(self, info: dict[str, Any]) -> Mask:
        return info["agent_mask"].T

    def _trial_options(self, rows: Rows, trials: NDArray[np.int64]) -> object:
        by_row = dict(zip(rows.tolist(), trials.tolist(), strict=True))
        return [{"trial_index": by_row.get(world, int(trials[0]))} for world in range(self.count)]
