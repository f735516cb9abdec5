"""A policy as a PyTorch module. Importing this file imports PyTorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from operant._utils.modules import picklable
from operant._utils.spaces import nest
from operant._utils.trees import leaves, tree_map
from operant._utils.validation import must_be
from operant.engine import ArgumentError, ConfigError
from operant.learning._export.plan import (
    agent_embeddings,
    categorical_runs,
    first_embeddings,
    leaf_plans,
    observed_mask,
)
from operant.learning._export.torch_heads import bernoulli_terms, categorical_mode, categorical_terms, gaussian_terms
from operant.learning._export.torch_memory import OneStep, Sequences
from operant.learning._model.architecture import Architecture
from operant.learning._model.heads import LOG_DEVIATION_RANGE
from operant.learning._model.treatment import Treatment
from operant.learning._model.vocabulary import NAMES

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@picklable
class TorchPolicy(nn.Module):
    """What ``Policy.to_torch`` returns.

    Its parameters and buffers have the names of the policy's parameters and statistics. Every method takes tensors
    or arrays, for one observation or with one batch axis.
    """

    def __init__(self, architecture: Architecture, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_linear(arrays, f"layers.{k}") for k in range(len(architecture.hidden)))
        self.action, self.value = _linear(arrays, "action"), _linear(arrays, "value")
        if architecture.memory:
            self.memory = _linear(arrays, "memory")
        for name in "embedding", "log_deviation":
            if name in arrays:
                self.register_parameter(name, nn.Parameter(torch.tensor(arrays[name])))
        for name in architecture.statistic_shapes:
            self.register_buffer(name, torch.tensor(arrays[name]))
        self._lay_out(architecture)

    def _lay_out(self, architecture: Architecture) -> None:
        self._architecture = architecture
        self._plans, self._runs = leaf_plans(architecture.inputs), categorical_runs(architecture.head)
        self._read_vocabulary()

    def _read_vocabulary(self) -> None:
        """Make ``_lookup`` from the buffers. While a graph is being recorded, the latest one stays."""
        if self._architecture.inputs.num_seen:
            stored = _values(torch.cat([getattr(self, name) for name in NAMES]))
            if stored is not None:
                self._lookup = self._architecture.inputs.lookup(stored)

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        super()._load_from_state_dict(*arguments, **keywords)
        self._read_vocabulary()

    def __getstate__(self) -> dict[str, Any]:
        derived, arguments = ("_plans", "_runs", "_lookup"), self._architecture.arguments()
        state = {key: value for key, value in super().__getstate__().items() if key not in derived}
        treatment = arguments.pop("categorical")
        return state | {"_architecture": arguments, "_treatment": treatment and tuple(treatment)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        treatment = Treatment(*state["_treatment"]) if state.get("_treatment") else None
        self._lay_out(Architecture(**state["_architecture"], categorical=treatment))

    def forward(self, observations: Any, mask: Any = None, agent: Any = None, state: Any = None) -> Any:
        """The most likely actions, and with memory the next state too. The arguments are those of a ``Policy``."""
        head = self._architecture.head
        parts, is_batch = self._split(observations)
        self._refuse_without_memory(state=state)
        rows = (parts[0].shape[0],) if is_batch else ()
        step = OneStep(self._state(state, rows)) if self._architecture.memory else None
        outputs, next_state = self._outputs(parts, agent, step)
        outputs, allowed = outputs[:-1], self._allowed(parts, mask, is_batch)
        if head.kind == "categorical":
            actions = categorical_mode(outputs, allowed, self._runs).T + self._tensor(head.low).long()
        elif head.kind == "bernoulli":
            actions = outputs.T > 0
        else:
            actions = self.action_centre + self.action_scale * outputs.T.double()
            actions = actions.clamp(self._tensor(head.low), self._tensor(head.high))
        actions = actions.to(_torch_dtype(head.packing.flat.dtype))
        results = []
        for leaf in head.packing.leaves:
            part = actions[:, leaf.start : leaf.start + leaf.size]
            if head.kind == "gaussian" and leaf.dtype.kind != "f":
                part = part.round()
            part = part.to(_torch_dtype(leaf.dtype)).reshape(part.shape[0], *leaf.shape).contiguous()
            results.append(part if is_batch else part[0])
        nested = nest(head.packing.space, iter(results))
        return nested if next_state is None else (nested, next_state if is_batch else next_state[0])

    def evaluate(
        self,
        observations: Any,
        raw_actions: Any,
        mask: Any = None,
        agent: Any = None,
        *,
        state: Any = None,
        ended: Any = None,
        active: Any = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The terms of a learner's loss, with gradients.

        Parameters
        ----------
        observations, raw_actions, mask
            Rows of a ``Rollout``'s ``observations``, ``raw_actions`` and ``action_masks``. With memory they keep
            their two axes, [time, world].
        agent : name or indices, optional
            As for a ``Policy``.
        state : shape (world, size), optional
            With memory: the ``initial_state``. ``None`` is all zeros.
        ended, active : bool, shape (time, world)
            With memory: ``terminated | truncated``, which is required, and ``active``, which by default is all true.

        Returns
        -------
        log_probs, entropy, values : float32 tensors, shape (rows,), or with memory (time, world)
            The values are in the units of the rewards. All three are 0 where the agent is not active.
        """
        self._refuse_without_memory(state=state, ended=ended, active=active)
        if not self._architecture.memory:
            return self._terms(observations, raw_actions, mask, agent, None)
        sequences = self._sequences(state, ended, active)
        observations = tree_map(lambda part: _active_rows(part, "observations", sequences.active), observations)
        raw_actions = _active_rows(raw_actions, "raw_actions", sequences.active)
        mask = None if mask is None else _active_rows(mask, "mask", sequences.active)
        agent = _active_rows(agent, "agent", sequences.active) if np.ndim(agent) else agent
        log_probs, entropy, values = self._terms(observations, raw_actions, mask, agent, sequences)
        return sequences.scatter(log_probs), sequences.scatter(entropy), sequences.scatter(values)

    def _terms(
        self, observations: Any, raw_actions: Any, mask: Any, agent: Any, sequences: Sequences | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        head = self._architecture.head
        parts, is_batch = self._split(observations)
        outputs, allowed = self._outputs(parts, agent, sequences)[0], self._allowed(parts, mask, is_batch)
        outputs, values, dtype = outputs[:-1], outputs[-1], outputs.dtype
        rows = (values.shape[0],) if is_batch else ()
        actions = self._shaped(raw_actions, "raw_actions", (*rows, *head.shape)).reshape(-1, head.size).T
        if head.kind == "categorical":
            log_probs, entropy = categorical_terms(outputs, allowed, self._runs, self._choices(actions))
        elif head.kind == "bernoulli":
            log_probs, entropy = bernoulli_terms(outputs, self._choices(actions).to(dtype))
        else:
            choices = (actions.double() - self.action_centre[:, None]) / self.action_scale[:, None]
            log_deviation, log_scale = self.log_deviation.clamp(*LOG_DEVIATION_RANGE), self.action_scale.log()
            log_probs, entropy = gaussian_terms(outputs, log_deviation, log_scale.to(dtype), choices.to(dtype))
        values = self.value_mean.to(dtype) + self.value_deviation.to(dtype) * values
        return (log_probs, entropy, values) if is_batch else (log_probs[0], entropy[0], values[0])

    def numbers(self, observations: Any) -> Tensor:
        """The values that ``input_mean`` and ``input_deviation`` apply to, as float64 of shape (rows, numbers)."""
        pairs = zip(self._split(observations)[0], self._plans, strict=True)
        return torch.cat([self._select(part.double(), plan.number_cells) for part, plan in pairs], 1)

    def _tensor(self, values: Any) -> Tensor:
        device = self.action.weight.device
        return values.to(device) if isinstance(values, Tensor) else torch.as_tensor(np.array(values), device=device)

    def _shaped(self, values: Any, name: str, shape: tuple[int, ...]) -> Tensor:
        tensor = self._tensor(values)
        if tensor.shape != shape:
            raise ArgumentError(f"{name} must have shape {shape}, but has {tuple(tensor.shape)}")
        return tensor

    def _refuse_without_memory(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            if value is not None and not self._architecture.memory:
                raise ArgumentError(must_be(name, "None, since this policy has no memory", value))

    def _state(self, state: Any, batch: tuple[int, ...]) -> Tensor:
        """As ``[row, size]``."""
        size, weight = self._architecture.state_size, self.action.weight
        own = weight.new_zeros((*batch, size)) if state is None else self._shaped(state, "state", (*batch, size))
        return own.to(weight.dtype).reshape(-1, size)

    def _sequences(self, state: Any, ended: Any, active: Any) -> Sequences:
        if ended is None:
            raise ArgumentError(
                "this policy has memory, so evaluate needs whole [time, world] arrays, and with them "
                "state=rollout.initial_state, ended=rollout.terminated | rollout.truncated, active=rollout.active"
            )
        ended = self._tensor(ended)
        if ended.ndim != 2 or not len(ended):
            raise ArgumentError(f"ended must have shape (time, world), with some steps, but has {tuple(ended.shape)}")
        active = torch.ones_like(ended) if active is None else self._shaped(active, "active", tuple(ended.shape))
        for name, flags in ("ended", ended), ("active", active):
            if flags.dtype != torch.bool:
                raise ArgumentError(f"{name} must be booleans, but is {flags.dtype}")
        return Sequences(self._state(state, (ended.shape[1],)), ended, active)

    def _choices(self, actions: Tensor) -> Tensor:
        """Discrete actions, ``[component, row]``, counted from 0."""
        head = self._architecture.head
        low, high = (self._tensor(bound).long()[:, None] for bound in (head.low, head.high))
        whole = actions.long()
        if (bad := (whole.clamp(low, high) != actions.double())).any():
            row = int(bad.any(0).nonzero()[0])
            raise ArgumentError(must_be(f"raw_actions[{row}]", f"in {head.packing.flat}", actions[:, row].tolist()))
        return whole - low

    def _select(self, part: Tensor, cells: NDArray[np.intp]) -> Tensor:
        return part if len(cells) == part.shape[1] else part[:, self._tensor(cells)]

    def _split(self, observations: Any) -> tuple[list[Tensor], bool]:
        """Each leaf as ``[row, cell]``, and whether the observations had a batch axis."""
        inputs = self._architecture.inputs
        packing = inputs.packing
        if not any(isinstance(leaf, Tensor) for leaf in leaves(observations)):
            rows, is_batch = inputs.rows(observations)
            inputs.check_values(rows, "observations", ArgumentError)
            return self._unpack(rows)[0], is_batch
        is_nested = isinstance(packing.space, spaces.Dict | spaces.Tuple)
        if not is_nested and not isinstance(observations, Tensor):
            raise ArgumentError(must_be("observations", f"one tensor for {packing.space}", observations))
        if isinstance(observations, Tensor) and (is_nested or observations.shape[1:] == packing.flat.shape):
            return self._unpack(observations)
        return self._flatten([self._tensor(leaf.find(observations, "observations")) for leaf in packing.leaves])

    def _unpack(self, rows: Any) -> tuple[list[Tensor], bool]:
        tensor = self._tensor(rows)
        if 0 in tensor.stride():  # as in an empty array from NumPy, whose bytes PyTorch would not view as floats
            tensor = tensor.clone(memory_format=torch.contiguous_format)
        return self._flatten(self._architecture.inputs.packing.split(tensor))

    def _flatten(self, parts: list[Tensor]) -> tuple[list[Tensor], bool]:
        is_batch = parts[0].ndim > len(self._plans[0].leaf.shape)
        rows = (parts[0].shape[0],) if is_batch else ()
        flat = []
        for part, (leaf, *_) in zip(parts, self._plans, strict=True):
            part = self._shaped(part, "observations" + leaf.subscripts, (*rows, *leaf.shape))
            flat.append(part.reshape(part.shape[0] if is_batch else 1, leaf.size))
        return flat, is_batch

    def _standardized(self, parts: list[Tensor]) -> Tensor:
        dtype, columns = self.action.weight.dtype, []
        for part, plan in zip(parts, self._plans, strict=True):
            precision = torch.float64 if plan.is_wide else dtype
            mean, factor = self.input_mean[plan.numbers], 1 / self.input_deviation[plan.numbers].double()
            factor = factor.clamp(max=torch.finfo(precision).max)
            numbers = self._select(part.to(precision), plan.number_cells)
            columns.append(((numbers - mean.to(precision)) * factor.to(precision)).to(dtype))
        limit = self.input_limit.clamp(max=_FLOAT32_MAX).to(dtype)
        return (torch.cat(columns, 1) if len(columns) > 1 else columns[0]).clamp(-limit, limit)

    def _embedded(self, parts: list[Tensor], agent: Any) -> Tensor | None:
        """What is added to the first layer's output. A value that is not a category adds nothing."""
        inputs, total = self._architecture.inputs, None
        if inputs.num_categories:
            pairs = zip(parts, self._plans, strict=True)
            cells = torch.cat([self._select(part.double(), plan.category_cells) for part, plan in pairs], 1)
            offsets = cells - self._tensor(inputs.category_low)
            known = (offsets >= 0) & (offsets < self._tensor(inputs.category_counts))
            rows = torch.where(known, offsets, 0).long() + self._tensor(first_embeddings(inputs))
            weights = known.to(self.embedding.dtype)
            total = functional.embedding_bag(rows, self.embedding, mode="sum", per_sample_weights=weights)
        if (indices := self._agent_indices(agent, parts[0].shape[0])) is not None:
            table = self.embedding[agent_embeddings(self._architecture)]
            try:
                own = functional.embedding(indices, table)
            except IndexError:
                raise ArgumentError(must_be("agent", f"from 0 to {len(table) - 1}", agent)) from None
            total = own if total is None else total + own
        if inputs.treatment.capacity:
            total = self._seen(parts) if total is None else total + self._seen(parts)
        return total

    def _seen(self, parts: list[Tensor]) -> Tensor:
        """The sum of the embeddings of the seen cells' nearest known values."""
        self._read_vocabulary()
        pairs = zip(parts, self._plans, strict=True)
        cells = torch.cat([self._select(part.double(), plan.seen_cells) for part, plan in pairs], 1)
        slots = torch.searchsorted(self._tensor(self._lookup.limits), cells.T.contiguous())
        entries = self._tensor(self._lookup.entries).gather(1, slots).T.contiguous().long()
        table, weights = self.embedding[agent_embeddings(self._architecture).stop :], entries >= 0
        return functional.embedding_bag(
            entries.clamp(min=0), table, mode="sum", per_sample_weights=weights.to(table.dtype)
        )

    def _agent_indices(self, agent: Any, rows: int) -> Tensor | None:
        if not self._architecture.agents:
            return None
        indices = self._tensor(self._architecture.agent_index(agent))
        if indices.is_floating_point() or indices.dtype == torch.bool or indices.shape not in ((), (rows,)):
            raise ArgumentError(must_be("agent", f"a name, an index or {rows} indices", agent))
        return indices.long().expand(rows)

    def _outputs(
        self, parts: list[Tensor], agent: Any, recurrence: OneStep | Sequences | None
    ) -> tuple[Tensor, Tensor | None]:
        """The action outputs and then the value, as ``[output, row]``, and each row's next state."""
        features, embedded, states = self._standardized(parts), self._embedded(parts, agent), None
        activation = torch.relu_ if self._architecture.activation == "relu" else torch.tanh_
        for layer in self.layers:
            features = layer(features)
            if embedded is not None:
                features, embedded = features + embedded, None
            features = activation(features)
            if recurrence is not None and states is None:
                states = recurrence.advance(self.memory(features))
                features = features + states
        weight, bias = (
            torch.cat([self.action.weight, self.value.weight]),
            torch.cat([self.action.bias, self.value.bias]),
        )
        outputs = torch.addmm(bias[:, None], weight, features.T)
        return outputs if embedded is None else outputs + embedded.T, states

    def _allowed(self, parts: list[Tensor], mask: Any, is_batch: bool) -> Tensor | None:
        """The mask as booleans, ``[choice, row]``."""
        head = self._architecture.head
        rows = (parts[0].shape[0],) if is_batch else ()
        if mask is None:
            own = observed_mask(self._architecture)
            return None if own is None else (parts[own] != 0).T
        if isinstance(mask, Tensor) and head.mask_size:
            mask = self._shaped(mask, "mask", (*rows, head.mask_size))
            if mask.dtype != torch.bool and (values := _values(mask)) is not None:
                head.masks(values, rows, "mask")
        else:
            mask = self._tensor(head.masks(mask, rows, "mask"))
        return (mask.reshape(-1, head.mask_size) != 0).T


def _active_rows(values: Any, name: str, active: Tensor) -> Any:
    """Of an array or a tensor, whichever it is, of shape ``[time, world, ...]``."""
    values = values if isinstance(values, Tensor) else np.asarray(values)
    if tuple(values.shape[:2]) != active.shape:
        wanted, found = tuple(active.shape), tuple(values.shape)
        raise ArgumentError(f"{name} must begin with the axes {wanted}, as ended does, but has shape {found}")
    return values[active.to(values.device) if isinstance(values, Tensor) else active.cpu().numpy()]


def _values(tensor: Tensor) -> NDArray[Any] | None:
    """``None`` while a graph is being recorded, and for a tensor without values."""
    if torch.jit.is_tracing() or torch.compiler.is_compiling():
        return None
    try:
        return (tensor.double() if tensor.is_floating_point() else tensor).detach().cpu().numpy()
    except RuntimeError:  # on the meta device, or under torch.func
        return None


def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return getattr(torch, dtype.name)


def _linear(arrays: Mapping[str, NDArray[Any]], name: str) -> nn.Linear:
    """A layer with these weights. It is made on no device, which leaves PyTorch's random stream alone."""
    layer = nn.Linear(1, 1, device="meta")
    layer.out_features, layer.in_features = arrays[f"{name}.weight"].shape
    layer.weight, layer.bias = (nn.Parameter(torch.tensor(arrays[f"{name}.{part}"])) for part in ("weight", "bias"))
    return layer


def module_arrays(module: object, architecture: Architecture) -> dict[str, NDArray[np.float64]]:
    """The parameters and statistics of a ``TorchPolicy`` with this architecture."""
    if not isinstance(module, TorchPolicy):
        raise ConfigError(
            f"module must be what to_torch() gave, but is a {type(module).__name__}. "
            "Policy.from_torch takes a plain stack of layers."
        )
    theirs = module._architecture.arguments()
    for name in "hidden", "activation", "agents", "memory":
        if theirs[name] != (ours := getattr(architecture, name)):
            raise ConfigError(f"the module's {name} must be {ours!r:.200}, but is {theirs[name]!r:.200}")
    if difference := architecture.difference(theirs["observation_space"], theirs["action_space"]):
        raise ConfigError(f"the module is for other spaces: {difference}")
    if module._architecture.inputs.treatment != architecture.inputs.treatment:
        raise ConfigError("the module's categorical inputs must be the same as the policy's, but they differ")
    state, shapes = module.state_dict(), architecture.parameter_shapes | architecture.statistic_shapes
    if extra := [name for name in state if name not in shapes]:
        raise ConfigError(f"the module has {extra[0]}, for which a policy has no place")
    for name, shape in shapes.items():
        if name not in state:
            raise ConfigError(f"the module lacks {name}")
        if state[name].shape != shape:
            raise ConfigError(f"the module's {name} must have shape {shape}, but has {tuple(state[name].shape)}")
    return {name: state[name].cpu().double().numpy() for name in shapes}
