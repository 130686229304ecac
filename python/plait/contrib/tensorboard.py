"""Metrics as scalars for TensorBoard."""

from __future__ import annotations

import os

from .._files import FilePath
from ..model import BatchEndParam

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """A batch or evaluation callback that writes the metric to an event file in `logging_dir`.

    Each value's tag is `prefix-name`, or its name, and its step is the epoch.

    Args:
        period: Writes, and so waits for the metric, only after every so many calls.
        by_batch: Makes the step the number of calls so far, counted on from `first_step`.
    """

    def __init__(
        self,
        logging_dir: FilePath,
        prefix: str | None = None,
        *,
        period: int = 1,
        by_batch: bool = False,
        first_step: int = 0,
    ) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise ImportError(
                "LogMetricsCallback needs tensorboardX: pip install tensorboardX"
            ) from error
        if period < 1:
            raise ValueError(f"period must be at least 1, got {period}")
        self.prefix = prefix
        self.summary_writer = SummaryWriter(os.fsdecode(logging_dir), flush_secs=10)
        self._period = period
        self._by_batch = by_batch
        self._calls = first_step

    def __call__(self, param: BatchEndParam) -> None:
        self._calls += 1
        if param.eval_metric is None or self._calls % self._period:
            return
        step = self._calls if self._by_batch else param.epoch
        for name, value in param.eval_metric.get_name_value():
            tag = name if self.prefix is None else f"{self.prefix}-{name}"
            self.summary_writer.add_scalar(tag, value, global_step=step)

    def close(self) -> None:
        """Writes out what is queued, as the end of the program does too."""
        self.summary_writer.close()
