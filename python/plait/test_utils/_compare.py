"""Comparisons of arrays, Plait's or NumPy's, and of symbols."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._dtype import BFLOAT16
from ..ndarray import NDArray
from ..symbol import Symbol
from ._settings import ByDType, default_atols, default_rtols, get_atol, get_rtol

__all__ = [
    "almost_equal",
    "assert_allclose",
    "assert_almost_equal",
    "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err",
    "assert_exception",
    "compare_ndarray_tuple",
    "same",
    "same_array",
    "same_symbol_structure",
]

#: A number, one for each dtype, or None for the default. Of two dtypes, the looser counts.
Tolerance = float | Mapping[Any, float] | None


def to_numpy(x: Any) -> NumpyArray[Any]:
    if isinstance(x, NDArray):
        return (x.astype("float32") if x.dtype == BFLOAT16 else x).asnumpy()
    return np.asarray(x)


def same(a: Any, b: Any) -> bool:
    """Whether the shapes and the elements are equal."""
    return np.array_equal(to_numpy(a), to_numpy(b))


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere. The defaults are float64's."""
    if not use_broadcast:
        _assert_one_shape(a, b)
    return np.allclose(to_numpy(a), to_numpy(b), get_rtol(rtol), get_atol(atol), equal_nan)


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Fails unless `abs(a - b) <= atol + rtol * abs(b)` everywhere.

    The defaults follow the less precise dtype. The message lists the `mismatches[0]` worst places.
    """
    if not use_broadcast:
        _assert_one_shape(a, b)
    assert_almost_equal_with_err(a, b, rtol, atol, 0, names, equal_nan, mismatches)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """As `assert_almost_equal`, but a fraction `etol` of the elements may differ."""
    rtol = _tolerance(rtol, default_rtols(), a, b)
    atol = _tolerance(atol, default_atols(), a, b)
    a, b = np.broadcast_arrays(to_numpy(a), to_numpy(b))
    is_exact = rtol == atol == 0 and not equal_nan  # So that large integers keep every digit.
    places = np.flatnonzero(a != b if is_exact else ~np.isclose(a, b, rtol, atol, equal_nan))
    if len(places) <= (etol or 0) * a.size:
        return
    with np.errstate(invalid="ignore"):
        errors = np.abs(a.flat[places].astype(np.float64) - b.flat[places])
    lines = [
        f"{len(places)} of {a.size} elements of {names[0]} and {names[1]} differ by more than"
        f" rtol={rtol} and atol={atol} allow"
    ]
    for place in places[np.argsort(errors)[::-1][: mismatches[0]]]:
        index = tuple(map(int, np.unravel_index(place, a.shape)))
        lines.append(f"  at {index}: {a[index]!s} and {b[index]!s}")
    raise AssertionError("\n".join(lines))


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """As `assert_almost_equal`, apart from the places where either is NaN."""
    a, b = to_numpy(a), to_numpy(b)
    skipped = np.isnan(a) | np.isnan(b)
    a, b = (np.where(skipped, np.zeros_like(x), x) for x in (a, b))
    assert_almost_equal(a, b, rtol, atol, names)


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal`, with the defaults of NumPy's function of this name."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` on nested tuples, such as optimizer states. None matches anything."""
    if t1 is None or t2 is None:
        return
    if isinstance(t1, Sequence):
        for first, second in zip(t1, t2, strict=True):
            compare_ndarray_tuple(first, second, rtol, atol)
    else:
        assert_almost_equal(t1, t2, rtol, atol)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays are the same elements in memory. It writes to one, and restores it."""
    if not same(array1, array2):
        return False
    before = array1.copy()
    array1[:] = to_numpy(before) == 0
    follows = same(array1, array2)
    array1[:] = before
    return follows


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order."""
    first, second = ([n["op"] for n in json.loads(x.tojson())["nodes"]] for x in (sym1, sym2))
    return first == second


def assert_exception(
    f: Callable[..., object], exception_type: type[BaseException], *args: Any, **kwargs: Any
) -> None:
    """Fails unless `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{getattr(f, '__name__', f)} raised no {exception_type}")


def _assert_one_shape(a: Any, b: Any) -> None:
    if np.shape(a) != np.shape(b):
        raise AssertionError(f"the shapes differ: {np.shape(a)} and {np.shape(b)}")


def _tolerance(given: Tolerance, defaults: ByDType, *arrays: Any) -> float:
    if given is not None and not isinstance(given, Mapping):
        return given
    table = defaults | {np.dtype(dtype): value for dtype, value in (given or {}).items()}
    table.setdefault(BFLOAT16, table[np.dtype("float16")])
    dtypes = [x.dtype if isinstance(x, NDArray) else np.asarray(x).dtype for x in arrays]
    return max(table.get(np.dtype(dtype), 0) for dtype in dtypes)
