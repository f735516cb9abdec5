"""The frozen rules that each ``workflow_edition`` names. Changing a rule takes a new version."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from operant._utils.hashing import splitmix
from operant._utils.modules import picklable
from operant._utils.validation import must_be

_VARIABLE = "OPERANT_WORKFLOW_EDITION"


@picklable
def _predict_seeds(seeds: NDArray[np.int64], predict_indices: NDArray[np.int64], agent: int) -> NDArray[np.int64]:
    """63 bits, since most generators refuse a negative seed."""
    root = splitmix(seeds.astype(np.uint64), agent)
    return (splitmix(root, predict_indices) >> np.uint64(1)).astype(np.int64)


@picklable
@dataclass(frozen=True)
class WorkflowRules:
    name: str
    step_cap: int
    success_keys: tuple[str, ...]
    episode_seeds: Callable[[NDArray[np.int64]], NDArray[np.int64]]  # from trials
    predict_seeds: Callable[[NDArray[np.int64], NDArray[np.int64], int], NDArray[np.int64]]


RULES = {  # oldest first
    "2026.06": WorkflowRules("2026.06", 100_000, ("is_success", "success", "task_success"), np.copy, _predict_seeds),
}


def rules_named(name: object, source: str = "workflow_edition") -> WorkflowRules:
    if isinstance(name, str) and name in RULES:
        return RULES[name]
    error = ValueError if isinstance(name, str) else TypeError
    raise error(must_be(source, f"one of {list(RULES)}", name))


def choose_rules(option: str | None, of_models: Iterable[str | None]) -> WorkflowRules:
    """The option, else the variable, else the models' own, else the newest. Only the winner is checked."""
    newest = list(RULES.values())[-1]
    if option is not None:
        return rules_named(option)
    if (variable := os.environ.get(_VARIABLE)) is not None:
        return rules_named(variable, f"the workflow_edition in {_VARIABLE}") if variable else newest
    wanted = {rules_named(name, "the model's workflow_edition") for name in of_models if name is not None}
    if len(wanted) > 1:
        raise ValueError(f"the models differ in workflow_edition: {sorted(rules.name for rules in wanted)}")
    return wanted.pop() if wanted else newest
