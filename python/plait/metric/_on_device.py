"""Metrics that add up on the device of their arrays, as engine tasks, and wait only when read."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..ndarray import NDArray
from ._base import Arrays, EvalMetric, Names, paired

# The places in a vector of totals. A metric's further statistics follow.
SUM, COUNT, REFUSED, FIRST_STATISTIC = range(4)


def _accumulate(sums: list[NDArray], terms: NDArray) -> None:
    """Keeps a sum for each device and length. It may take over `terms`."""
    for total in sums:
        if total.size == terms.size and total.context == terms.context:
            total += terms
            return
    sums.append(terms)


def _move(sums: list[NDArray], *totals: list[Any]) -> None:
    """Waits. A shorter vector adds to the first places. After a failure, nothing has moved."""
    for terms in [x.asnumpy().ravel().tolist() for x in sums]:
        for total in totals:
            for place, term in enumerate(terms):
                total[place] += int(term) if place in (COUNT, REFUSED) else term
    sums.clear()


def _total(is_global: bool, place: int) -> Any:
    """One of `EvalMetric`'s attributes, which a subclass may read and write as usual."""

    def read(metric: MeanMetric) -> Any:
        return metric._settled(is_global)[place]

    def write(metric: MeanMetric, value: Any) -> None:
        metric._settled(is_global)[place] = value

    return property(read, write)


class MeanMetric(EvalMetric):
    """A metric whose `_score` queues what each pair of arrays adds to the totals.

    Saved runs hold its attributes by name, so those keep their names and their meanings.
    """

    sum_metric, num_inst = _total(False, SUM), _total(False, COUNT)
    global_sum_metric, global_num_inst = _total(True, SUM), _total(True, COUNT)

    # The sums that are still on their devices: since `reset_local`, and before it.
    _recent: list[NDArray]
    _earlier: list[NDArray]
    _local: list[Any]
    _num_statistics = 0
    #: Says what is wrong with the labels that were refused, given their number.
    _refusal = ""

    def __init__(self, name: str, output_names: Names, label_names: Names, **kwargs: Any) -> None:
        self._clear()
        super().__init__(name, output_names, label_names, has_global_stats=True, **kwargs)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in plain_pairs(labels, preds):
            self._score(label, pred)

    def reset(self) -> None:
        self._clear()

    def reset_local(self) -> None:
        for terms in self._recent:
            _accumulate(self._earlier, terms)
        self._recent, self._local = [], self._zeros()

    def _score(self, label: NDArray, pred: NDArray) -> None:
        """Calls `_add`."""
        raise NotImplementedError

    def _add(self, terms: NDArray, count: int = 0) -> None:
        """Takes over `terms`, a float64 vector. `count` is for one that is known on the host."""
        _accumulate(self._recent, terms)
        self._local[COUNT] += count
        self._global[COUNT] += count

    def _settled(self, is_global: bool) -> list[Any]:
        """The totals, once the batches so far are in them."""
        _move(self._recent, self._local, self._global)
        if is_global:
            _move(self._earlier, self._global)
        totals = self._global if is_global else self._local
        if totals[REFUSED]:
            raise ValueError(f"{self.name}: {self._refusal.format(totals[REFUSED])}")
        return totals

    def _clear(self) -> None:
        self._local, self._global = self._zeros(), self._zeros()
        self._recent, self._earlier = [], []

    def _zeros(self) -> list[Any]:
        return [0.0, 0, 0] + [0.0] * self._num_statistics


def plain(array: NDArray) -> NDArray:
    """Dense, and out of sight of autograd."""
    if not isinstance(array, NDArray):
        raise TypeError(f"a metric takes NDArrays, got {type(array).__name__}")
    return array.detach()._dense()


def plain_pairs(labels: Arrays, preds: Arrays) -> list[tuple[NDArray, NDArray]]:
    """Each label is on the device of its prediction."""
    pairs = [(plain(label), plain(pred)) for label, pred in paired(labels, preds)]
    return [(label.as_in_context(pred.context), pred) for label, pred in pairs]


def as_floats(array: NDArray) -> NDArray:
    return array if "float" in array._dtype else array.astype(np.float64)


def as_whole(array: NDArray) -> NDArray:
    return array.astype(np.int64, copy=False)
