"""A base for iterators that make each batch whole."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ..ndarray import NDArray
from ._batch import DataBatch
from ._iterator import DataIter


class BatchSource(DataIter):
    """Offers both of `DataIter`'s ways to read, for a subclass that overrides `_advance`."""

    current_batch: DataBatch | None = None

    def _advance(self) -> DataBatch:
        """Returns the next batch, or raises `StopIteration`."""
        raise NotImplementedError

    def next(self) -> DataBatch:
        self.current_batch = batch = self._advance()
        return batch  # Another thread may have replaced the current one.

    def iter_next(self) -> bool:
        try:
            self.current_batch = self._advance()
        except StopIteration:
            return False
        return True

    def getdata(self) -> Sequence[NDArray]:
        return self._current.data

    def getlabel(self) -> Sequence[NDArray] | None:
        return self._current.label

    def getindex(self) -> ArrayLike | None:
        return self._current.index

    def getpad(self) -> int | None:
        return self._current.pad

    @property
    def _current(self) -> DataBatch:
        if self.current_batch is None:
            raise ValueError("there is no current batch until next or iter_next is called")
        return self.current_batch
