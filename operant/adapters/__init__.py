"""Other libraries' interfaces to any Operant environment."""

from operant._utils.modules import publish
from operant.adapters._aec import PettingZooAECEnv
from operant.adapters._emulation.env import EmulatedVectorEnv, emulate
from operant.adapters._emulation.failures import WorkerError
from operant.adapters._factories import aec_env, parallel_env, puffer_env, sb3_env
from operant.adapters._gymnasium import GymEnv
from operant.adapters._pettingzoo import PettingZooEnv
from operant.adapters._rows import AgentRows

__all__ = [
    "AgentRows",
    "EmulatedVectorEnv",
    "GymEnv",
    "PettingZooAECEnv",
    "PettingZooEnv",
    "WorkerError",
    "aec_env",
    "emulate",
    "parallel_env",
    "puffer_env",
    "sb3_env",
]

publish(__name__, globals(), __all__)
