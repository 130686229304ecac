"""The array class."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .. import _core
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name, exactly
from .._methods import OperatorMethods
from .._operators import operator_named
from ..context import Context, _resolve
from . import _indexing
from ._call import call
from ._differentiable import Differentiable
from ._dlpack import Lendable
from ._subscript import is_integer

__all__ = ["NDArray", "array"]

Bounds = Sequence[int | None]


class NDArray(Differentiable, Lendable, OperatorMethods):
    """A dense array whose value is computed in the background.

    Operations return at once. Reading a value, as `asnumpy` does, waits for it.
    """

    __slots__ = ("__weakref__",)
    __array_priority__ = 1000.0  # So that `numpy_scalar * array` comes here.

    @property
    def dtype(self) -> Any:
        """The element type, as a NumPy type."""
        return NUMPY_TYPES[self._dtype]

    @property
    def context(self) -> Context:
        code, device_id = self._device
        return Context(Context.devtype2str[code], device_id)

    ctx = context

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stype(self) -> str:
        """The storage type: "default" is dense."""
        return "default"

    @property
    def writable(self) -> bool:
        """Every array is."""
        return True

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed; the array itself if it has fewer than two."""
        result: NDArray = self if self.ndim < 2 else self.transpose()
        return result

    # Reading.

    def asnumpy(self) -> NumpyArray[Any]:
        """Waits for the value, and returns a copy of it."""
        result = np.empty(self.shape, self.dtype)
        _core.to_buffer(self, result)
        return result

    def asscalar(self) -> Any:
        """The value of an array that has one element."""
        if self.size != 1:
            raise ValueError(f"only an array of one element is a scalar, got shape {self.shape}")
        return self._readable().reshape(1)[0]

    def _readable(self) -> NumpyArray[Any]:
        """The value, with float32 for bfloat16, of which NumPy only carries the bits."""
        return (self.astype("float32") if self._dtype == "bfloat16" else self).asnumpy()

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> NumpyArray[Any]:
        if copy is False:
            raise ValueError("an NDArray cannot become a NumPy array without a copy")
        return np.asarray(self.asnumpy(), dtype)

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"the truth of an array of shape {self.shape} is ambiguous")
        return self.size == 1 and bool(self.asscalar())

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        # NumPy asks this of a subscript first, and would drop the axis of a batch of one index.
        if self.shape or not np.issubdtype(self.dtype, np.integer):
            raise TypeError(
                f"only an array of integers of rank 0 is an index, got {self.shape} of "
                f"{self._dtype}; use int()"
            )
        return operator.index(self.asscalar())

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(f"only an array of one element is a number, got shape {self.shape}")
        return self.asscalar()

    def __repr__(self) -> str:
        extents = "x".join(map(str, self.shape))
        return f"\n{self._readable()}\n<NDArray {extents} @{self.context}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return array, (self.asnumpy(), self.context, self._dtype)

    # Copies.

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copies to an array of the same shape, converting the dtype, or to a device."""
        if isinstance(other, Context):
            return self._converted(self._dtype, other)
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an NDArray or a Context, got {type(other).__name__}")
        other._assign(self)
        return other

    def _converted(self, dtype: str, context: Context | None) -> NDArray:
        return _core.copy_to(self, dtype, _resolve(context))

    def _assign(self, value: NDArray) -> None:
        _core.copy(value._dense(), self)

    def copy(self) -> NDArray:
        return self.copyto(self.context)

    def __copy__(self) -> NDArray:
        return self.detach().copy()

    def __deepcopy__(self, memo: object) -> NDArray:
        return self.__copy__()

    def tostype(self, stype: str) -> NDArray:
        """A copy in a storage type: "default", "row_sparse" or "csr"."""
        from .sparse._base import cast

        return cast(self, stype)

    def as_nd_ndarray(self) -> NDArray:
        """The array itself."""
        return self

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is on that device, and else a copy there."""
        return self if context == self.context else self.copyto(context)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """A copy of another dtype. Without `copy`, the array itself if it has that dtype."""
        name = dtype_name(dtype)
        return _core.convert(self, name) if copy or name != self._dtype else self

    # Shapes.

    def reshape(self, *shape: Any, **kwargs: Any) -> NDArray:
        """A view under another shape. Takes the special extents and `reverse` of `Reshape`."""
        if shape:
            kwargs["shape"] = shape if is_integer(shape[0]) else tuple(shape[0])
        return self._reshaped_by("Reshape", kwargs, share=True)

    def flatten(self, inplace: bool = False) -> NDArray:
        """All axes but the first merged into one: a copy, or with `inplace` a view."""
        return self._reshaped_by("Flatten", {}, inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """With a new axis of extent 1: a copy, or with `inplace` a view."""
        return self._reshaped_by("expand_dims", {"axis": axis}, inplace)

    def squeeze(self, axis: int | Sequence[int] | None = None, inplace: bool = False) -> NDArray:
        """Without axes of extent 1: a copy, or with `inplace` a view."""
        return self._reshaped_by("squeeze", {} if axis is None else {"axis": axis}, inplace)

    def broadcast_like(self, other: NDArray | None = None, *args: Any, **kwargs: Any) -> Any:
        """A copy that is stretched to the shape of `other`, as by the operator of this name."""
        return self._apply("broadcast_like", *([] if other is None else [other]), *args, **kwargs)

    def _reshaped_by(self, name: str, attrs: dict[str, Any], share: bool) -> NDArray:
        view = _core.view_by(operator_named(name).op, self, attrs)
        return view if share else view.copy()

    # Subscripts.

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> NDArray:
        return _indexing.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, (NDArray, float, int, Real)):  # The last is slow to test.
            value = array(value, self.context, self._dtype)
        _indexing.write(self, key, value._dense() if isinstance(value, NDArray) else exactly(value))

    def slice_assign(self, rhs: NDArray, begin: Bounds, end: Bounds, step: Bounds) -> NDArray:
        """Writes `rhs` to the part that `slice` would give, and returns this array."""
        self._apply("_slice_assign", rhs, begin, end, step, out=self)
        return self

    def slice_assign_scalar(
        self, value: float, begin: Bounds, end: Bounds, step: Bounds
    ) -> NDArray:
        """Sets the part that `slice` would give to one value, and returns this array."""
        self._apply("_slice_assign_scalar", exactly(value), begin, end, step, out=self)
        return self

    def _apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return call(operator_named(name), (self, *args), kwargs)


def _holds_arrays(items: Any) -> bool:
    return isinstance(items, list | tuple) and any(
        isinstance(item, NDArray) or _holds_arrays(item) for item in items
    )


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike = None) -> NDArray:
    """A copy of an array or a nested sequence. It is float32 unless the source is an NDArray.

    A sparse array stays one, and a SciPy matrix becomes a CSR array of its own dtype.
    """
    if isinstance(source_array, NDArray):
        name = source_array._dtype if dtype is None else dtype_name(dtype)
        return source_array._converted(name, ctx)
    if hasattr(source_array, "tocsr"):
        from .sparse import csr_matrix

        return csr_matrix(source_array, None, ctx, dtype)
    name = dtype_name(dtype)
    if _core.is_recording() and _holds_arrays(source_array):  # NumPy would lose their gradients.
        items = tuple(array(item, ctx, name) for item in source_array)
        stacked: NDArray = call(operator_named("stack"), items, {})
        return stacked
    if name == "bfloat16" and getattr(source_array, "dtype", None) != NUMPY_TYPES[name]:
        return array(source_array, ctx).astype(name)
    values = np.asarray(source_array, NUMPY_TYPES[name], order="C")
    return _core.from_buffer(values, values.shape, name, _resolve(ctx))


_core.set_array_class(NDArray)
