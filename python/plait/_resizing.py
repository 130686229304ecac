"""The arrays of an executor that follows the sizes of its batches."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .ndarray import NDArray, zeros

if TYPE_CHECKING:
    from .symbol import Symbol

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


def zeros_beside(model: NDArray, shape: Shape) -> NDArray:
    """Zeros of the dtype and storage type of `model`, on its device."""
    return zeros(shape, model.context, model._dtype, model.stype)
