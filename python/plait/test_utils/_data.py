# ruff: noqa: NPY002
"""Data for tests. It comes from NumPy's global generator, which `np.random.seed` sets."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray as NumpyArray

from .._dtype import DTypeLike
from ..context import Context
from ..io import DataBatch, DataIter
from ..ndarray import NDArray, array

__all__ = [
    "DummyIter",
    "collapse_sum_like",
    "np_reduce",
    "rand_coord_2d",
    "rand_ndarray",
    "rand_shape_2d",
    "rand_shape_3d",
    "rand_shape_nd",
    "random_arrays",
    "random_sample",
    "random_uniform_arrays",
]

T = TypeVar("T")
Shape = tuple[int, ...]


def random_arrays(*shapes: Sequence[int]) -> Any:
    """Normal float32 NumPy arrays: one array for one shape, or else a list."""
    arrays = [np.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(*shapes: Sequence[int], **kwargs: Any) -> list[NumpyArray[Any]]:
    """NumPy arrays drawn from `low` (0) to `high` (1), of `dtype` (float32)."""
    dtype = kwargs.pop("dtype", np.float32)
    return [np.random.uniform(**kwargs, size=shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[T], k: int) -> list[T]:
    """`k` of the items, without replacement."""
    return [population[i] for i in np.random.permutation(len(population))[:k]]


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: DTypeLike = None,
    modifier_func: object = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """An array of normal numbers. A sparse one stores each row or entry with the chance `density`,
    which is itself random by default. The other arguments have no effect."""
    values = np.asarray(random_arrays(shape))
    if stype == "default":
        return array(values, ctx, dtype)
    items = values.shape if stype == "csr" else values.shape[:1]
    values[np.random.rand(*items) >= (np.random.rand() if density is None else density)] = 0
    return array(values, ctx, dtype).tostype(stype)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape with extents up to those given."""
    return _rand_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    """A shape with extents up to those given."""
    return _rand_shape([dim0, dim1, dim2], allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape of `num_dim` extents, each up to `dim`."""
    return _rand_shape([dim] * num_dim, allow_zero_size)


def _rand_shape(limits: list[int], allow_zero_size: bool) -> Shape:
    return tuple(np.random.randint(0 if allow_zero_size else 1, limit + 1) for limit in limits)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A point of whole coordinates, each below its high bound."""
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def np_reduce(
    dat: NumpyArray[Any],
    axis: int | Sequence[int] | None,
    keepdims: bool,
    numpy_reduce_func: Callable[..., Any],
) -> Any:
    """Applies a NumPy reduction that takes one `axis` to several in turn."""
    axes = np.arange(dat.ndim) if axis is None else np.atleast_1d(axis) % max(dat.ndim, 1)
    for one in sorted(axes.tolist(), reverse=True):
        dat = numpy_reduce_func(dat, axis=one)
        if keepdims:
            dat = np.expand_dims(dat, one)
    return dat


def collapse_sum_like(a: NumpyArray[Any], shape: Sequence[int]) -> Any:
    """Sums `a` down to `shape`, as the gradient of a broadcast from `shape` does."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(tuple(i for i, n in enumerate(padded) if n == 1)).reshape(shape)


class DummyIter(DataIter):
    """Gives the first batch of `real_iter` for ever, to time a network without its input."""

    def __init__(self, real_iter: DataIter) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter = real_iter
        self.the_batch = next(real_iter)

    @property
    def provide_data(self) -> Any:
        return self.real_iter.provide_data

    @property
    def provide_label(self) -> Any:
        return self.real_iter.provide_label

    def next(self) -> DataBatch:
        return self.the_batch
