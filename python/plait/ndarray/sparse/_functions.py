"""The functions of `nd.sparse` that serve both kinds of array."""

from collections.abc import Sequence
from typing import Any

from ..._dtype import DTypeLike
from ...context import Context
from ..ndarray import NDArray
from ..ndarray import array as any_array
from ._base import BaseSparseNDArray, zeros


def empty(
    stype: str, shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike = None
) -> NDArray:
    """An array in which nothing is stored: the same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike = None) -> NDArray:
    """A copy of a sparse array or of a SciPy matrix."""
    if not isinstance(source_array, BaseSparseNDArray) and not hasattr(source_array, "tocsr"):
        raise ValueError(
            f"the source must be sparse, got {type(source_array).__name__}; csr_matrix and"
            " row_sparse_array take a dense one"
        )
    return any_array(source_array, ctx, dtype)
