"""Shows how training goes."""

import math
import sys
import time

from .._status_line import StatusLine, bar
from ..model import BatchEndParam

_BAR_WIDTH = 16
_LOG_LINES_PER_EPOCH = 4


class Progress:
    """A batch callback: a line that redraws itself on a terminal, or a few lines in a log."""

    def __init__(self, epochs: int, batches: int, batch_size: int) -> None:
        self._epochs = epochs
        self._batches = batches
        self._batch_size = batch_size
        self._line = StatusLine(sys.stdout)
        self._epoch_start = time.perf_counter()

    def __call__(self, param: BatchEndParam) -> None:
        done = param.nbatch + 1
        is_milestone = done % math.ceil(self._batches / _LOG_LINES_PER_EPOCH) == 0
        if done == self._batches:
            self._line.draw(self._text(param), stays=True)
            self._epoch_start = time.perf_counter()
        elif self._line.is_due() if self._line.on_terminal else is_milestone:
            self._line.draw(self._text(param))

    def _text(self, param: BatchEndParam) -> str:
        assert param.eval_metric is not None
        done = param.nbatch + 1
        metrics = [f"{name} {value:.3f}" for name, value in param.eval_metric.get_name_value()]
        # Reading the metric has waited for the batches.
        seconds = time.perf_counter() - self._epoch_start
        speed = f"{done * self._batch_size / seconds:,.0f} images/s"
        fields = [f"Epoch {param.epoch + 1}/{self._epochs}", self._position(done), *metrics]
        return "  ".join([*fields, speed, f"{seconds:.0f} s"])

    def _position(self, done: int) -> str:
        if self._line.on_terminal:
            return bar(done, self._batches, _BAR_WIDTH)
        return f"{done / self._batches:4.0%}"
