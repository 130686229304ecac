"""Arrays of which some rows are stored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ... import _core
from ..._dtype import DTypeLike
from ...context import Context
from .._indexing import index_beside
from .._subscript import as_shape, is_integer
from ..ndarray import NDArray, array
from ._base import BaseSparseNDArray, cast, zeros
from ._parts import Integers, Parts, Shape, own_copy, run, whole_numbers


class RowSparseNDArray(BaseSparseNDArray):
    """An array whose rows `indices` are `data`, and whose other rows are zero.

    `row_sparse_array` makes one. It suits the gradient of a table of which a batch reads few rows.
    """

    _STYPE = "row_sparse"
    # A weight is read and updated by rows all over. So once it serves as one, it keeps a dense
    # table, and its parts hold only while that has the version at which they were stored.
    _table: NDArray | None = None
    _version = 0

    def retain(self, *args: Any, **kwargs: Any) -> Any:
        """Applies `sparse.retain`, with this as its first input."""
        return self._apply("_sparse_retain", *args, **kwargs)

    def __iter__(self) -> Iterator[NDArray]:
        return iter(self.tostype("default"))

    def __reduce__(self) -> tuple[Any, ...]:
        return row_sparse_array, (tuple(self._parts[:2]), self.shape, self.context)

    def _keys(self) -> Integers:
        return self._parts.indices.asnumpy()

    @staticmethod
    def _parts_at(shape: Shape, keys: Integers, data: NDArray) -> Parts:
        return Parts(data, index_beside(data, keys))

    @staticmethod
    def _by_key(dense: NDArray) -> NDArray:
        return dense

    def _as_table(self) -> NDArray:
        """The dense array that holds the value from now on. It may be written to."""
        if self._table is None:
            self._table = self._elements()
            self._version = _core.version(self._table)
        return self._table

    def _is_stale(self, table: NDArray) -> bool:
        return _core.version(table) != self._version

    @property
    def _parts(self) -> Parts:
        if self._table is not None and self._is_stale(self._table):
            self._stored = self._nonzero_parts(self._table)
            self._version = _core.version(self._table)
        return self._stored

    def _elements(self) -> NDArray:
        return super()._elements() if self._table is None else self._table

    def wait_to_read(self) -> None:
        """Waits until the value is computed. Raises the error, if any, that spoiled it."""
        if self._table is None:
            super().wait_to_read()
        else:
            self._table.wait_to_read()

    def _store(self, parts: Parts) -> None:
        if (table := self._table) is not None:
            if self._is_stale(table):
                _core.fill(table, 0)
            else:
                old = self._stored
                run("_put", table, old.indices, old.data.zeros_like(), out=table)
            run("_put", table, parts.indices, parts.data, out=table)
            self._version = _core.version(table)
        self._stored = parts

    def _store_dense(self, dense: NDArray) -> None:
        if self._table is None:
            super()._store_dense(dense)
        else:
            _core.copy(dense, self._table)


def row_sparse_array(
    arg1: Any,
    shape: Sequence[int] | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike = None,
) -> NDArray:
    """A `RowSparseNDArray` from `(data, indices)`, from an array, or of zeros from a shape.

    `indices` must ascend. Without `shape`, the last of them is the last row. The dtype is that of
    the source if it has one, and else float32.
    """
    if isinstance(arg1, tuple) and all(map(is_integer, arg1)):
        made = zeros("row_sparse", arg1, ctx, dtype)
    elif isinstance(arg1, tuple):
        if len(arg1) != 2:
            raise ValueError(f"expected (data, indices) or a shape, got {len(arg1)} items")
        data, rows = own_copy(arg1[0], ctx, dtype), whole_numbers("indices", arg1[1])
        if shape is None:
            shape = (int(rows.max(initial=-1)) + 1, *data.shape[1:])
        made = RowSparseNDArray._of(as_shape(shape), Parts(data, index_beside(data, rows)))
        made.check_format()
    elif isinstance(arg1, RowSparseNDArray):
        made = array(arg1, ctx, dtype)
    else:
        made = cast(own_copy(arg1, ctx, dtype), "row_sparse")
    if shape is not None and made.shape != as_shape(shape):
        raise ValueError(f"the source has shape {made.shape}, but shape is {shape}")
    return made
