"""The registry, and Gymnasium's vector interface to the engine."""

from operant._utils.modules import publish
from operant.vector._env import VectorEnv, make, make_vec
from operant.vector._multi import MultiAgentVectorEnv, make_multi
from operant.vector._registry import list_envs, register

__all__ = ["MultiAgentVectorEnv", "VectorEnv", "list_envs", "make", "make_multi", "make_vec", "register"]

publish(__name__, globals(), __all__)
