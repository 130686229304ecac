"""Which subscripts of an array are views of it."""

import operator
from typing import Any, TypeVar

from .. import _core

Array = TypeVar("Array", bound=_core.ArrayBase)


def is_integer(key: Any) -> bool:
    return hasattr(key, "__index__") and not isinstance(key, bool) and not hasattr(key, "__len__")


def view_at(array: Array, key: Any) -> Array | None:
    """The view for integers followed by at most one range of step 1. None for any other key."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if len(keys) > len(array.shape):
        return array if _takes_all(key) else None
    while keys and _takes_all(keys[-1]):
        keys.pop()
    ends_in_range = bool(keys) and isinstance(keys[-1], slice) and keys[-1].step in (None, 1)
    integers = keys[:-1] if ends_in_range else keys
    if not all(map(is_integer, integers)):
        return None

    for axis, index in enumerate(map(operator.index, integers)):
        extent, *rest = array.shape
        if not -extent <= index < extent:
            raise IndexError(f"index {index} is out of range for axis {axis} of extent {extent}")
        row = _core.rows(array, index % extent, index % extent + 1)
        array = _core.reshaped(row, rest or (1,))  # As in MXNet, one element has shape (1,).
    if ends_in_range:
        first, last, _ = keys[-1].indices(array.shape[0])
        array = _core.rows(array, first, max(first, last))
    return array


def _takes_all(key: Any) -> bool:
    if isinstance(key, slice):
        return key.start is None and key.stop is None and key.step is None
    return key is Ellipsis
