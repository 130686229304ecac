"""Random arrays. Each function takes its shape and dtype from `out` where that is given."""

from __future__ import annotations

from typing import Any

from .._dtype import DTypeLike
from .._operators import operator_named
from ..base import MXNetError
from ..context import Context
from ._call import call
from ._functions import ShapeLike, empty
from .ndarray import NDArray

__all__ = ["normal", "randint", "randn", "uniform"]


def uniform(
    low: float = 0,
    high: float = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """Draws evenly from [low, high)."""
    return _draw("_random_uniform", shape, dtype, ctx, out, low=low, high=high)


def normal(
    loc: float = 0,
    scale: float = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """Draws from the normal distribution of mean `loc` and standard deviation `scale`."""
    return _draw("_random_normal", shape, dtype, ctx, out, loc=loc, scale=scale)


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the extents as separate arguments."""
    return normal(shape=shape or None, **kwargs)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    *,
    name: str | None = None,
) -> NDArray:
    """Draws whole numbers evenly from [low, high). They are int32 by default."""
    dtype = "int32" if dtype is None and out is None else dtype
    return _draw("_random_randint", shape, dtype, ctx, out, low=low, high=high)


def _draw(
    name: str,
    shape: ShapeLike | None,
    dtype: DTypeLike,
    ctx: Context | None,
    out: NDArray | None,
    **parameters: float,
) -> NDArray:
    for key, value in parameters.items():
        if isinstance(value, NDArray):
            raise MXNetError(f"[{name}] {key} must be a number; an array is not supported")
    if out is None:
        out, shape = empty(1 if shape is None else shape, ctx, dtype), None
    call(operator_named(name), (), {"shape": shape, "dtype": dtype, "out": out, **parameters})
    return out
