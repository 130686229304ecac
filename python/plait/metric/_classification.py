"""Metrics for labels that are class numbers."""

from __future__ import annotations

import numpy as np

from ._base import Names, PairMetric, Values, register, registry

_SMALLEST_PROBABILITY = 1e-10


class _ClassMetric(PairMetric):
    def _rows(self, label: Values, pred: Values, axis: int = -1) -> tuple[Values, Values]:
        """The labels as a vector of integers, and a row of class scores for each."""
        if not -pred.ndim <= axis < pred.ndim or label.size * pred.shape[axis] != pred.size:
            raise self._mismatch(label, pred)
        scores = np.moveaxis(pred, axis, -1).reshape(label.size, pred.shape[axis])
        return label.ravel().astype(np.intp), scores

    def _likelihoods(self, classes: Values, probabilities: Values) -> Values:
        """The probability that each row gives to its class."""
        try:
            return probabilities[np.arange(len(classes)), classes].astype(np.float64)
        except IndexError:
            raise ValueError(
                f"{self.name}: there are {probabilities.shape[1]} classes,"
                f" but the labels run from {classes.min()} to {classes.max()}"
            ) from None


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

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        if pred.shape == label.shape:
            hits = pred.astype(np.intp) == label.astype(np.intp)
        else:
            classes, scores = self._rows(label, pred, self.axis)
            hits = scores.argmax(axis=1) == classes
        return int(np.count_nonzero(hits)), label.size


@registry.add_with_aliases("top_k_accuracy", "top_k_acc")
class TopKAccuracy(_ClassMetric):
    """The share of examples whose label is among the `top_k` best scores."""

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

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        classes, scores = self._rows(label, pred)
        k = min(self.top_k, scores.shape[1])
        best = np.argpartition(scores, -k, axis=1)[:, -k:]
        return int(np.count_nonzero(best == classes[:, None])), label.size


class _LogLoss(_ClassMetric):
    def __init__(self, eps: float, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        likelihoods = self._likelihoods(*self._rows(label, pred))
        return -float(np.log(likelihoods + self.eps).sum()), label.size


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
        super().__init__(name, output_names, label_names, ignore_label=ignore_label)
        self.ignore_label = ignore_label
        self.axis = axis

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        classes, probabilities = self._rows(label, pred, self.axis)
        counted = classes != self.ignore_label
        likelihoods = self._likelihoods(np.where(counted, classes, 0), probabilities)[counted]
        losses = -np.log(np.maximum(likelihoods, _SMALLEST_PROBABILITY))
        return float(losses.sum()), losses.size

    def _value(self, total: float, count: int) -> float:
        return float(np.exp(super()._value(total, count)))
