"""The functions of `nd` that are not plain operators."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._dtype import DTypeLike, dtype_name
from ..context import Context, _resolve
from ._indexing import is_integer
from .ndarray import NDArray, array

ShapeLike = int | Sequence[int]


def waitall() -> None:
    """Waits for all pending work. Raises the earliest failure since the last call, if any."""
    _core.wait_all()


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike = None, stype: str | None = None
) -> NDArray:
    """A new array whose elements are not set."""
    if stype not in (None, "default"):
        raise _core.MXNetError(f"the storage type {stype!r} is not supported")
    extents: Any = (shape,) if is_integer(shape) else shape
    return _core.empty(tuple(map(operator.index, extents)), dtype_name(dtype), _resolve(ctx))


def full(
    shape: ShapeLike,
    val: float,
    ctx: Context | None = None,
    dtype: DTypeLike = np.float32,
    out: NDArray | None = None,
) -> NDArray:
    """An array of one value."""
    result = empty(shape, ctx, dtype) if out is None else out
    result[:] = val
    return result


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike = None,
    stype: str | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of zeros."""
    return full(shape, 0, out=empty(shape, ctx, dtype, stype) if out is None else out)


def ones(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of ones."""
    return full(shape, 1, ctx, dtype, out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: None = None,
    ctx: Context | None = None,
    dtype: DTypeLike = np.float32,
) -> NDArray:
    """Evenly spaced values from `start` (or 0) up to but without `stop`, each `repeat` times."""
    if step == 0 or not math.isfinite(step):
        raise _core.MXNetError(f"[arange] the step must be finite and not 0, got {step}")
    first, last = (0, start) if stop is None else (start, stop)
    return array(np.repeat(np.arange(first, last, step), repeat), ctx, dtype)


def _arithmetic(name: str, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(lhs: NDArray | float, rhs: NDArray | float) -> Any:
        return function(lhs, rhs)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"Element-wise `{name}` of arrays, which broadcast, or numbers."
    return apply


def _extreme(name: str, of_numbers: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def choose(lhs: Any, rhs: Any) -> Any:
        if not isinstance(lhs, NDArray):
            return choose(rhs, lhs) if isinstance(rhs, NDArray) else of_numbers(lhs, rhs)
        if isinstance(rhs, NDArray):
            return lhs._apply(f"broadcast_{name}", rhs)
        return lhs._apply(f"_{name}_scalar", scalar=rhs)

    return _arithmetic(name, choose)


def power(base: NDArray | float, exp: NDArray | float) -> Any:
    """Element-wise `base ** exp` of arrays, which broadcast, or numbers."""
    return operator.pow(base, exp)


add = _arithmetic("add", operator.add)
subtract = _arithmetic("subtract", operator.sub)
multiply = _arithmetic("multiply", operator.mul)
divide = true_divide = _arithmetic("divide", operator.truediv)
modulo = _arithmetic("modulo", operator.mod)
equal = _arithmetic("equal", operator.eq)
not_equal = _arithmetic("not_equal", operator.ne)
greater = _arithmetic("greater", operator.gt)
greater_equal = _arithmetic("greater_equal", operator.ge)
lesser = _arithmetic("lesser", operator.lt)
lesser_equal = _arithmetic("lesser_equal", operator.le)
maximum = _extreme("maximum", max)
minimum = _extreme("minimum", min)

__all__ = [
    "add",
    "arange",
    "divide",
    "empty",
    "equal",
    "full",
    "greater",
    "greater_equal",
    "lesser",
    "lesser_equal",
    "maximum",
    "minimum",
    "modulo",
    "multiply",
    "not_equal",
    "ones",
    "power",
    "subtract",
    "true_divide",
    "waitall",
    "zeros",
]
