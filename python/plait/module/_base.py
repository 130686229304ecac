"""The loops over data that every kind of module shares."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .. import metric
from .. import ndarray as nd
from .._checkpoint import read_params, write_params
from .._files import FilePath
from ..initializer._base import Filler
from ..io import DataBatch, DataIter
from ..kvstore import KVStore
from ..metric._composite import MetricSpec
from ..model import BatchEndParam
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ._run import Run
from ._steps import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, OptimizerParams, RowIdFn, Steps
from ._workers import Workers

if TYPE_CHECKING:
    from ..resume import Checkpointer

_Callback: TypeAlias = Callable[..., object]
_Callbacks: TypeAlias = _Callback | Sequence[_Callback] | None


class BaseModule(Steps):
    """Trains, scores and predicts, in terms of the single steps that a subclass implements."""

    def fit(
        self,
        train_data: DataIter,
        eval_data: DataIter | None = None,
        eval_metric: MetricSpec = "acc",
        epoch_end_callback: _Callbacks = None,
        batch_end_callback: _Callbacks = None,
        kvstore: str | KVStore | None = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: OptimizerParams = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: _Callbacks = None,
        eval_batch_end_callback: _Callbacks = None,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: MetricSpec | None = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: RowIdFn | None = None,
        *,
        checkpoint: Checkpointer | FilePath | None = None,
    ) -> None:
        """Trains from `begin_epoch` up to `num_epoch`, scoring `eval_data` after each epoch.

        The module is first bound and given parameters and an optimizer, where it lacks them. Each
        callback argument takes a function or a list. `epoch_end_callback` is called with
        `(epoch, symbol, arg_params, aux_params)`, and the others with a `BatchEndParam`.

        The workers of a `kvstore` start from the parameters of rank 0, and end each epoch together,
        with equal parameters. All of them run the callbacks, but only rank 0 logs.

        `checkpoint` is a folder or a `resume.Checkpointer`. The whole run is saved there now and
        then, and after each epoch. If it holds a save already, training goes on from that.
        """
        if num_epoch is None:
            raise ValueError("fit needs num_epoch, the epoch at which to stop")
        eval_metric = metric.create(eval_metric)
        validation_metric = metric.create(validation_metric or eval_metric)

        self.bind(train_data.provide_data, train_data.provide_label, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)
        for holder in self._holders():
            holder._trainer.broadcast(holder._replicas)

        run = Run(train_data, begin_epoch)
        if checkpoint is not None:
            from ..resume._fit import SavedRun  # That package builds on this one.

            run = SavedRun(train_data, begin_epoch, self, eval_metric, checkpoint)
        for epoch in range(run.epoch, num_epoch):
            start = time.perf_counter()
            for name, value in self._train_epoch(
                run, eval_metric, batch_end_callback, monitor, sparse_row_id_fn, locals()
            ):
                self._report("Epoch[%d] Train-%s=%f", epoch, name, value)
            self._average_aux_states()
            self._report("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            if epoch_end_callback:
                _notify(epoch_end_callback, epoch, self.symbol, *self.get_params())
            if eval_data is not None:
                for name, value in self.score(
                    eval_data,
                    validation_metric,
                    batch_end_callback=eval_batch_end_callback,
                    score_end_callback=eval_end_callback,
                    epoch=epoch,
                    sparse_row_id_fn=sparse_row_id_fn,
                ):
                    self._report("Epoch[%d] Validation-%s=%f", epoch, name, value)
            run.end_epoch()

    def score(
        self,
        eval_data: DataIter,
        eval_metric: MetricSpec,
        num_batch: int | None = None,
        batch_end_callback: _Callbacks = None,
        score_end_callback: _Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowIdFn | None = None,
    ) -> list[tuple[str, float]]:
        """Returns the metric's names and values over `eval_data`, a batch's filler included."""
        eval_metric = metric.create(eval_metric)
        eval_metric.reset()
        nbatch = 0
        for eval_batch in self._infer(eval_data, num_batch, reset, sparse_row_id_fn):
            self._measure(eval_metric, eval_batch)
            _notify(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        _notify(score_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: DataIter,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: RowIdFn | None = None,
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """Yields each batch's outputs, without filler, then its number and the batch itself."""
        for nbatch, batch in enumerate(self._infer(eval_data, num_batch, reset, sparse_row_id_fn)):
            outputs = self.get_outputs()
            if batch.pad:
                outputs = [output[: output.shape[0] - batch.pad] for output in outputs]
            yield [output.copy() for output in outputs], nbatch, batch

    def predict(
        self,
        eval_data: DataIter | NDArray | np.ndarray[Any, Any],
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowIdFn | None = None,
    ) -> Any:
        """Returns a list of the outputs for all of `eval_data`, without filler.

        A lone output is not put in a list unless `always_output_list` is set. Without
        `merge_batches`, the result has a list of outputs for each batch. An array in place of an
        iterator is run as one batch, and gives the first output.
        """
        if isinstance(eval_data, (NDArray, np.ndarray)):
            data = eval_data if isinstance(eval_data, NDArray) else nd.array(eval_data)
            self.forward(DataBatch([data]), is_train=False)
            return self.get_outputs()[0].copy()

        batches = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        by_batch = [outputs for outputs, _, _ in batches]
        if not merge_batches:
            return by_batch
        merged = [nd.concat(*parts, dim=0) for parts in zip(*by_batch, strict=True)]
        return merged[0] if len(merged) == 1 and not always_output_list else merged

    def forward_backward(self, data_batch: DataBatch) -> None:
        """Starts computing the outputs and gradients for a training batch."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def set_params(
        self,
        arg_params: Mapping[str, NDArray] | None,
        aux_params: Mapping[str, NDArray] | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copies in weights and auxiliary states. With `allow_missing`, any others are kept."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    def save_params(self, fname: FilePath) -> None:
        """Saves the weights and auxiliary states, replacing the file atomically."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: FilePath) -> None:
        """Sets the weights and auxiliary states from a parameter file."""
        self.set_params(*read_params(fname, self.symbol))

    def _train_epoch(
        self,
        run: Run,
        eval_metric: metric.EvalMetric,
        batch_end_callback: _Callbacks,
        monitor: Monitor | None,
        sparse_row_id_fn: RowIdFn | None,
        fit_locals: dict[str, Any],
    ) -> list[tuple[str, float]]:
        """Trains on every batch left in the epoch, and returns the metric's names and values.

        Callbacks see `fit_locals` beside this loop's own variables.
        """
        epoch = run.epoch
        if run.nbatch == 0:
            eval_metric.reset()
        batches = self._in_step(run.batches())
        data_batch = next(batches, None)
        if data_batch is None:
            raise ValueError(f"train_data gave no batch in epoch {epoch}; it may need a reset")
        for nbatch in itertools.count(run.nbatch):
            if monitor is not None:
                monitor.tic()
            self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward_backward(data_batch)
            self.update()
            self._measure(eval_metric, data_batch)
            next_data_batch = next(batches, None)
            if monitor is not None:
                monitor.toc_print()
            if next_data_batch is None:  # Read the metric before a callback can clear it.
                results = eval_metric.get_global_name_value()
            if batch_end_callback:
                param = BatchEndParam(epoch, nbatch, eval_metric, fit_locals | locals())
                _notify(batch_end_callback, param)
            if next_data_batch is None:
                break
            run.end_batch()
            data_batch = next_data_batch
        return results

    def _infer(
        self, data: DataIter, num_batch: int | None, reset: bool, sparse_row_id_fn: RowIdFn | None
    ) -> Iterator[DataBatch]:
        """Yields each batch once its forward pass has been started."""
        self._require_params()
        if reset:
            data.reset()
        for batch in itertools.islice(data, num_batch):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    def _measure(self, eval_metric: metric.EvalMetric, batch: DataBatch | list[DataBatch]) -> None:
        if isinstance(batch, list):  # It has a part for each context.
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    # Training with other processes.

    @property
    def _workers(self) -> Workers | None:
        """Those that this process trains with, once there is an optimizer. None if it is alone."""
        found = (holder._trainer.workers for holder in self._holders())
        return next((workers for workers in found if workers and workers.count > 1), None)

    def _in_step(self, batches: Iterable[DataBatch]) -> Iterator[DataBatch]:
        workers = self._workers
        return workers.in_step(batches) if workers else iter(batches)

    def _average_aux_states(self) -> None:
        for holder in self._holders():
            holder._trainer.average_aux_states(holder._replicas)

    def _report(self, message: str, *args: object) -> None:
        if not self._workers or self._workers.rank == 0:
            self.logger.info(message, *args)


def _notify(callbacks: _Callbacks, *args: object) -> None:
    for callback in [callbacks] if callable(callbacks) else callbacks or ():
        callback(*args)
