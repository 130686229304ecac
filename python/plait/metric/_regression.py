"""Metrics for real-valued outputs."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Arrays, Names, as_list, register
from ._on_device import MeanMetric, plain


class _ErrorMetric(MeanMetric):
    """Gives each batch one score, so batches weigh the same whatever their size."""

    def _score(self, label: NDArray, pred: NDArray) -> None:
        dtype = _exact_type(label, pred)
        ours, theirs = (_as_column(x).astype(dtype, copy=False) for x in (label, pred))
        extents = zip(ours.shape[::-1], theirs.shape[::-1], strict=False)
        if any(a != b and 1 not in (a, b) for a, b in extents):
            raise self._mismatch(label, pred)
        self._add(self._summarize(nd.broadcast_sub(ours, theirs)).astype("float64"), 1)

    def _summarize(self, errors: NDArray) -> Any:
        raise NotImplementedError


@register
class MAE(_ErrorMetric):
    """The mean absolute error, averaged over batches."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: NDArray) -> Any:
        return errors.abs().mean()


@register
class MSE(_ErrorMetric):
    """The mean squared error, averaged over batches."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: NDArray) -> Any:
        return errors.square().mean()


@register
class RMSE(_ErrorMetric):
    """The root of each batch's mean squared error, averaged over batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _summarize(self, errors: NDArray) -> Any:
        return errors.square().mean().sqrt()


@register
class Loss(MeanMetric):
    """The mean of every element of the outputs, for a network that outputs its loss."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: object, preds: Arrays) -> None:
        for pred in map(plain, as_list(preds)):
            total = pred.astype(_exact_type(pred), copy=False).sum()
            self._add(total.astype("float64"), pred.size)


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


def _exact_type(*arrays: NDArray) -> str:
    """The narrower of float32 and float64 that holds them."""
    is_narrow = all(x._dtype in ("float16", "bfloat16", "float32") for x in arrays)
    return "float32" if is_narrow else "float64"


def _as_column(values: NDArray) -> Any:
    """Turns a vector upright, so that shapes (n,) and (n, 1) do not broadcast to (n, n)."""
    return values.expand_dims(1) if values.ndim == 1 else values
