"""Callbacks for `Module.fit`: progress reports after batches, and checkpoints after epochs."""

from __future__ import annotations

import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from ._checkpoint import Params
from ._files import FilePath
from .model import BatchEndParam, save_checkpoint
from .module import Module
from .symbol import Symbol

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "TqdmBar",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


class Speedometer:
    """A batch callback that logs the speed and the metric every `frequent` batches.

    With `auto_reset`, each report's metric covers only the batches since the one before.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        _check_positive("frequent", frequent)
        self.batch_size = batch_size
        self.frequent = frequent
        self.auto_reset = auto_reset
        self._previous_batch: int | None = None
        self._start_lap(0)

    def __call__(self, param: BatchEndParam) -> None:
        if self._previous_batch is None or param.nbatch <= self._previous_batch:
            self._start_lap(param.nbatch)
        elif param.nbatch % self.frequent == 0:
            self._report(param)
            self._start_lap(param.nbatch)
        self._previous_batch = param.nbatch

    def _start_lap(self, nbatch: int) -> None:
        self._lap_batch = nbatch
        self._lap_time = time.perf_counter()

    def _report(self, param: BatchEndParam) -> None:
        metric = param.eval_metric
        pairs = _values(param)  # This waits for the batches, so it comes before the clock.
        samples = (param.nbatch - self._lap_batch) * self.batch_size
        speed = f"Speed: {samples / (time.perf_counter() - self._lap_time):.2f} samples/sec"
        if metric is None:
            logging.info("Iter[%d] Batch [%d]\t%s", param.epoch, param.nbatch, speed)
            return
        values = "".join(f"\t{name}={value:f}" for name, value in pairs)
        first = self._lap_batch if self.auto_reset else 0
        logging.info(
            "Epoch[%d] Batch [%d-%d]\t%s%s", param.epoch, first, param.nbatch, speed, values
        )
        if self.auto_reset:
            metric.reset_local()


class ProgressBar:
    """A batch callback that logs a bar of `length` characters, for epochs of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        _check_positive("total", total)
        self.total = total
        self.bar_len = length

    def __call__(self, param: BatchEndParam) -> None:
        filled = round(self.bar_len * param.nbatch / self.total)
        bar = ("=" * filled).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class TqdmBar:
    """A batch callback that draws each epoch's progress and metric, in a terminal or a notebook.

    It waits for the metric only when it redraws. A bar ends after `total` batches, or at `close`,
    which serves as an epoch callback. Without `total`, it expects as many as the last epoch had.
    `options` are those of `tqdm.tqdm`.
    """

    def __init__(self, total: int | None = None, **options: Any) -> None:
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError("TqdmBar needs tqdm: pip install tqdm") from error
        if total is not None:
            _check_positive("total", total)
        self.total = total
        self._make_bar = functools.partial(tqdm, **{"unit": "batch"} | options)
        self._bar: Any = None
        self._last: BatchEndParam | None = None

    def __call__(self, param: BatchEndParam) -> None:
        last = self._last
        if last is not None and (param.epoch != last.epoch or param.nbatch <= last.nbatch):
            self._end(shows_metric=False)  # That is the new epoch's by now.
        if self._bar is None:
            total = self.total or (last and last.nbatch + 1)
            self._bar = self._make_bar(total=total, initial=param.nbatch)
            self._bar.set_description(f"Epoch {param.epoch}", refresh=False)
        self._last = param._replace(locals=None)
        if self._bar.update(param.nbatch + 1 - self._bar.n):
            self._show_metric()
        if param.nbatch + 1 == self.total:
            self.close()

    def close(self, *_: object) -> None:
        """Ends the bar, if there is one, with the metric's present value."""
        self._end(shows_metric=True)

    def _end(self, shows_metric: bool) -> None:
        if self._bar is not None:
            if shows_metric:
                self._show_metric()
            self._bar.close()
            self._bar = None

    def _show_metric(self) -> None:
        assert self._last is not None
        self._bar.set_postfix_str(", ".join(f"{name}={x:.4g}" for name, x in _values(self._last)))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in _values(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A batch callback that logs the metric every `period` batches, and may then restart it."""
    _check_positive("period", period)

    def log(param: BatchEndParam) -> None:
        if param.nbatch % period != 0 or param.eval_metric is None:
            return
        for name, value in param.eval_metric.get_name_value():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset:
            param.eval_metric.reset_local()

    return log


def do_checkpoint(
    prefix: FilePath, period: int = 1
) -> Callable[[int, Symbol | None, Params, Params], None]:
    """An epoch callback that saves every `period` epochs, numbering files by the epochs done."""

    def save(iter_no: int, sym: Symbol | None, arg: Params, aux: Params) -> None:
        if _is_due(iter_no, period):
            save_checkpoint(prefix, iter_no + 1, sym, arg, aux)

    return save


def module_checkpoint(
    mod: Module, prefix: FilePath, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Like `do_checkpoint`, but saves through `mod.save_checkpoint`."""

    def save(iter_no: int, sym: object = None, arg: object = None, aux: object = None) -> None:
        if _is_due(iter_no, period):
            mod.save_checkpoint(prefix, iter_no + 1, save_optimizer_states)

    return save


def _values(param: BatchEndParam) -> list[tuple[str, float]]:
    return [] if param.eval_metric is None else param.eval_metric.get_name_value()


def _is_due(epoch: int, period: int) -> bool:
    return (epoch + 1) % max(int(period), 1) == 0


def _check_positive(argument: str, value: int) -> None:
    if value < 1:
        raise ValueError(f"{argument} must be at least 1, got {value}")
