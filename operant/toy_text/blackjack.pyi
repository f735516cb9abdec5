from operant.engine import Kernel

class Blackjack(Kernel):
    def __init__(self, num_worlds: int, natural: bool = False, sab: bool = True) -> None: ...
