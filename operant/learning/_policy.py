"""``operant.Policy``."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from operant._utils.files import FilePath
from operant._utils.hashing import action_streams
from operant._utils.modules import require
from operant._utils.trees import tree_map
from operant._utils.validation import Boolean, Integer, Real, check_elements, must_be, real_array
from operant.engine import ArgumentError, ConfigError
from operant.engine.arguments import Seeds, world_seeds
from operant.learning._errors import NotFiniteError
from operant.learning._files.policy_file import StoredPolicy, read_policy, write_policy
from operant.learning._files.tensor_file import unreadable, write_file
from operant.learning._model.architecture import Architecture
from operant.learning._model.named_arrays import NamedArrays
from operant.learning._model.treatment import Request, Treatment
from operant.learning._network.actor import Actor
from operant.learning._network.arithmetic import orthogonal_matrix

if TYPE_CHECKING:
    from operant.learning._export.torch_module import TorchPolicy

_POSITIVE_STATISTICS = ("input_deviation", "input_limit", "value_deviation", "action_scale")
_FIRST_LOG_DEVIATION = -0.5
_ACTION_GAIN = 0.01  # so that a new policy plays almost at random
_SLOWEST_GATE = -4.0  # so that a new policy's units remember for 2 to 50 steps
_PICKLE_VERSION = 2
_INSTALL_TORCH = "Run: pip install torch"
_ROWS_BETWEEN_SIGNALS = 2**30  # divided by the number of weights: a few hundredths of a second


def _agent_array(agent: Any, count: int) -> NDArray[Any]:
    indices = real_array(agent, "agent", ArgumentError)
    if indices.dtype.kind not in "iu" or indices.shape not in ((), (count,)):
        raise ArgumentError(must_be("agent", f"a name, an index, or an index for each of {count} rows", agent))
    return indices


class Policy:
    """A float32 network with an action head and a value head, evaluated in compiled code.

    Parameters
    ----------
    observation_space, action_space : Space
        Box, Discrete, MultiDiscrete or MultiBinary, or any Dict or Tuple of them.
    hidden : tuple of int
        The width of each hidden layer. With ``()`` the policy is linear.
    seed : int
        Sets the initial weights, and nothing else.
    activation : "relu" or "tanh"
    agents : list of names
        The agents that share the policy, if it is to tell them apart.
    memory : bool
        Adds a recurrent layer, a MinGRU, to the first hidden layer.
    categorical : bool, list or dict, optional
        Which integer inputs have an embedding for each value within their bounds: all, none, those with these keys
        of a nested space or places in a flat one, or a dict of bools by those. By default Discrete values do, and
        the cells of a Box that allows 3 to 16 values.

    Attributes
    ----------
    parameters : dict of float32 arrays
        The weights. Writing to one, or assigning to its name, changes the policy.
    statistics : dict of float64 arrays
        The means and scales of the inputs, the value and continuous actions. Only training changes them.
    trained_on : dict
        What ``train`` recorded about the environment and the settings.
    """

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        hidden: Sequence[int] = (64, 64),
        seed: int = 0,
        *,
        activation: str = "relu",
        agents: Sequence[str | int] = (),
        memory: bool = False,
        categorical: Request = None,
    ) -> None:
        seed = Integer(0, 2**64 - 1).check(seed, "seed", ConfigError)
        self._allocate(Architecture(observation_space, action_space, hidden, activation, agents, memory, categorical))
        self._initialize(seed)
        if not self.hidden and self.activation != "relu":
            warnings.warn(f"activation={activation!r} has no effect, since there is no hidden layer", stacklevel=2)

    def _allocate(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._parameters = NamedArrays("parameters", architecture.parameter_shapes, np.float32)
        self._statistics = NamedArrays("statistics", architecture.statistic_shapes, np.float64)
        self.trained_on: dict[str, Any] = {}

    def _initialize(self, seed: int) -> None:
        architecture = self._architecture
        inputs = architecture.inputs
        num_inputs = inputs.num_numbers + len(inputs.category_counts) + inputs.num_seen + bool(self.agents)
        for index, (name, array) in enumerate(self.parameters.items()):
            if array.ndim < 2:
                continue
            is_first = name in ("layers.0.weight", "embedding") or not self.hidden
            variance = 1 / num_inputs if is_first else (2 if self.activation == "relu" else 1) / array.shape[1]
            gain = _ACTION_GAIN if name == "action.weight" or (name == "embedding" and not self.hidden) else 1
            array[...] = gain * math.sqrt(variance) * orthogonal_matrix(seed, index, *array.shape)
        if size := architecture.state_size:
            self.parameters["memory.bias"][:size] = _SLOWEST_GATE * np.arange(size) / size
        if inputs.num_seen:
            self.statistics["category_cells"] = -1
        self.statistics.update(input_deviation=1, input_limit=np.finfo(np.float32).max, value_deviation=1)
        if architecture.head.kind == "gaussian":
            self.parameters["log_deviation"] = _FIRST_LOG_DEVIATION
            self.statistics["action_centre"], self.statistics["action_scale"] = architecture.head.centre_and_scale()

    @property
    def observation_space(self) -> Space[Any]:
        return self._architecture.observation_space

    @property
    def action_space(self) -> Space[Any]:
        return self._architecture.action_space

    @property
    def hidden(self) -> tuple[int, ...]:
        return self._architecture.hidden

    @property
    def activation(self) -> str:
        return self._architecture.activation

    @property
    def agents(self) -> tuple[str | int, ...]:
        return self._architecture.agents

    @property
    def memory(self) -> bool:
        return self._architecture.memory

    @property
    def parameters(self) -> NamedArrays:
        return self._parameters

    @property
    def statistics(self) -> NamedArrays:
        return self._statistics

    def __call__(self, observations: Any, mask: Any = None, *, agent: Any = None, state: Any = None) -> Any:
        """The most likely actions, ready for ``step``. A row's result does not depend on the other rows.

        Parameters
        ----------
        observations : array, or a dict or tuple of them
            A batch, or one observation.
        mask : array, shape (batch, actions), optional
            Nonzero where an action is allowed. By default it is the observations' ``action_mask`` key, if they
            have one. A row that allows nothing counts as no mask.
        agent : name, index, or an index for each row
            Who is acting. A policy with ``agents`` needs it, and any other acts alike for all.
        state : array, shape (batch, hidden[0]), optional
            For a policy with memory: what the last call returned, with zeros in the rows whose episodes are new.
            ``None`` is all zeros. It is not written to.

        Returns
        -------
        actions, or with memory ``(actions, state)``
        """
        return self._act(observations, mask, agent, state, None, drawn=False)

    def sample(self, observations: Any, seed: Seeds, mask: Any = None, *, agent: Any = None, state: Any = None) -> Any:
        """As calling the policy, with actions drawn from its distribution.

        ``seed`` is one integer or one for each row. Rows get their seeds as worlds do from ``reset``.
        """
        return self._act(observations, mask, agent, state, seed, drawn=True)

    def value(self, observations: Any, *, agent: Any = None, state: Any = None) -> Any:
        """The discounted return that the value head expects from each observation, as float32."""
        return self._act(observations, None, agent, state, None, drawn=False, valued=True)

    def unpack(self, observations: Any) -> Any:
        """Packed rows, such as a ``Rollout``'s observations, as views nested like the observation space."""
        return self._architecture.inputs.packing.unpack(observations)

    def _act(
        self, observations: Any, mask: Any, agent: Any, state: Any, seed: Seeds, drawn: bool, valued: bool = False
    ) -> Any:
        if state is not None and not self.memory:
            raise ArgumentError(must_be("state", "None, since this policy has no memory", state))
        inputs, head = self._architecture.inputs, self._architecture.head
        rows, batched = inputs.rows(observations)
        count = len(rows)
        actions = np.empty((1, count, *head.shape), head.dtype)
        arrays = {"observations": rows[None], "actions": actions, "active": np.ones((1, count), bool)}
        if self.memory:
            arrays["state"] = self._own_state(state, (count,) if batched else ())
        if valued:
            arrays["values"] = np.empty((1, count), np.float32)
        if mask is not None:
            masks = head.masks(mask, (count,) if batched else (), "mask")
            arrays["action_masks"] = masks.reshape(1, count, head.mask_size)
        elif inputs.mask_leaf is not None and head.mask_size:
            observed = inputs.packing.split(rows)[inputs.mask_leaf]
            arrays["action_masks"] = head.masks(observed, (count,), "observations['action_mask']")[None]
        if self.agents:
            arrays["agents"] = self._agent_indices(agent, count)[None]
        elif agent is not None and not isinstance(agent, str):
            _agent_array(agent, count)
        if count:
            actor = self._load_into(Actor(self._architecture))
            actor.bind(arrays, action_streams(world_seeds(seed, count)[0]) if drawn else None)
            stride = 64 + _ROWS_BETWEEN_SIGNALS // self._architecture.num_parameters
            for start in range(0, count, stride):
                actor.act(start, min(start + stride, count), 0)
            if failure := actor.failure():
                inputs.check_values(rows, "observations", ArgumentError)
                raise NotFiniteError(f"the network's outputs must be finite, but overflow for row {failure[1]}")
        result = arrays["values"][0] if valued else head.as_nested(actions[0])
        if self.memory and not valued:
            result = result, arrays["state"][0]
        return result if batched else tree_map(lambda batch: batch[0], result)

    def _own_state(self, state: Any, batch: tuple[int, ...]) -> NDArray[np.float32]:
        """A copy, of shape (1, rows, size)."""
        size = self._architecture.state_size
        given = np.zeros((*batch, size)) if state is None else real_array(state, "state", ArgumentError)
        if given.shape != (*batch, size):
            raise ArgumentError(f"state must have shape {(*batch, size)}, but has {given.shape}")
        with np.errstate(over="ignore"):
            own = given.astype(np.float32, order="C")
        check_elements(np.isfinite(own), given, "state", "a finite value that float32 can hold", ArgumentError)
        return own.reshape(1, -1, size)

    def _agent_indices(self, agent: Any, count: int) -> NDArray[np.int32]:
        indices = _agent_array(self._architecture.agent_index(agent), count)
        known = np.asarray((indices >= 0) & (indices < len(self.agents)))
        check_elements(known, indices, "agent", f"from 0 to {len(self.agents) - 1}", ArgumentError)
        return np.full(count, indices, np.int32)

    def _load_into(self, actor: Actor) -> Actor:
        if not actor.load(self.parameters.vector, self.statistics.vector):
            self._check()
        return actor

    def _check(self) -> None:
        """Refuse a weight or a statistic that is not finite, a scale that is not above 0, and a wrong vocabulary."""
        self.parameters.check_finite(NotFiniteError)
        self.statistics.check_finite(NotFiniteError)
        for name in _POSITIVE_STATISTICS:
            if name in self.statistics:
                Real(positive=True).check_array(self.statistics[name], f"statistics[{name!r}]", ConfigError)
        if self._architecture.inputs.num_seen:
            self._architecture.inputs.lookup(self.statistics.vector)

    def save(self, path: FilePath) -> None:
        """Write one safetensors file, atomically. Weights that are not finite are refused, and nothing is written."""
        self._check()
        write_policy(path, StoredPolicy(self._architecture, self._arrays(), self.trained_on))

    @classmethod
    def load(
        cls, path: FilePath, observation_space: Space[Any] | None = None, action_space: Space[Any] | None = None
    ) -> Self:
        """Read what ``save`` wrote. It runs no code from the file.

        Parameters
        ----------
        path : str or Path
        observation_space, action_space : Space, optional
            A policy that does not suit them is refused.

        Raises
        ------
        ConfigError
            If the file is refused. It names the file and the cause.
        OSError
            If the file cannot be opened.
        """
        stored = read_policy(path)
        if difference := stored.architecture.difference(observation_space, action_space):
            raise unreadable(path, "policy", difference)
        policy = cls._from_stored(stored)
        try:
            policy._check()
        except (NotFiniteError, ConfigError) as cause:
            raise unreadable(path, "policy", cause) from None
        return policy

    def to_torch(self) -> TorchPolicy:
        """A ``torch.nn.Module`` with a copy of the weights and the statistics.

        Calling it is like calling the policy. Its ``evaluate`` method gives log-probabilities, entropy and values
        for a loss, and ``update_from_torch`` takes the result of learning back.
        """
        require("torch", "Policy.to_torch", _INSTALL_TORCH)
        from operant.learning._export.torch_module import TorchPolicy

        self._check()
        return TorchPolicy(self._architecture, self._arrays())

    def update_from_torch(self, module: TorchPolicy) -> None:
        """Copy the weights and the statistics of what ``to_torch`` gave. If it is refused, nothing has changed."""
        require("torch", "Policy.update_from_torch", _INSTALL_TORCH)
        from operant.learning._export.torch_module import module_arrays

        candidate = Policy._from_stored(StoredPolicy(self._architecture, module_arrays(module, self._architecture), {}))
        try:
            candidate._check()
        except (NotFiniteError, ConfigError) as cause:
            raise type(cause)(f"the module's {cause}") from None
        self.parameters.vector[:], self.statistics.vector[:] = candidate.parameters.vector, candidate.statistics.vector

    @classmethod
    def from_torch(cls, module: Any, observation_space: Space[Any], action_space: Space[Any]) -> Self:
        """A policy that acts as a plain PyTorch network does. Its value is 0.

        Parameters
        ----------
        module : torch.nn.Module
            ``Linear`` layers with ``ReLU``, or else ``Tanh``, between them, in any nesting of ``Sequential``.
            It takes observations as ``gymnasium.spaces.flatten`` gives them, and gives logits, or the means of
            continuous actions in the environment's units.
        observation_space, action_space : Space
        """
        require("torch", "Policy.from_torch", _INSTALL_TORCH)
        from operant.learning._export.torch_stack import read_stack

        architecture, parameters = read_stack(module, observation_space, action_space)
        policy = cls(**architecture.arguments())
        policy.parameters.update(parameters)
        if architecture.head.kind == "gaussian":
            policy.statistics.update(action_centre=0, action_scale=1)
        policy._check()
        return policy

    def to_onnx(self, path: FilePath, *, mask: bool = False) -> None:
        """Write an ONNX model that takes a batch of raw ``observations`` and gives the most likely ``actions``.

        It also takes a boolean ``mask`` if that is true, and int64 indices as ``agent`` if the policy has agents.
        Each part of a nested space has an input or an output of its own, such as ``observations.image``.
        With memory it takes a float32 ``state``, and also gives ``next_state``.
        """
        require("onnx", "Policy.to_onnx", 'Run: pip install "operant-engine[onnx]"')
        from operant.learning._export.onnx_model import onnx_model

        self._check()
        write_file(path, onnx_model(self._architecture, self._arrays(), Boolean().check(mask, "mask", ConfigError)))

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {**self.parameters, **self.statistics}

    @classmethod
    def _from_stored(cls, stored: StoredPolicy) -> Self:
        """The caller checks the values."""
        policy = cls.__new__(cls)
        policy._restore(stored)
        return policy

    def _restore(self, stored: StoredPolicy) -> None:
        self._allocate(stored.architecture)
        for own in self.parameters, self.statistics:
            own.update({name: stored.arrays[name] for name in own})
        self.trained_on = stored.trained_on

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy has its own weights."""
        own = "_architecture", "_parameters", "_statistics", "trained_on"
        arguments = self._architecture.arguments()  # and not the layouts, so that those can change
        treatment = arguments.pop("categorical")
        return {
            "version": _PICKLE_VERSION,
            "arguments": arguments,
            "treatment": treatment and tuple(treatment),
            "arrays": self._arrays(),
            "trained_on": copy.deepcopy(self.trained_on),
            "attributes": {name: value for name, value in vars(self).items() if name not in own},  # a subclass's
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ConfigError(f"this policy was pickled in format {state['version']}, which needs a newer Operant")
        treatment = Treatment(*state["treatment"]) if state.get("treatment") else None
        self._restore(
            StoredPolicy(
                Architecture(**state["arguments"], categorical=treatment), state["arrays"], state["trained_on"]
            )
        )
        vars(self).update(state["attributes"])

    def __repr__(self) -> str:
        agents = f", agents={self.agents}" if self.agents else ""
        memory = ", memory=True" if self.memory else ""
        shown = f"hidden={self.hidden}, activation={self.activation!r}{agents}{memory}"
        return f"Policy({self.observation_space}, {self.action_space}, {shown})"
