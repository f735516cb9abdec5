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
    """A float32 multilayer perceptron with an action head and a value head, evaluated in compiled code.

    ``operant.train`` returns one, and the constructor makes an untrained one. Call it for the most likely actions, or
    use ``sample`` to draw them. It takes a batch or a single observation. There are no convolutions.

    Parameters
    ----------
    observation_space : Space
        A ``Box``, ``Discrete``, ``MultiDiscrete``, ``MultiBinary`` or ``Text``, or any ``Dict`` or ``Tuple`` of them.
    action_space : Space
        The same kinds of space, except ``Text``. See [Spaces](#spaces) for how each is treated.
    hidden : tuple of int
        The width of each hidden layer. With ``()`` the policy is linear.
    seed : int
        The seed of the initial weights. It affects nothing else.
    activation : str
        The hidden layers' activation, ``"relu"`` or ``"tanh"``.
    agents : list of str or int
        The names of the agents that share the policy, if it is to tell them apart. Each gets an embedding, so that
        they can act differently, and every call must then say who is acting.
    memory : bool
        Whether to add a [recurrent layer](#memory) after the first hidden layer, which must then exist.
    categorical : bool or list or dict, optional
        Which integer inputs are categories, with an embedding for each value within their bounds. By default those are
        ``Discrete`` and ``MultiDiscrete`` values, and the cells of an integer ``Box`` that allow 3 to 16 values.
        ``True`` chooses every integer input, and ``False`` none. A list adds keys of a nested space, as in
        ``["image", "parts.0"]``, or indices into a flat one. A dict, such as ``{"image": True, "count": False}``, can
        also remove some. A chosen input's bounds may allow at most 65,536 values, and a value outside them is refused.

    Attributes
    ----------
    parameters : dict of float32 arrays
        The [weights](#weights-and-statistics). Writing to an array, or assigning to its name, changes the policy.
    statistics : dict of float64 arrays
        The means and scales of the inputs, the value and continuous actions. They are writable too. Calling a policy
        changes neither dict, and a copy or a pickle of the policy has its own.
    trained_on : dict
        What ``train`` recorded: the ``environment``, its ``params``, the ``settings``, the ``agents``, the ``steps``
        taken, the ``operant_version``, and any ``policies`` and ``opponents``. You may add JSON data, which is saved.
    observation_space : Space
        A copy of the constructor's argument. This and the following attributes are read-only.
    action_space : Space
        A copy of the constructor's argument.
    hidden : tuple of int
        The width of each hidden layer.
    activation : str
        The hidden layers' activation.
    agents : tuple
        The agents that the policy tells apart, which may be none.
    memory : bool
        Whether the policy has a recurrent layer.

    Raises
    ------
    TooLargeError
        Beyond 65,536 outputs, 2²⁴ observed values or 2²⁸ weights.
    ConfigError
        For any other argument that cannot work, such as over 32 hidden layers or over 65,536 units in a layer.

    Examples
    --------
    >>> import operant
    >>> envs = operant.make("CartPole-v1", num_envs=4, seed=0)
    >>> observations, _ = envs.reset()
    >>> policy = operant.Policy(envs.single_observation_space, envs.single_action_space, hidden=(64, 64), seed=0)
    >>> policy.parameters["action.bias"] = [0, 5]
    >>> policy(observations)
    array([1, 1, 1, 1])
    >>> policy.save("cartpole.safetensors")
    >>> operant.Policy.load("cartpole.safetensors").hidden
    (64, 64)

    A policy with memory also returns its state, which you zero when an episode ends:

    >>> recurrent = operant.Policy(envs.single_observation_space, envs.single_action_space, memory=True)
    >>> state = None
    >>> for _ in range(20):
    ...     actions, state = recurrent(observations, state=state)
    ...     observations, _, terminated, truncated, _ = envs.step(actions)
    ...     state[terminated | truncated] = 0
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
        """Return the most likely actions, ready for ``step``. A row's result does not depend on the other rows.

        Parameters
        ----------
        observations : array, or dict or tuple of arrays
            A batch, or one observation. Those of a nested space may also be the packed rows of a ``Rollout`` or of
            ``operant.emulate``.
        mask : array, optional
            Nonzero where an action is allowed, with a row for each observation and a column for each choice. The
            components of a ``MultiDiscrete`` lie end to end. A masked action has probability 0, and a row that allows
            nothing counts as no mask. By default the mask is the observations' ``action_mask`` key, if they have one.
            Only categorical actions can be masked. A mask of the kind that is added to logits, with ``-inf`` or another
            negative value, is refused.
        agent : str or int or array, optional
            Who is acting: a name, an index into ``agents``, or an index for each row. A policy with ``agents`` needs
            it, and any other acts alike for all. Where the names are integers, one integer is a name, and an array
            still holds indices.
        state : array, optional
            For a policy with memory, the state that the last call returned, of shape ``(batch, hidden[0])``. Zero the
            rows whose episodes are new. ``None`` stands for all zeros. The array is not written to.

        Returns
        -------
        actions : array, or dict or tuple of arrays
            New arrays, nested like the action space.
        state : float32 array
            The next state. Only a policy with memory returns it.

        Raises
        ------
        ArgumentError
            If an argument has the wrong shape, or an observation is not finite or not one of its categories.
        NotFiniteError
            If a weight is not finite, or the network's outputs overflow.
        """
        return self._act(observations, mask, agent, state, None, drawn=False)

    def sample(self, observations: Any, seed: Seeds, mask: Any = None, *, agent: Any = None, state: Any = None) -> Any:
        """Draw actions from the policy's distribution. It returns what calling the policy does.

        Parameters
        ----------
        observations : array, or dict or tuple of arrays
            A batch, or one observation.
        seed : int or array
            One seed, or one for each row. Rows get their seeds as worlds do from ``reset``. The same seed gives the
            same draws, so pass a new one at each step.
        mask, agent, state : optional
            As when calling the policy.
        """
        return self._act(observations, mask, agent, state, seed, drawn=True)

    def value(self, observations: Any, *, agent: Any = None, state: Any = None) -> Any:
        """Return the discounted return that the value head expects from each observation.

        The values are float32, in the rewards' own units, and the other arguments are as when calling the policy.
        A planner can use them to look beyond its horizon. It refuses a policy with memory, because it does not know the
        episode's past.
        """
        return self._act(observations, None, agent, state, None, drawn=False, valued=True)

    def unpack(self, observations: Any) -> Any:
        """Return packed rows, such as a ``Rollout``'s observations, as views nested like the observation space."""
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
        """Write the policy to one safetensors file, atomically.

        The same policy always gives the same bytes. See docs/reference/formats.md#policies for the format.

        Parameters
        ----------
        path : str or Path
            The file to write. If the policy is refused, an older file there stays as it was.

        Raises
        ------
        NotFiniteError
            If a weight or a statistic is not finite.
        ConfigError
            If ``trained_on`` is not JSON data without NaN or infinity, if a key of a ``Dict`` space is neither a string
            nor an integer, or if the file would exceed 2 GiB.
        """
        self._check()
        write_policy(path, StoredPolicy(self._architecture, self._arrays(), self.trained_on))

    @classmethod
    def load(
        cls, path: FilePath, observation_space: Space[Any] | None = None, action_space: Space[Any] | None = None
    ) -> Self:
        """Read a policy that ``save`` wrote. No code from the file is run.

        The file has no checksum, so a weight that has changed to another finite value goes unnoticed.

        Parameters
        ----------
        path : str or Path
            The file, such as ``policy.safetensors`` in a run's folder.
        observation_space, action_space : Space, optional
            If given, a policy that does not suit them is refused.

        Raises
        ------
        ConfigError
            If the file is cut off, foreign, too large, of a newer format, not finite or for other spaces. The message
            names the file and the cause.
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
        """Return a ``torch.nn.Module`` with a copy of the parameters, and with the statistics as buffers.

        Calling the module is like calling the policy. It takes the same raw observations, mask, agent and state, as
        tensors or arrays, and gives the same results up to rounding. It has two more methods, for your own learner:

        - ``evaluate(observations, raw_actions, mask=None, agent=None)`` takes rows of a ``Rollout``. It returns each
          row's log-probability, entropy and value, with gradients. The values are in the rewards' units. The entropy
          and the gradients stay finite under a mask.
        - ``numbers(observations)`` returns the inputs that the buffers ``input_mean`` and ``input_deviation`` apply to,
          as float64 of shape ``(rows, numbers)``, so that you can update those buffers.

        ```py
        module, rows = policy.to_torch(), rollout.active
        log_probs, entropy, values = module.evaluate(rollout.observations[rows], rollout.raw_actions[rows])
        ...  # compute a loss, and step an optimizer
        policy.update_from_torch(module)
        ```

        With memory, ``evaluate`` takes a rollout's whole ``(time, world, ...)`` arrays, and its gradients flow back
        through time. Also pass ``state=rollout.initial_state``, ``ended=rollout.terminated | rollout.truncated`` and
        ``active=rollout.active``. The state is zeroed after each step that is ``ended``, and kept where the agent is
        not ``active``. The results have the shape ``(time, world)``, and are 0 where the agent is not active. For a
        minibatch, choose some worlds and keep all their steps.

        Notes
        -----
        - Outside the range from -5 to 0, ``log_deviation`` gets no gradient, so clamp it after each optimizer step.
        - The module checks observations only when they are not tensors. In a tensor, a category with fixed bounds
          adds no embedding if it is outside them.
        - It checks a mask only outside tracing, ``torch.compile`` and ``torch.func``, and never checks that a state is
          finite.
        """
        require("torch", "Policy.to_torch", _INSTALL_TORCH)
        from operant.learning._export.torch_module import TorchPolicy

        self._check()
        return TorchPolicy(self._architecture, self._arrays())

    def update_from_torch(self, module: TorchPolicy) -> None:
        """Copy the parameters and the statistics back from a module that ``to_torch`` returned.

        A module of another shape, or one that is not finite, is refused, and the policy then stays as it was.
        """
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
        """Make a policy that acts as a plain PyTorch network does.

        The policy's value is 0. A Gaussian's standard deviation is ``exp(-0.5)`` until you set ``log_deviation``.

        Parameters
        ----------
        module : torch.nn.Module
            ``Linear`` layers with ``ReLU``, or else ``Tanh``, between them. It may also contain ``Sequential``,
            ``Flatten`` and ``Identity``. Its inputs are what ``gymnasium.spaces.flatten`` gives, so a ``Discrete``
            observation is one-hot. Its outputs are logits, or continuous actions' means in the environment's units.
        observation_space, action_space : Space
            The spaces that the network was made for.

        Raises
        ------
        ConfigError
            If the network holds any other module or a forward hook, which the message names, or does not fit the
            spaces.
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
        """Write an ONNX model that takes a batch of raw observations and gives the most likely actions.

        It needs the ``onnx`` extra, but not PyTorch. The model uses opset 13 and takes a batch of any size. Its inputs
        and outputs are:

        - ``observations`` and ``actions``, in the dtypes of their spaces. Each part of a nested space has its own, such
          as ``observations.image`` or ``actions.0``. ``Text`` is int32 code points, padded with zeros.
        - ``agent``, an int64 index for each row, if the policy has ``agents``.
        - ``state`` and the last output ``next_state``, if the policy has memory. Both are float32 of shape
          ``(batch, hidden[0])``. Feed zeros at the start of an episode, and then the latest ``next_state``.

        The model checks neither the observations, nor an agent's index, nor that a state is finite. A category with
        fixed bounds adds no embedding if it is outside them.

        Parameters
        ----------
        path : str or Path
            The file to write.
        mask : bool
            Whether the model also takes a boolean input ``mask``. Without it, an ``action_mask`` key of the
            observations is still the mask.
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
