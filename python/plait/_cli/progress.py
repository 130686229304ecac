"""Shows how far a long job has come."""

import sys
import time

from .._status_line import StatusLine, bar
from .report import note

_BAR_WIDTH = 24
_LOG_SECONDS = 10


class ProgressBar:
    """On stderr, a line that redraws itself on a terminal, or a line now and then in a log."""

    def __init__(self, title: str, total: int, unit: str) -> None:
        self._title = title
        self._total = total
        self._unit = unit
        self._done = 0
        self._line = StatusLine(sys.stderr)
        self._start = time.perf_counter()

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self._line.clear()

    def advance(self) -> None:
        self._done += 1
        if self._line.is_due(_LOG_SECONDS):
            self._line.draw(self._text())

    def note(self, message: str) -> None:
        """Prints a message on a line of its own."""
        self._line.clear()
        note(message)

    def _text(self) -> str:
        speed = self._done / (time.perf_counter() - self._start)
        minutes, seconds = divmod(round((self._total - self._done) / speed), 60)
        return (
            f"{self._title}  {bar(self._done, self._total, _BAR_WIDTH)}  "
            f"{self._done:,}/{self._total:,}  {speed:,.0f} {self._unit}/s  "
            f"{minutes}:{seconds:02} left"
        )
