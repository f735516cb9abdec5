from operant.minigrid.kernel import MiniGrid

class MultiRoom(MiniGrid):
    def __init__(self, num_worlds: int, num_rooms: int = 6, max_room_size: int = 10, **options: object) -> None: ...
