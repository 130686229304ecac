"""Calling an operator with a sparse array among its arguments. The core sends such calls here."""

from __future__ import annotations

from typing import Any

from ... import _core
from ..._operators import Operator, operator_named
from .._call import call
from ..ndarray import NDArray
from ._base import BaseSparseNDArray, is_recorded
from ._rules import DIFFERENTIABLE, RULES, Call


def apply(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    operator, out = operator_named(name), kwargs.get("out")
    result = _by_rule(operator, args, kwargs) if isinstance(out, NDArray | None) else None
    if result is None:
        result = _on_dense_copies(operator, args, kwargs)
    elif out is not None:
        out._assign(result)
    return result if out is None else out


def _by_rule(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = operator.op.name
    if name not in RULES:
        return None
    own = {key: value for key, value in kwargs.items() if key not in ("out", "name")}
    inputs, named, attrs = operator.sort_arguments(args, own, NDArray)
    inputs += [named.pop(key) for key in operator.input_names[len(inputs) :] if key in named]
    if named or (name not in DIFFERENTIABLE and any(map(is_recorded, inputs))):
        return None
    return RULES[name](Call(name, inputs, attrs, kwargs.get("out")))


def _on_dense_copies(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What the operator writes to a copy, as an output or a state, goes back to the array."""
    copies: dict[int, tuple[NDArray, NDArray, int]] = {}

    def dense(x: Any) -> Any:
        if isinstance(x, list | tuple) and any(isinstance(item, NDArray) for item in x):
            return [dense(item) for item in x]
        if not isinstance(x, BaseSparseNDArray):
            return x
        if id(x) not in copies:
            copy = x._dense()
            copies[id(x)] = x, copy, _core.version(copy)
        return copies[id(x)][1]

    result = call(operator, tuple(map(dense, args)), {key: dense(x) for key, x in kwargs.items()})
    for array, copy, version in copies.values():
        if _core.version(copy) != version:
            array._assign(copy)
    return result


_core.set_sparse_caller(apply)
