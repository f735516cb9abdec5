"""The settings of training: their defaults, their limits, and the presets of registered tasks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from operant._utils.validation import Boolean, Constraint, Integer, OrNone, Real, check_fields, must_be, unknown
from operant.engine import ConfigError
from operant.learning._model.architecture import ACTIVATION, Widths
from operant.learning._model.treatment import Categorical, CategoricalChoice

_MAX_SEQUENCE = 4096  # every step's activations are kept for the backward pass


def _about(constraint: Constraint[Any], text: str) -> dict[str, Any]:
    """A setting's limits, and the help of its flag in ``operant train``."""
    return {"constraint": constraint, "help": text}


@dataclass(frozen=True)
class Settings(Mapping[str, Any]):
    """The hyperparameters of ``operant.train``.

    Pass any of them to ``train`` as a keyword, or to the ``operant train`` command as a flag. The values that a run
    used are in ``result.settings``, which is also a mapping, so ``train(env, **result.settings)`` repeats the run.

    ``train`` starts from the defaults below, then applies the task's preset, and then your values. A Python
    environment's steps cost far more than learning from them, so it takes fewer steps and uses each more often.

    | Setting | Default | For a Python environment |
    |---|---|---|
    | ``steps`` | 4,000,000 | 200,000 |
    | ``num_envs`` | 256 | 32 |
    | ``horizon`` | 64 | 32 |
    | ``minibatch`` | 1,024 | 256 |
    | ``epochs`` | 1 | 6 |
    | ``learning_rate`` | 0.005 | 0.002 |

    Parameters
    ----------
    steps : int, default 4_000_000
        The steps of all agents of all worlds together, rounded up to whole rollouts. So that a first run takes
        seconds, the default falls for observations of more than 80 values, down to 500,000 at about 1,000 values.
    seed : int, default 0
        The seed of the initial weights, the worlds, the actions and the minibatches.
    num_envs : int, default 256
        How many worlds are played at once.
    horizon : int, default 64
        The length of a rollout: how many steps each world takes between updates. With ``memory`` it is at most 4,096.
        Where agents take turns, it must be at least their number.
    minibatch : int, default 1024
        The most transitions in one step of the optimizer.
    epochs : int, default 1
        How many passes are made over each rollout.
    hidden : tuple of int, default (64, 64)
        The width of each hidden layer.
    activation : str, default "relu"
        The hidden layers' activation, ``"relu"`` or ``"tanh"``.
    learning_rate : float, default 0.005
        Adam's rate at the start. It falls linearly to zero over the run.
    gamma : float, default 0.99
        The discount factor, which must be below 1.
    gae_lambda : float, default 0.95
        The lambda of generalized advantage estimation, from 0 to 1. Higher values look further ahead.
    clip : float, default 0.25
        PPO's clipping range. The loss rewards moving the probability ratio at most this far from 1.
    entropy : float, default 0.02
        The weight of the entropy bonus at the start. It falls to zero with the learning rate. Where agents take turns
        the default is 0.3, because with less the players settle on a few lines of play.
    value_weight : float, default 1.5
        The weight of the value loss.
    exploration : float, default 0.0
        The weight of a [bonus for rare observations](#exploration), in units of reward.
    self_play : bool or None, default None
        Whether each side also plays against [its rivals' past policies and random moves](#self-play). ``None`` turns
        this on in competitive games.
    pool : int, default 8
        How many past policies self-play keeps, up to 1,024. They are taken evenly over the run. A run without
        self-play refuses any other value than the default and 0.
    global_critic : bool or None, default None
        Whether values come from a [centralized critic](#centralized-critic-mappo) that sees the global state.
        ``None`` turns this on in games that declare such a state.
    memory : bool, default False
        Whether the policy has a [recurrent layer](#memory), for a task in which earlier observations matter.
    categorical : bool or list or dict or None, default None
        Which integer inputs are [categories](#categorical-inputs), and go through embeddings. ``None`` chooses those
        that take few values in random play. ``True`` chooses all, each with up to 256 values, and ``False`` none.
        A dict overrides the choice for some parts, as in ``{"image": True, "fuel": False}``. Write ``"a.b"`` for a
        nested key, or use indices into the flattened array where the space has no keys. A list means ``True`` for
        each of its items. In a game, each choice applies to the agents whose observations have such a part.
    """

    steps: int = field(
        default=4_000_000,
        metadata=_about(
            Integer(1, 2**53),
            "steps of all agents together, rounded up to whole rollouts; the default is less for large observations",
        ),
    )
    seed: int = field(
        default=0, metadata=_about(Integer(0), "the seed of the worlds, the initial weights and the minibatches")
    )
    num_envs: int = field(default=256, metadata=_about(Integer(1, 2**31 - 1), "worlds that are played at once"))
    horizon: int = field(default=64, metadata=_about(Integer(1, 2**31 - 1), "steps of each world between updates"))
    minibatch: int = field(
        default=1024, metadata=_about(Integer(1, 2**31 - 1), "the most transitions in one step of the optimizer")
    )
    epochs: int = field(default=1, metadata=_about(Integer(1, 10_000), "passes over each rollout"))
    hidden: tuple[int, ...] = field(default=(64, 64), metadata=_about(Widths(), "the width of each hidden layer"))
    activation: str = field(default="relu", metadata=_about(ACTIVATION, "relu or tanh"))
    learning_rate: float = field(
        default=0.005, metadata=_about(Real(0, 1e30), "Adam's rate at the start; it falls linearly to zero")
    )
    gamma: float = field(default=0.99, metadata=_about(Real(0, 1), "the discount, below 1"))
    gae_lambda: float = field(
        default=0.95, metadata=_about(Real(0, 1), "the lambda of generalized advantage estimation, from 0 to 1")
    )
    clip: float = field(default=0.25, metadata=_about(Real(0, 1e30), "PPO's clipping range for the probability ratio"))
    entropy: float = field(
        default=0.02, metadata=_about(Real(0, 1e30), "the entropy bonus's weight at the start; it falls to zero too")
    )
    value_weight: float = field(default=1.5, metadata=_about(Real(0, 1e30), "the weight of the value loss"))
    exploration: float = field(
        default=0.0, metadata=_about(Real(0, 1e30), "the weight of a bonus for rare observations; it ends halfway")
    )
    self_play: bool | None = field(
        default=None,
        metadata=_about(
            OrNone(Boolean()), "also play past policies and random moves; by default, in competitive games"
        ),
    )
    pool: int = field(
        default=8,
        metadata=_about(Integer(0, 1024), "the past policies that self-play keeps, taken evenly over the run"),
    )
    global_critic: bool | None = field(
        default=None,
        metadata=_about(
            OrNone(Boolean()), "estimate values from the global state; by default, in games that declare one"
        ),
    )
    memory: bool = field(
        default=False, metadata=_about(Boolean(), "a recurrent layer, for a task in which the past matters")
    )
    categorical: Categorical = field(
        default=None,
        metadata=_about(
            CategoricalChoice(), "embed all integer inputs, or none; by default, those that are seen to take few values"
        ),
    )

    def __post_init__(self) -> None:
        check_fields(self, {each.name: each.metadata["constraint"] for each in fields(self)}, ConfigError)
        if self.gamma == 1:
            raise ConfigError(must_be("gamma", "at least 0 and below 1", self.gamma))
        if self.memory and self.horizon > _MAX_SEQUENCE:
            raise ConfigError(must_be("horizon", f"at most {_MAX_SEQUENCE:,} with memory", self.horizon))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """An older pickle lacks the newer settings."""
        vars(self).update({each.name: each.default for each in fields(self)}, **state)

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
    names = [each.name for each in fields(Settings)]
    for name in given:
        if name not in names:
            raise ConfigError(f"{unknown('setting', name, names)} The environment's arguments go in params.")
    preset = {} if env_id is None else _preset_of(env_id)
    defaults = _EMULATED if emulated else {"steps": default_steps(inputs)}
    return Settings(**{**defaults, **(_TURNS if turns else {}), **preset, **given})
