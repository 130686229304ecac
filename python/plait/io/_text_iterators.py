"""Batches from CSV and LibSVM files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .. import ndarray as nd
from .._dtype import NUMPY_TYPES, DTypeLike, dtype_name
from .._files import FilePath
from ..context import cpu
from ..ndarray import NDArray
from ..ndarray.sparse import CSRNDArray
from ..ndarray.sparse._parts import Parts, Shape
from ._batch import DataBatch, DataDesc
from ._file_iterator import FileIter, at_least
from ._state import State, check_state, make_state

_NO_FILE = ("NULL", None)


class _TextIter(FileIter):
    """The core numbers batches on through the epochs. This finds where each epoch ends."""

    _KIND: ClassVar[str]

    def _open(self, tables: list[_core.Table], round_batch: bool, prefetch_buffer: int) -> None:
        self._round_batch = bool(round_batch)
        self._batches = _core.TextBatches(
            tables,
            self.batch_size,
            self._round_batch,
            self._num_parts,
            self._part_index,
            at_least(0, "prefetch_buffer", prefetch_buffer),
        )
        self._number = 0  # Of the next batch.
        self._has_ended = False

    def _describe(self, name: str, shape: Shape, dtype: str) -> list[DataDesc]:
        return [DataDesc(name, (self.batch_size, *shape), NUMPY_TYPES[dtype])]

    def _assemble(self, arrays: list[NDArray]) -> tuple[NDArray, NDArray]:
        """The data and the labels, from what the tables gave."""
        raise NotImplementedError

    def _advance(self) -> DataBatch:
        if self._has_ended:
            raise StopIteration
        data, label = self._assemble(self._batches.take(self._number))
        first, count = self._batches.start_of(self._number), len(self._batches)
        last = first + self.batch_size
        self._number += 1
        self._has_ended = last >= count
        index = np.arange(first, last, dtype=np.uint64)
        if last > count:
            index %= count
        return DataBatch([data], [label], max(last - count, 0), index)

    def reset(self) -> None:
        if not self._has_ended:
            self._number = 0
        self._has_ended = False

    def get_state(self) -> State:
        return make_state(self._KIND, self._setup(), batch=self._number, ended=self._has_ended)

    def set_state(self, state: State) -> None:
        check_state(state, self._KIND, self._setup())
        self._number, self._has_ended = at_least(0, "batch", state["batch"]), state["ended"]

    def _setup(self) -> State:
        return {
            "examples": len(self._batches),
            "batch_size": self.batch_size,
            "round_batch": self._round_batch,
            "part": [self._part_index, self._num_parts],
        }


class CSVIter(_TextIter):
    """Reads examples from a CSV file, or a directory of them. Each row fills `data_shape`.

    The same rows of `label_csv` fill `label_shape`; without that file the labels are 0. The last
    batch of an epoch is filled up from the first rows, and with `round_batch` the next epoch starts
    after those. `num_parts` cuts the rows into equal runs, of which this reads `part_index`.

    `prefetch_buffer` batches are made ahead. They are in main memory, whatever `ctx` says.
    """

    _KIND = "CSVIter"

    def __init__(
        self,
        *,
        data_csv: FilePath,
        data_shape: Sequence[int] | int,
        label_csv: FilePath | None = "NULL",
        label_shape: Sequence[int] | int = (1,),
        batch_size: int,
        round_batch: bool = True,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
        dtype: DTypeLike = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        num_parts: int = 1,
        part_index: int = 0,
        **unknown: Any,
    ) -> None:
        super().__init__(batch_size, num_parts, part_index, unknown)
        dtype = dtype_name(dtype)
        data_shape, label_shape = (
            _shape("data_shape", data_shape),
            _shape("label_shape", label_shape),
        )
        data = _core.Table.csv(
            os.fsencode(data_csv), data_shape, dtype, f"data_shape {data_shape}", None
        )
        tables = [data]
        one_label = () if label_csv in _NO_FILE or label_shape == (1,) else label_shape
        if label_csv is not None and label_csv not in _NO_FILE:
            name = f"label_shape {label_shape}"
            tables.append(_core.Table.csv(os.fsencode(label_csv), one_label, dtype, name, data))
        self._open(tables, round_batch, prefetch_buffer)
        self.provide_data = self._describe(data_name, data_shape, dtype)
        self.provide_label = self._describe(label_name, one_label, dtype)

    def _assemble(self, arrays: list[NDArray]) -> tuple[NDArray, NDArray]:
        data = arrays[0]
        return data, arrays[1] if len(arrays) > 1 else nd.zeros(len(data), cpu(), data.dtype)


class LibSVMIter(_TextIter):
    """Reads CSR batches from a LibSVM file, or a directory of them. Indices count from 0.

    The labels are the numbers that start the rows. With `label_libsvm` they are the entries of that
    file's rows instead, as a CSR matrix of `label_shape`. The other arguments are `CSVIter`'s.
    """

    _KIND = "LibSVMIter"

    def __init__(
        self,
        *,
        data_libsvm: FilePath,
        data_shape: Sequence[int] | int,
        label_libsvm: FilePath | None = "NULL",
        label_shape: Sequence[int] | int = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        batch_size: int,
        round_batch: bool = True,
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
        dtype: DTypeLike = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **unknown: Any,
    ) -> None:
        super().__init__(batch_size, num_parts, part_index, unknown)
        dtype = dtype_name(dtype)
        width, label_width = _width("data_shape", data_shape), _width("label_shape", label_shape)
        if (label_libsvm in _NO_FILE) != (label_width == 1):
            raise ValueError(
                "label_libsvm and a label_shape other than (1,) go together. Without them, "
                "the labels are the numbers that start the rows of data_libsvm"
            )
        tables = [
            _core.Table.libsvm(os.fsencode(data_libsvm), width, dtype, f"data_shape {(width,)}")
        ]
        if label_libsvm is not None and label_width > 1:
            name = f"label_shape {(label_width,)}"
            tables.append(_core.Table.libsvm(os.fsencode(label_libsvm), label_width, dtype, name))
        self._open(tables, round_batch, prefetch_buffer)
        self.provide_data = self._describe(data_name, (width,), dtype)
        one_label = (label_width,) if label_width > 1 else ()
        self.provide_label = self._describe(label_name, one_label, dtype)

    def _assemble(self, arrays: list[NDArray]) -> tuple[NDArray, NDArray]:
        data = CSRNDArray._of(self.provide_data[0].shape, Parts(*arrays[:3]))
        if len(arrays) == 4:
            return data, arrays[3]
        return data, CSRNDArray._of(self.provide_label[0].shape, Parts(*arrays[4:7]))


def _shape(name: str, given: Sequence[int] | int) -> Shape:
    return tuple(at_least(1, f"each extent of {name}", x) for x in np.ravel(given).tolist())


def _width(name: str, given: Sequence[int] | int) -> int:
    if len(shape := _shape(name, given)) != 1:
        raise ValueError(f"{name} must have one axis, as a CSR matrix's rows do, got {shape}")
    return shape[0]
