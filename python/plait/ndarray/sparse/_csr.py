"""Matrices that are stored by compressed rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _core
from ..._dtype import DTypeLike
from ...base import MXNetError
from ...context import Context
from .._indexing import index_beside
from .._subscript import as_shape, is_integer, position
from ..ndarray import NDArray, array
from ._base import BaseSparseNDArray, cast, is_recorded, zeros
from ._parts import Integers, Parts, Shape, own_copy, take_rows, whole_numbers


class CSRNDArray(BaseSparseNDArray):
    """A matrix whose row `i` has the entries from `indptr[i]` up to `indptr[i + 1]`: their columns
    are in `indices`, and their values in `data`. `csr_matrix` makes one."""

    _STYPE = "csr"
    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row's entries start, and then their end, as int64."""
        return self._starts.copy()

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        from scipy import sparse

        data, indices, _ = self._parts
        parts = data.asnumpy(), indices.asnumpy(), self._starts.asnumpy()
        return sparse.csr_matrix(parts, self.shape)

    def __getitem__(self, key: Any) -> NDArray:
        """A row or a slice of rows is a CSR matrix. Any other subscript gives a dense copy."""
        if is_integer(key):
            row = position(int(key), 0, len(self))
            key = slice(row, row + 1)
        if not isinstance(key, slice) or key == slice(None) or is_recorded(self):
            return super().__getitem__(key)
        rows = range(len(self))[key]
        if rows.step != 1 or not rows:
            return self._rows(np.array(rows, np.int64))
        starts = self._starts[rows.start : rows.stop + 1].asnumpy()
        data, indices = (x[starts[0] : starts[-1]].copy() for x in self._parts[:2])
        indptr = index_beside(data, starts - starts[0])
        return self._of((len(rows), self.shape[1]), Parts(data, indices, indptr))

    def __reduce__(self) -> tuple[Any, ...]:
        return csr_matrix, (tuple(self._parts), self.shape, self.context)

    @property
    def _starts(self) -> NDArray:
        indptr = self._parts.indptr
        assert indptr is not None
        return indptr

    def _rows(self, rows: Integers) -> CSRNDArray:
        entries, indptr = select_rows(self._starts.asnumpy(), rows)
        data, indices = (take_rows(x, entries) for x in self._parts[:2])
        return self._of(
            (len(rows), self.shape[1]), Parts(data, indices, index_beside(data, indptr))
        )

    def _keys(self) -> Integers:
        rows = np.repeat(np.arange(len(self)), np.diff(self._starts.asnumpy()))
        keys: Integers = rows * self.shape[1] + self._parts.indices.asnumpy()
        return keys

    @staticmethod
    def _parts_at(shape: Shape, keys: Integers, data: NDArray) -> Parts:
        indptr = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1])
        return Parts(data, index_beside(data, keys % max(shape[1], 1)), index_beside(data, indptr))

    @staticmethod
    def _by_key(dense: NDArray) -> NDArray:
        return _core.reshaped(dense, (dense.size,))


def select_rows(indptr: Integers, rows: Integers) -> tuple[Integers, Integers]:
    """The entries of some rows, and the `indptr` of the matrix that they make."""
    counts = indptr[rows + 1] - indptr[rows]
    starts = np.concatenate([[0], np.cumsum(counts)])
    return np.repeat(indptr[rows] - starts[:-1], counts) + np.arange(starts[-1]), starts


def csr_matrix(
    arg1: Any,
    shape: Sequence[int] | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike = None,
) -> NDArray:
    """A `CSRNDArray` from an array or a SciPy matrix, of zeros from a shape, or from a tuple:

    - `(data, indices, indptr)`, in which the columns of each row must ascend;
    - `(data, (rows, columns))` in any order. Values for one place add up.

    Without `shape`, it is the smallest that has every entry. The dtype is that of the source if it
    has one, and else float32.
    """
    match arg1:
        case tuple([rows, columns]) if is_integer(rows) and is_integer(columns):
            made = zeros("csr", (rows, columns), ctx, dtype)
        case tuple([data, (rows, columns)]):
            made = _from_coordinates(own_copy(data, ctx, dtype), rows, columns, shape)
        case tuple([data, indices, indptr]):
            made = _from_parts(own_copy(data, ctx, dtype), indices, indptr, shape)
        case tuple():
            raise ValueError("expected (data, indices, indptr), (data, (rows, columns)) or a shape")
        case CSRNDArray():
            made = array(arg1, ctx, dtype)
        case _ if hasattr(arg1, "tocsr"):
            source = arg1.tocsr(copy=True)
            source.sum_duplicates()
            data = own_copy(source.data, ctx, dtype)
            made = _from_parts(data, source.indices, source.indptr, source.shape)
        case _:
            made = cast(own_copy(arg1, ctx, dtype), "csr")
    if shape is not None and made.shape != as_shape(shape):
        raise ValueError(f"the source has shape {made.shape}, but shape is {shape}")
    return made


def _from_parts(data: NDArray, indices: Any, indptr: Any, shape: Sequence[int] | None) -> NDArray:
    columns, starts = whole_numbers("indices", indices), whole_numbers("indptr", indptr)
    if shape is None:
        shape = max(len(starts) - 1, 0), int(columns.max(initial=-1)) + 1
    parts = Parts(data, index_beside(data, columns), index_beside(data, starts))
    made = CSRNDArray._of(as_shape(shape), parts)
    made.check_format()
    return made


def _from_coordinates(
    data: NDArray, rows: Any, columns: Any, shape: Sequence[int] | None
) -> NDArray:
    places = whole_numbers("rows", rows), whole_numbers("columns", columns)
    if not data.shape == places[0].shape == places[1].shape:
        shapes = data.shape, places[0].shape, places[1].shape
        raise MXNetError(f"data, rows and columns must have one shape, got {shapes}")
    if shape is None:
        shape = [int(along.max(initial=-1)) + 1 for along in places]
    made = zeros("csr", shape, data.context, data._dtype)
    for axis, along, extent in zip(("row", "column"), places, made.shape, strict=True):
        if len(outside := along[(along < 0) | (along >= extent)]):
            raise MXNetError(f"{axis} {outside[0]} is out of range for shape {made.shape}")
    keys, owners = np.unique(places[0] * made.shape[1] + places[1], return_inverse=True)
    values = data._readable()
    sums = np.zeros(len(keys), values.dtype)
    np.add.at(sums, owners, values)
    data = array(sums, data.context, data._dtype)
    return CSRNDArray._of(made.shape, CSRNDArray._parts_at(made.shape, keys, data))
