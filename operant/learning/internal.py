"""What Operant's other packages may use of learning. It is not public."""

from operant.learning._collect import make_player
from operant.learning._player import Player, policies_for

__all__ = [
    "Player",
    "make_player",
    "policies_for",
]
