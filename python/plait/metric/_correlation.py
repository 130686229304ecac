"""Metrics of how predictions and labels vary together, which are not means over examples."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..ndarray import NDArray
from ._base import Arrays, Names, Values, register, registry
from ._on_device import COUNT, FIRST_STATISTIC, SUM, MeanMetric, as_whole, plain_pairs
from ._on_host import HostMetric, Record, by_key, keep_by_key


class _PooledMetric(MeanMetric):
    """A formula of some sums: averaged over batches if "macro", and of all at once if "micro"."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"average must be 'macro' or 'micro', got {average!r}")
        super().__init__(name, output_names, label_names, average=average)
        self.average = average

    def _add_batch(self, statistics: NDArray, refused: NDArray, size: int) -> None:
        zero = refused.zeros_like()
        if self.average == "micro":
            self._add(nd.concat(zero, zero, refused, statistics, dim=0), size)
        else:
            value = self._formula(*statistics.split(self._num_statistics, axis=0))
            self._add(nd.concat(value, zero, refused, dim=0), 1)

    def _settled(self, is_global: bool) -> list[Any]:
        totals = super()._settled(is_global)
        if self.average == "micro" and totals[COUNT]:
            with np.errstate(invalid="ignore", divide="ignore"):
                value = self._formula(*np.array(totals[FIRST_STATISTIC:]))
            totals[SUM] = float(value) * totals[COUNT]
        return totals

    def _formula(self, *statistics: Any) -> Any:
        """Works on NumPy's numbers, and on NDArrays of one element."""
        raise NotImplementedError


class _BinaryMetric(_PooledMetric):
    """Counts true negatives, false positives, false negatives and true positives."""

    _num_statistics = 4
    _refusal = "a batch may have only two distinct labels, but {} label(s) are of a third kind"

    def update(self, labels: Arrays, preds: Arrays) -> None:
        pairs = [pair for pair in plain_pairs(labels, preds) if self._has_examples(*pair)]
        if pairs:
            home = pairs[0][1].context
            parts = (self._counts(*pair).as_in_context(home) for pair in pairs)
            counts = functools.reduce(operator.add, parts)
            self._add_batch(counts[:-1], counts[-1:], sum(label.size for label, _ in pairs))

    def _has_examples(self, label: NDArray, pred: NDArray) -> bool:
        if pred.ndim < 2 or label.size * pred.shape[1] != pred.size:
            raise self._mismatch(label, pred)
        return pred.size > 0

    def _counts(self, label: NDArray, pred: NDArray) -> Any:
        """The statistics, and then the number of labels to refuse."""
        truth = as_whole(label).reshape(-1)
        outcomes = (truth == 1) * 2 + (as_whole(pred.argmax(axis=1)).reshape(-1) == 1)
        is_third = (truth > truth.min()) * (truth < truth.max())
        counts = nd.concat(outcomes.one_hot(4, dtype="int64"), is_third.expand_dims(1), dim=1)
        return counts.sum(axis=0).astype("float64")


@register
class F1(_BinaryMetric):
    """The harmonic mean of precision and recall, for class 1 against the other.

    With the `average` "macro", each batch gets a score, and the scores are averaged. With "micro",
    there is one score for all the examples.
    """

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _formula(self, *statistics: Any) -> Any:
        _, fp, fn, tp = statistics
        return 2 * tp / _or_one(2 * tp + fp + fn)


@register
class MCC(_BinaryMetric):
    """Matthews's correlation for two classes, or 0 if either side has one. `average` is `F1`'s."""

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _formula(self, *statistics: Any) -> Any:
        tn, fp, fn, tp = statistics
        return (tp * tn - fp * fn) / _or_one((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5


@registry.add_with_aliases("pearsonr")
class PearsonCorrelation(_PooledMetric):
    """The linear correlation of predictions with labels of their shape. `average` is `F1`'s."""

    _num_statistics = 6

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _clear(self) -> None:
        super()._clear()
        self._origin: NDArray | None = None

    def _score(self, label: NDArray, pred: NDArray) -> None:
        if label.shape != pred.shape:
            raise self._mismatch(label, pred)
        if label.size == 0:
            return
        both = nd.stack(*(x.astype("float64", copy=False).reshape(-1) for x in (label, pred)))
        # Measured from one of the examples, the sums of squares do not cancel.
        if self._origin is None or self.average == "macro":
            self._origin = both[:, :1].copy()
        both = both - self._origin.as_in_context(both.context)
        size = nd.full(1, label.size, both.context, "float64")
        sums = both.sum(axis=1), both.square().sum(axis=1), both.prod(axis=0).sum()
        self._add_batch(nd.concat(size, *sums, dim=0), size.zeros_like(), label.size)

    def _formula(self, *statistics: Any) -> Any:
        n, x, y, xx, yy, xy = statistics
        return (n * xy - x * y) / ((n * xx - x * x) * (n * yy - y * y)) ** 0.5


@register
class PCC(HostMetric):
    """`MCC` for any number of classes, over all the examples. It is NaN if either side has one.

    Predictions that have the labels' shape are taken to be class numbers.
    """

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in plain_pairs(labels, preds):
            guess = pred if pred.shape == label.shape or pred.ndim < 2 else pred.argmax(axis=1)
            if guess.size != label.size:
                raise self._mismatch(label, pred)
            self._submit(as_whole(label), as_whole(guess))
        self.num_inst += 1
        self.global_num_inst += 1

    def _digest(self, truth: Values, /, *others: Values) -> Record:
        """For each class: how often it is the label, the guess, and both."""
        [guess] = others
        is_label = np.arange(2 * len(truth)) < len(truth)
        is_hit = is_label & np.tile(truth == guess, 2)
        return by_key(np.concatenate([truth, guess]), is_label, ~is_label, is_hit)

    def _keep(self, records: list[Record], record: Record) -> None:
        keep_by_key(records, record)

    def _measure(self, *record: Values) -> float:
        _, truths, guesses, hits = by_key(*record)
        n = truths.sum()
        spread = (n * n - truths @ truths) * (n * n - guesses @ guesses)
        return float((n * hits.sum() - truths @ guesses) / spread**0.5) if spread else math.nan


def _or_one(x: Any) -> Any:
    return x + (x == 0)
