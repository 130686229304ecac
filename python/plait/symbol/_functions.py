"""The functions of `sym` that are not plain operators."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _core
from .._dtype import CODES, DTypeLike, dtype_name
from .._files import FilePath
from ..base import MXNetError
from ..ndarray.sparse._base import STYPES
from . import _internal, _notes
from .symbol import Symbol, load_json

__all__ = [
    "Group",
    "Variable",
    "arange",
    "eye",
    "full",
    "histogram",
    "hypot",
    "linspace",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "pow",
    "power",
    "split_v2",
    "var",
    "zeros",
]


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DTypeLike = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A named input of a graph.

    `shape` and `dtype` seed inference, `lr_mult` and `wd_mult` scale the optimizer's settings, and
    `init` is its initializer. `stype` is the storage type that `simple_bind` and modules give it.
    Further keywords are attributes, and have the form `__key__`.
    """
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, got {name!r}")
    if stype not in (None, *STYPES):
        raise MXNetError(f"variable {name!r}: stype must be one of {STYPES}, got {stype!r}")
    if plain := [key for key in kwargs if not _notes.is_note(key)]:
        raise ValueError(f"variable {name!r}: the attribute {plain[0]} must be __{plain[0]}__")
    kwargs |= {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else CODES[dtype_name(dtype)],
        "__storage_type__": None if stype is None else STYPES.index(stype),
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
    }
    notes = {key: _core.attr_text(value) for key, value in kwargs.items() if value is not None}
    return Symbol(_core.Symbol.variable(name, _notes.gather({**(attr or {}), **notes})))


Variable = var


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol with the outputs of several."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise TypeError(f"a group takes one or more symbols, got {members!r}")
    return Symbol(_core.Symbol.group([member._graph for member in members]))


def load(fname: FilePath) -> Symbol:
    """Reads a graph from a JSON file."""
    return Symbol(_core.Symbol.load(os.fsencode(fname)))


def zeros(shape: int | Sequence[int], dtype: DTypeLike = None, **kwargs: Any) -> Symbol:
    """A constant of zeros. An extent of 0 is inferred from its uses."""
    return _internal._zeros(shape=shape, dtype=dtype, **kwargs)


def ones(shape: int | Sequence[int], dtype: DTypeLike = None, **kwargs: Any) -> Symbol:
    """A constant of ones. An extent of 0 is inferred from its uses."""
    return _internal._ones(shape=shape, dtype=dtype, **kwargs)


def full(shape: int | Sequence[int], val: float, dtype: DTypeLike = None, **kwargs: Any) -> Symbol:
    """A constant of one value. An extent of 0 is inferred from its uses."""
    return _internal._full(shape=shape, dtype=dtype, value=val, **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: DTypeLike = None,
) -> Symbol:
    """Numbers `step` apart from `start` to before `stop`, each `repeat` times.

    With no `stop` they run from 0 to before `start`, or with `infer_range`, as far as uses need.
    """
    return _internal._arange(start, stop, step, repeat, infer_range, name=name, dtype=dtype)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: DTypeLike = None,
) -> Symbol:
    """`num` evenly spaced numbers from `start` to `stop`, which is left out unless `endpoint`."""
    return _internal._linspace(start, stop, num=num, endpoint=endpoint, name=name, dtype=dtype)


def eye(N: int, M: int = 0, k: int = 0, dtype: DTypeLike = None, **kwargs: Any) -> Symbol:
    """An N by M matrix, square if M is 0, with ones on the diagonal `k` above the main one."""
    return _internal._eye(N, M, k, dtype=dtype, **kwargs)


def histogram(
    a: Symbol, bins: int | Symbol = 10, range: Sequence[float] | None = None, **kwargs: Any
) -> Symbol:
    """The counts and the edges of `bins` equal bins over `range`, or of bins with given edges."""
    if isinstance(bins, Symbol):
        return _internal._histogram(a, bins, **kwargs)
    if range is None:
        raise ValueError("a histogram of a symbol needs a range, or the edges of its bins")
    return _internal._histogram(a, bin_cnt=bins, range=range, **kwargs)


def split_v2(
    ary: Symbol, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False
) -> Symbol:
    """Cuts an axis into so many equal parts, or before each of a tuple of positions."""
    parts: Symbol = ary.split_v2(indices_or_sections, axis, squeeze_axis)
    return parts


def power(base: Any, exp: Any) -> Any:
    """Element-wise `base ** exp` of symbols or numbers."""
    return base**exp


pow = power


def maximum(left: Any, right: Any) -> Any:
    """The element-wise larger of two symbols or numbers."""
    return _commuting("_Maximum", max, left, right)


def minimum(left: Any, right: Any) -> Any:
    """The element-wise smaller of two symbols or numbers."""
    return _commuting("_Minimum", min, left, right)


def hypot(left: Any, right: Any) -> Any:
    """Element-wise `sqrt(left**2 + right**2)` of symbols or numbers."""
    return _commuting("_Hypot", math.hypot, left, right)


def _commuting(name: str, of_numbers: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not isinstance(left, Symbol):
        left, right = right, left
    if not isinstance(left, Symbol):
        return of_numbers(left, right)
    if isinstance(right, Symbol):
        return left._apply(name, right)
    return left._apply(f"{name}Scalar", scalar=right)
