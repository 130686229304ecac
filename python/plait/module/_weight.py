"""A weight that has a copy on each context."""

from __future__ import annotations

from ..kvstore import KVStore
from ..ndarray import NDArray
from ..ndarray._functions import zeros_beside
from ..ndarray.sparse._rules import retained


class Weight:
    """It is updated in one place, the first context or a store, and the copies follow.

    Those of a row-sparse weight follow only when they are needed, as a batch reads few rows.
    """

    def __init__(self, name: str, arrays: list[NDArray]) -> None:
        self.name = name
        self.arrays = arrays
        self.is_table = arrays[0].stype == "row_sparse"
        self._is_behind = False
        self._store: KVStore | None = None
        #: The batch whose rows the copies hold, until it has been run.
        self._batch: object = None

    def follow(self, store: KVStore | None = None) -> None:
        """Takes note of a new value in `store`, or without one in the first array."""
        self._store, self._is_behind, self._batch = store, True, None
        if not self.is_table:
            self.catch_up()

    def prepare(self, batch: object, row_ids: NDArray | None) -> None:
        self.catch_up(row_ids)
        self._batch = batch

    def serve(self, batch: object) -> None:
        """Makes sure that the copies have the rows that `batch` reads."""
        if batch is not self._batch:
            self.catch_up()
        self._batch = None

    def catch_up(self, row_ids: NDArray | None = None) -> None:
        """Brings the copies up to date, or makes them hold these rows and no others."""
        if not self._is_behind:
            return
        first, *others = self.arrays
        if self._store is None:
            for array in others:
                array[:] = first if row_ids is None else retained(first, row_ids)
        elif row_ids is None:
            self._store.pull(self.name, self.arrays, ignore_sparse=False)
        else:
            self._store.row_sparse_pull(self.name, self.arrays, row_ids=row_ids)
        self._is_behind = row_ids is not None


class Learner:
    """A weight, its gradient on each context, and the array that takes their sum."""

    def __init__(self, weight: Weight, gradients: list[NDArray], grad_req: str) -> None:
        self.weight = weight
        self.gradients = gradients
        self._total = gradients[0] if grad_req == "write" else None

    @property
    def total(self) -> NDArray:
        """The first gradient, unless later passes add to that."""
        if self._total is None:
            self._total = zeros_beside(self.gradients[0], self.gradients[0].shape)
        return self._total
