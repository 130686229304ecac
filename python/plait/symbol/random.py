"""Symbols that draw new random numbers in every forward pass."""

from collections.abc import Sequence
from typing import Any

from .._dtype import DTypeLike
from . import _internal

__all__ = ["normal", "randint", "uniform"]

_ShapeLike = int | Sequence[int] | None


def uniform(
    low: float = 0,
    high: float = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws evenly from [low, high)."""
    return _internal._random_uniform(low=low, high=high, shape=shape, dtype=dtype, **kwargs)


def normal(
    loc: float = 0,
    scale: float = 1,
    shape: _ShapeLike = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> Any:
    """Draws from the normal distribution of mean `loc` and standard deviation `scale`."""
    return _internal._random_normal(loc=loc, scale=scale, shape=shape, dtype=dtype, **kwargs)


def randint(
    low: int, high: int, shape: _ShapeLike = None, dtype: DTypeLike = None, **kwargs: Any
) -> Any:
    """Draws whole numbers evenly from [low, high)."""
    return _internal._random_randint(low=low, high=high, shape=shape, dtype=dtype, **kwargs)
