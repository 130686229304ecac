"""Metrics whose totals grow with the data, so that only the host can keep them."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from ..context import cpu
from ..ndarray import NDArray
from ._base import EvalMetric, Names, Values
from ._on_device import plain

#: Equally long vectors.
Record: TypeAlias = tuple[Values, ...]

# A batch this far back has long been computed, so reading it holds nothing up.
_MOST_UNREAD = 64


class HostMetric(EvalMetric):
    """Queues copies of a few vectors from each batch, and makes records of them later.

    Saved runs hold its attributes by name, so those keep their names and their meanings.
    """

    def __init__(self, name: str, output_names: Names, label_names: Names, **kwargs: Any) -> None:
        super().__init__(name, output_names, label_names, **{"has_global_stats": True} | kwargs)

    def reset(self) -> None:
        self.num_inst = self.global_num_inst = 0
        self._local: list[Record] = []
        self._global: list[Record] = []
        # Each batch's copies, and whether it came after the last `reset_local`.
        self._unread: list[tuple[list[NDArray], bool]] = []

    def reset_local(self) -> None:
        self.num_inst = 0
        self._local = []
        self._unread = [(vectors, False) for vectors, _ in self._unread]

    def get(self) -> tuple[str, float]:
        return self.name, self._result(self._local)

    def get_global(self) -> tuple[str, float]:
        return self.name, self._result(self._global if self._has_global_stats else self._local)

    @property
    def sum_metric(self) -> float:  # type: ignore[override]
        """The value times `num_inst`."""
        return self._result(self._local) * self.num_inst

    @property
    def global_sum_metric(self) -> float:  # type: ignore[override]
        """The global value times `global_num_inst`."""
        return self._result(self._global) * self.global_num_inst

    def _submit(self, *vectors: NDArray) -> None:
        self._unread.append(([plain(x).copyto(cpu()) for x in vectors], True))
        self._read(leaving=_MOST_UNREAD)

    def _read(self, leaving: int) -> None:
        """A batch that is at fault stays, and raises each time until `reset`."""
        while len(self._unread) > leaving:
            vectors, is_local = self._unread[0]
            record = self._digest(*(x.asnumpy().ravel() for x in vectors))
            self._unread.pop(0)
            self._keep(self._global, record)
            if is_local:
                self._keep(self._local, record)

    def _result(self, records: list[Record]) -> float:
        self._read(leaving=0)
        return self._measure(*joined(records)) if records else math.nan

    def _digest(self, first: Values, /, *others: Values) -> Record:
        """What to keep of the vectors that `_submit` got."""
        raise NotImplementedError

    def _keep(self, records: list[Record], record: Record) -> None:
        records.append(record)

    def _measure(self, *record: Values) -> float:
        raise NotImplementedError


def joined(records: list[Record]) -> list[Values]:
    return [np.concatenate(parts) for parts in zip(*records, strict=True)]


def by_key(keys: Values, *weights: Values) -> Record:
    """The distinct keys, rising, and the total of each vector of weights for each."""
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, *(np.bincount(places, each, len(distinct)) for each in weights)


def keep_by_key(records: list[Record], record: Record) -> None:
    """A `_keep` for records of keys and weights, whose memory follows the distinct keys."""
    # Merging only records of like sizes sorts each example a logarithmic number of times.
    while records and len(records[-1][0]) <= 2 * len(record[0]):
        record = by_key(*joined([records.pop(), record]))
    records.append(record)
