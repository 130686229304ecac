"""The dense arrays that a sparse one is made of, and the steps that work on them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray as NumpyArray

from ... import _core
from ..._dtype import DTypeLike
from ..._operators import operator_named
from ...base import MXNetError
from ...context import Context
from .._call import call
from .._indexing import index_beside
from ..ndarray import NDArray, array

Shape: TypeAlias = tuple[int, ...]
Integers: TypeAlias = NumpyArray[np.int64]


class Parts(NamedTuple):
    """Nothing writes to these, and no gradient passes them, so sparse arrays share them freely."""

    data: NDArray
    indices: NDArray
    indptr: NDArray | None = None


def run(name: str, /, *inputs: NDArray, **attrs: Any) -> Any:
    return call(operator_named(name), inputs, attrs)


def take_rows(table: NDArray, rows: Integers) -> NDArray:
    """Zeros stand for a row of -1."""
    taken: NDArray = run("_take_rows", table, index_beside(table, rows))
    return taken


def converted(x: NDArray, dtype: str, device: tuple[int, int]) -> NDArray:
    """`x` itself, if it has that dtype and device."""
    return x if (x._dtype, x._device) == (dtype, device) else _core.copy_to(x, dtype, device)


def own_copy(source: Any, ctx: Context | None, dtype: DTypeLike) -> NDArray:
    """As `nd.array`, but a NumPy array keeps its dtype too, and no gradient passes."""
    if isinstance(source, NDArray):
        return array(source._dense().detach(), ctx, dtype)
    return array(source, ctx, getattr(source, "dtype", None) if dtype is None else dtype)


def whole_numbers(name: str, given: Any) -> Integers:
    """A vector that a user gave."""
    values = np.asarray(given)
    if values.ndim != 1:
        raise MXNetError(f"{name} must be a vector, got shape {values.shape}")
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)
    if len(wrong := np.flatnonzero(whole != values)):
        place = wrong[0]
        raise MXNetError(f"{name} must hold whole numbers, but item {place} is {values[place]}")
    return whole
