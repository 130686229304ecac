"""Metrics for labels that are class numbers."""

from __future__ import annotations

import numpy as np

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Names, register, registry
from ._on_device import MeanMetric, as_floats, as_whole

_SMALLEST_PROBABILITY = 1e-10


class _ClassMetric(MeanMetric):
    def _scores(self, label: NDArray, pred: NDArray, axis: int = -1) -> NDArray:
        """`pred` as floats, if it has a score for each class of each label."""
        shape = pred.shape
        if not -len(shape) <= axis < len(shape) or label.size * shape[axis] != pred.size:
            raise self._mismatch(label, pred)
        self._refusal = f"there are {shape[axis]} classes, but {{}} label(s) lie outside them"
        return as_floats(pred)


@registry.add_with_aliases("acc")
class Accuracy(_ClassMetric):
    """The share of examples whose best score, along `axis`, is the label's.

    Predictions that have the labels' shape are taken to be class numbers.
    """

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _score(self, label: NDArray, pred: NDArray) -> None:
        if pred.shape == label.shape:
            hits = as_whole(pred) == as_whole(label)
            self._add(hits.astype("float64").sum(), label.size)
        else:
            scores = self._scores(label, pred, self.axis)
            self._add(nd._internal._count_hits(scores, label, axis=self.axis))


@registry.add_with_aliases("top_k_accuracy", "top_k_acc")
class TopKAccuracy(_ClassMetric):
    """The share of examples whose label is among the `top_k` best scores. Earlier ties win."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ValueError(f"top_k must be at least 1, got {top_k}")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _score(self, label: NDArray, pred: NDArray) -> None:
        self._add(nd._internal._count_hits(self._scores(label, pred), label, top_k=self.top_k))


class _LogLoss(_ClassMetric):
    def __init__(self, eps: float, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _score(self, label: NDArray, pred: NDArray) -> None:
        self._add(nd._internal._sum_log_losses(self._scores(label, pred), label, eps=self.eps))


@registry.add_with_aliases("ce")
class CrossEntropy(_LogLoss):
    """The mean of `-log(p + eps)`, where `p` is the probability given to the label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@registry.add_with_aliases("nll_loss")
class NegativeLogLikelihood(_LogLoss):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(_ClassMetric):
    """The exponential of the cross-entropy, over labels other than `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label = ignore_label
        self.axis = axis

    def _score(self, label: NDArray, pred: NDArray) -> None:
        totals = nd._internal._sum_log_losses(
            self._scores(label, pred, self.axis),
            label,
            axis=self.axis,
            least=_SMALLEST_PROBABILITY,
            ignore_label=None if self.ignore_label is None else int(self.ignore_label),
        )
        self._add(totals)

    def _value(self, total: float, count: int) -> float:
        return float(np.exp(super()._value(total, count)))
