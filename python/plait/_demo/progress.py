"""Shows how training goes."""

import math
import shutil
import sys
import time

from ..model import BatchEndParam

_BAR_WIDTH = 16
_REDRAW_SECONDS = 0.1
_LOG_LINES_PER_EPOCH = 4
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """A batch callback: a line that redraws itself on a terminal, or a few lines in a log."""

    def __init__(self, epochs: int, batches: int, batch_size: int) -> None:
        self._epochs = epochs
        self._batches = batches
        self._batch_size = batch_size
        self._on_terminal = sys.stdout.isatty()
        self._epoch_start = self._last_drawn = time.perf_counter()

    def __call__(self, param: BatchEndParam) -> None:
        done = param.nbatch + 1
        if done == self._batches:
            self._show(param, end="\n")
            self._epoch_start = self._last_drawn
        elif not self._on_terminal:
            if done % math.ceil(self._batches / _LOG_LINES_PER_EPOCH) == 0:
                self._show(param, end="\n")
        elif time.perf_counter() - self._last_drawn >= _REDRAW_SECONDS:
            self._show(param, end="")

    def _show(self, param: BatchEndParam, end: str) -> None:
        assert param.eval_metric is not None
        done = param.nbatch + 1
        metrics = [f"{name} {value:.3f}" for name, value in param.eval_metric.get_name_value()]
        now = time.perf_counter()  # Reading the metric has waited for the batches.
        seconds = now - self._epoch_start
        speed = f"{done * self._batch_size / seconds:,.0f} images/s"
        fields = [f"Epoch {param.epoch + 1}/{self._epochs}", self._position(done), *metrics]
        line = "  ".join([*fields, speed, f"{seconds:.0f} s"])
        if self._on_terminal:  # A line that wraps cannot be redrawn.
            line = _CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1]
        print(line, end=end, flush=True)
        self._last_drawn = now

    def _position(self, done: int) -> str:
        if not self._on_terminal:
            return f"{done / self._batches:4.0%}"
        return f"[{'=' * (_BAR_WIDTH * done // self._batches):<{_BAR_WIDTH}}]"
