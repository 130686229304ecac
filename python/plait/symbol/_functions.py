"""The functions of `sym` that are not plain operators."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _core
from .._dtype import CODES, DTypeLike, dtype_name
from .._files import FilePath
from ..base import MXNetError
from . import _internal, _notes
from .symbol import Symbol, load_json

__all__ = [
    "Group",
    "Variable",
    "full",
    "load",
    "load_json",
    "maximum",
    "minimum",
    "ones",
    "pow",
    "power",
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
    `init` is its initializer. Further keywords are attributes, and have the form `__key__`.
    """
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, got {name!r}")
    if stype not in (None, "default"):
        raise MXNetError(f"variable {name!r}: the storage type {stype!r} is not supported")
    if plain := [key for key in kwargs if not _notes.is_note(key)]:
        raise ValueError(f"variable {name!r}: the attribute {plain[0]} must be __{plain[0]}__")
    kwargs |= {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else CODES[dtype_name(dtype)],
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


def zeros(shape: int | Sequence[int], dtype: DTypeLike = None, **kwargs: Any) -> Any:
    """A constant of zeros. An extent of 0 is inferred from its uses."""
    return _internal._zeros(shape=shape, dtype=dtype, **kwargs)


def ones(shape: int | Sequence[int], dtype: DTypeLike = None, **kwargs: Any) -> Any:
    """A constant of ones. An extent of 0 is inferred from its uses."""
    return _internal._ones(shape=shape, dtype=dtype, **kwargs)


def full(shape: int | Sequence[int], val: float, dtype: DTypeLike = None, **kwargs: Any) -> Any:
    """A constant of one value. An extent of 0 is inferred from its uses."""
    return _internal._full(shape=shape, dtype=dtype, value=val, **kwargs)


def power(base: Any, exp: Any) -> Any:
    """Element-wise `base ** exp` of symbols or numbers."""
    return base**exp


pow = power


def maximum(left: Any, right: Any) -> Any:
    """The element-wise larger of two symbols or numbers."""
    return _extreme("_Maximum", max, left, right)


def minimum(left: Any, right: Any) -> Any:
    """The element-wise smaller of two symbols or numbers."""
    return _extreme("_Minimum", min, left, right)


def _extreme(name: str, of_numbers: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if not isinstance(left, Symbol):
        left, right = right, left
    if not isinstance(left, Symbol):
        return of_numbers(left, right)
    if isinstance(right, Symbol):
        return left._apply(name, right)
    return left._apply(f"{name}Scalar", scalar=right)
