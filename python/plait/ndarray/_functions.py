"""The functions of `nd` that are not plain operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .. import _core
from .._dtype import DTypeLike, dtype_name, exactly
from .._operators import operator_named
from ..context import Context, _resolve, cpu
from ._call import call
from ._dlpack import from_dlpack
from ._subscript import as_shape, is_integer
from .ndarray import NDArray, array

ShapeLike = int | Sequence[int]


def waitall() -> None:
    """Waits for all pending work. Raises the earliest failure since the last call, if any."""
    _core.wait_all()


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike = None, stype: str | None = None
) -> NDArray:
    """A new array whose elements are not set."""
    if stype is not None and stype != "default":
        from . import sparse

        return sparse.empty(stype, shape, ctx, dtype)
    return _core.empty(as_shape(shape), dtype_name(dtype), _resolve(ctx))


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


def zeros_beside(model: NDArray, shape: ShapeLike) -> NDArray:
    """Zeros of the dtype and storage type of `model`, on its device."""
    return zeros(shape, model.context, model._dtype, model.stype)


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
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike = np.float32,
) -> NDArray:
    """Evenly spaced values from `start` (or 0) up to but without `stop`, each `repeat` times."""
    return _make("_arange", ctx, dtype, start=start, stop=stop, step=step, repeat=repeat)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike = np.float32,
) -> NDArray:
    """`num` evenly spaced values from `start`. With `endpoint`, the last is `stop`."""
    return _make("_linspace", ctx, dtype, start=start, stop=stop, num=num, endpoint=endpoint)


def eye(
    N: int,
    M: int = 0,
    k: int = 0,
    ctx: Context | None = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> NDArray:
    """`N` rows of `M` zeros, or of `N` if `M` is 0, with ones on the `k`-th upper diagonal."""
    return _make("_eye", ctx, dtype, N=N, M=M, k=k, **kwargs)


def _make(op: str, ctx: Context | None, dtype: DTypeLike, /, **attrs: Any) -> NDArray:
    made: NDArray = call(operator_named(op), (), {"ctx": ctx, "dtype": dtype_name(dtype), **attrs})
    return made


def from_numpy(
    ndarray: NumpyArray[Any], zero_copy: bool = True, array_cls: type = NDArray
) -> NDArray:
    """An array on the CPU with a NumPy array's dtype and, with `zero_copy`, its memory.

    NumPy's array then becomes read-only, since its writes would race with pending work. One that
    is read-only already is copied.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, got {type(ndarray).__name__}")
    if array_cls is not NDArray:
        raise TypeError(f"array_cls can only be NDArray, got {array_cls!r}")
    if zero_copy and not ndarray.flags.c_contiguous:
        raise ValueError("only a C-contiguous array can be shared; pass zero_copy=False to copy it")
    if not (zero_copy and ndarray.flags.writeable):
        return array(ndarray, cpu(), ndarray.dtype)
    shared = from_dlpack(ndarray)
    ndarray.flags.writeable = False
    return shared


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Joins arrays along an axis. Without `always_copy`, a single one is returned as it is."""
    if len(arrays) == 0:
        raise ValueError("concatenate needs at least one array")
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    device = arrays[0].context
    parts = tuple(part.as_in_context(device) for part in arrays)
    joined: NDArray = call(operator_named("Concat"), parts, {"dim": axis})
    return joined


def moveaxis(tensor: NDArray, source: ShapeLike, destination: ShapeLike) -> NDArray:
    """A copy in which some axes have new places. The others keep their order."""
    # NumPy works out the order, on an empty array whose extents number its axes.
    order = np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape
    moved: NDArray = tensor.transpose(order)
    return moved


def split_v2(
    ary: NDArray, indices_or_sections: ShapeLike, axis: int = 0, squeeze_axis: bool = False
) -> Any:
    """Cuts an axis into that many equal parts, or before each of those positions."""
    return ary.split_v2(indices_or_sections, axis, squeeze_axis)


def histogram(
    a: NDArray, bins: int | NDArray | Sequence[float] = 10, range: Sequence[float] | None = None
) -> Any:
    """The counts in some bins, and their edges. `bins` is the edges, or how many share `range`.

    With neither edges nor a range, this waits for the least and the greatest value, and the counts
    are float32 in place of int64.
    """
    if not is_integer(bins):
        return a._apply("_histogram", array(bins, a.context, a.dtype))
    if range is not None:
        return a._apply("_histogram", bin_cnt=bins, range=tuple(range))
    low, high = (float(a.min()), float(a.max())) if a.size > 0 else (0, 1)
    margin = 0.5 if low == high else 0
    values = a.astype("float64") if np.issubdtype(a.dtype, np.integer) else a
    return [x.astype("float32") for x in histogram(values, bins, (low - margin, high + margin))]


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Sets each row of `out` to zeros, with a one at that row's index."""
    indices.one_hot(out.shape[-1], dtype=out.dtype, out=out)
    return out


def _arithmetic(name: str, function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(lhs: NDArray | float, rhs: NDArray | float) -> Any:
        return function(lhs, rhs)

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"Element-wise `{name}` of arrays, which broadcast, or numbers."
    return apply


def _symmetric(name: str, of_numbers: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def combine(lhs: Any, rhs: Any) -> Any:
        if not isinstance(lhs, NDArray):
            return combine(rhs, lhs) if isinstance(rhs, NDArray) else of_numbers(lhs, rhs)
        if isinstance(rhs, NDArray):
            return lhs._apply(f"broadcast_{name}", rhs)
        return lhs._apply(f"_{name}_scalar", scalar=exactly(rhs))

    return _arithmetic(name, combine)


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
maximum = _symmetric("maximum", max)
minimum = _symmetric("minimum", min)
logical_and = _symmetric("logical_and", lambda a, b: int(bool(a) and bool(b)))
logical_or = _symmetric("logical_or", lambda a, b: int(bool(a) or bool(b)))
logical_xor = _symmetric("logical_xor", lambda a, b: int(bool(a) != bool(b)))

__all__ = [
    "add",
    "arange",
    "concatenate",
    "divide",
    "empty",
    "equal",
    "eye",
    "from_numpy",
    "full",
    "greater",
    "greater_equal",
    "histogram",
    "lesser",
    "lesser_equal",
    "linspace",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "modulo",
    "moveaxis",
    "multiply",
    "not_equal",
    "onehot_encode",
    "ones",
    "power",
    "split_v2",
    "subtract",
    "true_divide",
    "waitall",
    "zeros",
]
