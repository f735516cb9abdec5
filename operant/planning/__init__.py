"""Planners, which choose actions by playing copies of the worlds."""

from operant._utils.modules import publish
from operant.planning._mcts import MCTS
from operant.planning._planner import Planner
from operant.planning._shooting import CEM, MPPI

__all__ = ["CEM", "MCTS", "MPPI", "Planner"]

publish(__name__, globals(), __all__)
