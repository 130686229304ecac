"""Reading and writing through subscripts, by views and operators."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._operators import operator_named
from ..context import Context, cpu
from ._call import call
from ._subscript import Part, Shape, Subscript, is_array, is_mask, position

if TYPE_CHECKING:
    from .ndarray import NDArray

_ALL = slice(None)
_GPU = Context.devstr2type["gpu"]
_BOUNDS = frozenset([int, type(None)])


def read(array: NDArray, key: Any) -> NDArray:
    if type(key) is tuple and (plain := _hashable(key)) is not None:
        return _remembered_box(array.shape, plain).read(array)
    view = _leading_rows(array, key)
    return _selection(array, key).read(array) if view is None else view


def write(array: NDArray, key: Any, value: NDArray | float) -> None:
    view = _leading_rows(array, key)
    if view is None:
        _selection(array, key).write(array, _converted(value, array))
    else:
        _overwrite(view, value)


def _leading_rows(array: NDArray, key: Any) -> NDArray | None:
    """A short cut to the views that loops take."""
    if key is Ellipsis or (type(key) is slice and key == _ALL):
        return array
    if type(key) is int and (shape := array.shape):
        row = position(key, 0, shape[0])
        return _core.reshaped(_core.rows(array, row, row + 1), shape[1:] or (1,))
    if type(key) is slice and key.step is None and (shape := array.shape):
        first, last, _ = key.indices(shape[0])
        return _core.rows(array, first, max(first, last))
    return None


def _selection(array: NDArray, key: Any) -> _Box | _Rows | _Masked:
    shape = array.shape
    if (rows := _leading_axes(array, key if type(key) is tuple else (key,))) is not None:
        return rows
    if (plain := _hashable(key)) is not None:
        return _remembered_box(shape, plain)
    subscript = Subscript(key, shape)
    if not subscript.is_advanced:
        return _Box(shape, subscript.parts)
    return _Masked(subscript) if isinstance(key, _core.ArrayBase) else _rows(array, subscript)


def _leading_axes(array: NDArray, keys: tuple[Any, ...]) -> _Rows | None:
    """A short cut for NDArrays of indices, of one shape, and nothing else."""
    shape, count = array.shape, len(keys)
    if not 0 < count <= len(shape):
        return None
    for key in keys:
        if not isinstance(key, _core.ArrayBase) or is_mask(key) or key.shape != keys[0].shape:
            return None
    places = _places(Part(0, 1, keys[0]), array)
    for axis in range(1, count):
        places = places * shape[axis] + _places(Part(axis, 1, keys[axis]), array)
    folded = 1, math.prod(shape[:count]), math.prod(shape[count:])
    return _Rows(folded, places, keys[0].shape + shape[count:])


def _hashable(key: Any) -> tuple[Any, ...] | None:
    """A key of Python's own integers and slices, with tuples for the slices. Otherwise None."""
    items = []
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            item = start, stop, step = item.start, item.stop, item.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
        elif type(item) not in _BOUNDS and item is not Ellipsis:
            return None
        items.append(item)
    return tuple(items)


# Working a key out takes several times as long as a small operator.
@functools.lru_cache(maxsize=1024)
def _remembered_box(shape: Shape, plain: tuple[Any, ...]) -> _Box:
    key = tuple(slice(*item) if type(item) is tuple else item for item in plain)
    return _Box(shape, Subscript(key, shape).parts)


def _aligned(value: NDArray, shape: Shape) -> NDArray:
    """The same elements, with as many axes as `shape`, to which they must broadcast."""
    own = value.shape
    if own == shape:
        return value
    spare = len(own) - len(shape)
    extents = own[spare:] if spare > 0 else (1,) * -spare + own
    fits = all(have in (1, want) for have, want in zip(extents, shape, strict=True))
    if not fits or any(extent != 1 for extent in own[: max(spare, 0)]):
        raise ValueError(f"cannot assign a value of shape {own} to a selection of shape {shape}")
    return _core.reshaped(value, extents)


def _converted(value: Any, like: NDArray) -> Any:
    """A number as it is, or an array in the dtype and on the device of `like`."""
    wanted = like._dtype, like._device
    differs = isinstance(value, _core.ArrayBase) and (value._dtype, value._device) != wanted
    return _core.copy_to(value, *wanted) if differs else value


def _overwrite(target: NDArray, value: NDArray | float) -> None:
    if not isinstance(value, _core.ArrayBase):
        _core.fill(target, value)
    elif (value := _aligned(value, target.shape)).shape == target.shape:
        _core.copy(value, target)
    else:
        _converted(value, target)._apply("broadcast_like", target, out=target)


def spread(value: NDArray | float, shape: Shape, like: NDArray) -> NDArray:
    """`value`, with every element of `shape`."""
    if isinstance(value, _core.ArrayBase) and value.shape == shape:
        return value
    result = _core.empty(shape, like._dtype, like._device)
    _overwrite(result, value)
    return result


class _Box:
    """A range of positions on each axis. It is a view if they are one run of memory."""

    def __init__(self, whole: Shape, parts: list[Part]) -> None:
        self._keys = keys = [part.key for part in parts]
        self._shape = tuple(1 if k is None else len(k) for k in keys if not isinstance(k, int))
        # As in MXNet, one element of an array that has axes keeps one.
        self._read_shape = self._shape or (1,) * min(len(whole), 1)
        self._size, self._whole_size = math.prod(self._shape), math.prod(whole)

        ranges = [range(k, k + 1) if isinstance(k, int) else k for k in keys if k is not None]
        # A range of one position may have a step that no attribute holds.
        ranges = [r if len(r) > 1 else range(r.start, r.start + 1) for r in ranges]
        self._first = _start_of_run(ranges, whole) if self._size > 0 else 0
        self._sliced_shape = tuple(map(len, ranges))
        self._bounds = {
            "begin": tuple(r[0] for r in ranges),
            "end": tuple(r[-1] + r.step if r[-1] + r.step >= 0 else None for r in ranges),
            "step": tuple(r.step for r in ranges),
        }

    def read(self, array: NDArray) -> NDArray:
        shape = self._read_shape
        if (run := self._run(array)) is not None:
            return run if run.shape == shape else _core.reshaped(run, shape)
        sliced: NDArray = call(operator_named("slice"), (array,), self._bounds)
        return sliced if self._sliced_shape == shape else _core.reshaped(sliced, shape)

    def write(self, array: NDArray, value: NDArray | float) -> None:
        if (run := self._run(array)) is not None:
            _overwrite(_core.reshaped(run, self._shape), value)
        elif not isinstance(value, _core.ArrayBase):
            array._apply("_slice_assign_scalar", scalar=value, out=array, **self._bounds)
        else:
            # The operator keeps the axes that integers drop, and has no new ones.
            given = iter(_aligned(value, self._shape).shape)
            extents = [1 if isinstance(key, int) else next(given) for key in self._keys]
            shape = [n for n, key in zip(extents, self._keys, strict=True) if key is not None]
            array._apply("_slice_assign", _core.reshaped(value, shape), out=array, **self._bounds)

    def _run(self, array: NDArray) -> NDArray | None:
        """The elements as a view of any shape, if they can be one."""
        if self._first is None:
            return None
        if self._size == self._whole_size:
            return array
        flat = _core.reshaped(array, (self._whole_size,))
        return _core.rows(flat, self._first, self._first + self._size)


def _start_of_run(ranges: list[range], whole: Shape) -> int | None:
    """Where the elements start in memory, if they follow each other there."""
    first, count = 0, 1
    for places, extent in zip(ranges, whole, strict=True):
        if places.step != 1 or (count > 1 and len(places) < extent):
            return None
        first, count = first * extent + places.start, count * len(places)
    return first


class _Rows(NamedTuple):
    """What arrays of indices select."""

    #: The array as three axes. The first and the last are taken whole.
    folded: Shape
    #: Along the middle one.
    positions: NDArray
    shape: Shape

    def read(self, array: NDArray) -> NDArray:
        rows: NDArray = _core.reshaped(array, self.folded)._apply("take", self.positions, axis=1)
        return _core.reshaped(rows, self.shape or (1,))

    def write(self, array: NDArray, value: NDArray | float) -> None:
        outer, _, inner = self.folded
        rows = spread(value, self.shape, array)
        rows = _core.reshaped(rows, (outer, *self.positions.shape, inner))
        table = _core.reshaped(array, self.folded)
        table._apply("_put", self.positions, rows, axis=1, out=table)


def _rows(array: NDArray, subscript: Subscript) -> _Rows:
    """Merges the axes from the first that is not taken whole to the last."""
    shape, parts = array.shape, subscript.parts
    indexed = [part for part in parts if isinstance(part.key, int) or is_array(part.key)]
    cut = [p for p in parts if isinstance(p.key, range) and p.key != range(shape[p.axis])]
    first = min(part.axis for part in indexed + cut) if subscript.is_compact else 0
    last = max(part.axis + part.span for part in indexed + cut)

    def offsets(part: Part) -> Any:
        stride = math.prod(shape[part.axis + part.span : last])
        places = _places(part, array)
        return places if stride == 1 else places * stride

    def merged(some: list[Part]) -> list[NDArray]:
        inside = [part for part in some if part.span == 1 and first <= part.axis < last]
        return [index_beside(array, offsets(part)) for part in inside]

    # Each slice and each None gives the result an axis. Those of the arrays go among them.
    block = _sum([offsets(part) for part in indexed], array)
    others = [part for part in parts if part.key is None or isinstance(part.key, range)]
    at = [part is indexed[0] for part in parts].index(True) if subscript.is_compact else 0
    extents = tuple(1 if part.key is None else len(part.key) for part in others)
    return _Rows(
        (math.prod(shape[:first]), math.prod(shape[first:last]), math.prod(shape[last:])),
        functools.reduce(_outer_sum, [*merged(others[:at]), block, *merged(others[at:])]),
        extents[:at] + block.shape + extents[at:],
    )


class _Masked:
    """What a mask alone selects. Reading it, or assigning a number, needs no wait for the count."""

    def __init__(self, subscript: Subscript) -> None:
        self._subscript = subscript

    def read(self, array: NDArray) -> NDArray:
        rows, mask = self._flattened(array)
        kept: NDArray = rows._apply("_contrib_boolean_mask", mask)
        return kept

    def write(self, array: NDArray, value: NDArray | float) -> None:
        if isinstance(value, _core.ArrayBase):
            _rows(array, self._subscript).write(array, value)
        else:
            rows, mask = self._flattened(array)
            mask._apply("where", spread(value, rows.shape, rows), rows, out=rows)

    def _flattened(self, array: NDArray) -> tuple[NDArray, NDArray]:
        _, span, mask = self._subscript.parts[0]
        rows = _core.reshaped(array, (mask.size, *array.shape[span:]))
        return rows, _core.reshaped(_beside(mask, array), (mask.size,))


def _places(part: Part, array: NDArray) -> Any:
    """Positions in range, in int64, among the part's axes as if they were one."""
    key = part.key
    if isinstance(key, range):
        return np.arange(len(key), dtype=np.int64) * (key.step if len(key) > 1 else 0) + key.start
    if not isinstance(key, _core.ArrayBase):
        return np.flatnonzero(key) if is_mask(key) else np.asarray(key, np.int64)
    given: NDArray = part.key
    if is_mask(given):
        flat = _core.reshaped(_beside(given, array), (given.size,))
        every = _core.reshaped(flat._apply("_contrib_index_array"), (given.size,))
        return every._apply("_contrib_boolean_mask", flat)
    # A kernel on a GPU cannot raise, so indices are checked on the host.
    on_host = given.as_in_context(cpu()) if given._device[0] == _GPU else given
    places = on_host._apply("_subscript", axis=part.axis, extent=array.shape[part.axis])
    return _beside(places, array)


def _beside(given: NDArray, array: NDArray) -> NDArray:
    return given if given._device == array._device else given.copyto(array.context)


def index_beside(model: NDArray, values: Any) -> NDArray:
    """Integers of the host, as an array on the device of `model`."""
    values = np.asarray(values, np.int64, order="C")
    return _core.from_buffer(values, values.shape, "int64", model._device)


def _sum(terms: list[Any], array: NDArray) -> NDArray:
    """Adds up NDArrays and NumPy arrays, which broadcast."""
    shapes = [term.shape for term in terms]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"indices of the shapes {shapes} do not broadcast together") from None
    ours: list[Any] = [term for term in terms if isinstance(term, _core.ArrayBase)]
    if theirs := [term for term in terms if not isinstance(term, _core.ArrayBase)]:
        ours.append(index_beside(array, sum(theirs)))
    total: NDArray = functools.reduce(operator.add, ours)
    return total


def _outer_sum(left: NDArray, right: NDArray) -> NDArray:
    return _core.reshaped(left, left.shape + (1,) * right.ndim) + right
