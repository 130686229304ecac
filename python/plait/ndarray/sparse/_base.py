"""What the two kinds of sparse array share."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray as NumpyArray

from ... import _core
from ..._dtype import DTypeLike, dtype_name
from ...base import MXNetError
from ...context import Context
from .. import _functions
from .._subscript import as_shape
from ..ndarray import NDArray, array
from ._parts import Integers, Parts, Shape, converted, take_rows

#: In the order of their codes in files.
STYPES = ("default", "row_sparse", "csr")
#: The code, the shape and the parts.
Record: TypeAlias = tuple[int, Shape, NDArray, NDArray, NDArray | None]

Sparse = TypeVar("Sparse", bound="BaseSparseNDArray")
_classes: dict[str, type[BaseSparseNDArray]] = {}


class BaseSparseNDArray(NDArray):
    """An array of which only a part is stored. The rest is zero.

    A *key* says where a stored item belongs: it is a row's number, or an entry's place in the
    flattened matrix. Items are stored by ascending key.
    """

    _STYPE: ClassVar[str]
    __slots__ = ("_history", "_stored")
    #: It has no elements, and stands for this array on autograd's tape.
    _history: NDArray
    _stored: Parts

    def __init_subclass__(cls) -> None:
        _classes.setdefault(cls._STYPE, cls)

    @classmethod
    def _of(cls: type[Sparse], shape: Shape, parts: Parts) -> Sparse:
        like = _core.placeholder(shape, parts.data._dtype, parts.data._device)
        made = _core.new_sparse(cls, like)
        made._history, made._stored = like, parts
        return made

    # What each kind supplies.

    def _keys(self) -> Integers:
        raise NotImplementedError

    @staticmethod
    def _parts_at(shape: Shape, keys: Integers, data: NDArray) -> Parts:
        raise NotImplementedError

    @staticmethod
    def _by_key(dense: NDArray) -> NDArray:
        """A view of a dense array whose first axis goes by key."""
        raise NotImplementedError

    # The parts.

    @property
    def _parts(self) -> Parts:
        return self._stored

    @property
    def _record(self) -> Record:
        return STYPES.index(self._STYPE), self.shape, *self._parts

    @property
    def stype(self) -> str:
        """The storage type: "csr" or "row_sparse"."""
        return self._STYPE

    @property
    def data(self) -> NDArray:
        """A copy of what is stored: the entries' values, or the rows."""
        return self._parts.data.copy()

    @property
    def indices(self) -> NDArray:
        """A copy of the entries' columns, or of the rows' numbers, as int64."""
        return self._parts.indices.copy()

    def check_format(self, full_check: bool = True) -> None:
        """Fails unless the parts fit together. Making an array has checked that already."""
        _core.check_format(self._record)

    def _with_data(self: Sparse, data: NDArray) -> Sparse:
        return self._of(self.shape, self._parts._replace(data=data))

    def _at(self: Sparse, keys: Integers, data: NDArray) -> Sparse:
        return self._of(self.shape, self._parts_at(self.shape, keys, data))

    def _data_at(self, keys: Integers) -> NDArray:
        """The items with these keys, stored or not."""
        own = self._keys()
        places = np.searchsorted(own, keys)
        return take_rows(self._parts.data, np.where(np.append(own, -1)[places] == keys, places, -1))

    def _nonzero_parts(self, dense: NDArray) -> Parts:
        items = self._by_key(dense)
        is_set = items.astype("bool").asnumpy()
        keys = np.flatnonzero(
            is_set.any(tuple(range(1, is_set.ndim))) if items.ndim > 1 else is_set
        )
        return self._parts_at(self.shape, keys, take_rows(items, keys))

    # Reading.

    def _elements(self) -> NDArray:
        """The value as a dense array with no history, which may be memory that this one keeps."""
        return _core.to_dense(self._record)

    def _dense(self) -> NDArray:
        return _core.with_history(self._elements(), self._history)

    def asnumpy(self) -> NumpyArray[Any]:
        """Waits for the value, and returns a dense copy of it."""
        return self._elements().asnumpy()

    def wait_to_read(self) -> None:
        """Waits until the value is computed. Raises the error, if any, that spoiled it."""
        for part in self._parts:
            if part is not None:
                part.wait_to_read()

    def wait_to_write(self) -> None:
        """The same, as a write replaces the parts and leaves their readers alone."""
        self.wait_to_read()

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def __getitem__(self, key: Any) -> NDArray:
        return self if _is_everything(key) else self._dense()[key].copy()

    def _reshaped_by(self, name: str, attrs: dict[str, Any], share: bool) -> NDArray:
        if share:
            raise MXNetError("a sparse array has no views; make it dense with tostype('default')")
        return self._dense()._reshaped_by(name, attrs, share)

    # Copies.

    def _converted(self, dtype: str, context: Context | None) -> NDArray:
        copy = zeros(self._STYPE, self.shape, context, dtype)
        copy._assign(self)
        return copy

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy of another dtype. Without `copy`, the array itself if it has that dtype."""
        name = dtype_name(dtype)
        return self._converted(name, self.context) if copy or name != self._dtype else self

    def detach(self) -> NDArray:
        """The present value, as an array that no gradient flows through."""
        return self._of(self.shape, self._parts)

    # Writing.

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, NDArray | Real):
            value = array(value, self.context, self._dtype)
        if not _is_everything(key):
            whole = self._dense().copy()
            whole[key] = value
        elif isinstance(value, NDArray):
            whole = value
        elif value == 0:
            whole = zeros(self._STYPE, self.shape, self.context, self._dtype)
        else:
            whole = _functions.full(self.shape, value, self.context, self._dtype)
        self._assign(whole)

    def _assign(self, value: NDArray) -> None:
        if value is self:
            return
        if value.shape != self.shape:
            raise MXNetError(
                f"cannot copy an array of shape {value.shape} to one of shape {self.shape}"
            )
        if _core.is_recording():
            value = self._record_write(value)
        if isinstance(value, type(self)):
            device = self._device
            data, *indexes = value._parts
            moved = (None if x is None else converted(x, "int64", device) for x in indexes)
            self._store(Parts(converted(data, self._dtype, device), *moved))  # type: ignore[arg-type]
        else:
            self._store_dense(converted(value._dense().detach(), self._dtype, self._device))

    def _record_write(self, value: NDArray) -> NDArray:
        """Takes over the history of `value`, or of the copy that it returns."""
        if self.grad is not None:
            raise MXNetError(
                "an array with an attached gradient cannot be overwritten while recording; do it "
                "under autograd.pause(), or write to a copy"
            )
        if is_recorded(value):
            value = _core.copy_to(value._dense(), self._dtype, self._device)
        self._history = _core.with_history(self._history, value._history)
        return value

    def _store(self, parts: Parts) -> None:
        self._stored = parts

    def _store_dense(self, dense: NDArray) -> None:
        self._stored = self._nonzero_parts(dense)

    def _receive(self, rows: NDArray, ids: NDArray | None, adds: bool) -> None:
        """Takes a gradient from a backward pass: some rows, or with no `ids` all of them."""
        value = rows if ids is None else _classes["row_sparse"]._of(self.shape, Parts(rows, ids))
        self._assign(self + value if adds else value)


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (isinstance(key, slice) and key == slice(None))


def is_recorded(x: NDArray) -> bool:
    """Whether a gradient could flow back through what is now computed from `x`."""
    return _core.is_recording() and _core.has_history(x._history)


def from_record(record: Record) -> BaseSparseNDArray:
    code, shape, *parts = record
    return _classes[STYPES[code]]._of(shape, Parts(*parts))  # type: ignore[arg-type]


def zeros(
    stype: str,
    shape: int | Sequence[int],
    ctx: Context | None = None,
    dtype: DTypeLike = None,
    **kwargs: Any,
) -> NDArray:
    """An array of zeros, of the storage type "csr", "row_sparse" or "default"."""
    if stype == "default":
        return _functions.zeros(shape, ctx, dtype, **kwargs)
    if stype not in _classes:
        raise MXNetError(f"the storage type must be one of {', '.join(STYPES)}, got {stype!r}")
    extents = as_shape(shape)
    if not extents or min(extents) < 0 or (stype == "csr" and len(extents) != 2):
        raise MXNetError(f"a {stype} array cannot have shape {extents}")
    data = _functions.empty((0,) if stype == "csr" else (0, *extents[1:]), ctx, dtype)
    kind = _classes[stype]
    return kind._of(extents, kind._parts_at(extents, np.empty(0, np.int64), data))


def cast(source: NDArray, stype: str) -> NDArray:
    """A copy in a storage type."""
    if stype == "default":
        return source._dense().copy()
    copy = zeros(stype, source.shape, source.context, source._dtype)
    copy._assign(source)
    return copy
