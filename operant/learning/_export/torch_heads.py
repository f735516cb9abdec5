"""The three action distributions in PyTorch.

Outputs, masks and actions here are shaped ``[component, row]``. PyTorch vectorizes along the last axis, and a
softmax over a short last axis is several times slower.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from operant.learning._export.plan import Run

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _logits(outputs: Tensor, allowed: Tensor | None, run: Run) -> tuple[Tensor, Tensor | None]:
    """The masked logits of a run as ``[component, choice, row]``, and which are masked."""
    logits = outputs[run.outputs].unflatten(0, (run.size, run.choices))
    if allowed is None:
        return logits, None
    allowed = allowed[run.outputs].unflatten(0, (run.size, run.choices))
    masked = ~allowed & allowed.any(1, keepdim=True)  # a mask that allows nothing is no mask
    return logits.masked_fill(masked, -math.inf), masked


def categorical_mode(outputs: Tensor, allowed: Tensor | None, runs: list[Run]) -> Tensor:
    return torch.cat([_logits(outputs, allowed, run)[0].max(1).indices for run in runs])


def categorical_terms(
    outputs: Tensor, allowed: Tensor | None, runs: list[Run], choices: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's log-probability and entropy."""
    log_probs, entropies = [], []
    for run in runs:
        logits, masked = _logits(outputs, allowed, run)
        logs = logits.log_softmax(1)
        finite_logs = logs if masked is None else logs.masked_fill(masked, 0)
        log_probs.append(logs.gather(1, choices[run.components, None]).sum((0, 1)))
        entropies.append(-(logs.exp() * finite_logs).sum((0, 1)))
    return sum(log_probs[1:], log_probs[0]), sum(entropies[1:], entropies[0])


def bernoulli_terms(logits: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
    totals = functional.softplus(logits)
    return (choices * logits - totals).sum(0), (totals - logits.sigmoid() * logits).sum(0)


def gaussian_terms(means: Tensor, log_deviation: Tensor, log_scale: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
    """``means``, ``log_deviation`` and ``choices`` are in the network's units, and the results in the environment's."""
    constant = (log_deviation + log_scale + _HALF_LOG_TWO_PI).sum()
    distances = (choices - means) * (-log_deviation).exp()[:, None]
    entropy = constant + 0.5 * len(log_deviation)
    return -0.5 * distances.square().sum(0) - constant, entropy.repeat(means.shape[1])
