"""Other libraries' interfaces to any Operant environment."""

from operant.adapters._emulation.crew import WorkerError
from operant.adapters._emulation.env import EmulatedVectorEnv, emulate
from operant.adapters._gymnasium import GymEnv
from operant.adapters._pettingzoo import PettingZooEnv, parallel_env

__all__ = ["EmulatedVectorEnv", "GymEnv", "PettingZooEnv", "WorkerError", "emulate", "parallel_env"]
