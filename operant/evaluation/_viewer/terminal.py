"""The viewer in a terminal: two pixels to a character, and keys that need no Enter."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import termios
import textwrap
import time
import tty
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from operant._utils.terminal import printable
from operant.evaluation._viewer.progress import draw, on_terminal, terminal_size

_KEYS = {ord("n"): "skip", ord("q"): "quit"}
_ENTER, _LEAVE = "\x1b[?1049h\x1b[?25l", "\x1b[0m\x1b[?25h\x1b[?1049l"  # a screen of its own, without a cursor
_HALF_BLOCK = "▀"
_STATUS_LINES = 5
_KEY_PERIOD_S = 0.01


def half_blocks(frame: NDArray[np.uint8], columns: int, lines: int) -> list[str]:
    """The frame, as large as fits. A character's foreground is the upper pixel, and its background the lower."""
    height, width, _ = frame.shape
    scale = min(columns / width, 2 * lines / height)
    size = max(1, round(width * scale)), 2 * max(1, round(height * scale / 2))
    method = Image.Resampling.BOX if scale < 1 else Image.Resampling.NEAREST
    pixels = np.asarray(Image.fromarray(frame).resize(size, method))
    drawn = []
    for row in np.concatenate([pixels[::2], pixels[1::2]], axis=2).tolist():
        line, previous = "", None
        for colours in row:
            if colours != previous:
                line += "\x1b[38;2;{};{};{};48;2;{};{};{}m".format(*colours)
            line += _HALF_BLOCK
            previous = colours
        drawn.append(line + "\x1b[0m")
    return drawn


class TerminalDisplay:
    def __init__(self, command: Callable[[str], None], url: str | None) -> None:
        if not on_terminal():
            raise OSError("standard error is not a terminal; try view='http'")
        self._command, self._url, self._keys_due = command, url, 0.0
        self._keyboard: int | None = None
        self._has_blocks = bool(_HALF_BLOCK.encode(sys.stderr.encoding or "utf-8", "ignore"))
        draw(_ENTER)
        with contextlib.suppress(AttributeError, OSError, ValueError, termios.error):  # then there are no keys
            keyboard = sys.stdin.fileno()
            self._settings = termios.tcgetattr(keyboard)
            tty.setcbreak(keyboard, termios.TCSANOW)
            self._keyboard = keyboard

    def poll(self) -> None:
        if self._keyboard is not None and (now := time.monotonic()) >= self._keys_due:
            self._keys_due = now + _KEY_PERIOD_S
            if select.select([self._keyboard], [], [], 0)[0]:
                for key in os.read(self._keyboard, 64):
                    if key in _KEYS:
                        self._command(_KEYS[key])

    def show(self, frame: NDArray[np.uint8], status: dict[str, str]) -> None:
        columns, lines = terminal_size()
        facts = printable(" | ".join(f"{name} {value[:1000]}" for name, value in status.items()))
        text = textwrap.wrap(facts, columns, max_lines=_STATUS_LINES - 1, placeholder="…")
        keys = "" if self._keyboard is None else "n skips the episode, q quits.  "
        picture = half_blocks(frame, columns, max(1, lines - _STATUS_LINES))
        screen = "\x1b[H" + "\x1b[K\n".join([*picture, *text, f"{keys}{self._url or ''}"[:columns]]) + "\x1b[J"
        draw(screen if self._has_blocks else screen.replace(_HALF_BLOCK, " "))  # which shows the lower pixels

    def close(self) -> None:
        try:
            draw(_LEAVE)
        finally:
            if self._keyboard is not None:
                termios.tcsetattr(self._keyboard, termios.TCSAFLUSH, self._settings)
