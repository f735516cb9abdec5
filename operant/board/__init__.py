"""PettingZoo's Connect Four and tic-tac-toe, for ``aec_env`` and ``make_multi``."""

from operant.board._games import ConnectFour, TicTacToe

__all__ = ["ConnectFour", "TicTacToe"]
