"""Other libraries' interfaces to any Operant environment."""

from operant.adapters._gymnasium import GymEnv

__all__ = ["GymEnv"]
