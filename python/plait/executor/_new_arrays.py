"""The arrays that `simple_bind` makes, and those that it takes from other executors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from .._dtype import DTypeLike
from .._requests import Requests, requests_by_name
from ..context import Context
from ..ndarray import NDArray, zeros
from ._executor import Executor
from ._sparse import storage_types

if TYPE_CHECKING:
    from ..symbol import Symbol


class ArrayMaker:
    """Gives each variable and gradient an array: one that is shared, one to reuse, or zeros."""

    def __init__(
        self,
        symbol: Symbol,
        shapes: Mapping[str, Sequence[int]],
        dtypes: Mapping[str, DTypeLike],
        stypes: Mapping[str, str],
        ctx: Context,
        group2ctx: Mapping[str, Context] | None,
    ) -> None:
        self._arguments = symbol.list_arguments()
        self._stypes, self._by_rows = storage_types(symbol._graph, stypes)
        self._forms = symbol._forms(shapes, dtypes)
        self._places = dict.fromkeys(self._forms, ctx)
        if group2ctx:
            for name, attrs in symbol.attr_dict().items():
                self._places[name] = group2ctx.get(attrs.get("ctx_group", ""), ctx)
        # Both go by a variable's name, or by `_gradient_key` of it.
        self._shared: dict[str, NDArray | None] = {}
        self._buffer: dict[str, NDArray] = {}

    def reuse(self, buffer: dict[str, NDArray]) -> None:
        """Takes the arrays that fit from `buffer`, and leaves the new ones there."""
        self._buffer = buffer

    def share(self, lender: Executor, arguments: Sequence[str]) -> None:
        """Takes these arguments, their gradients and all states from `lender`."""
        self._shared |= lender.aux_dict
        for name in arguments:
            self._shared[name] = lender.arg_dict[name]
            self._shared[_gradient_key(name)] = lender.grad_dict[name]

    def variables(self) -> dict[str, NDArray]:
        stypes = self._stypes
        return {name: self._make(name, name, stypes.get(name, "default")) for name in self._forms}

    def gradients(self, grad_req: Requests) -> dict[str, NDArray]:
        stypes = dict.fromkeys(self._by_rows, "row_sparse")
        return {
            name: self._make(name, _gradient_key(name), stypes.get(name, "default"))
            for name, request in requests_by_name(grad_req, self._arguments).items()
            if request != "null"
        }

    def _make(self, name: str, key: str, stype: str) -> NDArray:
        if (shared := self._shared.get(key)) is not None:
            return shared
        shape, dtype = self._forms[name]
        old = self._buffer.get(key)
        if old is None or (old.shape, old._dtype, old.stype) != (shape, dtype, stype):
            self._buffer[key] = zeros(shape, self._places[name], dtype, stype)
        return self._buffer[key]


def _gradient_key(name: str) -> str:
    return f"grad of {name}"
