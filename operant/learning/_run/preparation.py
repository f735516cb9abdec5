"""Checks what ``train`` is given, and builds a new run or restores an earlier one."""

from __future__ import annotations

import contextlib
import math
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space

from operant._utils.callers import warn
from operant._utils.files import FilePath
from operant._utils.fingerprint import fingerprint
from operant._utils.machine import MAX_THREADS
from operant._utils.spaces import flat_bounds, space_tree
from operant._utils.trees import tree_map
from operant._utils.validation import Boolean, Instance, Integer, OrNone, must_be
from operant.adapters import EmulatedVectorEnv
from operant.adapters.internal import Batch, ObservationPacking, is_native, registered_name, resolve
from operant.engine import ArgumentError, ConfigError
from operant.engine.internal import building_with, layout_of, scheduler_of, whole_game
from operant.learning._playing.player import agents_of, spaces_of, takes_turns
from operant.learning._ppo.algorithm import PPO
from operant.learning._ppo.roles import Roles
from operant.learning._run.checkpoint import Experiment
from operant.learning._run.environments import fixed_size, is_batch, is_emulated, open_batch, wrapping_of
from operant.learning._run.folder import TENSORBOARD, check_resumable, check_unused, created, locked, read_run
from operant.learning._run.params import StoredParam, resumed_params
from operant.learning._run.role_arguments import asked_roles
from operant.learning._run.tensorboard_log import TensorBoardLog, require_tensorboard
from operant.learning._run.trainer import Trainer
from operant.learning._settings import Settings, choose_settings
from operant.vector import VectorEnv
from operant.vector.internal import backend_of

_TILE_UNIT, _TILES = 64, 16  # the worlds that a network takes at once, and the tiles to aim for
_MAY_DIFFER = "The result may differ from that of an unbroken run."


@dataclass(frozen=True)
class TrainRequest:
    """The arguments of ``train``. ``settings`` holds those that were given."""

    env: Any
    settings: Mapping[str, Any]
    params: Mapping[str, Any] | None
    threads: int | None
    output: FilePath | None
    resume: FilePath | None
    preset: bool | None
    tensorboard: bool
    policies: Mapping[Any, str | int] | None = None
    opponents: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        wanted = "a dict of the environment's arguments"
        OrNone(Instance(Mapping, wanted=wanted)).check(self.params, "params", ConfigError)
        for name in self.params or ():
            Instance(str, wanted="a string").check(name, "a name in params", ConfigError)
        OrNone(Integer(1, MAX_THREADS)).check(self.threads, "threads", ConfigError)
        OrNone(Boolean()).check(self.preset, "preset", ConfigError)
        for name, path in ("output", self.output), ("resume", self.resume):
            if path is not None and not (isinstance(path, str | os.PathLike) and _is_text(os.fspath(path))):
                raise ConfigError(must_be(name, "the path of a folder", path))
        if Boolean().check(self.tensorboard, "tensorboard", ConfigError):
            if self.output is None and self.resume is None:
                raise ConfigError("tensorboard is True, but there is no output folder for its log")
            require_tensorboard()

    def given_settings(self) -> dict[str, Any]:
        """With the number of worlds, where the environment fixes it."""
        size = fixed_size(self.env)
        return dict(self.settings) if size is None else {"num_envs": size, **self.settings}


def _is_text(path: str | bytes) -> bool:
    return isinstance(path, str) and path != "" and "\0" not in path


@contextlib.contextmanager
def prepared(request: TrainRequest) -> Iterator[Trainer]:
    """A trainer that is ready to run. Its folder, and any worlds that were built for it, are held until the end."""
    source = None if request.resume is None else Path(request.resume)
    folder = source if request.output is None else Path(request.output)
    with contextlib.ExitStack() as stack:
        if source is not None:
            check_resumable(source)
        in_place = _lock_folder(folder, source, stack)
        trainer = _begin(request, folder, stack) if source is None else _resume(request, source, folder, stack)
        if trainer.has_work or not in_place:
            trainer.save()  # so that a folder that cannot take the files is found out now
        if request.tensorboard and folder is not None:
            log = TensorBoardLog(folder / TENSORBOARD, trainer.history, trainer.ppo.steps)
            stack.callback(log.close)
            trainer.listeners.append(log.add)
        yield trainer


def _lock_folder(folder: Path | None, source: Path | None, stack: contextlib.ExitStack) -> bool:
    """Hold the folder that is to be written. Returns whether it is the one that is resumed."""
    if folder is None:
        return False
    stack.enter_context(created(folder))
    stack.enter_context(locked(folder))
    if source is not None and folder.samefile(source):
        return True
    check_unused(folder)
    return False


def _open(
    request: TrainRequest, settings: Settings, roles: Roles, params: Mapping[str, Any], stack: contextlib.ExitStack
) -> Batch:
    env = request.env
    if (roles.names or roles.opponents or settings.self_play) and not is_batch(env) and is_native(resolve(env)):
        env = whole_game(resolve(env))  # an id may stand for one side's view of it
    envs = open_batch(env, settings.num_envs, params, request.threads)
    if envs is not request.env:
        stack.callback(envs.close)
        if not isinstance(envs, EmulatedVectorEnv):
            _shrink_tiles(envs)
    backend_of(envs).check_open()
    return envs


def _shrink_tiles(envs: VectorEnv) -> None:
    """A network costs far more than a step, so small tiles lose nothing, and let several threads play a small batch."""
    scheduler = scheduler_of(envs.engine)
    with scheduler:
        scheduler.shrink_tiles(_TILE_UNIT * max(1, envs.num_envs // (_TILE_UNIT * _TILES)))


def _name(env: object, envs: Batch) -> str:
    return (registered_name(env) or backend_of(envs).name).removeprefix("operant/")


def _spaces_digest(envs: Batch) -> str:
    def outline(space: Space[Any]) -> object:
        return space.shape, str(space.dtype), flat_bounds(space)

    trees = [(str(agent), [space_tree(space) for space in spaces_of(envs, agent)]) for agent in agents_of(envs)]
    return fingerprint([(agent, [tree_map(outline, tree) for tree in both]) for agent, both in trees])


def _begin(request: TrainRequest, folder: Path | None, stack: contextlib.ExitStack) -> Trainer:
    emulated, env_id, params = is_emulated(request.env), registered_name(request.env), request.params or {}
    preset = request.preset is None or bool(request.preset)
    choose = partial(choose_settings, request.given_settings(), env_id if preset else None, emulated=emulated)
    stored = {name: StoredParam.of(value) for name, value in params.items()}
    provisional = choose()  # the size of an observation is not known yet
    roles = asked_roles(request.policies, request.opponents)
    with building_with(provisional.seed):
        envs = _open(request, provisional, roles, params, stack)
    if envs is not request.env and isinstance(envs, VectorEnv):  # what it drew belongs to the run
        pinned = layout_of(envs.engine.kernel).pinned
        params = {**params, **pinned}
        stored |= {name: StoredParam.of(value) for name, value in pinned.items()}
    if envs is not request.env and wrapping_of(envs).lacks_statistics:
        _warn(
            "train standardizes observations itself, inside the policy, so it freezes Normalize. "
            "This one has no statistics, and changes nothing."
        )
    rows = [ObservationPacking(spaces_of(envs, agent)[0], "observation_space").flat for agent in agents_of(envs)]
    settings = choose(inputs=max(math.prod(row.shape) for row in rows), turns=takes_turns(envs))
    began = time.perf_counter()
    ppo = PPO(envs, settings, request.threads, roles)
    ppo.start()
    seconds = time.perf_counter() - began
    if not ppo.roles.sides and request.settings.get("pool", 0) not in (0, Settings.pool):
        raise ConfigError(f"pool is {settings.pool}, but this run has no self-play. Leave it out, or set self_play.")
    name, spaces = _name(request.env, envs), _spaces_digest(envs)
    experiment = Experiment(name, env_id, emulated, spaces, stored, preset, settings, ppo.roles)
    return Trainer(ppo, experiment, params, folder, None, seconds)


@contextlib.contextmanager
def _resume_errors(source: Path) -> Iterator[None]:
    try:
        yield
    except (ConfigError, ArgumentError) as cause:
        raise ConfigError(f"cannot resume {str(source)!r}: {cause}") from None


def _resume(request: TrainRequest, source: Path, folder: Path | None, stack: contextlib.ExitStack) -> Trainer:
    earlier = read_run(source)
    experiment, progress = earlier.experiment, earlier.progress
    with _resume_errors(source):
        if experiment.emulated and registered_name(request.env):  # it may have run on Gymnasium's task of that name
            request = replace(request, env=resolve(request.env, prefer_gymnasium=True))
        _check_kind(request.env, experiment)
        _check_settings(request, experiment)
        _check_roles(request, experiment.roles)
        params = request.params or {}
        if not is_batch(request.env):  # which has had its arguments
            params = resumed_params(experiment.params, params)
        envs = _open(request, experiment.settings, experiment.roles, params, stack)
        name = _name(request.env, envs)
        if experiment.emulated and name != experiment.environment:
            raise _other_environment(experiment, name)
        if _spaces_digest(envs) != experiment.spaces:
            raise _other_environment(experiment, f"{name}, whose agents or spaces differ")
        ppo = PPO(envs, experiment.settings, request.threads, experiment.roles, progress.learner)
        ppo.set_state(progress.learner)
        if ppo.steps != progress.steps:
            raise ConfigError(f"the checkpoint is of step {progress.steps:,}, but its learner of step {ppo.steps:,}")
        replaced = [] if isinstance(envs, EmulatedVectorEnv) else _restore_worlds(envs, progress.worlds)
    if replaced and envs is request.env:
        _warn(f"the checkpoint has other values of {replaced} than the batch had, and they replace the batch's")
    if progress.steps < experiment.settings.steps:
        if isinstance(envs, EmulatedVectorEnv):
            _warn(f"{name} is a Python environment, which cannot be saved, so its episodes restart. {_MAY_DIFFER}")
            ppo.restart_worlds()
        elif envs.engine.get_state()["code"] != progress.worlds["code"]:
            _warn(f"the code of {name} has changed since the checkpoint. {_MAY_DIFFER}")
    trainer = Trainer(ppo, experiment, params, folder, earlier, progress.seconds)
    trainer.has_other_parameters = bool(replaced)
    return trainer


def _restore_worlds(envs: VectorEnv, snapshot: dict[str, Any]) -> list[str]:
    """Returns the parameters whose values it changed."""
    engine = envs.engine
    layout = layout_of(engine.kernel)
    names = [field.name for field in layout.of_kind("parameter") if field.name not in layout.wrapping.drawn]
    before = {name: engine.field(name).copy() for name in names}
    engine.set_state(snapshot)
    return [name for name, values in before.items() if not np.array_equal(values, engine.field(name))]


def _warn(message: str) -> None:
    warn(message, skipped=("operant", "contextlib"))


def _other_environment(experiment: Experiment, given: str) -> ConfigError:
    return ConfigError(f"it was trained on {experiment.environment!r:.200}, but the environment is {given}")


def _check_kind(env: object, experiment: Experiment) -> None:
    """What can be told before anything is built. The engine compares kernels and their rules later."""
    env_id, emulated = registered_name(env), is_emulated(env)
    if env_id and experiment.id and env_id != experiment.id:
        raise _other_environment(experiment, env_id.removeprefix("operant/"))
    if emulated != experiment.emulated:
        now, then = ("Python", "native") if emulated else ("native", "Python")
        raise ConfigError(
            f"it was trained on the {then} environment {experiment.environment!r:.200}, but this is a {now} one"
        )


def _check_settings(request: TrainRequest, experiment: Experiment) -> None:
    given, stored = request.given_settings(), experiment.settings
    asked = choose_settings({**stored, **given}, None, emulated=experiment.emulated)
    for name in given:
        if asked[name] != stored[name]:
            raise _conflict(name, asked[name], stored[name])
    if request.preset is not None and request.preset != experiment.preset:
        raise ConfigError(f"preset is {request.preset}, which conflicts with the run's {experiment.preset}")


def _check_roles(request: TrainRequest, roles: Roles) -> None:
    asked, stored = asked_roles(request.policies, request.opponents).describe(), roles.describe()
    for name, given in ("policies", request.policies), ("opponents", request.opponents):
        if given is not None and asked.get(name) != stored.get(name):
            raise _conflict(name, asked.get(name, {}), stored.get(name, {}))


def _conflict(name: str, asked: object, stored: object) -> ConfigError:
    return ConfigError(
        f"{name} is {asked!r:.500}, which conflicts with the run's {stored!r:.500}. Leave it out, or start a new run."
    )
