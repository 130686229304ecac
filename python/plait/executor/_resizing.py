"""An executor's arrays for other shapes: those of a batch, or those that `reshape` is given."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _core
from ..base import MXNetError
from ..ndarray import NDArray
from ..ndarray._functions import zeros_beside

if TYPE_CHECKING:
    from ..symbol import Symbol

Shape = tuple[int, ...]
_Array = TypeVar("_Array", NDArray, NDArray | None)


def differs_in_rows(bound: NDArray, value: Any) -> bool:
    """Whether `value` is an array whose shape is another along the first axis, and there alone."""
    shape = getattr(value, "shape", ())
    return shape != bound.shape and len(shape) == bound.ndim and shape[1:] == bound.shape[1:]


def with_followers(
    symbol: Symbol,
    bound: Mapping[str, NDArray],
    shapes: Mapping[str, Shape],
    followers: Collection[str],
) -> dict[str, Shape]:
    """Adds to the new `shapes` of some variables those that follow for the `followers`."""
    known = {name: array.shape for name, array in bound.items() if name not in followers}
    inferred, _ = symbol._graph.infer_shapes(known | dict(shapes))
    return dict(shapes) | {
        name: shape
        for name, shape in zip(symbol.list_inputs(), inferred, strict=True)
        if name in followers and shape is not None and -1 not in shape
    }


def resized(
    names: Sequence[str], arrays: Sequence[_Array], shapes: Mapping[str, Shape]
) -> list[_Array]:
    """The arrays, with zeros in place of each that is to have another shape."""
    return [
        array
        if array is None or name not in shapes or shapes[name] == array.shape
        else zeros_beside(array, shapes[name])
        for name, array in zip(names, arrays, strict=True)
    ]


class Reshaping:
    """Gives each array its form under `Executor.reshape`, which takes these arguments."""

    def __init__(
        self, symbol: Symbol, given: Mapping[str, Sequence[int]], partial: bool, may_grow: bool
    ) -> None:
        arg_shapes, _, aux_shapes = symbol.infer_shape_partial(**given)
        names = symbol.list_arguments() + symbol.list_auxiliary_states()
        self._shapes = dict(zip(names, arg_shapes + aux_shapes, strict=True))
        self._may_change = set(names if partial else given)
        self._may_grow = may_grow

    def __call__(self, name: str, old: NDArray | None) -> NDArray | None:
        shape = self._shapes[name]
        if old is None or shape == old.shape or not shape or 0 in shape:
            return old
        change = f"{name!r} would change from shape {old.shape} to {shape}"
        if name not in self._may_change:
            raise MXNetError(f"{change}; name it, or pass partial_shaping=True")
        if old.stype == "default":
            if math.prod(shape) <= old.size:
                return _core.reused(old, shape)
            if not self._may_grow:
                raise MXNetError(f"{change}, which is larger; pass allow_up_sizing=True")
        return zeros_beside(old, shape)
