"""The operators whose work on a sparse array follows what it stores.

A rule gives the result of a call, or None to have the operator run on dense copies.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._attributes import flag
from ...base import MXNetError
from .._functions import ones
from .._functions import zeros as dense_zeros
from .._indexing import index_beside
from ..ndarray import NDArray
from ._base import BaseSparseNDArray, cast, is_recorded, zeros
from ._csr import CSRNDArray
from ._over_parts import Csr, over_parts
from ._parts import Parts, run, take_rows
from ._row_sparse import RowSparseNDArray


class Call(NamedTuple):
    name: str
    inputs: list[NDArray]
    attrs: dict[str, Any]
    out: NDArray | None

    def on(self, *inputs: NDArray, **more: Any) -> Any:
        """The same operator's result for other inputs."""
        return run(self.name, *inputs, **self.attrs, **more)


Rule = Callable[[Call], Any]
RULES: dict[str, Rule] = {}
#: The others' rules are passed over if an input carries a gradient.
DIFFERENTIABLE: set[str] = set()


def _rule_of(names: str, differentiable: bool = False) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        DIFFERENTIABLE.update(names.split() if differentiable else ())
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


# One input.


@_rule_of("cast_storage", differentiable=True)
def _cast(call: Call) -> Any:
    match call.inputs, call.attrs:
        case [x], {"stype": stype} if len(call.attrs) == 1:
            try:
                return cast(x, stype)
            except MXNetError as error:
                raise MXNetError(f"[cast_storage] {error}") from None
    return None


@_rule_of("zeros_like")
def _zeros_like(call: Call) -> Any:
    match call.inputs:
        case [BaseSparseNDArray() as x]:
            return zeros(x.stype, x.shape, x.context, x._dtype)
    return None


@_rule_of(
    """BlockGrad Cast _copy _div_scalar _mul_scalar abs arcsin arcsinh arctan arctanh cbrt ceil
    degrees expm1 fix floor log1p negative radians relu rint round sign sin sinh sqrt square tan
    tanh trunc"""
)
def _keeps_zero(call: Call) -> Any:
    match call.inputs:
        case [BaseSparseNDArray() as x]:
            return x._with_data(call.on(x._parts.data))
    return None


@_rule_of(
    """clip _equal_scalar _greater_equal_scalar _greater_scalar _lesser_equal_scalar _lesser_scalar
    _not_equal_scalar"""
)
def _may_keep_zero(call: Call) -> Any:
    match call.inputs:
        case [BaseSparseNDArray() as x] if not call.on(_zero_beside(x)):
            return _keeps_zero(call)
    return None


@_rule_of("sum norm")
def _reduce(call: Call) -> Any:
    match call.name, call.inputs, call.attrs.get("axis"):
        case _, [BaseSparseNDArray() as x], None if call.attrs.keys() <= {"axis"}:
            return call.on(x._parts.data.reshape(-1) if x._parts.data.size else _zero_beside(x))
        case "sum", [CSRNDArray() as x], 0 | 1 as axis if (
            len(call.attrs) == 1 and "float" in x._dtype
        ):
            weights = ones(x.shape[axis], x.context, x._dtype)
            return run("_csr_dot", *_operand(x), weights, transpose_a=axis == 0)
    return None


@_rule_of("_contrib_getnnz", differentiable=True)
def _count(call: Call) -> Any:
    match call.inputs, str(call.attrs.get("axis")):
        case [CSRNDArray() as x], "None":
            return index_beside(x, [len(x._parts.data)])
        case [CSRNDArray() as x], "0" | "-2":
            return index_beside(x, np.bincount(x._parts.indices.asnumpy(), minlength=x.shape[1]))
        case [CSRNDArray() as x], "1" | "-1":
            return x._starts[1:] - x._starts[:-1]
    return None


def _zero_beside(x: NDArray) -> NDArray:
    return dense_zeros(1, x.context, x._dtype)


# Several inputs.


@_rule_of("add_n broadcast_add broadcast_sub elemwise_add elemwise_sub")
def _add(call: Call) -> Any:
    match call.inputs:
        case [total, RowSparseNDArray() as term] if total is call.out and total.shape == term.shape:
            if _is_table(total):
                table, (data, ids, _) = _table_of(total), term._parts
                run("_put", table, ids, call.on(run("_take_rows", table, ids), data), out=table)
                return total
    return _on_union(call)


def _on_union(call: Call) -> Any:
    match call.inputs:
        case [BaseSparseNDArray() as first, *_]:
            alike = [x for x in call.inputs if isinstance(x, type(first))]
            if len(alike) == len(call.inputs) and all(x.shape == first.shape for x in alike):
                keys = functools.reduce(np.union1d, (x._keys() for x in alike))
                return first._at(keys, call.on(*(x._data_at(keys) for x in alike)))
    return None


@_rule_of("broadcast_mul elemwise_mul")
def _multiply(call: Call) -> Any:
    match call.inputs:
        case [BaseSparseNDArray(), BaseSparseNDArray()]:
            return _on_union(call)
        case [BaseSparseNDArray() as x, factor] | [factor, BaseSparseNDArray() as x]:
            if factor.shape == x.shape:
                factors = take_rows(x._by_key(factor), x._keys())
            elif isinstance(x, CSRNDArray) and call.name == "broadcast_mul":
                factors = _spread_over_entries(factor, x)
            else:
                return None
            return None if factors is None else x._with_data(call.on(x._parts.data, factors))
    return None


def _spread_over_entries(factor: NDArray, x: CSRNDArray) -> Any:
    """The values at the entries of `x`, of a row or a column that is stretched to its shape."""
    height, width = x.shape
    if factor.shape in ((width,), (1, width)):
        return run("_take_rows", x._by_key(factor), x._parts.indices)
    return take_rows(x._by_key(factor), x._keys() // width) if factor.shape == (height, 1) else None


# Rows.


@_rule_of("_sparse_retain")
def _retain(call: Call) -> Any:
    match call.inputs:
        case [RowSparseNDArray() as x, ids] if not call.attrs:
            return retained(x, ids)
    return None


def retained(x: NDArray, ids: NDArray) -> RowSparseNDArray:
    """Some rows of an array, which are all stored, whether they are zero or not."""
    ids = ids._dense().detach().as_in_context(x.context)
    rows, _ = run("_distinct_ids", ids, length=len(x))
    if isinstance(x, RowSparseNDArray) and not _is_table(x):
        data = x._data_at(rows.asnumpy())
    else:
        data = run("_take_rows", x._dense().detach(), rows)
    return RowSparseNDArray._of(x.shape, Parts(data, rows))


@_rule_of("take")
def _take(call: Call) -> Any:
    match call.inputs, call.attrs.get("axis", 0), call.attrs.get("mode", "clip"):
        case [CSRNDArray() as x, ids], 0, "clip" | "wrap" as mode if ids.ndim == 1 and len(x):
            rows = ids.astype("int64").asnumpy()
            return x._rows(rows % len(x) if mode == "wrap" else rows.clip(0, len(x) - 1))
    return None


@_rule_of("slice")
def _slice(call: Call) -> Any:
    match call.inputs, call.attrs:
        case [CSRNDArray() as x], {"begin": begin, "end": end} if len(call.attrs) == 2:
            match np.ravel(begin).tolist(), np.ravel(end).tolist():
                case [first], [last]:
                    return x[first:last].detach()
                case [first, left], [last, right]:
                    return cast(x[first:last]._dense()[:, left:right], "csr")
    return None


@_rule_of("Concat")
def _concat(call: Call) -> Any:
    blocks = [x for x in call.inputs if isinstance(x, CSRNDArray)]
    widths = {x.shape[1] for x in blocks}
    if call.attrs.get("dim") != 0 or len(blocks) < len(call.inputs) or len(widths) != 1:
        return None
    data = call.on(*(x._parts.data for x in blocks))
    indices = call.on(*(x._parts.indices for x in blocks))
    counts = [np.diff(x._starts.asnumpy()) for x in blocks]
    indptr = np.cumsum(np.concatenate([[0], *counts]))
    parts = Parts(data, indices, index_beside(data, indptr))
    return CSRNDArray._of((len(indptr) - 1, *widths), parts)


# Products, layers and losses.


def _operand(x: NDArray) -> Any:
    """A row-sparse one is a weight, which the next call will read again."""
    if isinstance(x, RowSparseNDArray):
        x._as_table()
    return Csr(x._history, *x._parts) if isinstance(x, CSRNDArray) else x._dense()


@_rule_of(
    """Embedding binary_cross_entropy_loss hierarchical_sigmoid_loss nce_loss
    selective_fully_connected""",
    differentiable=True,
)
def _over_parts(call: Call) -> Any:
    name, inputs, attrs = over_parts(call.name, list(map(_operand, call.inputs)), call.attrs, run)
    return run(name, *inputs, **attrs)


@_rule_of("dot", differentiable=True)
def _dot(call: Call) -> Any:
    if not call.attrs.keys() <= {"transpose_a", "transpose_b", "forward_stype"}:
        return None
    turns_lhs, turns_rhs = flag(call.attrs, "transpose_a"), flag(call.attrs, "transpose_b")
    stype = str(call.attrs.get("forward_stype"))
    match call.inputs:
        case [CSRNDArray() as lhs, rhs] if rhs.ndim <= 2 or not turns_rhs:
            by_rows = stype in ("None", "row_sparse") and not any(map(is_recorded, call.inputs))
            result = _product(lhs, turns_lhs, rhs.T if turns_rhs else rhs, by_rows)
        case [lhs, CSRNDArray() as rhs] if lhs.ndim <= 2:
            result = _product(rhs, not turns_rhs, lhs if turns_lhs else lhs.T, by_rows=False).T
        case _:
            result = call.on(*(x._dense() for x in call.inputs))
    return result if stype in ("None", result.stype) else cast(result, stype)


def _product(lhs: CSRNDArray, transposed: bool, rhs: NDArray, by_rows: bool) -> Any:
    operand, rhs = _operand(lhs), _operand(rhs) if rhs.stype == "row_sparse" else rhs._dense()
    if not (transposed and by_rows):
        return run("_csr_dot", *operand, rhs, transpose_a=transposed)
    columns, places = run("_distinct_ids", operand.indices, length=lhs.shape[1])
    narrow = _core.placeholder((len(lhs), len(columns)), lhs._dtype, lhs._device)
    rows = run("_csr_dot", *operand._replace(matrix=narrow, indices=places), rhs, transpose_a=True)
    return RowSparseNDArray._of((lhs.shape[1], *rows.shape[1:]), Parts(rows, columns))


# Updates.


def _is_table(x: NDArray) -> bool:
    """Whether any row of it is at hand, to read or to write."""
    return x._table is not None if isinstance(x, RowSparseNDArray) else x.stype == "default"


def _table_of(x: NDArray) -> NDArray:
    return x._as_table() if isinstance(x, RowSparseNDArray) else x


@_rule_of(
    """_lars_mom_update _lars_update _mp_adam_update _mp_ftrl_update _mp_lars_mom_update
    _mp_lars_update _mp_sparse_adagrad_update _sparse_adagrad_update adam_update ftrl_update
    mp_sgd_mom_update mp_sgd_update sgd_mom_update sgd_update"""
)
def _update(call: Call) -> Any:
    is_lazy = flag(call.attrs, "lazy_update", default=True)
    match call.inputs:
        case [weight, RowSparseNDArray() as grad, *states] if is_lazy:
            if any(x.shape != grad.shape or x.stype == "csr" for x in (weight, *states)):
                return None
            result = weight if weight is call.out else weight.copy()
            table, *others = map(_table_of, (result, *states))
            data, ids, _ = grad._parts
            name = "_lazy_" + call.name.lstrip("_").replace("sparse_", "")
            run(name, table, data, *others, ids, out=table, **call.attrs)
            return result
    return None
