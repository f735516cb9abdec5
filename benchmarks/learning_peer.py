"""RLtools' half of learning.py, which runs it on one core in an interpreter that has that package.

It trains PPO on RLtools' own C++ Pendulum. After each update it writes a line of JSON, with the seconds spent training
so far and the policy, and waits for a line. RLtools compiles each setup once and keeps the result.
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

_PUBLISHED = {
    "N_ENVIRONMENTS": 4,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 1024,
    "BATCH_SIZE": 256,
    "N_EPOCHS": 2,
    "GAMMA": 0.9,
    "INITIAL_ACTION_STD": 2.0,
    "ACTION_ENTROPY_COEFFICIENT": 0.0,
    "NORMALIZE_OBSERVATIONS": True,
    "TOTAL_STEP_LIMIT": 300_000,
}
_TUNED = _PUBLISHED | {
    "N_ENVIRONMENTS": 16,
    "ON_POLICY_RUNNER_STEPS_PER_ENV": 200,
    "BATCH_SIZE": 64,
    "N_EPOCHS": 3,
    "GAMMA": 0.97,
    "LAMBDA": 0.85,
    "INITIAL_ACTION_STD": 1.0,
    "NORMALIZE_OBSERVATIONS": False,
    "OPTIMIZER_ALPHA": 0.003,
    "ACTOR_HIDDEN_DIM": 32,
    "CRITIC_HIDDEN_DIM": 32,
}
# The settings of RLtools' own Pendulum example, and the fastest of eleven others that were tried on seeds below 10.
SETUPS = {"published": _PUBLISHED, "tuned": _TUNED}

_ENVIRONMENT = """#include <rl_tools/rl/environments/pendulum/operations_cpu.h>
namespace shipped = rl_tools::rl::environments;
template <typename T, typename TI>
using ENVIRONMENT_FACTORY = shipped::Pendulum<shipped::pendulum::Specification<T, TI>>;
"""
_PROBES = [[1.0, 0.0, 0.5], [-0.6, 0.8, -3.0]]


def compiled(setup: str) -> Any:
    import rltools

    folder = Path(rltools.CACHE_PATH, "pendulum")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "environment.h").write_text(_ENVIRONMENT)
    options = {"interface_name": f"pendulum_{setup}", "enable_evaluation": False, "force_blas": True}
    return rltools.PPO({"path": str(folder)}, **options, **SETUPS[setup])


def exported(state: Any) -> dict[str, Any]:
    """The arrays of the policy's export, in order, and a few actions by which to check how they are read."""
    arrays = re.findall(r"memory\[\] = \{(.*?)\}", state.export_policy())
    return {
        "arrays": [[float.fromhex(word.removesuffix("f")) for word in array.split(",")] for array in arrays],
        "observations": _PROBES,
        "actions": [state.action(observation).tolist() for observation in _PROBES],
    }


def main(setup: str, seed: int) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what the library prints is no answer
    module = compiled(setup)
    warm = module.State(0)
    warm.step()
    began = time.perf_counter()
    state, seconds, finished = module.State(seed), 0.0, False
    while not finished:
        finished = state.step()
        seconds += time.perf_counter() - began
        print(json.dumps({"seconds": seconds} | exported(state)), file=answers)
        if not sys.stdin.readline():
            return
        began = time.perf_counter()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
