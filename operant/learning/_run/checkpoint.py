"""All that it takes to continue a run, as one safetensors file. See docs/reference/formats.md#checkpoints."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from operant._utils.validation import Boolean, Constraint, Instance, Integer, OrNone, Real
from operant.engine import ConfigError
from operant.learning._files.tensor_file import Tensors, read_tensors, take_prefixed, unreadable, write_tensors
from operant.learning._ppo.roles import Roles
from operant.learning._run.history import History
from operant.learning._run.params import StoredParam
from operant.learning._settings import Settings, choose_settings

KIND, VERSION = "checkpoint", 2

_TEXT, _OBJECT = Instance(str), Instance(dict)
EXPERIMENT_FIELDS: dict[str, Constraint[Any]] = {
    "environment": _TEXT,
    "id": OrNone(_TEXT),
    "emulated": Boolean(),
    "spaces": _TEXT,
    "params": _OBJECT,
    "preset": Boolean(),
    "settings": _OBJECT,
}
_HEADER: dict[str, Constraint[Any]] = {
    **EXPERIMENT_FIELDS,
    "steps": Integer(0),
    "seconds": Real(0),
    "callback_due": Boolean(),
    "columns": Instance(list),
}


@dataclass(frozen=True)
class Problem:
    """What is trained on, and whether with its preset.

    Attributes
    ----------
    environment : str
        The id, or else the environment's own name.
    id : str or None
        Operant's full id, if the run began with one.
    spaces : str
        A digest of the agents and their spaces.
    """

    environment: str
    id: str | None
    emulated: bool
    spaces: str
    params: Mapping[str, StoredParam]
    preset: bool


@dataclass(frozen=True)
class Experiment(Problem):
    """What a run trains on, and how. It stays the same from the first update to the last."""

    settings: Settings
    roles: Roles

    def describe(self) -> dict[str, Any]:
        """Plain JSON data for people to read."""
        params = {name: param.shown for name, param in self.params.items()}
        described = {"environment": self.environment, "params": params, "settings": dict(self.settings)}
        return json.loads(json.dumps(described | self.roles.describe()))


@dataclass(frozen=True)
class Progress:
    """Where a run stands between two updates.

    Attributes
    ----------
    learner : dict of arrays
        From ``PPO.get_state``.
    worlds : dict
        The engine's snapshot, which is empty for a Python environment.
    callback_due : bool
        Whether the callback has yet to return from the last update.
    """

    steps: int
    seconds: float
    learner: Tensors
    worlds: dict[str, Any]
    callback_due: bool


@dataclass(frozen=True)
class Checkpoint:
    experiment: Experiment
    progress: Progress
    history: History

    @property
    def finished(self) -> bool:
        return self.progress.steps >= self.experiment.settings.steps and not self.progress.callback_due

    def write(self, path: Path) -> None:
        experiment, progress = self.experiment, self.progress
        opponents, roles = experiment.roles.contents()
        tensors = {
            **opponents,
            "history": self.history.table(),
            **{f"learner/{name}": values for name, values in progress.learner.items()},
            **{f"params/{name}": np.frombuffer(param.text, np.uint8) for name, param in experiment.params.items()},
            **_snapshot_tensors(progress.worlds),
        }
        header = {
            "environment": experiment.environment,
            "id": experiment.id,
            "emulated": experiment.emulated,
            "spaces": experiment.spaces,
            "params": {name: {"digest": own.digest, "shown": own.shown} for name, own in experiment.params.items()},
            "preset": experiment.preset,
            "settings": dict(experiment.settings),
            "roles": roles,
            "steps": progress.steps,
            "seconds": progress.seconds,
            "callback_due": progress.callback_due,
            "columns": self.history.names,
        }
        write_tensors(path, KIND, VERSION, tensors, header | {"sha256": checksum(tensors, header)})

    @staticmethod
    def read(path: Path) -> Checkpoint:
        tensors, header = read_tensors(path, KIND, VERSION)
        try:
            if header.pop("sha256", None) != checksum(tensors, header):
                raise ConfigError("it is damaged, since its contents do not match their checksum")
            return _parse(tensors, header)
        except ConfigError as cause:
            raise unreadable(path, KIND, cause) from None


def checksum(tensors: Tensors, header: Mapping[str, Any]) -> str:
    """A changed bit in a weight or a world would otherwise go unnoticed."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, values in sorted(tensors.items()):
        digest.update(json.dumps([name, values.dtype.name, values.shape]).encode())
        digest.update(values.tobytes())
    return digest.hexdigest()


def _parse(tensors: Tensors, header: dict[str, Any]) -> Checkpoint:
    fields = {name: wanted.check(header.get(name), name, ConfigError) for name, wanted in _HEADER.items()}
    texts = take_prefixed(tensors, "params/")
    params = {name: _parse_param(name, stored, texts) for name, stored in fields["params"].items()}
    settings = choose_settings(fields["settings"], None, emulated=fields["emulated"])
    # A run of version 1 goes on as it began, with no pool and no critic.
    roles = Roles.parse(tensors, header["roles"]) if "roles" in header else Roles(sides=[], has_critic=False)
    environment, env_id, emulated = fields["environment"], fields["id"], fields["emulated"]
    experiment = Experiment(environment, env_id, emulated, fields["spaces"], params, fields["preset"], settings, roles)
    learner, worlds = take_prefixed(tensors, "learner/"), _take_snapshot(tensors)
    history = _parse_history(fields["columns"], tensors.pop("history", None), fields["steps"])
    if tensors:
        raise ConfigError(f"it has the unknown entry {min(tensors)!r:.80}")
    progress = Progress(fields["steps"], fields["seconds"], learner, worlds, fields["callback_due"])
    return Checkpoint(experiment, progress, history)


def _parse_param(name: str, stored: object, texts: Tensors) -> StoredParam:
    fields = _OBJECT.check(stored, f"params[{name!r:.80}]", ConfigError)
    if name not in texts:
        raise ConfigError(f"it lacks the value of the argument {name!r:.80}")
    digest = _TEXT.check(fields.get("digest"), f"the digest of {name!r:.80}", ConfigError)
    return StoredParam(texts[name].tobytes(), digest, fields.get("shown"))


def _parse_history(names: list[Any], table: NDArray[Any] | None, steps: int) -> History:
    for name in names:
        _TEXT.check(name, "a column's name", ConfigError)
    if table is None or table.dtype != np.float64 or table.shape[1:] != (len(set(names)),):
        raise ConfigError(f"its history must be a float64 table with {len(names)} different columns")
    history = History(tuple(names), table)
    if (history.last().get("steps") if len(history) else 0) != steps:
        raise ConfigError(f"its history must end at step {steps:,}, but does not")
    return history


def _snapshot_tensors(snapshot: Mapping[str, Any]) -> Tensors:
    """safetensors has no type for text, so a string, or bytes for each world, becomes uint8."""
    tensors: Tensors = {}
    for name, value in snapshot.items():
        if isinstance(value, str):
            tensors[f"worlds/text/{name}"] = np.frombuffer(value.encode(errors="replace"), np.uint8)
        elif (values := np.asarray(value)).dtype.kind == "S":
            tensors[f"worlds/bytes/{name}"] = values.view(np.uint8).reshape(len(values), values.itemsize)
        else:
            tensors[f"worlds/numbers/{name}"] = values
    return tensors


def _take_snapshot(tensors: Tensors) -> dict[str, Any]:
    """The engine checks what this gives."""
    snapshot: dict[str, Any] = take_prefixed(tensors, "worlds/numbers/")
    for name, values in take_prefixed(tensors, "worlds/text/").items():
        snapshot[name] = values.tobytes().decode(errors="replace")
    for name, values in take_prefixed(tensors, "worlds/bytes/").items():
        if values.dtype != np.uint8 or values.ndim != 2 or not values.size:
            raise ConfigError(f"its {name!r:.80} must be a row of bytes for each world")
        snapshot[name] = values.view(f"S{values.shape[1]}")[:, 0]
    return snapshot
