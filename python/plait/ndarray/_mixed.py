"""`mixed` on arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from .._mixed import Layer, Parameter, Term
from ..base import MXNetError
from . import op
from .ndarray import NDArray


def mixed(
    terms: Iterable[Term | NDArray],
    size: int,
    bias: NDArray | None = None,
    act: str | Callable[[NDArray], NDArray] = "linear",
    name: str | None = None,
) -> NDArray:
    """`act(sum of terms + bias)`, as `sym.mixed` describes. The caller passes every parameter."""
    return _ArrayLayer(terms, size, name or "mixed").output(bias, act)


class _ArrayLayer(Layer[NDArray]):
    kind = NDArray

    def parameter(self, given: Parameter, name: str, shape: tuple[int, ...] | None) -> NDArray:
        if not isinstance(given, NDArray):
            raise TypeError(f"[mixed] needs an NDArray for the parameter {name}, got {given!r}")
        return given

    def add(self, values: list[NDArray]) -> NDArray:
        first = values[0].shape
        wanted = (*first[:1], self.size, *first[2:])
        for place, value in enumerate(values):
            if value.shape != wanted:
                raise MXNetError(f"[mixed] term {place} has shape {value.shape}, not {wanted}")
        return op.add_n(*values)

    def add_bias(self, total: NDArray, bias: NDArray) -> NDArray:
        if bias.shape != (self.size,):
            raise MXNetError(f"[mixed] the bias has shape {bias.shape}, not {(self.size,)}")
        return total + bias.reshape(self.size, *[1] * (total.ndim - 2))
