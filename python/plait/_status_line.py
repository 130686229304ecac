"""A line of progress, which redraws itself on a terminal."""

import shutil
import time
from typing import TextIO

_REDRAW_SECONDS = 0.1
_CLEAR = "\r\x1b[K"


def bar(done: int, total: int, width: int) -> str:
    return f"[{'=' * (width * done // total):<{width}}]"


class StatusLine:
    """Where the stream is not a terminal, each text that is drawn stays as a line of its own."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.on_terminal = stream.isatty()
        self._last_drawn = time.perf_counter()

    def is_due(self, log_seconds: float = float("inf")) -> bool:
        """Whether it is time to draw again: often on a terminal, and else after `log_seconds`."""
        period = _REDRAW_SECONDS if self.on_terminal else log_seconds
        return time.perf_counter() - self._last_drawn >= period

    def draw(self, text: str, stays: bool = False) -> None:
        if self.on_terminal:  # A line that wraps cannot be redrawn.
            text = _CLEAR + text[: shutil.get_terminal_size().columns - 1]
        print(
            text, end="\n" if stays or not self.on_terminal else "", file=self._stream, flush=True
        )
        self._last_drawn = time.perf_counter()

    def clear(self) -> None:
        if self.on_terminal:
            self.draw("")
