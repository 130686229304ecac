"""Which subscripts of an array are views of it."""

import math
import operator
from typing import Any, TypeVar

from .. import _core

Array = TypeVar("Array", bound=_core.ArrayBase)


def is_integer(key: Any) -> bool:
    return hasattr(key, "__index__") and not isinstance(key, bool) and not hasattr(key, "__len__")


def view_at(array: Array, key: Any) -> Array | None:
    """The view for integers and ranges of step 1 that pick one run of memory. Otherwise None."""
    keys = list(key) if isinstance(key, tuple) else [key]
    shape = array.shape
    if len(keys) > len(shape):
        return array if _takes_all(key) else None
    while keys and _takes_all(keys[-1]):
        keys.pop()

    first, count, kept = 0, 1, []  # In rows of the axes that have a key.
    for axis, (extent, part) in enumerate(zip(shape, keys, strict=False)):
        if count != 1:
            return None
        if is_integer(part):
            start = operator.index(part)
            if not -extent <= start < extent:
                raise IndexError(
                    f"index {start} is out of range for axis {axis} of extent {extent}"
                )
            start %= extent
        elif isinstance(part, slice) and part.step in (None, 1):
            start, stop, _ = part.indices(extent)
            count = max(stop - start, 0)
            kept.append(count)
        else:
            return None
        first = first * extent + start
    if not keys:
        return array
    rest = shape[len(keys) :]
    rows = _core.reshaped(array, (math.prod(shape[: len(keys)]), *rest))
    # As in MXNet, one element has shape (1,).
    return _core.reshaped(_core.rows(rows, first, first + count), (*kept, *rest) or (1,))


def _takes_all(key: Any) -> bool:
    if isinstance(key, slice):
        return key.start is None and key.stop is None and key.step is None
    return key is Ellipsis
