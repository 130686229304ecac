"""Shows how far a long job has come."""

import shutil
import sys
import time

from .report import note

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10
_CLEAR_LINE = "\r\x1b[K"


class ProgressBar:
    """On stderr, a line that redraws itself on a terminal, or a line now and then in a log."""

    def __init__(self, title: str, total: int, unit: str) -> None:
        self._title = title
        self._total = total
        self._unit = unit
        self._done = 0
        self._on_terminal = sys.stderr.isatty()
        self._start = self._last_drawn = time.perf_counter()

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def advance(self) -> None:
        self._done += 1
        now = time.perf_counter()
        if now - self._last_drawn >= (_REDRAW_SECONDS if self._on_terminal else _LOG_SECONDS):
            self._last_drawn = now
            self._draw(self._done / (now - self._start))

    def note(self, message: str) -> None:
        """Prints a message on a line of its own."""
        self._clear()
        note(message)

    def _draw(self, speed: float) -> None:
        minutes, seconds = divmod(round((self._total - self._done) / speed), 60)
        line = (
            f"{self._title}  [{'=' * (_BAR_WIDTH * self._done // self._total):<{_BAR_WIDTH}}]  "
            f"{self._done:,}/{self._total:,}  {speed:,.0f} {self._unit}/s  "
            f"{minutes}:{seconds:02} left"
        )
        if self._on_terminal:  # A line that wraps cannot be redrawn.
            line = _CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1]
        print(line, end="" if self._on_terminal else "\n", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self._on_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
