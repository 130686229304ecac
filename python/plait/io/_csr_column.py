"""A CSR matrix from which batches are cut."""

import numpy as np
from numpy.typing import NDArray as NumpyArray

from ..ndarray import NDArray
from ..ndarray.sparse import CSRNDArray, csr_matrix
from ..ndarray.sparse._csr import select_rows


class CsrColumn:
    """Its parts are in main memory, where a batch costs no more than its own entries."""

    ndim = 2

    def __init__(self, matrix: CSRNDArray) -> None:
        self.shape = matrix.shape
        self._data, self._indices = matrix.data.asnumpy(), matrix.indices.asnumpy()
        self._indptr = matrix.indptr.asnumpy()
        self.dtype = self._data.dtype

    def take(self, rows: NumpyArray[np.intp]) -> NDArray:
        entries, indptr = select_rows(self._indptr, rows)
        parts = self._data[entries], self._indices[entries], indptr
        return csr_matrix(parts, (len(rows), self.shape[1]))
