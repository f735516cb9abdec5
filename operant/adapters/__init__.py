"""Other libraries' interfaces to any Operant environment."""

from operant.adapters._gymnasium import GymEnv
from operant.adapters._pettingzoo import PettingZooEnv, parallel_env

__all__ = ["GymEnv", "PettingZooEnv", "parallel_env"]
