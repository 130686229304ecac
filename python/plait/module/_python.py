"""Modules without parameters, whose passes are written in Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import ndarray as nd
from .._checkpoint import Params
from ..initializer._base import Filler
from ..io import DataBatch, DataDesc
from ..kvstore import KVStore
from ..metric import EvalMetric
from ..monitor import Monitor
from ..ndarray import NDArray
from ..optimizer import Optimizer
from ._base import BaseModule
from ._roles import describe, name_list
from ._steps import (
    DEFAULT_INITIALIZER,
    DEFAULT_OPTIMIZER_PARAMS,
    GradReq,
    OptimizerParams,
    Shapes,
    Steps,
)


class PythonModule(BaseModule):
    """The base of a step in a `SequentialModule` that is no graph.

    A subclass overrides `_compute_output_shapes`, which may read `_data_shapes` and
    `_label_shapes`, and then `forward`, `get_outputs`, `backward` and `get_input_grads`.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names = name_list("data_names", data_names)
        self._label_names = name_list("label_names", label_names)
        self._output_names = name_list("output_names", output_names)
        self._data_shapes: list[DataDesc] = []
        self._label_shapes: list[DataDesc] | None = None
        self._output_shapes: list[tuple[str, tuple[int, ...]]] = []

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        return self._label_shapes

    @property
    def output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return self._output_shapes

    def bind(
        self,
        data_shapes: Shapes,
        label_shapes: Shapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Steps | None = None,
        grad_req: GradReq = "write",
    ) -> None:
        """Takes note of the shapes. There is nothing to allocate, so it may be called again."""
        self._data_shapes = describe("data", data_shapes, self._data_names)
        self._label_shapes = (
            describe("label", label_shapes, self._label_names) if label_shapes else None
        )
        self._output_shapes = self._compute_output_shapes()
        self._set_bound(for_training, inputs_need_grad)

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Mapping[str, NDArray] | None = None,
        aux_params: Mapping[str, NDArray] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_optimizer(
        self,
        kvstore: str | KVStore | None = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: OptimizerParams = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is nothing to update."""

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[Any] | None, pre_sliced: bool = False
    ) -> None:
        if pre_sliced:
            raise ValueError("a PythonModule takes whole batches, not labels that are pre_sliced")
        if self._label_shapes is not None:
            eval_metric.update(labels or [], self.get_outputs())

    def install_monitor(self, mon: Monitor) -> None:
        """There is no graph to watch."""

    def _compute_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and shape of each output."""
        raise NotImplementedError(f"{type(self).__name__} must override _compute_output_shapes")


class PythonLossModule(PythonModule):
    """A loss, known by its gradient. Its output is its input, the scores.

    `grad_func(scores, labels)` gives the gradient for the scores, as an NDArray or a NumPy array.
    In its place a subclass may override `_backward_impl`, to set `_scores_grad` from `_scores` and
    `_labels`.
    """

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[NDArray, NDArray], Any] | None = None,
    ) -> None:
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        if len(self._data_names) != 1 or len(self._label_names) != 1:
            raise ValueError(f"a loss has one input and one label, got {data_names}, {label_names}")
        if grad_func is not None and not callable(grad_func):
            raise TypeError(f"grad_func must be a function, got {type(grad_func).__name__}")
        self._name = name
        self._grad_func = grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        self._labels = data_batch.label[0] if data_batch.label else None

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        if out_grads is not None:
            raise ValueError("a loss comes last, so it takes no out_grads")
        if not self.for_training:
            raise RuntimeError("there are no gradients: bind with for_training=True")
        if self._labels is None:
            raise RuntimeError("backward needs a forward pass on a batch with labels")
        self._backward_impl()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]

    def _compute_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        return [(self._output_names[0], self._data_shapes[0].shape)]

    def _backward_impl(self) -> None:
        if self._grad_func is None:
            raise NotImplementedError("pass grad_func, or override _backward_impl")
        scores = self._scores
        gradient = self._grad_func(scores, self._labels)
        if getattr(gradient, "shape", None) != scores.shape:
            got = getattr(gradient, "shape", gradient)
            raise ValueError(f"grad_func must give an array of shape {scores.shape}, got {got}")
        self._scores_grad = nd.array(gradient, scores.context, scores.dtype)
