from collections.abc import Sequence

from operant.engine import Kernel

class LineGame(Kernel):
    def __init__(
        self, num_worlds: int, agents: Sequence[str], rows: int, columns: int, line: int, gravity: bool, /
    ) -> None: ...

class ConnectFour(LineGame):
    def __init__(self, num_worlds: int) -> None: ...

class TicTacToe(LineGame):
    def __init__(self, num_worlds: int) -> None: ...
