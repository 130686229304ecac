"""The estimator that came before `Module`, as a layer over it."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import io, metric, model
from . import ndarray as nd
from .context import Context, cpu
from .initializer import Uniform
from .ndarray import NDArray

if TYPE_CHECKING:
    from ._files import FilePath
    from .initializer._base import Filler
    from .kvstore import KVStore
    from .metric._composite import MetricSpec
    from .module import Module
    from .module._base import _Callbacks
    from .monitor import Monitor
    from .optimizer import Optimizer
    from .symbol import Symbol

_UNIFORM = Uniform(0.01)


class FeedForward:
    """A network with its parameters, for older programs. New ones have more choice with `Module`.

    Its methods take iterators or whole arrays, which they cut into batches of `numpy_batch_size`.
    `epoch_size` counts the batches of an epoch, and `kwargs` go to the optimizer.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Filler = _UNIFORM,
        numpy_batch_size: int = 128,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol = symbol
        self.ctx = [ctx] if isinstance(ctx, Context) else list(ctx or [cpu()])
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.kwargs = optimizer, kwargs
        self.initializer = initializer
        self.numpy_batch_size = numpy_batch_size
        self.arg_params, self.aux_params = arg_params, aux_params
        self.allow_extra_params = allow_extra_params
        #: The module that predicts, after what it was made from.
        self._cached: tuple[tuple[object, ...], Module] | None = None

    @staticmethod
    def load(
        prefix: FilePath, epoch: int, ctx: Context | Sequence[Context] | None = None, **kwargs: Any
    ) -> FeedForward:
        """Reads a checkpoint. `kwargs` go to the constructor."""
        symbol, weights, states = model.load_checkpoint(prefix, epoch)
        return FeedForward(
            symbol, ctx, arg_params=weights, aux_params=states, begin_epoch=epoch, **kwargs
        )

    @staticmethod
    def create(
        symbol: Symbol,
        X: Any,
        y: Any = None,
        ctx: Context | Sequence[Context] | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Filler = _UNIFORM,
        eval_data: Any = None,
        eval_metric: MetricSpec = "acc",
        epoch_end_callback: _Callbacks = None,
        batch_end_callback: _Callbacks = None,
        kvstore: str | KVStore | None = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: _Callbacks = None,
        eval_batch_end_callback: _Callbacks = None,
        **kwargs: Any,
    ) -> FeedForward:
        """Makes a model, and fits it."""
        made = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        made.fit(
            X,
            y,
            eval_data,
            eval_metric,
            epoch_end_callback,
            batch_end_callback,
            kvstore,
            logger,
            work_load_list,
            eval_end_callback=eval_end_callback,
            eval_batch_end_callback=eval_batch_end_callback,
        )
        return made

    def save(
        self, prefix: FilePath, epoch: int | None = None, remove_amp_cast: bool = True
    ) -> None:
        """Writes a checkpoint, which by default has the number `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None:
            raise ValueError("save needs an epoch, as the model has no num_epoch")
        model.save_checkpoint(prefix, epoch, self.symbol, *self._params())

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: MetricSpec = "acc",
        epoch_end_callback: _Callbacks = None,
        batch_end_callback: _Callbacks = None,
        kvstore: str | KVStore | None = "local",
        logger: Any = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Monitor | None = None,
        eval_end_callback: _Callbacks = None,
        eval_batch_end_callback: _Callbacks = None,
    ) -> None:
        """Trains as `Module.fit` does. `eval_data` may also be a pair of arrays."""
        if y is None and not isinstance(X, io.DataIter):
            raise ValueError("to train on an array, fit needs its labels as y")
        batches = self._batches(X, y, shuffle=True, last_batch_handle="roll_over")
        if self.epoch_size is not None:
            batches = io.ResizeIter(batches, self.epoch_size, reset_internal=False)
        settings = {"context": self.ctx, "work_load_list": work_load_list}
        labels = _names(batches.provide_label or ())
        module = self._module(batches, labels, logger=logger or logging, **settings)
        module.fit(
            batches,
            self._batches(*eval_data) if isinstance(eval_data, tuple | list) else eval_data,
            eval_metric,
            epoch_end_callback,
            batch_end_callback,
            kvstore,
            self.optimizer,
            self.kwargs,
            eval_end_callback,
            eval_batch_end_callback,
            self.initializer,
            self.arg_params,
            self.aux_params,
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )
        self.arg_params, self.aux_params = module.get_params()

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The output as a NumPy array, or a list of several. `return_data` adds data and labels."""
        batches = self._batches(X)
        rows = []
        for outputs, _, batch in self._predictor(batches).iter_predict(batches, num_batch, reset):
            inputs = (batch.data, batch.label or []) if return_data else ()
            kept = [[x[: len(x) - (batch.pad or 0)].copy() for x in group] for group in inputs]
            rows.append([outputs, *kept])
        results = tuple(map(_joined, zip(*rows, strict=True)))
        return results if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: MetricSpec = "acc",
        num_batch: int | None = None,
        batch_end_callback: _Callbacks = None,
        reset: bool = True,
    ) -> Any:
        """The metric's value over an iterator with labels."""
        if not isinstance(X, io.DataIter):
            raise TypeError(f"score needs an iterator with labels, got {type(X).__name__}")
        made = metric.create(eval_metric)
        self._predictor(X).score(X, made, num_batch, batch_end_callback, reset=reset)
        return made.get()[1]

    def _params(self) -> tuple[Mapping[str, NDArray], Mapping[str, NDArray]]:
        if self.arg_params is None:
            raise RuntimeError("the model has no parameters: call fit or load first")
        return self.arg_params, self.aux_params or {}

    def _batches(self, data: Any, labels: Any = None, **options: Any) -> io.DataIter:
        if isinstance(data, io.DataIter):
            return data
        labels = np.zeros(len(data)) if labels is None else labels
        if getattr(labels, "shape", ())[1:] == (1,):
            labels = labels.reshape(-1)
        return io.NDArrayIter(data, labels, min(len(data), self.numpy_batch_size), **options)

    def _module(self, batches: io.DataIter, labels: Sequence[str], **settings: Any) -> Module:
        from .module import Module  # It imports `model`, which offers this class.

        return Module(self.symbol, _names(batches.provide_data), labels, **settings)

    def _predictor(self, batches: io.DataIter) -> Module:
        """It is kept while the parameters are the same arrays, and follows changes of shape."""
        weights, states = self._params()
        sources = self.symbol, *weights.values(), *states.values()
        names = _names(batches.provide_data)
        if self._cached:
            old, module = self._cached
            if list(map(id, old)) == list(map(id, sources)) and module.data_names == names:
                return module
        labels = [n for n in self.symbol.list_arguments() if n.endswith("label") and n not in names]
        module = self._module(batches, labels, context=self.ctx[0])
        module.bind(batches.provide_data, for_training=False)
        module.set_params(weights, states, allow_extra=self.allow_extra_params)
        self._cached = sources, module
        return module


def _names(inputs: Sequence[Any]) -> list[str]:
    return [name for name, *_ in inputs]


def _joined(by_batch: Sequence[Sequence[NDArray]]) -> Any:
    columns = [nd.concat(*parts, dim=0).asnumpy() for parts in zip(*by_batch, strict=True)]
    return columns[0] if len(columns) == 1 else columns
