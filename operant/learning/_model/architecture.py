"""The shape of a policy's network, apart from its weights."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Text

from operant._utils.agents import stored_name
from operant._utils.spaces import space_tree
from operant._utils.trees import leaves
from operant._utils.validation import (
    Boolean,
    Choice,
    Constraint,
    ErrorType,
    Instance,
    Integer,
    is_integer,
    must_be,
    unknown,
)
from operant.engine import ArgumentError, ConfigError, TooLargeError
from operant.learning._model.heads import HeadLayout
from operant.learning._model.inputs import InputLayout
from operant.learning._model.treatment import Request

MAX_LAYERS, MAX_WIDTH, MAX_OBSERVED, MAX_PARAMETERS = 32, 2**16, 2**24, 2**28
ACTIVATION = Choice(("relu", "tanh"), exact=True)


class Widths(Constraint[tuple[int, ...]]):
    """The widths of the hidden layers."""

    def check(self, value: Any, name: str, error: ErrorType, type_error: ErrorType | None = None) -> tuple[int, ...]:
        is_vector = isinstance(value, np.ndarray) and value.ndim == 1
        if not (isinstance(value, tuple | list) or is_vector) or len(value) > MAX_LAYERS:
            raise error(must_be(name, f"a tuple of at most {MAX_LAYERS} widths, such as (64, 64)", value))
        return tuple(Integer(1, MAX_WIDTH).check(width, f"{name}[{k}]", error) for k, width in enumerate(value))


def _agent_names(agents: Any) -> tuple[str | int, ...]:
    is_list = isinstance(agents, tuple | list)
    if not is_list or not all(isinstance(a, str) or is_integer(a) for a in agents) or len(set(agents)) < len(agents):
        raise ConfigError(must_be("agents", "a list of distinct names, each a string or an integer", agents))
    return tuple(map(stored_name, agents))


def count_values(space: Space[Any]) -> int:
    """How many numbers one element of the space holds, found without allocating any."""
    parts = leaves(space_tree(space))
    return sum(part.max_length if isinstance(part, Text) else math.prod(part.shape or ()) for part in parts)


def _check_space(space: Any, name: str, limit: int) -> None:
    """Before anything is allocated for its values."""
    Instance(Space, wanted="a Gymnasium space").check(space, name, ConfigError)
    if (size := count_values(space)) > limit:
        raise TooLargeError(f"a policy's {name} may have {limit:,} values, but this one has {size:,}")


class Architecture:
    """A policy's spaces and layers. It is checked when it is made, and never changes.

    Attributes
    ----------
    inputs : InputLayout
    head : HeadLayout
    widths : tuple of int
        The numbers that enter, each hidden layer, and the outputs, of which the value is the last.
    state_size : int
        Of the memory, which is as wide as the first hidden layer. It is 0 if there is none.
    num_embeddings : int
        The declared categories, the agents, and the vocabulary's entries.
    parameter_shapes, statistic_shapes : dicts
        In the order in which compiled code finds them in one vector.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        hidden: Sequence[int],
        activation: str,
        agents: Sequence[str | int],
        memory: bool = False,
        categorical: Request = None,
    ) -> None:
        self.hidden = Widths().check(hidden, "hidden", ConfigError)
        self.activation = ACTIVATION.check(activation, "activation", ConfigError)
        self.agents, self.memory = _agent_names(agents), Boolean().check(memory, "memory", ConfigError)
        if self.memory and not self.hidden:
            raise ConfigError("memory is True, which needs a hidden layer, but hidden is ()")
        self.state_size = self.hidden[0] if self.memory else 0
        _check_space(observation_space, "observation_space", MAX_OBSERVED)
        _check_space(action_space, "action_space", MAX_WIDTH)
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))
        self.inputs, self.head = InputLayout(self.observation_space, categorical), HeadLayout(self.action_space)
        numbers, outputs = self.inputs.num_numbers, self.head.num_outputs
        if outputs > MAX_WIDTH:
            raise TooLargeError(f"a policy has at most {MAX_WIDTH:,} outputs, but {action_space} needs {outputs:,}")
        self.widths = (numbers, *self.hidden, outputs + 1)
        self.num_embeddings = self.inputs.num_categories + len(self.agents) + self.inputs.treatment.capacity

        shapes: dict[str, tuple[int, ...]] = {}
        for k, width in enumerate(self.hidden):
            shapes |= {f"layers.{k}.weight": (width, self.widths[k]), f"layers.{k}.bias": (width,)}
        last = self.widths[-2]  # the two heads are one layer
        shapes |= {"action.weight": (outputs, last), "value.weight": (1, last)}
        shapes |= {"action.bias": (outputs,), "value.bias": (1,)}
        if size := self.state_size:
            shapes |= {"memory.weight": (2 * size, size), "memory.bias": (2 * size,)}
        if self.num_embeddings:
            shapes["embedding"] = (self.num_embeddings, self.widths[1])
        self.parameter_shapes = shapes
        self.statistic_shapes: dict[str, tuple[int, ...]] = {"input_mean": (numbers,), "input_deviation": (numbers,)}
        self.statistic_shapes |= {"input_limit": (), "value_mean": (), "value_deviation": ()}
        if self.head.kind == "gaussian":
            self.parameter_shapes["log_deviation"] = (outputs,)
            self.statistic_shapes |= {"action_centre": (outputs,), "action_scale": (outputs,)}
        if self.inputs.num_seen:
            entries = (self.inputs.treatment.capacity,)
            self.statistic_shapes["usual_values"] = (self.inputs.num_seen,)
            self.statistic_shapes |= {"category_cells": entries, "category_values": entries}

        self.num_parameters = sum(map(math.prod, shapes.values()))
        if self.num_parameters > MAX_PARAMETERS:
            raise TooLargeError(
                f"a policy has at most {MAX_PARAMETERS:,} weights, but this one would have {self.num_parameters:,}. "
                "Use narrower hidden layers or smaller spaces."
            )

    def arguments(self) -> dict[str, Any]:
        """What builds an equal one."""
        names = "observation_space", "action_space", "hidden", "activation", "agents", "memory"
        categorical = None if self.inputs.is_plain else self.inputs.treatment
        return {name: getattr(self, name) for name in names} | {"categorical": categorical}

    def agent_index(self, agent: Any) -> Any:
        """A name as its index. Indices stay as they are, but where some name is an integer, so is a lone integer."""
        if agent is None:
            raise ArgumentError(f"this policy tells {list(self.agents)} apart, so it needs agent= to say who is acting")
        is_other_name = isinstance(agent, Hashable) and not isinstance(agent, int) and not hasattr(agent, "shape")
        if is_other_name and stored_name(agent) in self.agents:
            agent = stored_name(agent)
        if not (isinstance(agent, str) or (is_integer(agent) and any(map(is_integer, self.agents)))):
            return agent
        if agent not in self.agents:
            raise ArgumentError(unknown("agent", agent, map(str, self.agents)))
        return self.agents.index(agent)

    def difference(self, observation_space: Space[Any] | None, action_space: Space[Any] | None) -> str | None:
        """Why the network does not suit these spaces, if it does not. The bounds of observed numbers do not matter."""
        if observation_space is not None and not self.inputs.reads_alike(InputLayout(observation_space)):
            return f"the policy's observation space is {self.observation_space!s:.300}, not {observation_space!s:.300}"
        if action_space is not None:
            packings = self.head.packing, HeadLayout(action_space).packing
            ours, theirs = ([(leaf.path, leaf.space) for leaf in packing.leaves] for packing in packings)
            if ours != theirs:  # Dicts are equal in any order, but a network's outputs have one
                return f"the policy's action space is {self.action_space!s:.300}, not {action_space!s:.300}"
        return None
