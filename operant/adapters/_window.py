"""The window of ``render_mode="human"``. Gymnasium's ``HumanRendering`` has one only for its own environments."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.error import DependencyNotInstalled
from numpy.typing import NDArray

from operant._utils.modules import picklable


def _pygame() -> Any:
    try:
        import pygame
    except ImportError as error:
        raise DependencyNotInstalled('render_mode="human" needs pygame. Run: pip install pygame-ce') from error
    return pygame


@picklable
class Window:
    """It opens with the first frame, and again after ``close``."""

    def __init__(self, title: str) -> None:
        _pygame()
        self._title = title
        self._clock: Any = None

    def show(self, frame: NDArray[np.uint8], fps: int) -> None:
        pygame, size = _pygame(), frame.shape[1::-1]
        pygame.display.init()
        screen = pygame.display.get_surface()  # a process has one, which another environment may have closed
        if screen is None or screen.get_size() != size:
            screen = pygame.display.set_mode(size)
        if self._clock is None:
            pygame.display.set_caption(self._title)
            self._clock = pygame.time.Clock()
        screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(fps)

    def close(self) -> None:
        if self._clock is not None:
            self._clock = None
            _pygame().display.quit()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clock": None}
