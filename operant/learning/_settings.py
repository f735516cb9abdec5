"""The settings of training: their defaults, their limits, and the presets of registered tasks."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from operant._utils.validation import Boolean, Constraint, Integer, OrNone, Real, check_fields, must_be, unknown
from operant.engine import ConfigError
from operant.learning._model.architecture import ACTIVATION, Widths
from operant.learning._model.treatment import Categorical, CategoricalChoice

_MAX_SEQUENCE = 4096  # every step's activations are kept for the backward pass


def _setting(default: Any, constraint: Constraint[Any], text: str) -> Any:
    return dataclasses.field(default=default, metadata={"constraint": constraint, "help": text})


@dataclass(frozen=True)
class Settings(Mapping[str, Any]):
    """How ``train`` trains. It can be read as a dict too, so ``train(env, **result.settings)`` repeats a run."""

    steps: int = _setting(
        4_000_000,
        Integer(1, 2**53),
        "steps of all agents together, rounded up to whole rollouts; the default is less for large observations",
    )
    seed: int = _setting(0, Integer(0), "the seed of the worlds, the initial weights and the minibatches")
    num_envs: int = _setting(256, Integer(1, 2**31 - 1), "worlds that are played at once")
    horizon: int = _setting(64, Integer(1, 2**31 - 1), "steps of each world between updates")
    minibatch: int = _setting(1024, Integer(1, 2**31 - 1), "the most transitions in one step of the optimizer")
    epochs: int = _setting(1, Integer(1, 10_000), "passes over each rollout")
    hidden: tuple[int, ...] = _setting((64, 64), Widths(), "the width of each hidden layer")
    activation: str = _setting("relu", ACTIVATION, "relu or tanh")
    learning_rate: float = _setting(0.005, Real(0, 1e30), "Adam's rate at the start; it falls linearly to zero")
    gamma: float = _setting(0.99, Real(0, 1), "the discount, below 1")
    gae_lambda: float = _setting(0.95, Real(0, 1), "the lambda of generalized advantage estimation, from 0 to 1")
    clip: float = _setting(0.25, Real(0, 1e30), "PPO's clipping range for the probability ratio")
    entropy: float = _setting(0.02, Real(0, 1e30), "the entropy bonus's weight at the start; it falls to zero too")
    value_weight: float = _setting(1.5, Real(0, 1e30), "the weight of the value loss")
    exploration: float = _setting(0.0, Real(0, 1e30), "the weight of a bonus for rare observations; it ends halfway")
    self_play: bool | None = _setting(
        None, OrNone(Boolean()), "also play past policies and random moves; by default, in competitive games"
    )
    pool: int = _setting(8, Integer(0, 1024), "the past policies that self-play keeps, taken evenly over the run")
    global_critic: bool | None = _setting(
        None, OrNone(Boolean()), "estimate values from the global state; by default, in games that declare one"
    )
    memory: bool = _setting(False, Boolean(), "a recurrent layer, for a task in which the past matters")
    categorical: Categorical = _setting(  # noqa: RUF009 (it is a field)
        None,
        CategoricalChoice(),
        "embed all integer inputs, or none; by default, those that are seen to take few values",
    )

    def __post_init__(self) -> None:
        check_fields(
            self, {field.name: field.metadata["constraint"] for field in dataclasses.fields(self)}, ConfigError
        )
        if self.gamma == 1:
            raise ConfigError(must_be("gamma", "at least 0 and below 1", self.gamma))
        if self.memory and self.horizon > _MAX_SEQUENCE:
            raise ConfigError(must_be("horizon", f"at most {_MAX_SEQUENCE:,} with memory", self.horizon))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """An older pickle lacks the newer settings."""
        vars(self).update({field.name: field.default for field in dataclasses.fields(self)}, **state)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    __eq__ = Mapping.__eq__

    def __hash__(self) -> int:
        return hash(tuple(frozenset(value.items()) if isinstance(value, dict) else value for value in self.values()))


# A Python environment's steps cost far more than learning from them, so it gets fewer and uses each more.
_EMULATED = {"steps": 200_000, "num_envs": 32, "horizon": 32, "minibatch": 256, "epochs": 6, "learning_rate": 0.002}
_TURNS = {"entropy": 0.3}  # with less, the players settle on a few lines, and never learn the rest of the game


@functools.cache
def _presets() -> dict[str, dict[str, Any]]:
    import tomllib

    return tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))


def _preset_of(env_id: str) -> dict[str, Any]:
    """Every table whose name matches, each over those before it."""
    tables = [table for pattern, table in _presets().items() if fnmatchcase(env_id, pattern)]
    return {name: value for table in tables for name, value in table.items()}


def default_steps(inputs: int) -> int:
    """Fewer for large observations, so that a first run takes seconds. The other layers cost as much as 70 inputs."""
    return max(500_000, min(Settings.steps, round(600_000_000 // (inputs + 70), -5)))


def choose_settings(
    given: Mapping[str, Any], env_id: str | None, *, emulated: bool, inputs: int = 0, turns: bool = False
) -> Settings:
    """The defaults, then the preset for this full id if there is one, and then what was given.

    Once the worlds are built, ``inputs`` is the number of values in an observation, and ``turns`` whether agents
    take turns.
    """
    names = [field.name for field in dataclasses.fields(Settings)]
    for name in given:
        if name not in names:
            raise ConfigError(f"{unknown('setting', name, names)} The environment's arguments go in params.")
    preset = {} if env_id is None else _preset_of(env_id)
    defaults = _EMULATED if emulated else {"steps": default_steps(inputs)}
    return Settings(**{**defaults, **(_TURNS if turns else {}), **preset, **given})
