"""What a subscript selects, by NumPy's rules."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core

Shape = tuple[int, ...]

_ARRAYS = _core.ArrayBase | np.ndarray


class Part(NamedTuple):
    """What one item of a subscript says of some axes."""

    axis: int
    #: How many axes that is: none for a new axis, and for a mask its rank.
    span: int
    #: None, a range or an integer in range; or an NDArray or a NumPy array, of indices or a mask.
    key: Any


def is_integer(key: Any) -> bool:
    is_number = hasattr(key, "__index__") and not hasattr(key, "__len__")
    return is_number and not isinstance(key, bool | np.bool_)


def as_shape(shape: int | Sequence[int]) -> Shape:
    extents: Any = (shape,) if is_integer(shape) else shape
    return tuple(map(operator.index, extents))


def is_array(key: Any) -> bool:
    return isinstance(key, _ARRAYS)


def is_mask(key: Any) -> bool:
    if isinstance(key, _core.ArrayBase):
        return key._dtype == "bool"
    return isinstance(key, np.ndarray) and key.dtype == np.bool_


def out_of_range(index: Any, axis: int, extent: int) -> IndexError:
    return IndexError(f"index {index} is out of range for axis {axis} of extent {extent}")


def position(index: int, axis: int, extent: int) -> int:
    if not -extent <= index < extent:
        raise out_of_range(index, axis, extent)
    return index % extent


class Subscript:
    """A key, spelled out for an array of some shape."""

    def __init__(self, key: Any, shape: Shape) -> None:
        items = [_understood(item) for item in (key if isinstance(key, tuple) else (key,))]
        spans = [_span(item) for item in items]
        ellipses = sum(item is Ellipsis for item in items)
        if ellipses > 1:
            raise IndexError("a subscript may have only one ellipsis")
        spare = len(shape) - sum(spans)
        if spare < 0:
            raise IndexError(f"a subscript of {sum(spans)} axes is too long for the shape {shape}")

        #: Whether there is an array among the items. Integers then count as arrays too.
        self.is_advanced = any(map(is_array, items))
        indexed = [i for i, item in enumerate(items) if isinstance(item, int) or is_array(item)]
        #: Whether the arrays are neighbours. If not, their axes come first in the result.
        self.is_compact = not indexed or indexed[-1] - indexed[0] < len(indexed)

        self.parts: list[Part] = []
        axis = 0
        for item, span in [*zip(items, spans, strict=True), *[(Ellipsis, 0)] * (1 - ellipses)]:
            for own, own_span in [(slice(None), 1)] * spare if item is Ellipsis else [(item, span)]:
                extents = shape[axis : axis + own_span]
                self.parts.append(Part(axis, own_span, _checked(own, axis, extents)))
                axis += own_span


def _understood(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice | _core.ArrayBase):
        return item
    if is_integer(item):
        return operator.index(item)
    indices = np.asarray(item)
    # Arrays of floats serve, since labels are float32 by custom.
    if indices.dtype.kind not in ("biuf" if indices.ndim > 0 else "biu"):
        raise IndexError(
            f"a subscript takes integers, slices, None, an ellipsis and arrays, got {item!r}"
        )
    return indices


def _span(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return len(item.shape) if is_mask(item) else 1


def _checked(item: Any, axis: int, extents: Shape) -> Any:
    if isinstance(item, slice):
        return range(extents[0])[item]
    if isinstance(item, int):
        return position(item, axis, extents[0])
    if is_mask(item):
        if item.shape != extents:
            raise IndexError(f"the mask at axis {axis} must have shape {extents}, got {item.shape}")
    elif isinstance(item, np.ndarray) and item.size > 0:
        for extreme in item.min().item(), item.max().item():
            if not -extents[0] - 1 < extreme < extents[0]:
                raise out_of_range(extreme, axis, extents[0])
        return item.astype(np.int64) % max(extents[0], 1)
    return item
